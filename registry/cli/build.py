"""`shardwright build`."""

from __future__ import annotations

from typing import Any

import click

from shardwright.registry import catalog
from shardwright.registry.build.builder import build as build_problem
from shardwright.registry.build.settings import Settings
from shardwright.registry.cli.flags import TopicCommand, build_flags, import_flag, set_flag
from shardwright.registry.cli.output import print_outcome
from shardwright.registry.errors import UsageError


@click.command(cls=TopicCommand)
@click.argument("names", metavar="NAME...", nargs=-1, required=True)
@TopicCommand.topic("Dataset")
@set_flag
@import_flag
@click.option("--name", metavar="STEM", help="The prefix of the file names. [default: NAME and its options]")
@build_flags
def build(names: tuple[str, ...], options: dict[str, str], **flags: Any) -> None:
    """Download, encode and shard datasets, unless they are current."""
    if flags["name"] and len(names) > 1:
        raise UsageError("--name can only be used with a single dataset.")
    settings = Settings(**flags)
    for problem in [catalog.get(name, **options) for name in names]:  # Check all names before building any.
        print_outcome(*build_problem(problem, settings))
