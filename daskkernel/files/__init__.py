"""Data files as people save them, streamed in blocks."""
