"""Writing a file so that nobody sees a part of it."""

import os
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

_NAME_TAIL = 50  # characters that a draft keeps: the suffixes, and few enough for any file system
_ABANDONED = 10.0  # seconds after which a lock's holder, who only renames a file, must be dead


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[Path]:
    """A new name beside ``path`` to write to. If all goes well, it then takes the place of ``path``."""
    named = Path(path).expanduser()
    target = named.resolve()
    if not target.parent.is_dir() or (named.exists() and not named.is_file()):
        raise OSError(
            f"Cannot write {path}: it is not a plain file in an existing folder. Choose another name."
        )
    draft = target.with_name(f".{uuid.uuid4().hex[:8]}.{target.name[-_NAME_TAIL:]}")
    try:
        yield draft
        with open(draft, "rb+") as file:
            os.fsync(file.fileno())
        if target.exists() and target.stat().st_mode != draft.stat().st_mode:
            draft.chmod(target.stat().st_mode)
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)


@contextmanager
def _locked(lock: Path) -> Iterator[None]:
    deadline = time.monotonic() + _ABANDONED
    while time.monotonic() < deadline:
        with suppress(FileExistsError):
            lock.touch(exist_ok=False)
            break
        time.sleep(0.01)
    try:
        yield
    finally:
        lock.unlink(missing_ok=True)


def create_whole(path: str, data: bytes) -> None:
    """Raises FileExistsError if ``path`` exists. Of several writers at once, just one succeeds."""
    target, draft = Path(path), Path(f"{path}.{uuid.uuid4().hex}")
    target.parent.mkdir(parents=True, exist_ok=True)
    try:
        with open(draft, "wb") as file:
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        try:
            os.link(draft, target)  # unlike a rename, it replaces nothing
        except FileExistsError:
            raise
        except OSError:  # FAT, and many mounted shares and buckets, have no links
            with _locked(Path(f"{path}.lock")):
                if target.exists():
                    raise FileExistsError(path) from None
                draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)
