"""The `shardwright` command. Each subcommand is a thin file here, or comes from a plugin."""

from __future__ import annotations

from collections.abc import Sequence
from importlib import import_module
from typing import NoReturn

import click

from shardwright.registry import plugin_loader
from shardwright.registry.cli.running import run_command

# Each is a module here, with a click command in a variable of the same name. Only the one that runs is imported.
_SUMMARIES = {
    "build": "Download, encode and shard datasets.",
    "copy": "Copy a build to a folder or a bucket.",
    "diff": "Say what differs between two builds.",
    "download": "Fetch sources, to build offline later.",
    "info": "Describe a problem and its build, or any TFRecord files.",
    "list": "List the problems.",
    "new-plugin": "Start a plugin package.",
    "plugins": "List the plugins.",
    "show": "Print examples of a build, or of any TFRecord files.",
    "verify": "Check a build, or any TFRecord files.",
    "vocab": "Build a vocabulary, and use one.",
}


class _Commands(click.Group):
    """It lists stand-ins for our commands, and runs the real ones."""

    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        name, command, rest = super().resolve_command(ctx, args)
        if name in _SUMMARIES:
            module = name.replace("-", "_")
            command = getattr(import_module(f"{__name__}.{module}"), module)
        return name, command, rest


def main(arguments: Sequence[str] | None = None) -> NoReturn:
    run_command(root_command, arguments, "shardwright")


def root_command() -> click.Group:
    group = _Commands(
        help="Build named datasets into TFRecord shards, the same bytes every time.",
        commands=[click.Command(name, help=summary) for name, summary in _SUMMARIES.items()],
        context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 120},
    )
    click.version_option(package_name="shardwright")(group)
    for plugin in plugin_loader.installed_plugins():
        offered: list[click.Command] = []
        try:
            plugin_loader.call(plugin, "register_commands", register=offered.append)
            if taken := [command.name for command in offered if command.name in group.commands]:
                raise ValueError(f"there is a command {taken[0]!r} already")
        except Exception as error:
            plugin_loader.fail(plugin, error)
        else:
            plugin.commands = [str(command.name) for command in offered]
            group.commands.update(zip(plugin.commands, offered, strict=True))
    return group
