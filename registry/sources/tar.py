"""Reading ustar, GNU and pax headers. Hand-written because it is 10 times as fast as `tarfile` on small members."""

import logging
import posixpath
from collections.abc import Iterator
from typing import BinaryIO
from zlib import adler32

from shardwright.registry._util.units import MB
from shardwright.registry.errors import DataError
from shardwright.registry.sources.paths import clean
from shardwright.registry.sources.streams import BLOCK, damaged

log = logging.getLogger("shardwright")
HEADER = 512
# A name, where its data starts, its size, and for a link the name of its target from the archive's root.
Entry = tuple[str, int, int, str | None]

_END = bytes(HEADER)
_FILES, _LINKS, _NO_DATA, _EXTENSIONS = b"0\x007", b"12", b"3456", b"LKxXg"


class HardLink(str):
    """The target of a hard link: the member of that name so far, whatever is appended later."""


def is_header(block: bytes) -> bool:
    """Return whether the block is a tar header with a valid checksum."""
    try:
        stored = _number(block[148:156])
    except ValueError:
        return False
    if len(block) != HEADER or not stored:
        return False
    # The checksum counts its own field as spaces. Adler-32's low half is one plus the bytes' sum, modulo 65521.
    if ((adler32(block) & 0xFFFF) - (adler32(block[148:156]) & 0xFFFF) + 256 - stored) % 65521 == 0:
        return True
    return stored == 256 + sum(memoryview(block[:148] + block[156:]).cast("b"))  # Some old tars add signed bytes.


def entries(file: BinaryIO, origin: str) -> Iterator[Entry]:
    """Yield the files and links in order, each with `file` positioned at its data. The caller may read from it."""
    position = 0
    extended: dict[bytes, bytes] = {}
    while True:
        file.seek(position)
        header = file.read(HEADER)
        if not is_header(header):
            _check_end(file, header, position, origin, bool(extended))
            return
        kind = header[156]
        start = position + HEADER
        try:
            size = _number(header[124:136])
            if kind in _EXTENSIONS:
                extended.update(_extension(file, kind, size))
                position = start + size + -size % HEADER
                continue
            raw = header[:100].partition(b"\0")[0]
            if header[345] and header[257:263] == b"ustar\0":
                raw = header[345:500].partition(b"\0")[0] + b"/" + raw
            if extended:
                raw = extended.get(b"path", raw)
                size = _natural(int(extended.get(b"size", size)))
                kind = ord("S") if any(key.startswith(b"GNU.sparse.") for key in extended) else kind
        except ValueError as error:
            raise damaged(origin, f"the tar header at byte {position} is malformed") from error
        name = raw.decode("utf-8", "surrogateescape")
        if name.startswith("./"):
            name = clean(name)
        position = start
        if kind in _FILES:
            position += size + -size % HEADER
            if not raw.endswith(b"/"):  # The oldest tars mark a folder only so.
                yield name, start, size, None
        elif kind in _LINKS:
            target = extended.get(b"linkpath", header[157:257].partition(b"\0")[0]).decode("utf-8", "surrogateescape")
            yield name, start, 0, HardLink(clean(target)) if kind == ord("1") else link_target(name, target)
        elif kind in b"VD":  # A volume's label, or an incremental backup's list of a folder.
            position += size + -size % HEADER
        elif kind not in _NO_DATA:
            what = "a sparse file" if kind == ord("S") else f"of the unknown type {chr(kind)!r}"
            raise DataError(f"{name} in {origin} is {what}. Unpack the archive with tar, and use the folder instead.")
        if extended:
            extended = {}


def link_target(name: str, target: str) -> str:
    """Return a symbolic link's target, relative to the archive's root."""
    return posixpath.normpath(posixpath.join(posixpath.dirname(name), target))


def _number(field: bytes) -> int:
    if field[:1] == b"\x80":
        return int.from_bytes(field[1:], "big")
    return _natural(int(field.partition(b"\0")[0].strip() or b"0", 8))


def _natural(number: int) -> int:
    if number < 0:
        raise ValueError("a negative size")
    return number


def _extension(file: BinaryIO, kind: int, size: int) -> dict[bytes, bytes]:
    """Parse the fields that a GNU or pax header sets for the next member."""
    if size > 16 * MB:
        raise ValueError("an oversized header")
    data = file.read(size)
    if kind in b"LK":
        return {b"path" if kind == ord("L") else b"linkpath": data.partition(b"\0")[0]}
    fields = {}
    start = 0
    while start < len(data) and data[start]:
        space = data.index(b" ", start)
        end = start + int(data[start:space])
        if end <= space or data[end - 1 : end] != b"\n":
            raise ValueError("a malformed pax record")
        key, _, value = data[space + 1 : end - 1].partition(b"=")
        fields[key] = value
        start = end
    return {} if kind == ord("g") else fields  # Global headers hold comments, such as git's commit id.


def _check_end(file: BinaryIO, block: bytes, position: int, origin: str, member_announced: bool) -> None:
    if len(block) < HEADER and position and not any(block) and not member_announced:
        file.seek(position - 1)
        if file.read(1):  # The last member is whole. GNU tar reads such an archive, and some writers make them.
            log.warning("%s has no end marker. If it was cut short, its later members are missing.", origin)
            return
    if len(block) < HEADER or (member_announced and block == _END):
        raise damaged(origin, "the tar data ends early")
    if block != _END:
        raise damaged(origin, f"the tar header at byte {position} fails its checksum")
    while rest := file.read(BLOCK):  # Reading to the end also makes a decompressor check its CRC.
        if rest.count(0) != len(rest):
            raise damaged(origin, f"data follows the tar's end marker at byte {position}, as if tars had been joined")
