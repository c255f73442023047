"""Recognize what Shardwright itself wrote among the input: a data folder's records of its builds, and an export."""

from __future__ import annotations

import json
import posixpath
import re
from collections.abc import Sequence
from typing import Any

from shardwright.registry.sources import Files

_MANIFEST_SUFFIX = ".manifest.json"
_KEPT_MANIFEST = re.compile(r"((?:.*/)?([^/]+)\.builds/)[^/]+/\2\.manifest\.json")
_EXPORT_RECORD = "export.json"


def find_files_beside_shards(files: Files, names: Sequence[str]) -> set[str]:
    """Name the manifests, indexes, vocabularies and kept builds in a data folder. Only its shards are data."""
    if not (manifests := [name for name in names if name.endswith(_MANIFEST_SUFFIX)]):
        return set()
    kept = tuple(match[1] for match in map(_KEPT_MANIFEST.fullmatch, manifests) if match)
    found = {name for name in names if name.startswith(kept)}
    for stem, manifest in read_manifests(files, manifests).items():
        listed = [*manifest.get("files", ()), *manifest.get("vocabularies", ())]
        own = re.compile(re.escape(stem) + r"(\.manifest\.json|\.\w+\.index|/[^/]+/(dataset_info|features)\.json)")
        found |= {*(posixpath.join(posixpath.dirname(stem), file) for file in listed), *filter(own.fullmatch, names)}
    return found


def read_manifests(files: Files, names: Sequence[str]) -> dict[str, dict[str, Any]]:
    """Return the manifest of each current build among these files, by its path without the suffix."""
    current = (name for name in names if name.endswith(_MANIFEST_SUFFIX) and not _KEPT_MANIFEST.fullmatch(name))
    found = {name.removesuffix(_MANIFEST_SUFFIX): _read_object(files, name) for name in current}
    return {stem: one for stem, one in found.items() if {"problem", "splits", "features", "fingerprint"} <= one.keys()}


def is_parquet_export(files: Files) -> bool:
    """Return whether a folder is what `export --to parquet` wrote."""
    record = _read_object(files, _EXPORT_RECORD) if _EXPORT_RECORD in files.names() else {}
    return record.get("written_by") == "shardwright" and record.get("format") == "parquet"


def _read_object(files: Files, name: str) -> dict[str, Any]:
    """Return a file's JSON object, or an empty one: the user's own data may have the same name."""
    with files.open(name) as stream:
        try:
            content = json.loads(stream.read(64 * 2**20))
        except (ValueError, RecursionError):
            return {}
    return content if isinstance(content, dict) else {}
