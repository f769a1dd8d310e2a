"""What the discriminant and ridge regression share: one solve, and what it leaves for the next."""

from daskkernel.estimators.context import FitContext
from daskkernel.estimators.incremental import Incremental
from daskkernel.estimators.parameters import CompressionParameters
from daskkernel.estimators.walk import Walk
from daskkernel.io.rows import is_lazy
from daskkernel.native.types import Floats
from daskkernel.solvers.control import CONVERGED
from daskkernel.training.report import FitReport
from daskkernel.training.route import Route
from daskkernel.training.shifted.regression import Regression, System
from daskkernel.training.shifted.routing import solve
from daskkernel.training.shifted.setup import Reusable

BLOCK_COPIES, FACTOR_COPIES = 14, 5  # of the right-hand side in the client, by Lanczos or not
_SPARE_BYTES = 1e9  # that a plain fit keeps for partial_fit, until the next fit of any model


class ShiftedEstimator(CompressionParameters, Incremental):
    _path_parameter = "alpha", -1
    _walk = Walk
    _reusable: Reusable | None = None

    def _solve(
        self, context: FitContext, system: System, solver: str, start: Floats | None
    ) -> tuple[Route, Regression]:
        last = (context.continues and self._reusable) or Reusable()
        self._reusable = None
        route, regression, reusable = solve(system, solver, start, last)
        if context.incremental:
            self._reusable = reusable
        elif reusable and not is_lazy(context.X):
            self._reusable = reusable.within(min(_SPARE_BYTES, system.job.budget.blocks / 2))
            self._keep_spare()
        return route, regression

    def _drop_spare(self) -> None:
        self._reusable = None

    def _report(self, system: System, route: Route, regression: Regression) -> None:
        on_columns = (route.solver, route.matrix) == ("direct", "exact")
        self.n_iter_ = max(1, len(system.monitor.history))
        self.report_ = FitReport(
            converged=regression.stop_reason == CONVERGED,
            stop_reason=regression.stop_reason,
            approximate=route.matrix != "exact",
            compression=route.compression,
            rank=0 if route.compression == "none" and route.matrix == "exact" else regression.rank,
            precision=regression.tile.dtype.name,
            device="cpu" if on_columns else regression.tile.device,
            residual=regression.residual,
            blocks=route.entries,
            route=route,
            history=tuple(system.monitor.history),
            timings=system.watch.timings(),
        )

    def __getstate__(self) -> dict[str, object]:
        return super().__getstate__() | {"_reusable": None}
