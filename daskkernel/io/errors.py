"""What a store raises."""


class StoreError(OSError, ValueError):
    """A store is missing, damaged, unfinished, full, or holds something else.

    It is an ``OSError`` and a ``ValueError``.

    Examples
    --------
    >>> import daskkernel as dk
    >>> try:
    ...     dk.KernelMatrix.from_zarr("missing.zarr")
    ... except dk.StoreError as error:
    ...     print(error)
    There is no daskkernel store at ...
    """
