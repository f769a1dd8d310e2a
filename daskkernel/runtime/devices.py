"""How much of a GPU each process may plan with."""

import math
import platform
from collections import Counter
from collections.abc import Collection

import dask

from daskkernel.kernels.cuda import tile as cuda
from daskkernel.runtime.executor import Executor
from daskkernel.runtime.memory import parse_limit


def _own_gpu() -> tuple[str, int] | str:
    """Which GPU this process uses and its free bytes, or why it has none."""
    if isinstance(free := cuda.free_memory(), str):
        return free
    import cupy

    return f"{platform.node()} {cupy.cuda.Device().pci_bus_id}", free


def least_share(gpus: Collection[tuple[str, int]]) -> float:
    """Processes on one GPU divide what is free there."""
    users = Counter(name for name, _ in gpus)
    return min(free / users[name] for name, free in gpus)


def device_memory(executor: Executor) -> float:
    gpus = []
    for process, gpu in executor.everywhere(_own_gpu).items():
        if isinstance(gpu, str):
            raise RuntimeError(
                f"device='cuda' needs CuPy and a GPU, but in {process}, {gpu}. Run `pip install "
                "'cupy-cuda12x[ctk]'` (or cupy-cuda13x, to match the driver) there, or use "
                "device='cpu'."
            )
        gpus.append(gpu)
    named = parse_limit(dask.config.get("daskkernel.device-memory-limit", None))
    return min(least_share(gpus), named or math.inf)
