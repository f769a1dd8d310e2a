"""What things cost on one core of this machine, and on an H100. ``benchmarks/costs.py`` checks most.

They choose between ways to the same result, so only their ratios matter. Times are in nanoseconds.
They follow the processor's registers and caches, and no clock, so that a fit repeats exactly.
"""

from contextlib import suppress
from pathlib import Path

from daskkernel.native.simd import REGISTER_BYTES


def _cache_bytes(index: int, usual: int) -> int:
    with suppress(OSError, ValueError):  # only Linux tells
        size = Path(f"/sys/devices/system/cpu/cpu0/cache/index{index}/size").read_text()
        return 1024 * int(size.strip().removesuffix("K"))
    return usual


_L1_BYTES, _L2_BYTES = _cache_bytes(0, 48 << 10), _cache_bytes(2, 1 << 20)
_NARROW = min(64 / REGISTER_BYTES, 2)  # times AVX-512's time; 128-bit cores have more units

# An entry of a tile, in float32.
LINK = 0.09 * _NARROW  # for the formula, whatever the layout
FUSED = 0.0095 * _NARROW  # for a feature, while the panel is in the L1 cache
FUSED_PAST_L1 = 0.0145 + FUSED
GEMM, GEMM_PASSES = 0.0085 * _NARROW, 0.25  # for a feature, and for writing and reading the block
MERGE = 0.5  # for a non-zero entry, if a good share of the pairs are near
FLOAT64 = 2.4  # times slower: half the lanes, and a longer series for exp2
CALL, CALL_FEATURE = 8.0, 0.03  # of a callable kernel, and for each feature: NumPy's temporaries
LOOKUP = 1.0  # for an entry that is read from a table
GRID_AXIS, GRID_CELL = 1.0, 0.06  # for a cell along a window's edge, and for one inside it
SINE = 3.0  # for a Fourier feature, beside its inner product
PANEL_COLUMNS = 30  # entries that cost as much as laying a row out in its panel
SKIP_CALL, SKIP_ROW, SKIP_COLUMN = 25_000, 10.0, 50.0  # to sort a product's sides and box them
BOX, BOX_AXIS = 1.0, 0.04  # for the distance from a box to a column, and for each of its axes

# The same on the GPU.
GPU_LINK, GPU_FUSED = 2e-4, 3.5e-5  # in the fused product: for the formula, and for an instruction
GPU_PASSES = 6e-3  # for writing and reading a block
GPU_BLOCK, GPU_GEMM = 3e-4, 4e-5  # for a feature of a block, by differences and by GEMM

# Arithmetic, memory and threads.
MULTIPLY = 0.015 * _NARROW  # for a float64 multiply-add inside GEMM
GATHERED = 0.1  # for one whose weights may be sparse
COPY = 0.2  # for a byte that is copied to new memory, whose pages must be touched
MEMORY_RATE = 20  # bytes that a core reads in a nanosecond
THREAD = 75_000  # to wake a thread and set its share up, one after another
TRIP, SENT = 2e7, 10  # for a round of tasks on a cluster, and for a byte between it and the client
MESSAGE = 4e5  # for a leader to send a call to a helper, and to take its reply

# The working-set solver.
SMO_STEP = 0.25 * _NARROW**0.5  # for each row of the working set
SET_OVERHEAD = 2.5e5  # in the interpreter, for each set
LEAST_PROBLEM = 1e4  # for even the smallest problem of a batch
LEAST_FINISH = 5e5  # and for one that is solved on its own
CACHED_READ = 0.3  # for an entry of a cached row

# Where one way starts to beat another.
WORTH_TILING = 0.8  # for an entry, from which symmetry repays a second pass over each tile
COSTLY_ENTRY = 0.6  # from which a row that moves in vain outweighs a worse working set
WORTH_CACHING = 1.2  # for an entry; storing one costs about half of that
WORTH_A_TASK = 2e6  # of work
WORTH_A_TEAM = 4e6  # for a product, from which it repays a trip to other workers
WORTH_REPLICAS = 1.2e9  # for a pass over a kernel, from which every worker should get its points
WORTH_SKIPPING = 0.2  # of a product, from which an expected saving repays gathering its rows
WORTH_SKETCHING = 4096  # rows, from which skipped blocks repay looking for a sketch
WORTH_A_BLOCK = 2e6  # bytes of a factor, from which a pass over them repays a thread
WORTH_THREADS = 5e5  # for a prediction, from which it repays a budget and threads
WORTH_A_CLUSTER = 2e9  # and from which it repays sending the model and the rows

# Sizes that follow the caches.
LINE_ENTRIES = 16  # in a cache line, which is read whole anyway
L1_FEATURES = _L1_BYTES // (12 * REGISTER_BYTES)  # a wider panel leaves the L1 cache
COLUMN_BYTES = int(0.4 * _L2_BYTES)  # of a run of columns, which stays in the L2 cache
BLOCK_EDGE = 768  # rows of a block: large enough for GEMM's peak, small enough for the cache
SKIPPING_RUN = 256  # rows of a block whose columns are gathered for it alone
HELD_EDGE = 1024  # rows of a held tile, whose second use in a row is from the cache
SLAB_BYTES, GPU_SLAB_BYTES = 3_000_000, 250_000_000  # of a factor's rows, read twice in a row too
