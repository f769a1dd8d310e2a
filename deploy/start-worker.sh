#!/usr/bin/env bash
# Starts one worker, with a thread for each core, with mutual TLS and its HTTP port on loopback.
# Further arguments go to `dask worker`.
set -euo pipefail
tls=${DASKKERNEL_TLS:-/etc/daskkernel/tls}
DASK_CONFIG="$(dirname "$(readlink -f "$0")")/dask.yaml"
export DASK_CONFIG

exec dask worker "${DASKKERNEL_SCHEDULER:?set it to tls://HOST:8786}" \
    --tls-ca-file "$tls/ca.pem" --tls-cert "$tls/worker.pem" --tls-key "$tls/worker.key" \
    --memory-limit "${DASKKERNEL_MEMORY:-auto}" --no-dashboard --dashboard-address 127.0.0.1:0 "$@"
