"""The `shardwright` command. Each subcommand is a small module in this package, or comes from a plugin."""

from __future__ import annotations

from collections.abc import Sequence
from importlib import import_module
from typing import NoReturn

import click

from shardwright.registry import plugin_loader
from shardwright.registry.cli.running import run_command

# Each is a module in this package that defines a click command of the same name. Only the one that runs is imported.
_SUMMARIES = {
    "build": "Download, encode and shard datasets.",
    "builds": "List the builds, with their ids, versions and tags.",
    "copy": "Copy a build to a folder or a bucket.",
    "diff": "Compare two builds.",
    "download": "Fetch sources, to build offline later.",
    "info": "Describe a problem and its build, or any TFRecord files.",
    "list": "List the problems.",
    "new-plugin": "Create a plugin package.",
    "plugins": "List the plugins.",
    "remove": "Delete a build.",
    "show": "Print examples of a build, or of any TFRecord files.",
    "tag": "Keep a build under a name that never moves.",
    "verify": "Check a build, or any TFRecord files.",
    "vocab": "Build a vocabulary, and use one.",
}


class _LazyGroup(click.Group):
    """A group that lists placeholders for the built-in commands, and imports only the one that runs."""

    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        name, command, rest = super().resolve_command(ctx, args)
        if name in _SUMMARIES:
            module = name.replace("-", "_")
            command = getattr(import_module(f"{__name__}.{module}"), module)
        return name, command, rest


def main(arguments: Sequence[str] | None = None) -> NoReturn:
    """Run the `shardwright` command and exit."""
    run_command(root_command, arguments, "shardwright")


def root_command() -> click.Group:
    """Return the group of all commands, including the plugins'."""
    group = _LazyGroup(
        help="Turn raw files into datasets for training, with the same bytes every time.",
        commands=[click.Command(name, help=summary) for name, summary in _SUMMARIES.items()],
        context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 120},
    )
    click.version_option(package_name="shardwright")(group)
    for plugin in plugin_loader.installed_plugins():
        added: list[click.Command] = []
        try:
            plugin_loader.call(plugin, "register_commands", register=added.append)
            if taken := [command.name for command in added if command.name in group.commands]:
                raise ValueError(f"the command {taken[0]!r} already exists")
        except Exception as error:
            plugin_loader.fail(plugin, error)
        else:
            plugin.commands = [str(command.name) for command in added]
            group.commands.update(zip(plugin.commands, added, strict=True))
    return group
