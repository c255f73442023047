"""`shardwright list`."""

from __future__ import annotations

from fnmatch import fnmatchcase

import click

from shardwright.registry import catalog
from shardwright.registry.cli.flags import import_flag, json_flag
from shardwright.registry.cli.output import print_json, print_table
from shardwright.registry.errors import UsageError, did_you_mean


@click.command()
@click.argument("pattern", default="*")
@import_flag
@json_flag
def list(pattern: str, as_json: bool) -> None:
    """List the problems.

    With PATTERN, list only the names that contain it or match it as a glob.
    """
    claims = catalog.claims()
    glob = pattern if set(pattern) & set("*?[") else f"*{pattern}*"
    names = [name for name in claims if fnmatchcase(name.lower(), glob.lower())]
    if not names and not as_json:
        raise UsageError(f"No problem matches {pattern!r}.{did_you_mean(pattern, claims)}")
    rows = []
    for name in names:
        cls = claims[name][0].cls
        summary = cls.description().partition("\n")[0] if name == cls.name else f"The same as {cls.name}."
        rows.append(
            (name, summary if len(claims[name]) == 1 else "Claimed by " + " and by ".join(map(str, claims[name])))
        )
    if as_json:
        print_json([{"name": name, "description": summary} for name, summary in rows])
    else:
        print_table(rows)
