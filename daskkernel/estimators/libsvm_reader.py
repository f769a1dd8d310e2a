"""A fitted SVM from the text of a LIBSVM model file."""

import io
from collections.abc import Iterator
from itertools import takewhile
from typing import TYPE_CHECKING

import numpy as np
import scipy.sparse as sp

import daskkernel
from daskkernel.estimators import model_layout as layout
from daskkernel.estimators.libsvm_names import KERNELS, MACHINES
from daskkernel.estimators.model_checks import check_model
from daskkernel.kernels.definition import Kernel
from daskkernel.models.decisions import Decisions, Estimates
from daskkernel.models.expansion import Expansion, Zero
from daskkernel.models.probability import Probabilities
from daskkernel.models.voting import PairExpansion
from daskkernel.native.types import Floats, Indices
from daskkernel.training.report import FitReport
from daskkernel.training.svm.formulation import Formulation, dichotomies_of
from daskkernel.training.svm.support import SupportVectors

if TYPE_CHECKING:
    from daskkernel.estimators.svm import SupportVectorMachine

_ACCURACY = 1e-7  # of a decision


class _Header(dict[str, list[str]]):
    def __missing__(self, key: str) -> list[str]:
        raise ValueError(f"it has no line {key}")

    def numbers(self, key: str, count: int, kind: type = float) -> np.ndarray:
        if len(self[key]) != count:
            raise ValueError(f"its line {key} has {len(self[key])} values, and not {count}")
        return np.array([kind(word) for word in self[key]], kind)

    def ours(self, key: str, names: dict[str, str]) -> str:
        for name, theirs in names.items():
            if self[key] == [theirs]:
                return name
        raise ValueError(f"its {key} is {' '.join(self[key])}, and not {', '.join(names.values())}")


def _terms(lines: Iterator[str], count: int, columns: int) -> tuple[Floats, sp.csr_matrix]:
    """Each line has that many coefficients, and then a row."""
    from sklearn.datasets import load_svmlight_file

    coef, text, line = [], io.BytesIO(), "\n"
    for line in filter(str.strip, lines):
        words = line.split(maxsplit=columns)
        coef.append(np.array(words[:columns], float))
        text.write(" ".join(["0", *words[columns:], "\n"]).encode())
    if len(coef) != count or not line.endswith("\n"):
        raise ValueError(f"it has {len(coef):,} of {count:,} support vectors, or is cut short")
    text.seek(0)
    return np.reshape(coef, (count, columns)), load_svmlight_file(text)[0]


def _by_pairs(coef: Floats, codes: Indices, places: Indices) -> sp.csr_matrix:
    """Of shape (our pairs, rows). ``codes`` are the file's classes, and ``places`` ours of each."""
    rows, columns = np.nonzero(coef)
    own, other = codes[rows], columns + (columns >= codes[rows])
    pairs, signs = _pairs(places, np.minimum(own, other), np.maximum(own, other))
    shape = len(places) * (len(places) - 1) // 2, len(coef)
    return sp.csr_matrix((signs * coef[rows, columns], (pairs, rows)), shape=shape)


def _pairs(places: Indices, first: Indices, second: Indices) -> tuple[Indices, Floats]:
    """Our number for each of the file's pairs, and -1 where our positive class is the other."""
    first, second, classes = places[first], places[second], len(places)
    low, high = np.minimum(first, second), np.maximum(first, second)
    kept = first < second if classes > 2 else first > second
    return low * (2 * classes - low - 3) // 2 + high - 1, np.where(kept, 1.0, -1.0)


def _classifier(header: _Header, coef: Floats) -> tuple[SupportVectors, dict[str, object]]:
    count = coef.shape[1] + 1
    classes, places = np.unique(header.numbers("label", count, int), return_inverse=True)
    sizes = header.numbers("nr_sv", count, int)
    if len(classes) != count or sizes.min() < 0 or sizes.sum() != len(coef):
        raise ValueError("its lines label and nr_sv do not agree with the rest")
    codes = np.repeat(np.arange(count), sizes)
    pairs, signs = _pairs(places, *np.triu_indices(count, 1))

    def reordered(key: str, factor: Floats | float) -> Floats:
        return (factor * header.numbers(key, len(pairs)))[pairs.argsort()]

    decisions, sigmoids = Decisions(classes, reordered("rho", -signs), count > 2), None
    slopes: Floats = np.zeros(0)
    shifts = slopes
    if "probA" in header:
        slopes, shifts = reordered("probA", -1.0), reordered("probB", -signs)
        sigmoids = Probabilities(decisions, slopes, shifts)
    problems = Formulation(places[codes], np.ones(len(codes)), dichotomies_of(count, True))
    fitted = {"classes_": classes, "class_weight_": np.ones(count), "_decisions": decisions}
    fitted |= {"_probabilities": sigmoids, "probA_": -slopes, "probB_": -shifts}
    fitted |= {"probability": sigmoids is not None, "n_iter_": np.zeros(len(pairs), int)}
    return SupportVectors.of(problems, _by_pairs(coef, codes, places)), fitted


def _single(header: _Header, coef: Floats) -> tuple[SupportVectors, dict[str, object]]:
    problems = Formulation(np.zeros(len(coef)), np.ones(len(coef)), None)
    fitted = {"_decisions": Estimates(-header.numbers("rho", 1).item()), "n_iter_": 0}
    if header["svm_type"] != ["one_class"]:
        fitted |= {"C_": np.nan, "epsilon_": np.nan}
    return SupportVectors.of(problems, sp.csr_matrix(coef.T)), fitted


def read(lines: Iterator[str]) -> "SupportVectorMachine":
    """The file holds no parameter of the fit but the kernel's, and no number of columns."""
    words = (line.split() for line in takewhile(lambda line: line.strip() != "SV", lines))
    header = _Header({key: values for key, *values in filter(None, words)})
    kind, name = header.ours("svm_type", MACHINES), header.ours("kernel_type", KERNELS)
    kinds = {"gamma": float, "degree": int, "coef0": float}
    numbers = {k: header.numbers(k, 1, kinds[k]).item() for k in Kernel(name).family.parameters}
    classes, count = (header.numbers(key, 1, int).item() for key in ("nr_class", "total_sv"))
    if classes < 2:
        raise ValueError("it has only one class")
    coef, rows = _terms(lines, count, classes - 1)
    vectors, fitted = (_classifier if kind.endswith("SVC") else _single)(header, coef)
    model, kernel = getattr(daskkernel, kind)(kernel=name, **numbers), Kernel(name, **numbers)
    rows = rows[vectors.support]
    terms = kernel, rows, vectors.dual_coef.T.copy(), _ACCURACY
    function = PairExpansion(*terms, vectors.sizes) if classes > 2 else Expansion(*terms)
    vars(model).update(fitted, _kernel=kernel, _solved_at=1.0, n_features_in_=rows.shape[1])
    model._keep(vectors, rows, count)
    model._function = function if rows.shape[0] else Zero(vectors.coef.shape[0])
    model.report_ = FitReport(False, "unknown", False, "none", 0, "float64")
    model.fit_status_, model._open_width = 0, True
    check_model(model, layout.ESTIMATORS[kind][1])
    return model
