#!/usr/bin/env bash
# Runs a model on one rank for each GPU. From the checkout, after building the preset `mpi`:
#
#   sbatch examples/mpi/slurm.sh unet.onnx stack.h5:/volume out.h5
#
# Add your account and partition, and load the modules that voxfuse was built with.
#SBATCH --job-name=voxfuse
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=4
#SBATCH --gpus-per-node=4
#SBATCH --cpus-per-task=4
#SBATCH --time=00:30:00
set -euo pipefail

if (($# < 3)); then
  echo "usage: sbatch slurm.sh MODEL.onnx [NAME=]FILE:/path OUT.h5 [more options of voxfuse run]" >&2
  exit 2
fi

export OMP_NUM_THREADS=${SLURM_CPUS_PER_TASK:-1}
# Cray's MPICH takes a GPU's memory only with this; without it, halos go through the host.
# export MPICH_GPU_SUPPORT_ENABLED=1

# Each rank sees all GPUs of its node, and Kokkos picks one by the local rank. With Open MPI, srun
# may need --mpi=pmix.
srun --cpus-per-task="$OMP_NUM_THREADS" --kill-on-bad-exit=1 \
  "${VOXFUSE:-build-mpi/bin/voxfuse}" run "$1" --input "$2" -o "$3" "${@:4}"
