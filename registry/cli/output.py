"""Formatting and printing of results on standard output."""

from __future__ import annotations

import json
import re
import shutil
import sys
import textwrap
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from shardwright.registry._util.units import format_size

if TYPE_CHECKING:
    from shardwright.registry.dataset.dataset import Dataset

# Control characters, and those that change the text direction.
_UNSAFE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def escape_controls(text: str) -> str:
    """Escape control characters, so that a terminal displays the text instead of interpreting it."""
    return _UNSAFE.sub(lambda match: ascii(match[0])[1:-1], text)


def one_line(value: object) -> str:
    """Format a value on one line, with control characters escaped, so that it cannot fake a row of a table."""
    return re.sub("[\t\n\u2028\u2029]", lambda match: ascii(match[0])[1:-1], escape_controls(str(value)))


def print_json(value: Any) -> None:
    """Print a value as indented JSON."""
    print(json.dumps(value, indent=2))


def print_table(rows: Iterable[Sequence[object]], indent: str = "") -> None:
    """Print rows in aligned columns, with control characters escaped."""
    cells = [list(map(one_line, row)) for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    for row in cells:
        print(indent + "  ".join(map(str.ljust, row, widths)).rstrip())


def print_fields(fields: Iterable[tuple[str, object]]) -> None:
    """Print names and values. Long values wrap on a terminal, and stay on one line in a pipe, for grep."""
    rows = [(one_line(name), one_line(value)) for name, value in fields]
    width = min(max((len(name) for name, _ in rows), default=0), 40)
    wrap_width = max(min(shutil.get_terminal_size().columns, 120) - width - 4, 30)
    for name, value in rows:
        lines = textwrap.wrap(value, wrap_width, break_on_hyphens=False) if sys.stdout.isatty() else [value]
        print(f"  {name:{width}}  " + f"\n{'':{width + 4}}".join(lines))


def pluralize(count: int, noun: str) -> str:
    """Format a count with its noun, as in "1 shard" or "1,024 shards"."""
    return f"1 {noun}" if count == 1 else f"{count:,} {noun}s"


def print_outcome(dataset: Dataset | None, was_current: bool) -> None:
    """Print the result of `build`. A step of a job array has no dataset, and prints nothing."""
    if dataset:
        print(one_line(f"{dataset.name} is {'current' if was_current else 'built'} in {dataset.data_dir}"))
        print_splits(dataset)


def print_splits(dataset: Dataset) -> None:
    """Print a table of a build's splits, and its id."""
    print_table((split_row(name, split.totals()) for name, split in dataset.manifest.splits.items()), indent="  ")
    print(f"  id {dataset.manifest.id}")


def split_row(name: str, totals: Mapping[str, Any]) -> tuple[str, ...]:
    """Return a split's table row: its counts, and what was skipped."""
    notes = [f"skipped {count:,}: {reason}" for reason, count in totals.get("skipped", {}).items()]
    notes += [f"{count:,} tokens {what}" for what, count in totals.get("tokens", {}).items()]
    sizes = pluralize(totals["examples"], "example"), pluralize(totals["shards"], "shard"), format_size(totals["size"])
    return name, *sizes, "; ".join(notes)
