"""What a store raises."""


class StoreError(OSError, ValueError):
    """A store is missing, damaged, unfinished, full, or holds something else."""
