"""Model files: a zip of one JSON document and plain arrays. Loading one runs no code from it."""

import json
import math
import os
import zipfile
from collections.abc import Callable, Mapping
from functools import cache, partial
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
import pandas as pd
import scipy.sparse as sp

import daskkernel
from daskkernel.estimators import libsvm_reader
from daskkernel.estimators import model_layout as layout
from daskkernel.estimators.model_checks import check_model, checked_csr
from daskkernel.io.atomic import replacing

if TYPE_CHECKING:
    from daskkernel.estimators.base import Estimator

Json: TypeAlias = "bool | float | str | list[Json] | dict[str, Json] | None"
_DOCUMENT, _LIBSVM = "model.json", "svm_type"
_PART_NAMES = {part: name for name, (part, _) in layout.PARTS.items()}
# `save` compresses nothing. A file that was zipped again may inflate to so many times its size,
# plus the allowance. Parsed JSON takes far more memory than its text, so it gets less.
_INFLATION, _DOCUMENT_INFLATION, _ALLOWANCE = 50, 1, 16_000_000


class _Encoder:
    """Turns a value into JSON, and collects its arrays: each once, however often it occurs."""

    def __init__(self) -> None:
        self.arrays: dict[int, tuple[str, np.ndarray]] = {}

    def __call__(self, value: Any) -> Json:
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
        if name := _PART_NAMES.get(type(value)):
            return {"part": name, "fields": self.fields(value, layout.PARTS[name][1])}
        if type(value).__name__ in layout.ESTIMATORS:
            return self.estimator(value)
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

    def estimator(self, model: "Estimator") -> dict[str, Json]:
        kind = next(c.__name__ for c in type(model).__mro__ if c.__name__ in layout.ESTIMATORS)
        # A store serves further fitting only, and its URL may be private.
        parameters = [name for name in getattr(daskkernel, kind)().get_params() if name != "store"]
        present = {stored: name for stored, name in layout.OPTIONAL.items() if hasattr(model, name)}
        return {
            "estimator": kind,
            "parameters": {name: self(getattr(model, name)) for name in parameters},
            "fitted": self.fields(model, layout.ESTIMATORS[kind][0] | present),
        }

    def fields(self, owner: object, names: layout.Names) -> Json:
        return {stored: self(getattr(owner, name)) for stored, name in names.items()}

    def _array(self, array: np.ndarray) -> Json:
        if array.dtype == object:
            return {"objects": self(array.tolist())}
        name, _ = self.arrays.setdefault(id(array), (f"{len(self.arrays)}.npy", array))
        return {"array": name}


def _decode(node: Any, array: Callable[[str], np.ndarray]) -> Any:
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
        case {"estimator": _}:
            return _restore(node, array)
        case {"part": name, "fields": fields}:
            part, names = layout.PARTS[name]
            return part(**{names[k]: _decode(fields[k], array) for k in names if k in fields})
    return node


def write(model: "Estimator", path: str | os.PathLike[str]) -> None:
    encode = _Encoder()
    versions = {"format": layout.FORMAT_VERSION, "written_by": daskkernel.__version__}
    document = versions | encode.estimator(model)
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


def _restore(document: dict[str, Any], array: Callable[[str], np.ndarray]) -> "Estimator":
    if (kind := document["estimator"]) not in layout.ESTIMATORS:
        raise ValueError(f"there is no estimator {kind!r}")
    model = getattr(daskkernel, kind)()
    fitted, (names, check) = document["fitted"], layout.ESTIMATORS[kind]
    names = names | {stored: name for stored, name in layout.OPTIONAL.items() if stored in fitted}
    nodes = {k: v for k, v in document["parameters"].items() if k != "store" and k[0] != "_"}
    nodes |= {name: fitted[stored] for stored, name in names.items()}
    vars(model).update({name: _decode(node, array) for name, node in nodes.items()})
    check_model(model, check)
    model._use_function(model._function, model.report_.device)
    return model


def load(path: str | os.PathLike[str]) -> "Estimator":
    """The model that ``save`` wrote, in this release or an earlier one. No code in the file runs.

    Parameters
    ----------
    path : str or path
        The model file: ours, or LIBSVM's text.

    Returns
    -------
    model : estimator
        Fitted. It needs no cluster and no store.

    Raises
    ------
    ValueError
        If the file is damaged, is no model file, or has a later format.

    Examples
    --------
    >>> import tempfile
    >>> import daskkernel as dk
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     dk.SVC().fit([[0], [5]], [0, 1]).save(f"{folder}/model.dkm")
    ...     dk.load(f"{folder}/model.dkm").predict([[4]]).tolist()
    [1]
    """
    path = os.path.expanduser(path)
    try:
        with open(path, encoding="utf-8-sig", errors="replace") as text:
            if text.read(len(_LIBSVM)) == _LIBSVM:
                text.seek(0)
                return libsvm_reader.read(text)
        with zipfile.ZipFile(path) as archive:
            _check_archive(archive, os.path.getsize(path))
            with archive.open(_DOCUMENT) as entry:  # without a size, `read` inflates all there is
                document = json.loads(entry.read(archive.getinfo(_DOCUMENT).file_size))
            if (version := document["format"]) <= layout.FORMAT_VERSION:
                document = layout.from_format_1(document) if version == 1 else document
                return _restore(document, cache(partial(_read_array, archive)))
    except (FileNotFoundError, PermissionError, MemoryError):
        raise
    except Exception as error:  # the parsers of zip, JSON and arrays raise a dozen kinds
        raise ValueError(
            f"{path} is damaged, or is not a daskkernel model file, nor one of LIBSVM ({error})."
        ) from error
    raise ValueError(
        f"{path} has format version {version}, and this release reads "
        f"up to {layout.FORMAT_VERSION}. Upgrade daskkernel."
    )
