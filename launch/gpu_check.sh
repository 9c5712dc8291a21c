#!/usr/bin/env bash
# What to run first on a machine with an accelerator: correctness, then every target for speed.
#
#   launch/gpu_check.sh OUTPUT_FOLDER [PEERS_FILE]
#
# It uses the current Python, which needs dcjax's dependencies, pytest and a jax for the device.
# With DCJAX_TEST_DATA set, it also checks the networks against their PyTorch references. For
# PEERS_FILE, which also needs torch, see benchmarks/networks.py. Set PARTS to run only some of
# "tests bundled training memory accuracy waiting".
set -euo pipefail
# shellcheck source=launch/common.sh
source "$(dirname "$0")/common.sh"
need 1 $#
root="$(cd "$(dirname "$0")/.." && pwd)" out="$1" peers=(${2:+--peers "$2"})
export PYTHONPATH="$root${PYTHONPATH:+:$PYTHONPATH}" PYTHONUNBUFFERED=1
export XLA_PYTHON_CLIENT_PREALLOCATE=false

python() { (launch python3 "$@"); }
time_networks() { python "$root/benchmarks/networks.py" --repeats 10 "$@"; }

python -c 'import sys, jax; sys.exit(jax.default_backend() == "cpu" and "jax sees no accelerator")'
for part in ${PARTS:-tests bundled training memory accuracy waiting}; do
  echo "# $part"
  case "$part" in
    tests)
      JAX_DEFAULT_MATMUL_PRECISION=highest python -m pytest -q \
        "$root"/tests/test_{layers,methods,reference,steps}.py ;;
    bundled) # Target: 2 ms a frame.
      time_networks --networks bundled --jobs inference ;;
    training) # Targets: twice eager PyTorch, and no slower than compiled.
      time_networks --jobs supervised --batch 4 "${peers[@]}" ;;
    memory) # Target: the paper's batch in 24 GB.
      time_networks --networks fusionnet msg_chn --jobs stage1 stage2 --batch 6 ;;
    accuracy) # Target: mixed precision costs under 1% of RMSE.
      python "$root/experiments/precision.py" --workdir "$out/precision" ;;
    waiting) # Target: under 5% of a step.
      python "$root/benchmarks/waiting.py" ;;
    *) echo "no such part: $part" >&2 && exit 2 ;;
  esac
done
