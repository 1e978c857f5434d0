#!/usr/bin/env bash
# Usage: launch/test.sh [--quick] [PYTEST ARGUMENT ...]
#
# Installs into .venv and runs every check. --quick leaves out the tests that are marked slow.
set -euo pipefail
cd "$(dirname "$0")/.."
source launch/environment.sh

if [ "${1:-}" = --quick ]; then
    set -- -m "not slow" "${@:2}"
fi

use_venv '.[dev]'
ruff check .
ruff format --check .
mypy
lint-imports
pytest --numprocesses=2 --dist=loadgroup "$@"
