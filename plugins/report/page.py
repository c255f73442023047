"""Renders the report as one HTML file, with no scripts and no network requests."""

from __future__ import annotations

import os
from collections.abc import Iterator
from itertools import chain
from typing import Any

import jinja2
from markupsafe import Markup

from shardwright.plugins.report.analysis import Analysis
from shardwright.plugins.report.cards import Card, read_cards
from shardwright.plugins.report.charts import layout_bars, layout_histogram
from shardwright.plugins.report.duplicates import RecordRef
from shardwright.plugins.report.fields import find_leaves
from shardwright.plugins.report.filtered import sample_filtered
from shardwright.registry.plugin_api import Target, escape_controls, format_size, join_truncated, pluralize

_MAX_CHARTS = 24  # Of each kind. For a very wide table, --json has the rest.
# How many samples, and how many duplicates, each layout shows of a split.
_CARD_LIMITS = {"icons": (24, 6), "photos": (8, 4), "strips": (4, 2), "sounds": (6, 3), "texts": (3, 3)}


def render(target: Target, analysis: Analysis) -> str:
    """Return the page's HTML."""
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("shardwright.plugins.report", ""),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=lambda value: (
            escape_controls(value) if isinstance(value, str) and not isinstance(value, Markup) else value
        ),
    )
    environment.filters |= {
        "n": _format_number,
        "percent": _format_percent,
        "size": format_size,
        "join_truncated": join_truncated,
        "pluralize": pluralize,
    }
    environment.filters["common_prefix"] = _common_prefix
    manifest = target.dataset.manifest if target.dataset else None
    layout = _choose_layout(analysis)
    return environment.get_template("page.jinja").render(
        **analysis.summary,
        about=manifest.problem if manifest else {},
        skipped={name: split.skipped for name, split in manifest.splits.items()} if manifest else {},
        filtered=sample_filtered(target.dataset) if target.dataset else {},
        described=_describe_fields(target),
        layout=layout,
        balances=list(_class_charts(analysis))[:_MAX_CHARTS],
        histograms=list(_length_charts(analysis))[:_MAX_CHARTS],
        **_example_cards(target, analysis, layout),
    )


def _describe_fields(target: Target) -> dict[str, str]:
    described = target.describe_features()
    for path, leaf in find_leaves(target.features).items():
        described.setdefault(path, "sequence of " * len(leaf.sequences) + leaf.feature.describe_type({}))
    return described


def _choose_layout(analysis: Analysis) -> str:
    """Choose how to lay out examples from the kind of data that they hold."""
    features = analysis.summary["features"].values()
    fields = analysis.fields.values()
    if any(field.role == "video" or (field.role == "image" and field.sequence) for field in fields):
        return "strips"
    if images := [feature["lengths"] for feature in features if feature["kind"] in ("image", "mask")]:
        widest = max((split["max"] for image in images for split in image.get("width", {}).values()), default=0)
        has_text = any(field.role == "ids" or field.is_prose for field in fields)
        return "icons" if 0 < widest <= 96 and len(images) == 1 and not has_text else "photos"
    return "sounds" if any(feature["kind"] == "audio" for feature in features) else "texts"


def _example_cards(target: Target, analysis: Analysis, layout: str) -> dict[str, Any]:
    splits, duplicates = list(target.splits), analysis.duplicates
    limit, duplicate_limit = _CARD_LIMITS[layout]
    candidates = limit if layout in ("photos", "strips", "sounds") else None  # Those are slow to prepare.
    samples = {splits[number]: refs[:candidates] for number, refs in sorted(duplicates.samples.items())}
    repeated = {splits[n]: refs[:duplicate_limit] for n, refs in sorted(duplicates.most_repeated.items()) if refs}
    leaked = {
        (splits[a], splits[b]): pairs[:duplicate_limit] for (a, b), pairs in sorted(duplicates.leaked.items()) if pairs
    }
    refs = chain(*samples.values(), *repeated.values(), *chain(*leaked.values()))
    cards = read_cards(target, analysis.fields, refs)

    def pair_cards(first: RecordRef, second: RecordRef) -> list[tuple[Card, str]]:
        notes = [f"{ref.times:,}× in {splits[ref.split]}" for ref in (first, second)]
        if cards[first] == cards[second]:
            return [(cards[first], ", ".join(notes))]
        return list(zip((cards[first], cards[second]), notes, strict=True))

    return {
        "samples": {split: _mix_labels([cards[ref] for ref in refs], limit) for split, refs in samples.items()},
        "repeated": {split: [(cards[ref], f"{ref.times:,} times") for ref in refs] for split, refs in repeated.items()},
        "leaked": {names: [card for pair in pairs for card in pair_cards(*pair)] for names, pairs in leaked.items()},
    }


def _mix_labels(cards: list[Card], limit: int) -> list[tuple[Card, str]]:
    """Take the first card of each label, then the second of each, and so on."""
    ranks = [sum(other.labels == card.labels for other in cards[:at]) for at, card in enumerate(cards)]
    chosen = sorted(range(len(cards)), key=ranks.__getitem__)[:limit]
    return [(card, "") for card in sorted((cards[at] for at in chosen), key=lambda card: card.labels)]


def _class_charts(analysis: Analysis) -> Iterator[dict[str, Any]]:
    """Yield declared labels first. Skip a text field that mirrors another, as class names next to ids do."""
    seen = []
    for name, feature in sorted(analysis.summary["features"].items(), key=lambda item: item[1]["kind"] != "label"):
        if (labels := feature.get("labels")) and any(labels.values()):
            counts = [{label: count for label, count in each.items() if count} for each in labels.values()]
            if counts not in seen or feature["kind"] != "text":
                seen.append(counts)
                yield {"name": name, "bars": layout_bars(labels), "classes": len(next(iter(labels.values())))}


def _length_charts(analysis: Analysis) -> Iterator[dict[str, Any]]:
    """Yield the histograms. Fields with identical lengths, such as an image's object lists, share one."""
    charts: list[dict[str, Any]] = []
    for name, stats in analysis.stats.items():
        summary = analysis.summary["features"][name]
        for unit, distributions in summary["lengths"].items():
            counts = {split: stats[split].lengths[unit] for split in distributions}
            is_name = (
                unit == "characters" and not analysis.fields[name].is_prose and name not in analysis.summary["key"]
            )
            if is_name or len(set().union(*counts.values())) < 2:
                continue
            if same := next((chart for chart in charts if (chart["unit"], chart["counts"]) == (unit, counts)), None):
                same["names"].append(name)
            else:
                charts.append({"names": [name], "unit": unit, "counts": counts, "distributions": distributions})
    return (chart | {"shape": layout_histogram(chart["counts"])} for chart in charts)


def _common_prefix(names: list[str]) -> str:
    folder = os.path.commonprefix(names).rpartition("/")[0]  # noqa: RUF071 (cut at the last slash)
    return f"{folder}/*" if folder and len(names) > 1 else join_truncated(names, 1)


def _format_number(value: float | None) -> str:
    if value is None:
        return "–"
    return f"{value:,}" if isinstance(value, int) else f"{value:,.0f}" if 1e3 <= abs(value) < 1e12 else f"{value:.4g}"


def _format_percent(share: float) -> str:
    """Format a share so that only zero shows as 0%."""
    return "0%" if not share else "<0.01%" if share < 0.0001 else f"{share:.2%}" if share < 0.01 else f"{share:.1%}"
