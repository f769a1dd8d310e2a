import numba
import numpy as np
import pytest

from daskkernel.native import simd

each_dtype = pytest.mark.parametrize("dtype", [np.float32, np.float64])


@numba.njit
def lanewise(a, b, out):
    """From position 1, which is not aligned, into the rows of ``out``."""
    like = simd.zeros(a, 2)
    x, y, lanes = simd.load(a, 1, like), simd.load(b, 1, like), simd.width(like)
    results = (
        like,
        simd.lane_numbers(like),
        x + y,
        2.0 - x,
        x * 3,
        x / y,
        simd.sqrt(y),
        simd.if_greater(x, y, x, -1.0),
    )
    for row, result in enumerate(results):
        simd.store(out, row * lanes, result)
    return simd.total(y), simd.largest(y), simd.total(simd.as_float64(y))


@numba.njit
def exp2(a, out):
    like = simd.zeros(a, 1)
    for at in range(0, len(a), simd.width(like)):
        simd.store(out, at, simd.exp2(simd.load(a, at, like)))


@each_dtype
def test_each_operation_is_numpys(dtype):
    lanes = simd.lanes(dtype, 2)
    a, b = np.random.default_rng(0).random((2, lanes + 1)).astype(dtype)
    a[2] = np.nan
    out, x, y = np.full((9, lanes), 7, dtype), a[1:], b[1:]
    total, largest, wide = lanewise(a, b, out)
    expected = [0 * y, np.arange(lanes), x + y, 2 - x, x * 3, x / y, np.sqrt(y)]
    np.testing.assert_array_equal(out, [*expected, np.where(x > y, x, -1), np.full(lanes, 7)])
    assert total == pytest.approx(y.sum(), rel=lanes * float(np.finfo(dtype).eps))
    assert wide == pytest.approx(y.sum(dtype=np.float64), rel=1e-14)
    assert largest == y.max()


@each_dtype
def test_exp2_is_within_two_roundings_and_exact_at_integers(dtype):
    x = np.concatenate([np.arange(-64, 64), np.linspace(-120, 120, 1 << 16)]).astype(dtype)
    out = np.empty_like(x)
    exp2(x, out)
    assert np.abs(out / np.exp2(x.astype(np.longdouble)) - 1).max() <= 2 * np.finfo(dtype).eps
    np.testing.assert_array_equal(out[:128], np.ldexp(1.0, np.arange(-64, 64)))
