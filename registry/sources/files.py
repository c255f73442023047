"""Reading a fetched source."""

import os
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path, PurePosixPath
from typing import BinaryIO, NamedTuple, TypeVar

from shardwright.registry import storage
from shardwright.registry.errors import DataError, UsageError, did_you_mean, join_truncated
from shardwright.registry.sources import unpack
from shardwright.registry.sources.archives import Container, PlainFiles, Tar, archive_at
from shardwright.registry.sources.compression import SUFFIXES, decompressed, detect_compression, max_unpacked_size
from shardwright.registry.sources.paths import clean, is_pattern, matcher
from shardwright.registry.sources.text import read_lines

T = TypeVar("T")


@dataclass(frozen=True)
class Files:
    """A fetched source: an archive's members, the files of a folder or glob, or one file. Made by `Fetcher.fetch`.

    `sha256` is of the file's bytes; for a folder or glob, of the files' relative names and hashes.
    """

    sha256: str
    size: int
    _locations: Mapping[str, str] = field(repr=False, hash=False)
    _single: bool = field(repr=False)  # One file that was named directly, and so may be an archive.
    _tmp_dir: str = field(repr=False)
    _hashes: Mapping[str, str] = field(default_factory=dict, repr=False, hash=False)  # Of each file, by name.

    @property
    def paths(self) -> list[str]:
        """The locations of the source's files. For an archive, this is the archive itself."""
        return list(self._locations.values())

    @property
    def path(self) -> str:
        """The location of the source's only file."""
        if len(self._locations) != 1:
            raise UsageError(
                f"This source has several files ({join_truncated(self._locations)}). Use .paths or .names()."
            )
        return self.paths[0]

    def names(self, pattern: str | None = None) -> list[str]:
        """List an archive's members in stored order, or the files' relative names in sorted order."""
        found = list(filter(matcher(pattern), self._container().index))
        if not found and pattern is not None:
            raise self._missing(pattern)
        return found

    def members(self, pattern: str | None = None) -> Iterator[tuple[PurePosixPath, bytes]]:
        """Yield each matching member's name and stored bytes, in one pass."""
        return self._named(self._container().members(matcher(pattern)), pattern)

    def streams(self, pattern: str | None = None) -> Iterator[tuple[PurePosixPath, BinaryIO]]:
        """Yield each matching member's name and open file, which is closed when the next is yielded."""
        return self._named(self._container().streams(matcher(pattern)), pattern)

    def open(self, name: str | PurePosixPath | None = None) -> BinaryIO:
        """Open a member, decompressed. The name may be omitted, or be a pattern, if only one member matches."""
        return self._open(name)[0]

    def read(self, name: str | PurePosixPath | None = None) -> bytes:
        """Read a whole member, decompressed. `name` is as for `open`."""
        with self.open(name) as file:
            return file.read()

    def lines(self, name: str | PurePosixPath | None = None, encoding: str = "utf-8") -> Iterator[str]:
        """Yield a member's lines, as `read_lines` splits them."""
        file, origin = self._open(name)
        with file:
            yield from read_lines(file, origin, encoding)

    def unpacked(self) -> Path:
        """Return a local folder that holds the members, for libraries that need real files. Do not write to it."""
        container = self._container()
        name, location = next(iter(self._locations.items()))
        if not self._single and not storage.is_remote(location):
            return Path(location[: -len(name)])
        target = unpack.unpack_path(self._tmp_dir, self.sha256)

        def content() -> Iterator[tuple[str, BinaryIO]]:
            with container.open(name) as file:
                stem, suffix = os.path.splitext(name)
                plain_name = stem if detect_compression(file, location) and suffix.lower() in SUFFIXES else name
                yield plain_name, decompressed(file, location)

        lone = self._single and isinstance(container, PlainFiles)
        if lone:  # Its name is not part of its hash.
            target += f"-{name}"
        unpack.unpack_once(location, target, content if lone else container.versions, max_unpacked_size(self.size))
        return Path(target)

    def with_tmp_dir(self, tmp_dir: str) -> "Files":
        """Return a copy that unpacks into another folder."""
        return replace(self, _tmp_dir=tmp_dir)

    def _container(self) -> Container:
        archive = archive_at(self.path, self.sha256, self._tmp_dir) if self._single else None
        return archive or PlainFiles(self._locations)

    def _open(self, name: str | PurePosixPath | None) -> tuple[BinaryIO, str]:
        container = self._container()
        if isinstance(container, Tar):
            container.prepare()  # First, so that the index is read from the plain copy.
        member = None if name is None else clean(str(name))
        if member is None or member not in container.index:
            if member is not None and not is_pattern(member):
                raise self._missing(member)
            fitting = self.names(member)
            if member is None:  # An archive made on a Mac has a hidden ._ file for each file.
                fitting = list(filter(matcher("**"), fitting)) or fitting
            if len(fitting) != 1:
                raise UsageError(f"Name one of the {len(fitting)} files in {self._title()}: {join_truncated(fitting)}.")
            member = fitting[0]
        origin = container.origin(member)
        return decompressed(container.open(member), origin, container.packed), origin

    def _named(self, items: Iterator[tuple[str, T]], pattern: str | None) -> Iterator[tuple[PurePosixPath, T]]:
        name = None
        for name, item in items:
            yield PurePosixPath(name), item
        if name is None and pattern is not None:
            raise self._missing(pattern)

    def _missing(self, wanted: str) -> DataError:
        names = list(self._container().index)
        elsewhere = list(filter(matcher("**/" + wanted), names))
        hint = (
            f" Did you mean {join_truncated(elsewhere, 3)}?"
            if elsewhere
            else did_you_mean(wanted, names[:: len(names) // 2000 + 1])
        )
        what = (
            f"Nothing in {self._title()} matches"
            if is_pattern(wanted)
            else f"There is no file in {self._title()} named"
        )
        return DataError(f"{what} {wanted!r}." + (hint or f" It holds {join_truncated(names) or 'no files'}."))

    def _title(self) -> str:
        name, location = next(iter(self._locations.items()))
        return location if self._single else location[: -len(name)]


class SourceFile(NamedTuple):
    """One stored file of a source."""

    source: str
    name: str
    location: str
    sha256: str
    is_single: bool  # Whether it is the whole source, and so may be an archive.


def list_source_files(source: str, files: Files) -> dict[str, SourceFile]:
    """List a source's stored files by name, without opening any."""
    return {
        name: SourceFile(source, name, location, files._hashes.get(name, files.sha256), files._single)
        for name, location in files._locations.items()
    }
