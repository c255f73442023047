"""Fetching a split's records by position: from a disk, a bucket or a cache, with every CRC checked."""

from __future__ import annotations

import logging
import os
import weakref
from collections import OrderedDict
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, BinaryIO

from shardwright.registry import storage
from shardwright.registry._util.lazy import np, pa
from shardwright.registry._util.units import KB, MB, format_size
from shardwright.registry.dataset.cache import ShardCache
from shardwright.registry.dataset.index import ENTRY, SplitIndex, derived_file, record_span
from shardwright.registry.dataset.opened import OpenSplit
from shardwright.registry.dataset.positions import Positions
from shardwright.registry.errors import DataError, UsageError
from shardwright.registry.records.columns import Array
from shardwright.registry.records.framing import FOOTER, HEADER, checksums, header_for, unframe_checked
from shardwright.registry.records.parse import BadRecord
from shardwright.registry.records.reader import Block, DamagedRecord, file_blocks, read_blocks, scan_blocks

log = logging.getLogger("shardwright")
_REQUESTS_AT_ONCE = 32
_MAX_GAP, _MAX_REQUEST = 64 * KB, 8 * MB  # Records this close in a bucket share a request, up to that size.
_MAX_OPEN = min(1024, os.sysconf("SC_OPEN_MAX") // 4) if hasattr(os, "sysconf") else 128
# The open shards of the whole process, by fetcher and number. Each is closed when the last thread lets go of it.
_open_shards: OrderedDict[tuple[object, int], _OpenShard] = OrderedDict()
_CHECKED_TOGETHER = 16  # For fewer records than this, NumPy costs more than it saves.

_OpenShard = tuple[Any, int, memoryview]  # The file, its size and its index.
Place = tuple[int, int]  # The number of a shard, and of a record in it.


class RecordFetcher:
    """Reads records by their positions in a split. Threads and forks can share it: it has no lock or file position.

    Shards are read by offset and not mapped: that is as fast, and a mapped file that is cut short, or replaced on a
    network disk, kills the process.
    """

    def __init__(self, split: OpenSplit, cache: ShardCache | None) -> None:
        self._split, self._cache, self._index = split, cache, SplitIndex(split)
        self.positions = Positions([shard.examples for shard in split.shards], split.manifest.is_dealt_in_order)
        self._is_remote = storage.is_remote(split.layout.data_dir)
        self._has_warned = False
        self._key = object()
        weakref.finalize(self, _close_shards, self._key)

    def check_readable(self) -> None:
        """Raise UsageError if the shards can only be read from their start."""
        if self._split.manifest.compression and not self._cache:
            raise UsageError(
                f"The shards of {self._split.manifest.name} are compressed, so they cannot be read by position. Give a "
                'folder to unpack them in, as in Loader(..., cache=DIR) or data["train"].cached(DIR), or build them '
                "without compression."
            )

    def fetch(self, positions: Sequence[int]) -> list[bytes]:
        """Return the serialized records at these positions."""
        self.check_readable()
        is_consecutive = isinstance(positions, range) and positions.step == 1 and len(positions) > 1
        if is_consecutive and (self._cache or not self._is_remote) and (found := self._fetch_consecutive(positions)):
            return found
        places = list(map(self.positions.find, positions))
        read = self._read_cached if self._cache else self._read_remote if self._is_remote else self._read_local
        frames = read(places)
        records = [frame[HEADER:-FOOTER] for frame in frames]
        if len(frames) < _CHECKED_TOGETHER or not _are_whole(frames, records):
            for frame, position in zip(frames, positions, strict=True):
                self._check(frame, position)
        return records

    def fetch_one(self, position: int) -> bytes:
        """Return one serialized record, with less overhead than `fetch` once its shard is open."""
        number, record = self.positions.find(position)
        if not (opened := _open_shards.get((self._key, number))):
            return self.fetch([position])[0]
        return self._check(_read_frame(*opened, record), position)

    def locate(self, position: int) -> tuple[str, int]:
        """Return the file and offset of a record."""
        number, record = self.positions.find(position)
        offset = record_span(self._load_index(number), ENTRY * record)[0]
        return self._split.layout.path(self._split.shards[number].file), offset

    def measure(self, positions: Iterable[int], key: str, measure: Callable[[list[bytes]], Array]) -> Array:
        """Return `measure` of the records at these positions. It is taken once for a whole shard, and kept by `key`."""
        places = np.array(list(map(self.positions.find, positions)), np.int64).reshape(-1, 2)
        found = np.empty(len(places), np.int64)
        order = np.argsort(places[:, 0], kind="stable")
        numbers, firsts = np.unique(places[order, 0], return_index=True)
        for number, rows in zip(numbers.tolist(), np.split(order, firsts[1:]), strict=False):
            found[rows] = self._measured(number, key, measure)[places[rows, 1]]
        return found

    def _check(self, frame: bytes, position: int) -> bytes:
        try:
            return unframe_checked(frame)
        except DataError as error:
            reason = str(error)
        if self._cache:
            storage.delete(self._cache.path(self._split.shards[self.positions.find(position)[0]]))
            reason += f" in the cache {self._cache.folder}. That copy is now deleted, so try again first"
        raise DamagedRecord(*self.locate(position), reason)

    def _measured(self, number: int, key: str, measure: Callable[[list[bytes]], Array]) -> Array:
        shard = self._split.shards[number]

        def write(file: BinaryIO) -> None:
            for records, offsets in self._scan(number):
                try:
                    file.write(measure(records).astype("<u4").tobytes())
                except BadRecord as bad:
                    raise DamagedRecord(self._split.layout.path(shard.file), offsets[bad.row], bad.reason) from None

        return np.frombuffer(derived_file(shard, key, 4 * shard.examples, write), "<u4")

    def _load_index(self, number: int) -> memoryview:
        return self._index.load(number, self._scan)

    def _scan(self, number: int) -> Iterator[Block]:
        shard = self._split.shards[number]
        if not self._cache:
            return read_blocks(self._split.layout.path(shard.file), raw=self._split.hashed_blocks(shard))
        return read_blocks(self._cache.path(shard), raw=file_blocks(self._cache.open(self._split, shard), MB))

    def _fetch_consecutive(self, positions: Sequence[int]) -> list[bytes] | None:
        """Read each shard's share at once. Return None for damage, which reading one by one then locates."""
        span, records = range(positions[0], positions[-1] + 1), [b""] * len(positions)
        for number, first, run in self.positions.find_runs(span):
            if self._cache:
                with self._cache.open(self._split, self._split.shards[number]) as file:
                    found = _read_run(file, file.size(), self._load_index(number), first, len(run))
            else:
                found = _read_run(*self._open(number), first, len(run))
            if found is None:
                return None
            records[run.start - span.start : run.stop - span.start : run.step] = found
        return records

    def _read_local(self, places: Sequence[Place]) -> list[bytes]:
        frames, key = [], self._key
        for number, record in places:
            file, size, index = _open_shards.get((key, number)) or self._open(number)
            frames.append(_read_frame(file, size, index, record))
        return frames

    def _open(self, number: int) -> _OpenShard:
        if opened := _open_shards.get((self._key, number)):
            return opened
        shard = self._split.shards[number]
        try:
            opened = self._split.read(shard.file, pa.OSFile), shard.size, self._load_index(number)
        except FileNotFoundError:
            raise self._missing(number) from None
        if (size := opened[0].size()) != shard.size:
            raise DataError(
                f"{self._split.layout.path(shard.file)} has {size:,} bytes, not the manifest's {shard.size:,}. "
                "Copy it again, or rebuild it."
            )
        _open_shards[self._key, number] = opened
        while len(_open_shards) > _MAX_OPEN:
            _open_shards.popitem(last=False)
        return opened

    def _read_cached(self, places: Sequence[Place]) -> list[bytes]:
        """No copy is kept open, or deleting it would free no space."""
        assert self._cache
        frames, total = [b""] * len(places), 0
        for number, rows in _rows_by_shard(places).items():
            with self._cache.open(self._split, self._split.shards[number]) as file:
                index, size = self._load_index(number), file.size()
                for row in rows:
                    frames[row] = _read_frame(file, size, index, places[row][1])
                total += size
        if self._cache.limit and total > self._cache.limit and not self._has_warned:
            self._has_warned = True
            log.warning(
                "One batch of %s needs %s of shards, more than cache_size, so they are fetched again and again. "
                "Raise cache_size, or give the Loader a smaller shuffle_window.",
                self._split.manifest.name,
                format_size(total),
            )
        return frames

    def _read_remote(self, places: Sequence[Place]) -> list[bytes]:
        folder, by_shard = self._split.layout.data_dir, _rows_by_shard(places)
        indexes = storage.for_each(folder, self._load_index, by_shard)
        requests: list[tuple[int, list[tuple[int, int, int]]]] = []  # A shard, and each record's start, end and row.
        for (number, rows), index in zip(by_shard.items(), indexes, strict=True):
            spans: list[tuple[int, int, int]] = []
            for start, stop, row in sorted((*record_span(index, ENTRY * places[row][1]), row) for row in rows):
                if not spans or start - spans[-1][1] > _MAX_GAP or stop - spans[0][0] > _MAX_REQUEST:
                    requests.append((number, spans := []))
                spans.append((start, max(start, stop), row))
        frames = [b""] * len(places)

        def send(request: tuple[int, list[tuple[int, int, int]]]) -> None:
            number, spans = request
            first, last = spans[0][0], spans[-1][1]
            try:
                content = self._split.at(self._split.shards[number].file, lambda url: storage.read(url, first, last))
            except FileNotFoundError:
                raise self._missing(number) from None
            for start, stop, row in spans:
                frames[row] = content[start - first : stop - first]

        self._split.confirmed(lambda: list(storage.for_each(folder, send, requests, _REQUESTS_AT_ONCE)))
        return frames

    def _missing(self, number: int) -> DataError:
        location = self._split.layout.path(self._split.shards[number].file)
        return DataError(f"{location} is missing. Copy it again, or rebuild it.")


def _read_frame(file: Any, size: int, index: memoryview, record: int) -> bytes:
    """A damaged index may hold any numbers. They then give no bytes, which fail the check of the frame."""
    start, stop = record_span(index, ENTRY * record)
    content: bytes = file.read_at(stop - start, start) if start < stop <= size else b""
    return content


def _are_whole(frames: list[bytes], records: list[bytes]) -> bool:
    """Return whether every frame has the right header and CRC for its record."""
    headers = {size: header_for(size) for size in set(map(len, records))}
    return (
        b"".join([frame[:HEADER] for frame in frames]) == b"".join([headers[len(record)] for record in records])
        and b"".join([frame[-FOOTER:] for frame in frames]) == checksums(records).tobytes()
        and min(map(len, frames)) >= HEADER + FOOTER
    )


def _read_run(file: Any, size: int, index: memoryview, first: int, count: int) -> list[bytes] | None:
    """Return adjacent records, if they pass their CRCs and lie where the index says."""
    *starts, stop = np.frombuffer(index, "<u8", count + 1, ENTRY * first).tolist()
    if not starts[0] < stop <= size:
        return None
    block = next(scan_blocks("", iter([file.read_at(stop - starts[0], starts[0])]), starts[0]))
    return block.records if isinstance(block, Block) and block.offsets == starts else None


def _rows_by_shard(places: Sequence[Place]) -> dict[int, list[int]]:
    rows: dict[int, list[int]] = {}
    for row, (number, _) in enumerate(places):
        rows.setdefault(number, []).append(row)
    return rows


def _close_shards(owner: object) -> None:
    for key in list(_open_shards):
        if key[0] is owner:
            _open_shards.pop(key, None)
