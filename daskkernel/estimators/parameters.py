"""The parameters that estimators share, in groups, and what each parameter may be."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from numbers import Integral
from os import PathLike
from typing import Any, NamedTuple

import numpy as np

from daskkernel.kernels.definition import Kernel, check_kernel, is_number
from daskkernel.native.types import Floats, Matrix
from daskkernel.runtime.memory import parse_limit


@dataclass(eq=False, repr=False, kw_only=True)
class FitParameters:
    tol: float = 1e-3
    max_iter: int | None = -1
    max_time: float | None = None
    standardize: bool = False
    store: str | PathLike[str] | None = None
    memory_limit: str | int | None = None
    device: str = "cpu"
    verbose: bool | int | str = "auto"
    random_state: int | np.random.RandomState | np.random.Generator | None = None


@dataclass(eq=False, repr=False, kw_only=True)
class KernelParameters:
    kernel: str | Callable[[Matrix, Matrix], Floats] = "rbf"
    gamma: float | str = "scale"
    degree: int = 3
    coef0: float = 0.0
    smoothness: float = 1.5


@dataclass(eq=False, repr=False, kw_only=True)
class CompressionParameters:
    compression: str = "auto"
    rank: int | None = None
    leaf_size: int | None = None
    polish: bool = True


class Rule(NamedTuple):
    wanted: str
    holds: Callable[[Any], bool]

    def __or__(self, other: "Rule") -> "Rule":
        return Rule(f"{self.wanted} or {other.wanted}", lambda v: self.holds(v) or other.holds(v))


def one_of(*choices: str) -> Rule:
    return Rule(" or ".join(map(repr, choices)), lambda v: isinstance(v, str) and v in choices)


def integer(least: int) -> Rule:
    return Rule(
        f"an integer from {least} up", lambda v: isinstance(v, Integral) and int(v) >= least
    )


NONE = Rule("None", lambda v: v is None)
BOOLEAN = Rule("True or False", lambda v: isinstance(v, bool | np.bool_))
POSITIVE = Rule("a positive, finite number", lambda v: is_number(v) and v > 0)
NOT_NEGATIVE = Rule("a number from 0 up", lambda v: is_number(v) and v >= 0)
INFINITE = Rule("inf", lambda v: isinstance(v, float) and v == np.inf)
_GENERATOR = Rule(
    "a RandomState", lambda v: isinstance(v, np.random.RandomState | np.random.Generator)
)

_RULES = {
    "C": POSITIVE | INFINITE,
    "alpha": POSITIVE | one_of("auto"),
    "break_ties": BOOLEAN,
    "cache_size": POSITIVE,
    "class_weight": Rule("a dict", lambda v: isinstance(v, Mapping)) | one_of("balanced") | NONE,
    "compression": one_of("auto", "nystrom", "fourier", "hss", "none"),
    "decision_function_shape": one_of("ovr", "ovo"),
    "device": one_of("cpu", "cuda"),
    "dual": BOOLEAN | one_of("auto"),
    "epsilon": NOT_NEGATIVE | one_of("scale"),
    "fit_intercept": BOOLEAN,
    "intercept_scaling": POSITIVE,
    "kernel_params": Rule("a dict", lambda v: isinstance(v, Mapping)) | NONE,
    "leaf_size": integer(2) | NONE,
    "max_iter": integer(-1) | NONE,
    "max_time": POSITIVE | NONE,
    "multi_class": one_of("ovo", "ovr"),
    "n_components": integer(1) | NONE,
    "nu": Rule("a number over 0, and at most 1", lambda v: is_number(v) and 0 < v <= 1),
    "penalty": one_of("rkhs", "coef"),
    "polish": BOOLEAN,
    "probability": BOOLEAN,
    "random_state": integer(0) | _GENERATOR | NONE,
    "rank": integer(1) | NONE,
    "rho": POSITIVE | one_of("auto"),
    "shrinking": BOOLEAN,
    "solver": one_of("lanczos", "randomized"),
    "standardize": BOOLEAN,
    "tol": POSITIVE,
    "verbose": BOOLEAN | integer(0) | one_of("auto"),
    "warm_start": BOOLEAN,
}


def check_parameters(model: object) -> None:
    """Raise a ValueError that names the first bad parameter. A class's ``_rules`` come first."""
    parameters = vars(model)
    for name, rule in (_RULES | getattr(model, "_rules", {})).items():
        if name in parameters and not rule.holds(parameters[name]):
            raise ValueError(f"{name} must be {rule.wanted}; got {parameters[name]!r}.")
    kernel = Kernel("linear")
    compression, polish = parameters.get("compression"), parameters.get("polish", True)
    if hasattr(model, "_choice"):
        named = model._choice()
        check_kernel(named.function, named.gamma, named.degree, named.coef0, named.smoothness)
        kernel = Kernel(named.function)
    parse_limit(parameters["memory_limit"])
    if compression == "fourier" and not kernel.stationary:
        raise ValueError(
            "compression='fourier' needs the rbf, laplacian or matern kernel. Use 'nystrom'."
        )
    if parameters["standardize"] and kernel.precomputed:
        raise ValueError(
            "standardize=True cannot act on a precomputed kernel. Scale the columns before "
            "computing it, and pass standardize=False."
        )
    compressed = compression not in (None, "auto", "none") or not polish
    if parameters.get("solver") == "randomized" and compressed:
        raise ValueError(
            "solver='randomized' works on the true kernel, so it takes no compression and no "
            "polish=False. Leave those at their defaults, or use solver='lanczos'."
        )
    if compression == "none" and not polish:
        raise ValueError(
            "polish=False needs a compression. Use compression='auto', or polish=True."
        )
