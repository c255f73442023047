"""Serialized records in a reader's order, a chunk at a time."""

from __future__ import annotations

import logging
from collections.abc import Callable, Iterable, Iterator
from itertools import chain

from shardwright.registry import storage
from shardwright.registry._util.lazy import np
from shardwright.registry._util.units import MB
from shardwright.registry.dataset.streaming.order import MAX_OPEN_FILES, SHARDS_AT_ONCE, Order, ShardRange
from shardwright.registry.errors import DataError, Error
from shardwright.registry.records.columns import Array
from shardwright.registry.records.reader import read_blocks
from shardwright.registry.records.shuffle import shuffle_keys

log = logging.getLogger("shardwright")
# A chunk is a structured array, so that a record's file and offset stay with it through a shuffle.
_FIELDS = [("record", object), ("location", object), ("offset", "int64")]
_MAX_WARNINGS = 10
_HINT = "If the dataset was rebuilt, load it again; otherwise rebuild it."


class RecordStream:
    """Reads the records that an `Order` selects, checking them against the manifest."""

    def __init__(self, order: Order, locate: Callable[[str], str]) -> None:
        self.order, self._locate = order, locate
        self.skipped = 0
        self._warnings = 0

    def on_damage(self, error: Error, lost: int = 0) -> None:
        """Raise `error` or, with on_error="skip", log it and count `lost` examples."""
        if self.order.on_error == "raise":
            raise error from None
        self.skipped += lost
        self._warnings += 1
        if self._warnings <= _MAX_WARNINGS:
            log.warning("Skipping: %s%s", error, " No more are shown." if self._warnings == _MAX_WARNINGS else "")

    def epoch(self, number: int, start: int = 0) -> Iterator[Array]:
        """Yield the chunks of one epoch from record `start` on. Shards wholly before it are not opened."""
        order, ranges = self.order, self.order.ranges
        if order.shuffle:
            ranges = [ranges[at] for at in self._permutation(f"{number}", len(ranges))]
            count = -(-len(ranges) // SHARDS_AT_ONCE)
            groups = [ranges[first::count] for first in range(count)]
        else:
            groups = [ranges] if order.is_round_robin else [[part] for part in ranges]
        stop = order.examples
        for position, group in enumerate(groups):
            size = sum(part.examples for part in group)
            if start < size and stop > 0:
                if order.shuffle:
                    chunks = self._read_shuffled(group, f"{number}/{position}")
                else:
                    chunks = self._read_round_robin(group)
                yield from _slice_chunks(chunks, start, stop)
            start, stop = start - size, stop - size

    def _read_round_robin(self, ranges: list[ShardRange]) -> Iterator[Array]:
        if len(ranges) == 1:
            yield from self.read_range(ranges[0])
            return
        step = max(1, 4 * MB * ranges[0].shard.examples // max(1, ranges[0].shard.size) // len(ranges))
        queues = [_ChunkQueue(self.read_range(part, keep_open=len(ranges) <= MAX_OPEN_FILES)) for part in ranges]
        while any(map(len, taken := [queue.take(step) for queue in queues])):
            turns = np.concatenate([np.arange(len(chunk)) for chunk in taken])
            yield np.concatenate(taken)[np.argsort(turns, kind="stable")]

    def _read_shuffled(self, ranges: list[ShardRange], name: str) -> Iterator[Array]:
        """Yield shuffled windows of about the buffer's size, each drawn proportionally from every range."""
        windows = -(-sum(part.examples for part in ranges) // self.order.buffer)
        queues = [(_ChunkQueue(self.read_range(part)), part.examples) for part in ranges]
        for window in range(windows):
            # The last window asks for one more record, so that each range is read to its end and checked.
            more = window == windows - 1
            records = np.concatenate(
                [queue.take(n * (window + 1) // windows - n * window // windows + more) for queue, n in queues]
            )
            yield records[self._permutation(f"{name}/{window}", len(records))]

    def _permutation(self, name: str, count: int) -> Array:
        stream = f"read/{self.order.split}/{self.order.share[0]}/{name}"
        return np.argsort(shuffle_keys(self.order.seed, stream, np.arange(count)))

    def read_range(self, part: ShardRange, keep_open: bool = True) -> Iterator[Array]:
        """Yield the chunks of one range of a shard, in file order."""
        shard, location = part.shard, self._locate(part.shard.file)
        seen, warnings = 0, self._warnings
        try:
            for block in read_blocks(location, self.on_damage, MB if keep_open else 2**15, keep_open):
                chunk = np.empty(len(block.records), _FIELDS)
                chunk["record"] = _object_array(block.records)
                chunk["location"], chunk["offset"] = location, block.offsets
                yield chunk[max(part.first - seen, 0) : max(part.stop - seen, 0)]
                seen += len(chunk)
                if part.stop <= seen and part.stop < shard.examples:
                    break
            else:
                if seen != shard.examples and warnings == self._warnings:
                    raise DataError(f"{location} has {seen} records, not the manifest's {shard.examples}. {_HINT}")
            if warnings == self._warnings:
                check_size(location, shard.size)
        except Error as error:
            self.on_damage(error)
        self.skipped += max(0, part.stop - max(seen, part.first))


def check_size(location: str, expected: int) -> None:
    """Raise DataError unless the file exists and has the size in the manifest."""
    try:
        size = storage.size(location)
    except FileNotFoundError:
        raise DataError(f"{location} is missing. {_HINT}") from None
    if size != expected:
        raise DataError(f"{location} has {size:,} bytes, not the manifest's {expected:,}. {_HINT}")


def _object_array(records: list[bytes]) -> Array:
    """Make an object array. By default NumPy would use fixed-width strings, and drop trailing zero bytes."""
    return np.fromiter(records, object, len(records))


def _slice_chunks(chunks: Iterable[Array], start: int, stop: int) -> Iterator[Array]:
    for chunk in chunks:
        if len(kept := chunk[max(start, 0) : max(stop, 0)]):
            yield kept
        start, stop = start - len(chunk), stop - len(chunk)


class _ChunkQueue:
    def __init__(self, chunks: Iterator[Array]) -> None:
        self._chunks, self._held = chunks, np.empty(0, _FIELDS)

    def take(self, count: int) -> Array:
        taken = []
        for chunk in chain([self._held], self._chunks):
            taken.append(chunk[:count])
            self._held, count = chunk[count:], count - len(taken[-1])
            if not count:
                break
        return np.concatenate(taken)
