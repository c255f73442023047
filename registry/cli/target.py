"""Resolves the NAME_OR_FILE argument of `info`, `show`, `verify` and `report`, and other commands' build names."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress

from shardwright.registry import catalog, storage
from shardwright.registry.dataset.layout import Layout
from shardwright.registry.dataset.versions import Reference, list_builds
from shardwright.registry.errors import Error, UsageError
from shardwright.registry.features.schema import register_features_in
from shardwright.registry.inspect.shard_names import is_named_like_shard
from shardwright.registry.inspect.target import Target
from shardwright.registry.records.compression import compression_by_content
from shardwright.registry.records.framing import HEADER, length_in


def open_target(names: Sequence[str], data_dir: str | None = None, options: Mapping[str, str] | None = None) -> Target:
    """Open a build by its name, or TFRecord files by paths, folders or globs. `options` are a problem's options."""
    options = options or {}
    if are_files(names, data_dir):
        if options:
            raise UsageError("--set applies to a problem name, not to files.")
        target, name = Target.of_files(names), names[0]
        if len(names) == 1 and _is_stem(name) and os.path.isdir(name) and not any(map(_may_be_tfrecord, target.files)):
            raise UsageError(
                f"There is no build of {name!r} in {storage.data_dir(data_dir)}, and the folder ./{name} holds no "
                f"TFRecord files. Run `shardwright build {name}` for a problem, or `shardwright convert {name} --name "
                f"{name}` for the folder's files."
            )
        return target
    dataset = catalog.load(reference_for(names[0], options, data_dir), data_dir)
    if any("." in entry["type"] for entry in dataset.manifest.features.values()):
        # A feature type from --import can only be found through its problem. Without it, values are read as stored.
        with suppress(Error):
            register_features_in(catalog.get(dataset.manifest.problem["name"], **options).features)
    return Target.of_build(dataset)


def are_files(names: Sequence[str], data_dir: str | None) -> bool:
    """Return whether the names are files. A build takes precedence over a file or folder of its name; use ./NAME."""
    name = names[0]
    if len(names) > 1:
        return True
    if _is_stem(name):
        layout = Layout(storage.data_dir(data_dir), name)
        if storage.exists(layout.manifest) or storage.exists(layout.pending):
            return False
        return os.path.isfile(name) or (os.path.isdir(name) and not layout.shards_on_disk())
    if "@" in name and _is_stem(stem := Reference.parse(name).name):
        if os.path.exists(name) or re.search(r"[*?\[{]", name) or storage.is_remote(name):
            return True
        return "/" in name and not list_builds(stem, storage.data_dir(data_dir))
    if ":" in name and _has_version(name, data_dir) and not os.path.exists(name):
        return False
    return not re.match(r"\w\w+:(?!//)", name)  # As in tfds:mnist; a drive has one letter.


def reference_for(name: str, options: Mapping[str, str], data_dir: storage.Location | None) -> str:
    """Return the name that `registry.load` takes: `stem_for` the problem, with any :VERSION and @ID_OR_TAG kept."""
    problem = Reference.parse(name).name if _has_version(name, data_dir) else name.partition("@")[0]
    return stem_for(problem, options) + name.removeprefix(problem)


def stem_for(name: str, options: Mapping[str, str]) -> str:
    """Return the file name prefix of a problem with these options. Any other name is already a prefix."""
    is_stem = _is_stem(name) and not (options and name in catalog.claims())
    return name if is_stem else catalog.get(name, **options).file_stem()


def _has_version(name: str, data_dir: storage.Location | None) -> bool:
    """Tell web:1.0.0 from a problem's name such as tfds:mnist, and from a URL."""
    stem, version, _ = Reference.parse(name)
    if version is None or storage.is_remote(name) or not _is_stem(stem):
        return False
    if re.fullmatch(r"\d+(\.\d+)+", version) or stem in catalog.claims():
        return True
    return any(build.manifest.version == version for build in list_builds(stem, storage.data_dir(data_dir)))


def _may_be_tfrecord(file: str) -> bool:
    """A file that is named like one counts even if it is damaged, so that `verify` can say so."""
    if is_named_like_shard(name := storage.basename(file)) or "tfrecord" in name:
        return True
    start = storage.read(file, 0, HEADER)
    return compression_by_content(start) is not None or (len(start) == HEADER and length_in(start) >= 0)


def _is_stem(name: str) -> bool:
    try:
        Layout("", name)
    except UsageError:
        return False
    return True
