"""GZIP and ZLIB compression of whole TFRecord files."""

from __future__ import annotations

import hashlib
import zlib
from collections.abc import Callable, Iterable, Iterator
from itertools import chain
from typing import Any, Literal

from shardwright.registry.errors import DataError
from shardwright.registry.records.framing import HEADER, length_in

Compression = Literal["gzip", "zlib"]
_WINDOW_BITS: dict[Compression, int] = {"gzip": 31, "zlib": 15}
_BLOCK = 2**16


class DamagedStream(DataError):
    """Compressed bytes that are corrupt or cut short. The caller adds the file."""


def compression_by_name(location: str) -> Compression | None:
    """Return the compression that a file's suffix implies."""
    return "gzip" if location.endswith(".gz") else "zlib" if location.endswith(".zz") else None


def compression_by_content(start: bytes) -> Compression | None:
    """Detect a TFRecord file's compression from its first bytes."""
    # A plain file's first length can look like either magic number, so check its CRC first.
    if len(start) < 2 or length_in(start[:HEADER]) >= 0:
        return None
    if start.startswith(b"\x1f\x8b"):
        return "gzip"
    return "zlib" if start[0] & 0x8F == 8 and int.from_bytes(start[:2], "big") % 31 == 0 else None


class Compressor:
    """Passes bytes to `write`, optionally compressed, and tracks the size and hash of the output."""

    def __init__(self, write: Callable[[Any], object], compression: Compression | None) -> None:
        self.size = 0
        self.digest = hashlib.sha256()
        self._write = write
        self._pending = bytearray()
        self._deflate = zlib.compressobj(4, zlib.DEFLATED, _WINDOW_BITS[compression]) if compression else None

    def write(self, data: Any) -> None:
        """Add bytes to the stream."""
        if self._deflate is None:
            self._emit(data)
            return
        # Blocks of one size, so that the output cannot depend on how the input arrived.
        self._pending += memoryview(data)
        whole = len(self._pending) - len(self._pending) % _BLOCK
        blocks = (self._pending[at : at + _BLOCK] for at in range(0, whole, _BLOCK))
        self._emit(b"".join(map(self._deflate.compress, blocks)))
        del self._pending[:whole]

    def finish(self) -> None:
        """Flush the rest of the stream. Call it once, at the end."""
        if self._deflate is not None:
            self._emit(self._deflate.compress(self._pending) + self._deflate.flush())

    def _emit(self, data: Any) -> None:
        self._write(data)
        self.digest.update(data)
        self.size += len(data)


def decompressed(blocks: Iterable[bytes], block_size: int) -> Iterator[bytes]:
    """Yield a file's blocks, decompressed into pieces of at most `block_size` if the file is compressed."""
    blocks = iter(blocks)
    first = next(blocks, b"")
    compression = compression_by_content(first)
    if compression is None:
        yield from chain([first], blocks)
        return
    inflate = zlib.decompressobj(_WINDOW_BITS[compression])
    try:
        for block in chain([first], blocks):
            while block:
                if inflate.eof:  # Files that were joined with `cat` hold several streams.
                    inflate = zlib.decompressobj(_WINDOW_BITS[compression])
                yield inflate.decompress(block, block_size)
                block = inflate.unused_data if inflate.eof else inflate.unconsumed_tail
        yield inflate.flush()
    except zlib.error as error:
        raise DamagedStream(f"the {compression} stream is damaged ({error})") from None
    if not inflate.eof:
        raise DamagedStream(f"the {compression} stream is cut short")
