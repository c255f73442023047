"""`shardwright convert`."""

from __future__ import annotations

import os
from collections.abc import Mapping
from typing import Any

import click

from shardwright.plugins import convert as formats
from shardwright.registry import Feature, Image, Label, Tensor, Text, UsageError
from shardwright.registry.build.settings import Settings
from shardwright.registry.cli.flags import build_flags, combine_flags
from shardwright.registry.cli.output import pluralize, print_outcome, print_table
from shardwright.registry.errors import join_truncated


def _names(context: click.Context, flag: click.Parameter, values: tuple[str, ...]) -> list[str]:
    """Names with commas between them. One that has a comma in it stands in double quotes."""
    import csv

    lines = [" ".join(value.splitlines()) for value in values]
    return [name.strip() for row in csv.reader(lines) for name in row]


def _types(context: click.Context, flag: click.Parameter, values: tuple[str, ...]) -> dict[str, str]:
    for value in values:
        if "=" not in value:
            raise click.BadParameter(f"{value!r} is not of the form COLUMN=TYPE.")
    return dict(value.rsplit("=", 1) for value in values)


def _vocabs(context: click.Context, flag: click.Parameter, values: tuple[str, ...]) -> dict[str, str]:
    """Each column's file. The key "" is for all the others."""
    files = {}
    for value in values:
        names_column = "=" in value and not os.path.exists(value)
        column, file = value.split("=", 1) if names_column else ("", value)
        files[column] = file
    return files


def _columns_flag(name: str, metavar: str, text: str) -> Any:
    return click.option(name, metavar=metavar, multiple=True, callback=_names, help=text)


# Their names are those of the formats' options.
_option_flags = combine_flags(
    _columns_flag("--columns", "A,B", "Keep only these columns."),
    _columns_flag("--label", "COLUMN", "Store a column as class ids, with one map for all splits."),
    _columns_flag("--tokenize", "COLUMN", "Store a column as the ids of a vocabulary."),
    click.option("--vocab-size", type=int, metavar="N", help="Of the subwords that are learnt. [default: 32768]"),
    click.option("--vocab", metavar="[COLUMN=]FILE", multiple=True, callback=_vocabs, help='A vocabulary, or "bytes".'),
    click.option(
        "--type",
        "types",
        metavar="COLUMN=TYPE",
        multiple=True,
        callback=_types,
        help="In place of the guess: int, float, float64, text, json or image.",
    ),
    click.option("--missing", metavar="WORD", multiple=True, help="A word that stands for no value, such as NA."),
    click.option("--on-error", type=click.Choice(["fail", "skip"]), help="skip lists bad rows in NAME.rejects.jsonl."),
    click.option("--encoding", metavar="NAME", help="Of text with no byte-order mark. [default: utf-8]"),
    click.option("--delimiter", metavar="CHARACTER", help="csv: the separator, or tab or space."),
    click.option("--quotes/--no-quotes", default=None, help="csv: whether double quotes enclose cells."),
    click.option("--header", type=click.IntRange(0), metavar="LINE", help="csv: the header's line; 0 for none."),
    _columns_flag("--names", "A,B", "csv: the columns' names, where there is no header."),
    click.option("--decimal", type=click.Choice([".", ","]), help="csv: the decimal mark; thousands may be set apart."),
    click.option("--image-dir", metavar="DIR", help="Where a column's images are. [default: beside the table]"),
    click.option("--resize", metavar="WxH|N", help="Make images this size, or shrink their longer side to N."),
)


@click.command()
@click.argument("paths", metavar="PATH...", nargs=-1, required=True)
@click.option("--name", metavar="NAME", required=True, help="What the dataset and its files are called.")
@click.option("--format", "format_name", type=click.Choice(list(formats.FORMATS)), help="[default: from the content]")
@_option_flags
@click.option("--dry-run", is_flag=True, help="Check all rows and print the types, but write nothing.")
@build_flags
def convert(paths: tuple[str, ...], format_name: str | None, dry_run: bool, **flags: Any) -> None:
    """Turn your own files into a dataset.

    A PATH is a file, folder, archive, glob or URL; SPLIT=PATH names its split, and SOURCE,TARGET is parallel text.
    """
    from shardwright.plugins.convert.detect import detect_format
    from shardwright.plugins.convert.inputs import by_split
    from shardwright.registry.build.builder import build

    given = {name: flags.pop(name) for name in list(flags) if name not in Settings.__dataclass_fields__}
    options = {name: value for name, value in given.items() if value not in (None, (), [], {})}
    settings, named = Settings(**flags), by_split(list(paths))
    format_name = format_name or detect_format(dict(named), settings.fetcher, flags["name"], options.get("encoding"))
    cls = getattr(formats, formats.FORMATS[format_name][1])
    if unfit := [name for name in options if name not in cls.declared_options()]:
        flag = "type" if unfit[0] == "types" else unfit[0].replace("_", "-")
        raise UsageError(
            f"--{flag} does not apply to the format {format_name}. If that is the wrong one, pass --format."
        )
    problem = cls(paths=named.get("") if list(named) == [""] else named, **options)
    problem.name, problem.holdout_key = settings.name, settings.holdout_key
    if dry_run:
        _try_out(problem, settings)
        return
    dataset, was_current = build(problem, settings)
    print_outcome(dataset, was_current)
    if dataset:
        _print_features(dataset.features, format_name)


def _try_out(problem: Any, settings: Settings) -> None:
    from shardwright.registry.build.plan import Plan
    from shardwright.registry.build.resolve import fetch_sources

    problem.before_build(settings.fetcher)
    plan = Plan(problem, settings)
    found = problem.findings(fetch_sources(plan, plan.splits).context(), writes_rejects=False)
    plan.checked_features(found.features)
    print(f"{plan.name} can be built; nothing was written")
    print_table([(split, pluralize(count, "row")) for split, count in found.counts.items()], indent="  ")
    _print_features(found.features, problem.format)


def _print_features(features: Mapping[str, Feature], format_name: str) -> None:
    print(f"Features, read as {format_name}:")
    print_table([(name, _in_words(feature)) for name, feature in features.items()], indent="  ")


def _in_words(feature: Feature) -> str:
    if isinstance(feature, Label):
        names = join_truncated((f"{number} = {name}" for number, name in enumerate(feature.names)), 10)
        return f"{'list of labels' if feature.many else 'label'}: {names}"
    if isinstance(feature, Text):
        return f"text, as the ids of {feature.vocab.kind}" if feature.vocab else "text"
    assert isinstance(feature, Image | Tensor)
    kind = "image" if isinstance(feature, Image) else feature.dtype.replace("string", "text")
    if feature.shape == (None,):
        return f"list of {kind}, of varying length; a missing value is an empty list"
    sides = ", ".join("any" if size is None else str(size) for size in feature.shape)
    return f"{kind} ({sides})" if sides else kind
