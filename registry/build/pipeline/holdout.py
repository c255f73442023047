"""The holdout stage: dividing train by a hash of each example, which keeps its split as the data grows."""

from __future__ import annotations

import hashlib
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from shardwright.registry._util.lazy import np
from shardwright.registry.build.batching import NumberedBatch
from shardwright.registry.build.job import Job
from shardwright.registry.features import Batch
from shardwright.registry.records.columns import Array
from shardwright.registry.records.values import as_list


def hold_out(job: Job, split: str, numbered: NumberedBatch) -> dict[str, NumberedBatch]:
    """Divide a batch from the generator of `split` among the splits that its examples belong to."""
    plan, (batch, where, numbers) = job.plan, numbered
    if not plan.holdout or split != plan.train:
        return {split: numbered}
    rows = dict(_assign_rows(batch, plan.holdout, plan.holdout_key, split))
    if not job.infers and plan.holdout_key not in job.features:  # A key need not be stored.
        batch = Batch({name: values for name, values in batch.columns.items() if name != plan.holdout_key})
    return {name: NumberedBatch(batch.take(own), where, numbers[own]) for name, own in rows.items()}


def _assign_rows(batch: Batch, shares: Mapping[str, float], key: str | None, rest: str) -> Iterator[tuple[str, Array]]:
    """Yield the rows of each split. They do not depend on the seed."""
    columns = {key: batch.values(key)} if key else dict(sorted(batch.columns.items()))
    rows = zip(*map(as_list, columns.values()), strict=True)
    contents = (
        [(name, _canonicalize(value)) for name, value in zip(columns, row, strict=True) if value is not None]
        for row in rows
    )
    digests = b"".join(hashlib.blake2b(ascii(content).encode(), digest_size=8).digest() for content in contents)
    points = np.frombuffer(digests, "<u8") / 2.0**64
    chosen = np.searchsorted(np.cumsum(list(shares.values())), points, side="right")
    for number, split in enumerate([*shares, rest]):
        if (found := np.flatnonzero(chosen == number)).size:
            yield split, found


def _canonicalize(value: Any) -> Any:
    """Put a value in the one form that is hashed, whatever type carried it."""
    if isinstance(value, Path):
        return _canonicalize(value.read_bytes()) if value.is_file() else value.name
    if isinstance(value, bytes):
        return hashlib.blake2b(value).digest()
    if isinstance(value, list | tuple):
        return list(map(_canonicalize, value))
    if isinstance(value, dict):
        return sorted(value.items())
    if isinstance(value, np.generic) or getattr(value, "ndim", 2) <= 1:
        return _canonicalize(value.tolist())
    if hasattr(value, "tobytes"):  # An array of several dimensions, or a Pillow image.
        return _canonicalize(value.tobytes())
    return int(value) if isinstance(value, float) and value.is_integer() else value
