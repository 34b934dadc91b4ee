#!/bin/sh
# What only a real process shows: its exit status, all of its standard error, and a write that the
# system stops. Usage: process_test.sh VOXFUSE FIXTURES
set -u
voxfuse=$1
fixtures=$2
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

case_file=$fixtures/cases/transpose_355.h5
"$voxfuse" run "$case_file" -o "$scratch/out.h5" || fail "a sound case failed"
before=$(cksum <"$scratch/out.h5")
expect_refusal "File too large" with_small_files "$voxfuse" run "$case_file" -o "$scratch/out.h5"
[ "$(cksum <"$scratch/out.h5")" = "$before" ] || fail "a failed write changed the earlier output"
[ "$(ls -A "$scratch")" = out.h5 ] || fail "a failed write left a file: $(ls -A "$scratch")"
