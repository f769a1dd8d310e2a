"""A progress bar for a solver: its phase, and how far it has come towards its tolerance."""

import math
import sys
import time

from daskkernel.native.code_cache import before_compiling

# Seconds before a bar appears under verbose="auto", and between its updates.
_WATCHED = 2.0, 0.2
_LOGGED = 30.0, 10.0
_COMPILING = "compiling for this processor, once"
_FORMAT = "{desc} {percentage:3.0f}%|{bar:20}| {elapsed}"


def _in_notebook() -> bool:
    shell = getattr(sys.modules.get("IPython"), "get_ipython", lambda: None)()
    return hasattr(shell, "kernel")


class _NotebookBar:
    """Plain HTML, which needs no widget extension."""

    def __init__(self) -> None:
        from IPython.display import display

        self._handle = display({"text/plain": ""}, raw=True, display_id=True)

    def draw(self, text: str, share: float) -> None:
        html = f'<progress value="{share:.3f}"></progress> <code>{text}</code>'
        self._handle.update({"text/html": html, "text/plain": f"{share:.0%} {text}"}, raw=True)

    def close(self) -> None:
        """It stays in the cell's output."""


class _TextBar:
    def __init__(self, elapsed: float) -> None:
        from tqdm import tqdm

        self._bar = tqdm(total=1.0, bar_format=_FORMAT, file=sys.stderr)
        self._bar.start_t -= elapsed

    def draw(self, text: str, share: float) -> None:
        self._bar.n = share
        self._bar.set_description_str(text)

    def close(self) -> None:
        self._bar.close()


class Progress:
    """Call it with a phase, the distance to convergence, and the distance that is wanted."""

    def __init__(self, verbose: bool | int | str) -> None:
        watched = _in_notebook() or (sys.stderr is not None and sys.stderr.isatty())
        delay, self._interval = _WATCHED if watched else _LOGGED
        self._started = time.monotonic()
        if verbose != "auto":
            delay = 0 if verbose else math.inf
        self._due = self._started + delay
        self._tells_of_compiling = watched if verbose == "auto" else bool(verbose)
        self._bar: _NotebookBar | _TextBar | None = None
        self._farthest: dict[str, float] = {}
        self._latest = "", 0.0

    def __call__(self, phase: str, distance: float, goal: float) -> None:
        farthest = self._farthest[phase] = max(distance, self._farthest.get(phase, 0))
        share = 1.0
        if distance > goal:  # of the digits between the worst distance and the goal
            share = math.log(farthest / distance) / math.log(farthest / goal)
        self._show(f"{phase}: {max(distance, 0):.1e} from optimal, aiming at {goal:.0e}", share)

    def count(self, phase: str, done: int, total: int) -> None:
        self._show(f"{phase}: {done:,} of {total:,}", done / total)

    def _show(self, text: str, share: float) -> None:
        self._latest, now = (text, share), time.monotonic()
        if now >= self._due:
            if self._bar is None:
                self._bar = _NotebookBar() if _in_notebook() else _TextBar(now - self._started)
            self._bar.draw(text, share)
            self._due = now + self._interval

    def _compiling(self) -> None:
        if self._tells_of_compiling:
            self._due = 0
            self._show(_COMPILING, self._latest[1])

    def __enter__(self) -> "Progress":
        before_compiling.append(self._compiling)
        return self

    def __exit__(self, *error: object) -> None:
        before_compiling.remove(self._compiling)
        if self._bar is not None:
            self._bar.draw(*(("compiled", 1.0) if self._latest[0] == _COMPILING else self._latest))
            self._bar.close()
