#!/usr/bin/env bash
# Installs whichever Debian or Ubuntu packages of one group are missing, and says so first.
set -euo pipefail

case "${1:-}" in
  build)
    packages=(g++ cmake ninja-build libbenchmark-dev libblas-dev libboost-context-dev
      libcli11-dev libdnnl-dev libexif-dev libfmt-dev
      libgif-dev libgmock-dev libgtest-dev libhdf5-dev libjpeg-dev libleptonica-dev libnifti2-dev
      libonnx-dev libopenjp2-7-dev libopenmpi-dev libpng-dev libprotobuf-dev libtbb-dev libtiff-dev
      libwebp-dev nlohmann-json3-dev openmpi-bin python3-dev python3-venv zlib1g-dev) ;;
  lint) packages=(clang-format clang-tidy git) ;;
  fuzz) packages=(clang libclang-rt-dev libomp-dev) ;;
  package) packages=(patchelf xz-utils) ;;
  check-wheel) packages=(debootstrap) ;;
  *) echo "usage: $0 build|lint|fuzz|package|check-wheel" >&2; exit 2 ;;
esac

if ! command -v dpkg-query >/dev/null; then
  echo "This is not Debian or Ubuntu. Install the equivalents of: ${packages[*]}"
  exit 0
fi

missing=()
for package in "${packages[@]}"; do
  status=$(dpkg-query --show --showformat='${db:Status-Status}' "$package" 2>/dev/null || true)
  [[ $status == installed* ]] || missing+=("$package")
done
((${#missing[@]})) || exit 0

as_root=()
((EUID == 0)) || as_root=(sudo)
echo "Installing missing packages with ${as_root[*]:+sudo }apt-get: ${missing[*]}"
# One broken third-party source fails the update, yet need not stop the install.
"${as_root[@]}" apt-get update -qq || true
"${as_root[@]}" env DEBIAN_FRONTEND=noninteractive \
  apt-get install -y -qq --no-install-recommends "${missing[@]}"
