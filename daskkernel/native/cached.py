"""Keeping what one machine has derived from travelling to another."""

from dataclasses import Field, fields
from typing import ClassVar


class Cached:
    """A dataclass whose pickle holds its fields, and none of its cached properties."""

    __dataclass_fields__: ClassVar[dict[str, Field[object]]]

    def __getstate__(self) -> dict[str, object]:
        return {own.name: getattr(self, own.name) for own in fields(self)}
