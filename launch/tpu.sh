#!/usr/bin/env bash
# Trains on all workers of a Cloud TPU VM. Each needs dcjax[tpu], and the data and the
# run's folder on a file system that all of them mount.
#
#   launch/tpu.sh TPU_NAME ZONE CONFIG --workdir=DIR [--config.NAME=VALUE ...]
set -euo pipefail
# shellcheck source=launch/common.sh
source "$(dirname "$0")/common.sh"
need 4 $#

launch gcloud compute tpus tpu-vm ssh "$1" --zone="$2" --worker=all \
  --command="$(quoted env JAX_PLATFORMS=tpu,cpu python3 -m dcjax.main "${@:3}" --coordinator=auto)"
