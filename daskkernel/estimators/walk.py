"""What a search asks of an estimator."""

from daskkernel.estimators.base import Estimator
from daskkernel.estimators.context import FitContext
from daskkernel.native.types import Floats, Indices


class Walk:
    """Fits a model at one value of ``C`` or ``alpha`` after another. This one reuses nothing itself.

    An estimator that can be searched names a walk as ``_walk``, and as ``_path_parameter`` the
    parameter with the direction, +1 or -1, in which its fits get harder.
    """

    def __init__(self, uses: int = 1) -> None:
        self.uses = uses  # how many fits will have one kernel

    @staticmethod
    def spans_folds(model: Estimator) -> bool:
        """Whether one walk can serve all the folds."""
        return False

    @staticmethod
    def takes_turns(model: Estimator, context: FitContext) -> bool:
        """Whether that saves more than walking the folds side by side."""
        return False

    def begin(self, held_out: Indices | None) -> None:
        """Start a fold, whose ``held_out`` rows are there but have no weight."""

    def fit(self, model: Estimator, context: FitContext) -> Floats | None:
        """Fit the model, and return its function's values on those rows if they come cheaply."""
        model._fit(context)
        return None
