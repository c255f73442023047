"""Publishing a staged build. Writing the pending commit is the one step at which the new build replaces the old.

The caller holds the dataset's lock. On an object store the lock can be lost without notice, so a second rule keeps two
builds apart: every file reaches its name from a work folder, and whoever takes over the lock clears those first.
"""

from __future__ import annotations

import logging
import os
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import PurePath
from typing import NamedTuple

from shardwright.registry import plugin_loader, storage
from shardwright.registry._util.hashes import file_sha256
from shardwright.registry.dataset import versions
from shardwright.registry.dataset.dataset import Dataset
from shardwright.registry.dataset.layout import Commit, Layout
from shardwright.registry.dataset.manifest import Manifest
from shardwright.registry.errors import DataError, Error, join_truncated

log = logging.getLogger("shardwright")


class Staged(NamedTuple):
    """A finished build that waits in the work folder."""

    manifest: Manifest
    files: Mapping[str, str]  # The location of each new file, by the name that it will have in data_dir.


def publish(layout: Layout, staged: Staged, obsolete: Iterable[str] = ()) -> None:
    """Commit a staged build, move its files into data_dir, and delete `obsolete` and the old build's other files.

    The old build is kept if it is the last of its version. If it is tagged, it has its own folder already.
    """
    with versions.changing_builds(layout):
        _apply(layout, _commit(layout, staged, obsolete))
        versions.repair_kept(layout, staged.manifest)


def finish_pending(layout: Layout) -> None:
    """Apply a commit that a crash left, if there is one."""
    if commit := layout.read_pending():
        with versions.changing_builds(layout):
            _apply(layout, commit)


def notify_plugins(dataset: Dataset, was_current: bool = False) -> None:
    """Call the `after_build` hooks. One that fails is only a warning."""
    _call_hook("after_build", f"{dataset.name} is built", dataset=dataset, was_current=was_current)


def notify_removal(layout: Layout) -> None:
    """Call the `after_remove` hooks. One that fails is only a warning."""
    _call_hook("after_remove", f"A build of {layout.name} is removed", name=layout.name, data_dir=layout.data_dir)


def _call_hook(hook: str, event: str, **arguments: object) -> None:
    for plugin in plugin_loader.installed_plugins():
        try:
            plugin_loader.call(plugin, hook, **arguments)
        except Exception as error:
            log.warning("%s, but the plugin %s failed after it: %s", event, plugin.name, error)


def has_hash(location: str, sha256: str | None) -> bool:
    """Whether a file exists and has that SHA-256."""
    try:
        return file_sha256(location) == sha256
    except FileNotFoundError:
        return False


def _commit(layout: Layout, staged: Staged, obsolete: Iterable[str]) -> Commit:
    """Make the staged build the newest, with one write."""
    paths = {
        name: list(PurePath(location.removeprefix(layout.work())).parts[1:]) for name, location in staged.files.items()
    }
    old = _read_replaced(layout)
    left_over = layout.own_files(old) - staged.manifest.file_hashes().keys() if old else set()
    commit = Commit(staged.manifest, paths, sorted({*obsolete, *left_over}))
    _check_lock(layout)
    if gone := sorted(paths.keys() - _find_waiting(layout, commit)):
        clear_work_dirs(layout)
        raise Error(
            f"The work files of {join_truncated(gone, 3)} are gone from {layout.work()}. Run the same command again."
        )
    if old:
        versions.keep_replaced(layout, old, staged.manifest)
    pending = _write_work_file(layout, commit.to_bytes())
    try:
        storage.move(pending, layout.pending)
    finally:
        _check_lock(layout)  # Where it was lost, that is the cause of any other error.
    return commit


def _read_replaced(layout: Layout) -> Manifest | None:
    """Read the published manifest. A damaged one, which --force replaces, counts as none."""
    with suppress(DataError):
        return layout.read_published()
    return None


def _apply(layout: Layout, commit: Commit) -> None:
    """Move a commit's files into place. Each step can be repeated after a crash."""
    waiting, hashes = _find_waiting(layout, commit), commit.manifest.file_hashes()
    # A file that has left the work folder was moved, or else deleted; then the one of that name is the old build's.
    left = commit.staged.keys() - waiting
    arrived = {name for name in left if has_hash(layout.path(name), hashes.get(name))}
    if lost := sorted(left - arrived):
        _withdraw(layout, commit, arrived)
        raise Error(
            f"A build of {layout.name} lost {join_truncated(lost, 3)} before it was published. "
            "Run the same command again."
        )
    manifest = _write_work_file(layout, commit.manifest.to_bytes())

    def move(name: str) -> None:
        storage.move(layout.work(*commit.staged[name]), layout.path(name))

    try:
        # Shards go last. So while the old build's other files are intact, no shard has another's name.
        shards = {shard.file for shard in commit.manifest.shards}
        for names in ([name for name in waiting if name not in shards], [name for name in waiting if name in shards]):
            list(storage.for_each(layout.data_dir, move, names))
        for name in commit.obsolete:
            _check_lock(layout)
            storage.delete(layout.path(name))
        storage.move(manifest, layout.manifest)
    finally:
        _check_lock(layout)
    clear_work_dirs(layout)  # The commit goes last, so that a crash in here leaves the next build to finish cleaning.
    versions.prune(layout)


def _write_work_file(layout: Layout, content: bytes) -> str:
    """The lock is checked after the write, so any successor comes later, and deletes this file."""
    storage.write(location := layout.work(os.urandom(8).hex(), "staged"), content)
    _check_lock(layout)
    return location


def _find_waiting(layout: Layout, commit: Commit) -> list[str]:
    """List the files of a commit that are still in the work folder."""
    folders = {tuple(path[:-1]) for path in commit.staged.values()}
    listings = {folder: storage.listing(layout.work(*folder)) for folder in folders}
    return [name for name, path in commit.staged.items() if path[-1] in listings[tuple(path[:-1])]]


def _withdraw(layout: Layout, commit: Commit, arrived: set[str]) -> None:
    """Abandon a commit that cannot be finished. The old build may then lack files, but it has none of the new one's."""
    replaced = _read_replaced(layout)
    old = replaced.file_hashes() if replaced else {}
    new = commit.manifest.file_hashes()
    _check_lock(layout)
    for name in arrived:
        if old.get(name) != new[name]:
            storage.delete(layout.path(name))
    storage.delete(layout.pending)
    clear_work_dirs(layout)


def clear_work_dirs(layout: Layout, keep: str | None = None) -> None:
    """Delete the work folders, and any commit: one that was just applied, or a late one from an overtaken builder."""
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
