"""The base class of text formats, and how they read UTF-8 in blocks that end at a row boundary."""

from __future__ import annotations

import codecs
import re
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import BinaryIO

from shardwright.plugins.convert.inputs.files import Fetched, InputFile
from shardwright.plugins.convert.rows.block import BLOCK_SIZE, RowBlock
from shardwright.plugins.convert.table import Table
from shardwright.registry import DataError
from shardwright.registry.plugin_api import format_size, short_repr
from shardwright.registry.sources import as_utf8

MAX_ROW_SIZE = 256 * 2**20
TextPosition = list[int]  # A byte offset in the UTF-8 text, and the line number there.
# (data, first line number, is_last) -> (rows, bytes consumed, lines consumed), or None if no row is complete yet.
BlockParser = Callable[[bytes, int, bool], tuple[RowBlock, int, int] | None]
_COMMON_ENCODINGS = ("cp1252", "cp1250", "cp1251", "mac_roman", "cp932", "gb18030", "cp949", "big5")


class TextTable(Table):
    """A Table stored as text, with an `encoding` option."""

    encoding: str | None = None

    def open(self, file: InputFile, fetched: Fetched) -> AbstractContextManager[BinaryIO]:
        """Open a file as UTF-8, whatever its encoding."""
        return open_text(file, fetched, self.encoding)


@contextmanager
def open_text(file: InputFile, fetched: Fetched, encoding: str | None) -> Iterator[BinaryIO]:
    """Open a text file as seekable UTF-8, positioned after any byte-order mark, which overrides `encoding`."""
    with file.open(fetched) as stream:
        yield as_utf8(stream, file.origin, encoding)


def is_utf8(data: bytes) -> bool:
    """Return whether `data` is valid UTF-8."""
    try:
        return data.isascii() or bool(data.decode())
    except UnicodeDecodeError:
        return False


def explain_decode_error(row: bytes, encoding: str | None) -> str:
    """Explain why a row is not valid UTF-8, showing how its first bad word reads in common encodings."""
    if encoding and not encoding.lower().replace("-", "").startswith("utf8"):
        return f"it is not valid {encoding}; specify the file's actual encoding with --encoding"
    word = next(word for word in re.split(rb'[\s,;"]+', row) if not is_utf8(word))[:40]
    readings: dict[str, str] = {}
    for codec in _COMMON_ENCODINGS:
        if "\ufffd" not in (reading := word.decode(codec, "replace")):
            readings.setdefault(reading, codec)
    choices = ", ".join(f"{codec} gives {short_repr(reading)}" for reading, codec in readings.items())
    reason = f"{short_repr(word).removeprefix('b')} is not UTF-8; specify the file's encoding with --encoding"
    return f"{reason} ({choices})" if choices else reason


def format_row(row: bytes) -> str:
    """Decode a row for a message or the rejects file."""
    return row.decode(errors="backslashreplace").rstrip("\r\n")


def read_blocks(stream: BinaryIO, origin: str, start: TextPosition, parse: BlockParser) -> Iterator[RowBlock]:
    """Parse a file in blocks, from `start`.

    Where a block ends depends only on where it begins, so a part can start at any block boundary.
    """
    offset, line = start
    stream.seek(offset)
    buffer, size = b"", BLOCK_SIZE
    while True:
        buffer += stream.read(max(size + 1 - len(buffer), 0))
        data, is_last = buffer[:size], len(buffer) <= size
        if parsed := parse(data, line, is_last):
            rows, used, lines = parsed
            offset, line, buffer, size = offset + used, line + lines, buffer[used:], BLOCK_SIZE
            rows.size, rows.end, rows.is_last = used, [offset, line], is_last and not rows.is_cut
            yield rows
            if rows.is_last:
                return
        elif (size := size * 2) > MAX_ROW_SIZE:
            raise DataError(
                f"{origin}, line {line}: the row is longer than {format_size(MAX_ROW_SIZE)}. "
                "Look for a quote that is never closed, or for missing line breaks."
            )


def split_lines(data: bytes, is_last: bool, origin: str, line: int) -> tuple[list[bytes], int]:
    """Return the complete lines in `data`, without their LF or CRLF, and the number of bytes consumed."""
    if line == 1 and b"\n" not in data.rstrip() and b"\r" in data.rstrip():
        raise DataError(f"{origin} has CR-only line endings. Save it with LF or CRLF.")
    used = len(data) if is_last else data.rfind(b"\n") + 1
    text = data[:used].replace(b"\r\n", b"\n") if b"\r" in data else data[:used]
    lines = text.split(b"\n")
    if not text.isascii() and codecs.BOM_UTF8 in text:  # Concatenated files keep their byte-order marks.
        lines = [row.removeprefix(codecs.BOM_UTF8) for row in lines]
    last = lines.pop()
    if text and not text.endswith(b"\n"):
        lines.append(last.removesuffix(b"\r"))
    return lines, used
