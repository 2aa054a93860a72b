#!/usr/bin/env bash
# Builds build-cuda12/bin/ooc-run for cards from sm_50 on. The compiler and every library come from
# conda-forge, so it needs no root. Usage: [TARGET=all] build-cuda12.sh JOBS [CMAKE_FLAG...]
set -euo pipefail
cd "$(dirname "$0")/.."

source scripts/common.sh
conda=$(find_conda)
environment=$PWD/build-cuda12/env
if ! cmp --silent environment-cuda12.yml "$environment/ooc.yml"; then
  echo "Installing CUDA 12.9, cuDNN 9.10 and a compiler from conda-forge into $environment."
  rm -rf build-cuda12
  "$conda" env create --yes --quiet --prefix "$environment" --file environment-cuda12.yml
  cp environment-cuda12.yml "$environment/ooc.yml"
fi

# conda-forge lacks the NIfTI library. It is plain C, so the system's serves if there is one.
nifti=(/usr/lib/*/libnifti2.so* /usr/lib/*/libznz.so*)
if [[ -e ${nifti[0]} && -d /usr/include/nifti ]]; then
  cp --archive --update "${nifti[@]}" "$environment/lib"
  cp --archive --update /usr/include/nifti "$environment/include"
fi

jobs=$1
shift
in_environment() { "$conda" run --prefix "$environment" "$@"; }
in_environment cmake --preset cuda12 -DCMAKE_EXE_LINKER_FLAGS_INIT=-Wl,--allow-shlib-undefined "$@"
read -ra targets <<<"${TARGET:-ooc-run}"
in_environment cmake --build --preset cuda12 -j "$jobs" --target "${targets[@]}"
