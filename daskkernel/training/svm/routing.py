"""Every choice of an SVM's fit: first those that all its problems share, then each one's start."""

import math
from dataclasses import replace

import numpy as np

from daskkernel.kernels.builtin import SparseTile
from daskkernel.kernels.spatial import DifferenceTile
from daskkernel.matrix.cache import LEAST_CACHED_ROWS
from daskkernel.matrix.factor import exact_columns
from daskkernel.matrix.operator import KernelOperator
from daskkernel.matrix.tabulated import can_tabulate, is_tabulated
from daskkernel.native import costs
from daskkernel.native.sampling import spread_sample
from daskkernel.native.types import Indices
from daskkernel.solvers.control import Limits
from daskkernel.solvers.descent import descend
from daskkernel.solvers.optimality import round_size
from daskkernel.solvers.problem import Problem
from daskkernel.solvers.small import MOST_ROWS, MOST_TABLE_ROWS
from daskkernel.solvers.working_sets import WORKING_SET
from daskkernel.training import linear
from daskkernel.training.route import Route
from daskkernel.training.svm import coarse
from daskkernel.training.svm.formulation import Formulation
from daskkernel.training.svm.matrices import Matrices
from daskkernel.training.svm.room import ModelSize

# An entry's rounding error, alone and times the largest cost. Beyond either, repairing a float32
# solution takes longer than solving in float64.
_ENTRY_ERROR, _COST_ERROR = 1e-4, 1e-2
# ADMM repays its factor only where the finish would need many rounds, and only a nearly exact
# factor puts the rows at the right bounds.
_ADMM_ROWS, _LEAST_BOUND_SHARE, _USEFUL_ERROR = 60_000, 0.1, 1e-3
# A final model uses HSS where landmarks leave out this much of the trace, and its ranks stay low.
_POOR_ERROR, _HSS_FEATURES = 0.05, 3
# A fit evaluates about this many rows of its kernel: all of a small one, and a share of a large one.
_DENSE_ROWS, _USED_SHARE = 300, 0.15
_TABLE_SHARE = 0.42  # of the kernel, for pairs: half of it is computed, but in larger blocks
# From these sizes, a solver on the factor beats SMO even where the columns are well scaled.
_FACTOR_ROWS, _ROWS_PER_COLUMN, _DESCENT_ROWS = 2000, 20, 4000
_LEAST_BATCH = 6  # problems; fewer do not repay compiling their own solver
_TINY_ROWS = 512  # in a problem, up to which even a cheap kernel is worth a table
_SMALL_TABLE = 2048  # rows; for a single fit, tiles of classes beat a larger table


def entry_accuracy(largest_cost: float) -> float:
    """Which tile is accurate enough, for a cost in units of the target."""
    return min(_ENTRY_ERROR, _COST_ERROR / largest_cost)


def expected_entries(sizes: Indices) -> float:
    """How many entries of their kernel problems of those sizes need."""
    return float(np.minimum(sizes, _DENSE_ROWS + _USED_SHARE * sizes) @ sizes)


def worth_taking_turns(operator: KernelOperator) -> bool:
    """Whether fits that share a table, one after another, beat fits side by side without one."""
    return operator.tile.cost > 2 * costs.WORTH_CACHING and can_tabulate(operator)


def shared_route(matrices: Matrices, problems: Formulation, uses: int) -> Route:
    """For a fit that is one of ``uses`` on this kernel."""
    settings, true = matrices.settings, matrices.true
    if settings.polish:
        route = Route("smo").choosing("matrix", "exact", "polish=True")
        plain = settings.compression in ("auto", "none")
        if plain and true.tile.kernel.polynomial and not problems.nu:
            route = route.choosing("solver", *_solver(true, problems))
        if route.solver != "smo":
            route = replace(route, tile=linear.TILE)
            return route.choosing("schedule", *_schedule(true, problems, route))
    else:
        route = Route("smo").choosing("matrix", *_approximation(matrices))
        route, plain = replace(route, compression=route.matrix), route.matrix != "hss"
    factor = matrices.final_factor(route)
    operator = factor.compressed if factor else matrices.fastest
    route = route.choosing("entries", *_entries(operator, problems, uses * (plain and not factor)))
    route = replace(route, tile=str(true.tile))
    if not plain:
        return route.choosing("schedule", "together", "each problem has its own compression")
    operator = matrices.whole(route, problems.targets if problems.paired else None)
    return route.choosing("schedule", *_schedule(operator, problems, route))


def _solver(operator: KernelOperator, problems: Formulation) -> tuple[str, str]:
    """For a kernel with an exact factor."""
    tile, largest = operator.tile, problems.sizes.max()
    if linear.has_few_columns(tile.kernel, tile.features, operator.budget):
        if largest >= max(
            _FACTOR_ROWS, _ROWS_PER_COLUMN * exact_columns(tile.kernel, tile.features)
        ):
            return linear.INTERIOR_POINT, "the factor has far fewer columns than rows"
    elif (
        tile.kernel.linear
        and isinstance(tile, SparseTile)
        and tile.kernel.mean is None
        and largest >= _DESCENT_ROWS
    ):
        return linear.COORDINATE_DESCENT, "the rows are many, wide and sparse"
    return "smo", "the rows are few beside the factor's columns"


def uses_factor(route: Route, operator: KernelOperator) -> bool:
    """From the start, or in place of SMO if that proves slow."""
    tile, plain = operator.exact_tile, route.matrix == "exact" and route.compression == "none"
    few = plain and linear.has_few_columns(tile.kernel, tile.features, operator.budget)
    return few or route.solver != "smo"


def in_float64(route: Route, entries: str, exact: KernelOperator) -> Route:
    reason = "it went on in float64: rounding hid the last of the gap"
    reasons = tuple(dict.fromkeys((*route.reasons, reason)))
    return replace(route, entries=entries, tile=str(exact.tile), reasons=reasons)


def with_fallback(route: Route) -> Route:
    reasons = *route.reasons, "solver is interior-point: SMO took too many steps"
    return replace(
        route, solver=linear.INTERIOR_POINT, entries="recomputed", tile=linear.TILE, reasons=reasons
    )


def _approximation(matrices: Matrices) -> tuple[str, str]:
    settings, tile = matrices.settings, matrices.true.tile
    if settings.compression != "auto":
        return settings.compression, "polish=False, with that compression"
    spatial = isinstance(tile, DifferenceTile) and tile.features <= _HSS_FEATURES
    factor = matrices.low_rank
    if spatial and not settings.rank and factor and factor.feature_map.error > _POOR_ERROR:
        return "hss", "polish=False, the features are few, and landmarks leave much out"
    return "nystrom", "polish=False"


def _suits_tiles(operator: KernelOperator, problems: Formulation) -> bool:
    """Whether these are pairs, and those that can be batched are most of the work."""
    if not problems.paired:
        return False
    sizes = problems.sizes[side_by_side(operator, problems)]
    sizes = sizes[sizes <= batch_rows(replace(operator, budget=operator.budget.inside_task()))]
    most = 2 * expected_entries(sizes) > expected_entries(problems.sizes)
    return len(sizes) >= _LEAST_BATCH and most


def _suits_a_table(operator: KernelOperator, problems: Formulation, uses: int) -> bool:
    if not can_tabulate(operator):
        return False
    rows = len(operator)
    model = ModelSize(problems.classes, len(problems), rows, alone=uses == 1)
    needed = model.nbytes(problems.sizes.sum()) + rows**2 * operator.tile.dtype.itemsize
    roomy, small = needed < operator.budget.client_room, rows <= _SMALL_TABLE
    everywhere = problems.sizes.max() <= MOST_ROWS
    if roomy and (small or uses > 1 or not everywhere):
        return True
    return not _suits_tiles(operator, problems)


def _entries(operator: KernelOperator, problems: Formulation, uses: int) -> tuple[str, str]:
    """``uses`` is the number of such fits that a table would serve."""
    tile, sizes = operator.tile, problems.sizes
    if is_tabulated(operator) or tile.kernel.precomputed:
        return operator.residence, "the matrix is there already"
    largest = int(sizes.max())
    if (
        uses * expected_entries(sizes)
        > (_TABLE_SHARE if problems.paired else 0.5) * len(operator) ** 2
    ):
        tiny = np.sum(sizes <= _TINY_ROWS) >= _LEAST_BATCH and not isinstance(tile, DifferenceTile)
        reason = "tiny problems are many" if tiny else "entries are costly, and most are shared"
        if tiny or tile.cost > costs.WORTH_CACHING:
            if _suits_a_table(operator, problems, uses):
                return "held", reason
            if _suits_tiles(operator, problems):
                return "tiled", reason
    costly = tile.product_time(largest, WORKING_SET) > largest * WORKING_SET * costs.WORTH_CACHING
    if costly and largest >= LEAST_CACHED_ROWS:
        return "cached", "entries are costly"
    return "recomputed", "that is faster than reading them"


def side_by_side(operator: KernelOperator, problems: Formulation) -> Indices:
    """The problems that are better solved each on one thread than in turn on all of them."""
    executor, budget, sizes = operator.executor, operator.budget, problems.sizes
    held = operator.rows.held * operator.rows.nbytes + operator.points.held * operator.points.nbytes
    if executor.remote and held > budget.rows / budget.processes:
        return np.zeros(0, np.intp)
    small = sizes <= replace(operator, budget=budget.inside_task()).capacity
    if len(problems) < 2 * executor.slots:
        small &= [size == round_size(size) for size in sizes]
    return np.flatnonzero(small)


def _most_rows(operator: KernelOperator) -> int:
    return MOST_TABLE_ROWS if is_tabulated(operator) else MOST_ROWS


def batch_rows(operator: KernelOperator) -> float:
    """The most rows in a batched problem, for a task's operator."""
    return min(
        _most_rows(operator), math.sqrt(operator.budget.blocks / operator.tile.dtype.itemsize)
    )


def _schedule(operator: KernelOperator, problems: Formulation, route: Route) -> tuple[str, str]:
    if len(side_by_side(operator, problems)) == 0:
        return "together", "each problem is too large for a task"
    if len(problems) == 1:
        plain = (route.solver, route.matrix) == ("smo", "exact")
        if plain and operator.executor.remote and not operator.replicated(int(problems.sizes[0])):
            return "alone", "the problem may take less time than trips between workers"
        return "together", "there is one problem"
    supplied = operator.points.held and (
        isinstance(operator.tile, DifferenceTile) or is_tabulated(operator)
    )
    tiny = (
        supplied and len(problems) >= _LEAST_BATCH and problems.sizes.min() <= _most_rows(operator)
    )
    if route.solver == "smo" and (tiny or route.entries == "tiled"):
        return "batched", "many problems are tiny"
    return "side-by-side", "there are several problems, and they fit in a task"


def _bound_share(operator: KernelOperator, problem: Problem) -> float:
    """The share of rows at a bound, in a small problem with a like balance of loss and norm."""
    rows = spread_sample(len(problem), WORKING_SET)
    small = problem.take(rows).scaled(min(len(problem) / len(rows), 30))
    start = np.zeros(len(rows)), small.target
    coef = operator.run(rows, descend, small, *start, 0.1, Limits(10 * len(rows))).coef
    return float(np.mean((coef != 0) & ((coef == small.low) | (coef == small.high))))


def with_feasible_start(route: Route, problem: Problem) -> Route:
    """Where zero is not feasible, a sample shows which rows to fill, if there are enough."""
    if problem.holds_zero:
        return route
    if len(problem) >= coarse.LEAST_ROWS_TO_FILL:
        return route.choosing("start", "sample", "many rows must start at a bound")
    return route.choosing("start", "random", "a few rows must start at a bound")


def with_start(route: Route, matrices: Matrices, rows: Indices, problem: Problem) -> Route:
    """For a problem that all workers solve together, from nothing."""
    start, reason = _start(route, matrices, rows, problem)
    if start == "zero" and not problem.holds_zero:
        return with_feasible_start(route, problem)
    route = route.choosing("start", start, reason)
    if route.start != "admm" or route.matrix != "exact":
        return route
    asked = matrices.settings.compression
    return replace(route, compression="nystrom" if asked in ("auto", "none") else asked)


def _start(route: Route, matrices: Matrices, rows: Indices, problem: Problem) -> tuple[str, str]:
    asked = matrices.settings.compression
    if "hss" in (asked, route.matrix):
        return "admm", "it runs on the HSS matrix"
    if route.matrix != "exact" or asked in ("nystrom", "fourier"):
        if matrices.low_rank and matrices.low_rank.features.held:
            return "admm", "the factor fits in memory"
        return "zero", "the factor does not fit in memory"
    small = is_tabulated(matrices.fastest) or len(rows) < _ADMM_ROWS
    if asked == "none" or small or not problem.holds_zero:
        return "zero", "the finish alone is fastest, or was asked for"
    if _bound_share(matrices.true.take(rows), problem) < _LEAST_BOUND_SHARE:
        return "zero", "few rows of a sample end at a bound"
    if matrices.low_rank and matrices.low_rank.feature_map.error <= _USEFUL_ERROR:
        return "admm", "many rows end at a bound, and a small factor is nearly exact"
    if len(rows) >= coarse.LEAST_ROWS:
        return "sample", "very many rows end at a bound, and no small factor is good"
    return "zero", "no small factor is good"
