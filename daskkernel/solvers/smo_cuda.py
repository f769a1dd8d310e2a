"""The steps of ``smo`` for a large block on a GPU, which would take longer to fetch than to solve.

One thread block runs them all. Each thread keeps a few rows' residuals in its registers.
"""

from functools import cache
from typing import Any

import numpy as np

from daskkernel.kernels.cuda_points import upload
from daskkernel.kernels.cuda_source import with_constants

_THREADS = 512

_SOURCE = r"""
#define ALL_LANES 0xffffffffu
#define WARPS (THREADS / 32)
#define HUGE_VALUE ((T)__int_as_float(0x7f800000))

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
    return __ffs(__ballot_sync(ALL_LANES, score == warp_max(score))) - 1;
}

// The leader among all threads. On return, flag says whether any thread had it set.
__device__ __forceinline__ Leader lead(Leader own, Leader* of_warps, bool& flag) {
    const int lane = threadIdx.x % 32;
    if (lane == best_lane(own.score)) of_warps[threadIdx.x / 32] = own;
    flag = __syncthreads_or(flag);
    return of_warps[best_lane(of_warps[lane % WARPS].score) % WARPS];
}

__device__ __forceinline__ float quotient(float a, float b) { return __fdividef(a, b); }
__device__ __forceinline__ double quotient(double a, double b) { return a / b; }

__device__ __forceinline__ void slopes(double coef, double low, double high, double epsilon,
                                       double edge, T& up, T& down) {
    up = coef >= high ? -HUGE_VALUE : T(edge + (coef >= 0 ? -epsilon : epsilon));
    down = coef <= low ? HUGE_VALUE : T(edge + (coef <= 0 ? epsilon : -epsilon));
}

// state is epsilon, tol and the limit, which becomes the steps taken; and then five vectors.
extern "C" __global__ void __launch_bounds__(THREADS) smo(const T* block, long long size, double* state) {
    __shared__ Leader rising[WARPS], falling[WARPS];
    const double epsilon = state[0];
    const T tol = state[1];
    const int limit = state[2];
    double *coef = state + 3, *given = coef + size, *low = given + size, *high = low + size;
    double* edge = high + size;
    T residual[ROWS], up[ROWS], down[ROWS], diagonal[ROWS], first[ROWS];
#pragma unroll
    for (int k = 0; k < ROWS; ++k) {
        const int row = k * THREADS + threadIdx.x;
        residual[k] = diagonal[k] = 0, up[k] = -HUGE_VALUE, down[k] = HUGE_VALUE;
        if (row < size) {
            edge[row] = (coef[row] ? coef[row] : given[row]) > 0 ? epsilon : -epsilon;
            residual[k] = given[row] - edge[row], diagonal[k] = block[row * size + row] / 2;
            slopes(coef[row], low[row], high[row], epsilon, edge[row], up[k], down[k]);
        }
    }
    int steps = 0, i = 0, j = 0;
    double new_i = 0, new_j = 0;
    for (;; ++steps) {
        Leader best = {-HUGE_VALUE, 0, 0};
#pragma unroll
        for (int k = 0; k < ROWS; ++k)
            if (residual[k] + up[k] > best.score)
                best.score = residual[k] + up[k], best.row = k * THREADS + threadIdx.x;
        bool wide = false;
        const Leader top = lead(best, rising, wide);
        // Only past that barrier has every thread read the last pair's old coefficients.
        if (steps && threadIdx.x == 0) coef[i] = new_i, coef[j] = new_j;
        if (steps == limit) break;

        i = top.row, best.score = 0;
        const T own = block[i * size + i] / 2;
#pragma unroll
        for (int k = 0; k < ROWS; ++k)
            first[k] = block[i * size + min(k * THREADS + (int)threadIdx.x, (int)size - 1)];
#pragma unroll
        for (int k = 0; k < ROWS; ++k) {
            const T gap = max(top.score - (residual[k] + down[k]), T(0));
            const T gain = quotient(gap * gap, max(diagonal[k] + own - first[k], T(FLATTEST)));
            wide |= gap > tol;
            if (gain > best.score) best = {gain, k * THREADS + (int)threadIdx.x, gap};
        }
        const Leader partner = lead(best, falling, wide);
        if (!(wide && partner.score > 0)) break;

        j = partner.row;
#pragma unroll
        for (int k = 0; k < ROWS; ++k)
            first[k] -= block[j * size + min(k * THREADS + (int)threadIdx.x, (int)size - 1)];
        const double old_i = coef[i], low_i = low[i], high_i = high[i], edge_i = edge[i];
        const double old_j = coef[j], low_j = low[j], high_j = high[j], edge_j = edge[j];
        const double ceiling = old_i < 0 ? min(high_i, 0.0) : high_i;
        const double floor = old_j > 0 ? max(low_j, 0.0) : low_j;
        const T bend = max(2 * (own + block[j * size + j] / 2 - block[i * size + j]), T(FLATTEST));
        const double step = min((double)quotient(partner.gap, bend), min(ceiling - old_i, old_j - floor));
        new_i = step == ceiling - old_i ? ceiling : old_i + step;
        new_j = step == old_j - floor ? floor : old_j - step;
        T up_i, down_i, up_j, down_j;
        slopes(new_i, low_i, high_i, epsilon, edge_i, up_i, down_i);
        slopes(new_j, low_j, high_j, epsilon, edge_j, up_j, down_j);
#pragma unroll
        for (int k = 0; k < ROWS; ++k) {
            residual[k] -= first[k] * T(step);
            if (k * THREADS + threadIdx.x == i) up[k] = up_i, down[k] = down_i;
            if (k * THREADS + threadIdx.x == j) up[k] = up_j, down[k] = down_j;
        }
    }
    if (threadIdx.x == 0) state[2] = steps;
}
"""


def source(itemsize: int, rows_per_thread: int, flattest: float) -> str:
    constants = {"ROWS": rows_per_thread, "THREADS": _THREADS, "FLATTEST": flattest}
    return with_constants(_SOURCE, itemsize, constants)


@cache
def _kernel(*constants: Any) -> Any:
    import cupy

    return cupy.RawKernel(source(*constants), "smo")


def iterate_on_device(
    block: Any, vectors: list[np.ndarray], epsilon: float, tol: float, limit: int, flattest: float
) -> int:
    """``vectors`` are the coefficients, which it changes, the residual and the two bounds."""
    size = len(block)
    state = upload(np.concatenate([(epsilon, tol, limit), *vectors, np.zeros(size)]))
    rows_per_thread = 4 * -(-size // (4 * _THREADS))
    _kernel(block.dtype.itemsize, rows_per_thread, flattest)(
        (1,), (_THREADS,), (block, size, state)
    )
    found = state[2 : 3 + size].get()
    vectors[0][:] = found[1:]
    return int(found[0])
