"""Flags that several commands take."""

from __future__ import annotations

import logging
from collections.abc import Callable
from typing import Any, TypeVar

import click

from shardwright.registry.build.settings import DEFAULT_SEED
from shardwright.registry.user_code import import_user_code

log = logging.getLogger("shardwright")
F = TypeVar("F", bound=Callable[..., Any])


def combine_flags(*flags: Callable[[Any], Any]) -> Callable[[F], F]:
    def decorate(command: F) -> F:
        for flag in reversed(flags):
            command = flag(command)
        return command

    return decorate


def pairs(context: click.Context, flag: click.Parameter, values: tuple[str, ...]) -> dict[str, str]:
    for value in values:
        if "=" not in value:
            raise click.BadParameter(f"{value!r} is not of the form {flag.metavar}.")
    return dict(value.split("=", 1) for value in values)


def _import(context: click.Context, flag: click.Parameter, targets: tuple[str, ...]) -> None:
    for target in targets:
        if not import_user_code(target):  # Not an error: it may hold a feature, or what a plugin resolves a name to.
            log.warning("%s registers no problem. A Problem class needs @registry.register above it.", target)


def _holdout(context: click.Context, flag: click.Parameter, values: tuple[str, ...]) -> dict[str, float] | None:
    shares = [share.rpartition("=") for value in values for share in value.split(",")]
    try:
        return {split or "dev": float(fraction) for split, _, fraction in shares} or None
    except ValueError:
        raise click.BadParameter("write it like 0.05, or like dev=0.05,test=0.05.") from None


json_flag = click.option("--json", "as_json", is_flag=True, help="Print JSON.")
# Eager, so that the code which --import runs can know them.
data_dir_flag = click.option(
    "--data-dir", metavar="DIR", is_eager=True, help="Where builds are. [default: SHARDWRIGHT_DATA_DIR]"
)
tmp_dir_flag = click.option(
    "--tmp-dir", metavar="DIR", is_eager=True, help="Where downloads are. [default: SHARDWRIGHT_TMP_DIR]"
)
import_flag = click.option(
    "--import",
    metavar="FILE_OR_MODULE",
    multiple=True,
    expose_value=False,
    callback=_import,
    help="Import your own problems first.",
)
set_flag = click.option(
    "--set", "options", metavar="KEY=VALUE", multiple=True, callback=pairs, help="Set an option of the problem."
)
target_flags = combine_flags(
    click.argument("names", metavar="NAME_OR_FILE...", nargs=-1, required=True), data_dir_flag, set_flag, import_flag
)
workers_flag = click.option("--workers", type=int, metavar="N", help="[default: the usable cores]")
split_flag = click.option("--split", "splits", metavar="SPLIT", multiple=True, help="Only this split; may be repeated.")
source_flags = combine_flags(
    tmp_dir_flag,
    click.option("--offline", is_flag=True, default=None, help="Download nothing; list what is missing."),
    click.option("--mirror", metavar="URL_OR_DIR", help="Look for downloads here first."),
    click.option("--trust-local", is_flag=True, default=None, help="Use your copy of a file though its hash differs."),
)
# Their names are those of `Settings`.
build_flags = combine_flags(
    data_dir_flag,
    source_flags,
    split_flag,
    click.option("--shards", type=int, metavar="N", help="The number of train shards."),
    click.option("--shard-size", metavar="SIZE", help="Choose the number of shards by their size, such as 256MB."),
    click.option("--compression", type=click.Choice(["gzip", "zlib"]), help="Compress the shards."),
    click.option(
        "--seed",
        type=int,
        metavar="S",
        default=DEFAULT_SEED,
        show_default=True,
        help="Of the order, and of generators.",
    ),
    click.option("--shuffle/--no-shuffle", default=None, help="--no-shuffle keeps the generator's order."),
    click.option("--max-cases", type=int, metavar="N", help="Only the first N examples of each split."),
    click.option("--max-length", type=int, metavar="N", help="Drop examples with a text of more than N ids."),
    click.option("--dedupe", is_flag=True, help="Drop duplicates, and train examples that another split has."),
    click.option("--pack", type=int, metavar="N", help="Join the text with EOS, and cut it into rows of N ids."),
    click.option(
        "--holdout",
        metavar="[SPLIT=]FRACTION",
        multiple=True,
        callback=_holdout,
        help="Hold part of train out, as dev by default.",
    ),
    click.option("--holdout-key", metavar="FEATURE", help="Keep the examples that share this value in one split."),
    click.option("--check", is_flag=True, help="Hash all sources and shards again, and mend what is damaged."),
    click.option("--force", is_flag=True, help="Build anew, learn vocabularies again, and replace others' files."),
    workers_flag,
    click.option("--memory", metavar="SIZE", help="For all workers together. [default: 512MB each]"),
    click.option(
        "--runner", metavar="NAME", default="local", show_default=True, help="Where the tasks run: local, dask, beam."
    ),
    click.option("--scheduler", metavar="ADDRESS", help="The runner's cluster."),
    click.option("--runner-arg", "runner_args", metavar="FLAG", multiple=True, help="A flag to pass on to the runner."),
    click.option("--prepare", is_flag=True, help="Plan a job array. Its tasks come next, then a plain build."),
    click.option("--task-id", type=int, metavar="I", help="Run one task of a job array, counted from 0."),
    click.option("--num-tasks", type=int, metavar="N", help="The size of the job array."),
)
