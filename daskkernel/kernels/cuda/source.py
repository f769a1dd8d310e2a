"""The CUDA kernels, compiled for one dtype, link and number of features at a time."""

from collections.abc import Callable
from types import FunctionType

from daskkernel.kernels.families import FORMULAS, OPERATIONS, Link

THREADS = 128
BLOCK_EDGE = 16

_SOURCE = r"""
__device__ __forceinline__ T step(T total, T a, T b) {
    if (!DIFFERENCES) return total + a * b;
    T gap = a - b;
    return MANHATTAN ? total - abs(gap) : total - gap * gap;
}

__device__ __forceinline__ T clip(T x, T low, T high) { return min(max(x, low), high); }
__device__ __forceinline__ T decay(T x) { return exp2(DIFFERENCES ? x : clip(x, T(-1e4), T(0))); }
__device__ __forceinline__ T power(T x, int degree) {
    T product = 1;
    for (int k = 0; k < degree; ++k) product *= x;
    return product;
}
__device__ __forceinline__ T link(T x) { return FORMULA; }

// A thread keeps ROWS rows in registers, and its block streams a share of the columns through
// shared memory. No entry is written anywhere. out is (shares, rows, VECTORS).
extern "C" __global__ void product(const T* left, const T* left_offsets, long long rows,
                                   const T* right, const T* right_offsets, long long columns,
                                   const T* weights, long long share, double* out) {
    __shared__ __align__(16) T points[STAGED][FEATURES];
    __shared__ T offsets[STAGED], gains[STAGED][VECTORS];
    const long long first_row = (long long)blockIdx.x * THREADS * ROWS + threadIdx.x;
    T own[ROWS][FEATURES], own_offsets[ROWS];
    double sums[ROWS][VECTORS] = {};
    for (int r = 0; r < ROWS; ++r) {
        const long long row = min(first_row + r * THREADS, rows - 1);
        own_offsets[r] = left_offsets[row];
        for (int k = 0; k < FEATURES; ++k) own[r][k] = left[row * FEATURES + k];
    }
    const long long end = min(columns, (blockIdx.y + 1) * share);
    for (long long first = blockIdx.y * share; first < end; first += STAGED) {
        const int count = (int)min((long long)STAGED, end - first);
        __syncthreads();
        for (int i = threadIdx.x; i < count * FEATURES; i += THREADS)
            (&points[0][0])[i] = right[first * FEATURES + i];
        for (int i = threadIdx.x; i < count * VECTORS; i += THREADS)
            (&gains[0][0])[i] = weights[first * VECTORS + i];
        for (int i = threadIdx.x; i < count; i += THREADS) offsets[i] = right_offsets[first + i];
        __syncthreads();
        T partial[ROWS][VECTORS] = {};
        for (int j = 0; j < count; ++j) {
#pragma unroll
            for (int r = 0; r < ROWS; ++r) {
                T total = DIFFERENCES ? T(0) : own_offsets[r] + offsets[j];
#pragma unroll
                for (int k = 0; k < FEATURES; ++k) total = step(total, own[r][k], points[j][k]);
                total = link(total);
#pragma unroll
                for (int v = 0; v < VECTORS; ++v) partial[r][v] += total * gains[j][v];
            }
        }
        for (int r = 0; r < ROWS; ++r)
            for (int v = 0; v < VECTORS; ++v) sums[r][v] += partial[r][v];
    }
    for (int r = 0; r < ROWS; ++r)
        if (first_row + r * THREADS < rows)
            for (int v = 0; v < VECTORS; ++v)
                out[(blockIdx.y * rows + first_row + r * THREADS) * VECTORS + v] = sums[r][v];
}

// Entries from differences, for any number of features.
extern "C" __global__ void block(const T* left, long long rows, const T* right, long long columns,
                                 long long features, T* out) {
    __shared__ T a[EDGE][EDGE + 1], b[EDGE][EDGE + 1];
    const int x = threadIdx.x, y = threadIdx.y;
    const long long across = (columns + EDGE - 1) / EDGE;
    const long long top = blockIdx.x / across * EDGE, side = blockIdx.x % across * EDGE;
    T total = 0;
    for (long long k = 0; k < features; k += EDGE) {
        a[y][x] = top + y < rows && k + x < features ? left[(top + y) * features + k + x] : 0;
        b[y][x] = side + y < columns && k + x < features ? right[(side + y) * features + k + x] : 0;
        __syncthreads();
        for (int i = 0; i < EDGE; ++i) total = step(total, a[y][i], b[x][i]);
        __syncthreads();
    }
    if (top + y < rows && side + x < columns) out[(top + y) * columns + side + x] = link(total);
}

// Turns inner products into entries.
extern "C" __global__ void link_in_place(T* inner, const T* left_offsets, const T* right_offsets,
                                         long long columns) {
    T* row = inner + blockIdx.x * columns;
    for (long long j = threadIdx.x; j < columns; j += blockDim.x)
        row[j] = link(row[j] + left_offsets[blockIdx.x] + right_offsets[j]);
}
"""


# Rows of any dtype, as 32-bit words. A point is its values, and then its offset.
GATHER = r"""
extern "C" __global__ void gather(const int* values, const int* offsets, const long long* rows,
                                  long long count, long long width, long long offset_width,
                                  int* new_values, int* new_offsets) {
    const long long at = (long long)blockIdx.x * blockDim.x + threadIdx.x;
    const long long i = at / (width + offset_width), k = at % (width + offset_width);
    if (i >= count) return;
    if (k < width) new_values[i * width + k] = values[rows[i] * width + k];
    else new_offsets[i * offset_width + k - width] = offsets[rows[i] * offset_width + k - width];
}
"""


def _writing(template: str) -> Callable[..., "_Code"]:
    """An operation that writes itself down. A number takes the type of the entries."""
    return lambda *terms: _Code(
        template.format(*(x if isinstance(x, _Code) else f"T({x!r})" for x in terms))
    )


class _Code(str):
    """An expression in C."""

    __add__, __radd__ = _writing("({0} + {1})"), _writing("({1} + {0})")
    __sub__, __rsub__ = _writing("({0} - {1})"), _writing("({1} - {0})")
    __mul__, __rmul__ = _writing("({0} * {1})"), _writing("({1} * {0})")
    __truediv__, __rtruediv__ = _writing("({0} / {1})"), _writing("({1} / {0})")


def formula(link: Link) -> str:
    """The link as a C expression in ``x``, by running its formula on text."""
    function = FORMULAS[link.formula].py_func
    calls = {
        name: _writing(f"{name}({', '.join(['{}'] * count)})") for name, count in OPERATIONS.items()
    }
    return FunctionType(function.__code__, function.__globals__ | calls)(_Code("x"), link.degree)


def rows_per_thread(itemsize: int, features: int, vectors: int) -> int:
    """As many as leave the registers enough room, since each staged column then serves them all."""
    return max(1, min(4, 448 // (itemsize * (features + vectors) + 8 * vectors)))


def source(itemsize: int, link: Link, differences: bool, features: int, vectors: int) -> str:
    constants = {
        "T": "float" if itemsize == 4 else "double",
        "FORMULA": formula(link),
        "MANHATTAN": int(link.manhattan),
        "DIFFERENCES": int(differences),
        "FEATURES": features,
        "VECTORS": vectors,
        "ROWS": rows_per_thread(itemsize, features, vectors),
        "THREADS": THREADS,
        "STAGED": 64,
        "EDGE": BLOCK_EDGE,
    }
    return "".join(f"#define {name} {value}\n" for name, value in constants.items()) + _SOURCE
