"""Flags shared by several commands."""

from __future__ import annotations

import logging
from collections.abc import Callable
from typing import Any, TypeVar

import click

from shardwright.registry.build.settings import DEFAULT_SEED, OVERLONG_CHOICES
from shardwright.registry.user_code import import_user_code

log = logging.getLogger("shardwright")
F = TypeVar("F", bound=Callable[..., Any])


class TopicCommand(click.Command):
    """A command whose help lists its flags under topics."""

    @staticmethod
    def topic(title: str) -> Callable[[F], F]:
        """Return a decorator that puts the flags below it, down to the next topic, under this title."""

        def decorate(command: F) -> F:
            for flag in getattr(command, "__click_params__", ()):
                vars(flag).setdefault("topic", title)
            return command

        return decorate

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        """Write a section for each topic, in the order of their first flags."""
        sections: dict[str, list[tuple[str, str]]] = {}
        for flag in self.get_params(ctx):
            if isinstance(flag, click.Option) and (row := flag.get_help_record(ctx)):
                sections.setdefault(getattr(flag, "topic", "Other options"), []).append(row)
        for title, rows in sections.items():
            with formatter.section(title):
                formatter.write_dl(rows)


def combine_flags(*flags: Callable[[Any], Any]) -> Callable[[F], F]:
    """Combine click decorators into one, keeping their order."""

    def decorate(command: F) -> F:
        """Add the flags to a command."""
        for flag in reversed(flags):
            command = flag(command)
        return command

    return decorate


def _parse_pairs(context: click.Context, flag: click.Parameter, values: tuple[str, ...]) -> dict[str, str]:
    for value in values:
        if "=" not in value:
            raise click.BadParameter(f"{value!r} is not of the form {flag.metavar}.")
    return dict(value.split("=", 1) for value in values)


def _import_targets(context: click.Context, flag: click.Parameter, targets: tuple[str, ...]) -> None:
    for target in targets:
        if not import_user_code(target):  # Not an error: it may define a feature, or a class that a plugin looks up.
            log.warning("%s registers no problem. A Problem class needs @registry.register above it.", target)


def _parse_holdout(context: click.Context, flag: click.Parameter, values: tuple[str, ...]) -> dict[str, float] | None:
    shares = [share.rpartition("=") for value in values for share in value.split(",")]
    try:
        return {split or "dev": float(fraction) for split, _, fraction in shares} or None
    except ValueError:
        raise click.BadParameter("expected a value such as 0.05 or dev=0.05,test=0.05.") from None


json_flag = click.option("--json", "as_json", is_flag=True, help="Print JSON.")
# Eager, so that code loaded by --import can see them.
data_dir_flag = click.option(
    "--data-dir", metavar="DIR", is_eager=True, help="Where builds are stored. [default: SHARDWRIGHT_DATA_DIR]"
)
tmp_dir_flag = click.option(
    "--tmp-dir", metavar="DIR", is_eager=True, help="Where downloads are cached. [default: SHARDWRIGHT_TMP_DIR]"
)
import_flag = click.option(
    "--import",
    metavar="FILE_OR_MODULE",
    multiple=True,
    expose_value=False,
    callback=_import_targets,
    help="Import your own problems first.",
)
set_flag = click.option(
    "--set", "options", metavar="KEY=VALUE", multiple=True, callback=_parse_pairs, help="Set an option of the problem."
)
target_flags = combine_flags(
    click.argument("names", metavar="NAME_OR_FILE...", nargs=-1, required=True), data_dir_flag, set_flag, import_flag
)
workers_flag = click.option(
    "--workers", type=int, metavar="N", help="The number of worker processes. [default: the usable cores]"
)
split_flag = click.option("--split", "splits", metavar="SPLIT", multiple=True, help="Only this split. Repeatable.")
source_flags = combine_flags(
    tmp_dir_flag,
    click.option("--offline", is_flag=True, default=None, help="Download nothing; list what is missing."),
    click.option("--mirror", metavar="URL_OR_DIR", help="Look for downloads here first."),
    click.option("--trust-local", is_flag=True, default=None, help="Use a local file even if its hash differs."),
)
# Each flag is named after a field of `Settings`.
build_flags = combine_flags(
    TopicCommand.topic("Folders and downloads"),
    data_dir_flag,
    source_flags,
    TopicCommand.topic("Splits and shards"),
    split_flag,
    click.option(
        "--holdout",
        metavar="[SPLIT=]FRACTION",
        multiple=True,
        callback=_parse_holdout,
        help="Hold out part of train, as dev by default.",
    ),
    click.option("--holdout-key", metavar="FEATURE", help="Keep the examples that share this value in one split."),
    click.option("--shards", type=int, metavar="N", help="The number of train shards."),
    click.option("--shard-size", metavar="SIZE", help="Choose the number of shards by their size, such as 256MB."),
    click.option("--compression", type=click.Choice(["gzip", "zlib"]), help="Compress the shards."),
    click.option(
        "--seed",
        type=int,
        metavar="S",
        default=DEFAULT_SEED,
        show_default=True,
        help="The seed for shuffling and for generators.",
    ),
    click.option("--shuffle/--no-shuffle", default=None, help="--no-shuffle keeps the generator's order."),
    TopicCommand.topic("Filters"),
    click.option("--max-cases", type=int, metavar="N", help="Only the first N examples of each split."),
    click.option("--max-length", type=int, metavar="N", help="Drop examples with a text of more than N ids."),
    click.option("--dedupe", is_flag=True, help="Drop duplicates, and train examples found in other splits."),
    click.option("--dedupe-key", metavar="FEATURE", multiple=True, help="Like --dedupe, by this value alone."),
    click.option("--near-dedupe", metavar="FEATURE", multiple=True, help="Like --dedupe, for texts that are similar."),
    click.option(
        "--similarity", type=float, metavar="S", help="The Jaccard similarity for --near-dedupe. [default: 0.8]"
    ),
    click.option(
        "--decontaminate",
        metavar="PATH",
        multiple=True,
        help="Drop train examples that overlap this test set: text, JSON Lines or dataset:NAME. Repeatable.",
    ),
    click.option("--ngram", type=int, metavar="N", help="The words in an overlap, for --decontaminate. [default: 13]"),
    TopicCommand.topic("Packing and ids"),
    click.option("--pack", type=int, metavar="N", help="Join the text with EOS, and cut it into rows of N ids."),
    click.option("--pack-examples", type=int, metavar="N", help="Pack whole examples into rows of at most N ids."),
    click.option(
        "--overlong",
        type=click.Choice(OVERLONG_CHOICES),
        default="error",
        show_default=True,
        help="What --pack-examples does with a longer example.",
    ),
    click.option("--raw-ids", is_flag=True, help="Store token ids as raw bytes, which are read much faster."),
    TopicCommand.topic("Reruns"),
    click.option("--incremental", is_flag=True, help="Make a shard of each part, and redo only those that change."),
    click.option("--check", is_flag=True, help="Rehash all sources and shards, and repair any damage."),
    click.option("--force", is_flag=True, help="Rebuild, retrain vocabularies, and overwrite other tools' files."),
    TopicCommand.topic("Workers and clusters"),
    workers_flag,
    click.option("--memory", metavar="SIZE", help="The memory budget for all workers together. [default: 512MB each]"),
    click.option(
        "--runner", metavar="NAME", default="local", show_default=True, help="Where the tasks run: local, dask, beam."
    ),
    click.option("--scheduler", metavar="ADDRESS", help="The address of the runner's cluster."),
    click.option("--runner-arg", "runner_args", metavar="FLAG", multiple=True, help="A flag to pass on to the runner."),
    click.option("--prepare", is_flag=True, help="Plan a job array. Then run its tasks, and finally a plain build."),
    click.option("--task-id", type=int, metavar="I", help="Run one task of a job array, counted from 0."),
    click.option("--num-tasks", type=int, metavar="N", help="The size of the job array."),
)
