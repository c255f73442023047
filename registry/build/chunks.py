"""The raw spool: examples that wait for a vocabulary, for their types, or for a free worker."""

from __future__ import annotations

import pickle
from collections.abc import Iterator, Sequence
from typing import NamedTuple, TypedDict

from shardwright.registry._util.units import MB
from shardwright.registry.build.pipeline.batching import BATCH_SIZE
from shardwright.registry.build.pipeline.spool import Spool
from shardwright.registry.features import Batch
from shardwright.registry.features.batch import BadValue
from shardwright.registry.records.columns import Array


class Numbered(NamedTuple):
    """A batch that knows where it came from, for the sake of error messages."""

    batch: Batch
    where: str
    numbers: Array  # Of each example, in its generator's order.

    def blame(self, error: BadValue) -> Exception:
        located = error.located(self.where, int(self.numbers[error.row]))
        located.__cause__ = error.__cause__
        return located


class Chunk(TypedDict):
    file: str
    count: int  # How many of its examples to use.
    size: int


class ChunkWriter:
    def __init__(self, spool: Spool) -> None:
        self._spool = spool
        self._chunks: list[Chunk] = []
        self._held: list[bytes] = []
        self._count = self._size = 0

    def add(self, numbered: Numbered, size: int) -> None:
        self._held.append(pickle.dumps(numbered, 5))
        self._count += len(numbered.batch)
        self._size += size
        if self._size >= BATCH_SIZE * 0.9:
            self._flush()

    def finish(self) -> dict[str, object]:
        self._flush()
        return {"chunks": self._chunks}

    def _flush(self) -> None:
        if self._held:
            self._chunks.append(Chunk(file=self._spool.put(self._held), count=self._count, size=self._size))
        self._held, self._count, self._size = [], 0, 0


def read_chunks(spool: Spool, chunks: Sequence[Chunk]) -> Iterator[Numbered]:
    for chunk in chunks:
        left = chunk["count"]
        for numbered in map(pickle.loads, spool.get(chunk["file"])):
            if left > 0:
                yield numbered if len(numbered.batch) <= left else numbered._replace(batch=numbered.batch[:left])
            left -= len(numbered.batch)


def first(chunks: Sequence[Chunk], count: int | None) -> list[Chunk]:
    """The chunks, cut to their first `count` examples."""
    if count is None:
        return list(chunks)
    kept = []
    for chunk in chunks:
        if count > 0:
            kept.append(Chunk(file=chunk["file"], count=min(count, chunk["count"]), size=chunk["size"]))
        count -= chunk["count"]
    return kept


def grouped(chunks: Sequence[Chunk], among: int = 0) -> list[list[Chunk]]:
    """The chunks of each task: enough tasks to keep workers busy, yet few files for a large dataset.

    `among` is the number of chunks in the whole stage, where these are of one part.
    """
    each = max(1, min(max(len(chunks) // 16, among // 64), 64 * MB // BATCH_SIZE))
    return [list(chunks[start : start + each]) for start in range(0, len(chunks), each)]


def total_size(chunks: Sequence[Chunk]) -> int:
    return sum(chunk["size"] for chunk in chunks)
