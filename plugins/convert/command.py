"""The `shardwright convert` command."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping
from typing import Any, TypeVar

import click

from shardwright.plugins import convert as formats
from shardwright.registry import Problem, UsageError, plugin_api
from shardwright.registry.plugin_api import TopicCommand, build_flags, pluralize, print_outcome, print_table

_F = TypeVar("_F", bound=Callable[..., Any])


def _parse_names(context: click.Context, flag: click.Parameter, values: tuple[str, ...]) -> list[str]:
    """Split comma-separated names. A name that contains a comma must be in double quotes."""
    import csv

    lines = [" ".join(value.splitlines()) for value in values]
    return [name.strip() for row in csv.reader(lines) for name in row]


def _parse_types(context: click.Context, flag: click.Parameter, values: tuple[str, ...]) -> dict[str, str]:
    for value in values:
        if "=" not in value:
            raise click.BadParameter(f"{value!r} is not of the form COLUMN=TYPE.")
    return dict(value.rsplit("=", 1) for value in values)


def _parse_label_names(context: click.Context, flag: click.Parameter, values: tuple[str, ...]) -> dict[str, list[str]]:
    for value in values:
        if "=" not in value:
            raise click.BadParameter(f"{value!r} is not of the form COLUMN=A,B.")
    pairs = (value.split("=", 1) for value in values)
    return {column: _parse_names(context, flag, (names,)) for column, names in pairs}


def _parse_vocabs(context: click.Context, flag: click.Parameter, values: tuple[str, ...]) -> dict[str, str]:
    """Map columns to vocabulary files. The key "" is the default."""
    files = {}
    for value in values:
        names_column = "=" in value and not os.path.exists(value)
        column, file = value.split("=", 1) if names_column else ("", value)
        files[column] = file
    return files


def _columns_flag(name: str, metavar: str, text: str) -> Callable[[_F], _F]:
    return click.option(name, metavar=metavar, multiple=True, callback=_parse_names, help=text)


class _ConvertCommand(TopicCommand):
    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        """Refuse what looks like a shell's expansion of a glob of test sets, which would make inputs of all but one."""
        followers = [after for flag, after in zip(args, args[2:], strict=False) if flag == "--decontaminate"]
        rest = super().parse_args(ctx, args)
        paths = ctx.params.get("paths") or ()
        if len(paths) > 1 and (doubtful := [path for path in followers if path in paths and os.path.exists(path)]):
            raise UsageError(
                f"--decontaminate takes one path, so {doubtful[0]} after it would be converted as data. If it is a "
                "test set, put the glob in quotes or repeat the flag. If it is data, give it before the flag."
            )
        return rest


@click.command(cls=_ConvertCommand)
@click.argument("paths", metavar="PATH...", nargs=-1, required=True)
@TopicCommand.topic("Input")
@click.option("--name", metavar="NAME", required=True, help="Name of the dataset and its files.")
@click.option(
    "--format",
    "format_name",
    type=click.Choice(list(formats.FORMATS)),
    metavar="FORMAT",
    help=f"One of {', '.join(formats.FORMATS)}. [default: detected from the content]",
)
@click.option("--dry-run", is_flag=True, help="Check all rows and print the types, but write nothing.")
# Each of the next flags is named after the option that it sets on the format's class.
@click.option(
    "--on-error",
    type=click.Choice(["fail", "skip"]),
    help="Stop at a bad row, or skip it and list it in NAME.rejects.jsonl.",
)
@click.option("--encoding", metavar="NAME", help="Encoding of text without a byte-order mark. [default: utf-8]")
@TopicCommand.topic("Columns")
@_columns_flag("--columns", "A,B", "Keep only these columns.")
@click.option(
    "--type",
    "types",
    metavar="COLUMN=TYPE",
    multiple=True,
    callback=_parse_types,
    help="Override the inferred type: int, float, float64, text, json, image, mask, audio or video.",
)
@click.option("--missing", metavar="WORD", multiple=True, help="Treat this word, such as NA, as a missing value.")
@click.option("--nested", is_flag=True, default=None, help="Keep objects and lists of them as Dict and Sequence.")
@_columns_flag("--label", "COLUMN", "Store a column as class ids, with the same ids in all splits.")
@click.option(
    "--label-names",
    metavar="COLUMN=A,B",
    multiple=True,
    callback=_parse_label_names,
    help="Store a column as the ids of these classes, in this order.",
)
@click.option("--unlabelled", metavar="WORD", multiple=True, help="Store this label, such as -1, as no label: id -1.")
@TopicCommand.topic("Text and chat")
@_columns_flag("--tokenize", "COLUMN", "Store a column as token ids.")
@click.option("--vocab-size", type=int, metavar="N", help="Size of the subword vocabulary. [default: 32768]")
@click.option(
    "--vocab",
    metavar="[COLUMN=]FILE",
    multiple=True,
    callback=_parse_vocabs,
    help='An existing vocabulary file, a Hugging Face model\'s folder, hf:NAME[@REVISION], or "bytes".',
)
@click.option("--eos", metavar="TOKEN", help="The token that ends each text. [default: the vocabulary's]")
@click.option(
    "--bos",
    metavar="[TOKEN]",
    is_flag=False,
    flag_value="",
    callback=lambda context, flag, token: token == "" or token,
    help="Begin each text with the vocabulary's BOS, or with this token.",
)
@click.option(
    "--special-tokens",
    type=click.Choice(["text", "parse"]),
    help="Keep a control token that is typed in a text as text, or store its id. [default: parse; in a chat, text]",
)
@_columns_flag("--chat", "COLUMN", "Store a column of messages as a chat model's ids, with a loss mask.")
@click.option("--train-on", type=click.Choice(["all", "last"]), help="chat: the assistant's turns to train on.")
@TopicCommand.topic("CSV and spreadsheets")
@click.option("--delimiter", metavar="CHARACTER", help="csv: the separator, or tab or space.")
@click.option("--quotes/--no-quotes", default=None, help="csv: whether double quotes enclose cells.")
@click.option("--header", type=click.IntRange(0), metavar="LINE", help="csv, xlsx: the header's line, or 0 for none.")
@_columns_flag("--names", "A,B", "csv, xlsx: column names, for a file without a header.")
@click.option(
    "--decimal", type=click.Choice([".", ","]), help="csv: the decimal mark; also allows thousands separators."
)
@click.option("--sheet", metavar="NAME", help="xlsx: the sheet to read, if there are several.")
@TopicCommand.topic("Media")
@click.option("--image-dir", metavar="DIR", help="Folder that media paths are relative to. [default: the table's]")
@click.option("--resize", metavar="WxH|N", help="Resize images to WxH, or shrink their longer side to N.")
@click.option("--sample-rate", type=click.IntRange(1), metavar="HZ", help="Resample audio to this rate.")
@_columns_flag("--classes", "A,B", "The class names of masks, or of VOC's or YOLO's boxes, in id order.")
@click.option("--masks", is_flag=True, default=None, help="coco: also store each object's mask.")
@build_flags
def convert(paths: tuple[str, ...], format_name: str | None, dry_run: bool, **flags: Any) -> None:
    """Convert your own files into a dataset.

    A PATH is a file, folder, archive, glob or URL; SPLIT=PATH names its split, and SOURCE,TARGET is parallel text.
    dataset:NAME is a build in the data folder.
    """
    from shardwright.plugins.convert.formats.dataset import find_dataset_of_shards, find_named_dataset
    from shardwright.plugins.convert.formats.detect import detect_format
    from shardwright.plugins.convert.inputs.files import group_by_split

    given = {name: flags.pop(name) for name in list(flags) if name not in plugin_api.Settings.__dataclass_fields__}
    options = {name: value for name, value in given.items() if value not in (None, (), [], {})}
    settings, named = plugin_api.Settings(**flags), group_by_split(list(paths))
    derived = find_named_dataset(named, options | ({"format": format_name} if format_name else {}))
    if not derived and not format_name:
        format_name = detect_format(dict(named), settings.fetcher, flags["name"], options.get("encoding"))
        derived = find_dataset_of_shards(named, options) if format_name == "tfrecord" else None
    if derived:
        _convert_dataset(derived, settings, dry_run)
        return
    assert format_name
    cls = getattr(formats, formats.FORMATS[format_name][1])
    if unsupported := [name for name in options if name not in cls.declared_options()]:
        flag = "type" if unsupported[0] == "types" else unsupported[0].replace("_", "-")
        raise UsageError(f"--{flag} does not apply to the format {format_name}. If the format is wrong, pass --format.")
    problem = cls(paths=named.get("") if list(named) == [""] else named, **options)
    problem.name, problem.holdout_key = settings.name, settings.holdout_key
    if dry_run:
        _dry_run(problem, settings)
        return
    dataset, was_current = plugin_api.build(problem, settings)
    print_outcome(dataset, was_current)
    if dataset:
        problem.warn_about_corrections(dataset, settings.fetcher)
        _print_features(plugin_api.Target.of_build(dataset).describe_features(), format_name)


def _convert_dataset(problem: Problem, settings: plugin_api.Settings, dry_run: bool) -> None:
    if dry_run:
        context = plugin_api.preview(problem, settings)
        plugin_api.check_features(problem, settings, features := problem.describe(context))
        print(f"{context.name} can be built; nothing was written")
        _print_features({name: feature.describe_type({}) for name, feature in features.items()}, "a dataset")
        return
    dataset, was_current = plugin_api.build(problem, settings)
    print_outcome(dataset, was_current)
    if dataset:
        _print_features(plugin_api.Target.of_build(dataset).describe_features(), "a dataset")


def _dry_run(problem: Any, settings: plugin_api.Settings) -> None:
    context = plugin_api.preview(problem, settings)
    found = problem.findings(context, is_dry_run=True)
    plugin_api.check_features(problem, settings, found.features)
    print(f"{context.name} can be built; nothing was written")
    print_table([(split, pluralize(count, "row")) for split, count in found.counts.items()], indent="  ")
    _print_features({name: feature.describe_type({}) for name, feature in found.features.items()}, problem.format)


def _print_features(descriptions: Mapping[str, str], format_name: str) -> None:
    print(f"Features, read as {format_name}:")
    print_table(descriptions.items(), indent="  ")
