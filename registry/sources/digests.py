"""Hashes of source files, cached for as long as a file's size and timestamps stay the same."""

import hashlib
import json
import os
import stat
import time
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from shardwright.registry import storage
from shardwright.registry._util import hashes
from shardwright.registry._util.progress import progress
from shardwright.registry._util.units import MB
from shardwright.registry.errors import DownloadError
from shardwright.registry.storage import remote

_SECOND = 10**9
# A file can change again without its times changing for one tick of the file system's clock.
_TICK, _COARSE_TICK = _SECOND // 40, 2 * _SECOND


class Digest(NamedTuple):
    """A file's size, and its hex digests by algorithm."""

    size: int
    hashes: dict[str, str]


class _Stamp(NamedTuple):
    size: int
    version: str | None  # None where a change could not be noticed.
    settles: int = 0  # From this time on, any change alters the version.


def compute(location: str, algorithms: Iterable[str], advance: Callable[[int], None] = lambda amount: None) -> Digest:
    """Compute a file's size, SHA-256 and any other hashes in one pass."""
    running = {name: hashlib.new(name, usedforsecurity=False) for name in ("sha256", *algorithms)}
    size = 0
    with storage.open_read(location) as file:
        while block := file.read(MB):
            for state in running.values():
                state.update(block)
            size += len(block)
            advance(len(block))
    return Digest(size, {name: state.hexdigest() for name, state in running.items()})


class DigestCache:
    """Caches the digests of one source's files under tmp_dir. Without write access it still works, more slowly."""

    def __init__(self, tmp_dir: str, key: Sequence[str]) -> None:
        self._path = os.path.join(tmp_dir, ".shardwright", "hashes", hashes.sha256(json.dumps(key).encode())[:32])

    def digests(self, locations: Sequence[str], algorithms: Iterable[str], rehash: bool) -> list[Digest]:
        """Return each file's digest, hashing only files that changed, or all of them with `rehash`."""
        needed = {"sha256", *algorithms}
        known = {} if rehash else self._load()
        stamps = _stamps(locations)
        entries = {
            location: entry
            for location, stamp in stamps.items()
            if (entry := known.get(location)) and entry[0] == stamp.version and needed <= entry[1].keys()
        }
        if stale := {location: stamp for location, stamp in stamps.items() if location not in entries}:
            started = _settle(stale.values())
            with progress("Hashing", sum(stamp.size for stamp in stale.values()), "bytes") as advance:
                for location, stamp in stale.items():
                    digest = compute(location, needed, advance)
                    stamps[location] = stamp._replace(size=digest.size)
                    entries[location] = [stamp.version if stamp.settles <= started else None, digest.hashes]
            self._save({location: entry for location, entry in entries.items() if entry[0]})
        return [Digest(stamps[location].size, entries[location][1]) for location in locations]

    def remember(self, location: str, digest: Digest) -> None:
        """Cache the digest of a file that was just verified and moved into place."""
        stamp = _stamp(location)
        if stamp.settles <= _settle([stamp]):
            self._save({location: [stamp.version, digest.hashes]})

    def _load(self) -> dict[str, Any]:
        try:
            entries = json.loads(storage.read(self._path))
        except (OSError, ValueError):
            return {}
        return entries if isinstance(entries, dict) else {}

    def _save(self, entries: dict[str, Any]) -> None:
        with suppress(OSError):
            storage.write(self._path, json.dumps(entries).encode(), durable=False)


def hash_versions(locations: Sequence[str]) -> str:
    """Hash the files' timestamps or versions, which any write changes, even one that restores their content."""
    return hashes.json_sha256([stamp.version for stamp in _stamps(locations).values()] if locations else [])


def _stamps(locations: Sequence[str]) -> dict[str, _Stamp]:
    if not storage.is_remote(locations[0]):
        return {location: _stamp(location) for location in locations}
    from concurrent.futures import ThreadPoolExecutor

    with ThreadPoolExecutor(16) as pool:  # Each is a request.
        answers = pool.map(remote.size_and_version, locations)
        return {location: _Stamp(*answer) for location, answer in zip(locations, answers, strict=True)}


def _stamp(location: str) -> _Stamp:
    status = os.stat(location)
    if not stat.S_ISREG(status.st_mode):
        raise DownloadError(f"{location} is not a regular file. A source is read more than once, so save it to one.")
    changed = status.st_ctime_ns if os.name != "nt" else status.st_mtime_ns  # On Windows, ctime is the creation.
    version = f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns} {status.st_ino}"
    return _Stamp(status.st_size, version, changed + (_TICK if changed % _SECOND else _COARSE_TICK))


def _settle(stamps: Iterable[_Stamp]) -> int:
    """Wait for the file system's clock to tick past any fresh writes, if that is quick, and return the time."""
    wait = max(stamp.settles for stamp in stamps) - time.time_ns()
    if 0 < wait <= _TICK:
        time.sleep(wait / _SECOND + 0.001)
    return time.time_ns()
