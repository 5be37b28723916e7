#!/bin/sh
# Creates .venv from $PYTHON, unless it exists.
set -eu
cd "$(dirname "$0")/.."
python=${PYTHON:-python3}
[ ! -x .venv/bin/pip ] || exit 0

# Debian ships venv's pip apart from Python, and a minimal system has neither.
if ! "$python" -c 'import ensurepip' 2>/dev/null && ! scripts/apt_install.sh python3-venv; then
    echo "$python cannot create virtual environments; install python3-venv, or run make PYTHON=/path/to/python" >&2
    exit 1
fi
"$python" -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Python 3.11+ is needed: make PYTHON=/path/to/python")'
"$python" -m venv .venv
