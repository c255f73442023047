"""`shardwright tag`."""

from __future__ import annotations

import click

from shardwright.registry import storage
from shardwright.registry.build.publish import notify_removal
from shardwright.registry.cli.flags import data_dir_flag, import_flag, set_flag
from shardwright.registry.cli.output import one_line
from shardwright.registry.cli.target import reference_for
from shardwright.registry.dataset import versions
from shardwright.registry.dataset.layout import Layout


@click.command()
@click.argument("name")
@click.argument("tag")
@data_dir_flag
@set_flag
@import_flag
@click.option("--delete", is_flag=True, help="Delete the tag instead.")
@click.option("--force", is_flag=True, help="Move or delete the tag, even if the build that had it is then removed.")
def tag(name: str, tag: str, data_dir: str | None, options: dict[str, str], delete: bool, force: bool) -> None:
    """Keep a build under a name that never moves.

    NAME is the newest build, or NAME@ID, NAME@TAG or NAME:VERSION. After this, NAME@TAG opens it.
    """
    folder = storage.data_dir(data_dir)
    reference = reference_for(name, options, folder)
    layout = Layout(folder, versions.Reference.parse(reference).name)
    if delete:
        versions.delete_tag(layout, tag, force)
        print(one_line(f"The tag {layout.name}@{tag} is deleted."))
    else:
        manifest = versions.find_builds(reference, folder)[0].manifest
        kept = versions.add_tag(layout, manifest, tag, force)
        print(one_line(f"{layout.name}@{tag} is the build {manifest.id}, kept in {kept}"))
    if force:
        notify_removal(layout)
