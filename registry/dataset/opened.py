"""Reading the files of the build that was opened, while a rebuild may replace them under the same names.

A build is committed before any of its files moves into place. So whatever was read from a file is good if, after the
read, the newest commit is still one that has these shards. Checking that costs a look at two files, and no lock.
"""

from __future__ import annotations

import hashlib
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from typing import NamedTuple, TypeVar

from shardwright.registry import storage
from shardwright.registry._util.units import MB
from shardwright.registry.dataset.layout import Layout
from shardwright.registry.dataset.manifest import Manifest, Shard
from shardwright.registry.errors import DataError
from shardwright.registry.records.reader import WrongFile, explain_unreadable, file_blocks

T = TypeVar("T")
_REQUEST_SIZE = 8 * MB


class BuildReplaced(WrongFile):
    """The build that was opened is gone. Unlike damage, this is never skipped."""


class _Seen(NamedTuple):
    """The newest commit, at the last look."""

    versions: tuple[object, object]  # Of the pending commit and the manifest.
    staged: dict[str, list[str]]


class OpenSplit:
    """One split of an opened build. It is unaffected by a rebuild that keeps its shards."""

    def __init__(self, layout: Layout, manifest: Manifest, split: str) -> None:
        self.layout, self.manifest, self.name = layout, manifest, split
        self.shards = manifest.splits[split].shards
        self._commit_files = layout.pending, layout.manifest
        self._seen: _Seen | None = None

    def read(self, file: str, action: Callable[[str], T]) -> T:
        """Return `action(location)` for a file of this split, or raise BuildReplaced. The action may be repeated."""
        return self.confirmed(lambda: self.at(file, action))

    def confirmed(self, action: Callable[[], T]) -> T:
        """Return the result of a call to `action` during which no commit was made. It reads its files with `at`."""
        seen = self._seen or self._look()
        while True:
            try:
                result = action()
            except (OSError, DataError):
                if self._versions() == seen.versions:
                    raise
            else:
                if self._versions() == seen.versions:
                    return result
            seen = self._look()

    def at(self, file: str, action: Callable[[str], T]) -> T:
        """Return `action(location)`, wherever the file is: still in staging, or in the data folder."""
        if self._seen and file in self._seen.staged:
            with suppress(FileNotFoundError):
                return action(self.layout.work(*self._seen.staged[file]))
        return action(self.layout.path(file))

    def blocks(self, shard: Shard, start: int = 0, size: int = MB, keep_open: bool = True) -> Iterator[bytes]:
        """Yield a shard's bytes from `start` on. Without `keep_open`, nothing but one block is held in between."""
        location = self.layout.path(shard.file)
        with explain_unreadable(location):
            if keep_open and not storage.is_remote(location):  # An open file stays the same, whatever takes its name.
                file = self.read(shard.file, storage.open_read)
                file.seek(start)
                yield from file_blocks(file, size)
                return
            step = _REQUEST_SIZE if keep_open else size
            while True:
                content = self.read(shard.file, partial(storage.read, start=start, stop=start + step))
                yield from (content[at : at + size] for at in range(0, len(content), size))
                if len(content) < step:
                    return
                start += step

    def hashed_blocks(self, shard: Shard) -> Iterator[bytes]:
        """Yield all of a shard's bytes, and then raise DataError unless they have the manifest's hash."""
        digest = hashlib.sha256()
        for block in self.blocks(shard):
            digest.update(block)
            yield block
        if digest.hexdigest() != shard.sha256:
            raise WrongFile(
                f"{self.layout.path(shard.file)} does not have the manifest's SHA-256. Copy it again, or rebuild it; "
                "`shardwright verify` says what is wrong with it."
            )

    def check(self) -> None:
        """Raise BuildReplaced if the build is gone."""
        self.confirmed(lambda: None)

    @property
    def is_pending(self) -> bool:
        """Whether the newest commit is still being published, so that files may move."""
        self.check()
        return bool(self._seen and self._seen.versions[0])

    def _versions(self) -> tuple[object, object]:
        # The pending commit first: it is deleted only after the manifest is replaced, so no commit slips between.
        pending, manifest = self._commit_files
        return storage.version(pending), storage.version(manifest)

    def _look(self) -> _Seen:
        versions, commit = self._versions(), self.layout.read()
        split = commit.manifest.splits.get(self.name) if commit else None
        if commit is None or split is None or split.shards != self.shards:
            raise BuildReplaced(replaced_message(self.layout.name, self.layout.data_dir))
        self._seen = seen = _Seen(versions, commit.staged)
        return seen


def replaced_message(name: str, data_dir: str) -> str:
    """Return what a reader says when its build is gone."""
    return (
        f"The build of {name} in {data_dir} was replaced or removed after it was opened. To read the new one, load it "
        "again. To keep a build through rebuilds, tag it and load it by its tag."
    )
