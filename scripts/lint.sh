#!/usr/bin/env bash
# Formatters and linters on all sources. `make lint` prepares and runs it. Usage: lint.sh JOBS
set -euo pipefail
cd "$(dirname "$0")/.."

sources() { git ls-files --cached --others --exclude-standard "$@"; }

sources '*.h' '*.cpp' '*.cu' | xargs clang-format --dry-run --Werror

tools=build/python-env
$tools/bin/uv pip install --quiet --python $tools/bin/python ruff==0.6.9 mypy==1.11.2
sources '*.py' '*.pyi' | xargs $tools/bin/ruff check
sources '*.py' '*.pyi' | xargs $tools/bin/ruff format --check
sources '*.py' '*.pyi' ':!tests' | xargs $tools/bin/mypy --cache-dir $tools/mypy-cache

scripts/tidy.sh "${1:-2}"
echo "The formatters and linters found nothing."
