#!/bin/sh
# Usage: install_tools.sh PROGRAM...
# Installs the programs that are missing: with apt where we may, or else from conda-forge into .tools.
set -eu
cd "$(dirname "$0")/.."
PATH="$PATH:$PWD/.tools/bin"

has() { command -v "$1" >/dev/null; }

missing=
for program; do
    has "$program" || missing="$missing $program"
done
[ -n "$missing" ] || exit 0
echo "Installing:$missing"

# Debian's packages have the names of their programs, but for Tcl's.
scripts/apt_install.sh $(echo "$missing" | sed 's/tclsh/tcl/') && exit 0

for conda in micromamba mamba conda; do
    has $conda || continue
    if [ -d .tools/conda-meta ]; then action=install; else action=create; fi
    exec $conda $action --yes --quiet --prefix "$PWD/.tools" --override-channels --channel conda-forge \
        $(echo "$missing" | sed 's/g++/cxx-compiler/; s/tclsh/tk/')
done

echo "Could not install$missing: that needs apt with root or sudo, or micromamba, mamba or conda." >&2
echo "Install them with your package manager, and run make again." >&2
exit 1
