import numpy as np
import pytest

from daskkernel.solvers.block_cg import block_cg
from daskkernel.solvers.control import Limits, Monitor
from tests.support import dense_kernel, relative_error, wave

X = wave(200)[0]
K = dense_kernel(X, X, gamma=0.5)
RIGHT = np.random.default_rng(1).standard_normal((200, 3))


def run(shift, right=RIGHT, start=None, precondition=lambda v: v, tol=1e-10, steps=500):
    monitor = Monitor()
    found = block_cg(K, shift, right, start, precondition, tol, Limits(steps), monitor)
    return found, monitor.history


def exact(shift, right=RIGHT):
    return np.linalg.solve(K + shift * np.eye(len(K)), right)


@pytest.mark.parametrize("shift", [1.0, 0.01, 0.5j])
@pytest.mark.parametrize("columns", [[0], [0, 1, 2], [0, 1, 0]], ids=["one", "three", "dependent"])
def test_it_agrees_with_a_dense_solve(shift, columns):
    right = RIGHT[:, columns]
    found, _ = run(shift, right)
    assert found.stop_reason == "converged"
    assert relative_error(K @ found.solution + shift * found.solution, right) < 2e-10
    assert relative_error(found.solution, exact(shift, right)) < 1e-7


def test_the_exact_inverse_as_preconditioner_needs_one_product():
    found, history = run(0.1, precondition=lambda vectors: exact(0.1, vectors))
    assert len(history) == 1
    assert relative_error(found.solution, exact(0.1)) < 1e-9


def test_a_start_is_used():
    assert run(0.1, start=exact(0.1))[1] == []
    found, _ = run(0.1, start=exact(0.2))
    assert relative_error(found.solution, exact(0.1)) < 1e-7


def test_a_limit_is_reported_with_the_true_residual():
    found, history = run(0.01, steps=4)
    assert (found.stop_reason, len(history)) == ("max_iter", 4)
    residual = relative_error(K @ found.solution + 0.01 * found.solution, RIGHT)
    assert history[-1].primal_residual == pytest.approx(residual)
    assert (np.diff([step.objective for step in history]) < 0).all()


def test_it_stalls_where_no_step_helps():
    """This preconditioner leaves one direction to search."""
    found, _ = run(1.0, precondition=lambda vectors: vectors * (np.arange(200) == 0)[:, None])
    assert found.stop_reason == "stalled"
