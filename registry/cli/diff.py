"""`shardwright diff`."""

from __future__ import annotations

import json
import re
from collections import Counter
from typing import Any

import click

from shardwright.registry.cli.flags import import_flag, json_flag, set_flag
from shardwright.registry.cli.output import one_line, print_json, print_table
from shardwright.registry.cli.target import stem_for
from shardwright.registry.dataset.dataset import Dataset
from shardwright.registry.inspect.diff import Difference, differences


@click.command()
@click.argument("dir_a")
@click.argument("dir_b")
@click.argument("name")
@set_flag
@import_flag
@json_flag
def diff(dir_a: str, dir_b: str, name: str, options: dict[str, str], as_json: bool) -> None:
    """Compare two builds.

    It compares the manifests of NAME in two data folders.
    """
    a, b = (Dataset(stem_for(name, options), folder).manifest for folder in (dir_a, dir_b))
    found = differences(a, b)
    if as_json:
        print_json({"name": a.name, "same": not found, "differences": [one._asdict() for one in found]})
    elif not found:
        print(f"{a.name} is the same in both folders: the manifests agree in every hash.")
    else:
        print(one_line(f"{a.name} differs: {dir_a} → {dir_b}"))
        rows = [(" ".join(one.what), _format_change(one)) for one in found if one.what[0] != "shards"]
        for split, count in Counter(one.what[1] for one in found if one.what[0] == "shards").items():
            rows.append((f"shards {split}", f"different bytes in {count:,} of {len(a.splits[split].shards):,}"))
        print_table(rows, indent="  ")


def _format_change(difference: Difference) -> str:
    _, a, b = difference
    if isinstance(a, list) and isinstance(b, list) and max(len(a), len(b)) > 4:  # Such as the names of labels.
        at = next((n for n, pair in enumerate(zip(a, b, strict=False)) if pair[0] != pair[1]), min(len(a), len(b)))
        first = " → ".join(_format_value(side[at] if at < len(side) else None) for side in (a, b))
        return f"{len(a):,} → {len(b):,} items, first differing at {at}: {first}"
    return f"{_format_value(a)} → {_format_value(b)}"


def _format_value(value: Any) -> str:
    if value is None:
        return "none"
    text = re.sub(r"\b([0-9a-f]{12})[0-9a-f]{52}\b", r"\1…", json.dumps(value, ensure_ascii=False))
    return text if len(text) <= 100 else text[:99] + "…"
