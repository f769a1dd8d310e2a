"""Whether the problems of a fit should share one table of the kernel."""

from daskkernel.kernels.spatial import DifferenceTile
from daskkernel.matrix.cache import WORTH_CACHING
from daskkernel.matrix.operator import KernelOperator
from daskkernel.matrix.tabulated import can_tabulate, is_tabulated
from daskkernel.training.svm.formulation import Formulation

# A fit evaluates about this many rows of its kernel: all of a small one, and a share of a large one.
_DENSE_ROWS, _USED_SHARE = 300, 0.15
_WORTH_TAKING_TURNS = 2 * WORTH_CACHING  # nanoseconds an entry
LEAST_TINY = 6  # problems; fewer do not repay compiling their own solver
_TINY_ROWS = 512  # in a problem, up to which even a cheap kernel is worth a table


def expected_entries(size: int) -> float:
    """How many entries of its kernel a problem of that size needs."""
    return min(size, _DENSE_ROWS + _USED_SHARE * size) * size


def worth_taking_turns(operator: KernelOperator) -> bool:
    """Whether fits that share a table, one after another, beat fits side by side without one."""
    return operator.tile.cost > _WORTH_TAKING_TURNS and can_tabulate(operator)


def table_pays(operator: KernelOperator, problems: Formulation, uses: int) -> bool:
    """For that many fits like this one. Tiny problems need a table or a tile of differences."""
    if is_tabulated(operator) or not can_tabulate(operator):
        return False
    sizes = list(map(problems.size, range(len(problems))))
    if uses * sum(map(expected_entries, sizes)) <= len(operator) ** 2 / 2:
        return False
    tiny = sum(size <= _TINY_ROWS for size in sizes) >= LEAST_TINY
    costly = operator.tile.cost > WORTH_CACHING
    return costly or (tiny and not isinstance(operator.tile, DifferenceTile))
