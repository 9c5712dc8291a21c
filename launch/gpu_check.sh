#!/usr/bin/env bash
# What to run first on a machine with an accelerator: correctness, then every target for speed.
#
#   launch/gpu_check.sh OUTPUT_FOLDER [PEERS_FILE]
#
# It uses the current Python, which needs dcjax's dependencies, pytest and a jax for the device.
# With DCJAX_TEST_DATA set, it also checks the networks against their PyTorch references. For
# PEERS_FILE, which also needs torch, see benchmarks/networks.py. Each part's output is added to
# OUTPUT_FOLDER/PART.log, and a part that fails does not stop the others.
#
# PARTS selects some of "tests run bundled training memory accuracy waiting". FLAGS is added to the
# command of each, as in PARTS=training FLAGS="--networks nlspn". JAX_PLATFORMS=cpu rehearses it.
set -euo pipefail
# shellcheck source=launch/common.sh
source "$(dirname "$0")/common.sh"
need 1 $#
root="$(cd "$(dirname "$0")/.." && pwd)" out="$1" peers=(${2:+--peers "$2"}) failed=""
read -ra flags <<< "${FLAGS:-}"
export PYTHONPATH="$root${PYTHONPATH:+:$PYTHONPATH}" PYTHONUNBUFFERED=1
export XLA_PYTHON_CLIENT_PREALLOCATE=false

python() { (launch python3 "$@" "${flags[@]}"); }
time_networks() { python "$root/benchmarks/networks.py" --repeats 10 "$@"; }

check() {
  case "$1" in
    tests)
      JAX_DEFAULT_MATMUL_PRECISION=highest python -m pytest -q -m "not slow" \
        "$root"/tests/test_{layers,methods,reference,steps}.py ;;
    run) # Both stages from start to report, in the default precision. One bad step fails it.
      python -m dcjax.main --config="$root/configs/quickstart.py" --workdir="$out/run" \
        --config.stage1.steps=20 --config.stage2.steps=20 --config.max_bad_steps=1 ;;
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
    *) echo "no such part: $1" && return 2 ;;
  esac
}

python -c 'import os, sys, jax
from dcjax.runtime import describe_devices, prepare_devices
prepare_devices()
print(describe_devices(), "with jax", jax.__version__)
has_fallen_back = jax.default_backend() == "cpu" and os.environ.get("JAX_PLATFORMS") != "cpu"
sys.exit(has_fallen_back and "error: JAX sees no accelerator")'
(launch mkdir -p "$out")
for part in ${PARTS:-tests run bundled training memory accuracy waiting}; do
  echo "# $part"
  log="$out/$part.log"
  [[ "${DRY_RUN:-0}" == 0 ]] || log=/dev/null
  check "$part" 2>&1 | tee -a "$log" || failed+=" $part"
done
[[ -z "$failed" ]] || { echo "Failed:$failed" >&2 && exit 1; }
