import numpy as np
import pytest

from daskkernel.native.two_sided import add_two_sided


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("width", [(), (1,), (2,), (5,), (9,), (17,), (60,)], ids=str)
@pytest.mark.parametrize(("height", "length"), [(1, 1), (7, 67), (131, 5), (48, 64)])
def test_both_products_are_added_whatever_the_shapes(height, length, width, dtype):
    rng = np.random.default_rng(0)
    block = rng.standard_normal((height, length)).astype(dtype)
    vectors = rng.standard_normal((height + length + 3, *width)).astype(dtype)
    rows, columns = slice(length + 3, len(vectors)), slice(1, length + 1)
    matrix = np.zeros((len(vectors), len(vectors)))
    matrix[rows, columns] = block
    out = np.ones(vectors.shape)
    add_two_sided(block, vectors, out, rows, columns)
    expected = 1 + (matrix + matrix.T) @ vectors
    np.testing.assert_allclose(out, expected, atol=300 * np.finfo(dtype).eps)
