#!/bin/sh
# The scripts of perf/ that need no PyTorch: perf_test.sh PROGRAM PERF_FOLDER SKIP_STATUS
set -eu
program=$1
cd "$2"
# The Python of the node that runs the test, which may have none.
python3 -c 'import sys; sys.exit(sys.version_info < (3, 10))' || exit "$3"
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

fail() {
  echo "$1" >&2
  exit 1
}

draw() { python3 neighbours.py cases/layers.json --seed "$1"; }
draw 1 >"$scratch/drawn.json"
draw 1 | cmp -s - "$scratch/drawn.json" || fail "one seed gave two lists"
if draw 2 | cmp -s - "$scratch/drawn.json"; then fail "two seeds gave one list"; fi

small=$scratch/small.json
python3 shrink.py "$scratch/drawn.json" >"$small"
"$program" bench "$small" --runs 1 --json "$scratch/times.json"
[ "$(grep -c : "$scratch/times.json")" -eq 16 ] || fail "not all 16 drawn layers ran"

python3 layouts.py "$small" --voxfuse "$program" --only norm_max >"$scratch/table"
grep -q 'norm_max.*%.*%.*%' "$scratch/table" || fail "layouts.py gave no share for some layout"

python3 scaling.py "$small" --voxfuse "$program" --only norm_max,nnunet_stem >"$scratch/table"
[ "$(grep -cE '\| (9|10)\.[0-9]+ \| [^|]+ \|$' "$scratch/table")" -eq 2 ] ||
  fail "scaling.py did not give both cases ten times the work"

python3 fields.py "$small" --voxfuse "$program" --only norm_max --fields masked land --rounds 1 \
  --without simd,winograd,tiled,mma,thin,pipelined >"$scratch/table"
grep -qE 'norm_max` (\| [0-9.]+ ){2}\|$' "$scratch/table" || fail "fields.py gave no ratio for a field"
python3 fields.py "$small" --voxfuse "$program" --only norm_max --fields pulse >"$scratch/table"
grep -qE 'norm_max` \| [0-9.]+ \|$' "$scratch/table" || fail "fields.py gave no ratio to noise"

# Each half of 8 x 8 x 8 voxels sends one plane of 64 channels.
python3 halo_model.py --extent 8 --gpus 2 | grep -q 'nnunet_decoder.*| 2 | 0.0164 |' ||
  fail "halo_model.py gave another halo"
