#!/bin/sh
# Runs a command, unless a file or a program is absent: if_present.sh SKIP_STATUS NEED... -- COMMAND...
status=$1
shift
while [ "$1" != -- ]; do
  if [ ! -e "$1" ] && ! command -v "$1" >/dev/null; then
    echo "Skipped: this node has no $1"
    exit "$status"
  fi
  shift
done
shift
exec "$@"
