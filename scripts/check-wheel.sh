#!/usr/bin/env bash
# Checks the wheel in build/dist on a minimal Debian root, with no compiler and none of ooc's
# libraries. Then installs the last commit through git, unless the argument is --wheel-only.
set -euo pipefail
checkout=$(cd "$(dirname "$0")/.." && pwd)
elsewhere=$(mktemp --directory)
trap 'rm -rf --one-file-system "$elsewhere"' EXIT
cd "$elsewhere"
unset PYTHONPATH LD_LIBRARY_PATH

mirror=$(apt-get indextargets --format '$(REPO_URI)' 'Origin: Debian' 'Label: Debian' | sed -n 1p)
debootstrap --variant=minbase --include=python3-venv bookworm root $mirror >debootstrap.log
inside() { unshare --mount --fork --root=root --mount-proc env HOME=/root "$@"; }
if find root -name 'g++*' -o -name 'libhdf5*' -o -name 'libtbb*' | grep .; then exit 1; fi

# The downloads are made out here, where pip has its settings.
wheel=$(echo "$checkout"/build/dist/ooc-*-cp311-*.whl)
inside python3 -m venv /env
install() {
  "$checkout/build/wheel/python3.11/bin/python" -m pip install --quiet --no-compile --upgrade \
    --disable-pip-version-check --target "$@"
}
packages=root/env/lib/python3.11/site-packages
cp "$wheel" root
install "$packages" numpy
inside /env/bin/pip install --quiet --no-index "/$(basename "$wheel")"
cp "$checkout/examples/demo.json" root
inside /env/bin/ooc-run demo.json --backend cpu --steps 1

loads() { inside /env/bin/python -c "import $2; import ctypes, ooc; ctypes.CDLL(f'{ooc.__path__[0]}/libooc-cuda$1.so')"; }
"$checkout/build/wheel/cuda12/bin/cuobjdump" --list-elf "$packages/ooc/libooc-cuda12.so" | grep sm_52
if loads 12 sys 2>/dev/null; then exit 1; fi
install cu12 "$wheel[cu12]"
mv cu12/nvidia "$packages"
loads 12 sys
echo "The backend for CUDA 12 loads against the libraries of [cu12]."
rm -rf "${packages:?}/nvidia"

install torch "$wheel[torch]"
rm -rf torch/{ooc,numpy,bin,setuptools,_distutils_hack}* # The environment has these already.
mv torch/* "$packages"
loads 13 torch
echo "The backend for CUDA 13 loads beside PyTorch's CUDA build, against its libraries."
sed -n '/^```python/,/^```$/{/^```/!p}' "$checkout/docs/guide.md" >root/guide.py
inside /env/bin/python guide.py | grep 'right: 0.9'
echo "The wheel runs the guide and ooc-run."

[[ ${1:-} == --wheel-only ]] && exit
python3 -m venv env
env/bin/pip install --quiet --disable-pip-version-check "git+file://$checkout"
env/bin/ooc-run "$checkout/examples/demo.json" --backend cpu --steps 1
echo "The package installs through git."
