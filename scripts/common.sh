# Functions for the other scripts here, which source this file.

find_conda() {
  local conda=${MAMBA_EXE:-${CONDA_EXE:-}}
  [[ -x $conda ]] || conda=$(command -v micromamba || command -v mamba || command -v conda) || {
    echo "This needs micromamba, mamba or conda, none of which needs root." >&2
    echo "See https://conda-forge.org/download/" >&2
    exit 2
  }
  echo "$conda"
}

glibc='ld-linux.*|lib(c|m|mvec|dl|rt|pthread|resolv|util)\.so.*'
nvidia='lib(cuda|cudart|cublas|cublasLt|cudnn.*|nv.*)\.so.*'

# Prints the name and the path of each library that these files need, apart from ooc's own, glibc's
# and NVIDIA's. MPI must be the launcher's own, so its module is left out.
libraries_to_bundle() {
  printf '%s\n' "$@" | grep -v libooc-mpi | xargs ldd | awk '$2 == "=>" { print $1, $3 }' | sort -u | grep -Ev "^($glibc|$nvidia|libooc\.so) "
}

# Usage: copy_licenses FOLDER FILE...
copy_licenses() {
  local library path owner frontend
  libraries_to_bundle "${@:2}" | while read -r library path; do
    if owner=$(dpkg-query --search "*/$(basename "$(realpath "$path")")" 2>/dev/null); then
      cp "/usr/share/doc/${owner%%:*}/copyright" "$1/${owner%%:*}" ||
        echo "warning: no licence text was found for $library" >&2
    fi
  done
  for frontend in build/{,wheel/tree/}cudnn-frontend/LICENSE.txt; do # Compiled into the backend.
    [[ ! -e $frontend ]] || cp "$frontend" "$1/cudnn-frontend"
  done
}
