#!/bin/sh
# Usage: apt_install.sh PACKAGE...
# Fails where there is no apt, or no way to become root.
set -eu
command -v apt-get >/dev/null

sudo=
if [ "$(id -u)" != 0 ]; then
    command -v sudo >/dev/null
    sudo=sudo
fi
# One unreachable source fails the update, though the others may be enough.
$sudo apt-get update -qq || true
$sudo env DEBIAN_FRONTEND=noninteractive apt-get install -qq --no-install-recommends "$@"
