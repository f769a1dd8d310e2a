"""Choosing rows without a random generator."""

import numpy as np


def spread_sample(size: int, count: int) -> np.ndarray:
    """Up to ``count`` increasing positions, evenly spread but in step with no period of the data."""
    if size <= count:
        return np.arange(size)
    steps = np.arange(count)
    edges = np.arange(count + 1) * size // count
    return edges[:-1] + (steps * 0.6180339887498949 % 1 * np.diff(edges)).astype(np.intp)
