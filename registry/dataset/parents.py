"""The builds that a build is made from, and its line of descent."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any, NamedTuple

from shardwright.registry import storage
from shardwright.registry.dataset.dataset import Dataset
from shardwright.registry.dataset.layout import Layout
from shardwright.registry.dataset.manifest import FILTER_SOURCE, Manifest, ParentEntry
from shardwright.registry.dataset.versions import Reference
from shardwright.registry.errors import DataError, Error, UsageError, no_such
from shardwright.registry.sources import Source


class Parent:
    """What a `Source(dataset=...)` of the build at `child` names now.

    A parent that is named by id or tag may be gone, while its child stays current. Its `entry` is then the child's.
    """

    def __init__(self, key: str, source: Source, child: Layout) -> None:
        self.reference = str(source.dataset)
        self.data_dir = storage.normalize(source.data_dir) if source.data_dir else child.data_dir
        self.dataset: Dataset | None = None
        self.entry: ParentEntry | None = None
        try:
            self.dataset = Dataset(self.reference, self.data_dir)
        except UsageError as error:
            self._missing = f"{child.name} is made from {self.reference}. {error}"
            with suppress(DataError):
                commit = child.read() if is_pinned(self.reference) else None
                recorded = commit.manifest.parents.get(key) if commit else None
                self.entry = recorded if recorded and recorded["dataset"] == self.reference else None
        else:
            self.entry = _describe(self.reference, self.dataset.manifest, self.data_dir != child.data_dir)

    def require(self) -> Dataset:
        """Return the build, or raise UsageError if there is none."""
        if self.dataset is None:
            raise UsageError(self._missing)
        return self.dataset


class ParentDatasets(Mapping[str, Dataset]):
    """A build's parents, by their names in `sources`. A worker opens each again, and checks its id."""

    def __init__(self, parents: Mapping[str, Parent]) -> None:
        self._keys = list(parents)
        self._opened = {key: parent.dataset for key, parent in parents.items() if parent.dataset}
        self._places = {key: (data.name, data.data_dir, data.id) for key, data in self._opened.items()}
        self._missing = {key: parent for key, parent in parents.items() if parent.dataset is None}

    def __getitem__(self, key: str) -> Dataset:
        if key in self._missing:
            return self._missing[key].require()
        if key not in self._places:
            raise no_such("The problem", "Source(dataset=...)", key, self._keys)
        if key not in self._opened:
            name, data_dir, expected = self._places[key]
            if (data := Dataset(name, data_dir)).id != expected:
                raise Error(f"{name} was built again while a dataset was being made from it. Run the build again.")
            self._opened[key] = data
        return self._opened[key]

    def __contains__(self, key: object) -> bool:
        return key in self._keys

    def __iter__(self) -> Iterator[str]:
        return iter(self._keys)

    def __len__(self) -> int:
        return len(self._keys)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_opened": {}}


class Ancestor(NamedTuple):
    """One build in a line of descent."""

    depth: int  # 0 for a parent, or for a dataset that a filter read.
    dataset: str  # As its child named it.
    id: str  # When its child was built.
    child: str
    state: str  # "unchanged", "changed", "gone" or "in another folder".
    is_followed: bool  # Whether a change to it makes the first build of the line stale.
    filtered: str | None  # The build that was filtered against it or its descendant, and not made from it.


def is_pinned(reference: str) -> bool:
    """Whether a name has an id or a tag."""
    return Reference.parse(reference).id_or_tag is not None


def list_ancestors(manifest: Manifest, data_dir: str) -> list[Ancestor]:
    """List a build's parents, each followed by its own ancestors."""
    return list(_walk(manifest.name, manifest.parents, data_dir, 0, True, None))


def explain_changed_ancestors(manifest: Manifest, data_dir: str) -> list[str]:
    """Say which of a build's ancestors have changed since their children were built."""
    changed = [one for one in list_ancestors(manifest, data_dir) if one.is_followed and one.state == "changed"]
    return list(dict.fromkeys(f"{one.dataset} changed after {one.child} was made from it" for one in changed))


def _describe(reference: str, manifest: Manifest, is_elsewhere: bool) -> ParentEntry:
    return ParentEntry(
        dataset=reference,
        id=manifest.id,
        elsewhere=is_elsewhere,
        shards={name: len(split.shards) for name, split in manifest.splits.items()},
        shuffle=manifest.settings.get("shuffle", True),
        parents=manifest.parents,
    )


def _walk(
    child: str,
    entries: Mapping[str, ParentEntry],
    data_dir: str | None,
    depth: int,
    is_followed: bool,
    filtered: str | None,
) -> Iterator[Ancestor]:
    for key, entry in entries.items():
        level, against = (0, child) if key.startswith(FILTER_SOURCE) else (depth, filtered)
        reference, parents, folder = entry["dataset"], entry["parents"], None if entry["elsewhere"] else data_dir
        state = "gone" if folder else "in another folder"
        with suppress(UsageError, DataError):
            if folder:
                now = Dataset(reference, folder).manifest
                state = "unchanged" if now.id == entry["id"] else "changed"
                # It may have been built again, from newer parents, to the same bytes. Its own line is not walked
                # deeper than the recorded one, which ends even if manifests were copied into a circle.
                parents = now.parents if state == "unchanged" and _height(now.parents) <= _height(parents) else parents
        yield Ancestor(level, reference, entry["id"], child, state, is_followed, against)
        follows = is_followed and state == "unchanged" and not is_pinned(reference)
        yield from _walk(reference, parents, folder, level + 1, follows, against)


def _height(entries: Mapping[str, ParentEntry]) -> int:
    return max((1 + _height(entry["parents"]) for entry in entries.values()), default=0)
