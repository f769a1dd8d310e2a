"""Replacing a file only by a complete one."""

import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

_NAME_TAIL = 50  # characters that a draft keeps: the suffixes, and few enough for any file system


@contextmanager
def replacing(path: Any) -> Iterator[Path]:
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
        if target.exists():
            draft.chmod(target.stat().st_mode)
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)
