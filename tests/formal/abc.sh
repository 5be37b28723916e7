#!/bin/sh
# SymbiYosys asks pdr for a summary with -l, which Debian's ABC does not know.
exec yosys-abc -c "$(printf %s "$2" | sed 's/ -l\b//')"
