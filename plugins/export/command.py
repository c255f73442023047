"""The `export` command."""

from __future__ import annotations

from typing import Any

import click

from shardwright.plugins.export import FORMATS
from shardwright.registry import UsageError, plugin_api
from shardwright.registry.plugin_api import pluralize, print_table, target_flags


@click.command()
@target_flags
@click.option("--to", metavar="FORMAT", required=True, help=f"One of {', '.join(FORMATS)}, or a plugin's format.")
@click.option("-o", "--output", metavar="FOLDER", required=True, help="The folder to write, on a disk or in a bucket.")
@click.option("--columns", metavar="A,B", multiple=True, help="Only these features.")
@click.option("--split", "splits", metavar="SPLIT", multiple=True, help="Only this split. Repeatable.")
@click.option("--shard-size", metavar="SIZE", help="How much of the build goes into each file. [default: 128MB]")
@click.option("--workers", type=int, metavar="N", help="The number of worker processes. [default: the usable cores]")
@click.option("--force", is_flag=True, help="Write into a folder that is not empty, replacing an earlier export.")
def export(
    names: tuple[str, ...],
    data_dir: str | None,
    options: dict[str, str],
    to: str,
    output: str,
    columns: tuple[str, ...],
    splits: tuple[str, ...],
    **settings: Any,
) -> None:
    """Write a build in a format that other tools read.

    NAME may be NAME@ID, NAME@TAG or NAME:VERSION.
    """
    target = plugin_api.open_target(names, data_dir, options)
    if not (target.dataset and target.is_whole):
        raise UsageError("export takes the name of a build, not files. `shardwright convert` makes a build of them.")
    known = target.dataset.features
    wanted = [name for text in columns for name in ([text] if text in known else map(str.strip, text.split(",")))]
    counts = target.dataset.export(output, to, columns=wanted or None, splits=splits or None, **settings)
    print_table([[f"{target.name} is exported as {to} to {output}"]])  # A table escapes control characters.
    print_table([(split, pluralize(count, "example")) for split, count in counts.items()], indent="  ")
