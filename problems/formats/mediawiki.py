"""MediaWiki XML dumps, split into spans that workers can read independently."""

from __future__ import annotations

import io
import re
from collections.abc import Iterator
from itertools import pairwise
from typing import BinaryIO, NamedTuple

from shardwright.registry import DataError
from shardwright.registry.plugin_api import storage
from shardwright.registry.sources import detect_compression, open_decompressed, open_range

# Ten bytes will not occur inside a stream by chance, so the dump's index is not needed.
_STREAM_START = re.compile(rb"BZh[1-9]1AY&SY")
_OPEN, _CLOSE, _END = b"<page>", b"</page>", b"</mediawiki>"
_MIN_SPAN_SIZE, _MAX_SPANS = 2**19, 1024
_MAX_PAGE_SIZE = 256 * 2**20
_BLOCK = 2**18


class Page(NamedTuple):
    """The latest revision of a wiki page."""

    title: str
    namespace: int
    is_redirect: bool
    text: str


def split_spans(location: str) -> list[tuple[int, int]]:
    """Split a dump into byte ranges. Plain XML splits anywhere, bzip2 between streams, and other formats not at all."""
    with storage.open_read(location) as file:
        codec, size = detect_compression(file, location), file.seek(0, io.SEEK_END)
        step, cuts = max(_MIN_SPAN_SIZE, size // _MAX_SPANS), [0]
        while codec in (None, "bzip2") and cuts[-1] + step < size:
            cuts.append(_next_stream(file, cuts[-1] + step, size) if codec else cuts[-1] + step)
    return list(pairwise(sorted({*cuts, size})))


def read_namespaces(location: str) -> dict[int, str]:
    """Return the wiki's local name for each namespace id."""
    from html import unescape

    with open_decompressed(location) as file:
        head = file.read(2**16).partition(_OPEN)[0].decode(errors="replace")
    if "<mediawiki" not in head:
        raise DataError(f"{location} is not a MediaWiki dump in UTF-8. Use a file such as *-pages-articles.xml.bz2.")
    return {int(key): unescape(name) for key, name in re.findall(r'<namespace key="(-?\d+)"[^>]*>([^<>]+)</', head)}


def read_pages(location: str, start: int, end: int) -> Iterator[Page]:
    """Yield the pages that begin in one span. The last may end in a later span."""
    from xml.etree import ElementTree

    for data in _elements(location, start, end):
        try:
            page = ElementTree.fromstring(data)
            title, namespace = page.findtext("title", ""), int(page.findtext("ns", ""))
        except (ElementTree.ParseError, ValueError) as error:
            beginning = " ".join(data[:100].decode(errors="replace").split())
            raise _corrupt(location, f"the page that begins {beginning!r} is malformed ({error})") from None
        revisions = page.findall("revision/text")
        text = revisions[-1].text if revisions else None
        yield Page(title, namespace, page.find("redirect") is not None, text or "")


def _corrupt(location: str, reason: str) -> DataError:
    return DataError(f"{location} is truncated or corrupt: {reason}. Replace it, or delete it if it was downloaded.")


def _next_stream(file: BinaryIO, position: int, size: int) -> int:
    for start in range(position, size, _BLOCK):
        file.seek(start)
        if found := _STREAM_START.search(file.read(_BLOCK + 9)):
            return start + found.start()
    return size


def _elements(location: str, start: int, end: int) -> Iterator[bytes]:
    """Yield the XML of each page. Text in a dump is escaped, so the page tags cannot occur inside a page."""
    buffer, tail = bytearray(), b""
    beyond = 0  # How many bytes have been read past the span.
    checks_end = start == 0  # The last page's span also reads to the end, and checks it.
    for block, in_span in _blocks(location, start, end):
        buffer += block
        tail = (tail + block).rstrip()[-len(_END) :]
        if not in_span:
            beyond += len(block)
        while (first := buffer.find(_OPEN)) >= 0:
            if first >= len(buffer) - beyond:
                return
            checks_end = True
            if (last := buffer.find(_CLOSE, first)) < 0:
                break
            yield bytes(buffer[first : last + len(_CLOSE)])
            del buffer[: last + len(_CLOSE)]
        else:
            del buffer[: -len(_OPEN)]  # Keep what may be the start of a tag.
        if len(buffer) > _MAX_PAGE_SIZE:
            raise DataError(f"{location} has a page of over 256 MB. Use a pages-articles dump, which has no history.")
    if _OPEN in buffer or (checks_end and tail != _END):
        raise _corrupt(location, "it does not end with </page> and </mediawiki>")


def _blocks(location: str, start: int, end: int) -> Iterator[tuple[bytes, bool]]:
    """Yield the content from the span's start to the file's end, with whether each block is inside the span."""
    with storage.open_read(location) as file:
        is_plain, size = detect_compression(file, location) is None, file.seek(0, io.SEEK_END)
        for first, last in ((start, end), (end, size)):
            if first < last:
                window = open_range(file, first, last - first, location)
                with window if is_plain else open_decompressed(window) as content:
                    while block := content.read(_BLOCK):
                        yield block, first == start
