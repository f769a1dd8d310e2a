"""The kernel product beside the machine's float32 GEMM."""

import numpy as np

from benchmarks.harness import header, isolated, row, timed


def _limits():
    import daskkernel as dk

    yield {}
    A = np.random.default_rng(0).standard_normal((6000, 6000), np.float32)
    peak = 2 * 6000**3 / min(timed(np.matmul, A, A + 1)[0] for _ in range(2))
    print(f"float32 GEMM reaches {peak / 1e9:.0f} GFLOP/s.\n")
    header("features", "K @ v, billions of entries a second", "share of GEMM's peak")
    for features, rows in (4, 60_000), (8, 60_000), (54, 30_000), (784, 15_000):
        K = dk.KernelMatrix(np.random.default_rng(0).standard_normal((rows, features)))
        rate = rows**2 / min(timed(K.__matmul__, np.ones(rows))[0] for _ in range(2))
        # With few features, an entry is a subtraction and a multiply-add for each, and 13 more.
        row(
            features,
            rate / 1e9,
            f"{rate * (features if features > 64 else 2 * features + 13) / peak:.0%}",
        )


if __name__ == "__main__":
    isolated(_limits)
