#!/usr/bin/env bash
# thread_counts.sh CORE_TESTS: results on the host have the same bits for any number of threads.
set -euo pipefail

digests() {
  local output
  # Waiting threads must yield where they outnumber the cores.
  output=$(KOKKOS_NUM_THREADS=$1 OMP_NUM_THREADS=$1 OMP_PROC_BIND=false OMP_WAIT_POLICY=passive \
    "$program" '[digests]') || { echo "$output" >&2 && return 1; }
  grep -qx "threads $1" <<<"$output" || { echo "Kokkos did not start $1 threads." >&2 && return 1; }
  grep '^digest ' <<<"$output"
}

program=$1
alone=$(digests 1)
for threads in 2 3 7; do
  together=$(digests $threads)
  diff <(echo "$alone") <(echo "$together")
  echo "$threads threads give the bits of one in $(wc -l <<<"$alone") plans."
done
