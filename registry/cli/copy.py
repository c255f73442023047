"""`shardwright copy`."""

from __future__ import annotations

import click

from shardwright.registry import catalog, storage
from shardwright.registry.build.copy import copy_build
from shardwright.registry.build.publish import notify_plugins
from shardwright.registry.cli.flags import data_dir_flag
from shardwright.registry.cli.output import print_splits
from shardwright.registry.errors import UsageError


@click.command()
@click.argument("name")
@click.argument("destination")
@data_dir_flag
@click.option("--force", is_flag=True, help="Replace another build of that name in DESTINATION.")
def copy(name: str, destination: str, data_dir: str | None, force: bool) -> None:
    """Copy a finished build to a folder or a bucket, checked.

    NAME may be NAME@ID, NAME@TAG or NAME:VERSION. The copy becomes the newest build in DESTINATION.
    """
    if not destination.strip():  # As from a variable that is not set.
        raise UsageError("DESTINATION is empty. Name a folder or a bucket.")
    destination = storage.normalize(destination)
    source = catalog.load(name, data_dir)
    was_copied = copy_build(source, destination, force)
    dataset = catalog.load(source.name, destination)
    notify_plugins(dataset)
    print(f"{name} is {'copied to' if was_copied else 'already in'} {destination}")
    print_splits(dataset)
