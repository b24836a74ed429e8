#!/bin/bash
# Ping-pong between two nodes: sbatch slurm-pingpong.sh gpubw.sif [options of gpubw pingpong]
# With sbatch --nodes=8 it measures every pair of nodes, and names a slow one.
# Submit it from a folder that all nodes share. For NVIDIA GPUs, export SINGULARITY_NV=1 first.
#SBATCH --job-name=gpubw-pingpong
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=1
#SBATCH --gpus-per-node=1
#SBATCH --exclusive
#SBATCH --time=00:10:00
#SBATCH --signal=TERM@30
set -euo pipefail
image=${1:?give the image, such as gpubw.sif}
shift

results=$PWD/gpubw-$SLURM_JOB_ID
mkdir -p "$results"

srun --mpi=pmix --kill-on-bad-exit \
    singularity run --no-home --bind "$results:/data" "$image" pingpong "$@"
