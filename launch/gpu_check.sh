#!/usr/bin/env bash
# What to run first on a machine with an accelerator: correctness, then whole jobs, then speed.
#
#   launch/gpu_check.sh [OUTPUT_FOLDER]
#
# It uses the current Python, which needs dcjax's dependencies, pytest and a jax for the device.
# With DCJAX_TEST_DATA set, it also checks the networks against their PyTorch references.
set -euo pipefail
cd "$(dirname "$0")/.."
out="${1:-runs/gpu_check}"
export PYTHONPATH="$PWD${PYTHONPATH:+:$PYTHONPATH}" PYTHONUNBUFFERED=1
export XLA_PYTHON_CLIENT_PREALLOCATE=false

python3 -c 'import sys, jax; print(jax.devices()); sys.exit(jax.default_backend() == "cpu" and "jax sees no accelerator")'
JAX_DEFAULT_MATMUL_PRECISION=highest python3 -m pytest -q \
  tests/test_layers.py tests/test_methods.py tests/test_reference.py
python3 -m dcjax.main --config=configs/quickstart.py --workdir="$out/quickstart"
python3 -m dcjax.main --config=configs/fewshot_small.py --workdir="$out/fewshot_small"
python3 benchmarks/convolution.py --batch 6
