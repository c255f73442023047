"""Serialized records in a reader's order, a chunk at a time."""

from __future__ import annotations

import logging
from bisect import bisect_right
from collections.abc import Iterable, Iterator
from itertools import chain

from shardwright.registry import storage
from shardwright.registry._util.lazy import np
from shardwright.registry._util.units import MB
from shardwright.registry.dataset.index import SplitIndex
from shardwright.registry.dataset.layout import Layout
from shardwright.registry.dataset.manifest import Shard
from shardwright.registry.dataset.opened import BuildReplaced, OpenSplit
from shardwright.registry.dataset.streaming.order import MAX_OPEN_FILES, SHARDS_AT_ONCE, Order, ShardRange
from shardwright.registry.errors import DataError, Error
from shardwright.registry.records.columns import Array
from shardwright.registry.records.reader import read_blocks
from shardwright.registry.records.shuffle import shuffle_keys

log = logging.getLogger("shardwright")
# A chunk is a structured array, so that a record's file and offset stay with it through a shuffle.
_FIELDS = [("record", object), ("location", object), ("offset", "int64")]
_MAX_WARNINGS = 10
_HINT = "Copy it again, or rebuild it."


class RecordStream:
    """Reads the records that an `Order` selects, checking them against the manifest."""

    def __init__(self, order: Order, layout: Layout) -> None:
        self.order, self.split = order, OpenSplit(layout, order.manifest, order.split)
        self.index = SplitIndex(self.split)
        self.skipped = 0
        self._warnings = 0

    def on_damage(self, error: Error, lost: int = 0) -> None:
        """Raise `error` or, with on_error="skip", log it and count `lost` examples."""
        if self.order.on_error == "raise" or isinstance(error, BuildReplaced):
            raise error from None
        self.skipped += lost
        self._warnings += 1
        if self._warnings <= _MAX_WARNINGS:
            log.warning("Skipping: %s%s", error, " No more are shown." if self._warnings == _MAX_WARNINGS else "")

    def epoch(self, number: int, start: int = 0) -> Iterator[Array]:
        """Yield the chunks of one epoch from record `start` on. With an index, little before it is read."""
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
                    passed, chunks = self._read_shuffled(group, f"{number}/{position}", max(start, 0))
                else:
                    rest = [part.skip(max(start, 0) // len(group)) for part in group]
                    passed = size - sum(part.examples for part in rest)
                    chunks = self._read_round_robin([part for part in rest if part.examples])
                yield from _slice_chunks(chunks, start - passed, stop - passed)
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

    def _read_shuffled(self, ranges: list[ShardRange], name: str, start: int) -> tuple[int, Iterator[Array]]:
        """Read shuffled windows of about the buffer's size, each drawn proportionally from every range.

        Returns the number of records before the window that holds record `start`, and the windows from that one on.
        """
        windows = -(-sum(part.examples for part in ranges) // self.order.buffer)

        def before(window: int) -> int:
            return sum(part.examples * window // windows for part in ranges)

        def read(first: int) -> Iterator[Array]:
            queues = [(_ChunkQueue(self.read_range(p.skip(p.examples * first // windows))), p.examples) for p in ranges]
            for window in range(first, windows):
                # The last window asks for one more record, so that each range is read to its end and checked.
                more = window == windows - 1
                records = np.concatenate(
                    [queue.take(n * (window + 1) // windows - n * window // windows + more) for queue, n in queues]
                )
                yield records[self._permutation(f"{name}/{window}", len(records))]

        first = bisect_right(range(windows), start, key=before) - 1
        return before(first), read(first)

    def _permutation(self, name: str, count: int) -> Array:
        stream = f"read/{self.order.split}/{self.order.share[0]}/{name}"
        return np.argsort(shuffle_keys(self.order.seed, stream, np.arange(count)))

    def read_range(self, part: ShardRange, keep_open: bool = True) -> Iterator[Array]:
        """Yield the chunks of one range of a shard, in file order."""
        shard, location = part.shard, self.split.layout.path(part.shard.file)
        seen, warnings, block_size = 0, self._warnings, MB if keep_open else 2**15
        try:
            offset = self.find_start(part) or 0
            seen, sizes = part.first if offset else 0, [offset]
            raw = self.split.blocks(shard, offset, block_size, keep_open)
            for block in read_blocks(
                location, self.on_damage, block_size, on_bytes=lambda b: sizes.append(len(b)), raw=raw, start=offset
            ):
                chunk = np.empty(len(block.records), _FIELDS)
                chunk["record"] = _object_array(block.records)
                chunk["location"], chunk["offset"] = location, block.offsets
                yield chunk[max(part.first - seen, 0) : max(part.stop - seen, 0)]
                seen += len(chunk)
                if part.stop <= seen and part.stop < shard.examples:
                    size = None
                    break
            else:
                size = sum(sizes)
                if seen != shard.examples and warnings == self._warnings:
                    raise DataError(f"{location} has {seen} records, not the manifest's {shard.examples}. {_HINT}")
            if warnings == self._warnings:
                self.check_size(shard, size)
        except Error as error:
            self.on_damage(error)
        self.skipped += max(0, part.stop - max(seen, part.first))

    def find_start(self, part: ShardRange) -> int | None:
        """Return the offset of a range's first record, if the index gives it."""
        # Past damage, records are counted as they are found. All shares must count alike, or they would overlap.
        can_seek = part.first and self.order.on_error == "raise"
        return self.index.find_offset(part.number, part.first) if can_seek else None

    def check_size(self, shard: Shard, size: int | None = None) -> None:
        """Raise DataError unless a shard has the size in the manifest. Without `size`, it is looked up."""
        location = self.split.layout.path(shard.file)
        try:
            size = self.split.read(shard.file, storage.size) if size is None else size
        except FileNotFoundError:
            raise DataError(f"{location} is missing. {_HINT}") from None
        if size != shard.size:
            raise DataError(f"{location} has {size:,} bytes, not the manifest's {shard.size:,}. {_HINT}")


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
