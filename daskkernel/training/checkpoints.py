"""The name under which a fit keeps its checkpoints."""

from dataclasses import replace

from daskkernel.io.checkpoints import Checkpoints
from daskkernel.io.job import Job
from daskkernel.matrix.hashing import fingerprint
from daskkernel.matrix.operator import KernelOperator
from daskkernel.matrix.stored import matrix_fingerprint
from daskkernel.training.settings import Settings


def checkpoints_for(
    job: Job, operator: KernelOperator, settings: Settings, *problem: object
) -> Checkpoints | None:
    """``tol`` and the limits are left out of the name: a fit may go on from where they ended it."""
    if job.workspace.store is None:
        return None
    named = replace(settings, tol=0, max_iter=0)
    identity = fingerprint(matrix_fingerprint(operator), named, *problem)
    return Checkpoints(job.workspace.store / f"checkpoint-{identity}")
