"""Values that are files, given as their bytes or as a path."""

from __future__ import annotations

import os
from collections.abc import Callable
from typing import Any, TypeVar

from shardwright.registry.errors import DataError, short_repr

T = TypeVar("T")


def load_file(value: Any, decode: Callable[[bytes], T], expected: str) -> T:
    """Return `decode` of a file's bytes. Errors name the path, or say what was `expected` in place of the value."""
    if isinstance(value, bytes):
        return decode(value)
    if not isinstance(value, os.PathLike):
        raise DataError(f"expected {expected}, got {short_repr(value)}")
    try:
        with open(value, "rb") as file:
            return decode(file.read())
    except (OSError, DataError) as error:
        raise DataError(f"{value}: {error}") from None
