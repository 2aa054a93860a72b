#!/usr/bin/env bash
# Packs the built programs with every library that they need, apart from glibc's, NVIDIA's and MPI.
set -euo pipefail
cd "$(dirname "$0")/.."

name=ooc-linux-$(uname -m)
root=build/package/$name
most_bytes=$((35 * 1024 * 1024))
source scripts/common.sh

rm -rf build/package
mkdir -p "$root"/{bin,lib,bench,examples,licenses}
cp build/bin/ooc-* "$root/bin"
cp build/lib/libooc*.so "$root/lib"
cp -r build/share "$root"
cp bench/*.py "$root/bench"
cp examples/*.json "$root/examples"
cp -r README.md LICENSE docs scripts/check-gpu.sh "$root"
strip --strip-unneeded "$root"/bin/* "$root"/lib/*

libraries_to_bundle build/bin/ooc-* build/lib/libooc*.so | while read -r library path; do
  cp --dereference "$path" "$root/lib/$library"
done
copy_licenses "$root/licenses" build/bin/ooc-* build/lib/libooc*.so

for file in "$root"/bin/* "$root"/lib/*; do
  patchelf --set-rpath '$ORIGIN/../lib' "$file"
done

archive=build/$name.tar.xz
XZ_OPT='-3 --threads=0' tar --create --xz --file "$archive" --directory build/package "$name"
bytes=$(stat --format=%s "$archive")
echo "$archive: $((bytes / 1024 / 1024)) MiB"
((bytes < most_bytes)) || { echo "The archive is over its limit of 35 MiB." >&2; exit 1; }

# Unpacked elsewhere, it must train, and take no library from the system but glibc's and NVIDIA's.
elsewhere=$(mktemp --directory)
trap 'rm -rf "$elsewhere"' EXIT
tar --extract --file "$archive" --directory "$elsewhere"
cd "$elsewhere"
if printf '%s\n' "$name"/bin/* "$name"/lib/libooc*.so | grep -v libooc-mpi | xargs ldd | awk '$2 == "=>" { print $1, $3 }' |
  grep -Ev "^($glibc|$nvidia) " | grep -vF " $(realpath .)/"; then
  echo "The unpacked programs take the libraries above from outside the package." >&2
  exit 1
fi
"$name/bin/ooc-run" "$name/examples/demo.json" --backend cpu --steps 1 2>log || { cat log; exit 1; }
echo "Unpacked in another folder, it runs on its own libraries."
