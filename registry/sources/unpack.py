"""Unpacked copies of archives under tmp_dir. Each is made once, under a lock, and appears atomically."""

import os
import shutil
from collections.abc import Callable, Iterable
from typing import BinaryIO

from shardwright.registry import storage
from shardwright.registry._util.progress import progress
from shardwright.registry.errors import DataError, Error
from shardwright.registry.sources.compression import open_decompressed
from shardwright.registry.sources.source import is_inside
from shardwright.registry.sources.streams import BLOCK


def unpack_path(tmp_dir: str, sha256: str) -> str:
    """Return the path at which the file with this hash is unpacked."""
    return os.path.join(tmp_dir, ".shardwright", "unpacked", sha256[:32])


def decompress_once(location: str, target: str) -> None:
    """Decompress a file to `target`, unless that exists."""

    def make(temporary: str, advance: Callable[[int], None]) -> None:
        with open_decompressed(location) as file:
            _copy(file, temporary, advance, durable=True)

    _once(location, target, lambda: os.path.exists(target), make)


def unpack_once(origin: str, target: str, members: Callable[[], Iterable[tuple[str, BinaryIO]]], max_size: int) -> None:
    """Write the members under `target`, unless they are there. No links are written, so none can lead outside."""
    listing = target + ".members"

    def make(temporary: str, advance: Callable[[int], None]) -> None:
        os.mkdir(temporary)
        sizes: dict[str, int] = {}
        room = max_size
        for name, file in members():
            if not is_inside(name):
                raise DataError(f"{origin} has the member {name!r}, which would land outside its folder.")
            path = os.path.join(temporary, name)
            if name not in sizes and os.path.exists(path):
                raise DataError(f"{origin} has two members that would both be unpacked as {name}. Read it in place.")
            os.makedirs(os.path.dirname(path), exist_ok=True)
            sizes[name] = _copy(file, path, advance)
            if (room := room - sizes[name]) < 0:  # Links can repeat one member without end.
                raise DataError(f"{origin} looks like an archive bomb. SHARDWRIGHT_MAX_EXPANSION=0 lifts the limit.")
        storage.write(listing, b"".join(b"%d %s\0" % (size, os.fsencode(name)) for name, size in sizes.items()))

    def is_whole() -> bool:  # Cleaners of temporary folders remove single files.
        try:
            listed = (line.split(b" ", 1) for line in storage.read(listing).split(b"\0")[:-1])
            sizes_hold = all(os.path.getsize(os.path.join(target, os.fsdecode(n))) == int(size) for size, n in listed)
        except OSError:
            return False
        return sizes_hold and os.path.isdir(target)

    _once(origin, target, is_whole, make)


def _once(
    origin: str, target: str, done: Callable[[], bool], make: Callable[[str, Callable[[int], None]], None]
) -> None:
    if done():
        return
    with storage.locked(target + ".lock", f"unpacking {origin}"):
        if done():
            return
        temporary = target + storage.INCOMPLETE
        try:
            _remove(temporary)
            with progress(f"Unpacking {storage.basename(origin)}", unit="bytes") as advance:
                make(temporary, advance)
            _remove(target)
            os.replace(temporary, target)
        except OSError as error:
            raise Error(
                f"Cannot unpack {origin}: {error}. Free some space there, or choose another --tmp-dir."
            ) from error
        finally:
            _remove(temporary)


def _copy(file: BinaryIO, path: str, advance: Callable[[int], None], durable: bool = False) -> int:
    with open(path, "wb") as copy:
        while block := file.read(BLOCK):
            advance(copy.write(block))
        if durable:
            copy.flush()
            os.fsync(copy.fileno())
        return copy.tell()


def _remove(path: str) -> None:
    if os.path.isdir(path):
        shutil.rmtree(path)
    else:
        storage.delete(path)
