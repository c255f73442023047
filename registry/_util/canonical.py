"""One form for a value, whatever type carried it. The holdout hashes it, so it must not change."""

from __future__ import annotations

import hashlib
from pathlib import Path
from typing import Any

from shardwright.registry._util.lazy import np


def canonicalize(value: Any) -> Any:
    """Put a value in the one form that is hashed, whatever type carried it."""
    if isinstance(value, Path):
        return canonicalize(value.read_bytes()) if value.is_file() else value.name
    if isinstance(value, bytes):
        return hashlib.blake2b(value).digest()
    if isinstance(value, list | tuple):
        return list(map(canonicalize, value))
    if isinstance(value, dict):
        return sorted(_replace_files(value).items())
    if isinstance(value, np.generic) or getattr(value, "ndim", 2) <= 1:
        return canonicalize(value.tolist())
    if hasattr(value, "tobytes"):  # An array of several dimensions, or a Pillow image.
        return canonicalize(value.tobytes())
    return int(value) if isinstance(value, float) and value.is_integer() else value


def _replace_files(value: Any) -> Any:
    """Inside a dict, values are hashed by their repr, but for those whose repr does not show their content."""
    if isinstance(value, dict):
        return {key: _replace_files(item) for key, item in value.items()}
    if type(value) in (list, tuple):
        return type(value)(map(_replace_files, value))
    is_abridged = isinstance(value, np.ndarray) and value.size > 1000
    return canonicalize(value) if is_abridged or isinstance(value, Path) or hasattr(value, "getbands") else value
