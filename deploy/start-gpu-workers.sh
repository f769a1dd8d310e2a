#!/usr/bin/env bash
# Starts a worker for each GPU of this machine. Each sees its own GPU alone, and has an equal share of
# the machine's memory: Dask would give a worker of one thread the share of one core.
set -euo pipefail
mapfile -t gpus < <(nvidia-smi --query-gpu=uuid --format=csv,noheader)
if [ "${#gpus[@]}" -eq 0 ]; then
    echo "nvidia-smi lists no GPU. Use start-worker.sh on this machine." >&2
    exit 1
fi
export DASKKERNEL_MEMORY=${DASKKERNEL_MEMORY:-$((1000000 / ${#gpus[@]}))e-6}
trap 'kill $(jobs -p)' EXIT

for gpu in "${gpus[@]}"; do
    CUDA_VISIBLE_DEVICES=$gpu "$(dirname "$(readlink -f "$0")")/start-worker.sh" --nthreads 1 "$@" &
done
wait -n
