"""Containers of named members: plain files, tar archives and zip archives."""

import logging
import os
import re
import stat
import struct
import weakref
import zlib
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import cached_property, lru_cache
from typing import Any, BinaryIO, TypeVar

from shardwright.registry import storage
from shardwright.registry.errors import DataError, join_truncated
from shardwright.registry.sources import tar, unpack
from shardwright.registry.sources.compression import (
    decompressed,
    detect_compression,
    max_unpacked_size,
    open_file,
    too_large,
)
from shardwright.registry.sources.paths import clean
from shardwright.registry.sources.streams import BLOCK, Chunks, Window, damaged
from shardwright.registry.storage.remote import StoreError

log = logging.getLogger("shardwright")
Wanted = Callable[[str], object]
T = TypeVar("T")
# A first member with a plausible version and method, or an empty archive.
_ZIP_START = re.compile(rb"PK\x03\x04.[\0\x03]..[\0\x08\x09\x0c\x0e\x5d\x63]\0|PK\x05\x06\0{8}", re.DOTALL)
_IS_ENCRYPTED, _IS_UTF8 = 0x1, 0x800  # Flags of a zip member.
_UNICODE_PATH = 0x7075
_TAR_SUFFIXES = (".tar", ".tgz", ".tar.gz", ".tar.bz2", ".tar.xz", ".tar.zst")


class Container(ABC):
    """A set of named files that can be read in order or opened by name."""

    packed: int | None = None  # An archive's size, which bounds what its compressed members may unpack to.

    @property
    @abstractmethod
    def index(self) -> Mapping[str, Any]:
        """The members in order, each with whatever `open` needs to find it."""

    @abstractmethod
    def open(self, name: str) -> BinaryIO:
        """Open a member's stored bytes."""

    @abstractmethod
    def origin(self, name: str) -> str:
        """Return the member's name as error messages should show it."""

    def streams(self, wanted: Wanted) -> Iterator[tuple[str, BinaryIO]]:
        """Yield each wanted member's name and open file, which is closed when the next is yielded."""
        for name in filter(wanted, self.index):
            with self.open(name) as file:
                yield name, file

    def versions(self) -> Iterator[tuple[str, BinaryIO]]:
        """Yield all members like `streams`, except that a name may come again, to replace what it held before."""
        return self.streams(lambda name: True)

    def members(self, wanted: Wanted) -> Iterator[tuple[str, bytes]]:
        """Yield each wanted member's name and bytes."""
        for name, file in self.streams(wanted):
            yield name, file.read()


class PlainFiles(Container):
    """Ordinary files that are not in an archive."""

    def __init__(self, locations: Mapping[str, str]) -> None:
        self._locations = locations

    @property
    def index(self) -> Mapping[str, str]:
        return self._locations

    def open(self, name: str) -> BinaryIO:
        return open_file(self._locations[name])

    def origin(self, name: str) -> str:
        return self._locations[name]


class _Archive(Container):
    packed: int

    def __init__(self, location: str) -> None:
        self.location = location
        self.packed = storage.size(location)

    def origin(self, name: str) -> str:
        return f"{self.location}:{name}"

    def _resolve_links(self, members: dict[str, T | str]) -> dict[str, T]:
        """Replace each link (a str) among the members with the file that it points to."""
        found = {}
        for name, first in members.items():
            member: T | str | None = first
            for _ in range(40):
                if not isinstance(member, str):
                    break
                member = members.get(member)
            if member is None or isinstance(member, str):
                log.warning(
                    "Leaving out %s: it links to %s, which is not a file in the archive.", self.origin(name), first
                )
            else:
                found[name] = member
        return found


class Tar(_Archive):
    """A tar archive, read in one pass. For access by name, a compressed one is first decompressed to `plain_copy`."""

    def __init__(self, location: str, plain_copy: str | None) -> None:
        super().__init__(location)
        self._plain_copy = plain_copy

    @cached_property
    def index(self) -> dict[str, tuple[int, int]]:
        members: dict[str, tuple[int, int] | str] = {}
        repeated = []
        with self._scan() as (_, entries):
            for name, start, size, link in entries:
                if link == name:  # tar stores a file that it is given twice as a link to itself.
                    continue
                if name in members:
                    repeated.append(name)
                if link is None:
                    members[name] = (start, size)
                else:
                    members[name] = members.get(link, link) if isinstance(link, tar.HardLink) else link
        if repeated:
            log.warning("%s holds several versions of %s. The last is used.", self.location, join_truncated(repeated))
        return self._resolve_links(members)

    def prepare(self) -> str:
        """Decompress the archive if necessary, and return the location of the plain tar."""
        if self._plain_copy is None:
            return self.location
        unpack.decompress_once(self.location, self._plain_copy)
        return self._plain_copy

    def open(self, name: str) -> BinaryIO:
        location = self.prepare()
        start, size = self.index[name]
        file = open_file(location)
        return Window(file, start, size, self.origin(name), file.close).buffered()

    def streams(self, wanted: Wanted) -> Iterator[tuple[str, BinaryIO]]:
        return self._streams(self._current(wanted))

    def versions(self) -> Iterator[tuple[str, BinaryIO]]:
        return self._streams(self._stored(lambda name: True))

    def members(self, wanted: Wanted) -> Iterator[tuple[str, bytes]]:
        most = max_unpacked_size(self.packed)
        for file, (name, _, size, link) in self._current(wanted):
            if link is None:
                if size > most:
                    raise too_large(self.location, self.packed)
                if len(data := file.read(size)) < size:
                    raise damaged(self.location, f"it ends inside {name}")
                yield name, data
            else:
                with self.open(name) as member:
                    yield name, member.read()

    def _streams(self, entries: Iterator[tuple[BinaryIO, tar.Entry]]) -> Iterator[tuple[str, BinaryIO]]:
        for file, (name, start, size, link) in entries:
            window = Window(file, start, size, self.origin(name))
            with window.buffered(min(size + 1, BLOCK)) if link is None else self.open(name) as member:
                yield name, member

    def _current(self, wanted: Wanted) -> Iterator[tuple[BinaryIO, tar.Entry]]:
        """Yield each wanted name once, with the file at its data. After `tar -r`, the last version counts."""
        if self._plain_copy is None and not storage.is_remote(self.location):
            with open_file(self.location) as file:
                for name in filter(wanted, self.index):
                    start, size = self.index[name]
                    file.seek(start)
                    yield file, (name, start, size, None)
            return
        # Looking ahead would decompress or download every archive twice, for the sake of very few.
        seen = set()
        for file, entry in self._stored(wanted):
            if entry[0] in seen:
                raise DataError(
                    f"{self.location} holds two versions of {entry[0]}, and the older was read first. Save it as a "
                    "plain .tar on a local disk, or unpack it and use the folder; then the newer is read."
                )
            seen.add(entry[0])
            yield file, entry

    def _stored(self, wanted: Wanted) -> Iterator[tuple[BinaryIO, tar.Entry]]:
        with self._scan() as (file, entries):
            for entry in entries:
                name, _, _, link = entry
                if wanted(name) and (link is None or (link != name and name in self.index)):
                    yield file, entry

    @contextmanager
    def _scan(self) -> Iterator[tuple[BinaryIO, Iterator[tar.Entry]]]:
        location = self._plain_copy if self._plain_copy and os.path.exists(self._plain_copy) else self.location
        with decompressed(open_file(location), location) as file:
            yield file, tar.entries(file, self.location)


class Zip(_Archive):
    """A zip archive, read in place."""

    def __init__(self, location: str) -> None:
        import zipfile

        super().__init__(location)
        file = open_file(location)
        weakref.finalize(self, file.close)
        with self._translate_errors(location):
            self._zip = zipfile.ZipFile(file)
        if sum(info.file_size for info in self._zip.infolist()) > max_unpacked_size(self.packed):
            raise too_large(location, self.packed)

    @cached_property
    def index(self) -> dict[str, Any]:
        members: dict[str, Any] = {}
        for info in self._zip.infolist():
            name = clean(_zip_name(info))
            if stat.S_ISLNK(info.external_attr >> 16):
                target = b"".join(self._chunks(info, name)).decode("utf-8", "surrogateescape")
                members[name] = tar.link_target(name, target)
            elif name and not name.endswith("/"):
                members[name] = info
        return self._resolve_links(members)

    def open(self, name: str) -> BinaryIO:
        info = self.index[name]
        chunks = Chunks(lambda: self._chunks(info, name), self.origin(name), size=info.file_size)
        return chunks.buffered(min(info.file_size + 1, BLOCK))

    def _chunks(self, info: Any, name: str) -> Iterator[bytes]:
        if info.flag_bits & _IS_ENCRYPTED:
            raise DataError(f"{self.origin(name)} is encrypted. Unpack the archive, and use the folder instead.")
        with self._translate_errors(self.origin(name)), self._zip.open(info) as member:
            while chunk := member.read(BLOCK):
                yield chunk

    @contextmanager
    def _translate_errors(self, origin: str) -> Iterator[None]:
        import lzma
        import zipfile

        try:
            yield
        except NotImplementedError as error:
            raise DataError(
                f"Cannot read {origin}: {error}. Unpack the archive, and use the folder instead."
            ) from error
        except (zipfile.BadZipFile, zlib.error, lzma.LZMAError, EOFError, OSError, ValueError) as error:
            for cause in (error, error.__context__):  # zipfile takes any OSError near the file's end for damage.
                if isinstance(cause, StoreError):
                    raise cause from None
            raise damaged(origin, str(error) or "it ends early") from error


def _zip_name(info: Any) -> str:
    name: str = info.orig_filename.partition("\0")[0]  # `filename` depends on the version of Python.
    if not info.flag_bits & _IS_UTF8:
        stored = name.encode("cp437")
        with suppress(UnicodeError):  # Many tools write UTF-8 and do not say so.
            name = (_unicode_path(info.extra, stored) or stored).decode("utf-8")
    return name.replace("\\", "/")  # Some Windows tools write backslashes.


def _unicode_path(extra: bytes, stored: bytes) -> bytes | None:
    """The UTF-8 name that some tools add to one in a local code page. zipfile reads it only from Python 3.12."""
    while len(extra) >= 4:
        kind, size = struct.unpack_from("<HH", extra)
        field, extra = extra[4 : 4 + size], extra[4 + size :]
        if kind == _UNICODE_PATH and field.startswith(struct.pack("<BI", 1, zlib.crc32(stored))):
            return field[5:]
    return None


def archive_at(location: str, sha256: str, tmp_dir: str) -> Container | None:
    """Open a file as an archive; return None if it is not one."""
    # Each process keeps the indexes that it has read. A forked one must not share its parent's open files.
    return _archive_at(location, unpack.unpack_path(tmp_dir, sha256) + ".tar", os.getpid())


@lru_cache(maxsize=8)
def _archive_at(location: str, plain_copy: str, process: int) -> Container | None:
    with open_file(location) as file:
        compressed = detect_compression(file, location) is not None
        head = decompressed(file, location).read(tar.HEADER)
    name = location.lower()
    if tar.is_header(head) or (name.endswith(_TAR_SUFFIXES) and (head[257:262] == b"ustar" or b"\0" in head[:100])):
        return Tar(location, plain_copy if compressed else None)
    if not compressed and (name.endswith(".zip") or _ZIP_START.match(head)):
        return Zip(location)
    if name.endswith(".tar") and not head:
        raise damaged(location, "it is empty")
    return None
