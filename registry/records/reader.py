"""Reading TFRecord files, with every CRC checked."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import count, takewhile
from typing import BinaryIO, NamedTuple

from shardwright.registry import storage
from shardwright.registry._util.lazy import np
from shardwright.registry.errors import DataError, UsageError
from shardwright.registry.records.compression import decompressed
from shardwright.registry.records.framing import FOOTER, HEADER, checksums, length_in
from shardwright.registry.records.serialize import MAX_RECORD_SIZE

# The upper half of a length is zero; a CRC of zero is too rare to look for in a stretch of zeros.
_POSSIBLE_HEADER = re.compile(rb"(?=.{4}\0{4}(?!\0{4}).{4})", re.DOTALL)


class DamagedRecord(DataError):
    """A corrupt or truncated record. In a compressed file, `offset` counts decompressed bytes."""

    def __init__(self, location: str, offset: int, reason: str) -> None:
        super().__init__(location, offset, reason)
        self.location, self.offset, self.reason = location, offset, reason

    def __str__(self) -> str:
        return f"{self.location}, offset {self.offset}: {self.reason}. Rebuild the file, or copy it again."


class WrongFile(DataError):
    """A file that is not the one that was wanted, so that no offset in it is to blame."""


class Block(NamedTuple):
    """Records that were read together, and the file offset of each."""

    records: list[bytes]
    offsets: list[int]


def read_records(path: storage.Location) -> Iterator[bytes]:
    """Yield the records of a TFRecord file. GZIP and ZLIB compression are detected from the content."""
    for block in read_blocks(storage.normalize(path)):
        yield from block.records


def read_blocks(
    location: str,
    on_damage: Callable[[DamagedRecord], object] | None = None,
    block_size: int = 2**20,
    keep_open: bool = True,
    on_bytes: Callable[[bytes], object] | None = None,
    raw: Iterator[bytes] | None = None,
    start: int = 0,
) -> Iterator[Block]:
    """Yield a file's records in blocks of about `block_size` bytes.

    Damage raises after the records before it are yielded. With `on_damage`, that is called instead and reading resumes
    at the next intact record. Without `keep_open` no file handle is held between blocks. `on_bytes` sees the file's
    bytes as they are read, so that it can be hashed in the same pass. A caller that reads the file itself gives its
    bytes as `raw`, and the offset at which they begin as `start`.
    """
    raw = raw or _raw_blocks(location, block_size, keep_open)
    for found in scan_blocks(location, decompressed(_tee(on_bytes, raw) if on_bytes else raw, block_size), start):
        if isinstance(found, Block):
            yield found
        elif on_damage is None:
            raise found
        else:
            on_damage(found)


def _raw_blocks(location: str, size: int, keep_open: bool) -> Iterator[bytes]:
    with explain_unreadable(location):
        if keep_open:
            yield from file_blocks(storage.open_read(location), size)
        else:
            yield from takewhile(len, (storage.read(location, at, at + size) for at in count(0, size)))


def file_blocks(file: BinaryIO, size: int) -> Iterator[bytes]:
    """Yield the rest of an open file, and close it."""
    with file:
        yield from iter(lambda: file.read(size), b"")


@contextmanager
def explain_unreadable(location: str) -> Iterator[None]:
    """Report a file that cannot be opened as a UsageError."""
    try:
        yield
    except (FileNotFoundError, IsADirectoryError, PermissionError) as error:
        raise UsageError(f"Cannot read {location}: {error.strerror or 'no such file'}.") from None


def _tee(watcher: Callable[[bytes], object], blocks: Iterator[bytes]) -> Iterator[bytes]:
    for block in blocks:
        watcher(block)
        yield block


def scan_blocks(location: str, blocks: Iterator[bytes], start: int = 0) -> Iterator[Block | DamagedRecord]:
    """Yield the records and the damage found in uncompressed bytes. `location` is only used in messages."""
    buffer, base, needed = b"", start, HEADER  # `base` is the offset of the buffer in the file.
    lost = False  # After a bad header, until the next good one.
    while True:
        pieces, held = [buffer], len(buffer)
        try:
            while held < needed and (block := next(blocks, None)) is not None:
                pieces.append(block)
                held += len(block)
        except WrongFile:
            raise
        except DataError as error:
            yield DamagedRecord(location, base, str(error))
            return
        if held < needed:
            if held and not lost:
                yield DamagedRecord(
                    location, base, f"the file ends inside a record, {held} of at least {needed} bytes in"
                )
            return
        buffer, at = b"".join(pieces), 0
        while True:
            if lost:
                at, lost = _next_header(buffer, at)
            starts, at, length = _whole_frames(buffer, at)
            yield from _check_crcs(location, buffer, base, starts, at)
            if 0 <= length <= MAX_RECORD_SIZE or len(buffer) - at < HEADER:
                break
            reason = "the record's length fails its CRC" if length < 0 else f"a record claims {length:,} bytes"
            hint = "" if base + at else " (is it a TFRecord file?)"
            yield DamagedRecord(location, base + at, reason + hint)
            at, lost = at + 1, True
        buffer, base, needed = buffer[at:], base + at, HEADER if length < 0 else HEADER + length + FOOTER


def _whole_frames(buffer: bytes, at: int) -> tuple[list[int], int, int]:
    """Return the starts of the complete frames from `at`, their end, and the length in the next header (or -1)."""
    starts, last = [], len(buffer) - HEADER - FOOTER
    while 0 <= (length := length_in(buffer[at : at + HEADER])) <= last - at:
        starts.append(at)
        at += HEADER + length + FOOTER
    return starts, at, length


def _next_header(buffer: bytes, at: int) -> tuple[int, bool]:
    """Return the offset to continue from, and whether a valid header is still to be found."""
    for match in _POSSIBLE_HEADER.finditer(buffer, at):
        if length_in(buffer[match.start() : match.start() + HEADER]) >= 0:
            return match.start(), False
    return max(at, len(buffer) - HEADER + 1), True


def _check_crcs(
    location: str, buffer: bytes, base: int, starts: list[int], end: int
) -> Iterator[Block | DamagedRecord]:
    if not starts:
        return
    ends = [*starts[1:], end]
    records = [buffer[start + HEADER : stop - FOOTER] for start, stop in zip(starts, ends, strict=True)]
    stored = np.frombuffer(buffer, np.uint8)[np.array(ends)[:, None] + np.arange(-FOOTER, 0)].view("<u4")[:, 0]
    offsets = (np.array(starts) + base).tolist()
    good = 0
    for bad in [*np.flatnonzero(stored != checksums(records)).tolist(), len(records)]:
        if good < bad:
            yield Block(records[good:bad], offsets[good:bad])
        if bad < len(records):
            yield DamagedRecord(location, offsets[bad], "the record fails its CRC")
        good = bad + 1
