"""The `report` command."""

from __future__ import annotations

import json
import os

import click

from shardwright.registry import UsageError
from shardwright.registry.plugin_api import pluralize, print_table, storage, target_flags


@click.command()
@target_flags
@click.option("-o", "--output", metavar="FILE", help="The page to write. [default: report.html; with --json, none]")
@click.option(
    "--key",
    metavar="FEATURE",
    multiple=True,
    help="Also count examples that share this feature as duplicates. Repeatable. [default: images, audio or text]",
)
@click.option("--json", "as_json", is_flag=True, help="Print JSON.")
def report(
    names: tuple[str, ...],
    data_dir: str | None,
    options: dict[str, str],
    output: str | None,
    key: tuple[str, ...],
    as_json: bool,
) -> None:
    """Write a web page about a build or any TFRecord files.

    It shows samples, label balance, lengths, vocabulary use, duplicates and leaks between splits.
    """
    from shardwright.plugins.report.analysis import analyze
    from shardwright.plugins.report.page import render
    from shardwright.registry.plugin_api import open_target

    target = open_target(names, data_dir, options)
    page = None if as_json and not output else _check_output(output or "report.html")
    analysis = analyze(target, key)
    summary = analysis.summary
    if page:
        storage.write(page, render(target, analysis).encode(errors="backslashreplace"))
    if as_json:
        print(json.dumps(summary, indent=2))
        return
    print_table([[f"The report on {target.name} is in {page}"]])  # A table escapes control characters.
    rows = []
    for name, split in summary["splits"].items():
        leaks = [f"{leak['exact']:,} also in {leak['also_in']}" for leak in summary["leaks"] if leak["split"] == name]
        duplicates = pluralize(summary["duplicates"][name]["exact"], "duplicate")
        rows.append((name, pluralize(split["examples"], "example"), duplicates, ", ".join(leaks)))
    print_table(rows, indent="  ")


def _check_output(output: str) -> str:
    """Refuse to overwrite anything but a web page, since `report -o data/*` is an easy mistake."""
    path = storage.normalize(output)
    if os.path.isdir(path):
        raise UsageError(f"{path} is a folder. Pass a file name to -o, such as report.html.")
    if storage.exists(path) and not path.lower().endswith((".html", ".htm")):
        raise UsageError(f"{path} already exists and is not an .html file. Pass another name to -o.")
    return path
