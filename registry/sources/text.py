"""Decoding text files. This is the only place where a file's encoding is chosen and its bytes become text."""

import codecs
import io
import logging
from collections.abc import Iterator
from itertools import chain
from typing import Any, BinaryIO

from shardwright.registry._util.units import KB
from shardwright.registry.errors import DataError, UsageError
from shardwright.registry.sources.streams import BLOCK, Chunks

log = logging.getLogger("shardwright")

_SAMPLE = 64 * KB
# UTF-32's little-endian BOM begins with UTF-16's, so it comes first.
_BOMS = {
    codecs.BOM_UTF32_LE: "utf-32-le",
    codecs.BOM_UTF32_BE: "utf-32-be",
    codecs.BOM_UTF16_LE: "utf-16-le",
    codecs.BOM_UTF16_BE: "utf-16-be",
    codecs.BOM_UTF8: "utf-8",
}
_INVALID = "\udcff"  # Stands for undecodable bytes. Valid text has no lone surrogates.


def _quote_invalid(error: Any) -> tuple[str, int]:
    found = " ".join(f"0x{byte:02X}" for byte in error.object[error.start : error.end])
    return f"{_INVALID}{found}{_INVALID}", error.end


codecs.register_error("shardwright.quote", _quote_invalid)
codecs.register_error("shardwright.mark", lambda error: (_INVALID, getattr(error, "end", 0)))


def read_lines(file: BinaryIO, origin: str, encoding: str = "utf-8") -> Iterator[str]:
    """Yield the lines of a binary file, without their LF or CRLF. No other character ends a line.

    A byte-order mark is dropped, and overrides `encoding`. `origin` names the file in errors.
    """
    is_first = True
    unfinished: list[str] = []
    for text in _read_strictly(file, origin, encoding):
        unfinished.append(text)
        if "\n" in text:
            text = "".join(unfinished)
            lines = (text.replace("\r\n", "\n") if "\r" in text else text).split("\n")
            unfinished, is_first = [lines.pop()], False
            yield from lines
    if last := "".join(unfinished):
        if is_first and "\r" in last.rstrip("\r"):  # The whole file would be read as one line.
            raise DataError(f"{origin} ends its lines with CR alone. Save it again with LF or CRLF line ends.")
        yield last.removesuffix("\r")


def read_text(file: BinaryIO, origin: str, encoding: str = "utf-8") -> str:
    """Read a whole binary file as text, decoded as `read_lines` does. Line ends are left as they are."""
    return "".join(_read_strictly(file, origin, encoding))


def as_utf8(file: BinaryIO, origin: str, encoding: str | None = None) -> BinaryIO:
    """Return a seekable file's text as a seekable file of UTF-8, for parsers that work on bytes.

    A byte-order mark is skipped, and overrides `encoding`. Without either, the file may be in any UTF. A UTF-8 file
    is returned as it is. Undecodable bytes raise no error: they stay invalid, so a parser can reject just their row.
    """
    file.seek(0)
    head = file.read(_SAMPLE)
    codec, start = _declared_encoding(head, encoding or "utf-8")
    if not start and codec in ("utf-8", "utf-16") and (detected := _detect_encoding(head)) != "utf-8":
        codec = detected
    if codec in ("utf-16", "utf-32"):
        raise UsageError(f"{origin} has no byte-order mark. Pass --encoding {codec}-le or {codec}-be.")
    if codec == "utf-8":
        file.seek(start)
        return file
    if not codec.startswith("utf") and _is_non_ascii_utf8(head[: head.rfind(b"\n") + 1] or head):
        log.warning(
            "%s is valid UTF-8, yet is read as %s, as you asked. Its accents may come out wrong.", origin, codec
        )

    def transcode() -> Iterator[bytes]:
        file.seek(start)
        for text in _decode(b"", file, codec, "shardwright.mark"):
            yield text.encode(errors="surrogateescape")

    return Chunks(transcode, origin).buffered()


def _canonical_name(encoding: str) -> str:
    """Return Python's canonical name for a text encoding."""
    try:
        "".encode(encoding)  # Also rejects codecs that are not for text, such as hex.
        return codecs.lookup(encoding).name
    except LookupError:
        raise UsageError(f"{encoding!r} is not a text encoding. Try utf-8, cp1252, latin-1 or utf-16-le.") from None


def _declared_encoding(head: bytes, encoding: str) -> tuple[str, int]:
    """The encoding that the BOM or else the caller declares, and the length of the BOM."""
    codec = _canonical_name(encoding).removesuffix("-sig")
    return next(((name, len(bom)) for bom, name in _BOMS.items() if head.startswith(bom)), (codec, 0))


def _detect_encoding(head: bytes) -> str:
    """Name the UTF of a file that has no BOM."""
    # The library reads ASCII with a stray NUL, and some Latin-1, as UTF-16 Chinese, which would corrupt data silently.
    # So it is only asked about samples in which NULs fill alternate bytes, as they never do in those files.
    even, odd = head[::2].count(0), head[1::2].count(0)
    if abs(even - odd) <= max(len(head) // 8, 1):
        return "utf-8"
    from charset_normalizer import from_bytes

    order = "le" if odd > even else "be"  # On a sample of a few symbols, the library can get this wrong.
    # Almost any bytes are valid UTF-16, so it is only a candidate if nearly all the NULs are on one side.
    default = f"utf-16-{order}" if max(even, odd) > 8 * min(even, odd) else "utf-8"
    # No threshold: a table of symbols is as much text as prose is.
    best = from_bytes(head, cp_isolation=[default, f"utf-32-{order}"], threshold=float("inf")).best()
    return _canonical_name(best.encoding) if best else default  # No match: the sample is damaged or ends mid-character.


def _decode(head: bytes, rest: BinaryIO, codec: str, errors: str) -> Iterator[str]:
    """Yield the text of `head` and then `rest` in blocks. `rest` may be a pipe, and is left open."""
    joined = Chunks(lambda: chain([head], iter(lambda: rest.read(BLOCK), b"")), "text").buffered()
    with io.TextIOWrapper(joined, codec, errors, newline="\n") as text:
        yield from iter(lambda: text.read(BLOCK), "")


def _read_strictly(file: BinaryIO, origin: str, encoding: str) -> Iterator[str]:
    """Yield a file's text in blocks. Undecodable bytes are an error that names their line."""
    head = b""
    while len(head) < 64 and (more := file.read(BLOCK)):
        head += more
    codec, start = _declared_encoding(head, encoding)
    if not start and codec == "utf-8" and len(head) >= 8:
        _reject_wide_encoding(head[:64], origin)
    line, blocks = 1, _decode(head[start:], file, codec, "shardwright.quote")
    try:
        for text in blocks:
            if _INVALID in text:
                before, found, *_ = (text + next(blocks, "")).split(_INVALID)  # The quote may span two blocks.
                line += before.count("\n")
                raise DataError(
                    f"{origin}, line {line}: {found} is not valid {codec}. Save the file as UTF-8, or name its "
                    f"encoding with the encoding option, such as encoding={'cp1252' if codec == 'utf-8' else 'utf-8'}."
                )
            line += text.count("\n")
            yield text
    except UnicodeError as error:
        raise DataError(f"{origin} is not {codec}: {error}. Name another encoding, such as {codec}-le.") from None


def _reject_wide_encoding(head: bytes, origin: str) -> None:
    """Latin letters in UTF-16 or UTF-32 are also valid UTF-8, so decoding alone would not reveal the mistake."""
    detected = _detect_encoding(head)
    if detected != "utf-8" and max(head.decode(detected, "ignore"), default="") <= "\xff":
        raise DataError(f"{origin} looks like {detected[:6].upper()}, not UTF-8. Read it with encoding={detected}.")


def _is_non_ascii_utf8(data: bytes) -> bool:
    return not data.isascii() and data.decode(errors="ignore").encode() == data
