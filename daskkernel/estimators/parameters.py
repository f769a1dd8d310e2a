"""The parameters that estimators share, in groups, and what each parameter may be."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, fields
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


def _one_of(*choices: str) -> Rule:
    return Rule(" or ".join(map(repr, choices)), lambda v: isinstance(v, str) and v in choices)


def _integer(least: int) -> Rule:
    return Rule(
        f"an integer from {least} up", lambda v: isinstance(v, Integral) and int(v) >= least
    )


_NONE = Rule("None", lambda v: v is None)
_BOOLEAN = Rule("True or False", lambda v: isinstance(v, bool | np.bool_))
_POSITIVE = Rule("a positive, finite number", lambda v: is_number(v) and v > 0)
_NOT_NEGATIVE = Rule("a number from 0 up", lambda v: is_number(v) and v >= 0)
_GENERATOR = Rule(
    "a RandomState", lambda v: isinstance(v, np.random.RandomState | np.random.Generator)
)

_RULES = {
    "C": _POSITIVE,
    "alpha": _POSITIVE | _one_of("auto"),
    "break_ties": _BOOLEAN,
    "cache_size": _POSITIVE,
    "class_weight": Rule("a dict", lambda v: isinstance(v, Mapping)) | _one_of("balanced") | _NONE,
    "compression": _one_of("auto", "nystrom", "fourier", "hss", "none"),
    "decision_function_shape": _one_of("ovr", "ovo"),
    "device": _one_of("cpu", "cuda"),
    "epsilon": _NOT_NEGATIVE | _one_of("scale"),
    "leaf_size": _integer(2) | _NONE,
    "max_iter": _integer(-1) | _NONE,
    "max_time": _POSITIVE | _NONE,
    "multi_class": _one_of("ovo", "ovr"),
    "n_components": _integer(1) | _NONE,
    "penalty": _one_of("rkhs", "coef"),
    "polish": _BOOLEAN,
    "probability": _BOOLEAN,
    "random_state": _integer(0) | _GENERATOR | _NONE,
    "rank": _integer(1) | _NONE,
    "rho": _POSITIVE | _one_of("auto"),
    "shrinking": _BOOLEAN,
    "solver": _one_of("lanczos", "randomized"),
    "standardize": _BOOLEAN,
    "tol": _POSITIVE,
    "verbose": _BOOLEAN | _integer(0) | _one_of("auto"),
    "warm_start": _BOOLEAN,
}


def check_parameters(parameters: Mapping[str, Any]) -> None:
    """Raise a ValueError that names the first bad parameter."""
    regression = {"C": _RULES["C"] | _one_of("scale")} if "epsilon" in parameters else {}
    for name, rule in (_RULES | regression).items():
        if name in parameters and not rule.holds(parameters[name]):
            raise ValueError(f"{name} must be {rule.wanted}; got {parameters[name]!r}.")
    kernel = Kernel(parameters.get("kernel", "linear"))
    compression, polish = parameters.get("compression"), parameters.get("polish", True)
    if "kernel" in parameters:
        check_kernel(*(parameters[field.name] for field in fields(KernelParameters)))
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
