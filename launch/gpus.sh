#!/usr/bin/env bash
# Trains on several GPUs of this machine, in one process.
#
#   launch/gpus.sh 0,1,2,3 CONFIG [--workdir=DIR] [--config.NAME=VALUE ...]
set -euo pipefail
# shellcheck source=launch/common.sh
source "$(dirname "$0")/common.sh"
need 2 $#

# dcjax refuses to run on the CPU when JAX_PLATFORMS names an accelerator first.
launch env CUDA_VISIBLE_DEVICES="$1" JAX_PLATFORMS=cuda,cpu dcjax train "${@:2}"
