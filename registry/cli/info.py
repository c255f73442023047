"""`shardwright info`."""

from __future__ import annotations

import json
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from typing import Any

import click

from shardwright.registry import catalog, storage
from shardwright.registry._util.units import format_size
from shardwright.registry.build.execution.job_array import ArrayProgress, array_progress
from shardwright.registry.build.freshness import status_of
from shardwright.registry.build.plan import Plan
from shardwright.registry.build.settings import Settings
from shardwright.registry.cli.facts import Facts, build_facts, class_facts, file_facts, problem_facts
from shardwright.registry.cli.flags import json_flag, target_flags, tmp_dir_flag
from shardwright.registry.cli.output import (
    escape_controls,
    one_line,
    pluralize,
    print_fields,
    print_json,
    print_table,
    split_row,
)
from shardwright.registry.cli.target import are_files, open_target, reference_for
from shardwright.registry.dataset.layout import Layout, built_names
from shardwright.registry.dataset.manifest import FILTER_SOURCE
from shardwright.registry.dataset.versions import Reference
from shardwright.registry.errors import Error, UsageError, join_truncated
from shardwright.registry.features.schema import describe_features
from shardwright.registry.options import REQUIRED


@click.command()
@target_flags
@tmp_dir_flag
@json_flag
def info(
    names: tuple[str, ...], data_dir: str | None, options: dict[str, str], tmp_dir: str | None, as_json: bool
) -> None:
    """Describe a problem and its build, or any TFRecord files.

    For a build, it also shows whether it is current and, if not, why.
    """
    if are_files(names, data_dir):
        facts = file_facts(open_target(names, data_dir, options))
    else:
        facts = _by_name(names[0], options, Settings(data_dir=data_dir, tmp_dir=tmp_dir))
    if as_json:
        print_json(facts)
        return
    print(one_line(f"{facts['name']} {facts.get('version', '')}".strip()))
    if facts.get("description"):
        print(escape_controls(facts["description"]))
    print()
    print_fields((key, value) for key, value in _overview(facts) if value)
    _section("Options", (_option(*item) for item in facts.get("options", {}).items()))
    _section("Splits", (_split(*item) for item in facts.get("splits", {}).items()))
    _section("Features", _features(facts))
    vocabularies = facts.get("vocabularies", {}).items()
    _section("Vocabularies", ((file, f"{entry['entries']:,} entries") for file, entry in vocabularies))
    ancestors, sources = facts.get("ancestors", ()), facts.get("sources", {})
    _section("Made from", (_ancestor(one) for one in ancestors if not one["filtered"]))
    _section("Sources", (_source(name, one) for name, one in sources.items() if not name.startswith(FILTER_SOURCE)))
    _section("Filtered against", _filter_inputs(facts))


def _by_name(name: str, options: dict[str, str], settings: Settings) -> Facts:
    reference = reference_for(name, options, settings.data_dir)
    layout = Layout(storage.data_dir(settings.data_dir), Reference.parse(reference).name)
    array = array_progress(layout) if reference == layout.name else None
    if reference != layout.name or layout.read():
        dataset = catalog.load(reference, layout.data_dir)
        declared = {}
        if (problem := dataset.manifest.problem["name"]) in catalog.claims():
            with suppress(Error):  # The status says what is wrong.
                declared = _declared(problem, options, settings)
        facts = build_facts(dataset, status_of(dataset, options, settings.tmp_dir), declared)
    else:
        facts = {"name": name, "built": False, "data_dir": layout.data_dir}
        facts["shards_without_manifest"] = len(layout.shards_on_disk())
        if name in catalog.claims() or not (array or facts["shards_without_manifest"]):
            try:
                facts |= _declared(name, options, settings)
            except UsageError as error:
                if name not in catalog.claims() and (built := join_truncated(built_names(layout.data_dir), 10)):
                    raise UsageError(f"{error} The builds in {layout.data_dir}: {built}.") from None
                raise
    return facts | {"job_array": array and array._asdict()}


def _declared(name: str, options: dict[str, str], settings: Settings) -> Facts:
    cls = catalog.problem_class(name)
    if not options and any(option.default is REQUIRED for option in cls.declared_options().values()):
        return class_facts(cls)
    return problem_facts(Plan(catalog.get(name, **options), settings))


def _overview(facts: Facts) -> Iterator[tuple[str, Any]]:
    if "built" in facts:
        yield "status", _status(facts)
    yield "job array", facts.get("job_array") and ArrayProgress(**facts["job_array"])
    yield "id", facts.get("id")
    yield "folder", facts.get("built") and facts["data_dir"]
    yield "built with", ", ".join(f"{key} {json.dumps(value)}" for key, value in facts.get("flags", {}).items())
    yield "compression", "compression" not in facts.get("flags", {}) and facts.get("compression")
    yield "problem", facts.get("problem") != facts["name"] and facts.get("problem")
    yield "also called", ", ".join(alias for alias in facts.get("aliases", ()) if alias != facts["name"])
    yield from (("homepage", facts.get("homepage")), ("licence", facts.get("license")), ("cite", facts.get("citation")))


def _status(facts: Facts) -> str:
    if not facts["built"]:
        if count := facts.get("shards_without_manifest"):
            return f"{pluralize(count, 'shard')} with no manifest in {facts['data_dir']}; `verify --adopt` writes one"
        needs_options = "options" in facts and "splits" not in facts
        hint = "; give its options with --set to see more" if needs_options else ""
        return f"not built in {facts['data_dir']}{hint}"
    made, reasons = "adopted" if facts["adopted"] else "built", "; ".join(facts["reasons"])
    if facts["current"] is None:
        return f"{made}; whether it is current is unknown: {reasons}"
    if not facts["current"]:
        return f"{made}, and not current: {reasons}"
    return f"{made}, and current" + ("" if facts["sources"] or facts["ancestors"] else " (its inputs are not tracked)")


def _section(title: str, rows: Iterable[Sequence[object]]) -> None:
    if listed := list(rows):
        print(f"\n{title}")
        print_table(listed, indent="  ")


def _option(name: str, option: Facts) -> tuple[str, ...]:
    value = option.get("value", option.get("default"))
    shown = json.dumps(value, ensure_ascii=False) if option.keys() & {"value", "default"} else "(required)"
    return name, shown, option.get("type", "")


def _split(name: str, split: Facts) -> tuple[str, ...]:
    if "examples" in split:
        return split_row(name, split)
    holdout = f"{split['holdout'] * 100:g}% held out of train" if "holdout" in split else ""
    return name, pluralize(split["shards"], "shard"), holdout


def _features(facts: Facts) -> Iterator[tuple[str, str]]:
    yield from describe_features(facts.get("features", {}), facts.get("vocabularies", {}), facts["name"]).items()
    if facts.get("features_depend_on_data"):
        yield "…", "determined from the data during the build"
    for key, stats in facts.get("keys", {}).items():
        total = sum(split["examples"] for split in facts["splits"].values())
        least = f"{stats['shortest']:,} to " if stats["shortest"] != stats["longest"] else ""
        share = f", in {stats['records']:,} of {total:,}" if stats["records"] < total else ""
        yield key, f"{stats['kind']}, {least}{pluralize(stats['longest'], 'value')}{share}"


def _ancestor(ancestor: Facts) -> tuple[str, ...]:
    return "← " * ancestor["depth"] + ancestor["dataset"], ancestor.get("id", ""), ancestor.get("state", "")


def _filter_inputs(facts: Facts) -> Iterator[tuple[str, ...]]:
    for name, source in facts.get("sources", {}).items():
        if name.startswith(FILTER_SOURCE):
            yield _source(source.get("path", name.partition(": ")[2]), source)
    for one in facts.get("ancestors", ()):
        if one["filtered"]:
            yield *_ancestor(one), "" if one["filtered"] == facts["name"] else f"for {one['filtered']}", ""


def _source(name: str, source: Facts) -> tuple[str, ...]:
    size = "" if source.get("size") is None else format_size(source["size"])
    digest = f"sha256 {source['sha256'][:12]}…" if source.get("sha256") else ""
    return name, size, digest, source.get("location", ""), "(not here)" if source.get("present") is False else ""
