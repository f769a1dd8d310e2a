from itertools import pairwise

import dask
import numpy as np
import pytest
import scipy.optimize
import scipy.sparse as sp

import daskkernel as dk
from daskkernel.solvers import blocks
from daskkernel.solvers.control import Limits
from tests.solvers.oracles import GAMMA, KINDS, case
from tests.support import kkt_violation, operator_over, wave


@pytest.fixture
def small_blocks(monkeypatch):
    monkeypatch.setattr(blocks, "LEAST_BLOCK", 60)


def run(known, start, slots, form=np.asarray, **limits):
    with dask.config.set(num_workers=slots):
        operator = operator_over(form(known.X), gamma=GAMMA, dtype=np.float64)
    arguments = known.problem, start, known.residual(start), 1e-4, Limits(**limits)
    return operator.run(np.arange(len(start)), blocks.descend_in_blocks, *arguments)


@pytest.mark.usefixtures("small_blocks")
@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(("slots", "form"), [(2, np.asarray), (3, sp.csr_matrix), (8, np.asarray)])
def test_any_number_of_blocks_reaches_libsvms_optimum_and_repeats(kind, slots, form):
    known = case(kind, 2000)
    found, again = (run(known, np.zeros(2000), slots, form, iterations=10**7) for _ in range(2))
    assert found.blocks == slots
    known.assert_optimal(found.coef, 1.01e-4)
    np.testing.assert_allclose(found.residual, known.residual(found.coef), atol=1e-8)
    np.testing.assert_array_equal(found.coef, again.coef)


@pytest.mark.usefixtures("small_blocks")
@pytest.mark.parametrize("kind", KINDS)
def test_the_objective_falls_in_every_round(kind, monkeypatch):
    known, combine, seen = case(kind, 2000), blocks._combine, []

    def watched(now, *rest):
        coef, residual = now.coef.copy(), now.residual.copy()
        moved = combine(now, *rest)
        # By the mean slope, which also holds where only some rows are left.
        gain = (residual + now.residual) @ (now.coef - coef) / 2
        seen.append(gain - now.problem.epsilon * np.sum(np.abs(now.coef) - np.abs(coef)))
        assert (now.problem.low <= now.coef).all()
        assert (now.coef <= now.problem.high).all()
        return moved

    monkeypatch.setattr(blocks, "_combine", watched)
    monkeypatch.setattr(blocks, "_blocks_pay", lambda *_: True)  # on any processor
    monkeypatch.setattr(blocks, "_MOST_COUPLINGS", 0)  # one could solve so small a problem at once
    run(known, np.zeros(2000), 8, iterations=50_000)
    assert len(seen) > 3
    assert min(seen) > 0


@pytest.mark.usefixtures("small_blocks")
def test_blocks_share_the_limit_on_steps():
    known = case("classification", 2000)
    stops = [run(known, np.zeros(2000), 4, iterations=steps) for steps in (3, 50, 400)]
    assert [found.steps for found in stops] == [3, 50, 400]
    assert all(known.objective(b.coef) < known.objective(a.coef) for a, b in pairwise(stops))


@pytest.mark.parametrize("seed", range(5))
def test_the_lengths_are_the_best_in_the_unit_box(seed):
    rng = np.random.default_rng(seed)
    root, wanted = rng.standard_normal((20, 6)), rng.standard_normal(20) + 1
    best = scipy.optimize.lsq_linear(root, wanted, (0, 1), method="bvls").x
    np.testing.assert_allclose(blocks.best_lengths(root.T @ root, root.T @ wanted), best, atol=1e-8)


@pytest.mark.parametrize(("rows", "workers"), [(1000, 1), (5000, 3), (12_000, 4)])
def test_a_fit_uses_as_many_threads_as_pay_and_says_so(rows, workers):
    X, y = wave(rows, features=5)
    with dask.config.set(num_workers=4):
        model = dk.SVC(C=10, gamma=0.2).fit(X, y)
    assert model.report_.workers == workers
    assert kkt_violation(model, X, y, 10, 0.2) <= model.tol
