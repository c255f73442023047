"""`shardwright remove`."""

from __future__ import annotations

import click

from shardwright.registry import storage
from shardwright.registry.build.remove import remove_build
from shardwright.registry.cli.flags import data_dir_flag, import_flag, set_flag
from shardwright.registry.cli.output import one_line
from shardwright.registry.cli.target import reference_for


@click.command()
@click.argument("name")
@data_dir_flag
@set_flag
@import_flag
@click.option("--force", is_flag=True, help="Remove it even if it is tagged, or is the newest.")
def remove(name: str, data_dir: str | None, options: dict[str, str], force: bool) -> None:
    """Delete a build.

    NAME is NAME@ID, NAME@TAG or NAME:VERSION; alone, it is the newest build. The build's tags go with it.
    """
    folder = storage.data_dir(data_dir)
    build = remove_build(reference_for(name, options, folder), folder, force)
    print(one_line(f"The build {build} of {build.manifest.name} is removed from {folder}"))
