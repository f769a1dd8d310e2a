"""The one way this package compiles a loop."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

import numba
from numba.core.dispatcher import Dispatcher
from numba.extending import overload, register_jitable

from daskkernel.native.code_cache import CodeCache

_INLINED = {"forceinline": True, "error_model": "numpy", "_nrt": False}


def compiled(function: Any = None, *, reordering: bool = False, borrowing: bool = False) -> Any:
    """Compile on first call, release the GIL, and cache on disk where a folder is writable.

    ``reordering`` lets sums be taken in any order, so that they vectorise. A ``borrowing`` loop makes
    no arrays, and so is spared counting references to those it is given.
    """
    if function is None:
        return partial(compiled, reordering=reordering, borrowing=borrowing)
    options: dict[str, Any] = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}
    options["fastmath"] = {"reassoc", "contract", "nsz"} if reordering else False
    options["_nrt"] = not borrowing
    loop = numba.njit(**options)(function)
    with suppress(RuntimeError, OSError):
        loop._cache = CodeCache(function)  # Numba has no public way to give one function a cache
    return loop


def inlined(function: Callable[..., Any]) -> Dispatcher:
    """Compile into the calling loop, so that vectors stay in registers. It may make no arrays."""
    return numba.njit(no_cpython_wrapper=True, **_INLINED)(function)


def by_type(versions: dict[type, Callable[..., Any]]) -> Any:
    """An inlined function with a version for each kind of named tuple that is its first argument."""

    def either(*arguments: Any) -> Any:
        raise TypeError("This function exists only inside compiled code.")

    overload(either, jit_options=_INLINED, strict=False)(
        lambda first, *_: versions[first.instance_class]
    )
    return either


def elementwise(function: Callable[..., Any]) -> Callable[..., Any]:
    """A formula that a compiled loop applies to numbers, and Python to whole arrays, as on a GPU."""
    return register_jitable(forceinline=True, error_model="numpy", fastmath=True)(function)
