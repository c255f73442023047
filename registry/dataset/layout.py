"""Where one dataset's files are in a data folder."""

from __future__ import annotations

import json
import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

from shardwright.registry import storage
from shardwright.registry._util.hashes import file_sha256
from shardwright.registry.dataset.manifest import Manifest, is_plain_name
from shardwright.registry.errors import DataError, UsageError

MANIFEST_SUFFIX = ".manifest.json"
KEPT_SUFFIX = ".builds"  # Of the folder that holds a dataset's kept builds.
MAX_SHARDS = 99_999


class ShardName(NamedTuple):
    """The parts of a name such as imdb-train-00003-of-00010."""

    split: str
    number: int
    total: int


class Commit(NamedTuple):
    """A finished build whose files may not all have moved from the work folder to data_dir yet."""

    manifest: Manifest
    staged: dict[str, list[str]]  # For each file name, the path under the work folder where it waits.
    obsolete: list[str]  # Files of the previous build, to delete.

    def to_bytes(self) -> bytes:
        """Serialise as the content of pending.json."""
        return json.dumps(self._asdict() | {"manifest": self.manifest.to_bytes().decode()}).encode()


@dataclass(frozen=True)
class Layout:
    """The names and locations of one dataset's files."""

    data_dir: str
    name: str

    def __post_init__(self) -> None:
        if not re.fullmatch(r"\w[\w.-]{0,179}", self.name):
            raise UsageError(f"{self.name!r} cannot name a dataset's files. Use up to 180 letters, digits, _, . and -.")

    def path(self, name: str) -> str:
        """The location of a file in data_dir."""
        return storage.join(self.data_dir, name)

    def work(self, *names: str) -> str:
        """A location in the dataset's work folder, which holds its lock, unfinished builds and pending commit."""
        return storage.join(self.data_dir, ".shardwright", self.name, *names)

    @property
    def manifest(self) -> str:
        """The location of the manifest."""
        return self.path(self.name + MANIFEST_SUFFIX)

    @property
    def pending(self) -> str:
        """The location of the pending commit."""
        return self.work("pending.json")

    def kept(self, *names: str) -> str:
        """A location in the folder of the dataset's kept builds."""
        return storage.join(self.data_dir, self.name + KEPT_SUFFIX, *names)

    def own_files(self, manifest: Manifest) -> set[str]:
        """Name the files, besides its shards, that go when a build does. Other datasets may share the rest."""
        files = {file for file in manifest.files if file.startswith((f"{self.name}.", f"{self.name}-"))}
        if manifest.format == 1 and manifest.options.get("on_error") == "skip":
            files.add(f"{self.name}.rejects.jsonl")  # `convert` wrote it, and format 1 did not list it.
        return files

    def shard(self, split: str, number: int, total: int) -> str:
        """The file name of a shard."""
        return f"{self.name}-{split}-{number:05d}-of-{total:05d}"

    def shards_on_disk(self) -> dict[str, ShardName]:
        """Find every file that is named like a shard of this dataset, whoever wrote it."""
        pattern = re.compile(rf"{re.escape(self.name)}-(\w+)-(\d{{5}})-of-(\d{{5}})")
        matches = filter(None, map(pattern.fullmatch, storage.listing(self.data_dir)))
        return {match[0]: ShardName(match[1], int(match[2]), int(match[3])) for match in matches}

    def read_pending(self) -> Commit | None:
        """Read the commit of a build that is being published, or whose publishing was interrupted."""
        try:
            fields = json.loads(storage.read(self.pending))
            commit = Commit(**fields | {"manifest": Manifest.from_bytes(fields["manifest"].encode(), self.pending)})
            names = [*commit.obsolete, *commit.staged, *(name for path in commit.staged.values() for name in path)]
            if not all(map(is_plain_name, names)):
                raise ValueError("it names a file outside its folder")
        except (FileNotFoundError, NotADirectoryError):
            return None
        except (ValueError, LookupError, TypeError, AttributeError) as error:
            raise DataError(f"{self.pending} is damaged ({error}). Delete it, and build with --force.") from None
        return commit

    def read(self) -> Commit | None:
        """Read the newest build: a pending one, or else the published one."""
        if pending := self.read_pending():
            return pending
        published = self.read_published()
        return Commit(published, {}, []) if published else None

    def read_published(self) -> Manifest | None:
        """Read the manifest in data_dir, whether or not a pending commit replaces it."""
        try:
            return Manifest.from_bytes(storage.read(self.manifest), self.manifest)
        except (FileNotFoundError, NotADirectoryError):
            return None

    def locate(self, commit: Commit, file: str) -> str:
        """Return the current location of a commit's file: in data_dir, or still in the work folder."""
        if file in commit.staged and storage.exists(staged := self.work(*commit.staged[file])):
            return staged
        return self.path(file)

    def damaged_files(
        self, manifest: Manifest, locate: Callable[[str], str] | None = None, hash_shards: bool = False
    ) -> dict[str, str]:
        """Find the files of a build that are missing or changed, each with a phrase such as "is missing".

        Shards are compared by size, unless `hash_shards`. `locate` finds the files of a pending commit.
        """
        listed, shard_sizes = storage.listing(self.data_dir), {shard.file: shard.size for shard in manifest.shards}

        def damage(file: str, sha256: str) -> str | None:
            location = (locate or self.path)(file)
            size = listed.get(file) if location == self.path(file) else storage.size(location)
            if size is None:
                return "is missing"
            if size != shard_sizes.get(file, size):
                return f"has {size:,} bytes, not {shard_sizes[file]:,}"
            try:
                is_changed = (hash_shards or file not in shard_sizes) and file_sha256(location) != sha256
            except OSError as error:
                return f"is unreadable ({error})"
            return "has changed since the build" if is_changed else None

        return {file: found for file, sha256 in manifest.file_hashes().items() if (found := damage(file, sha256))}


def built_names(data_dir: str) -> list[str]:
    """List the datasets that have a manifest in a folder."""
    return [name.removesuffix(MANIFEST_SUFFIX) for name in storage.listing(data_dir) if name.endswith(MANIFEST_SUFFIX)]
