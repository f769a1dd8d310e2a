"""The costs in ``native/costs.py``, measured again; and what ``native`` gains over the libraries.

Times are this thread's CPU time, and the least of several runs, unless threads are the subject.
"""

import threading
import time
from concurrent.futures import ThreadPoolExecutor

import dask
import numpy as np
import scipy.linalg
import scipy.sparse as sp

from benchmarks.harness import header, row
from daskkernel.compression.fourier import FourierMap
from daskkernel.kernels.cuda import tile as cuda
from daskkernel.kernels.definition import Kernel
from daskkernel.kernels.given import look_up
from daskkernel.kernels.grid import Grid
from daskkernel.kernels.planning import candidate_tiles
from daskkernel.matrix.outline import block_outline
from daskkernel.native import costs, lapack, threads
from daskkernel.native.two_sided import add_two_sided

rng = np.random.default_rng(0)


def nanoseconds(function, *arguments, clock=time.thread_time_ns, runs=7):
    times = []
    for _ in range(runs):
        start = clock()
        function(*arguments)
        times.append(clock() - start)
    return min(times)


def entry(layout, features, dtype="float32", kernel="rbf", gpu=False, columns=1536):
    """The time for an entry of a product in that layout."""
    size = 30_000 if gpu else 1536
    X = rng.standard_normal((size, features))
    X = sp.csr_matrix(X) if layout == "merging" else X
    tiles = candidate_tiles(Kernel(kernel, 1 / features), block_outline(X))
    tile = next(tile for tile in tiles if str(tile).startswith(f"{layout}, {dtype}"))
    tile, columns = (cuda.CudaTile.twins([tile])[0], size) if gpu else (tile, columns)
    left, right, weights = tile.pack(X), tile.pack(X[:columns]), np.ones((columns, 1))
    clock = time.perf_counter_ns if gpu else time.thread_time_ns
    return nanoseconds(tile.product, left, right, weights, clock=clock) / size / columns


def line(layout, few, many, kernel="rbf", **options):
    """An entry's time for each feature, and without any."""
    low, high = (entry(layout, features, kernel=kernel, **options) for features in (few, many))
    slope = (high - low) / (many - few)
    return slope, low - few * slope


def grid_point(features):
    X = rng.random((50_000, features), np.float32)
    return nanoseconds(Grid.around(X).spread, X, np.ones(len(X))) / len(X)


def measured():
    found = {}
    found["FUSED"], found["LINK"] = line("difference", 4, 48)
    found["FUSED_PAST_L1"] = entry("difference", 256) / 256
    found["GEMM"], fixed = line("gemm", 64, 512)
    found["GEMM_PASSES"] = fixed - found["LINK"]
    found["MERGE"] = entry("merging", 16, "float64", columns=64) / 18 / costs.FLOAT64
    single, double = (entry("difference", 16, dtype) for dtype in ("float32", "float64"))
    found["FLOAT64"] = double / single
    found["PANEL_COLUMNS"] = 8 * (entry("difference", 16, columns=8) / single - 1)
    found["CALL_FEATURE"], found["CALL"] = line(
        "callable", 8, 256, lambda A, B: np.exp(A @ B.T / 256), dtype="float64"
    )
    edge, window = np.array([[16, 16], [48, 16**3]]), [grid_point(1), grid_point(3)]
    found["GRID_AXIS"], found["GRID_CELL"] = np.linalg.solve(edge, window)

    table, some = rng.random((4000, 4000)), np.sort(rng.choice(4000, 1000, replace=False))
    square, sparse = table[:1000, :1000].copy(), sp.random(1000, 1000, 0.1, "csr", random_state=0)
    found["LOOKUP"] = nanoseconds(look_up, table, some, some, np.empty((1000, 1000))) / 1e6
    found["SINE"] = (
        nanoseconds(FourierMap(np.zeros(4), table[:4, :500]).features, square[:, :4]) / 1e6
    )
    found["MULTIPLY"] = nanoseconds(np.matmul, square, square, runs=3) / 1e9
    found["GATHERED"] = nanoseconds(sparse.__rmatmul__, square[:100]) / 100 / sparse.nnz
    found["COPY"] = nanoseconds(table.copy, runs=3) / table.nbytes
    found["MEMORY_RATE"] = table.nbytes / nanoseconds(np.matmul, table, table[0])
    with threads.using(2):
        found["THREAD"] = nanoseconds(meet, clock=time.perf_counter_ns, runs=50)
    if not cuda.unavailable():
        slope, found["GPU_LINK"] = line("difference", 4, 64, gpu=True)
        found["GPU_FUSED"] = slope / 2
        found["GPU_BLOCK"] = line("difference", 128, 512, gpu=True)[0]
        found["GPU_GEMM"], found["GPU_PASSES"] = line("gemm", 128, 1024, gpu=True)
    return found


def meet():
    barrier = threading.Barrier(2)
    threads.parallel_map(lambda _: barrier.wait(), range(2))


def longest_stall(function, *arguments):
    """Milliseconds for which another thread could not run Python meanwhile."""
    with ThreadPoolExecutor(1) as pool:
        last, longest = time.perf_counter(), 0
        running = pool.submit(function, *arguments)
        while True:
            done, now = running.done(), time.perf_counter()
            last, longest = now, max(longest, now - last)
            if done:
                return 1e3 * longest
            time.sleep(1e-4)


def replacements():
    block, vectors = rng.random((1024, 1024), np.float32), rng.random((2048, 8), np.float32)
    out, top, side = np.zeros((2048, 8)), slice(0, 1024), slice(1024, 2048)
    ours = nanoseconds(add_two_sided, block, vectors, out, top, side)
    theirs = nanoseconds(lambda: (block @ vectors[side], block.T @ vectors[top]))
    yield "a tile and its transpose times 8 vectors, against BLAS: ms", ours / 1e6, theirs / 1e6

    tasks, wall = [dask.delayed(abs)(k) for k in range(8)], time.perf_counter_ns
    with threads.using(2):
        ours = nanoseconds(threads.parallel_map, abs, range(8), clock=wall, runs=50)
    theirs = nanoseconds(lambda: dask.compute(*tasks, num_workers=2), clock=wall, runs=50)
    yield "8 empty tasks, against Dask's threads: ms", ours / 1e6, theirs / 1e6

    matrix = np.eye(2000) * 2000 + 1
    for name, ours, theirs in (
        ("pstrf", lambda A: lapack.pivoted_cholesky(A, 0.0), scipy.linalg.lapack.dpstrf),
        (
            "potrf and trtri",
            lapack.signed_root,
            lambda A: scipy.linalg.lapack.dtrtri(scipy.linalg.cholesky(A)),
        ),
    ):
        stalls = (min(longest_stall(f, matrix.copy()) for _ in range(3)) for f in (ours, theirs))
        yield f"{name} of 2,000 rows, against SciPy: ms that other threads stall", *stalls


if __name__ == "__main__":
    with threads.using(1):
        found = measured()
        header("cost", "stored", "measured")
        for name, stored in vars(costs).items():
            if name.isupper():
                row(
                    name, f"{stored:.3g}", f"{found[name]:.3g}" if name in found else "not measured"
                )
        print()
        header("job", "native", "library")
        for job, *times in replacements():
            row(job, *(f"{each:.3g}" for each in times))
