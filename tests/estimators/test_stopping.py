"""A fit always ends, says why, and leaves a usable estimator."""

import _thread
import signal
import threading

import numpy as np
import pytest
from sklearn.exceptions import ConvergenceWarning

import daskkernel as dk
from tests.support import leaving_nothing_on, wave

ENDLESS = {"C": 1e7, "gamma": 1.0}


@pytest.mark.parametrize("compression", ["none", "nystrom"])
@pytest.mark.parametrize("limit", [{"max_iter": 7}, {"max_time": 0.3}, {"max_time": 1e-9}])
def test_a_limit_gives_one_warning_and_a_feasible_model(anywhere, limit, compression):
    X, y = wave(6000, 4)
    [name] = limit
    with pytest.warns(ConvergenceWarning, match=name) as caught:
        model = dk.SVC(**ENDLESS, **limit, compression=compression).fit(X, y)
    assert [warning.filename for warning in caught] == [__file__]
    assert (model.report_.converged, model.report_.stop_reason, model.fit_status_) == (
        False,
        name,
        1,
    )
    assert model.n_iter_[0] <= limit.get("max_iter", np.inf)
    assert abs(model.dual_coef_.sum()) < 1e-4
    assert np.isfinite(model.decision_function(X)).all()


def test_an_unreachable_tolerance_ends():
    with pytest.warns(ConvergenceWarning, match="stalled"):
        model = dk.SVC(tol=1e-300).fit(*wave(100))
    assert model.report_.kkt_violation < 1e-10


@pytest.fixture
def keyboard():
    """A process that was started in the background ignores Ctrl-C."""
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, before)


def test_ctrl_c_stops_the_fit_and_keeps_the_last_model(anywhere, keyboard):
    X, y = wave(30_000, 4)
    model = dk.SVC().fit(X[:500], y[:500])
    before = model.decision_function(X[:50])
    with leaving_nothing_on(anywhere):
        threading.Timer(0.7, _thread.interrupt_main).start()
        with pytest.raises(KeyboardInterrupt):
            model.set_params(**ENDLESS).fit(X, y)
    np.testing.assert_array_equal(model.decision_function(X[:50]), before)


@pytest.mark.parametrize(("verbose", "shown"), [(True, True), (False, False)])
def test_progress_goes_to_standard_error(capsys, verbose, shown):
    dk.SVC(verbose=verbose).fit(*wave(500))
    out, err = capsys.readouterr()
    assert out == ""
    assert ("finish" in err and "100%" in err) == shown
