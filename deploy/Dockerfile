# Build from the repository's root: docker build -f deploy/Dockerfile -t daskkernel .
FROM python:3.12-slim

COPY pyproject.toml README.md LICENSE /opt/daskkernel/
COPY daskkernel /opt/daskkernel/daskkernel
COPY deploy/*.sh deploy/dask.yaml /opt/daskkernel/deploy/
RUN pip install --no-cache-dir "/opt/daskkernel[s3]" && useradd --create-home --uid 1000 daskkernel

USER daskkernel
ENV NUMBA_CACHE_DIR=/tmp/numba
CMD ["/opt/daskkernel/deploy/start-worker.sh"]
