#!/usr/bin/env bash
# Builds and runs a copy of examples/ outside the checkout, as a user's project would.
#   check-install.sh installed BUILD_FOLDER   against `cmake --install`
#   check-install.sh fetched                  against the last commit, through FetchContent
set -euo pipefail
root=$(realpath "$(dirname "$0")/..")
work=$(mktemp --directory)
trap 'rm -rf "$work"' EXIT
cp -r "$root/examples" "$work/project"

if [[ $1 == installed ]]; then
  cmake --install "$2" --prefix "$work/first"
  mv "$work/first" "$work/moved"
  "$work/moved/bin/ooc-run" --version
  flags=(-DCMAKE_PREFIX_PATH="$work/moved")
else
  flags=(-DOOC_GIT_URL="file://$root" -DOOC_GIT_TAG="$(git -C "$root" rev-parse HEAD)")
fi
cd "$work"
cmake -G Ninja -S project -B out "${flags[@]}"
cmake --build out

export CUDA_VISIBLE_DEVICES=  # A GPU that this build cannot serve would be an error.
out/ooc-example-gan 3
out/ooc-example-train project/demo.json demo.safetensors | tail -1
# Always guessing the background would give 0.49.
out/ooc-example-segmenter | tee /dev/stderr | awk 'END { exit !(NR > 0 && $NF < 0.2) }'
