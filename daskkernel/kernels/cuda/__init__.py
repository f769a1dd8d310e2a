"""Tiles on a GPU."""
