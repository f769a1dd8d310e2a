import numpy as np
import pytest

from daskkernel.solvers.control import Limits
from daskkernel.solvers.descent import descend
from tests.solvers.oracles import GAMMA, KINDS, case
from tests.support import operator_over


def run(known, start, tol=1e-5, steps=10**7):
    operator = operator_over(known.X, gamma=GAMMA, dtype=np.float64)
    arguments = known.problem, start, known.residual(start), tol, Limits(steps)
    return operator.run(np.arange(len(start)), descend, *arguments)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("rows", [100, 2000], ids=["one-set", "shrinking"])
def test_it_reaches_libsvms_optimum_with_the_residual_of_every_row(kind, rows):
    known, start = case(kind, rows), np.zeros(rows)
    found = run(known, start)
    known.assert_optimal(found.coef, 1.01e-5)
    np.testing.assert_allclose(found.residual, known.residual(found.coef), atol=1e-8)
    assert not start.any()


@pytest.mark.parametrize("kind", KINDS)
def test_a_limit_leaves_a_better_point_from_which_it_goes_on(kind):
    known = case(kind, 1200)
    early = run(known, np.zeros(1200), steps=40)
    assert early.steps == 40
    assert known.objective(known.best) < known.objective(early.coef) < 0
    known.assert_feasible(early.coef)
    np.testing.assert_allclose(early.residual, known.residual(early.coef), atol=1e-8)
    known.assert_optimal(run(known, early.coef).coef, 1.01e-5)


def test_the_optimum_takes_no_step():
    known = case("classification", 300)
    assert run(known, known.best, tol=1e-3).steps == 0
