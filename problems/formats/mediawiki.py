"""MediaWiki's XML dumps, cut into spans that workers read on their own."""

from __future__ import annotations

import io
import re
from collections.abc import Iterator
from itertools import pairwise
from typing import BinaryIO, NamedTuple

from shardwright.registry import DataError, storage
from shardwright.registry._util.units import KB, MB
from shardwright.registry.sources import open_decompressed
from shardwright.registry.sources.compression import codec_of
from shardwright.registry.sources.streams import BLOCK, Window, damaged

# Ten bytes, so none stands inside a stream by chance. That makes the dump's index unnecessary.
_STREAM_START = re.compile(rb"BZh[1-9]1AY&SY")
_OPEN, _CLOSE, _END = b"<page>", b"</page>", b"</mediawiki>"
_SMALLEST_SPAN, _MOST_SPANS = 512 * KB, 1024
_LARGEST_PAGE = 256 * MB


class Page(NamedTuple):
    title: str
    namespace: int
    is_redirect: bool
    text: str


def spans(location: str) -> list[tuple[int, int]]:
    """Ranges of the file's bytes. Plain XML can be cut anywhere, bzip2 between its streams, and the rest not at all."""
    with storage.open_read(location) as file:
        codec, size = codec_of(file, location), file.seek(0, io.SEEK_END)
        step, cuts = max(_SMALLEST_SPAN, size // _MOST_SPANS), [0]
        while codec in (None, "bzip2") and cuts[-1] + step < size:
            cuts.append(_next_stream(file, cuts[-1] + step, size) if codec else cuts[-1] + step)
    return list(pairwise(sorted({*cuts, size})))


def namespaces(location: str) -> dict[int, str]:
    """The wiki's own name for each namespace."""
    from html import unescape

    with open_decompressed(location) as file:
        head = file.read(64 * KB).partition(_OPEN)[0].decode(errors="replace")
    if "<mediawiki" not in head:
        raise DataError(f"{location} is not a MediaWiki dump in UTF-8. Give a file such as *-pages-articles.xml.bz2.")
    return {int(key): unescape(name) for key, name in re.findall(r'<namespace key="(-?\d+)"[^>]*>([^<>]+)</', head)}


def pages(location: str, start: int, end: int) -> Iterator[Page]:
    """The pages that begin in one span. The last may end in a later one."""
    from xml.etree import ElementTree

    for data in _elements(location, start, end):
        try:
            page = ElementTree.fromstring(data)
            title, namespace = page.findtext("title", ""), int(page.findtext("ns", ""))
        except (ElementTree.ParseError, ValueError) as error:
            beginning = " ".join(data[:100].decode(errors="replace").split())
            raise damaged(location, f"the page that begins {beginning!r} is malformed ({error})") from None
        revisions = page.findall("revision/text")
        text = revisions[-1].text if revisions else None
        yield Page(title, namespace, page.find("redirect") is not None, text or "")


def _next_stream(file: BinaryIO, position: int, size: int) -> int:
    for start in range(position, size, BLOCK):
        file.seek(start)
        if found := _STREAM_START.search(file.read(BLOCK + 9)):
            return start + found.start()
    return size


def _elements(location: str, start: int, end: int) -> Iterator[bytes]:
    """Text is escaped in a dump, so these tags stand nowhere but around a page."""
    held, tail = bytearray(), b""
    beyond = 0  # How many bytes have been read past the span.
    checks_the_end = start == 0  # So does the span of the last page, which reads on to there.
    for block, is_own in _blocks(location, start, end):
        held += block
        tail = (tail + block).rstrip()[-len(_END) :]
        if not is_own:
            beyond += len(block)
        while (first := held.find(_OPEN)) >= 0:
            if first >= len(held) - beyond:
                return
            checks_the_end = True
            if (last := held.find(_CLOSE, first)) < 0:
                break
            yield bytes(held[first : last + len(_CLOSE)])
            del held[: last + len(_CLOSE)]
        else:
            del held[: -len(_OPEN)]  # What stays may be the beginning of a tag.
        if len(held) > _LARGEST_PAGE:
            raise DataError(f"{location} has a page of over 256 MB. Use a pages-articles dump, which has no history.")
    if _OPEN in held or (checks_the_end and tail != _END):
        raise damaged(location, "it does not end with </page> and </mediawiki>")


def _blocks(location: str, start: int, end: int) -> Iterator[tuple[bytes, bool]]:
    """The content of the span and then of all that follows, with whether each block belongs to the span."""
    with storage.open_read(location) as file:
        is_plain, size = codec_of(file, location) is None, file.seek(0, io.SEEK_END)
        for first, last in ((start, end), (end, size)):
            if first < last:
                window = Window(file, first, last - first, location).buffered()
                with window if is_plain else open_decompressed(window) as content:
                    while block := content.read(BLOCK):
                        yield block, first == start
