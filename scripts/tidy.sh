#!/usr/bin/env bash
# clang-tidy on every C++ file, and through them the headers. Usage: tidy.sh JOBS [GROUP...]
#
# Most of its time goes on parsing library headers, so each group of files is checked as one translation
# unit. Names in unnamed namespaces must therefore differ within a group. Clang cannot parse current
# CUDA toolkits' device code, so the one .cu file is left to nvcc; its functors are checked here.
set -euo pipefail
cd "$(dirname "$0")/.."

# From version 22 on it skips system headers, and so takes a fifth of the time.
tools=$PWD/build/clang-tools
if [[ ! -x $tools/bin/clang-tidy ]] && command -v micromamba >/dev/null; then
  micromamba create --yes --quiet --prefix "$tools" --channel conda-forge clang-tools=22.1 clang-22 ||
    echo "conda-forge cannot be reached, so the system's clang-tidy runs."
fi
export PATH=$tools/bin:$PATH

tidy_group() {
  local files includes=()
  read -ra patterns <<<"$1"
  mapfile -t files < <(git ls-files --cached --others --exclude-standard "${patterns[@]}" |
    grep '\.cpp$')
  for file in "${files[@]:1}"; do includes+=("--extra-arg=-include$PWD/$file"); done
  # libstdc++ 12 uses its own deprecated functions. The compiler still reports ours.
  includes+=(--extra-arg=-Wno-deprecated-declarations)
  clang-tidy -p build/lint --quiet "${includes[@]}" "${files[0]}" 2>&1
}
export -f tidy_group

jobs=$1
shift
groups=("$@")
if ((${#groups[@]} == 0)); then
  groups=('tests :!tests/stand_in :!tests/fuzz' tests/fuzz 'cli report' python
    'base graph model scheduler doctor runtime train :!runtime/cuda :!runtime/mpi'
    'data storage formats platform' 'kernels :!kernels/cuda')
  if grep -q runtime/cuda build/lint/compile_commands.json; then
    groups+=('kernels/cuda runtime/cuda' 'tests/stand_in :!tests/stand_in/*_test.cpp'
      'tests/stand_in/*_test.cpp :!tests/stand_in/threads' 'tests/stand_in/threads/*_test.cpp'
      bench/cuda/*.cpp)
  fi
  if grep -q runtime/mpi build/lint/compile_commands.json; then groups+=(runtime/mpi); fi
  groups+=(bench/*.cpp examples/*.cpp)
fi
printf '%s\0' "${groups[@]}" | xargs -0 -n 1 -P "$jobs" bash -c 'tidy_group "$1"' _
