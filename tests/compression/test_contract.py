"""Every compressed matrix multiplies, and solves shifted systems, like its own dense form."""

import numpy as np
import pytest

from tests.support import compressed, dense_kernel, relative_error, wave


@pytest.mark.parametrize(("name", "error"), [("nystrom", 2e-3), ("fourier", 0.15), ("hss", 1e-3)])
def test_products_and_solves(anywhere, name, error):
    X, _ = wave(3100)
    matrix = compressed(name, X, gamma=0.5)
    V = np.random.default_rng(1).standard_normal((3100, 4))
    assert relative_error(matrix @ V, dense_kernel(X, X, gamma=0.5) @ V) < error
    assert np.allclose(V.T @ (matrix @ V), (matrix @ V).T @ V, rtol=1e-3, atol=1e-2)
    for shift in 0.5, 20.0:
        factor = matrix.factor(shift)
        for right in V, V[:, 0]:
            solution = factor(right)
            assert relative_error(matrix @ solution + shift * solution, right) < 2e-4
