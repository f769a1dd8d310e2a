"""A cluster of SLURM jobs with mutual TLS, through dask-jobqueue.

    cluster = slurm_cluster("~/daskkernel-tls", queue="compute", interface="ib0")
    cluster.scale(jobs=8)
    client = cluster.get_client()

The certificates' folder, and any ``store=``, must be on a file system that the nodes share.
"""

from pathlib import Path

from dask_jobqueue import SLURMCluster
from distributed import Security


def slurm_cluster(certificates, cores=16, memory="64GB", walltime="04:00:00", **options):
    """One worker process in each job. ``options`` go to ``SLURMCluster``."""
    folder = Path(certificates).expanduser().resolve()
    files = {
        f"tls_{role}_{kind}": str(folder / f"{role}.{suffix}")
        for role in ("scheduler", "worker", "client")
        for kind, suffix in (("cert", "pem"), ("key", "key"))
    }
    return SLURMCluster(
        cores=cores,
        processes=1,
        memory=memory,
        walltime=walltime,
        protocol="tls://",
        security=Security(require_encryption=True, tls_ca_file=str(folder / "ca.pem"), **files),
        scheduler_options={
            "dashboard_address": "127.0.0.1:0",
            **options.pop("scheduler_options", {}),
        },
        worker_extra_args=["--no-dashboard", "--dashboard-address", "127.0.0.1:0"],
        **options,
    )
