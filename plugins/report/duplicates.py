"""Finds duplicate examples, within a split or across splits, by an external sort of their hashes."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import combinations
from pathlib import Path
from typing import NamedTuple

import numpy as np

from shardwright.registry.plugin_api import Array

HASH_SIZE = 16
MAX_ROWS_IN_MEMORY = 2**19
_BUCKETS = 256
_SHOWN, _SAMPLES = 6, 48
# One hash in one split: where it first occurs, and how often.
_ROW = np.dtype([("high", "u8"), ("low", "u8"), ("split", "u4"), ("file", "u4"), ("offset", "u8"), ("count", "i8")])


class RecordRef(NamedTuple):
    """Where an example first occurs in a split, and how many times. Splits and files are indices."""

    split: int
    file: int
    offset: int
    times: int


@dataclass
class Duplicates:
    """Counts and samples of duplicates. Splits are indices, and a pair of splits is (earlier, later)."""

    duplicates: Counter[int] = field(default_factory=Counter)  # The copies after the first.
    leaks: Counter[tuple[int, int]] = field(
        default_factory=Counter
    )  # Examples of the later split found in the earlier.
    most_repeated: dict[int, list[RecordRef]] = field(default_factory=lambda: defaultdict(list))
    leaked: dict[tuple[int, int], list[tuple[RecordRef, RecordRef]]] = field(default_factory=lambda: defaultdict(list))
    samples: dict[int, list[RecordRef]] = field(
        default_factory=lambda: defaultdict(list)
    )  # Those with the lowest hashes.


class HashIndex:
    """The examples' hashes, spilled to `folder` when they outgrow memory."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._files = [folder / str(number) for number in range(_BUCKETS)]
        self._buffer: list[Array] = []
        self._count = 0

    def add(self, hashes: bytes, split: int, file: int, offsets: list[int]) -> None:
        """Add records. `hashes` is the concatenation of one hash per offset."""
        rows = np.empty(len(offsets), _ROW)
        rows["high"], rows["low"] = np.frombuffer(hashes, "<u8").reshape(-1, 2).T
        rows["split"], rows["file"], rows["offset"], rows["count"] = split, file, offsets, 1
        self._buffer.append(rows)
        self._count += len(rows)
        if self._count >= MAX_ROWS_IN_MEMORY:
            self._spill()

    def _take(self) -> Array:
        rows, self._buffer, self._count = np.concatenate([np.empty(0, _ROW), *self._buffer]), [], 0
        return _sort_and_merge(rows)

    def _spill(self) -> None:
        self._folder.mkdir(exist_ok=True)
        rows = self._take()
        edges = np.searchsorted(rows["high"] // np.uint64(2**64 // _BUCKETS), np.arange(1, _BUCKETS, dtype="u8"))
        for path, bucket in zip(self._files, np.split(rows, edges), strict=True):
            with open(path, "ab") as file:
                file.write(bucket.tobytes())

    def _buckets(self) -> Iterator[Array]:
        if not self._folder.exists():
            yield self._take()
            return
        self._spill()
        for path in self._files:
            yield _sort_and_merge(np.fromfile(path, _ROW))

    def find_duplicates(self) -> Duplicates:
        """Count the duplicates among all the hashes added."""
        found = Duplicates()
        for rows in self._buckets():
            _count_within_splits(rows, found)
            _count_across_splits(rows, found)
        return found


def _group_starts(rows: Array, *names: str) -> Array:
    """Mark the rows that differ from the previous row in the named fields."""
    starts = np.ones(len(rows), bool)
    starts[1:] = np.logical_or.reduce([rows[name][1:] != rows[name][:-1] for name in names])
    return starts


def _sort_and_merge(rows: Array) -> Array:
    """Sort the rows, and merge those with the same hash and split."""
    rows = rows[np.lexsort((rows["split"], rows["low"], rows["high"]))]
    starts = np.flatnonzero(_group_starts(rows, "high", "low", "split"))
    merged: Array = rows[starts]
    merged["count"] = np.add.reduceat(rows["count"], starts)
    return merged


def _to_refs(rows: Array) -> list[RecordRef]:
    return [RecordRef(*row[2:]) for row in rows.tolist()]


def _count_within_splits(rows: Array, found: Duplicates) -> None:
    for split in np.unique(rows["split"]).tolist():
        own = rows[rows["split"] == split]
        found.samples[split] += _to_refs(own[: _SAMPLES - len(found.samples[split])])
        repeated = own[own["count"] > 1]
        found.duplicates[split] += int(repeated["count"].sum()) - len(repeated)
        top = _to_refs(repeated[np.argsort(-repeated["count"], kind="stable")[:_SHOWN]])
        found.most_repeated[split] = sorted(found.most_repeated[split] + top, key=lambda ref: -ref.times)[:_SHOWN]


def _count_across_splits(rows: Array, found: Duplicates) -> None:
    groups = np.cumsum(_group_starts(rows, "high", "low"))
    is_shared = np.bincount(groups)[groups] > 1
    rows, groups = rows[is_shared], groups[is_shared]
    for pair in combinations(np.unique(rows["split"]).tolist(), 2):
        earlier, later = (np.flatnonzero(rows["split"] == split) for split in pair)
        _, in_earlier, in_later = np.intersect1d(groups[earlier], groups[later], True, return_indices=True)
        found.leaks[pair] += int(rows["count"][later[in_later]].sum())
        room = _SHOWN - len(found.leaked[pair])
        sides = _to_refs(rows[earlier[in_earlier[:room]]]), _to_refs(rows[later[in_later[:room]]])
        found.leaked[pair] += zip(*sides, strict=True)
