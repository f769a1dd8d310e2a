import pytest

from daskkernel.native.jit import compiled
from daskkernel.runtime.progress import Progress


def _double(x):
    return 2 * x


@pytest.mark.parametrize(
    ("verbose", "watched", "told"),
    [(True, False, True), ("auto", True, True), ("auto", False, False), (False, True, False)],
)
def test_a_user_who_watches_is_told_of_compiling(
    capsys, monkeypatch, tmp_path, verbose, watched, told
):
    monkeypatch.setattr("numba.config.CACHE_DIR", str(tmp_path))
    monkeypatch.setattr("sys.stderr.isatty", lambda: watched)
    for expected in told, False:  # the second loop is loaded
        with Progress(verbose):
            assert compiled(_double)(2) == 4
        assert ("compiling" in capsys.readouterr().err) == expected
