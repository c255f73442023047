"""The files that tasks hand to one another in the work folder: chunks of raw examples, and runs of records.

They are not flushed to the disk, so each carries a CRC: a power cut must not turn into wrong data.
"""

from __future__ import annotations

import math
import os
import pickle
from collections.abc import Container, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from fastcrc.crc32 import iscsi as crc32c

from shardwright.registry import storage
from shardwright.registry._util.lazy import np, pa
from shardwright.registry._util.units import MB
from shardwright.registry.build.batching import BATCH_SIZE, NumberedBatch
from shardwright.registry.errors import Error
from shardwright.registry.records.columns import Array, Binaries, binaries, contents, offsets_of, sizes


class DamagedSpool(Error):
    """A work file is missing, corrupt or made from the wrong input, so the work folder must be cleared."""


class Chunk(NamedTuple):
    """A file of raw examples that wait for a vocabulary, for their inferred types, or for a free worker."""

    file: str
    examples: int  # How many of them to use.
    size: int
    rows: str | None = None  # A spooled array of those that filters have kept. `examples` then counts among these.


class Sections(NamedTuple):
    """A file of values that are read one at a time. An index of each one's offsets and CRC comes last."""

    file: str
    length: int
    size: int  # Without the index.


class Run(NamedTuple):
    """A file of framed records, in which record i is in lane i mod `lanes`.

    A lane is its records' sizes and then the records. An index of each lane's offset and CRC comes last.
    """

    file: str
    records: int
    size: int  # Of the records alone.
    lanes: int


@dataclass(frozen=True)
class Spool:
    """A folder of work files, as one task sees it."""

    folder: str
    task: str  # The key of the task that writes. Its files' names begin with it.

    def new_file(self) -> str:
        """Make a unique name, so that a task which runs twice at once does no harm."""
        return f"{self.task}.{os.urandom(8).hex()}"

    def path(self, file: str) -> str:
        """The location of a work file."""
        return storage.join(self.folder, file)

    def put(self, value: Any) -> str:
        """Save a value in a new file, and return its name."""
        save_checked(self.path(file := self.new_file()), value)
        return file

    def get(self, file: str) -> Any:
        """Load what `put` saved."""
        return load_checked(self.path(file))

    def put_sections(self, values: Iterable[Any]) -> Sections:
        """Save values in a new file, as they come."""
        file, index, at = self.new_file(), [], 0
        with storage.writing(self.path(file), durable=False) as output:
            for value in values:
                output.write(content := pickle.dumps(value, 5))
                index.append((at, at + len(content), crc32c(content)))
                at += len(content)
            output.write(np.array(index, "<i8").tobytes())
        return Sections(file, len(index), at)

    def get_section(self, sections: Sections, number: int) -> Any:
        """Load one of the values that `put_sections` saved."""
        return pickle.loads(_read_indexed(self.path(sections.file), sections.size + 24 * number))

    def delete(self, files: Iterable[str]) -> None:
        """Delete files that no task will read again."""
        list(storage.for_each(self.folder, storage.delete, list(map(self.path, files))))

    def keep_only(self, tasks: Container[str]) -> None:
        """Delete the files of all other tasks."""
        self.delete(file for file in storage.listing(self.folder) if file.partition(".")[0] not in tasks)

    def read_chunks(self, chunks: Sequence[Chunk]) -> Iterator[NumberedBatch]:
        """Yield the batches that a `ChunkWriter` saved."""
        for chunk in chunks:
            left, batches = chunk.examples, map(pickle.loads, self.get(chunk.file))
            for numbered in _take_rows(batches, self.get(chunk.rows)) if chunk.rows else batches:
                if left > 0:
                    yield (
                        numbered
                        if len(numbered.batch) <= left
                        else numbered._replace(batch=numbered.batch[:left], numbers=numbered.numbers[:left])
                    )
                left -= len(numbered.batch)

    def select(self, chunk: Chunk, keep: Array) -> Chunk:
        """Return a chunk of only those examples for which `keep` is true. They are not copied."""
        rows = self.get(chunk.rows)[: len(keep)][keep] if chunk.rows else np.flatnonzero(keep)
        return Chunk(chunk.file, len(rows), chunk.size * len(rows) // len(keep), self.put(rows))

    def write_run(self, batches: list[Binaries], lanes: int) -> Run:
        """Save framed records as a run. `batches` is emptied, to free its memory."""
        held = list(batches) if lanes == 1 else [pa.concat_arrays(batches)]
        batches.clear()
        file, count, index, at = self.new_file(), sum(map(len, held)), [], 0
        with storage.writing(self.path(file), durable=False) as output:
            for lane in range(min(lanes, count)):
                own = held if lanes == 1 else [held[0].take(np.arange(lane, count, lanes))]
                start, crc = at, 0
                table = np.concatenate(list(map(sizes, own))).astype("<u4").view(np.uint8)
                for piece in (table, *(contents(records)[0] for records in own)):  # Joining them would copy the run.
                    output.write(piece.data)
                    at, crc = at + len(piece), crc32c(piece.data, crc)
                index.append((start, at, crc))
            output.write(np.array(index, "<i8").tobytes())
        return Run(file, count, at - 4 * count, lanes)

    def read_lane(self, run: Run, lane: int) -> Binaries:
        """Read the records of one lane."""
        location, count = self.path(run.file), len(range(lane, run.records, run.lanes))
        content = _read_indexed(location, run.size + 4 * run.records + 24 * lane)
        return binaries(memoryview(content)[4 * count :], offsets_of(np.frombuffer(content, "<u4", count)))


class ChunkWriter:
    """Collects batches of raw examples into chunks of about BATCH_SIZE bytes, and of at most `most` examples."""

    def __init__(self, spool: Spool, most: int | None = None) -> None:
        self._spool, self._most = spool, most
        self._chunks: list[Chunk] = []
        self._buffer: list[bytes] = []
        self._examples = self._size = 0

    def add(self, numbered: NumberedBatch, size: int) -> None:
        """Add a batch of roughly `size` bytes."""
        batch, where, numbers = numbered
        if self._most and len(batch) > self._most:
            for rows in np.array_split(np.arange(len(batch)), math.ceil(len(batch) / self._most)):
                self.add(NumberedBatch(batch.take(rows), where, numbers[rows]), size * len(rows) // len(batch))
            return
        if self._most and self._examples + len(batch) > self._most:
            self._flush()
        self._buffer.append(pickle.dumps(numbered, 5))
        self._examples += len(batch)
        self._size += size
        if self._size >= BATCH_SIZE * 0.9:
            self._flush()

    def finish(self) -> list[Chunk]:
        """Write what is left, and return all chunks."""
        self._flush()
        return self._chunks

    def _flush(self) -> None:
        if self._buffer:
            self._chunks.append(Chunk(self._spool.put(self._buffer), self._examples, self._size))
        self._buffer, self._examples, self._size = [], 0, 0


def limit_chunks(chunks: Sequence[Chunk], examples: int | None) -> list[Chunk]:
    """Cut chunks to their first so many examples."""
    if examples is None:
        return list(chunks)
    kept = []
    for chunk in chunks:
        if examples > 0:
            kept.append(chunk._replace(examples=min(examples, chunk.examples)))
        examples -= chunk.examples
    return kept


def group_chunks(chunks: Sequence[Chunk], among: int = 0) -> list[list[Chunk]]:
    """Divide chunks into tasks: enough to keep workers busy, yet few files for a large dataset.

    Where these are the chunks of one part, `among` is the number in all parts.
    """
    each = max(1, min(max(len(chunks) // 16, among // 64), 64 * MB // BATCH_SIZE))
    return [list(chunks[start : start + each]) for start in range(0, len(chunks), each)]


def total_size(files: Iterable[Chunk | Run]) -> int:
    """Add up the sizes of chunks or runs."""
    return sum(file.size for file in files)


def save_checked(location: str, value: object) -> None:
    """Pickle a value to a file, behind its CRC."""
    content = pickle.dumps(value, 5)
    with storage.writing(location, durable=False) as output:
        output.writelines([crc32c(content).to_bytes(4, "little"), content])


def load_checked(location: str) -> Any:
    """Load what `save_checked` saved."""
    content = memoryview(_read(location, 0))
    _check(location, content[4:], int.from_bytes(content[:4], "little"))
    return pickle.loads(content[4:])


def _take_rows(batches: Iterable[NumberedBatch], rows: Array) -> Iterator[NumberedBatch]:
    for batch, where, numbers in batches:
        own, later = np.split(rows, [np.searchsorted(rows, len(batch))])
        rows = later - len(batch)
        if len(own):
            yield NumberedBatch(batch.take(own), where, numbers[own])


def _read_indexed(location: str, entry: int) -> bytes:
    """Read the range of a file whose offsets and CRC are at `entry`."""
    start, stop, crc = np.frombuffer(_read(location, entry, entry + 24).ljust(24), "<i8").tolist()
    content = _read(location, start, stop) if 0 <= start < stop <= entry else b""
    _check(location, content, crc)
    return content


def _read(location: str, start: int, stop: int | None = None) -> bytes:
    try:
        return storage.read(location, start, stop)
    except FileNotFoundError:
        raise DamagedSpool(f"The work file {location} is gone. Run the same command again.") from None


def _check(location: str, content: Any, crc: int) -> None:
    if not content or crc32c(content) != crc:
        raise DamagedSpool(f"The work file {location} is damaged. Run the same command again.")
