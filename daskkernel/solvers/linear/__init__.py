"""Solvers for a kernel with an exact factor, ``K = F F'``. They keep the weights on its columns."""
