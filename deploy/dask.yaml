# Dask settings for the scheduler and the workers. The start scripts load this file.
distributed:
  comm:
    require-encryption: true
    default-scheme: tls
    timeouts:
      tcp: 30s
  scheduler:
    # A worker that is cut off is given up after this long, and its blocks are made again.
    worker-ttl: 60s
