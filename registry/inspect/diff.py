"""Comparing two manifests."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, NamedTuple

from shardwright.registry.dataset.index import index_name
from shardwright.registry.dataset.manifest import Manifest


class Difference(NamedTuple):
    """One value that differs between two manifests."""

    what: list[str]  # A path, such as ["splits", "train", "examples"].
    a: Any  # None if that side does not have the value.
    b: Any


def differences(a: Manifest, b: Manifest) -> list[Difference]:
    """List the differences, causes first: the problem, options and sources, then vocabularies and shards."""
    found = list(_walk([], _outline(a), _outline(b)))
    for part in ("options", "features"):  # Their hashes also cover what a manifest leaves out, such as folders.
        one, other = a.fingerprint.get(part), b.fingerprint.get(part)
        if one and other and one != other and not any(difference.what[0] == part for difference in found):
            found.append(Difference([part, "fingerprint"], one, other))
    for name in (name for name in a.splits if name in b.splits):
        pairs = zip(a.splits[name].shards, b.splits[name].shards, strict=False)
        same_files = len(a.splits[name].shards) == len(b.splits[name].shards)
        for one_shard, other_shard in pairs if same_files else ():
            if one_shard.sha256 != other_shard.sha256:
                found.append(Difference(["shards", name, one_shard.file], one_shard.sha256, other_shard.sha256))
    return found


def _outline(manifest: Manifest) -> dict[str, Any]:
    indexes = {index_name(manifest.name, split) for split in manifest.splits}  # They follow from the shards.
    return {
        "problem": manifest.problem | {"code": manifest.fingerprint.get("code"), "adopted": manifest.adopted},
        "options": manifest.options,
        "settings": manifest.settings | {"compression": manifest.compression},
        "sources": manifest.sources,
        "parents": {key: {"dataset": one["dataset"], "id": one["id"]} for key, one in manifest.parents.items()},
        "features": {
            name: {"type": entry["type"], **entry["settings"], "vocabulary": entry.get("vocabulary")}
            for name, entry in manifest.features.items()
        },
        "vocabularies": manifest.vocabularies,
        "files": {file: entry for file, entry in manifest.files.items() if file not in indexes},
        "splits": {
            name: {"examples": split.examples, "shards": len(split.shards), "size": split.size}
            | {"skipped": split.skipped, "tokens": split.tokens}
            for name, split in manifest.splits.items()
        },
    }


def _walk(path: list[str], a: Any, b: Any) -> Iterator[Difference]:
    if isinstance(a, dict) and isinstance(b, dict):
        for key in {**a, **b}:
            yield from _walk([*path, key], a.get(key), b.get(key))
    elif a != b:
        yield Difference(path, a, b)
