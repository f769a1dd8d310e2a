"""Putting matrices and solvers together into a fit. Knows nothing of scikit-learn."""
