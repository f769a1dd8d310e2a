"""Model files: a zip of one JSON document and plain arrays. Loading one runs no code from it."""

import dataclasses
import json
import math
import os
import zipfile
from collections.abc import Mapping
from functools import cache, partial
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse as sp

import daskkernel
from daskkernel.compression.fourier import FourierMap
from daskkernel.estimators.model_checks import ESTIMATORS, check_model, checked_csr
from daskkernel.io.atomic import replacing
from daskkernel.kernels.definition import Kernel
from daskkernel.models.decisions import Decisions, Estimates
from daskkernel.models.discriminant import Discriminant
from daskkernel.models.expansion import Expansion, Zero
from daskkernel.models.features import ColumnFunction, FourierFunction, LinearFunction
from daskkernel.models.probability import Probabilities
from daskkernel.models.voting import PairExpansion
from daskkernel.solvers.control import Iteration
from daskkernel.training.report import FitReport
from daskkernel.training.route import Route

FORMAT_VERSION = 1
_DOCUMENT = "model.json"
# The names and fields of these classes are part of the format.
_PARTS = {
    part.__name__: part
    for part in (
        ColumnFunction, Decisions, Discriminant, Estimates, Expansion, FitReport, FourierFunction,
        FourierMap, Iteration, Route, Kernel, LinearFunction, PairExpansion, Probabilities, Zero,
    )
}  # fmt: skip
# These serve further fitting only, and a store's URL may be private.
_LEFT_OUT = "store", "_seen", "_reusable", "_last", "_known", "_metadata_request"
# `save` compresses nothing. A file that was zipped again may inflate to so many times its size,
# plus the allowance. Parsed JSON takes far more memory than its text, so it gets less.
_INFLATION, _DOCUMENT_INFLATION, _ALLOWANCE = 50, 1, 16_000_000


def _field_names(part: Any) -> list[str]:
    """Of a named tuple or a dataclass."""
    return getattr(part, "_fields", None) or [field.name for field in dataclasses.fields(part)]


class _Encoder:
    """Turns a value into JSON, and collects its arrays: each once, however often it occurs."""

    def __init__(self) -> None:
        self.arrays: dict[int, tuple[str, np.ndarray]] = {}

    def __call__(self, value: Any) -> Any:
        if isinstance(value, np.generic) and value.dtype.kind in "biufU":
            value = value.item()
        if value is None or isinstance(value, bool | int | float | str):
            return value
        if isinstance(value, np.ndarray | pd.Series):
            return self._array(np.asarray(value))
        if sp.issparse(value):
            value = value.tocsr()
            parts = [value.data, value.indices, value.indptr]
            return {"csr": self(parts), "shape": list(map(int, value.shape))}
        if _PARTS.get(name := type(value).__name__) is type(value):
            fields = {key: self(getattr(value, key)) for key in _field_names(value)}
            return {"part": name, "fields": fields}
        if isinstance(value, list):
            return [self(item) for item in value]
        if isinstance(value, tuple):
            return {"tuple": [self(item) for item in value]}
        if isinstance(value, Mapping):
            return {"pairs": [[self(key), self(item)] for key, item in value.items()]}
        if isinstance(value, np.random.RandomState | np.random.Generator):
            return None
        what = "a callable kernel" if callable(value) else f"a value of type {type(value).__name__}"
        raise ValueError(
            f"This model cannot be saved: it holds {what}, and a model file holds no code "
            "or objects. Use pickle."
        )

    def _array(self, array: np.ndarray) -> dict[str, Any]:
        if array.dtype == object:
            return {"objects": self(array.tolist())}
        name, _ = self.arrays.setdefault(id(array), (f"{len(self.arrays)}.npy", array))
        return {"array": name}


def _decode(node: Any, array: Any) -> Any:
    match node:
        case list():
            return [_decode(item, array) for item in node]
        case {"array": name}:
            return array(name)
        case {"objects": items}:
            return np.fromiter(_decode(items, array), object)
        case {"tuple": items}:
            return tuple(_decode(items, array))
        case {"pairs": pairs}:
            return dict(_decode(pairs, array))
        case {"csr": parts, "shape": shape}:
            return checked_csr(_decode(parts, array), shape)
        case {"part": name, "fields": fields}:
            return _PARTS[name](**{key: _decode(item, array) for key, item in fields.items()})
    return node


def save(model: Any, path: Any) -> None:
    encode = _Encoder()
    kind = next(cls.__name__ for cls in type(model).__mro__ if cls.__name__ in ESTIMATORS)
    state = {name: encode(value) for name, value in vars(model).items() if name not in _LEFT_OUT}
    document = {
        "format": FORMAT_VERSION,
        "written_by": daskkernel.__version__,
        "estimator": kind,
        "state": state,
    }
    with replacing(path) as draft, zipfile.ZipFile(draft, "w") as archive:
        archive.writestr(_DOCUMENT, json.dumps(document))
        for name, array in encode.arrays.values():
            with archive.open(name, "w", force_zip64=True) as entry:
                np.lib.format.write_array(entry, array, allow_pickle=False)


def _check_archive(archive: zipfile.ZipFile, size: int) -> None:
    """Sizes first, and then every checksum, so that nothing damaged is parsed."""
    entries = archive.infolist()
    if any(e.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED) for e in entries):
        raise ValueError("an entry is neither stored nor deflated")
    for inflated, factor in (
        (archive.getinfo(_DOCUMENT).file_size, _DOCUMENT_INFLATION),
        (sum(entry.file_size for entry in entries), _INFLATION),
    ):
        if inflated > (limit := factor * size + _ALLOWANCE):
            raise ValueError(
                f"it inflates to {inflated:,} bytes, past the limit of {limit:,} for a file of its "
                "size; if it is sound, zip it again without compression"
            )
    if name := archive.testzip():
        raise ValueError(f"{name} fails its checksum")


def _read_array(archive: zipfile.ZipFile, name: str) -> np.ndarray:
    """NumPy takes the memory that a header asks for, so the header is checked first."""
    with archive.open(name) as entry:
        np.lib.format.read_magic(entry)
        shape, _, dtype = np.lib.format.read_array_header_1_0(entry)
        stored = archive.getinfo(name).file_size - entry.tell()
        if not dtype.itemsize or math.prod(shape) * dtype.itemsize != stored:
            raise ValueError(f"{name} does not have the size that its header gives")
        entry.seek(0)
        array = np.lib.format.read_array(entry, allow_pickle=False)
    return array.astype(dtype.newbyteorder("="), copy=False)


def _restore(document: dict[str, Any], archive: zipfile.ZipFile) -> Any:
    if (kind := document["estimator"]) not in ESTIMATORS:
        raise ValueError(f"there is no estimator {kind!r}")
    model, array = getattr(daskkernel, kind)(), cache(partial(_read_array, archive))
    state = {name: node for name, node in document["state"].items() if name not in _LEFT_OUT}
    vars(model).update({name: _decode(node, array) for name, node in state.items()})
    check_model(model)
    for values in getattr(model, "file_schema_", {}).get("categories", {}).values():
        values.sort()  # the order of the model's columns; 0.1.0 saved them as first seen
    return model


def load(path: Any) -> Any:
    """The model that ``save`` wrote. It needs no cluster and no store."""
    path = os.path.expanduser(path)
    try:
        with zipfile.ZipFile(path) as archive:
            _check_archive(archive, os.path.getsize(path))
            with archive.open(_DOCUMENT) as entry:  # without a size, `read` inflates all there is
                document = json.loads(entry.read(archive.getinfo(_DOCUMENT).file_size))
            if (version := document["format"]) <= FORMAT_VERSION:
                return _restore(document, archive)
    except (FileNotFoundError, PermissionError, MemoryError):
        raise
    except Exception as error:  # the parsers of zip, JSON and arrays raise a dozen kinds
        raise ValueError(
            f"{path} is damaged, or is not a daskkernel model file ({error})."
        ) from error
    raise ValueError(
        f"{path} has format version {version}, and this release reads "
        f"up to {FORMAT_VERSION}. Upgrade daskkernel."
    )
