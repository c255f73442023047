"""Serialised records in a reader's order, many at a time."""

from __future__ import annotations

import logging
from collections.abc import Callable, Iterable, Iterator
from itertools import chain

from shardwright.registry import storage
from shardwright.registry._util.lazy import np
from shardwright.registry._util.units import MB
from shardwright.registry.dataset.streaming.order import MOST_OPEN_FILES, SHARDS_AT_ONCE, Order, Piece
from shardwright.registry.errors import DataError, Error
from shardwright.registry.records.columns import Array
from shardwright.registry.records.reader import read_blocks
from shardwright.registry.records.shuffle import shuffle_keys

log = logging.getLogger("shardwright")
# A chunk is an array of these, so that a record's origin goes with it through any shuffle.
_FIELDS = [("record", object), ("location", object), ("offset", "int64")]
_MOST_WARNINGS = 10
_CURE = "If the dataset was built anew, load it again; else build it again."


class Stream:
    def __init__(self, order: Order, locate: Callable[[str], str]) -> None:
        self.order, self._locate = order, locate
        self.skipped = 0
        self._warnings = 0

    def damaged(self, error: Error, lost: int = 0) -> None:
        if self.order.on_error == "raise":
            raise error from None
        self.skipped += lost
        self._warnings += 1
        if self._warnings <= _MOST_WARNINGS:
            log.warning("Skipping: %s%s", error, " No more are shown." if self._warnings == _MOST_WARNINGS else "")

    def epoch(self, number: int, start: int = 0) -> Iterator[Array]:
        """The chunks of one epoch, from its record `start`. Shards that lie wholly before that are not opened."""
        order, pieces = self.order, self.order.pieces
        if order.shuffle:
            pieces = [pieces[at] for at in self._permutation(f"{number}", len(pieces))]
            count = -(-len(pieces) // SHARDS_AT_ONCE)
            groups = [pieces[first::count] for first in range(count)]
        else:
            groups = [pieces] if order.takes_turns else [[piece] for piece in pieces]
        stop = order.examples
        for position, group in enumerate(groups):
            size = sum(piece.examples for piece in group)
            if start < size and stop > 0:
                chunks = self._shuffled(group, f"{number}/{position}") if order.shuffle else self._in_turns(group)
                yield from _between(chunks, start, stop)
            start, stop = start - size, stop - size

    def _in_turns(self, pieces: list[Piece]) -> Iterator[Array]:
        if len(pieces) == 1:
            yield from self.piece(pieces[0])
            return
        step = max(1, 4 * MB * pieces[0].shard.examples // max(1, pieces[0].shard.size) // len(pieces))
        queues = [_Queue(self.piece(piece, keep_open=len(pieces) <= MOST_OPEN_FILES)) for piece in pieces]
        while any(map(len, taken := [queue.take(step) for queue in queues])):
            turns = np.concatenate([np.arange(len(chunk)) for chunk in taken])
            yield np.concatenate(taken)[np.argsort(turns, kind="stable")]

    def _shuffled(self, pieces: list[Piece], name: str) -> Iterator[Array]:
        """Windows of about a buffer's size, each with its part of every piece."""
        windows = -(-sum(piece.examples for piece in pieces) // self.order.buffer)
        queues = [(_Queue(self.piece(piece)), piece.examples) for piece in pieces]
        for window in range(windows):
            # The last asks for more than is due, so that each piece comes to its end and is checked.
            more = window == windows - 1
            records = np.concatenate(
                [queue.take(n * (window + 1) // windows - n * window // windows + more) for queue, n in queues]
            )
            yield records[self._permutation(f"{name}/{window}", len(records))]

    def _permutation(self, name: str, count: int) -> Array:
        stream = f"read/{self.order.split}/{self.order.share[0]}/{name}"
        return np.argsort(shuffle_keys(self.order.seed, stream, np.arange(count)))

    def piece(self, piece: Piece, keep_open: bool = True) -> Iterator[Array]:
        shard, location = piece.shard, self._locate(piece.shard.file)
        seen, warnings = 0, self._warnings
        try:
            for block in read_blocks(location, self.damaged, MB if keep_open else 2**15, keep_open):
                chunk = np.empty(len(block.records), _FIELDS)
                chunk["record"], chunk["location"], chunk["offset"] = _objects(block.records), location, block.offsets
                yield chunk[max(piece.first - seen, 0) : max(piece.stop - seen, 0)]
                seen += len(chunk)
                if piece.stop <= seen and piece.stop < shard.examples:
                    break
            else:
                if seen != shard.examples and warnings == self._warnings:
                    raise DataError(f"{location} has {seen} records, not the manifest's {shard.examples}. {_CURE}")
            if warnings == self._warnings:
                check_size(location, shard.size)
        except Error as error:
            self.damaged(error)
        self.skipped += max(0, piece.stop - max(seen, piece.first))


def check_size(location: str, expected: int) -> None:
    try:
        size = storage.size(location)
    except FileNotFoundError:
        raise DataError(f"{location} is missing. {_CURE}") from None
    if size != expected:
        raise DataError(f"{location} has {size:,} bytes, not the manifest's {expected:,}. {_CURE}")


def _objects(records: list[bytes]) -> Array:
    """Without this, NumPy would make fixed-width strings of them, and drop their last zero bytes."""
    return np.fromiter(records, object, len(records))


def _between(chunks: Iterable[Array], start: int, stop: int) -> Iterator[Array]:
    for chunk in chunks:
        if len(part := chunk[max(start, 0) : max(stop, 0)]):
            yield part
        start, stop = start - len(chunk), stop - len(chunk)


class _Queue:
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
