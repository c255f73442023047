"""A local folder of checked, decompressed shards, which processes share through files alone.

A shard is named after its hash, and appears only once it is whole. The locks are the system's, which frees them when
their holder dies. A download reserves its space as a partial file, and the next process deletes an abandoned one.
"""

from __future__ import annotations

import os
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from shardwright.registry import storage
from shardwright.registry._util.lazy import pa
from shardwright.registry._util.units import MB, format_size, parse_size
from shardwright.registry.dataset.manifest import Shard
from shardwright.registry.dataset.opened import OpenSplit
from shardwright.registry.errors import UsageError
from shardwright.registry.records.compression import DamagedStream, decompressed
from shardwright.registry.records.reader import DamagedRecord

_WHOLE, _PARTIAL = ".cached", ".caching"


@dataclass(frozen=True)
class ShardCache:
    """A cache's folder, and its limit in bytes. Past the limit, the least recently used shards are deleted."""

    folder: str
    limit: int | None

    @classmethod
    def of(cls, folder: storage.Location, size: int | str | None) -> ShardCache:
        """Check a caller's `cache` and `cache_size`."""
        if not isinstance(folder, str | os.PathLike) or storage.is_remote(local := storage.normalize(folder)):
            raise UsageError(f"cache must be a local folder, not {folder!r}.")
        return cls(local, None if size is None else parse_size(size))

    def path(self, shard: Shard, suffix: str = _WHOLE) -> str:
        """Return where a shard is kept."""
        return os.path.join(self.folder, bytes.fromhex(shard.sha256).hex() + suffix)

    def open(self, split: OpenSplit, shard: Shard) -> Any:
        """Open the copy of a shard as an Arrow file, fetching it if need be. Deleting it then does no harm."""
        path = self.path(shard)
        with suppress(FileNotFoundError):
            return _open_and_touch(path)
        with storage.locked(self._lock_of(path), f"caching {shard.file}"):
            with suppress(FileNotFoundError):
                return _open_and_touch(path)
            partial = self.path(shard, _PARTIAL)
            try:
                self._download(split, shard, partial)
                with storage.locked(self._lock_of("space"), "making room in the cache"):
                    os.replace(partial, path)
                    self._evict(keep=path)
                    return _open_and_touch(path)
            finally:
                storage.delete(partial)

    def _download(self, split: OpenSplit, shard: Shard, partial: str) -> None:
        raw, reserved = split.hashed_blocks(shard), 0
        with open(partial, "wb") as file:
            try:
                for block in decompressed(raw, MB):
                    # The size of a compressed shard's records is not known in advance, so its reservation grows.
                    if (needed := max(file.tell() + len(block), shard.size)) > reserved:
                        self._check_fits(shard, needed)
                        reserved = max(needed, min(reserved + reserved // 8, self.limit or 0))
                        with storage.locked(self._lock_of("space"), "making room in the cache"):
                            file.truncate(reserved)
                            self._evict(keep=partial)
                    file.write(block)
            except DamagedStream as error:
                raise DamagedRecord(split.layout.path(shard.file), file.tell(), str(error)) from None
            file.truncate()

    def _check_fits(self, shard: Shard, size: int) -> None:
        if self.limit is not None and size > self.limit:
            raise UsageError(
                f"{shard.file} needs at least {format_size(size)}, and cache_size is {format_size(self.limit)}. "
                "Raise cache_size, or build smaller shards."
            )

    def _evict(self, keep: str) -> None:
        """Delete abandoned downloads, then old shards until the rest fits. The caller holds the lock on the space."""
        used, shards = 0, []
        with os.scandir(self.folder) as entries:
            for entry in entries:
                with suppress(FileNotFoundError):
                    if entry.name.endswith(_PARTIAL) and entry.path != keep:
                        with storage.locked_if_free(self._lock_of(entry.path)) as is_abandoned:
                            if is_abandoned:
                                os.remove(entry.path)
                                continue
                    if entry.name.endswith((_WHOLE, _PARTIAL)):
                        used += (status := entry.stat()).st_size
                        if entry.name.endswith(_WHOLE) and entry.path != keep:
                            shards.append((status.st_mtime_ns, status.st_size, entry.path))
        for _, size, path in sorted(shards):
            if self.limit is None or used <= self.limit:
                break
            with suppress(PermissionError):  # Windows cannot delete a file that is being read.
                storage.delete(path)
                used -= size

    def _lock_of(self, path: str) -> str:
        return os.path.join(self.folder, "locks", os.path.basename(path).partition(".")[0])


def _open_and_touch(path: str) -> Any:
    with suppress(PermissionError):  # It may be another user's.
        os.utime(path)
    return pa.OSFile(path)
