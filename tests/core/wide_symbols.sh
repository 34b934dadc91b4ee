#!/bin/sh
# Code for a wide instruction set must export nothing that the linker could give to other code, and
# run nothing at start-up: wide_symbols.sh NM ISA OBJECT
set -eu
symbols=$("$1" --defined-only "$3")
echo "$symbols" | grep -q "$2_routines"
# A mangled name has each namespace after its length.
if echo "$symbols" | grep -E ' [TWi] |_GLOBAL__sub_I' | grep -v "4host${#2}$2"; then
  echo "these would run $2 instructions on any CPU" >&2
  exit 1
fi
