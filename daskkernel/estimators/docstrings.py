"""The descriptions of the parameters that several estimators or methods have, written once."""

import inspect
import re
from collections.abc import Callable
from typing import TypeVar

_Documented = TypeVar("_Documented", bound=Callable[..., object])
_SECTIONS = re.compile(r"(.*?)(?:Parameters\n-+\n(.*?)\n\n)?(^\w+\n-+\n.*)", re.S | re.M)


class _Shared:
    """
    X : array, sparse matrix or dataframe of shape (rows, features)
        In memory or in Dask. For a precomputed kernel, a column for each training row.
    y : array or series of shape (rows,)
        Labels or targets, in memory or in Dask, with any chunks.
    sample_weight : array or series of shape (rows,), default=None
        A weight counts as that many copies of its row.
    kernel : str or callable, default="rbf"
        "rbf", "linear", "poly", "sigmoid", "laplacian", "matern" or "precomputed". A callable
        takes two blocks of rows and returns the matrix of their kernel values.
    gamma : float, "scale" or "auto", default="scale"
        The kernel's coefficient; for "matern", one over the length scale. "scale" is
        ``1 / (features * X.var())``, and "auto" is ``1 / features``.
    degree : int, default=3
        Of the "poly" kernel.
    coef0 : float, default=0.0
        The constant term of the "poly" and "sigmoid" kernels.
    smoothness : 0.5, 1.5 or 2.5, default=1.5
        Of the "matern" kernel.
    kernel_params : dict, default=None
        Keyword arguments for a callable kernel.
    compression : "auto", "nystrom", "fourier", "hss" or "none", default="auto"
        The compressed kernel that speeds the fit up, or with ``polish=False`` that it ends on.
        "auto" decides from the data.
    rank : int, default=None
        Cap on the compression's rank.
    leaf_size : int, default=None
        Rows in a leaf of an HSS matrix or of a preconditioner.
    polish : bool, default=True
        False stops at the optimum on the compressed kernel, in time linear in the rows.
    tol : float, default=1e-3
        The largest violation of the optimality conditions at which the fit stops.
    max_iter : int or None, default=-1
        Cap on the ADMM iterations and SMO steps of each problem; -1 or None for no cap.
    max_time : float, default=None
        Seconds after which the fit stops at its next check.
    standardize : bool, default=False
        Scale the columns to unit variance, and keep that in the model.
    store : folder or URL, default=None
        For checkpoints, and for blocks that exceed the memory.
    memory_limit : str or int, default=None
        Cap on each process's memory, such as "2GB". None reads the workers' or this machine's.
    device : "cpu" or "cuda", default="cpu"
        Where kernel entries are computed.
    verbose : bool or "auto", default="auto"
        Show progress; "auto" does for a long fit.
    random_state : int, RandomState or Generator, default=None
        For landmarks, features and folds. None is a fixed seed.
    class_weight : dict or "balanced", default=None
        Multiplies the weights of a class's rows; "balanced" gives the classes equal total weight.
    probability : bool, default=False
        Calibrate ``predict_proba`` on held-out decisions.
    multi_class : "ovo" or "ovr", default="ovo"
        One problem for each pair of classes, or for each class against the rest.
    decision_function_shape : "ovr" or "ovo", default="ovr"
        Whether ``decision_function`` has a column for each class, or for each problem.
    break_ties : bool, default=True
        Accepted, with no effect: ties are always broken by the decisions.
    rho : float or "auto", default="auto"
        ADMM's penalty; "auto" adapts it.
    warm_start : bool, default=False
        Start from the last fit's coefficients, taking its rows to be the first ones.
    cache_size : float, default=200
        Accepted, with no effect: the memory budget sizes the cache.
    C : float, default=1.0
        The factor on the loss.
    fit_intercept : bool, default=True
        False puts the hyperplane through the origin, or with ``standardize`` through the mean.
    intercept_scaling : float, default=1.0
        The intercept is penalised as the weight of a constant column of this value.
    dual : bool or "auto", default="auto"
        Accepted, with no effect: the solver is chosen from the data.
    shrinking : bool, default=True
        Accepted, with no effect.
    """


def _entries(text: str) -> dict[str, str]:
    return {entry[1]: entry[0] for entry in re.finditer(r"^(\w+) : .*(?:\n +.*)*", text, re.M)}


def documented(public: _Documented) -> _Documented:
    """Complete the Parameters section of a class or method. Its own entries come before shared ones."""
    if sections := _SECTIONS.fullmatch(inspect.cleandoc(public.__doc__ or "")):
        summary, own, rest = sections.groups("")
        entries = _entries(inspect.cleandoc(_Shared.__doc__ or "")) | _entries(own)
        listed = [entries[name] for name in inspect.signature(public).parameters if name in entries]
        public.__doc__ = "\n".join([summary + "Parameters", "-" * 10, *listed, "", rest])
    return public
