"""Resolves the NAME_OR_FILE argument of `info`, `show`, `verify` and `report`."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress

from shardwright.registry import catalog, storage
from shardwright.registry.dataset.layout import Layout
from shardwright.registry.errors import Error, UsageError
from shardwright.registry.features.schema import register_feature
from shardwright.registry.inspect.target import Target


def open_target(names: Sequence[str], data_dir: str | None = None, options: Mapping[str, str] | None = None) -> Target:
    """Open a build by its name, or TFRecord files by paths, folders or globs. `options` are a problem's options."""
    options = options or {}
    if are_files(names, data_dir):
        if options:
            raise UsageError("--set applies to a problem name, not to files.")
        return Target.of_files(names)
    dataset = catalog.load(stem_for(names[0], options), data_dir)
    if any("." in entry["type"] for entry in dataset.manifest.features.values()):
        # A feature type from --import can only be found through its problem. Without it, values are read as stored.
        with suppress(Error):
            for feature in catalog.get(dataset.manifest.problem["name"], **options).features.values():
                register_feature(type(feature))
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
    return not re.match(r"\w\w+:(?!//)", name)  # As in tfds:mnist; a drive has one letter.


def stem_for(name: str, options: Mapping[str, str]) -> str:
    """Return the file name prefix of a problem with these options. Any other name is already a prefix."""
    is_stem = _is_stem(name) and not (options and name in catalog.claims())
    return name if is_stem else catalog.get(name, **options).file_stem()


def _is_stem(name: str) -> bool:
    try:
        Layout("", name)
    except UsageError:
        return False
    return True
