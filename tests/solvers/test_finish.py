import time

import numpy as np
import pytest

from daskkernel.matrix.operator import KernelOperator
from daskkernel.solvers.control import Limits, Monitor
from daskkernel.solvers.finish import finish
from tests.solvers.oracles import GAMMA, KINDS, case
from tests.support import operator_over


def run(known, start=None, tol=1e-4, limits=None, dtype=np.float32, monitor=None, **options):
    operator = operator_over(known.X, gamma=GAMMA, dtype=dtype)
    limits = limits or Limits(10**7)
    return finish(operator, known.problem, start, tol, limits, monitor or Monitor(), **options)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_it_reaches_libsvms_optimum_and_reports_it_truly(kind, dtype):
    known = case(kind, 1200)
    found = run(known, dtype=dtype)
    assert found.stop_reason == "converged"
    known.assert_optimal(found.coef, 1e-4)
    assert found.intercept == pytest.approx(known.intercept, abs=2e-3)
    assert found.objective == pytest.approx(known.objective(found.coef), rel=1e-5)
    assert found.violation == pytest.approx(known.violation(found.coef), abs=3e-5)
    assert 0 <= found.duality_gap < 1e-3


@pytest.mark.parametrize("kind", KINDS)
def test_rows_that_do_not_fit_in_one_place_take_several_rounds(kind, monkeypatch):
    monkeypatch.setattr(KernelOperator, "capacity", 200)
    known, monitor = case(kind, 1200), Monitor()
    known.assert_optimal(run(known, dtype=np.float64, monitor=monitor).coef, 1e-4)
    objectives = [step.objective for step in monitor.history]
    assert len(objectives) > 3
    assert (np.diff(objectives) < 1e-9).all()


def test_a_wrong_hint_and_a_poor_start_change_nothing(monkeypatch):
    monkeypatch.setattr(KernelOperator, "capacity", 300)
    known = case("classification", 800)
    start, hint = known.best / 3, np.random.default_rng(0).standard_normal(800)
    known.assert_optimal(run(known, start, hint=hint).coef, 1e-4)
    np.testing.assert_array_equal(start, known.best / 3)


def test_a_tolerance_under_the_rounding_of_float32_holds_on_the_true_kernel():
    known = case("classification", 400)
    found = run(known, tol=1e-9)
    assert found.stop_reason == "converged"
    known.assert_optimal(found.coef, 1e-9)


def test_it_says_what_stopped_it():
    known = case("classification", 200)
    for reason, options in {
        "max_iter": {"limits": Limits(5)},
        "max_time": {"limits": Limits(10**7, time.monotonic())},
        "stalled": {"tol": 1e-300},
    }.items():
        found = run(known, **options)
        assert found.stop_reason == reason
        known.assert_feasible(found.coef)


def test_patience_ends_a_hopeless_solve_but_not_one_that_gains(monkeypatch):
    monkeypatch.setattr("daskkernel.solvers.finish._ROUND_TIME", 1e6)
    known = case("classification", 1200)
    stiff, operator = known.problem.scaled(1e3), operator_over(known.X, gamma=GAMMA)
    steps = {}
    for patience in np.inf, None:
        limits = Limits(10**9, patience=patience or 0.7 * steps[np.inf])
        assert finish(operator, stiff, None, 1e-3, limits, Monitor()).stop_reason == "converged"
        steps[patience] = 10**9 - limits.iterations
    assert steps[None] == steps[np.inf]

    limits, raw = Limits(10**9, patience=200_000), operator_over(known.X, gamma=1e-3)
    found = finish(raw, known.problem.scaled(1e14), None, 1e-3, limits, Monitor())
    assert found.stop_reason == "stalled"
    assert 10**9 - limits.iterations < 10**6
