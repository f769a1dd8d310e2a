"""The GPU path beside the CPU path on the same machine, and its products beside PyTorch."""

import numpy as np

from benchmarks.harness import header, isolated, options, row, timed
from benchmarks.workloads import long_fits, workloads

RBF = {"kernel": "rbf"}
FITS = [  # a workload, and the estimator and parameters that replace its own
    ("wave8-1m", None, None),
    ("covertype-full", None, None),
    ("flights-late", None, None),
    ("diamonds", None, None),
    ("flights-late", "OneClassSVM", {"nu": 0.1}),
    ("diamonds", "KernelRidge", RBF),
    ("flights-late", "KernelPCA", RBF | {"n_components": 20}),
    ("fashion-discriminant", None, {}),
]


def _fit(workload, estimator, parameters, device):
    import daskkernel as dk

    X, y, *_ = workload.load()
    model = getattr(dk, estimator)(device=device, verbose=False, **parameters)
    model.fit(X, y)  # loads the code, and fills the device's memory pool
    yield {}
    yield {"fit": timed(model.fit, X, y)[0], "objective": model.report_.objective}


def fits(folder):
    header("fit", "data", "CPU s", "GPU s", "ratio", "objectives differ by")
    known = workloads(folder) | long_fits(folder)
    for name, estimator, parameters in FITS:
        if workload := known.get(name):
            own = workload.parameters if parameters is None else parameters
            job = workload, estimator or workload.estimator, own
            cpu, gpu = (isolated(_fit, *job, device) for device in ("cpu", "cuda"))
            apart = abs(gpu["objective"] / cpu["objective"] - 1) if cpu["objective"] else np.nan
            cells = cpu["fit"], gpu["fit"], f"{cpu['fit'] / gpu['fit']:.1f}x"
            row(f"`{job[1]}`", name, *cells, "" if np.isnan(apart) else f"{apart:.0e}")


def _product(rows, features, ours):
    X = np.random.default_rng(0).standard_normal((rows, features), np.float32)
    gamma = 1 / features
    if ours:
        import daskkernel as dk

        multiply = dk.KernelMatrix(X, gamma=gamma, device="cuda").__matmul__
    else:
        import torch

        points = torch.as_tensor(X, device="cuda")

        def multiply(v):
            v = torch.as_tensor(v, device="cuda")
            return torch.cat(
                [
                    torch.cdist(tile, points).square_().mul_(-gamma).exp_() @ v
                    for tile in points.split(4096)
                ]
            ).cpu()

    multiply(X[:, 0].copy())
    yield {}
    yield {"time": min(timed(multiply, X[:, 0].copy())[0] for _ in range(3))}


def products(folder):
    header("K @ v", "ours ms", "tiled PyTorch ms", "ratio")
    for rows, features in (200_000, 8), (60_000, 784):
        ours, theirs = (
            1e3 * isolated(_product, rows, features, side)["time"] for side in (True, False)
        )
        row(f"{rows:,} x {features}", ours, theirs, theirs / ours)


def block(folder):
    import cupy

    import daskkernel as dk

    operator = dk.KernelMatrix(
        np.random.default_rng(0).standard_normal((10_000, 128)), device="cuda"
    )._prepare()[1]
    points = operator.points.fetch()

    def build():
        operator.tile.resident_block(points, points)
        cupy.cuda.Device().synchronize()

    print(
        f"The 10,000 x 10,000 matrix of 128 features: {1e3 * min(timed(build)[0] for _ in range(5)):.2f} ms."
    )


SUITES = {f.__name__: f for f in (products, block, fits)}

if __name__ == "__main__":
    arguments = options(__doc__)
    for suite in arguments.names or SUITES:
        SUITES[suite](arguments.data)
        print()
