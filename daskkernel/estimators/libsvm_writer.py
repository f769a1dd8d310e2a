"""A fitted SVM as the text of a LIBSVM model file."""

import os
from collections.abc import Iterator
from typing import TYPE_CHECKING, NamedTuple, NoReturn

import numpy as np
import scipy.sparse as sp

from daskkernel.estimators.libsvm_names import KERNELS, MACHINES
from daskkernel.io.atomic import replacing
from daskkernel.models.expansion import Expansion
from daskkernel.native.arrays import densified
from daskkernel.native.threads import slices
from daskkernel.native.types import Floats, Indices, Labels, Matrix

if TYPE_CHECKING:
    from daskkernel.estimators.base import Estimator
    from daskkernel.estimators.svm import SupportVectorMachine

_RUN = 1000  # rows that are made sparse at once
_SAME_WEIGHTS = 1e-9


class _Terms(NamedTuple):
    rows: Matrix
    coef: Floats  # (classes - 1, rows), as in ``dual_coef_``
    sizes: Indices  # rows of each class


def _refuse(what: str, remedy: str = "Save it in the default format") -> NoReturn:
    raise ValueError(f"LIBSVM's model format cannot hold {what}. {remedy}.")


def _labels(classes: Labels) -> list[int]:
    whole = classes.dtype.kind in "biuf" and (np.abs(classes.astype(float)) < 2**31).all()
    if not whole:
        _refuse(f"labels such as {classes.tolist()[-1]!r}", "Fit the model to 32-bit integers")
    return classes.astype(int).tolist()


def _as_weights(weights: Floats, classes: int) -> _Terms:
    """Each problem's weights as one row, which belongs to its first class."""
    _, second = np.triu_indices(classes, 1)
    return _Terms(weights, np.eye(classes - 1)[:, second - 1], np.arange(classes)[::-1])


def _terms(model: "SupportVectorMachine", classes: int) -> _Terms:
    kernel, function = model._kernel, model._function
    own = _Terms(model.support_vectors_, densified(model.dual_coef_), model.n_support_)
    if kernel.linear:
        weights, dual = densified(model.coef_), None
        if kernel.scale is None and not model.report_.approximate:
            dual = densified(model._coef @ own.rows)
        if dual is None or np.abs(dual - weights).max() > _SAME_WEIGHTS * np.abs(weights).max():
            return _as_weights(weights, classes)
    elif kernel.scale is not None:
        _refuse("standardize=True", "Scale the columns beforehand, as with svm-scale")
    elif model.report_.route and model.report_.route.matrix in ("nystrom", "fourier"):
        if classes > 2 or not isinstance(function, Expansion):
            _refuse("polish=False with Fourier features or with several classes")
        return _Terms(function.rows, function.weights.T, np.array([len(function.weights), 0]))
    if len(own.sizes) == 2:  # a positive decision is for the first label
        order = np.roll(np.arange(own.sizes.sum()), own.sizes[1])
        return _Terms(own.rows[order], own.coef[:, order], own.sizes[::-1])
    return own


def _header(model: "SupportVectorMachine", machine: str, terms: _Terms) -> dict[str, object]:
    kernel, labels = model._kernel, getattr(model, "classes_", None)
    header: dict[str, object] = {"svm_type": machine, "kernel_type": KERNELS[str(kernel.function)]}
    names = [name for name in ("degree", "gamma", "coef0") if name in kernel.family.parameters]
    header |= {name: getattr(kernel, name) for name in names}
    header |= {"nr_class": len(terms.coef) + 1, "total_sv": terms.rows.shape[0]}
    header["rho"] = -model.intercept_
    if labels is not None:
        header["label"] = _labels(labels if len(labels) > 2 else labels[::-1])
        if getattr(model, "probability", False) and (sigmoids := model._probabilities):  # type: ignore[attr-defined]
            if sigmoids.sharpness != 1 or np.any(sigmoids.biases):
                _refuse("the sharpened probabilities of several classes", "Set probability=False")
            header |= {"probA": -sigmoids.slopes, "probB": -sigmoids.shifts}
        header["nr_sv"] = terms.sizes
    return header


def _lines(terms: _Terms) -> Iterator[str]:
    """The first has an entry for the last column, so that a reader knows the width."""
    size, width = terms.rows.shape
    for run in slices(size, _RUN):
        rows = sp.csr_matrix(terms.rows[run]).sorted_indices().tolil()
        if run.start == 0 and width - 1 not in rows.rows[0]:
            rows.rows[0].append(width - 1)
            rows.data[0].append(0.0)
        for coef, *entries in zip(terms.coef.T[run].tolist(), rows.rows, rows.data, strict=True):
            pairs = (f"{column + 1}:{value!r}" for column, value in zip(*entries, strict=True))
            yield " ".join([*map(repr, coef), *pairs]) + "\n"


def write(model: "Estimator", path: str | os.PathLike[str]) -> None:
    from daskkernel.estimators.svm import SupportVectorMachine

    kinds = [MACHINES[cls.__name__] for cls in type(model).__mro__ if cls.__name__ in MACHINES]
    if not (kinds and isinstance(model, SupportVectorMachine)):
        _refuse(f"a {type(model).__name__}: only {', '.join(MACHINES)}")
    if callable(name := model._kernel.function) or name not in KERNELS:
        _refuse(f"the {'callable' if callable(name) else name} kernel: only {', '.join(KERNELS)}")
    if getattr(model, "file_schema_", {}).get("categories"):
        _refuse("the encoding of text columns")
    classes = max(2, len(getattr(model, "classes_", ())))
    if classes > 2 and not model._decisions.paired:
        _refuse("multi_class='ovr'", "Fit with multi_class='ovo'")
    header = _header(model, kinds[0], terms := _terms(model, classes))
    with replacing(path) as draft, open(draft, "w", encoding="ascii", newline="\n") as file:
        for key, values in header.items():
            print(key, *np.ravel(np.asarray(values)).tolist(), file=file)
        print("SV", file=file)
        file.writelines(_lines(terms))
