"""The manifest: what a build holds and what it was made from. It has no time, host or absolute path."""

from __future__ import annotations

import json
from dataclasses import asdict, dataclass, field
from functools import cached_property
from typing import Any, Literal, TypedDict

from shardwright.registry._util.hashes import json_sha256
from shardwright.registry.errors import DataError
from shardwright.registry.records.compression import Compression

FORMAT = 2
ID_LENGTH = 16  # Hex digits.
FILTER_SOURCE = "filter #"  # The names of the sources and parents that filters read begin so.

Dealing = Literal["round_robin", "across_splits", "by_part"]


@dataclass(frozen=True)
class Shard:
    """One TFRecord file of a split."""

    file: str
    examples: int
    size: int
    sha256: str


@dataclass(frozen=True)
class Split:
    """The shards of one split, and counts of what the build left out of them."""

    shards: list[Shard]
    skipped: dict[str, int] = field(default_factory=dict)  # Examples, by reason.
    tokens: dict[str, int] = field(default_factory=dict)  # Of packed rows: stored, dropped, truncated and unused.

    @property
    def examples(self) -> int:
        """The number of examples in all shards."""
        return sum(shard.examples for shard in self.shards)

    @property
    def size(self) -> int:
        """The size of all shards, in bytes."""
        return sum(shard.size for shard in self.shards)

    def totals(self) -> dict[str, Any]:
        """Summarise the split as JSON values."""
        counts = {"examples": self.examples, "shards": len(self.shards), "size": self.size}
        return {**counts, "skipped": self.skipped, "tokens": self.tokens}


class ProblemEntry(TypedDict):
    """The problem that a build came from."""

    name: str
    version: str
    description: str
    homepage: str
    citation: str
    license: str


class _FeatureEntry(TypedDict):
    type: str
    settings: dict[str, Any]  # The arguments of the feature's class.
    keys: dict[str, dict[str, Any]]  # The `kind` and `shape` of each Example key.


class FeatureEntry(_FeatureEntry, total=False):
    """A feature, described well enough to parse it without its class."""

    vocabulary: str  # The file's name.


class RecordSettings(TypedDict, total=False):
    """The settings that shape the records. Shards that were adopted with no problem have none."""

    shards: dict[str, int]
    shard_size: int | None
    dealing: Dealing
    holdout: dict[str, float]
    holdout_key: str | None
    seed: int
    shuffle: bool
    compression: Compression | None
    max_cases: int | None
    max_length: int | None
    dedupe: bool
    pack: int | None
    packed_length: int | None
    packed_spacing: int
    # The rest are left out at their defaults.
    filters: list[dict[str, Any]]  # The type and the plain attributes of each. Only present if there are any.
    raw_ids: bool
    pack_examples: int | None
    overlong: str
    incremental: bool


class Fingerprint(TypedDict, total=False):
    """The hashes that a rerun compares. An adopted build has none."""

    options: str
    features: str
    code: str | None  # None where no user code is involved.


class FileEntry(TypedDict):
    """A file that belongs to a build."""

    sha256: str


class VocabEntry(FileEntry):
    """A vocabulary's file."""

    entries: int
    learnt_from: str | None  # A hash of its inputs; None for a file that was given.


class _SourceEntry(FileEntry):
    size: int


class SourceEntry(_SourceEntry, total=False):
    """The content of a source when it was read."""

    linked: bool  # Whether `linked_sources` named it.
    declared: str  # For a download, a hash of its pins, or else of its URL.
    path: str  # For a filter's input, its path as it was given, if that is relative.


class ParentEntry(TypedDict):
    """A build that this one was made from."""

    dataset: str  # As it was named, such as web or web@run42.
    id: str
    elsewhere: bool  # Whether it was in another data folder.
    shards: dict[str, int]  # With `shuffle`, enough to check a child whose pinned parent is gone.
    shuffle: bool
    parents: dict[str, ParentEntry]


@dataclass(frozen=True)
class Manifest:
    """The description of a finished build. docs/formats.md specifies its JSON."""

    name: str  # The stem of its files.
    problem: ProblemEntry
    features: dict[str, FeatureEntry]
    splits: dict[str, Split]
    compression: Compression | None = None
    options: dict[str, Any] = field(default_factory=dict)  # JSON values, of the types that the problem declares.
    settings: RecordSettings = field(default_factory=lambda: RecordSettings())
    fingerprint: Fingerprint = field(default_factory=lambda: Fingerprint())
    sources: dict[str, SourceEntry] = field(default_factory=dict)
    vocabularies: dict[str, VocabEntry] = field(default_factory=dict)  # By file name.
    files: dict[str, FileEntry] = field(default_factory=dict)  # All that is neither a shard nor a vocabulary.
    adopted: bool = False  # Whether other software wrote the shards.
    parents: dict[str, ParentEntry] = field(default_factory=dict)  # By their names among the sources.
    format: int = FORMAT  # A manifest is written back in the format that it was read in.

    @cached_property
    def id(self) -> str:
        """A hash of the shards, features and vocabularies. File names are left out, so equal bytes have equal ids."""
        vocabularies = {file: entry["sha256"] for file, entry in self.vocabularies.items()}
        features = {
            name: [entry["type"], entry["settings"], entry["keys"], vocabularies.get(entry.get("vocabulary", ""))]
            for name, entry in self.features.items()
        }
        shards = {name: [shard.sha256 for shard in split.shards] for name, split in self.splits.items()}
        return json_sha256([shards, features, sorted(vocabularies.values())])[:ID_LENGTH]

    @property
    def version(self) -> str:
        """The problem's version. It is empty for shards that were adopted with no problem."""
        return self.problem["version"]

    @property
    def shards(self) -> list[Shard]:
        """The shards of all splits."""
        return [shard for split in self.splits.values() for shard in split.shards]

    @property
    def is_dealt_in_order(self) -> bool:
        """Whether taking a record from each shard in turn gives the generator's order."""
        return not self.settings.get("shuffle", True) and self.settings.get("dealing") != "by_part"

    def file_hashes(self) -> dict[str, str]:
        """Map every file of the build to its SHA-256."""
        others = {file: entry["sha256"] for file, entry in (*self.vocabularies.items(), *self.files.items())}
        return {shard.file: shard.sha256 for shard in self.shards} | others

    def to_json(self) -> dict[str, Any]:
        """Convert to JSON values, with the format's version and a checksum."""
        content = {"format": self.format, **({"id": self.id} if self.format > 1 else {}), **asdict(self)}
        if not self.parents:
            del content["parents"]
        return content | {"checksum": json_sha256(content)}

    def to_bytes(self) -> bytes:
        """Serialise as the content of the manifest's file."""
        return (json.dumps(self.to_json(), indent=1) + "\n").encode()

    @classmethod
    def from_bytes(cls, content: bytes, origin: str) -> Manifest:
        """Parse and check a manifest's file. Errors name `origin`."""
        try:
            fields = json.loads(content.decode("utf-8-sig"))
            version = fields["format"]
            if version > FORMAT:
                raise DataError(
                    f"{origin} has format {version}, and this Shardwright reads up to {FORMAT}. Upgrade it."
                )
            if fields.pop("checksum") != json_sha256(fields):
                raise ValueError("its checksum does not match")
            fields.pop("id", None)  # It is stored for other tools, and follows from the rest.
            splits = fields["splits"].items()
            shards = {name: [Shard(**shard) for shard in split["shards"]] for name, split in splits}
            manifest = cls(**fields | {"splits": {name: Split(**s | {"shards": shards[name]}) for name, s in splits}})
            for name in manifest.file_hashes():
                if not is_plain_name(name):
                    raise ValueError(f"it names the file {name!r}, outside its folder")
        except DataError:
            raise
        except (ValueError, LookupError, TypeError, AttributeError, RecursionError) as error:
            reason = f"{error} is missing" if isinstance(error, KeyError) else error
            raise DataError(
                f"The manifest {origin} is damaged: {reason}. Copy it again, or build with --force."
            ) from None
        return manifest


def is_plain_name(name: str) -> bool:
    """Whether a file name stays inside its folder on every system."""
    return name not in ("", ".", "..") and not set(name) & set("/\\:\0")
