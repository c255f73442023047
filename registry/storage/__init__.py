"""Files at local paths or fsspec URLs: ranged reads, atomic writes, listing, and locks."""

import logging
import os
import re
import shutil
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from typing import Any, BinaryIO, TypeVar

from shardwright.registry.errors import Error, UsageError
from shardwright.registry.storage import lease, remote

Location = str | os.PathLike[str]
INCOMPLETE = remote.INCOMPLETE
filesystem = remote.filesystem
T = TypeVar("T")
R = TypeVar("R")

log = logging.getLogger("shardwright")


def is_remote(location: str) -> bool:
    """Return whether a location is a URL."""
    return re.match(r"[A-Za-z][\w+.-]+://", location) is not None


def normalize(location: Location) -> str:
    """Return an absolute local path, or a URL without a final slash. The other functions expect this form."""
    text = os.fspath(location)
    if text.startswith("file://"):
        text = _local_path(text)
    return text.rstrip("/") if is_remote(text) else os.path.abspath(os.path.expanduser(text))


def _local_path(url: str) -> str:
    """`Path.as_uri` escapes a name and puts a slash before a drive letter. fsspec's URLs do neither."""
    from urllib.request import url2pathname

    path = re.sub("^file://(localhost(?=/))?", "", url)
    return path if os.path.exists(path) else url2pathname(path)


def data_dir(given: Location | None = None) -> str:
    """Return the folder for builds: `given`, else `SHARDWRIGHT_DATA_DIR`, else the platform's data folder."""
    return normalize(given or os.environ.get("SHARDWRIGHT_DATA_DIR") or _platform().user_data_dir)


def tmp_dir(given: Location | None = None) -> str:
    """Return the folder for downloads: `given`, else `SHARDWRIGHT_TMP_DIR`, else the platform's cache folder."""
    folder = normalize(given or os.environ.get("SHARDWRIGHT_TMP_DIR") or _platform().user_cache_dir)
    if is_remote(folder):
        raise UsageError(f"tmp_dir must be a local folder, not {folder}. To fetch from a bucket, use --mirror.")
    return folder


def _platform() -> Any:
    import platformdirs

    return platformdirs.PlatformDirs("shardwright", appauthor=False)


def join(folder: str, *names: str) -> str:
    """Join a folder and names into one location."""
    return "/".join([folder, *names]) if is_remote(folder) else os.path.join(folder, *names)


def basename(location: str) -> str:
    """Return the last part of a location."""
    return location.rpartition("/")[2] if is_remote(location) else os.path.basename(location)


def exists(location: str) -> bool:
    """Return whether a file or folder exists."""
    return remote.exists(location) if is_remote(location) else os.path.exists(location)


def is_folder(location: str) -> bool:
    """Return whether a location is a folder."""
    return remote.is_folder(location) if is_remote(location) else os.path.isdir(location)


def size(location: str) -> int:
    """Return a file's size in bytes."""
    return remote.size(location) if is_remote(location) else os.path.getsize(location)


def version(location: str) -> object:
    """Return a value that changes whenever a small file is replaced, or None if there is no such file."""
    try:
        if is_remote(location):
            return remote.size_and_version(location)[1] or read(location)
        status = os.stat(location)
    except (FileNotFoundError, NotADirectoryError):
        return None
    return status.st_ino, status.st_size, status.st_mtime_ns


def sizes(locations: list[str]) -> dict[str, int]:
    """Return the size of each file. One that cannot be found gets 0, and whoever reads it reports the error."""

    def size_or_zero(location: str) -> int:
        try:
            return size(location)
        except OSError:
            return 0

    return dict(zip(locations, for_each(locations[0], size_or_zero, locations), strict=True)) if locations else {}


def listing(folder: str) -> dict[str, int | None]:
    """Return a folder's sorted names, each with its size (None for a folder). A missing folder is empty."""
    found: dict[str, int | None] = {}
    with suppress(FileNotFoundError):
        if is_remote(folder):
            found = remote.listing(folder)
        else:
            with os.scandir(folder) as entries:
                for entry in entries:
                    with suppress(FileNotFoundError):  # Another process may be renaming it.
                        found[entry.name] = None if entry.is_dir() else entry.stat().st_size
    return dict(sorted(found.items()))


def open_read(location: str) -> BinaryIO:
    """Open a seekable binary file for reading."""
    return remote.open_read(location) if is_remote(location) else open(location, "rb")


def read(location: str, start: int = 0, stop: int | None = None) -> bytes:
    """Read the whole file, or the bytes from `start` up to `stop`."""
    if is_remote(location):
        return remote.read(location, start, stop)
    with open(location, "rb") as file:
        file.seek(start)
        return file.read(-1 if stop is None else stop - start)


@contextmanager
def writing(location: str, durable: bool = True) -> Iterator[BinaryIO]:
    """Open a file for atomic writing: it appears at `location` only if the block succeeds.

    `durable` also flushes it to the disk first, so that this holds after a power cut.
    """
    if is_remote(location):
        with remote.writing(location) as upload:
            yield upload
        return
    os.makedirs(os.path.dirname(location) or ".", exist_ok=True)
    temporary = f"{location}.{os.urandom(4).hex()}{INCOMPLETE}"  # Two processes may write one file at once.
    try:
        with open(temporary, "wb") as file:
            yield file
            if durable:
                file.flush()
                os.fsync(file.fileno())
        os.replace(temporary, location)
    finally:
        delete(temporary)


def write(location: str, content: bytes, durable: bool = True) -> None:
    """Write a file atomically. See `writing`."""
    with writing(location, durable) as file:
        file.write(content)


def copy(source: str, target: str) -> None:
    """Copy a file atomically, between any two file systems."""
    with open_read(source) as reader, writing(target) as writer:
        shutil.copyfileobj(reader, writer, 2**22)


def link(source: str, target: str) -> None:
    """Give a file a second name within one file system, atomically, and where possible without a second copy."""
    if is_remote(source):
        if not remote.copy_in_store(source, target):
            copy(source, target)
        return
    os.makedirs(os.path.dirname(target), exist_ok=True)
    temporary = f"{target}.{os.urandom(4).hex()}{INCOMPLETE}"
    try:
        os.link(os.path.realpath(source), temporary)
        os.replace(temporary, target)
    except OSError:  # The file system has no hard links, or the source is on another one.
        copy(source, target)
    finally:
        delete(temporary)


def move(source: str, target: str) -> None:
    """Move a file within one file system. The target appears atomically; an object store then deletes the source."""
    if is_remote(source):
        remote.move(source, target)
    else:
        os.replace(source, target)


def delete(location: str) -> None:
    """Delete a file, if it exists."""
    with suppress(FileNotFoundError):
        if is_remote(location):
            remote.delete(location)
        else:
            os.remove(location)


def delete_folder(folder: str) -> None:
    """Delete a folder and its contents, if it exists."""
    if is_remote(folder):
        remote.delete_folder(folder)
    else:
        shutil.rmtree(folder, ignore_errors=True)


def for_each(folder: str, action: Callable[[T], R], items: Iterable[T], at_once: int = 8) -> Iterator[R]:
    """Map an action over items that concern files in `folder`, in order. On an object store, several run at once."""
    if not (is_remote(folder) and filesystem(folder).async_impl):
        yield from map(action, items)
        return
    from concurrent.futures import ThreadPoolExecutor

    with ThreadPoolExecutor(at_once) as pool:
        yield from pool.map(action, items)


def has_lost_lock(location: str) -> bool:
    """Return whether this thread's lease expired while it held the lock. Local locks are never lost."""
    return lease.is_lost(location)


@contextmanager
def locked_if_free(path: str) -> Iterator[bool]:
    """Hold the local lock at `path` unless it has a holder, and yield whether it was free."""
    import filelock

    lock = filelock.FileLock(path)
    with suppress(filelock.Timeout):
        lock.acquire(timeout=0)
    try:
        yield lock.is_locked
    finally:
        lock.release()


@contextmanager
def locked(location: str, purpose: str, sleep: Callable[[float], None] = time.sleep) -> Iterator[None]:
    """Hold the lock at `location`, waiting for any other holder. It is freed if its holder dies.

    At a URL the lock is a lease. For a local lock, `sleep` is called between attempts, and may raise to give up.
    """
    if is_remote(location):
        with lease.leased(location, purpose):
            yield
        return
    import filelock

    lock = filelock.FileLock(location)
    try:
        os.makedirs(os.path.dirname(location), exist_ok=True)
        try:
            lock.acquire(timeout=0)
        except filelock.Timeout:
            log.info("Waiting for another process that is %s (it holds %s).", purpose, location)
        while not lock.is_locked:
            sleep(0.05)
            with suppress(filelock.Timeout):
                lock.acquire(timeout=0)
    except (OSError, NotImplementedError) as error:
        raise Error(
            f"Cannot lock {location} for {purpose}: {error}. "
            "Make that file and its folder writable, or choose a folder that you can write to."
        ) from error
    try:
        yield
    finally:
        lock.release()
