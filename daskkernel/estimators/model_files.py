"""Model files: a zip of one JSON document and plain arrays. Loading one runs no code from it."""

import dataclasses
import json
import os
import zipfile
from collections.abc import Mapping
from functools import cache
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse as sp

import daskkernel
from daskkernel.compression.fourier import FourierMap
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

FORMAT_VERSION = 1
_DOCUMENT = "model.json"
_ESTIMATORS = "SVC", "SVR", "KernelDiscriminantAnalysis"
# The names and fields of these classes are part of the format.
_PARTS = {
    part.__name__: part
    for part in (
        ColumnFunction, Decisions, Discriminant, Estimates, Expansion, FitReport, FourierFunction,
        FourierMap, Iteration, Kernel, LinearFunction, PairExpansion, Probabilities, Zero,
    )
}  # fmt: skip
# These serve further fitting only, and a store's URL may be private.
_LEFT_OUT = "store", "_seen", "_reusable", "_last", "_metadata_request"
_DAMAGE = zipfile.BadZipFile, IsADirectoryError, EOFError, KeyError, TypeError, ValueError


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
            matrix = sp.csr_matrix(tuple(_decode(parts, array)), shape=tuple(shape))
            matrix.check_format()
            return matrix
        case {"part": name, "fields": fields}:
            return _PARTS[name](**{key: _decode(item, array) for key, item in fields.items()})
    return node


def save(model: Any, path: Any) -> None:
    encode = _Encoder()
    kind = next(cls.__name__ for cls in type(model).__mro__ if cls.__name__ in _ESTIMATORS)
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


def _restore(document: dict[str, Any], archive: zipfile.ZipFile) -> Any:
    @cache
    def array(name: str) -> np.ndarray:
        return np.lib.format.read_array(archive.open(name), allow_pickle=False)

    if (kind := document["estimator"]) not in _ESTIMATORS:
        raise ValueError(f"there is no estimator {kind!r}")
    model = getattr(daskkernel, kind)()
    vars(model).update({name: _decode(node, array) for name, node in document["state"].items()})
    for values in getattr(model, "file_schema_", {}).get("categories", {}).values():
        values.sort()  # the order of the model's columns; 0.1.0 saved them as first seen
    return model


def load(path: Any) -> Any:
    """The model that ``save`` wrote. It needs no cluster and no store."""
    path = os.path.expanduser(path)
    try:
        with zipfile.ZipFile(path) as archive:
            document = json.loads(archive.read(_DOCUMENT))
            if (version := document["format"]) <= FORMAT_VERSION:
                return _restore(document, archive)
    except _DAMAGE as error:
        raise ValueError(
            f"{path} is damaged, or is not a daskkernel model file ({error})."
        ) from error
    raise ValueError(
        f"{path} has format version {version}, and this release reads "
        f"up to {FORMAT_VERSION}. Upgrade daskkernel."
    )
