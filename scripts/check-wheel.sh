#!/usr/bin/env bash
# Installs the wheel in build/dist, and then the last commit through git, each into a new virtual
# environment outside the checkout, and runs the guide there.
set -euo pipefail
root=$(cd "$(dirname "$0")/.." && pwd)
elsewhere=$(mktemp --directory)
trap 'rm -rf "$elsewhere"' EXIT
cd "$elsewhere"
unset PYTHONPATH

for source in "$root"/build/dist/ooc-*.whl "git+file://$root"; do
  python3 -m venv --clear env
  env/bin/pip install --quiet --disable-pip-version-check "$source"
  env/bin/ooc-run "$root/examples/demo.json" --backend cpu --steps 1 --overwrite
  if ldd env/lib/*/site-packages/ooc/{ooc-run,*.so} | grep -F "$root"; then
    echo "The installed package takes the libraries above from the checkout." >&2
    exit 1
  fi
  env/bin/pip install --quiet --disable-pip-version-check pytest torch onnx onnxruntime onnxscript safetensors
  env/bin/python -m pytest -q -p no:cacheprovider "$root/tests/python/pytorch/test_guide.py"
  echo "$source runs the guide and ooc-run."
done
