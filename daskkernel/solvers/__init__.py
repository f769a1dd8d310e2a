"""Optimisers and eigensolvers, written against operator protocols."""
