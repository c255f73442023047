"""`shardwright diff`."""

from __future__ import annotations

import json
import re
from collections import Counter
from typing import Any

import click

from shardwright.registry.cli.flags import data_dir_flag, import_flag, json_flag, set_flag
from shardwright.registry.cli.output import one_line, print_json, print_table
from shardwright.registry.cli.target import are_files, reference_for
from shardwright.registry.dataset.dataset import Dataset
from shardwright.registry.errors import UsageError
from shardwright.registry.inspect.diff import Difference, differences


@click.command()
@click.argument("first", metavar="A")
@click.argument("second", metavar="B")
@click.argument("name", required=False)
@data_dir_flag
@set_flag
@import_flag
@json_flag
def diff(
    first: str, second: str, name: str | None, data_dir: str | None, options: dict[str, str], as_json: bool
) -> None:
    """Compare two builds.

    A and B are builds, such as web@run42 and web. With NAME, they are two data folders that hold a build of that name.
    """
    if name is not None and data_dir:
        raise UsageError("With NAME, A and B are the data folders, so leave out --data-dir.")
    if name is None and (are_files([first], data_dir) or are_files([second], data_dir)):
        raise UsageError("To compare two data folders, name the dataset too: shardwright diff DIR_A DIR_B NAME.")
    sides = [(side, data_dir) if name is None else (name, side) for side in (first, second)]
    a, b = (Dataset(reference_for(build, options, folder), folder).manifest for build, folder in sides)
    found = differences(a, b)
    if as_json:
        listed = [one._asdict() for one in found]
        print_json({"name": a.name, "ids": [a.id, b.id], "same": not found, "differences": listed})
    elif not found:
        same = f"{first} and {second} are the same" if name is None else f"{a.name} is the same in both folders"
        print(one_line(f"{same}: the manifests agree in every hash."))
    else:
        print(one_line(f"{a.name} differs: {first} → {second}"))
        rows = [(" ".join(one.what), _format_change(one)) for one in found if one.what[0] != "shards"]
        for split, count in Counter(one.what[1] for one in found if one.what[0] == "shards").items():
            rows.append((f"shards {split}", f"different bytes in {count:,} of {len(a.splits[split].shards):,}"))
        rows.append(("id", f"{a.id} in both" if a.id == b.id else f"{a.id} → {b.id}"))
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
