"""Writing the two JSON files that let TFDS read a build's shards in place. It imports neither TFDS nor TensorFlow."""

from __future__ import annotations

import errno
import json
import logging
import re
from typing import Any

from shardwright.plugins.tfds.feature_json import features_json, supervised_keys
from shardwright.registry import Dataset
from shardwright.registry.plugin_api import storage

log = logging.getLogger("shardwright")
VERSION = "1.0.0"  # The same for every build, because a data folder holds one build per name.
_INFO, _FEATURES = "dataset_info.json", "features.json"
_MODULE_NAME = "shardwright.plugins.tfds"


def export(dataset: Dataset, was_current: bool) -> None:
    """Write a build's TFDS metadata. If TFDS cannot read the build, remove stale metadata and log the reason."""
    parent = storage.join(dataset.data_dir, dataset.name)
    folder = storage.join(parent, VERSION)
    info, features = storage.join(folder, _INFO), storage.join(folder, _FEATURES)
    old = _read_if_exists(info)
    is_ours = old is not None and f'"moduleName": "{_MODULE_NAME}"'.encode() in old
    obstacle = _find_incompatibility(dataset) or (None if is_ours else _find_conflict(parent, folder))
    try:
        if obstacle is None:
            _write_if_changed(features, _to_json(features_json(dataset.features)))
            _write_if_changed(info, _to_json(_dataset_info(dataset)))
            return
        if is_ours:  # They describe an earlier build.
            storage.delete(info)
            storage.delete(features)
        if not was_current:
            log.info("tfds.load cannot read %s: %s. Use as_tf_dataset instead.", dataset.name, obstacle)
    except OSError as error:
        # A user without write access has built nothing, so fail only if TFDS would read stale metadata.
        if is_ours or not (isinstance(error, PermissionError) or error.errno == errno.EROFS):
            raise


def _find_incompatibility(dataset: Dataset) -> str | None:
    """Return the reason why TFDS cannot read this build, or None."""
    manifest = dataset.manifest
    if manifest.compression:
        return "it does not support compressed shards"
    if not re.fullmatch(r"[a-z][a-z0-9_]*", dataset.name):
        return "its names must begin with a letter and contain only lowercase letters, digits and _"
    for name, split in manifest.splits.items():
        if name == "all" or not name.strip("_"):
            return f"it does not allow a split named {name!r}"
        count = len(split.shards)
        expected = [f"{dataset.name}-{name}-{number:05d}-of-{count:05d}" for number in range(count)]
        if [shard.file for shard in split.shards] != expected:
            return "the shards are not named NAME-SPLIT-00000-of-00001"
    return None


def _find_conflict(parent: str, folder: str) -> str | None:
    """Return the reason why the folder cannot be used, or None. It may be TFDS's own, or hold the user's sources."""
    try:
        is_free = storage.listing(parent).keys() <= {VERSION} and all(
            name == _FEATURES or name.endswith(storage.INCOMPLETE) for name in storage.listing(folder)
        )
    except NotADirectoryError:
        is_free = False
    return (
        None if is_free else f"it would look in {storage.basename(parent)}/{VERSION}, where other files are in the way"
    )


def _dataset_info(dataset: Dataset) -> dict[str, Any]:
    about = dataset.manifest.problem
    splits = [
        {
            "name": name,
            "numBytes": str(split.size),
            "shardLengths": [str(shard.examples) for shard in split.shards],
            "filepathTemplate": "../../{DATASET}-{SPLIT}-{SHARD_X_OF_Y}",
        }
        for name, split in dataset.manifest.splits.items()
    ]
    return {
        "name": dataset.name,
        "version": VERSION,
        "moduleName": _MODULE_NAME,
        "description": about.get("description", ""),
        "citation": about.get("citation", ""),
        "location": {"urls": [about["homepage"]] if about.get("homepage") else []},
        "redistributionInfo": {"license": about.get("license", "")},
        "fileFormat": "tfrecord",
        "splits": splits,
    } | supervised_keys(dataset.features)


def _to_json(content: Any) -> bytes:
    return (json.dumps(content, indent=1) + "\n").encode()


def _read_if_exists(location: str) -> bytes | None:
    try:
        return storage.read(location)
    except (FileNotFoundError, NotADirectoryError):
        return None


def _write_if_changed(location: str, content: bytes) -> None:
    if _read_if_exists(location) != content:
        storage.write(location, content)
