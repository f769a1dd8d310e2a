#!/usr/bin/env bash
# Starts the scheduler with mutual TLS. TLS does not cover HTTP, so that stays on loopback.
# Further arguments go to `dask scheduler`.
set -euo pipefail
tls=${DASKKERNEL_TLS:-/etc/daskkernel/tls}
DASK_CONFIG="$(dirname "$(readlink -f "$0")")/dask.yaml"
export DASK_CONFIG

exec dask scheduler --protocol tls \
    --host "${DASKKERNEL_HOST:-0.0.0.0}" --port "${DASKKERNEL_PORT:-8786}" \
    --tls-ca-file "$tls/ca.pem" --tls-cert "$tls/scheduler.pem" --tls-key "$tls/scheduler.key" \
    --dashboard-address "127.0.0.1:${DASKKERNEL_DASHBOARD_PORT:-8787}" "$@"
