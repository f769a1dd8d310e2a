"""Compiled loops on disk: one checksummed file for each, named by all that its code depends on.

Numba's own cache misses an edit to a callee in another file, trusts a damaged entry, and numbers
its files in an index for which processes race.
"""

import hashlib
import pickle
import re
import sys
import uuid
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path
from types import ModuleType
from typing import Any

import numba
import numpy as np
from numba.core.base import BaseContext
from numba.core.caching import CompileResultCacheImpl, NullCache
from numba.core.codegen import Codegen
from numba.core.compiler import CompileResult
from numba.core.serialize import dumps

from daskkernel import __version__

_IMPORT = re.compile(rb"^(?:from|import) (daskkernel[\w.]*)", re.MULTILINE)
_COMPILES = re.compile(rb"^(?:from|import) (?:numba|daskkernel\.native\.jit)\b", re.MULTILINE)

before_compiling: list[Callable[[], None]] = []  # those who tell the user of the wait


def _digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:16]


@cache
def _source(module: ModuleType) -> bytes:
    return module.__loader__.get_data(module.__file__)  # type: ignore[union-attr]


def _constants(module: ModuleType) -> Iterator[tuple[str, object]]:
    """What Numba freezes into a loop, wherever it was defined: numbers, and named tuples' fields."""
    for name, value in vars(module).items():
        items = value if isinstance(value, tuple) else (value,)
        if all(isinstance(item, int | float | np.number) for item in items):
            yield name, value
        elif isinstance(value, type) and hasattr(value, "_fields"):
            yield name, (value._fields, getattr(value, "_field_defaults", None))


def _imports(module: ModuleType) -> list[ModuleType]:
    names = {name.decode() for name in _IMPORT.findall(_source(module))}
    names |= {value.__name__ for value in vars(module).values() if isinstance(value, ModuleType)}
    return [sys.modules[name] for name in sorted(names) if name.startswith("daskkernel.")]


@cache
def _stamps(module: ModuleType) -> tuple[str, str]:
    """Of the source, and of the constants, which may differ between machines.

    They cover the module, and each module with compiled code that it imports, however indirectly.
    """
    modules = [module]
    for one in modules:
        modules += [m for m in _imports(one) if m not in modules and _COMPILES.search(_source(m))]
    constants = [pair for one in modules for pair in _constants(one)]
    return _digest(b"".join(map(_source, modules))), _digest(repr(constants).encode())


class CodeCache(NullCache):
    """In the folder that Numba would use. It raises a RuntimeError if none is writable."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self._format = CompileResultCacheImpl(function)
        self._name = f"{function.__module__.rpartition('.')[2]}.{function.__name__}"
        self._line = function.__code__.co_firstlineno
        self._stamp, self._constants = _stamps(sys.modules[function.__module__])

    @property
    def cache_path(self) -> str:
        return self._format.locator.get_cache_path()

    def _entry(self, signature: object, codegen: Codegen) -> Path:
        versions = __version__, numba.__version__, np.__version__, sys.version
        target = codegen.magic_tuple(), numba.config.BOUNDSCHECK
        key = _digest(
            repr((self._line, self._constants, str(signature), versions, target)).encode()
        )
        return Path(self.cache_path, f"{self._name}-{self._stamp}-{key}.loop")

    def load_overload(self, signature: object, context: BaseContext) -> CompileResult | None:
        context.refresh()
        entry = self._entry(signature, context.codegen())
        with suppress(Exception):  # whatever is wrong with an entry, compiling again mends it
            checksum, _, data = entry.read_bytes().partition(b"\n")
            if checksum.decode() == _digest(entry.name.encode() + data):
                return self._format.rebuild(context, pickle.loads(data))
        for tell in list(before_compiling):
            tell()
        return None

    def save_overload(self, signature: object, result: CompileResult) -> None:
        if not self._format.check_cachable(result):
            return
        entry, data = self._entry(signature, result.codegen), dumps(self._format.reduce(result))
        draft = entry.with_suffix(f".{uuid.uuid4().hex}.loop")
        with suppress(OSError):
            draft.write_bytes(_digest(entry.name.encode() + data).encode() + b"\n" + data)
            draft.replace(entry)
            for other in entry.parent.glob(f"{self._name}-*.loop"):
                if self._stamp not in other.name:
                    other.unlink()
