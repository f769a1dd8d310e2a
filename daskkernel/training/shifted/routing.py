"""The one place that chooses how a shifted system is solved, and then solves it that way."""

import math
from dataclasses import replace
from functools import partial

from daskkernel.compression.identity import IdentityMap
from daskkernel.io.job import local_rows
from daskkernel.io.store import Store
from daskkernel.matrix.tiled import fits_in, product_operator, worth_holding
from daskkernel.native.types import Floats
from daskkernel.training.low_rank import LowRank, columns_suffice
from daskkernel.training.route import Route
from daskkernel.training.shifted import setup, spectral
from daskkernel.training.shifted.hierarchical import suits_hss
from daskkernel.training.shifted.journal import LanczosJournal
from daskkernel.training.shifted.krylov import on_true_kernel
from daskkernel.training.shifted.regression import Regression, System
from daskkernel.training.shifted.setup import Reusable

_LANDMARKS, _LANDMARK_TOL = 2000, 1e-6
Solved = tuple[Route, Regression, Reusable | None]


def _exact(route: Route, system: System) -> Route:
    if columns_suffice(system.operator, _LANDMARKS):
        return route.choosing("solver", "direct", "a linear kernel's few columns are its factor")
    return route.choosing("solver", "lanczos", "the kernel has no small exact factor")


def _approximate(route: Route, system: System, solver: str) -> Route:
    asked = system.settings.compression
    if columns_suffice(system.operator, min(system.settings.rank or _LANDMARKS, _LANDMARKS)):
        route = route.choosing("matrix", "exact", "a linear kernel's columns fit in the rank")
    elif solver == "randomized":
        route = route.choosing("matrix", "eigenvectors", "solver='randomized'")
    else:
        matrix = "nystrom" if asked == "auto" else asked
        route = route.choosing("matrix", matrix, f"polish=False, and compression={asked!r}")
    solver = {"eigenvectors": "randomized", "hss": "lanczos"}.get(route.matrix, "direct")
    compression = "none" if route.matrix in ("exact", "eigenvectors") else route.matrix
    return replace(route, solver=solver, compression=compression)


def _preconditioner(system: System) -> tuple[str, str]:
    if (asked := system.settings.compression) != "auto":
        return asked, "it was asked for"
    if suits_hss(system):
        return "hss", "the features are few, and landmarks leave much out"
    return "nystrom", "the features are many, the rows few, or landmarks leave little out"


def _entries(route: Route, system: System, room: float, store: Store | None) -> tuple[Route, float]:
    """Where the tiles come from, and the bytes in which to hold them."""
    tile = system.operator.tile
    if not worth_holding(system.operator):
        return route.choosing("entries", "recomputed", "that is as fast as holding them"), 0.0
    if fits := fits_in(system.operator, room):
        route = route.choosing("entries", "held", "the tiles fit in memory")
    elif store is not None and tile.device == "cpu" and tile.worth_tiling:
        route = route.choosing("entries", "stored", "reading the tiles beats computing them")
    else:
        route = route.choosing("entries", "recomputed", "the tiles do not all fit in memory")
    if fits != (route.entries == "held"):  # it was forced
        room = 0 if fits else math.inf
    return route, room


def _schedule(route: Route, system: System) -> Route:
    """A callable kernel may be slow, and a GPU is the workers'."""
    tile = system.operator.tile
    movable = tile.device == "cpu" and not callable(tile.kernel.function)
    if not (system.job.executor.remote and movable and route.compression != "hss"):
        return route
    if local_rows() and setup.suits_client(system):
        return route.choosing("schedule", "client", "the preconditioner costs less than its trips")
    return route.choosing("schedule", "together", "the preconditioner is for the workers")


def _direct(route: Route, system: System) -> Solved:
    job, operator, settings = system.job, system.operator, system.settings
    if route.logged().matrix == "exact":
        factor = LowRank(job, operator, IdentityMap(operator.tile.kernel, operator.tile.features))
    else:
        with system.watch("compress"):
            most = settings.rank or _LANDMARKS
            factor = LowRank.choose(job, operator, route.matrix, most, _LANDMARK_TOL, settings.seed)
    with system.watch("solve"):
        return route, spectral.on_factor(system, factor), None


def _randomized(route: Route, system: System) -> Solved:
    rank, room = spectral.rank_and_room(system.operator, system.settings.rank)
    route, room = _entries(replace(route, matrix="eigenvectors"), system, room, None)
    route.logged()
    with system.watch("solve"):
        products = product_operator(system.operator, room)
        return route, spectral.on_top_eigenvectors(system, products, rank), None


def _lanczos(route: Route, system: System, start: Floats | None, last: Reusable) -> Solved:
    journal = LanczosJournal(system)
    if (start := start if journal.start is None else journal.start) is not None:
        route = route.choosing("start", "previous", "an earlier solution or a checkpoint is there")
    room, exact = 0.0, route.matrix == "exact"
    if exact:
        with system.watch("compress"):
            route = route.choosing("compression", *_preconditioner(system))
    settings = replace(system.settings, compression=route.compression, polish=exact)
    system = system._replace(settings=settings)
    if exact:
        room = 0.0 if route.compression == "hss" else setup.tile_room(system)
        route, room = _entries(route, system, room, system.job.workspace.store)
        route = _schedule(route, system)
    prepared = setup.prepare(system, route.logged(), room, last)
    system.monitor.save = journal.offer
    with system.watch("solve"):
        regression = on_true_kernel(system, prepared, start if route.start == "previous" else None)
        journal.offer(lambda: regression.solution, final=True)
    return route, regression, prepared.reusable


def solve(system: System, solver: str, start: Floats | None, last: Reusable) -> Solved:
    """The route that ran, its result, and what a later solve on more rows can reuse."""
    route = Route(solver, tile=str(system.operator.tile))
    exact = system.settings.polish and solver == "lanczos"
    route = _exact(route, system) if exact else _approximate(route, system, solver)
    lanczos = partial(_lanczos, start=start, last=last)
    run = {"direct": _direct, "randomized": _randomized}.get(route.solver, lanczos)
    route, regression, reusable = run(route, system)
    ended = replace(route, entries=regression.blocks, tile=str(regression.tile))
    if ended != route:
        why = "float32 was too rough" if ended.tile != route.tile else "the products need no tiles"
        reason = f"entries ended {ended.entries}, from {ended.tile}: {why}"
        route = replace(ended, reasons=(*route.reasons, reason)).logged()
    return route, regression, reusable
