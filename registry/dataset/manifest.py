"""The manifest: what a build holds and what it was made from. It has no time, host or absolute path."""

from __future__ import annotations

import json
from dataclasses import asdict, dataclass, field
from typing import Any

from shardwright.registry._util.hashes import json_sha256
from shardwright.registry.errors import DataError
from shardwright.registry.records.compression import Compression

FORMAT = 1


@dataclass(frozen=True)
class Shard:
    file: str
    examples: int
    size: int
    sha256: str


@dataclass(frozen=True)
class Split:
    shards: list[Shard]
    skipped: dict[str, int] = field(default_factory=dict)  # Examples that were left out, by reason.
    tokens: dict[str, int] = field(default_factory=dict)  # Of packed text: "stored", and "dropped" with the tails.

    @property
    def examples(self) -> int:
        return sum(shard.examples for shard in self.shards)

    @property
    def size(self) -> int:
        return sum(shard.size for shard in self.shards)

    def totals(self) -> dict[str, Any]:
        counts = {"examples": self.examples, "shards": len(self.shards), "size": self.size}
        return {**counts, "skipped": self.skipped, "tokens": self.tokens}


@dataclass(frozen=True)
class Manifest:
    name: str  # The stem of its files.
    problem: dict[str, str]  # name, version, description, homepage, citation, license
    features: dict[str, Any]
    splits: dict[str, Split]
    compression: Compression | None = None
    options: dict[str, Any] = field(default_factory=dict)
    settings: dict[str, Any] = field(default_factory=dict)  # Those that shape the records: seed, shards, ...
    fingerprint: dict[str, str | None] = field(default_factory=dict)  # Hashes of the code, options and features.
    sources: dict[str, dict[str, Any]] = field(default_factory=dict)  # sha256, size
    vocabularies: dict[str, dict[str, Any]] = field(default_factory=dict)  # By file: sha256, entries, learnt_from.
    files: dict[str, dict[str, Any]] = field(default_factory=dict)  # Other files that belong to it: sha256.
    adopted: bool = False  # Whether other software wrote the shards.

    @property
    def shards(self) -> list[Shard]:
        return [shard for split in self.splits.values() for shard in split.shards]

    @property
    def is_dealt_in_order(self) -> bool:
        """Whether a record from each shard in turn gives the generator's order."""
        return not self.settings.get("shuffle", True) and self.settings.get("dealing") != "by_part"

    def to_json(self) -> dict[str, Any]:
        content = {"format": FORMAT, **asdict(self)}
        return content | {"checksum": json_sha256(content)}

    def to_bytes(self) -> bytes:
        return (json.dumps(self.to_json(), indent=1) + "\n").encode()

    @classmethod
    def from_bytes(cls, content: bytes, origin: str) -> Manifest:
        try:
            fields = json.loads(content.decode("utf-8-sig"))
            version = fields["format"]
            if version > FORMAT:
                raise DataError(
                    f"{origin} has format {version}, and this Shardwright reads up to {FORMAT}. Upgrade it."
                )
            if fields.pop("checksum") != json_sha256(fields):
                raise ValueError("its checksum does not match")
            del fields["format"]
            splits = fields["splits"].items()
            shards = {name: [Shard(**shard) for shard in split["shards"]] for name, split in splits}
            manifest = cls(**fields | {"splits": {name: Split(**s | {"shards": shards[name]}) for name, s in splits}})
            for name in [*(shard.file for shard in manifest.shards), *manifest.vocabularies, *manifest.files]:
                if not is_plain_name(name):
                    raise ValueError(f"it names the file {name!r}, outside its folder")
        except DataError:
            raise
        except (ValueError, LookupError, TypeError, AttributeError, RecursionError) as error:
            reason = f"it lacks {error}" if isinstance(error, KeyError) else error
            raise DataError(
                f"The manifest {origin} is damaged: {reason}. Copy it anew, or build with --force."
            ) from None
        return manifest


def is_plain_name(name: str) -> bool:
    return name not in ("", ".", "..") and not set(name) & set("/\\:\0")
