"""NAME.incremental.json: what each part of a build came from and what it gave. docs/formats.md specifies it."""

from __future__ import annotations

import json
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any, NamedTuple, TypedDict

from shardwright.registry._util.hashes import json_sha256
from shardwright.registry.dataset.manifest import FILTER_SOURCE
from shardwright.registry.features.schema import feature_to_json
from shardwright.registry.options import as_json

if TYPE_CHECKING:
    from shardwright.registry.build.job import Job
    from shardwright.registry.build.plan import Plan

Basis = dict[str, dict[str, str]]  # The hashes of what all parts depend on, by kind and name.
_KINDS = {
    "problem": "the problem's {}",
    "options": "the option {}",
    "parents": "the dataset in the source {!r}",
    "settings": "the setting {}",
    "features": "the feature {!r}",
    "vocabularies": "the vocabulary {}",
    "sources": "the source {!r}, which no part names,",
    "files": "the file {}, which no part names,",
}


class Share(TypedDict):
    """What one part gave to one split."""

    shard: str | None  # Its SHA-256. None if there are no records.
    skipped: dict[str, int]
    tokens: dict[str, int]
    classes: dict[str, list[list[int]]]  # For each key that holds labels, pairs of an id and its count.


class PartEntry(TypedDict):
    """One part."""

    examples: int  # As the generator yielded them.
    observed: dict[str, Any]  # The types of values with no declared feature.
    filtered: str | None  # A hash of which examples the filters kept.
    splits: dict[str, Share]


class Record(NamedTuple):
    """The content of the file."""

    basis: Basis
    parts: dict[str, PartEntry]  # By key. Empty if a generator read another part's files.

    def to_bytes(self) -> bytes:
        """Serialise as the content of the file."""
        return json.dumps(self._asdict(), separators=(",", ":")).encode()

    @classmethod
    def from_bytes(cls, content: bytes) -> Record:
        """Parse the file."""
        return cls(**json.loads(content))


def record_name(name: str) -> str:
    """Return the file's name for a dataset."""
    return f"{name}.incremental.json"


def describe_problem(plan: Plan) -> Basis:
    """Hash the problem's code, its parents and its options, but for those that only say where its inputs are."""
    problem = plan.problem
    options = {k: v for k, v in as_json(problem.option_values()).items() if k not in problem.options_naming_sources}
    about = {"name": type(problem).name, "version": str(problem.version), "code": plan.fingerprint["code"]}
    # A filter's datasets count through what it drops.
    parents = {key: one for key, one in plan.empty_manifest().parents.items() if not key.startswith(FILTER_SOURCE)}
    return {"problem": _hash_each(about), "options": _hash_each(options), "parents": _hash_each(parents)}


def describe_job(job: Job) -> Basis:
    """Hash all that shapes every part's records, besides the shared files."""
    plan = job.plan
    settings: dict[str, Any] = {name: value for name, value in plan.record_settings.items() if name != "shards"}
    if plan.is_packed:
        settings["order of the token features"] = [name for name, one in job.features.items() if one.used_vocabs()]
    features = {name: feature_to_json(name, feature) for name, feature in job.features.items()}
    return describe_problem(plan) | {
        "settings": _hash_each(as_json(settings) | {"train split": plan.train}),
        "features": _hash_each(features),
        "vocabularies": dict(sorted((ready.file, ready.sha256) for ready in job.vocabs.values() if ready.file)),
    }


def find_changes(old: Basis, new: Basis) -> Iterator[str]:
    """Describe each difference in the kinds that `new` has."""
    for kind, hashes in new.items():
        before = old.get(kind, {})
        for name in {**hashes, **before}:
            if before.get(name) != hashes.get(name):
                verb = "is new" if name not in before else "changed" if name in hashes else "is gone"
                yield f"{_KINDS[kind].format(name)} {verb}"


def _hash_each(values: Mapping[str, Any]) -> dict[str, str]:
    return {name: json_sha256(value) for name, value in sorted(values.items())}
