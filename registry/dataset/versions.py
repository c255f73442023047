"""Ids, tags and versions: finding a build by a name such as web@run42, and keeping builds that a rebuild replaces.

A kept build is a data folder of its own in NAME.builds/. The record beside those folders lists them, oldest first, with
their tags. Three rules make every change safe to interrupt: a folder is in the record before it exists and until it is
gone; its manifest is written last and deleted first; and only a complete folder gets a tag.

On an object store the lock can be lost without notice. So, as in publishing, each file is first written under a
temporary name, and whoever takes the lock deletes those.
"""

from __future__ import annotations

import json
import logging
import os
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

from shardwright.registry import storage
from shardwright.registry._util.hashes import file_sha256
from shardwright.registry.dataset.layout import KEPT_SUFFIX, Commit, Layout, built_names
from shardwright.registry.dataset.manifest import ID_LENGTH, Manifest, is_plain_name
from shardwright.registry.errors import DataError, Error, UsageError, did_you_mean, join_truncated, short_repr

log = logging.getLogger("shardwright")

_RECORD = "tags.json"
_ID_PREFIX = re.compile("[0-9a-fA-F]{6,}")
_Record = dict[str, list[str]]  # The tags of each kept folder, oldest first.


class Reference(NamedTuple):
    """The parts of NAME[:VERSION][@ID_OR_TAG]."""

    name: str
    version: str | None
    id_or_tag: str | None

    @classmethod
    def parse(cls, text: str) -> Reference:
        """Split a reference into its parts."""
        rest, at, id_or_tag = text.partition("@")
        name, colon, version = rest.partition(":")
        return cls(name, version if colon else None, id_or_tag if at else None)


@dataclass(frozen=True)
class Build:
    """One build of a dataset: the newest, a kept one, or both."""

    manifest: Manifest
    data_dir: str  # A folder in which the dataset's plain name opens this build.
    tags: tuple[str, ...] = ()
    is_newest: bool = False

    def __str__(self) -> str:
        version = f"version {self.manifest.version}" if self.manifest.version else ""
        notes = filter(None, [version, "newest" * self.is_newest, *(f"tag {tag}" for tag in self.tags)])
        return f"{self.manifest.id} ({', '.join(notes)})".removesuffix(" ()")


def list_builds(name: str, data_dir: str) -> list[Build]:
    """List a dataset's builds, newest first. So the first of each version is the one that NAME:VERSION opens."""
    layout = Layout(data_dir, name)
    newest = layout.read()  # First, because a build is kept before it is replaced.
    kept = _read_kept(layout, _read_record(layout))
    if newest is None:
        return list(kept.values())
    twin = kept.pop(_folder_name(newest.manifest), None)
    return [Build(newest.manifest, data_dir, twin.tags if twin else (), is_newest=True), *kept.values()]


def names_with_builds(data_dir: str) -> list[str]:
    """List the datasets that have a build in a folder, whether newest or kept."""
    folders = [name for name, size in storage.listing(data_dir).items() if size is None]
    kept = {name.removesuffix(KEPT_SUFFIX) for name in folders if name.endswith(KEPT_SUFFIX)}
    return sorted(kept.union(built_names(data_dir)))


def find_builds(text: str, data_dir: str) -> list[Build]:
    """Find the builds that a reference matches, newest first. Only versions with equal bytes share an id."""
    name, version, id_or_tag = Reference.parse(text)
    try:
        builds = list_builds(name, data_dir)
    except DataError:  # Damage to the newest build must not put a tagged one out of reach.
        builds = list(_read_kept(layout := Layout(data_dir, name), _read_record(layout)).values())
        if id_or_tag is None or not any(_is_named(build, id_or_tag) for build in builds):
            raise
    if not builds:
        hint = did_you_mean(name, names_with_builds(data_dir))
        raise UsageError(f"There is no build of {name!r} in {data_dir}.{hint} Build it, or name another data folder.")
    if id_or_tag is None:
        found = [build for build in builds if build.is_newest or version is not None]
    else:
        found = [build for build in builds if _is_named(build, id_or_tag)]
    found = [build for build in found if version in (None, build.manifest.version)]
    if not found:
        hint = did_you_mean(id_or_tag or "", [tag for build in builds for tag in build.tags])
        listed = join_truncated(builds, 20)
        raise UsageError(f"There is no build {short_repr(text, 250)} in {data_dir}.{hint} {name} has {listed}.")
    if id_or_tag is None:
        return found[:1]
    if len({build.manifest.id for build in found}) > 1:
        raise UsageError(f"{text} is ambiguous: it matches {join_truncated(found, 20)}. Give more of the id.")
    return found


def open_build(text: str, data_dir: str) -> tuple[Layout, Commit | None]:
    """Find and read the build that a name refers to. The commit is None for a plain name that has no build."""
    name, version, id_or_tag = Reference.parse(text)
    if version is None and id_or_tag is None:
        return (layout := Layout(data_dir, name)), layout.read()
    build = find_builds(text, data_dir)[0]
    layout = Layout(build.data_dir, name)
    if build.tags and id_or_tag is not None:  # No rebuild disturbs a reader of the kept folder.
        layout = _kept_layout(Layout(data_dir, name), build.manifest)
    commit = layout.read()
    if commit is None or _folder_name(commit.manifest) != _folder_name(build.manifest):
        raise Error(f"{text} in {data_dir} was replaced while it was being opened. Try again.")
    return layout, commit


def add_tag(layout: Layout, manifest: Manifest, tag: str, force: bool = False) -> str:
    """Keep a build under a tag, and return its folder. `layout` is where it was opened. `force` moves the tag."""
    _check_tag(tag)
    layout, folder = _home_of(layout, manifest), _folder_name(manifest)
    with changing_builds(layout):
        record = _read_record(layout)
        holder = next((other for other, tags in record.items() if tag in tags), folder)
        if holder != folder and not force:
            raise UsageError(
                f"{layout.name}@{tag} is already the build {holder[-ID_LENGTH:]}. Choose another tag, or move it with "
                "--force, which removes that build unless it has another tag or is the last of its version."
            )
        newest = layout.read()
        if newest and _folder_name(newest.manifest) == folder:
            # The software that wrote adopted shards may write them again in place, through a hard link too.
            if damaged := _keep(layout, newest, link=not manifest.adopted):
                raise DataError(f"Cannot tag {layout.name}: {damaged}. Restore the files, or build it again.")
        elif not _kept_layout(layout, manifest).read_published():
            raise Error(f"Cannot tag {layout.name}@{manifest.id}: it was replaced or removed after it was opened.")
        record = _without_tag(_read_record(layout), tag)
        _write_record(layout, record | {folder: sorted([*record.get(folder, []), tag])})
        prune(layout)
    return layout.kept(folder)


def delete_tag(layout: Layout, tag: str, force: bool = False) -> None:
    """Delete a tag. It takes `force` if the tag is all that keeps its build."""
    _check_tag(tag)
    find_builds(reference := f"{layout.name}@{tag}", layout.data_dir)  # The lock would create a mistyped folder.
    with changing_builds(layout):
        build = find_builds(reference, layout.data_dir)[0]
        is_wanted = len(build.tags) > 1 or build in _last_of_versions(list_builds(layout.name, layout.data_dir))
        if not (is_wanted or force):
            raise UsageError(f"Only that tag keeps the build {build} of {layout.name}. --force removes both.")
        _write_record(layout, _without_tag(_read_record(layout), tag))
        prune(layout)


def keep_replaced(layout: Layout, old: Manifest, new: Manifest) -> None:
    """Keep the published build if `new` is about to end its version. The caller is in `changing_builds`."""
    if old.version in ("", new.version) or not any(storage.exists(layout.path(shard.file)) for shard in old.shards):
        return
    if damaged := _keep(layout, Commit(old, {}, []), even_if_damaged=True):
        log.warning("%s:%s is kept, but incomplete: %s.", layout.name, old.version, damaged)
    else:
        log.info("Keeping the previous build as %s:%s.", layout.name, old.version)


def repair_kept(layout: Layout, new: Manifest) -> None:
    """Repair the kept folder of a build that was just made again. Linked shards share any damage to the old ones."""
    if storage.exists(_kept_layout(layout, new).manifest):
        _keep(layout, Commit(new, {}, []), link=not new.adopted, hash_shards=True)


def prune(layout: Layout) -> None:
    """Delete the kept folders that are neither tagged nor the last of a version. The caller is in `changing_builds`."""
    untagged = [folder for folder, tags in _read_record(layout).items() if not tags]
    if not untagged or storage.exists(layout.pending):  # A pending build may yet be withdrawn.
        return
    builds = list_builds(layout.name, layout.data_dir)
    wanted = {build.data_dir for build in _last_of_versions(builds)}
    unwanted = {build.data_dir for build in builds} - wanted
    unwanted |= {layout.kept(_folder_name(build.manifest)) for build in builds if build.is_newest}
    for folder in untagged:
        if layout.kept(folder) in unwanted or not storage.exists(Layout(layout.kept(folder), layout.name).manifest):
            _delete_folder(layout, folder)


def delete_kept(layout: Layout, manifest: Manifest) -> None:
    """Delete a build's kept folder and its tags, if it has any. The caller is in `changing_builds`."""
    if storage.exists(_kept_layout(layout, manifest).manifest):
        _write_record(layout, _read_record(layout) | {_folder_name(manifest): []})
        _delete_folder(layout, _folder_name(manifest))


@contextmanager
def changing_builds(layout: Layout) -> Iterator[None]:
    """Hold the lock on which builds exist. A build takes it only to publish, so tagging need not wait for one."""
    with storage.locked(_lock(layout), f"publishing, tagging or removing a build of {layout.name}"):
        _read_record(layout)  # If it is damaged, fail before anything changes.
        for name in _list_kept(layout):
            if name.endswith(storage.INCOMPLETE):
                storage.delete(layout.kept(name))
        yield


def _lock(layout: Layout) -> str:
    return storage.join(layout.work() + "@builds", "lock")  # No dataset's name has an @.


def _check_lock(layout: Layout) -> None:
    if storage.has_lost_lock(_lock(layout)):
        raise Error(
            f"Another process took over the builds of {layout.name} in {layout.data_dir}, since this one was paused "
            "or cut off for over a minute. Run the same command again."
        )


def _check_tag(tag: str) -> None:
    if not isinstance(tag, str) or not re.fullmatch(r"\w[\w.+-]{0,99}", tag):
        raise UsageError(
            f"{short_repr(tag)} cannot be a tag. Use a string of up to 100 letters, digits, _, ., + and -, "
            "such as 'run42'."
        )
    if _ID_PREFIX.fullmatch(tag):
        raise UsageError(f"{tag!r} cannot be a tag, because it looks like an id. Try 'run-{tag}'.")


def _is_named(build: Build, id_or_tag: str) -> bool:
    if _ID_PREFIX.fullmatch(id_or_tag):
        return build.manifest.id.startswith(id_or_tag.lower())
    return id_or_tag in build.tags


def _folder_name(manifest: Manifest) -> str:
    """The id alone would not do: two versions may have the same bytes."""
    version = re.sub(r"[^\w.+-]", "_", manifest.version, flags=re.ASCII)[:60]
    return f"{version}-{manifest.id}" if version else manifest.id


def _kept_layout(layout: Layout, manifest: Manifest) -> Layout:
    return Layout(layout.kept(_folder_name(manifest)), layout.name)


def _home_of(layout: Layout, manifest: Manifest) -> Layout:
    """Return the layout of the data folder that a kept build belongs to. Any other layout is its own home."""
    home = Layout(layout.data_dir[: -len(f"/{layout.name}{KEPT_SUFFIX}/{_folder_name(manifest)}")], layout.name)
    return home if _kept_layout(home, manifest) == layout else layout


def _last_of_versions(builds: list[Build]) -> list[Build]:
    last = {build.manifest.version: build for build in reversed(builds)}
    return [build for version, build in last.items() if version or build.is_newest]


def _keep(
    layout: Layout, newest: Commit, *, link: bool = True, even_if_damaged: bool = False, hash_shards: bool = False
) -> str:
    """Make or complete the kept folder of the newest build, and describe the files that it still lacks, if any."""
    kept, folder = _kept_layout(layout, newest.manifest), _folder_name(newest.manifest)
    existing = None
    with suppress(DataError):  # A damaged manifest is written again.
        existing = kept.read_published()
    manifest, available = existing or newest.manifest, newest.manifest.file_hashes()
    hashes, shards = manifest.file_hashes(), {shard.file for shard in manifest.shards}
    needed = kept.damaged_files(manifest, hash_shards=hash_shards)
    damaged = layout.damaged_files(newest.manifest, lambda file: layout.locate(newest, file))
    lacking = [f"{file} {damaged[file]}" for file in needed if file in damaged]
    if lacking and not even_if_damaged:
        return join_truncated(lacking, 3)
    record = _read_record(layout)
    tags = record.pop(folder, [])
    _write_record(layout, record | {folder: tags})

    def bring(file: str, target: str) -> None:
        source = layout.locate(newest, file)
        if link and file in shards:
            storage.link(source, target)
            return
        storage.copy(source, target)  # Not a link, since people edit vocabularies in place.
        if file_sha256(target) != hashes[file]:
            storage.delete(target)
            raise DataError(f"{source} has changed since the build, so it cannot be kept. Restore it, or rebuild.")

    usable = [file for file in needed if file not in damaged and available.get(file) == hashes[file]]
    if not storage.is_remote(kept.data_dir):
        os.makedirs(kept.data_dir, exist_ok=True)
    _place(layout, {kept.path(file): partial(bring, file) for file in usable})
    if not existing:
        _place(layout, {kept.manifest: partial(storage.write, content=manifest.to_bytes())})
    return join_truncated(lacking, 3)


def _place(layout: Layout, writers: dict[str, Callable[[str], None]]) -> None:
    """Write each location with its function. What was read before the lock was lost is never put in place."""
    temporary = {target: layout.kept(os.urandom(8).hex() + storage.INCOMPLETE) for target in writers}
    list(storage.for_each(layout.data_dir, lambda target: writers[target](temporary[target]), writers))
    _check_lock(layout)
    try:
        list(storage.for_each(layout.data_dir, lambda target: storage.move(temporary[target], target), writers))
    finally:
        _check_lock(layout)  # Where it was lost, that is the cause of any other error.


def _delete_folder(layout: Layout, folder: str) -> None:
    _check_lock(layout)
    storage.delete(Layout(layout.kept(folder), layout.name).manifest)
    storage.delete_folder(layout.kept(folder))
    _write_record(layout, {other: tags for other, tags in _read_record(layout).items() if other != folder})


def _list_kept(layout: Layout) -> dict[str, int | None]:
    with suppress(NotADirectoryError):  # A user's file of that name matters only once a build must be kept.
        return storage.listing(layout.kept())
    return {}


def _read_kept(layout: Layout, record: _Record) -> dict[str, Build]:
    """Read the complete folders, newest first. One that the record has lost still opens, and is never pruned."""
    unlisted = [name for name, size in _list_kept(layout).items() if size is None and name not in record]
    found = {}
    for folder in [*reversed(record), *unlisted]:
        try:
            manifest = Layout(layout.kept(folder), layout.name).read_published()
        except DataError as error:  # It must not put the other builds out of reach.
            log.warning("Ignoring a kept build. %s", error)
            continue
        if manifest and _folder_name(manifest) == folder:
            found[folder] = Build(manifest, layout.kept(folder), tuple(record.get(folder, ())))
    return found


def _without_tag(record: _Record, tag: str) -> _Record:
    return {folder: [other for other in tags if other != tag] for folder, tags in record.items()}


def _read_record(layout: Layout) -> _Record:
    try:
        record = {entry["folder"]: entry["tags"] for entry in json.loads(storage.read(layout.kept(_RECORD)))["builds"]}
        for folder, tags in record.items():
            if not (is_plain_name(folder) and isinstance(tags, list) and all(isinstance(tag, str) for tag in tags)):
                raise ValueError(f"the entry for {folder!r} is not valid")
    except (FileNotFoundError, NotADirectoryError):
        return {}
    except (ValueError, LookupError, TypeError) as error:
        raise DataError(
            f"{layout.kept(_RECORD)} is damaged ({error}). Restore it, or delete it: the builds stay, but lose their "
            "tags."
        ) from None
    return record


def _write_record(layout: Layout, record: _Record) -> None:
    builds = [{"folder": folder, "tags": tags} for folder, tags in record.items()]
    content = (json.dumps({"builds": builds}, indent=1) + "\n").encode()
    _place(layout, {layout.kept(_RECORD): partial(storage.write, content=content)})
