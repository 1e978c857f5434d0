#!/usr/bin/env bash
# Usage: launch/multi_gpu.sh [ARGUMENT ...]
#
# Trains one model on all GPUs of this machine, or on those in CUDA_VISIBLE_DEVICES. It stops at
# once if JAX sees none. Arguments go to the train command; the default config is cifar100.py.
#
# On several machines, run it on each with --coordinator=HOST:PORT --processes=N --process_id=I.
#
# It installs nothing. It uses $PYTHON, else .venv if there is one, else python3.
set -euo pipefail
source "$(dirname "$0")/common.sh"

case ${1:-} in -h | --help) show_help ;; esac
gpus=$(count_gpus)
[ "$gpus" -gt 0 ] || refuse "JAX sees no GPU; pip install -e '.[cuda13]' or '.[cuda]' adds NVIDIA's"
echo "Training on $gpus GPU(s) of this machine." >&2
exec "$python" -m aspil_jax.main --config="$root/configs/cifar100.py" "$@"
