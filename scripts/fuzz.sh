#!/usr/bin/env bash
# Fuzzes each parser for SECONDS of processor time. Needs build/ and build-fuzz/.
# Usage: fuzz.sh JOBS SECONDS [PARSER...]. Findings and logs are left in build-fuzz/runs.
set -euo pipefail
cd "$(dirname "$0")/.."
export root=$PWD seconds=$2
jobs=$1
shift 2
(($#)) || set -- graph image raster nifti npy onnx checkpoint safetensors metrics pattern

seed() {
  case $1 in
    graph) cp "$root"/examples/*.json "$root/tests/fixtures/checkpoint-format-1.json" corpus ;;
    image) cp "$root"/tests/fixtures/formats/*.{bmp,gif,jpg,png,tif} corpus ;;
    raster) cp "$root"/tests/fixtures/formats/*.tif corpus ;;
    nifti) "$root/build/python-env/bin/python" -c "import nibabel as n, numpy as np
for kind in n.Nifti1Image, n.Nifti2Image:
    kind(np.ones((4, 3, 2), 'i2'), np.eye(4)).to_filename(f'corpus/{kind.__name__}.nii')" ;;
    npy) cp "$root"/tests/fixtures/formats/*.npy corpus ;;
    onnx) # Every small model of the Python tests.
      PYTHONPATH=$root/build/python "$root/build/python-env/bin/python" -m pytest --basetemp made \
        "$root/tests/python/base" >&2
      find made -name '*.onnx' -type f -size -16k -exec cp --backup=numbered {} corpus \; ;;
    pattern) printf '*/*_m.png' >corpus/seed ;;
    checkpoint)
      grep -aoE '\{"format":1.*"tensors":\[' "$root/tests/fixtures/checkpoint-format-1.h5" >corpus/seed
      echo '{"group":"weights","name":"a","type":"F32"}]}' >>corpus/seed ;;
    *)
      "$root/build/bin/ooc-run" "$root/tests/fixtures/checkpoint-format-1.json" --backend cpu --out . --overwrite
      cp ./*"$1"* corpus ;;
  esac
}

fuzz() {
  mkdir -p "$root/build-fuzz/runs/$1/corpus"
  cd "$root/build-fuzz/runs/$1"
  seed "$1" 2>log
  local status=0
  (
    ulimit -c 0 -S -t "$seconds"
    OOC_PARSER=$1 exec "$root/build-fuzz/bin/ooc-fuzz" -timeout=60 corpus
  ) 2>log || status=$?
  echo "$1: $(grep -a '^#[0-9]' log | tail -1)"
  ((status == 128 + $(kill -l XCPU))) || { tail -40 log; return 1; }
}
export -f seed fuzz
printf '%s\n' "$@" | xargs -n 1 -P "$jobs" bash -ec 'fuzz "$1"' _
