#!/bin/bash
# STREAM on every GPU of many nodes at once: sbatch --nodes=16 slurm-job.sh gpubw.sif
# Submit it from a folder that all nodes share. For NVIDIA GPUs, add --nv after the image.
#SBATCH --job-name=gpubw
#SBATCH --nodes=4
#SBATCH --ntasks-per-node=8
#SBATCH --gpus-per-node=8
#SBATCH --exclusive
#SBATCH --time=00:10:00
#SBATCH --signal=TERM@30
set -euo pipefail
image=${1:?give the image, such as gpubw.sif}
shift

results=$PWD/gpubw-$SLURM_JOB_ID
mkdir -p "$results"

# With PMIx the nodes start together and save one run. Without it, each node saves its own.
srun --mpi=pmix \
    singularity run --no-home --bind "$results:/data" "$@" "$image" -n 50 -w -o results
