"""`tf.gfile` for local paths and fsspec URLs. As in TensorFlow, reading by line removes every carriage return."""

from __future__ import annotations

import glob
import logging
import os
import shutil
from collections.abc import Iterator
from typing import IO, Any, NamedTuple

from shardwright.registry import DataError, UsageError
from shardwright.registry.plugin_api import storage

log = logging.getLogger("shardwright")


class GFile:
    """An open file. Text is UTF-8."""

    def __init__(self, name: storage.Location, mode: str = "r") -> None:
        self.name, self.mode = os.fspath(name), mode
        if mode.replace("b", "") not in ("r", "w", "a", "r+", "w+", "a+"):
            raise UsageError(f"{mode!r} is not a valid mode for opening {self.name}.")
        location, binary = storage.normalize(name), mode.replace("b", "") + "b"
        opener: Any = storage.filesystem(location).open if storage.is_remote(location) else open
        self._file: IO[bytes] = opener(location, binary)
        self._lines = 0

    def read(self, n: int = -1) -> Any:
        """Read `n` bytes, or the rest of the file."""
        return self._decode(self._file.read(n))

    def readline(self) -> Any:
        """Read one line, without carriage returns."""
        self._lines += 1
        line = self._decode(self._file.readline().replace(b"\r", b""))
        if self._lines == 1 and line[:1] == "\ufeff":
            log.warning("%s begins with a byte-order mark. It stays part of the first line, as in T2T.", self.name)
        return line

    def _decode(self, data: bytes) -> str | bytes:
        try:
            return data if "b" in self.mode else data.decode()
        except UnicodeDecodeError as error:
            line = max(self._lines, 1) + data.count(b"\n", 0, error.start)
            raise DataError(f"{self.name}, line {line}, is not UTF-8. Save the file as UTF-8.") from None

    def readlines(self) -> list[Any]:
        """Read all remaining lines."""
        return list(self)

    def __iter__(self) -> GFile:
        return self

    def __next__(self) -> Any:
        if line := self.readline():
            return line
        raise StopIteration

    def write(self, file_content: str | bytes) -> None:
        """Write text or bytes."""
        self._file.write(file_content.encode() if isinstance(file_content, str) else file_content)

    def size(self) -> int:
        """Return the file's size in bytes."""
        return Stat(self.name).length

    def __getattr__(self, name: str) -> Any:
        if name not in ("close", "flush", "seek", "seekable", "tell"):
            raise AttributeError(f"A GFile has no {name}.")
        return getattr(self._file, name)

    def __enter__(self) -> GFile:
        return self

    def __exit__(self, *exception: object) -> None:
        self._file.close()


def lines(path: storage.Location) -> Iterator[str]:
    """Yield the lines of a text file, and close it afterwards."""
    with GFile(path) as file:
        yield from file


class FileStatistics(NamedTuple):
    """The result of `Stat`."""

    length: int
    mtime_nsec: int
    is_directory: bool


def Stat(path: storage.Location) -> FileStatistics:
    """Return a file's size and modification time."""
    if storage.is_remote(location := storage.normalize(path)):
        system = storage.filesystem(location)
        return FileStatistics(system.size(location), int(system.modified(location).timestamp() * 1e9), False)
    found = os.stat(location)
    return FileStatistics(found.st_size, found.st_mtime_ns, os.path.isdir(location))


def Exists(path: storage.Location) -> bool:
    """Return whether a file or folder exists."""
    return bool(os.fspath(path)) and storage.exists(storage.normalize(path))


def IsDirectory(path: storage.Location) -> bool:
    """Return whether the path is a folder."""
    if storage.is_remote(location := storage.normalize(path)):
        return bool(storage.filesystem(location).isdir(location))
    return os.path.isdir(location)


def MakeDirs(path: storage.Location) -> None:
    """Create a folder and its parents, if they are missing."""
    if not storage.is_remote(location := storage.normalize(path)):  # Object stores have no folders.
        os.makedirs(location, exist_ok=True)


def Glob(pattern: Any) -> list[str]:
    """Return the paths that match one or more patterns, sorted so that the order is the same on any file system."""
    if not isinstance(pattern, str | os.PathLike):
        return [path for item in pattern for path in Glob(item)]
    if not storage.is_remote(text := os.fspath(pattern)):
        return sorted(glob.glob(text))
    system = storage.filesystem(text)
    return sorted(map(system.unstrip_protocol, system.glob(text)))


def ListDirectory(path: storage.Location) -> list[str]:
    """Return the sorted names in a folder."""
    if not Exists(path):
        raise FileNotFoundError(f"There is no folder {path}.")
    return list(storage.listing(storage.normalize(path)))


def Walk(top: storage.Location, in_order: bool = True) -> Iterator[tuple[str, list[str], list[str]]]:
    """Yield (folder, subfolders, files) for a tree, parents first if `in_order`."""
    if not Exists(top):
        return
    entries = storage.listing(storage.normalize(top))
    folders = [name for name, size in entries.items() if size is None]
    files = [name for name, size in entries.items() if size is not None]
    if in_order:
        yield os.fspath(top), folders, files
    for folder in folders:
        yield from Walk(os.path.join(top, folder), in_order)
    if not in_order:
        yield os.fspath(top), folders, files


def Remove(path: storage.Location) -> None:
    """Delete a file."""
    if not Exists(path):
        raise FileNotFoundError(f"There is no file {path}.")
    storage.delete(storage.normalize(path))


def DeleteRecursively(path: storage.Location) -> None:
    """Delete a file, or a folder and its contents."""
    if not os.fspath(path):  # It would mean the working folder.
        raise FileNotFoundError("Cannot delete an empty path.")
    if IsDirectory(path):
        storage.delete_folder(storage.normalize(path))
    else:
        Remove(path)


def Copy(src: storage.Location, dst: storage.Location, overwrite: bool = False) -> None:
    """Copy a file."""
    storage.copy(storage.normalize(src), _check_target(dst, overwrite))


def Rename(src: storage.Location, dst: storage.Location, overwrite: bool = False) -> None:
    """Move a file or folder."""
    source, target = storage.normalize(src), _check_target(dst, overwrite)
    if storage.is_remote(source):
        storage.move(source, target)
    else:
        shutil.move(source, target)


def _check_target(path: storage.Location, overwrite: bool) -> str:
    if Exists(path) and not overwrite:
        raise FileExistsError(f"{path} already exists. Pass overwrite=True to replace it.")
    return storage.normalize(path)
