"""`shardwright verify`."""

from __future__ import annotations

from contextlib import closing, suppress
from functools import partial
from typing import TYPE_CHECKING

import click

from shardwright.registry import catalog, storage
from shardwright.registry._util.units import format_size
from shardwright.registry.build.execution.local import LocalRunner, map_files
from shardwright.registry.build.settings import Settings
from shardwright.registry.cli.flags import json_flag, target_flags, workers_flag
from shardwright.registry.cli.output import one_line, pluralize, print_json, print_splits
from shardwright.registry.cli.target import are_files, open_target, stem_for
from shardwright.registry.dataset.dataset import Dataset
from shardwright.registry.dataset.layout import Layout
from shardwright.registry.errors import UsageError
from shardwright.registry.inspect.target import Target

if TYPE_CHECKING:
    from shardwright.registry.inspect.verify import Verdict


@click.command()
@target_flags
@click.option("--adopt", is_flag=True, help="Write a manifest for shards that other software wrote.")
@click.option("--name", metavar="STEM", help="With --adopt: a name for files whose own names give none.")
@workers_flag
@json_flag
def verify(
    names: tuple[str, ...],
    data_dir: str | None,
    options: dict[str, str],
    adopt: bool,
    name: str | None,
    workers: int | None,
    as_json: bool,
) -> None:
    """Check a build, or any TFRecord files.

    It reads every record, count and hash. It names each bad file and offset, and then exits with 1.
    """
    from shardwright.registry.inspect.verify import Verdict
    from shardwright.registry.inspect.verify import verify as check

    if name and not (adopt and are_files(names, data_dir)):
        raise UsageError("--name goes with --adopt and files.")
    with closing(LocalRunner(Settings(workers=workers))) as runner:
        if adopt:
            target = Target.of_build(dataset := _adopt(names, data_dir, options, name, runner))
            size = sum(shard.size for shard in dataset.manifest.shards)
            verdict = Verdict(len(target.files), sum(dataset.splits.values()), size, [])
        else:
            target = open_target(names, data_dir, options)
            verdict = check(target, partial(map_files, runner, f"{target.name}: verifying"))
    with suppress(BrokenPipeError):  # `verify | head` must still fail.
        if as_json:
            faults = [fault._asdict() for fault in verdict.faults]
            print_json({"name": target.name, "ok": not faults, **verdict._asdict(), "faults": faults})
        elif adopt:
            print(one_line(f"{dataset.name} is adopted in {dataset.data_dir}"))
            print_splits(dataset)
        else:
            _print_verdict(target, verdict)
    if verdict.faults:
        raise click.exceptions.Exit(1)


def _adopt(
    names: tuple[str, ...], data_dir: str | None, options: dict[str, str], name: str | None, runner: LocalRunner
) -> Dataset:
    from shardwright.registry.build.adopt import adopt_files, adopt_shards

    if are_files(names, data_dir):
        return adopt_files(Target.of_files(names, use_manifest=False), name, runner)
    problem = catalog.get(names[0], **options) if names[0] in catalog.claims() else None
    return adopt_shards(Layout(storage.data_dir(data_dir), stem_for(names[0], options)), problem, runner)


def _print_verdict(target: Target, verdict: Verdict) -> None:
    for fault in verdict.faults:
        print(one_line(f"{fault.file}{'' if fault.offset is None else f', offset {fault.offset}'}: {fault.reason}"))
    if not verdict.faults:
        records, files = pluralize(verdict.examples, "record"), pluralize(verdict.files, "file")
        read = f"{records} in {files}, {format_size(verdict.size)}"
        unknown = "" if target.dataset else ". With no manifest, counts and hashes cannot be checked."
        print(one_line(f"{target.name} is whole: {read}{unknown}"))
        return
    bad = pluralize(len({fault.file for fault in verdict.faults}), "bad file")
    hints = [_hint(target, kind) for kind in sorted({fault.kind for fault in verdict.faults})]
    print(one_line(f"{target.name} is not whole: {bad}. {' '.join(dict.fromkeys(hints))}"))


def _hint(target: Target, kind: str) -> str:
    if kind == "stray":
        return "Move the stray files away: a glob would read them."
    if target.dataset is None or target.dataset.manifest.adopted:
        return "Copy the files again, or write them again."
    if kind == "vocabulary":
        return "Put the vocabulary back from a copy, or build with --force."
    return "To repair it, run the command that built it again, with --check."
