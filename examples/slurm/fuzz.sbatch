#!/bin/bash
# A campaign across a cluster. Each task of the array is one shard.
#
#   sbatch [--array=0-31] [--gpus=1] fuzz.sbatch DIR [FLAGS of ulpgate fuzz]
#   ulpgate report DIR --html report.html
#
# Every node must see DIR and the same build: `ulpgate` on the PATH, or $ULPGATE. After a task was cancelled or ran out
# of time, submit the same line again. Finished shards end at once, and the others go on.
#
#SBATCH --job-name=ulpgate-fuzz
#SBATCH --array=0-3
#SBATCH --nodes=1
#SBATCH --ntasks=1
#SBATCH --requeue
#SBATCH --open-mode=append
#SBATCH --signal=B:TERM@60
set -euo pipefail

out=${1:?give the folder for the logs, and then any flags of ulpgate fuzz}
shift
# Without exec, the signal before the time limit would stop at this shell.
exec "${ULPGATE:-ulpgate}" fuzz --out "$out" --resume ${SLURM_CPUS_ON_NODE:+--threads "$SLURM_CPUS_ON_NODE"} "$@"
