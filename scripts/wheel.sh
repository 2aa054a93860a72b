#!/usr/bin/env bash
# Builds self-contained wheels into build/dist, each with a backend for CUDA 12 and one for CUDA 13.
# The compiler and the libraries are the system's. CUDA and Python come from conda-forge.
# Usage: wheel.sh JOBS PYTHON_VERSION...
set -euo pipefail
cd "$(dirname "$0")/.."
source scripts/common.sh

export CMAKE_BUILD_PARALLEL_LEVEL=$1 CMAKE_GENERATOR=Ninja
shift
work=$PWD/build/wheel
tree=$work/tree # All builds share it, and so compile the library once.
conda=$(find_conda)

make_environment() {
  [[ -e $work/$1/complete ]] && return
  "$conda" create --yes --quiet --prefix "$work/$1" --override-channels --channel conda-forge "${@:2}"
  touch "$work/$1/complete"
}

forget_configuration() { rm -rf "$tree"/CMakeCache.txt "$tree"/CMakeFiles/[0-9]*; }

build_backend() {
  local major=$1 root=$work/cuda$1 module=$work/libooc-cuda$1.so folder
  make_environment "cuda$major" "${@:2}" cuda-nvcc-impl cuda-cudart-dev cuda-nvtx-dev libcublas-dev cuda-cuobjdump
  forget_configuration
  cmake -S . -B "$tree" --log-level=WARNING -DCMAKE_BUILD_TYPE=Release -DCMAKE_CXX_FLAGS_RELEASE='-O2 -DNDEBUG' \
    -DOOC_BUILD_TESTS=OFF -DOOC_CUDA=ON -DCUDAToolkit_ROOT="$root/targets/x86_64-linux" \
    -DCUDAToolkit_NVCC_EXECUTABLE="$root/bin/nvcc" \
    -DCUDNN_INCLUDE_DIR="$root/include" -DCUDNN_LIBRARY="$root/lib/libcudnn.so"
  cmake --build "$tree" --target ooc-cuda
  strip --strip-unneeded -o "$module" "$tree/lib/libooc-cuda.so"
  "$tools/patchelf" --set-rpath '$ORIGIN' "$module"
  for folder in "cu$major" cuda_runtime cublas cuda_nvrtc cudnn; do # Where NVIDIA's wheels install.
    "$tools/patchelf" --add-rpath "\$ORIGIN/../nvidia/$folder/lib" "$module"
  done
}

build_wheel() {
  local stage=$work/stage
  make_environment "python$1" "python=$1" pip
  forget_configuration
  rm -rf "$stage"
  "$work/python$1/bin/python" -m pip wheel --no-deps --wheel-dir "$stage" \
    -Cbuild-dir="$tree" -Ccmake.define.OOC_CUDA=OFF .
  "$tools/wheel" unpack --dest "$stage" "$stage"/*.whl
  rm "$stage"/*.whl
  cp "$work"/libooc-cuda*.so "$stage"/*/ooc
  copy_licenses "$(echo "$stage"/*/*.dist-info)/licenses" "$stage"/*/ooc/*.so
  "$tools/wheel" pack --dest-dir "$stage" "$stage"/*/
  PATH=$tools:$PATH auditwheel repair --wheel-dir "$stage/repaired" --exclude 'libcud*' --exclude 'libcublas*' \
    --exclude 'libnv*' --exclude 'libmpi*' --exclude libooc.so "$stage"/*.whl
  # auditwheel leaves a bundled library its own search path, which for NIfTI's leads nowhere.
  "$tools/wheel" unpack --dest "$stage/repaired" "$stage"/repaired/*.whl
  "$tools/patchelf" --set-rpath '$ORIGIN' "$stage"/repaired/*/ooc.libs/libnifti*
  mkdir -p build/dist
  "$tools/wheel" pack --dest-dir build/dist "$stage"/repaired/*/
}

rm -rf build/dist
make_environment tools python=3.12 auditwheel patchelf wheel
tools=$work/tools/bin
build_backend 12 cuda-version=12.9 cudnn=9.10.2
build_backend 13 cuda-version=13.0 cudnn=9.12
for version in "$@"; do build_wheel "$version"; done
ls -lh build/dist
