"""`shardwright show`."""

from __future__ import annotations

import json
import sys
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from typing import Any

import click

from shardwright.registry.cli.flags import json_flag, target_flags
from shardwright.registry.cli.output import escape_controls, pluralize, print_fields
from shardwright.registry.cli.target import open_target
from shardwright.registry.errors import DataError, UsageError
from shardwright.registry.inspect.display import decode_record, flatten_fields, format_value, stored_values
from shardwright.registry.inspect.target import Target
from shardwright.registry.records.example import parse_example
from shardwright.registry.records.reader import DamagedRecord, read_blocks

_MAX_CHARACTERS = 600


@click.command()
@target_flags
@click.option(
    "-n",
    "count",
    type=click.IntRange(0, 2**31 - 1),
    metavar="N",
    help="How many examples. [default: 5; 1 with --index]",
)
@click.option(
    "--index", type=int, metavar="I", help="Start at this example, counted from 0. In a build, -1 is the last one."
)
@click.option("--split", metavar="SPLIT", help="[default: train]")
@click.option("--raw", is_flag=True, help="Show stored values: ids instead of text and label names.")
@json_flag
def show(
    names: tuple[str, ...],
    data_dir: str | None,
    options: dict[str, str],
    count: int | None,
    index: int | None,
    split: str | None,
    raw: bool,
    as_json: bool,
) -> None:
    """Print the first examples of a build, or of any TFRecord files.

    Long values are truncated. With --json they are printed in full, one example per line.
    """
    target = open_target(names, data_dir, options)
    split = target.split_named(split)
    shown, first = 0, 0 if index is None else _check_index(target, split, index)
    if count is None:
        count = 5 if index is None else 1
    for shown, example in enumerate(islice(_examples(target, split, first, raw), count), 1):
        if as_json:
            print(json.dumps(example))
        else:
            total = f" of {target.dataset.splits[split]:,}" if target.dataset and target.is_whole else ""
            source = f"{target.name}, {split}" if target.dataset or len(target.splits) > 1 else target.name
            if shown > 1:
                print()
            which = f"example {shown:,}" if index is None else f"index {first + shown - 1:,}"
            print(escape_controls(f"{source}: {which}{total}"))
            print_fields((name, format_value(value, _MAX_CHARACTERS)) for name, value in flatten_fields(example))
    if count and not shown and index is not None:
        raise UsageError(f"{target.name} has no index {index} in {split}. `shardwright info` counts its examples.")
    if count and not shown:
        click.echo(escape_controls(f"{target.name} has {pluralize(0, 'example')} in {split}."), err=True)


def _check_index(target: Target, split: str, index: int) -> int:
    """Return the index counted from the start."""
    if target.dataset and target.is_whole:
        total = target.dataset.splits[split]
        if not -total <= index < total:
            raise UsageError(f"{target.name} has {pluralize(total, 'example')} in {split}, so it has no index {index}.")
        return index % total
    if not 0 <= index <= sys.maxsize:
        raise UsageError(f"For files, --index counts from 0, so it cannot be {index}. Only a build's length is known.")
    return index


def _examples(target: Target, split: str, first: int, raw: bool) -> Iterator[dict[str, Any]]:
    features = {} if raw else target.features
    scalars = set() if raw or features else _scalar_keys(target.splits[split])
    for location, offset, record in target.records_from(split, first):
        try:
            yield decode_record(record, features) if features else stored_values(record, raw, scalars)
        except DataError as error:
            raise DamagedRecord(location, offset, str(error)) from None


def _scalar_keys(files: list[str]) -> set[str]:
    """Return the keys that hold one value in each of the first records."""
    lengths: dict[str, set[int]] = {}
    with suppress(DataError):  # The examples before the damage are still shown.
        for block in islice((block for location in files for block in read_blocks(location)), 1):
            for record in block.records[:500]:
                for key, values in parse_example(record).items():
                    lengths.setdefault(key, set()).add(len(values))
    return {key for key, seen in lengths.items() if seen == {1}}
