"""`shardwright download`."""

from __future__ import annotations

from typing import Any

import click

from shardwright.registry import catalog
from shardwright.registry._util.units import format_size
from shardwright.registry.build.parents import find_problem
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
    plans = [Plan(catalog.get(name, **options), Settings(**flags)) for name in names]
    for plan in plans:  # It grows by the parents that a build would have to make first.
        settings = Settings.of(**flags | {"splits": None})
        for parent in plan.parents.values():
            problem = None if parent.dataset else find_problem(parent, plan.layout, settings)
            if problem and all(problem.file_stem() != other.name for other in plans):
                plans.append(Plan(problem, settings))
        fetched = fetch_sources(plan, plan.splits).files.fetched.values()
        print(f"{plan.name} has {pluralize(len(fetched), 'source')}")
        places = [files.paths[0] if len(files.paths) == 1 else pluralize(len(files.paths), "file") for files in fetched]
        print_table(zip(places, (format_size(files.size) for files in fetched), strict=True), indent="  ")
