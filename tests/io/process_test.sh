#!/bin/sh
# What only a real process shows: its exit status, all of its standard error, a plugin, a crash in
# HDF5 and a write that the system stops. Usage: process_test.sh VOXFUSE FIXTURES PLUGINS
set -u
voxfuse=$1
fixtures=$2
plugins=$3
scratch=$(mktemp -d) || exit 1
trap 'rm -rf "$scratch"' EXIT

fail() {
  echo "$1" >&2
  exit 1
}

# expect_refusal WORDS COMMAND...
expect_refusal() {
  words=$1
  shift
  message=$("$@" 2>&1 >/dev/null)
  status=$?
  [ "$status" -eq 2 ] || fail "exit status $status from $*: $message"
  [ "$(printf '%s\n' "$message" | wc -l)" -eq 1 ] || fail "more than one line from $*: $message"
  case $message in *"$words"*) ;; *) fail "no '$words' from $*: $message" ;; esac
}

without_gpu() {
  CUDA_VISIBLE_DEVICES='' HIP_VISIBLE_DEVICES=-1 "$@"
}

with_small_files() {
  (ulimit -f 8 && "$@")
}

without_gpu "$voxfuse" inspect "$fixtures/datasets.h5:/counting" >/dev/null ||
  fail "inspect needs a GPU"
expect_refusal "not a case file" \
  without_gpu "$voxfuse" run "$fixtures/datasets.h5" -o "$scratch/out.h5"

filtered=$(HDF5_PLUGIN_PATH=$plugins "$voxfuse" inspect "$fixtures/datasets.h5:/filtered" --json)
case $filtered in *'"first":1.5,"last":2,'*) ;; *) fail "the plugin is not used: $filtered" ;; esac

# Later releases of HDF5 see the damage themselves, so the words differ.
for file in damaged_crash.h5 damaged_loop.h5; do
  expect_refusal "$file, attribute op: " "$voxfuse" run "$fixtures/$file" -o "$scratch/out.h5"
done

case_file=$fixtures/cases/transpose_355.h5
"$voxfuse" run "$case_file" -o "$scratch/out.h5" || fail "a sound case failed"
before=$(cksum <"$scratch/out.h5")
expect_refusal "File too large" with_small_files "$voxfuse" run "$case_file" -o "$scratch/out.h5"
[ "$(cksum <"$scratch/out.h5")" = "$before" ] || fail "a failed write changed the earlier output"
[ "$(ls -A "$scratch")" = out.h5 ] || fail "a failed write left a file: $(ls -A "$scratch")"
