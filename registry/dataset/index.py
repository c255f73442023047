"""The index: where each record starts in its shard. docs/formats.md specifies it.

A shard's index is its records' offsets and its end, as little-endian uint64, and then the shard's SHA-256, so that it
is never taken for another shard's. A build lists one file for each split, with its shards' indexes end to end. For a
build without one, a shard's index is made on first use, and kept in `tmp_dir` under the shard's hash.
"""

from __future__ import annotations

import hashlib
import os
import struct
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import lru_cache
from itertools import accumulate
from typing import BinaryIO

from shardwright.registry import storage
from shardwright.registry._util.lazy import np, pa
from shardwright.registry._util.units import MB
from shardwright.registry.dataset.manifest import Shard
from shardwright.registry.dataset.opened import OpenSplit
from shardwright.registry.errors import DataError, UsageError
from shardwright.registry.records.columns import Array
from shardwright.registry.records.framing import FOOTER, HEADER, length_in
from shardwright.registry.records.reader import Block

INDEX_SUFFIX = ".index"
ENTRY, _HASH = 8, 32  # Bytes.
record_span = struct.Struct("<2Q").unpack_from  # Given an index and ENTRY * n, the start and end of record n.


def index_name(name: str, split: str) -> str:
    """Return the file name of a split's index. It must not match the glob NAME-SPLIT*, by which T2T finds shards."""
    return f"{name}.{split}{INDEX_SUFFIX}"


def index_size(shard: Shard) -> int:
    """Return the size of a shard's index in bytes."""
    return ENTRY * (shard.examples + 1) + _HASH


class IndexWriter:
    """Passes a shard's index to `write`, piece by piece."""

    def __init__(self, write: Callable[[bytes], object]) -> None:
        self._write, self._end = write, 0
        write(bytes(ENTRY))

    def add(self, sizes: Array) -> None:
        """Add the next records, by their sizes with header and footer."""
        self._write((self._end + np.cumsum(sizes, dtype=np.int64)).astype("<u8").tobytes())
        self._end += int(sizes.sum())

    def finish(self, sha256: str) -> None:
        """End the index with the shard's hash."""
        self._write(bytes.fromhex(sha256))


class SplitIndex:
    """The indexes of a split's shards, which are known by their numbers."""

    def __init__(self, split: OpenSplit) -> None:
        self._split = split
        file = index_name(split.manifest.name, split.name)
        self._listed = file if file in split.manifest.files else None
        self._starts = [0, *accumulate(map(index_size, split.shards))]  # Of each shard's part of the listed file.
        self._is_local = not storage.is_remote(split.layout.data_dir)
        self._mapped: memoryview | None = None

    def load(self, number: int, scan: Callable[[int], Iterable[Block]]) -> memoryview:
        """Map a shard's index into memory. If there is none, it is made from the records of `scan(number)`."""
        shard, start, stop = self._split.shards[number], self._starts[number], self._starts[number + 1]
        if self._listed and self._is_local:
            if self._mapped is None:
                try:
                    self._mapped = self._split.read(self._listed, _map)
                except FileNotFoundError:
                    self._mapped = memoryview(b"")
            if _belongs(self._mapped[stop - _HASH : stop], shard):
                return self._mapped[start:stop]
        return derived_file(shard, "index", index_size(shard), lambda file: self._make(number, scan, file))

    def find_offset(self, number: int, record: int) -> int | None:
        """Return where a record starts in a plain shard, if there is an index already and it agrees with the shard."""
        shard = self._split.shards[number]

        def read_span(location: str, first: int = 0) -> tuple[int, int]:
            last, at = first + index_size(shard), first + ENTRY * record
            is_own = _belongs(storage.read(location, last - _HASH, last), shard)
            return record_span(storage.read(location, at, at + 2 * ENTRY)) if is_own else (0, 0)

        def find() -> int | None:
            if self._listed:
                start, stop = self._split.at(self._listed, lambda location: read_span(location, self._starts[number]))
            else:
                start, stop = read_span(_derived_path(shard, "index"))
            if not start + HEADER + FOOTER <= stop <= shard.size:
                return None
            header = self._split.at(shard.file, lambda location: storage.read(location, start, start + HEADER))
            return start if length_in(header) == stop - start - HEADER - FOOTER else None

        try:
            return None if self._split.manifest.compression else self._split.confirmed(find)
        except (OSError, UsageError):  # Reading from the start needs neither the index nor a tmp_dir.
            return None

    def find_wrong(self, number: int, offsets_sha256: str) -> str | None:
        """Return the location of a shard's index, if it has one whose offsets do not have this hash."""
        shard = self._split.shards[number]

        def check(location: str, start: int = 0) -> str | None:
            digest, stop = hashlib.sha256(), start + index_size(shard) - _HASH
            for block in _read_between(location, start, stop):
                digest.update(block)
            is_right = digest.hexdigest() == offsets_sha256 and _belongs(
                storage.read(location, stop, stop + _HASH), shard
            )
            return None if is_right else location

        with suppress(FileNotFoundError):
            if self._listed:
                return self._split.read(self._listed, lambda location: check(location, self._starts[number]))
            return check(_derived_path(shard, "index"))
        return None

    def _make(self, number: int, scan: Callable[[int], Iterable[Block]], file: BinaryIO) -> None:
        shard = self._split.shards[number]

        def download(location: str) -> bool:
            start, stop = self._starts[number : number + 2]
            if not _belongs(storage.read(location, stop - _HASH, stop), shard):
                return False
            file.seek(0)
            file.writelines(_read_between(location, start, stop))
            return True

        with suppress(FileNotFoundError):
            if self._listed and self._split.read(self._listed, download):
                return
        file.seek(0)
        writer = IndexWriter(file.write)
        for block in scan(number):
            writer.add(np.fromiter(map(len, block.records), np.int64, len(block.records)) + HEADER + FOOTER)
        writer.finish(shard.sha256)


def derived_file(shard: Shard, suffix: str, size: int, write: Callable[[BinaryIO], object]) -> memoryview:
    """Map a file of `size` bytes that follows from a shard's content. The first process to need it calls `write`."""
    path = _derived_path(shard, suffix)
    with suppress(FileNotFoundError):
        return _map_derived(path, size)
    with storage.locked(f"{path}.lock", f"indexing {shard.file}"):
        with suppress(FileNotFoundError):
            return _map_derived(path, size)
        with storage.writing(path) as file:
            write(file)
            if file.tell() != size:
                raise DataError(f"{shard.file} does not have the manifest's {shard.examples:,} records. Rebuild it.")
    return _map_derived(path, size)


def join_indexes(locations: Iterable[str], target: str) -> str:
    """Write the indexes of a split's shards end to end, and return the SHA-256 of the result."""
    digest = hashlib.sha256()
    with storage.writing(target) as output:
        for location in locations:
            with storage.open_read(location) as file:
                while block := file.read(4 * MB):
                    digest.update(block)
                    output.write(block)
    return digest.hexdigest()


def _read_between(location: str, start: int, stop: int) -> Iterator[bytes]:
    return (storage.read(location, at, min(at + 16 * MB, stop)) for at in range(start, stop, 16 * MB))


def _belongs(trailer: bytes | memoryview, shard: Shard) -> bool:
    return trailer.hex() == shard.sha256


def _derived_path(shard: Shard, suffix: str) -> str:
    # Parsed as hex, since text from a manifest must not name a path.
    return os.path.join(storage.tmp_dir(), "indexes", f"{bytes.fromhex(shard.sha256).hex()}.{suffix}")


@lru_cache(maxsize=2**14)  # Linux allows a process 65,530 mappings.
def _map_derived(path: str, size: int) -> memoryview:
    if len(mapped := _map(path)) != size:
        raise FileNotFoundError(path)  # A damaged one is made again.
    return mapped


def _map(path: str) -> memoryview:
    """Map a file with Arrow, which, unlike the mmap module, then needs no file descriptor."""
    with pa.memory_map(path) as file:
        return memoryview(file.read_buffer())
