"""The solutions of all problems as one set of support vectors."""

from dataclasses import dataclass

import numpy as np
import scipy.sparse as sp

from daskkernel.kernels.definition import Kernel
from daskkernel.models.expansion import Function
from daskkernel.models.features import LinearFunction
from daskkernel.models.voting import PairExpansion
from daskkernel.native.arrays import densified
from daskkernel.native.jit import compiled
from daskkernel.native.types import Floats, Matrix
from daskkernel.training.assembly import expansion, is_short_linear, linear_weights
from daskkernel.training.svm.formulation import Formulation


@compiled
def _lay_out_pairs(
    values: np.ndarray,
    terms: np.ndarray,
    starts: np.ndarray,
    sums: np.ndarray,
    codes: np.ndarray,
    out: np.ndarray,
) -> None:
    """``sums`` holds each pair's two class numbers, added up."""
    for pair in range(len(sums)):
        for k in range(starts[pair], starts[pair + 1]):
            own = codes[terms[k]]
            other = sums[pair] - own
            out[other - (other > own), terms[k]] = values[k]


@dataclass(frozen=True, eq=False)
class SupportVectors:
    """The solutions of a model's problems, laid out as LIBSVM does."""

    support: np.ndarray  # sorted by class, if there are classes
    coef: sp.csr_matrix  # sparse, (problems, support)
    dual_coef: np.ndarray  # the same; for one-vs-one, (classes - 1, support)
    sizes: np.ndarray  # support vectors of each class

    @classmethod
    def of(cls, problems: Formulation, coef: sp.csr_matrix) -> "SupportVectors":
        used = np.zeros(coef.shape[1], bool)
        used[coef.indices] = True
        support = np.flatnonzero(used)
        codes = (
            np.zeros(len(support), np.intp)
            if problems.dichotomies is None
            else problems.targets[support]
        )
        order = np.argsort(codes, kind="stable")
        support = support[order]
        codes = codes[order]
        places = np.empty(coef.shape[1], coef.indices.dtype)
        places[support] = np.arange(len(support))
        coef = sp.csr_matrix(
            (coef.data, places[coef.indices], coef.indptr), shape=(coef.shape[0], len(support))
        )
        sizes = np.bincount(codes, minlength=problems.classes)
        if not problems.paired:
            return cls(support, coef, coef.toarray(), sizes)
        dual_coef = np.zeros((len(sizes) - 1, len(support)))
        sums = np.add(*problems.dichotomies_at(np.arange(len(problems))).T)
        _lay_out_pairs(coef.data, coef.indices, coef.indptr, sums, codes, dual_coef)
        return cls(support, coef, dual_coef, sizes)

    def function(self, kernel: Kernel, rows: Matrix, paired: bool, accuracy: float) -> Function:
        direct = (
            kernel.precomputed
            or len(self.support) == 0
            or is_short_linear(kernel, rows, self.coef.T)
        )
        if direct or not paired:
            return expansion(
                kernel,
                self.support,
                rows,
                self.coef.T.tocsr() if paired else self.dual_coef.T,
                accuracy,
            )
        return PairExpansion(kernel, rows, self.dual_coef.copy().T, accuracy, self.sizes)

    def linear_function(
        self, kernel: Kernel, rows: Matrix, own: dict[int, Floats]
    ) -> LinearFunction:
        """Where the problems in ``own`` have brought their weights."""
        weights = np.empty((rows.shape[1], self.coef.shape[0]))
        if len(own) < weights.shape[1]:
            weights[:] = densified(linear_weights(kernel, rows, self.coef.T))
        weights[:, list(own)] = np.transpose(list(own.values()))
        return LinearFunction.of(kernel, weights)
