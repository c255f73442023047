"""`shardwright show`."""

from __future__ import annotations

import json
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from typing import Any

import click

from shardwright.registry.cli.flags import json_flag, target_flags
from shardwright.registry.cli.output import escape_controls, pluralize, print_fields
from shardwright.registry.cli.target import open_target
from shardwright.registry.errors import DataError
from shardwright.registry.inspect.display import decode_record, format_value, stored_values
from shardwright.registry.inspect.target import Target
from shardwright.registry.records.example import parse_example
from shardwright.registry.records.reader import DamagedRecord, read_blocks

_MAX_CHARACTERS = 600


@click.command()
@target_flags
@click.option(
    "-n", "count", type=click.IntRange(0, 2**31 - 1), metavar="N", default=5, help="How many examples. [default: 5]"
)
@click.option("--split", metavar="SPLIT", help="[default: train]")
@click.option("--raw", is_flag=True, help="Show stored values: ids instead of text and label names.")
@json_flag
def show(
    names: tuple[str, ...],
    data_dir: str | None,
    options: dict[str, str],
    count: int,
    split: str | None,
    raw: bool,
    as_json: bool,
) -> None:
    """Print the first examples of a build, or of any TFRecord files.

    Long values are truncated. With --json they are printed in full, one example per line.
    """
    target = open_target(names, data_dir, options)
    split = target.split_named(split)
    shown = 0
    for shown, example in enumerate(islice(_examples(target, split, raw), count), 1):
        if as_json:
            print(json.dumps(example))
        else:
            total = f" of {target.dataset.splits[split]:,}" if target.dataset and target.is_whole else ""
            source = f"{target.name}, {split}" if target.dataset or len(target.splits) > 1 else target.name
            if shown > 1:
                print()
            print(escape_controls(f"{source}: example {shown:,}{total}"))
            print_fields((name, format_value(value, _MAX_CHARACTERS)) for name, value in example.items())
    if count and not shown:
        click.echo(escape_controls(f"{target.name} has {pluralize(0, 'example')} in {split}."), err=True)


def _examples(target: Target, split: str, raw: bool) -> Iterator[dict[str, Any]]:
    features = {} if raw else target.features
    scalars = set() if raw or features else _scalar_keys(target.splits[split])
    for location, offset, record in target.records(split):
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
