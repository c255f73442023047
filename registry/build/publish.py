"""Publishing a staged build. Writing the pending commit is the one step at which the new build replaces the old.

The caller holds the dataset's lock. On an object store that can be lost unawares, so a second rule keeps two builds
apart: every file reaches its name from a staging, and whoever takes the lock over clears the stagings first.
"""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import PurePath

from shardwright.registry import storage
from shardwright.registry._util.hashes import file_sha256
from shardwright.registry.dataset.layout import Commit, Layout
from shardwright.registry.dataset.manifest import Manifest
from shardwright.registry.errors import DataError, Error, join_truncated


def publish(layout: Layout, manifest: Manifest, staged: Mapping[str, str], obsolete: Iterable[str] = ()) -> None:
    """`staged` gives, for each flat name, the file under the work folder that is to take it."""
    paths = {name: list(PurePath(location.removeprefix(layout.work())).parts[1:]) for name, location in staged.items()}
    commit = Commit(manifest, paths, sorted(obsolete))
    _check_lock(layout)
    if gone := sorted(paths.keys() - _waiting(layout, commit)):
        clear_stagings(layout)
        raise Error(
            f"The work files of {join_truncated(gone, 3)} are gone from {layout.work()}. Run the same command again."
        )
    pending = _stage(layout, commit.to_bytes())
    try:
        storage.move(pending, layout.pending)
    finally:
        _check_lock(layout)  # Where it was lost, that is the cause of any other error.
    _carry_out(layout, commit)


def finish_pending(layout: Layout) -> None:
    """Carry out a commit that a crash left, if there is one."""
    if commit := layout.read_pending():
        _carry_out(layout, commit)


def file_hashes(manifest: Manifest) -> dict[str, str]:
    """The SHA-256 of each file that a manifest names."""
    others = {**manifest.vocabularies, **manifest.files}
    return {shard.file: shard.sha256 for shard in manifest.shards} | {f: entry["sha256"] for f, entry in others.items()}


def has_hash(location: str, sha256: str | None) -> bool:
    try:
        return file_sha256(location) == sha256
    except FileNotFoundError:
        return False


def _carry_out(layout: Layout, commit: Commit) -> None:
    """Each step can be done again after a crash."""
    waiting, hashes = _waiting(layout, commit), file_hashes(commit.manifest)
    # A file that has left the staging was moved, or else deleted; then the one of that name is the old build's.
    left = commit.staged.keys() - waiting
    arrived = {name for name in left if has_hash(layout.path(name), hashes.get(name))}
    if lost := sorted(left - arrived):
        _withdraw(layout, commit, arrived)
        raise Error(
            f"A build of {layout.name} lost {join_truncated(lost, 3)} before it was published. "
            "Run the same command again."
        )
    manifest = _stage(layout, commit.manifest.to_bytes())

    def move(name: str) -> None:
        storage.move(layout.work(*commit.staged[name]), layout.path(name))

    try:
        list(storage.for_each(layout.data_dir, move, waiting))
        for name in commit.obsolete:
            _check_lock(layout)
            storage.delete(layout.path(name))
        storage.move(manifest, layout.manifest)
    finally:
        _check_lock(layout)
    storage.delete(layout.pending)
    clear_stagings(layout)


def _stage(layout: Layout, content: bytes) -> str:
    """The lock is checked after the write, so any successor comes later, and deletes this file."""
    storage.write(location := layout.work(os.urandom(8).hex(), "staged"), content)
    _check_lock(layout)
    return location


def _waiting(layout: Layout, commit: Commit) -> list[str]:
    """The flat names whose files are in the staging."""
    folders = {tuple(path[:-1]) for path in commit.staged.values()}
    listings = {folder: storage.listing(layout.work(*folder)) for folder in folders}
    return [name for name, path in commit.staged.items() if path[-1] in listings[tuple(path[:-1])]]


def _withdraw(layout: Layout, commit: Commit, arrived: set[str]) -> None:
    """Give up a commit that cannot be finished. The old build may then lack files, but it has none of the new one's."""
    old: dict[str, str] = {}
    with suppress(FileNotFoundError, DataError):
        old = file_hashes(Manifest.from_bytes(storage.read(layout.manifest), layout.manifest))
    new = file_hashes(commit.manifest)
    _check_lock(layout)
    for name in arrived:
        if old.get(name) != new[name]:
            storage.delete(layout.path(name))
    storage.delete(layout.pending)
    clear_stagings(layout)


def clear_stagings(layout: Layout, keep: str | None = None) -> None:
    """For after `finish_pending`. A commit that is there now came late from an overtaken builder, and goes too."""
    for name, size in storage.listing(layout.work()).items():
        if size is None and layout.work(name) != keep:
            _check_lock(layout)
            storage.delete_folder(layout.work(name))
        elif name.endswith(storage.INCOMPLETE):
            storage.delete(layout.work(name))
    _check_lock(layout)
    storage.delete(layout.pending)


def _check_lock(layout: Layout) -> None:
    if storage.has_lost_lock(layout.work("lock")):
        raise Error(
            f"Another process took over the build of {layout.name} in {layout.data_dir}, since this one was paused or "
            "cut off for over a minute. Run the same command again."
        )
