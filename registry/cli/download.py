"""`shardwright download`."""

from __future__ import annotations

from typing import Any

import click

from shardwright.registry import catalog
from shardwright.registry._util.units import format_size
from shardwright.registry.build.plan import Plan
from shardwright.registry.build.resolve import fetch_sources
from shardwright.registry.build.settings import Settings
from shardwright.registry.cli.flags import import_flag, set_flag, source_flags, split_flag
from shardwright.registry.cli.output import pluralize, print_table


@click.command()
@click.argument("names", metavar="NAME...", nargs=-1, required=True)
@set_flag
@import_flag
@source_flags
@split_flag
def download(names: tuple[str, ...], options: dict[str, str], **flags: Any) -> None:
    """Fetch and check sources, to build offline later."""
    for plan in [Plan(catalog.get(name, **options), Settings(**flags)) for name in names]:
        fetched = fetch_sources(plan, plan.splits).files.fetched.values()
        print(f"{plan.name} has {pluralize(len(fetched), 'source')}")
        places = [files.paths[0] if len(files.paths) == 1 else pluralize(len(files.paths), "file") for files in fetched]
        print_table(zip(places, (format_size(files.size) for files in fetched), strict=True), indent="  ")
