"""`shardwright builds`."""

from __future__ import annotations

import logging
from typing import Any

import click

from shardwright.registry import storage
from shardwright.registry._util.units import format_size
from shardwright.registry.cli.flags import data_dir_flag, import_flag, json_flag, set_flag
from shardwright.registry.cli.output import one_line, print_json, print_table
from shardwright.registry.cli.target import reference_for
from shardwright.registry.dataset.versions import Build, Reference, find_builds, list_builds, names_with_builds
from shardwright.registry.errors import Error

log = logging.getLogger("shardwright")


@click.command()
@click.argument("name", required=False)
@data_dir_flag
@set_flag
@import_flag
@json_flag
def builds(name: str | None, data_dir: str | None, options: dict[str, str], as_json: bool) -> None:
    """List the builds, with their ids, versions and tags.

    It lists those of NAME, or of every dataset in the data folder, newest first.
    """
    folder = storage.data_dir(data_dir)
    found = _list_all(folder) if name is None else _list_named(reference_for(name, options, folder), folder)
    if as_json:
        print_json(list(map(_describe, found)))
    elif found:
        print_table([("name", "id", "version", "tags", "examples", "size", ""), *map(_format_row, found)])
    else:
        print(one_line(f"There are no builds in {folder}."))


def _list_named(reference: str, folder: str) -> list[Build]:
    is_plain = Reference.parse(reference).name == reference
    return (list_builds(reference, folder) if is_plain else []) or find_builds(reference, folder)


def _list_all(folder: str) -> list[Build]:
    found = []
    for name in names_with_builds(folder):
        try:
            found += list_builds(name, folder)
        except Error as error:  # One damaged dataset must not hide the others.
            log.warning("%s", error)
    return found


def _describe(build: Build) -> dict[str, Any]:
    manifest = build.manifest
    return {
        "name": manifest.name,
        "id": manifest.id,
        "version": manifest.version,
        "tags": list(build.tags),
        "newest": build.is_newest,
        "splits": {name: split.examples for name, split in manifest.splits.items()},
        "size": sum(shard.size for shard in manifest.shards),
        "data_dir": build.data_dir,
    }


def _format_row(build: Build) -> tuple[str, ...]:
    facts = _describe(build)
    counts = ", ".join(f"{split} {count:,}" for split, count in facts["splits"].items())
    names = facts["name"], facts["id"], facts["version"] or "-", ", ".join(build.tags) or "-"
    return *names, counts, format_size(facts["size"]), "newest" if build.is_newest else ""
