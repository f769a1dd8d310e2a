"""Hierarchically semiseparable matrices, built from sampled kernel entries."""
