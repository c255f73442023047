"""Text files of any encoding as UTF-8, read in blocks that a format cuts at the end of a row."""

from __future__ import annotations

import codecs
import logging
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import BinaryIO

from shardwright.plugins.convert.inputs import Fetched, Input
from shardwright.plugins.convert.rows import Rows
from shardwright.registry import DataError, UsageError
from shardwright.registry._util.units import MB, format_size
from shardwright.registry.errors import short_repr
from shardwright.registry.sources.streams import Chunks
from shardwright.registry.sources.text import codec_named

log = logging.getLogger("shardwright")
BLOCK = 2 * MB
LONGEST_ROW = 256 * MB
Position = list[int]  # An offset in the UTF-8, and the number of the line there.
# Given bytes, their first line's number and whether they end the file: rows, and the bytes and lines that those took.
Parse = Callable[[bytes, int, bool], tuple[Rows, int, int] | None]

# UTF-32's little-endian mark begins with UTF-16's, so it comes first.
_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
    codecs.BOM_UTF8: "utf-8-sig",
}
_USUAL = ("cp1252", "cp1250", "cp1251", "mac_roman", "cp932", "gb18030", "cp949", "big5")
# What cannot be decoded becomes a byte that is no UTF-8, and so spoils its own row alone.
codecs.register_error("shardwright.spoil", lambda error: ("\udcff", getattr(error, "end", 0)))


@contextmanager
def open_text(one: Input, fetched: Fetched, encoding: str | None) -> Iterator[BinaryIO]:
    """A seekable file of UTF-8, at the start of its text. A byte-order mark overrides `encoding`."""
    with one.open(fetched) as file:
        codec = _codec(file.read(MB // 16), one.origin, encoding)
        file.seek(len(codecs.BOM_UTF8) if codec == "utf-8-sig" else 0)
        yield file if codec.startswith("utf-8") else Chunks(lambda: _recoded(file, codec), one.origin).buffered()


def _codec(head: bytes, origin: str, encoding: str | None) -> str:
    codec = codec_named(encoding or "utf-8").removesuffix("-sig")
    if marked := next((name for mark, name in _MARKS.items() if head.startswith(mark)), None):
        return marked
    if codec in ("utf-8", "utf-16"):
        # Unmarked UTF-16 of Latin letters is valid UTF-8, with a NUL beside nearly every letter.
        even, odd = head[::2].count(0), head[1::2].count(0)
        if max(even, odd) > max(len(head) // 8, 8 * min(even, odd), 1):
            return "utf-16-le" if odd > even else "utf-16-be"
    if codec in ("utf-16", "utf-32"):
        raise UsageError(f"{origin} has no byte-order mark. Pass --encoding {codec}-le or {codec}-be.")
    if not codec.startswith("utf") and not head.isascii() and is_utf8(head[: head.rfind(b"\n") + 1] or head):
        log.warning(
            "%s is valid UTF-8, yet is read as %s, as you asked. Its accents may come out wrong.", origin, codec
        )
    return codec


def _recoded(file: BinaryIO, codec: str) -> Iterator[bytes]:
    file.seek(0)
    decoder = codecs.getincrementaldecoder(codec)("shardwright.spoil")
    while block := file.read(MB // 4):
        yield decoder.decode(block).encode(errors="surrogateescape")
    yield decoder.decode(b"", final=True).encode(errors="surrogateescape")


def is_utf8(data: bytes) -> bool:
    try:
        return data.isascii() or bool(data.decode())
    except UnicodeDecodeError:
        return False


def undecodable(row: bytes, encoding: str | None) -> str:
    """Why a row that is no UTF-8 is bad, with what it would say in the usual encodings."""
    if encoding and not encoding.lower().replace("-", "").startswith("utf8"):
        return f"it is not valid {encoding}; name the file's true encoding with --encoding"
    word = next(word for word in re.split(rb'[\s,;"]+', row) if not is_utf8(word))[:40]
    readings: dict[str, str] = {}
    for codec in _USUAL:
        if "\ufffd" not in (reading := word.decode(codec, "replace")):
            readings.setdefault(reading, codec)
    choices = ", ".join(f"{codec} gives {short_repr(reading)}" for reading, codec in readings.items())
    reason = f"{short_repr(word).removeprefix('b')} is not UTF-8; name the file's encoding with --encoding"
    return f"{reason} ({choices})" if choices else reason


def shown(row: bytes) -> str:
    return row.decode(errors="backslashreplace").rstrip("\r\n")


def read_blocks(file: BinaryIO, origin: str, start: Position, parse: Parse) -> Iterator[Rows]:
    """The rows from `start` on. Where a block ends depends only on where it begins, so a part can start at any."""
    offset, line = start
    file.seek(offset)
    held, wanted = b"", BLOCK
    while True:
        held += file.read(max(wanted + 1 - len(held), 0))
        data, is_last = held[:wanted], len(held) <= wanted
        if parsed := parse(data, line, is_last):
            rows, used, lines = parsed
            offset, line, held, wanted = offset + used, line + lines, held[used:], BLOCK
            rows.size, rows.end, rows.is_last = used, [offset, line], is_last
            yield rows
            if is_last:
                return
        elif (wanted := wanted * 2) > LONGEST_ROW:
            raise DataError(
                f"{origin}, line {line}: the row is longer than {format_size(LONGEST_ROW)}. "
                "Look for a quote that is never closed, or for missing line ends."
            )


def whole_lines(data: bytes, is_last: bool, origin: str, line: int) -> tuple[list[bytes], int]:
    """The lines that are complete, without their LF or CRLF, and the bytes that they take."""
    if line == 1 and b"\n" not in data.rstrip() and b"\r" in data.rstrip():
        raise DataError(f"{origin} ends its lines with CR alone, as old Macs did. Save it with LF or CRLF.")
    used = len(data) if is_last else data.rfind(b"\n") + 1
    text = data[:used].replace(b"\r\n", b"\n") if b"\r" in data else data[:used]
    lines = text.split(b"\n")
    if not text.isascii() and codecs.BOM_UTF8 in text:  # Files that were joined keep their marks.
        lines = [one.removeprefix(codecs.BOM_UTF8) for one in lines]
    last = lines.pop()
    if text and not text.endswith(b"\n"):
        lines.append(last.removesuffix(b"\r"))
    return lines, used
