"""The argument NAME_OR_FILE, which `show`, `verify` and `report` share."""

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


def open_target(names: Sequence[str], data_dir: str | None, options: Mapping[str, str]) -> Target:
    if are_files(names, data_dir):
        if options:
            raise UsageError("--set goes with a problem's name, not with files.")
        return Target.of_files(names)
    dataset = catalog.load(stem_for(names[0], options), data_dir)
    if any("." in entry["type"] for entry in dataset.manifest.features.values()):
        with suppress(Error):  # A type from --import is known only through its problem. Else it reads back as stored.
            for feature in catalog.get(dataset.manifest.problem["name"], **options).features.values():
                register_feature(type(feature))
    return Target.of_build(dataset)


def are_files(names: Sequence[str], data_dir: str | None) -> bool:
    """A build wins over a file or folder of the same name, which ./NAME still reaches."""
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
    """What the files of that problem, with those options, begin with. What names no problem is a stem already."""
    is_stem = _is_stem(name) and not (options and name in catalog.claims())
    return name if is_stem else catalog.get(name, **options).file_stem()


def _is_stem(name: str) -> bool:
    try:
        Layout("", name)
    except UsageError:
        return False
    return True
