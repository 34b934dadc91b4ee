#!/usr/bin/env bash
# Runs the example's Slurm script with a stand-in for srun.
# shellcheck source=tests/package/common.sh
source "$(dirname "$0")/common.sh"

cat >srun <<'END'
#!/bin/sh
printf '[%s]' "$OMP_NUM_THREADS" "$@"
END
chmod +x srun
export PATH=$scratch:$PATH SLURM_CPUS_PER_TASK=6 VOXFUSE=voxfuse

expect_status 0 bash "$root/examples/mpi/slurm.sh" 'my net.onnx' in.h5:/x out.h5 --memory 8G
expect_text out '[6][--cpus-per-task=6]'
expect_text out '[voxfuse][run][my net.onnx][--input][in.h5:/x][-o][out.h5][--memory][8G]'
expect_status 2 bash "$root/examples/mpi/slurm.sh" net.onnx
expect_text err usage
