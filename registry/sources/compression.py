"""Reading gzip, bzip2, xz and zstd files, detected by magic number, with a limit on how far they may expand."""

import io
import os
import re
import sys
from collections.abc import Callable, Iterator
from typing import Any, BinaryIO, cast

from shardwright.registry import storage
from shardwright.registry._util.units import MB, format_size
from shardwright.registry.errors import DataError, UsageError
from shardwright.registry.sources.streams import BLOCK, Chunks, Window, damaged
from shardwright.registry.storage.remote import StoreError

SUFFIXES = (".gz", ".tgz", ".bz2", ".tbz2", ".xz", ".txz", ".zst", ".zstd", ".tzst")
_ZSTD = b"\x28\xb5\x2f\xfd"
_MAGIC = re.compile(
    rb"(?P<gzip>\x1f\x8b\x08[\x00-\x1f])|(?P<bzip2>BZh[1-9](?:1AY&SY|\x17rE8P\x90))|(?P<xz>\xfd7zXZ\x00\x00)"
    rb"|(?P<zstd>\x28\xb5\x2f\xfd|[\x50-\x5f]\x2a\x4d\x18)"
)
ALWAYS_ALLOWED = 256 * MB
_VARIABLE = "SHARDWRIGHT_MAX_EXPANSION"


def open_decompressed(file_or_location: BinaryIO | storage.Location) -> BinaryIO:
    """Open a file for reading, decompressing it if it is compressed. Closing the result closes the file."""
    if isinstance(file_or_location, str | os.PathLike):
        location = storage.normalize(file_or_location)
        return decompressed(open_file(location), location)
    file = file_or_location
    origin = str(getattr(file, "name", "The input"))
    if not file.seekable():
        file = _spool(file)
    elif start := file.tell():
        file = Window(file, start, file.seek(0, io.SEEK_END) - start, origin, file.close).buffered()
    return decompressed(file, origin)


def open_file(location: str) -> BinaryIO:
    """Open a file's raw bytes, reporting failure as a DataError."""
    try:
        return storage.open_read(location)
    except OSError as error:
        raise DataError(f"Cannot read {location}: {error.strerror or type(error).__name__}.") from error


def decompressed(file: BinaryIO, origin: str, packed: int | None = None) -> BinaryIO:
    """Wrap a seekable file in a decompressor, if it needs one. `packed` is the size of any archive that holds it."""
    try:
        codec = detect_compression(file, origin)
        if codec is None:
            return file
        size = file.seek(0, io.SEEK_END) if packed is None else packed
    except BaseException:
        file.close()
        raise
    return Chunks(lambda: _decompress(codec, file, origin, size), origin, file.close).buffered()


def detect_compression(file: BinaryIO, origin: str) -> str | None:
    """Return "gzip", "bzip2", "xz", "zstd" or None for a seekable file, and rewind it. `origin` is its name."""
    file.seek(0)
    head = file.read(10)
    named = origin.lower().endswith(SUFFIXES)
    codec = match.lastgroup if (match := _MAGIC.match(head)) else None
    if named and len(head) < 10 and any(start.startswith(head[:3]) for start in (b"\x1f\x8b\x08", b"BZh", b"\xfd7z")):
        raise damaged(origin, f"it has only {len(head)} bytes")
    if codec and not named and not _has_full_signature(codec, head, file):
        codec = None
    file.seek(0)
    return codec


def _has_full_signature(codec: str, head: bytes, file: BinaryIO) -> bool:
    """Check the header fields after a short magic number, which other binary files can start with by chance."""
    if codec == "gzip":  # A TFRecord file whose first record has 559,903 bytes starts with gzip's.
        return head[8:9] in (b"\0", b"\2", b"\4")  # The values of XFL that RFC 1952 allows.
    if codec == "zstd" and not head.startswith(_ZSTD):  # A skippable frame, as pzstd writes: a real one must follow.
        return (head + file.read(BLOCK)).startswith(_ZSTD, 8 + int.from_bytes(head[4:8], "little"))
    return True


def _decompress(codec: str, file: BinaryIO, origin: str, packed: int) -> Iterator[bytes]:
    file.seek(0)
    chunks, errors = _decoder(codec, file)
    room = max_unpacked_size(packed)
    try:
        for chunk in chunks:
            room -= len(chunk)
            if room < 0:
                raise too_large(origin, packed)
            yield chunk
    except errors as error:
        if isinstance(error, StoreError) or getattr(error, "errno", None):  # The store or disk failed, not the data.
            raise
        raise damaged(origin, f"{codec}: {error}") from error


def _decoder(codec: str, file: BinaryIO) -> tuple[Iterator[bytes], tuple[type[Exception], ...]]:
    """Return the decoded chunks, and the exceptions that the codec raises on bad data."""
    if codec == "gzip":
        from isal import igzip, isal_zlib

        reader = cast(Any, igzip.IGzipFile)(fileobj=file, mode="rb")
        return iter(lambda: reader.read(BLOCK), b""), (EOFError, OSError, cast(Any, isal_zlib.error))
    if codec == "bzip2":
        import bz2

        return _decode_streams(file, bz2.BZ2Decompressor), (EOFError, OSError)
    if codec == "xz":
        import lzma

        return _decode_streams(file, lzma.LZMADecompressor), (EOFError, lzma.LZMAError)
    import zstandard

    context = zstandard.ZstdDecompressor(max_window_size=2**31)
    return _decode_streams(file, context.decompressobj, bounded=False), (EOFError, zstandard.ZstdError)


def _decode_streams(file: BinaryIO, start: Callable[[], Any], bounded: bool = True) -> Iterator[bytes]:
    """Decode concatenated streams. Hand-written: `bz2.open` and `zstandard.open` silently truncate damaged input."""
    step = BLOCK if bounded else 2048  # Where the output cannot be capped, small inputs keep it within 64 MB.
    data = b""
    while data := data or file.read(step):
        if not (data := data.lstrip(b"\0")):  # Padding.
            continue
        decoder = start()
        while True:
            yield decoder.decompress(data, BLOCK) if bounded else decoder.decompress(data)
            if decoder.eof:
                break
            data = b""
            if (not bounded or decoder.needs_input) and not (data := file.read(step)):
                raise EOFError("the data ends early")
        data = decoder.unused_data


def _spool(pipe: BinaryIO) -> BinaryIO:
    import shutil
    import tempfile

    file = tempfile.TemporaryFile()  # noqa: SIM115 (the caller closes it)
    with pipe:
        shutil.copyfileobj(pipe, file)
    return cast(BinaryIO, file)


def max_unpacked_size(packed: int) -> int:
    """Return the most bytes that a file of `packed` bytes may expand to."""
    setting = os.environ.get(_VARIABLE) or "200"
    if not setting.isdecimal():
        raise UsageError(f"{_VARIABLE} must be a whole number, such as 1000, or 0 for no limit; not {setting!r}.")
    return max(ALWAYS_ALLOWED, packed * int(setting)) if int(setting) else sys.maxsize


def too_large(origin: str, packed: int) -> DataError:
    """Return the error for a file that expands past the limit."""
    limit = max_unpacked_size(packed)
    return DataError(
        f"{origin} unpacks from {format_size(packed)} to more than {format_size(limit)}, which looks "
        f"like an archive bomb. If you trust it, set {_VARIABLE} to a higher ratio, or to 0 for no limit."
    )
