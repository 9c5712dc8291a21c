#!/usr/bin/env bash
# Submits a Slurm job with a process for each GPU. It saves three minutes before its time is up;
# submit it again to resume. Partition, account and time come from sbatch's SBATCH_* variables.
#
#   launch/slurm.sh NODES GPUS_PER_NODE CONFIG [--workdir=DIR] [--config.NAME=VALUE ...]
set -euo pipefail
# shellcheck source=launch/common.sh
source "$(dirname "$0")/common.sh"
need 3 $#

launch sbatch --job-name=dcjax --nodes="$1" --ntasks-per-node="$2" --gpus-per-node="$2" \
  --cpus-per-task="${CPUS_PER_GPU:-8}" --signal=TERM@180 --wrap \
  "$(quoted srun --kill-on-bad-exit --cpus-per-task="${CPUS_PER_GPU:-8}" \
    env JAX_PLATFORMS=cuda,cpu dcjax train "${@:3}" --coordinator=auto)"
