"""A seeded external shuffle, whose order does not depend on the memory budget."""

from __future__ import annotations

import hashlib
import io
import tempfile
from collections.abc import Iterable, Iterator
from itertools import chain
from typing import BinaryIO, NamedTuple

from shardwright.registry._util.lazy import np, pa
from shardwright.registry.records.columns import Array, Binaries, binaries, contents, offsets_of, sizes

_BYTES_PER_RECORD = 40  # What keys, offsets and the sort take beside a record's own bytes.
_OUTPUT_BYTES = 2**22
_RANGES = 2**12  # Of keys, indexed in each run.


class Keyed(NamedTuple):
    """Records with their sort keys."""

    keys: Array
    records: Binaries


def shuffle_keys(seed: int, stream: str, positions: Array) -> Array:
    """Return a sort key for each position in a stream. SplitMix64 is a bijection, so keys never collide."""
    start = int.from_bytes(hashlib.sha256(f"{seed}:{stream}".encode()).digest()[:8], "little")
    keys: Array = positions.astype(np.uint64) * np.uint64(0x9E3779B97F4A7C15) + np.uint64(start)
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        keys = (keys ^ (keys >> np.uint64(shift))) * np.uint64(factor)
    keys ^= keys >> np.uint64(31)
    return keys


def in_key_order(pieces: Iterable[Keyed], buffer_size: int, scratch: str | None) -> Iterator[Binaries]:
    """Yield the records sorted by key. Past `buffer_size` bytes, they spill to a temporary file in `scratch`.

    It sorts short runs and merges them even in memory, which takes far less fresh memory than one large sort.
    """
    groups = _groups(pieces, buffer_size)
    group, is_last = next(groups)
    if is_last:
        yield from (piece.records for piece in _sorted(group))
        return
    with tempfile.TemporaryFile(dir=scratch) as file:
        runs, total = [], 0
        for one, _ in chain([(group, is_last)], groups):
            total += sum(map(_size, one))
            runs.append(_write_run(one, io.BytesIO() if total <= buffer_size else file))
        # Keys are uniform, so equal ranges of them hold equal shares of the records.
        step = max(1, _RANGES // len(runs))
        for first in range(0, _RANGES, step):
            last = min(first + step, _RANGES)
            yield from (piece.records for piece in _sorted([run.read(first, last) for run in runs]))


def _groups(pieces: Iterable[Keyed], limit: int) -> Iterator[tuple[list[Keyed], bool]]:
    """Yield groups of pieces, and whether each is the last. They grow up to `limit`, so that there are few."""
    group: list[Keyed] = []
    held = total = 0
    for piece in pieces:
        total += (size := _size(piece))
        if group and held + size > min(limit, max(2 * _OUTPUT_BYTES, total // 16)):
            yield group, False
            group, held = [], 0
        group.append(piece)
        held += size
    yield group, True


def _size(piece: Keyed) -> int:
    return int(piece.records.nbytes) + _BYTES_PER_RECORD * len(piece.keys)


def _sorted(group: list[Keyed]) -> Iterator[Keyed]:
    """Yield the group in key order, in small pieces. This empties `group`, to free its memory."""
    if not group:
        return
    keys = np.concatenate([piece.keys for piece in group])
    records = pa.concat_arrays([piece.records for piece in group])
    group.clear()
    order = np.argsort(keys)
    for part in np.array_split(order, records.nbytes // _OUTPUT_BYTES + 1):
        yield Keyed(keys[part], records.take(part))


class _Run(NamedTuple):
    """A sorted stretch of a file: the records, then a key and a size for each."""

    file: BinaryIO
    start: int
    counts: Array  # The records before each range of keys.
    offsets: Array  # The bytes before each range of keys.

    def read(self, first: int, last: int) -> Keyed:
        file = self.file
        file.seek(self.start + self.offsets[-1] + 16 * self.counts[first])
        table = np.frombuffer(file.read(16 * (self.counts[last] - self.counts[first])), np.uint64).reshape(-1, 2)
        file.seek(self.start + self.offsets[first])
        data = file.read(self.offsets[last] - self.offsets[first])
        return Keyed(table[:, 0], binaries(data, offsets_of(table[:, 1].astype(np.int64))))


def _write_run(group: list[Keyed], file: BinaryIO) -> _Run:
    start, tables = file.tell(), []
    for piece in _sorted(group):
        file.write(contents(piece.records)[0].data)
        tables.append(np.stack([piece.keys, sizes(piece.records).astype(np.uint64)], axis=1))
    table = np.concatenate(tables)
    file.write(table.tobytes())
    counts = np.searchsorted(table[:, 0] // np.uint64(2**64 // _RANGES), np.arange(_RANGES + 1, dtype=np.uint64))
    return _Run(file, start, counts, offsets_of(table[:, 1].astype(np.int64))[counts])
