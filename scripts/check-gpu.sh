#!/usr/bin/env bash
# Runs doctor, the GPU tests, compute-sanitizer and the benchmarks, and leaves their output in a
# folder. The time limits add up to under 9 minutes. In the unpacked package: ./check-gpu.sh [FOLDER]
# OOC_GRAPH names another graph to time, and OOC_PATIENCE multiplies the time limits.
set -uo pipefail

root=${OOC_ROOT:-$(dirname "$(realpath "$0")")}
bin=${OOC_BIN:-$root/bin}
graph=$(realpath "${OOC_GRAPH:-$root/examples/unet-720p.json}")
results=$(realpath --canonicalize-missing "${1:-gpu-results}")
mkdir -p "$results" && work=$(mktemp --directory "$results/work.XXXXXX") && cd "$work" || exit 2
trap 'rm -rf "$work"' EXIT
: >"$results/summary.txt"
: >"$results/benchmarks.txt"

# NVIDIA's libraries may be only in the toolkit's folder, or inside Python's packages.
mapfile -t folders < <(timeout 5 python3 -c '
import glob, sys
for path in sys.path:
    print(*glob.glob(glob.escape(path) + "/nvidia/*/lib"), sep="\n")' 2>/dev/null)
own_library_path=${LD_LIBRARY_PATH:-}
for folder in /usr/local/cuda/lib64 "${folders[@]}"; do
  [[ $(ldd "$bin/../lib/libooc-cuda.so") == *'not found'* ]] || break
  [[ -d $folder ]] && export LD_LIBRARY_PATH=${LD_LIBRARY_PATH:+$LD_LIBRARY_PATH:}$folder
done
PATH=$bin:$PATH:/usr/local/cuda/bin

failed=0
note() { printf '%-22s%s\n' "$1" "$2" | tee -a "$results/summary.txt"; }

# stage NAME FILE SECONDS COMMAND...
stage() {
  local name=$1 file=$results/$2 limit=$(($3 * ${OOC_PATIENCE:-1})) start=$SECONDS status=0
  shift 3
  echo "== $name" >>"$file"
  timeout --signal=KILL "$limit" "$@" >>"$file" 2>&1 </dev/null || status=$?
  if ((status == 0)); then
    note "$name" "passed in $((SECONDS - start)) s"
  else
    note "$name" "FAILED with status $status after $((SECONDS - start)) s of $limit; see ${file##*/}"
    failed=1
  fi
  return "$status"
}

rm -f "$results"/{doctor,tests,sanitizer,kernels}.txt
stage doctor doctor.txt 35 ooc-run doctor --backend cuda
if ! grep -q '^Backend *cuda' "$results/doctor.txt"; then
  cat "$results/doctor.txt"
  exit 1
fi

stage tests tests.txt 140 env OOC_RANDOM_GRAPHS=40 ooc-tests --gtest_filter='*/cuda'
if command -v compute-sanitizer >/dev/null; then
  # The backend expects some calls to fail, such as cuDNN's probes, and handles each.
  stage sanitizer sanitizer.txt 70 compute-sanitizer --error-exitcode 1 --report-api-errors no \
    ooc-tests --gtest_filter='Doctor.ReachesEveryKernel*/cuda'
else
  note sanitizer "skipped: compute-sanitizer is not installed"
fi

export graph
train='ooc-run "$graph" --backend cuda --steps 5 --no-save --json'
stage "1.7 GiB of the card" benchmarks.txt 100 ooc-bench-ballast 1.7GiB "$train --out small"
stage "the whole card" benchmarks.txt 70 bash -c "$train --out whole"
stage "each kernel" kernels.txt 60 ooc-bench-launches "$graph" auto
for run in small whole; do
  [[ -f $run/metrics.csv ]] && note "losses, $run" "$(tail -n +2 "$run/metrics.csv" | cut -d, -f3 | xargs)"
done
if timeout 2 python3 -c 'import importlib.util as u; exit(not u.find_spec("torch"))' 2>/dev/null; then
  # In a subshell, since running out of memory on a small card is no fault of ooc's.
  (LD_LIBRARY_PATH=$own_library_path stage PyTorch benchmarks.txt 45 \
    python3 -B "$root/bench/torch_peer.py" "$graph" --backend cuda --steps 5)
else
  note PyTorch "skipped: it is not installed"
fi
grep -E '^== |step_seconds' "$results/benchmarks.txt" | grep -v predicted | tee -a "$results/summary.txt"
tee -a "$results/summary.txt" <"$results/kernels.txt"
echo "The results are in $results"
exit "$failed"
