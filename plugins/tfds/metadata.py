"""Writing the two JSON files that let TFDS read a build's shards in place. It imports neither TFDS nor TensorFlow."""

from __future__ import annotations

import errno
import json
import logging
import re
from collections.abc import Container
from typing import Any

from shardwright.plugins.tfds.feature_json import features_json, supervised_keys
from shardwright.registry import Dataset
from shardwright.registry.plugin_api import list_builds, storage

log = logging.getLogger("shardwright")
DEFAULT_VERSION = "1.0.0"  # It names the newest build, unless there is a build of that very version.
VERSION = re.compile(r"(0|[1-9][0-9]*)(\.(0|[1-9][0-9]*)){2}")
_INFO, _FEATURES = "dataset_info.json", "features.json"
_MODULE_NAME = "shardwright.plugins.tfds"
_MARK = f'"moduleName": "{_MODULE_NAME}"'.encode()


def write_metadata(name: str, data_dir: str, quiet: bool) -> None:
    """Write the TFDS metadata of each version of a dataset, and delete what describes no readable build.

    Unless `quiet`, log why TFDS cannot read the newest build.
    """
    parent = storage.join(data_dir, name)
    datasets, wanted = _open_versions(name, data_dir), {}
    ours, is_free = _find_own_versions(parent, datasets)
    for version, dataset in datasets.items():
        obstacle = _find_incompatibility(dataset)
        if not (obstacle or is_free or version in ours):
            obstacle = f"it would look in {name}/{version}, where other files are in the way"
        if obstacle is None:
            wanted[version] = dataset
        elif dataset.data_dir == data_dir and not quiet:
            log.info("tfds.load cannot read %s: %s. Use as_tf_dataset instead.", name, obstacle)
            quiet = True
    try:
        for version in ours - wanted.keys():
            storage.delete(storage.join(parent, version, _FEATURES))
            storage.delete(storage.join(parent, version, _INFO))  # Last, since it shows whose the folder is.
            if not storage.listing(storage.join(parent, version)):  # TFDS would take it for a version.
                storage.delete_folder(storage.join(parent, version))
        for version, dataset in wanted.items():
            _write_if_changed(storage.join(parent, version, _FEATURES), _to_json(features_json(dataset.features)))
            _write_if_changed(storage.join(parent, version, _INFO), _to_json(_dataset_info(dataset, version, data_dir)))
    except OSError as error:
        # A user without write access has built nothing, so fail only if TFDS would read stale metadata.
        is_stale = version in ours and storage.exists(storage.join(parent, version, _INFO))
        if is_stale or not (isinstance(error, PermissionError) or error.errno == errno.EROFS):
            raise


def _open_versions(name: str, data_dir: str) -> dict[str, Dataset]:
    """Open the last build of each version that TFDS can name."""
    builds = list_builds(name, data_dir)
    folders = {DEFAULT_VERSION: data_dir} if any(build.is_newest for build in builds) else {}
    folders |= {build.manifest.version: build.data_dir for build in reversed(builds)}
    return {version: Dataset(name, folder) for version, folder in folders.items() if VERSION.fullmatch(version)}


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


def _find_own_versions(parent: str, expected: Container[str]) -> tuple[set[str], bool]:
    """Find the versions that were written here, and whether that is all. The folder may be TFDS's own, or a user's."""

    def is_ours(version: str) -> bool:
        folder = storage.join(parent, version)
        if info := _read_if_exists(storage.join(folder, _INFO)):
            return _MARK in info
        left = [name for name in storage.listing(folder) if not name.endswith(storage.INCOMPLETE)]
        return not left or (left == [_FEATURES] and version in expected)  # As an interrupted write leaves it.

    try:
        listed = storage.listing(parent)
    except NotADirectoryError:
        return set(), False
    ours = {name for name, size in listed.items() if size is None and VERSION.fullmatch(name) and is_ours(name)}
    return ours, ours == listed.keys()


def _dataset_info(dataset: Dataset, version: str, data_dir: str) -> dict[str, Any]:
    kept_folder = dataset.data_dir.removeprefix(data_dir).replace("\\", "/")  # Empty for the newest build.
    splits = [
        {
            "name": name,
            "numBytes": str(split.size),
            "shardLengths": [str(shard.examples) for shard in split.shards],
            "filepathTemplate": "../.." + kept_folder + "/{DATASET}-{SPLIT}-{SHARD_X_OF_Y}",
        }
        for name, split in dataset.manifest.splits.items()
    ]
    return {
        "name": dataset.name,
        "version": version,
        "moduleName": _MODULE_NAME,
        **describe_problem(dataset),
        "fileFormat": "tfrecord",
        "splits": splits,
    } | supervised_keys(dataset.features)


def describe_problem(dataset: Dataset) -> dict[str, Any]:
    """Return the entries of dataset_info.json that say what the dataset is and whose."""
    about = dataset.manifest.problem
    return {
        "description": about.get("description", ""),
        "citation": about.get("citation", ""),
        "location": {"urls": [about["homepage"]] if about.get("homepage") else []},
        "redistributionInfo": {"license": about.get("license", "")},
    }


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
