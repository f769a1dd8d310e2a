import numpy as np
import pytest

import daskkernel as dk
from daskkernel.solvers import descent
from daskkernel.solvers.free_rows import newton_step
from tests.solvers.oracles import KINDS, case
from tests.support import kkt_violation, wave


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("share", [0.3, 0.9, 0.999])
def test_a_step_stays_feasible_and_lowers_the_objective(kind, dtype, share):
    known = case(kind, 300)
    problem, coef = known.problem, share * known.best
    before, box = known.objective(coef), (problem.low, problem.high, problem.epsilon)
    newton_step(known.K.astype(dtype), coef, known.residual(coef), *box)
    known.assert_feasible(coef)
    assert known.objective(coef) < before


def test_a_large_c_takes_far_fewer_steps_than_smo_alone(monkeypatch):
    X, y = wave(2500, features=4)
    model = dk.SVC(C=3e4, gamma=0.25).fit(X, y)
    assert kkt_violation(model, X, y, 3e4, 0.25) <= model.tol
    monkeypatch.setattr(descent, "_STIFF_SETS", 0)
    alone = dk.SVC(C=3e4, gamma=0.25).fit(X, y)
    assert 3 * model.n_iter_[0] < alone.n_iter_[0]
    assert model.report_.objective == pytest.approx(alone.report_.objective, rel=1e-4)
