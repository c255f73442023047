"""Splitting one stream by a hash of each example, so that an example stays in its split as the data grows."""

from __future__ import annotations

import hashlib
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from shardwright.registry._util.lazy import np
from shardwright.registry.features import Batch
from shardwright.registry.records.columns import Array
from shardwright.registry.records.values import as_list


def rows_by_split(batch: Batch, shares: Mapping[str, float], key: str | None, rest: str) -> Iterator[tuple[str, Array]]:
    """The rows of each split. The seed has no part in it."""
    columns = {key: batch.values(key)} if key else dict(sorted(batch.columns.items()))
    rows = zip(*map(as_list, columns.values()), strict=True)
    contents = (
        [(name, _plain(value)) for name, value in zip(columns, row, strict=True) if value is not None] for row in rows
    )
    digests = b"".join(hashlib.blake2b(ascii(content).encode(), digest_size=8).digest() for content in contents)
    points = np.frombuffer(digests, "<u8") / 2.0**64
    chosen = np.searchsorted(np.cumsum(list(shares.values())), points, side="right")
    for number, split in enumerate([*shares, rest]):
        if (found := np.flatnonzero(chosen == number)).size:
            yield split, found


def _plain(value: Any) -> Any:
    """A value in the one form that is hashed, whatever type carried it."""
    if isinstance(value, Path):
        return _plain(value.read_bytes()) if value.is_file() else value.name
    if isinstance(value, bytes):
        return hashlib.blake2b(value).digest()
    if isinstance(value, list | tuple):
        return list(map(_plain, value))
    if isinstance(value, dict):
        return sorted(value.items())
    if isinstance(value, np.generic) or getattr(value, "ndim", 2) <= 1:
        return _plain(value.tolist())
    if hasattr(value, "tobytes"):  # An array of several dimensions, or a Pillow image.
        return _plain(value.tobytes())
    return int(value) if isinstance(value, float) and value.is_integer() else value
