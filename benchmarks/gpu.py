"""The GPU path beside the CPU path on the same machine, and its products beside PyTorch."""

import numpy as np

from benchmarks.harness import header, isolated, options, row, timed
from benchmarks.workloads import FASHION, fashion, wave, workloads


def _fit(name, device, folder):
    import daskkernel as dk

    if name == "KDA on Fashion-MNIST":
        X, y, X_test, y_test = fashion()
        kind = dk.KernelDiscriminantAnalysis
    else:
        X, y, X_test, y_test = (
            workloads(folder)[name].load() if name == "flights-late" else wave(1_000_000, 8)
        )
        kind = dk.SVC
    step = 1 if device == "cuda" else 10  # loads the code, and fills the device's memory pool
    model = kind(device=device, verbose=False).fit(X[::step], y[::step])
    yield {}
    yield {
        "fit": timed(model.fit, X, y)[0],
        "score": model.score(X_test, y_test),
        "phases": model.report_.timings,
    }


def fits(folder):
    header("fit", "CPU s", "GPU s", "ratio", "CPU score", "GPU score", "GPU phases")
    for name in (
        ["flights-late"] * bool(folder)
        + ["wave, 1,000,000 x 8"]
        + ["KDA on Fashion-MNIST"] * FASHION.exists()
    ):
        cpu, gpu = (isolated(_fit, name, device, folder) for device in ("cpu", "cuda"))
        phases = ", ".join(
            f"{phase} {seconds:.2f}" for phase, seconds in gpu["phases"].items() if seconds > 0.02
        )
        row(
            name,
            cpu["fit"],
            gpu["fit"],
            cpu["fit"] / gpu["fit"],
            f"{cpu['score']:.4f}",
            f"{gpu['score']:.4f}",
            phases,
        )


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
