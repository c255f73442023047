"""Deleting a build: the newest one, a kept one, or one that is both."""

from __future__ import annotations

from contextlib import ExitStack

from shardwright.registry import storage
from shardwright.registry.build.incremental.cache import CACHE_FILE
from shardwright.registry.build.publish import finish_pending, notify_removal
from shardwright.registry.dataset import versions
from shardwright.registry.dataset.layout import Layout
from shardwright.registry.dataset.manifest import Manifest
from shardwright.registry.errors import Error, UsageError, join_truncated


def remove_build(reference: str, data_dir: str, force: bool) -> versions.Build:
    """Delete the build that a reference names, and return it. A tagged or newest one takes `force`."""
    layout = Layout(data_dir, versions.Reference.parse(reference).name)
    build, *others = versions.find_builds(reference, data_dir)
    if others:
        raise UsageError(
            f"{reference} is ambiguous: it matches {join_truncated([build, *others])}. Give the version too, as in "
            f"{layout.name}:{build.manifest.version}@{build.manifest.id}."
        )
    if (build.tags or build.is_newest) and not force:
        state = "tagged" if build.tags else "the newest"
        raise UsageError(f"The build {build} of {layout.name} is {state}. To remove it anyway, pass --force.")
    with ExitStack() as locks:
        if build.is_newest:
            locks.enter_context(storage.locked(layout.work("lock"), f"building {layout.name}"))
            finish_pending(layout)
        locks.enter_context(versions.changing_builds(layout))
        if versions.find_builds(reference, data_dir) != [build]:
            raise Error(f"Another process has changed {reference}, so nothing was removed. See `shardwright builds`.")
        if build.is_newest:
            _delete_newest(layout, build.manifest)
        versions.delete_kept(layout, build.manifest)
    notify_removal(layout)
    return build


def _delete_newest(layout: Layout, manifest: Manifest) -> None:
    """Vocabularies stay, since other datasets may share them."""
    files = [*(shard.file for shard in manifest.shards), *layout.own_files(manifest)]
    list(storage.for_each(layout.data_dir, storage.delete, map(layout.path, files)))
    storage.delete(layout.work(CACHE_FILE))
    storage.delete(layout.manifest)  # Last, or the next build would take what is left for another program's shards.
