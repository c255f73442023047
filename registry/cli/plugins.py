"""`shardwright plugins`."""

from __future__ import annotations

from typing import Any

import click

from shardwright.registry import catalog, user_code
from shardwright.registry.cli.flags import import_flag, json_flag
from shardwright.registry.cli.output import escape_controls, print_json, print_table
from shardwright.registry.errors import join_truncated
from shardwright.registry.plugin_loader import Plugin, installed_plugins

_ADDITIONS = ("problems", "features", "vocabs", "commands", "runners", "exporters", "hooks")


@click.command()
@import_flag
@json_flag
def plugins(as_json: bool) -> None:
    """List the plugins, each with what it added or why it failed."""
    claims = catalog.claims(hidden=True)
    entries = [_entry(plugin, claims) for plugin in installed_plugins()]
    for target, names in user_code.imported.items():
        entries.append(_entry(Plugin("--import", target, target, ""), {}) | {"problems": names})
    if as_json:
        return print_json(entries)
    for entry in entries:
        print(escape_controls(f"{entry['name']}  ({entry['package']} {entry['version']}".rstrip() + ")"))
        print_table(_rows(entry), indent="  ")
    return None


def _entry(plugin: Plugin, claims: dict[str, list[catalog.Claim]]) -> dict[str, Any]:
    return {
        **{key: getattr(plugin, key) for key in ("name", "package", "version", "module", "error", "failed_at")},
        "problems": [name for name, wanting in claims.items() if any(claim.plugin is plugin for claim in wanting)],
        "features": [feature.__name__ for feature in plugin.features],
        "vocabs": [vocab.kind for vocab in plugin.vocabs],
        "commands": plugin.commands,
        "runners": list(plugin.runners),
        "exporters": list(plugin.exporters),
        "hooks": [hook for hook in plugin.hooks if not hook.startswith("register_")],
    }


def _rows(entry: dict[str, Any]) -> list[tuple[str, str]]:
    if entry["error"]:
        return [(title, entry[key]) for title, key in (("failed", "error"), ("at", "failed_at")) if entry[key]]
    rows = [(kind, join_truncated(entry[kind], 8)) for kind in _ADDITIONS if entry[kind]]
    return rows or [("added nothing", "A problem needs @registry.register, and a hook @registry.hookimpl.")]
