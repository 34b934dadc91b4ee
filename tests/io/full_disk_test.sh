#!/bin/sh
# An output on a disk that is full. The disk is a small tmpfs in a mount namespace of its own.
# Usage: full_disk_test.sh VOXFUSE FIXTURES SKIP_STATUS
set -u
voxfuse=$1
case_file=$2/cases/transpose_355.h5

if [ $# -eq 3 ]; then
  disk=$(mktemp -d) || exit 1
  trap 'rmdir "$disk"' EXIT
  unshare --map-root-user --mount mount -t tmpfs none "$disk" || exit "$3"
  unshare --map-root-user --mount sh "$0" "$@" "$disk"
  exit
fi

fail() {
  echo "$1" >&2
  exit 1
}

disk=$4
mount -t tmpfs -o size=256k none "$disk" || exit "$3"
"$voxfuse" run "$case_file" -o "$disk/out.h5" || fail "a sound case failed"
before=$(cksum <"$disk/out.h5")

# With no room at all, and with room for HDF5's records but not for the values.
for free_bytes in 0 73728; do
  cat /dev/zero >>"$disk/filler" 2>/dev/null
  truncate -s "-$free_bytes" "$disk/filler"
  message=$("$voxfuse" run "$case_file" -o "$disk/out.h5" 2>&1)
  [ $? -eq 2 ] || fail "no refusal with $free_bytes bytes free: $message"
  case $message in *"out.h5: needs "*" but the disk has "*) ;; *) fail "no cause: $message" ;; esac
  [ "$(cksum <"$disk/out.h5")" = "$before" ] || fail "the earlier output was changed"
  [ "$(find "$disk" -type f | wc -l)" -eq 2 ] || fail "a file was left: $(ls -A "$disk")"
done
