"""The command line of the report."""

from __future__ import annotations

import os

import click

from shardwright.registry import UsageError, storage
from shardwright.registry.cli.flags import json_flag, target_flags
from shardwright.registry.cli.output import one_line, pluralize, print_json, print_table


@click.command()
@target_flags
@click.option("-o", "--output", metavar="FILE", help="The page to write. [default: report.html; with --json, none]")
@click.option(
    "--key",
    metavar="FEATURE",
    multiple=True,
    help="Also count as repeats the examples that share this; may be repeated. [default: images, sounds or text]",
)
@json_flag
def report(
    names: tuple[str, ...],
    data_dir: str | None,
    options: dict[str, str],
    output: str | None,
    key: tuple[str, ...],
    as_json: bool,
) -> None:
    """Write a web page about a build, or any TFRecord files.

    It shows samples, label balance, lengths, vocabulary use, duplicates and leaks between splits.
    """
    from shardwright.plugins.report.page import render
    from shardwright.plugins.report.study import study
    from shardwright.registry.cli.target import open_target

    subject = open_target(names, data_dir, options)
    target = None if as_json and not output else _checked_target(output or "report.html")
    found = study(subject, key)
    figures = found.figures
    if target:
        storage.write(target, render(subject, found).encode(errors="backslashreplace"))
    if as_json:
        print_json(figures)
        return
    print(one_line(f"The report on {subject.name} is in {target}"))
    rows = []
    for name, split in figures["splits"].items():
        leaks = [f"{leak['exact']:,} also in {leak['also_in']}" for leak in figures["leaks"] if leak["split"] == name]
        duplicates = pluralize(figures["duplicates"][name]["exact"], "duplicate")
        rows.append((name, pluralize(split["examples"], "example"), duplicates, ", ".join(leaks)))
    print_table(rows, indent="  ")


def _checked_target(output: str) -> str:
    """`report -o data/*` is an easy slip, so nothing but a page is ever replaced."""
    target = storage.normalize(output)
    if os.path.isdir(target):
        raise UsageError(f"{target} is a folder. Give -o the name of a file, such as report.html.")
    if storage.exists(target) and not target.lower().endswith((".html", ".htm")):
        raise UsageError(f"{target} is there already, and is no .html file. Give -o another name.")
    return target
