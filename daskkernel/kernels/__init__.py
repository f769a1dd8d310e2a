"""Kernel functions, and the tiles that evaluate them. Knows arrays only."""
