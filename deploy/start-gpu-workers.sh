#!/usr/bin/env bash
# Starts a worker for each GPU of this machine. Each sees its own GPU alone.
set -euo pipefail
mapfile -t gpus < <(nvidia-smi --query-gpu=uuid --format=csv,noheader)
trap 'kill $(jobs -p)' EXIT

for gpu in "${gpus[@]}"; do
    CUDA_VISIBLE_DEVICES=$gpu "$(dirname "$(readlink -f "$0")")/start-worker.sh" --nthreads 1 "$@" &
done
wait -n
