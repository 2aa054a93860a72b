#!/usr/bin/env bash
# Brings build/python-env up to the requirements of one folder in tests/python.
set -euo pipefail
cd "$(dirname "$0")/.."

env=build/python-env
[[ -x $env/bin/uv ]] || {
  python3 -m venv $env
  $env/bin/pip install --quiet --disable-pip-version-check uv
}
$env/bin/uv pip install --quiet --python $env/bin/python --requirement "tests/python/$1/requirements.txt"
