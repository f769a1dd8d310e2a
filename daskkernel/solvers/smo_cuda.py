"""The steps of ``smo`` on many blocks at once on a GPU.

A thread block solves each, and each thread keeps a few rows' residuals in its registers.
"""

from functools import cache

from daskkernel.kernels.cuda.points import DeviceArray, Launch, upload
from daskkernel.kernels.cuda.source import defining
from daskkernel.native.types import Floats
from daskkernel.solvers.smo import FLATTEST

_ROWS = 4  # for each thread
_WARP = 32

_SOURCE = r"""
#define ALL_LANES 0xffffffffu
#define INFINITE ((T)__int_as_float(0x7f800000))
#define EACH(k, count) _Pragma("unroll") for (int k = 0; k < count; ++k)

struct Leader { T score; int row; T gap; };

template <typename V> __device__ __forceinline__ V warp_max(V x) {
    for (int apart = 16; apart; apart /= 2) x = max(x, __shfl_xor_sync(ALL_LANES, x, apart));
    return x;
}

#if __CUDA_ARCH__ >= 800
// One instruction, on integers that are in the order of the floats.
template <> __device__ __forceinline__ float warp_max(float x) {
    const int bits = __float_as_int(x);
    const int top = __reduce_max_sync(ALL_LANES, bits < 0 ? bits ^ 0x7fffffff : bits);
    return __int_as_float(top < 0 ? top ^ 0x7fffffff : top);
}
#endif

__device__ __forceinline__ int best_lane(T score) {
    return __ffs(__ballot_sync(ALL_LANES, score == warp_max(score)) | 1u << 31) - 1;
}

// The leader among all threads. On return, flag says whether any thread had it set.
__device__ __forceinline__ Leader lead(Leader own, Leader* of_warps, bool& flag) {
    const int lane = threadIdx.x % 32, warps = blockDim.x / 32;
    if (lane == best_lane(own.score)) of_warps[threadIdx.x / 32] = own;
    flag = __syncthreads_or(flag);
    return of_warps[best_lane(of_warps[min(lane, warps - 1)].score) % warps];
}

__device__ __forceinline__ float quotient(float a, float b) { return __fdividef(a, b); }
__device__ __forceinline__ double quotient(double a, double b) { return a / b; }

struct Row { double coef, residual, low, high; };

// The edge of the tube that a row starts near, from which its residual is kept.
__device__ __forceinline__ double edge(Row start, double epsilon) {
    return (start.coef ? start.coef : start.residual) > 0 ? epsilon : -epsilon;
}

__device__ __forceinline__ void offsets(double coef, Row start, double epsilon, int side,
                                        T& up, T& down) {
    const int sign = SUMS - 1 - 2 * side;
    const bool top = coef >= start.high || (sign < 0 && coef >= 0) || (sign > 0 && coef < 0);
    const bool bottom = coef <= start.low || (sign > 0 && coef <= 0) || (sign < 0 && coef > 0);
    up = top ? -INFINITE : T(edge(start, epsilon) + (coef >= 0 ? -epsilon : epsilon));
    down = bottom ? INFINITE : T(edge(start, epsilon) + (coef <= 0 ? epsilon : -epsilon));
}

// out is (blocks, size + 1): the new coefficients, and the steps that were taken.
extern "C" __global__ void __launch_bounds__(512) smo(
        const T* __restrict__ blocks, const Row* __restrict__ rows, long long length,
        double epsilon, double tolerance, long long limit, double* out) {
    __shared__ Leader rising[32], falling[32];
    const int size = length, stride = blockDim.x, own = threadIdx.x;
    const T* block = blocks + blockIdx.x * length * length, tol = tolerance;
    const Row* start = rows + blockIdx.x * length;
    double* coef = out + blockIdx.x * (length + 1);
    T residual[ROWS], diagonal[ROWS], first[ROWS], up[SUMS][ROWS], down[SUMS][ROWS];
    EACH(k, ROWS) {
        const int row = k * stride + own;
        residual[k] = diagonal[k] = 0;
        EACH(side, SUMS) up[side][k] = -INFINITE, down[side][k] = INFINITE;
        if (row >= size) continue;
        const Row given = start[row];
        coef[row] = given.coef, diagonal[k] = block[row * size + row] / 2;
        residual[k] = given.residual - edge(given, epsilon);
        EACH(side, SUMS) offsets(given.coef, given, epsilon, side, up[side][k], down[side][k]);
    }
    int steps = 0, settled = 0, last_i = 0, last_j = 0;
    double new_i = 0, new_j = 0;
    while (steps < limit && settled < SUMS) EACH(side, SUMS) {
        Leader best = {-INFINITE, 0, 0};
        EACH(k, ROWS) if (residual[k] + up[side][k] > best.score)
            best = {residual[k] + up[side][k], k * stride + own, 2 * diagonal[k]};
        bool wide = false;
        const Leader top = lead(best, rising, wide);
        // Only past that barrier has every thread read the last pair's old coefficients.
        if (steps && own == 0) coef[last_i] = new_i, coef[last_j] = new_j;

        const int i = top.row;
        const Row row_i = start[i];
        best = {0, 0, 0};
        EACH(k, ROWS) first[k] = block[i * size + min(k * stride + own, size - 1)];
        EACH(k, ROWS) {
            const T gap = max(top.score - (residual[k] + down[side][k]), T(0));
            const T slope = quotient(gap, max(diagonal[k] + top.gap / 2 - first[k], T(FLATTEST)));
            wide |= gap > tol;
            if (gap * slope > best.score) best = {gap * slope, k * stride + own, slope / 2};
        }
        const Leader partner = lead(best, falling, wide);
        ++settled;
        if (!(wide && partner.score > 0 && steps < limit)) continue;

        const int j = partner.row;
        EACH(k, ROWS) first[k] -= block[j * size + min(k * stride + own, size - 1)];
        const Row row_j = start[j];
        const double old_i = coef[i], old_j = coef[j];
        const double ceiling = old_i < 0 ? min(row_i.high, 0.0) : row_i.high;
        const double floor = old_j > 0 ? max(row_j.low, 0.0) : row_j.low;
        const double step = min((double)partner.gap, min(ceiling - old_i, old_j - floor));
        new_i = step == ceiling - old_i ? ceiling : old_i + step;
        new_j = step == old_j - floor ? floor : old_j - step;
        EACH(k, ROWS) {
            residual[k] -= first[k] * T(step);
            const int row = k * stride + own;
            if (row == i) EACH(s, SUMS) offsets(new_i, row_i, epsilon, s, up[s][k], down[s][k]);
            if (row == j) EACH(s, SUMS) offsets(new_j, row_j, epsilon, s, up[s][k], down[s][k]);
        }
        last_i = i, last_j = j, settled = 0, ++steps;
    }
    __syncthreads();
    if (steps && own == 0) coef[last_i] = new_i, coef[last_j] = new_j;
    if (own == 0) coef[size] = steps;
}
"""


def source(itemsize: int, sums: int) -> str:
    return defining(itemsize, ROWS=_ROWS, SUMS=sums, FLATTEST=FLATTEST) + _SOURCE


@cache
def _kernel(itemsize: int, sums: int) -> Launch:
    import cupy

    return cupy.RawKernel(source(itemsize, sums), "smo")


def smo_on_each(
    blocks: DeviceArray, rows: Floats, epsilon: float, tol: float, limit: int, sums: int
) -> tuple[Floats, int]:
    """The new coefficients of each block, and the steps of all; ``limit`` is for each.

    ``blocks`` is (count, size, size), with a size of at most 2,048. ``rows`` is (count, size, 4):
    the coefficient, residual and bounds that ``smo`` takes.
    """
    import cupy

    count, size = blocks.shape[:2]
    threads, out = _WARP * -(-size // (_WARP * _ROWS)), cupy.empty((count, size + 1))
    arguments = blocks, upload(rows), size, float(epsilon), float(tol), limit, out
    _kernel(blocks.dtype.itemsize, sums)((count,), (threads,), arguments)
    found = out.get()
    return found[:, :size], int(found[:, size].sum())
