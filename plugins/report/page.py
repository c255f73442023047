"""The page: one file, with no script and no request."""

from __future__ import annotations

import os
from collections.abc import Iterator
from itertools import chain
from typing import Any

import jinja2
from markupsafe import Markup

from shardwright.plugins.report.cards import Card, read_cards
from shardwright.plugins.report.charts import bars, histogram
from shardwright.plugins.report.repeats import Place
from shardwright.plugins.report.study import Study
from shardwright.registry._util.units import format_size
from shardwright.registry.cli.output import escape_controls, pluralize
from shardwright.registry.errors import join_truncated
from shardwright.registry.inspect.summary import feature_in_words
from shardwright.registry.inspect.target import Target

_MOST_CHARTS = 24  # Of each sort. A table with a thousand columns has all its figures in --json.


def render(target: Target, study: Study) -> str:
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
        "n": _number,
        "percent": _percent,
        "size": format_size,
        "some": join_truncated,
        "counted": pluralize,
    }
    environment.filters["in_common"] = _in_common
    manifest = target.dataset.manifest if target.dataset else None
    layout = _layout(study)
    return environment.get_template("page.jinja").render(
        **study.figures,
        about=manifest.problem if manifest else {},
        skipped={name: split.skipped for name, split in manifest.splits.items()} if manifest else {},
        described={name: feature_in_words(entry, manifest.vocabularies) for name, entry in manifest.features.items()}
        if manifest
        else {},
        layout=layout,
        balances=list(_balances(study))[:_MOST_CHARTS],
        histograms=list(_histograms(study))[:_MOST_CHARTS],
        **_examples(target, study, layout),
    )


def _layout(study: Study) -> str:
    """How examples are laid out, which follows from what they mostly are."""
    features = study.figures["features"].values()
    if images := [feature["lengths"] for feature in features if feature["kind"] == "image"]:
        widest = max((split["max"] for image in images for split in image.get("width", {}).values()), default=0)
        has_text = any(field.role == "ids" or field.is_prose for field in study.fields.values())
        return "icons" if 0 < widest <= 96 and len(images) == 1 and not has_text else "photos"
    return "sounds" if any(feature["kind"] == "audio" for feature in features) else "texts"


def _examples(target: Target, study: Study, layout: str) -> dict[str, Any]:
    splits, repeats = list(target.splits), study.repeats
    most, most_repeats = {"icons": (24, 6), "photos": (8, 4), "sounds": (6, 3), "texts": (3, 3)}[layout]
    candidates = most if layout in ("photos", "sounds") else None  # Those are slow to prepare.
    samples = {splits[number]: places[:candidates] for number, places in sorted(repeats.samples.items())}
    repeated = {splits[n]: places[:most_repeats] for n, places in sorted(repeats.most_repeated.items()) if places}
    leaked = {(splits[a], splits[b]): pairs[:most_repeats] for (a, b), pairs in sorted(repeats.leaked.items()) if pairs}
    places = chain(*samples.values(), *repeated.values(), *chain(*leaked.values()))
    cards = read_cards(target, study.fields, places)

    def both(first: Place, second: Place) -> list[tuple[Card, str]]:
        notes = [f"{place.times:,}× in {splits[place.split]}" for place in (first, second)]
        if cards[first] == cards[second]:
            return [(cards[first], ", ".join(notes))]
        return list(zip((cards[first], cards[second]), notes, strict=True))

    return {
        "samples": {split: _varied([cards[place] for place in places], most) for split, places in samples.items()},
        "repeated": {split: [(cards[p], f"{p.times:,} times") for p in places] for split, places in repeated.items()},
        "leaked": {names: [card for pair in pairs for card in both(*pair)] for names, pairs in leaked.items()},
    }


def _varied(cards: list[Card], most: int) -> list[tuple[Card, str]]:
    """The first of each label, then the second of each, and so on."""
    turns = [sum(other.labels == card.labels for other in cards[:at]) for at, card in enumerate(cards)]
    chosen = sorted(range(len(cards)), key=turns.__getitem__)[:most]
    return [(card, "") for card in sorted((cards[at] for at in chosen), key=lambda card: card.labels)]


def _balances(study: Study) -> Iterator[dict[str, Any]]:
    """Declared labels come first. One that only repeats another, as names beside ids do, is left out."""
    seen = []
    for name, feature in sorted(study.figures["features"].items(), key=lambda item: item[1]["kind"] != "label"):
        if (labels := feature.get("labels")) and any(labels.values()):
            counts = [{label: count for label, count in each.items() if count} for each in labels.values()]
            if counts not in seen or feature["kind"] != "text":
                seen.append(counts)
                yield {"name": name, "bars": bars(labels), "classes": len(next(iter(labels.values())))}


def _histograms(study: Study) -> Iterator[dict[str, Any]]:
    """Lists that are always equally long, as those of an image's objects are, share a chart."""
    charts: list[dict[str, Any]] = []
    for name, tallies in study.tallies.items():
        figures = study.figures["features"][name]
        for unit, spreads in figures["lengths"].items():
            counts = {split: tallies[split].lengths[unit] for split in spreads}
            is_name = unit == "characters" and not study.fields[name].is_prose and name not in study.figures["key"]
            if is_name or len(set().union(*counts.values())) < 2:
                continue
            if twin := next((chart for chart in charts if (chart["unit"], chart["counts"]) == (unit, counts)), None):
                twin["names"].append(name)
            else:
                charts.append({"names": [name], "unit": unit, "counts": counts, "spreads": spreads})
    return (chart | {"shape": histogram(chart["counts"])} for chart in charts)


def _in_common(names: list[str]) -> str:
    folder = os.path.commonprefix(names).rpartition("/")[0]  # noqa: RUF071 (cut at the last slash)
    return f"{folder}/*" if folder and len(names) > 1 else join_truncated(names, 1)


def _number(value: float | None) -> str:
    if value is None:
        return "–"
    return f"{value:,}" if isinstance(value, int) else f"{value:,.0f}" if 1e3 <= abs(value) < 1e12 else f"{value:.4g}"


def _percent(share: float) -> str:
    """A share that is not nothing never shows as 0%."""
    return "0%" if not share else "<0.01%" if share < 0.0001 else f"{share:.2%}" if share < 0.01 else f"{share:.1%}"
