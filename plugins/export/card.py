"""The dataset card, README.md, made from the manifest. Users' text is escaped, so it never becomes markup or YAML."""

from __future__ import annotations

import json
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from shardwright.registry import Bytes, Dataset, plugin_api

_MOST_SOURCES = 100
_FILTER_SOURCE = "filter #"  # The names of the sources that only a filter reads begin so.


def make_card(
    dataset: Dataset,
    columns: Sequence[str],
    shards: Mapping[str, Mapping[str, int]],
    header: Mapping[str, Any] | None = None,
    usage: str = "",
    stored_as: Mapping[str, str] | None = None,
    notes: Iterable[str] = (),
) -> bytes:
    """Return the card. `header` is its YAML, `usage` Python code that reads the export, `stored_as` any new names.

    `notes` are paragraphs of plain text about the features.
    """
    about = dataset.manifest.problem
    described = plugin_api.Target.of_build(dataset).describe_features()
    facts = {"Homepage": about["homepage"], "License": about["license"], "Version": about["version"]}
    blocks = [
        "\n".join(["---", *_yaml(header), "---"]) if header else "",
        f"# {_escape(dataset.name)}",
        *map(_escape, re.split(r"\n\s*\n", about["description"])),
        "\n".join(f"- {title}: {_escape(text)}" for title, text in (facts | {"Build": dataset.id}).items() if text),
        "To read it, with FOLDER as the path of this folder:" if "FOLDER" in usage else "",
        _fence(usage, "python"),
        "## Splits",
        _table(["split", "examples", "shards"], [(s, sum(n.values()), len(n)) for s, n in shards.items()]),
        "## Features",
        _table(["feature", "type"], [(name, described.get(name, "as stored")) for name in columns]),
        _table(["field", "stored as"], (stored_as or {}).items()),
        *map(_escape, [*_explain_ids(dataset, columns), *notes]),
        *_section("What was filtered", *_filtering(dataset, shards)),
        *_section("Sources", *_sources(dataset)),
        *_section("Settings", _table(["setting", "value"], _settings(dataset))),
        *_section("Citation", _fence(about["citation"], "bibtex" if about["citation"].lstrip()[:1] == "@" else "")),
    ]
    return ("\n\n".join(filter(None, blocks)) + "\n").encode(errors="backslashreplace")


def describe_origin(dataset: Dataset, splits: Iterable[str]) -> list[str]:
    """Say in plain sentences what the build was made from, and what it left out."""
    return [
        *(f"Source: {name}, SHA-256 {sha256}." for name, _, sha256 in _list_sources(dataset)[:_MOST_SOURCES]),
        *(f"Made from the dataset {name}, id {id_}." for name, id_ in _list_parents(dataset)),
        *(f"Left out of {split}: {count:,} ({reason})." for split, reason, count in _left_out(dataset, splits)),
    ]


def _explain_ids(dataset: Dataset, columns: Sequence[str]) -> Iterator[str]:
    """Say where the text of each feature's token ids is found."""
    for column in columns:
        for vocab in dict.fromkeys(dataset.features[column].used_vocabs()):
            if file := vocab.file_name(dataset.manifest.name):
                yield f"The token ids in {column!r} are those of the vocabulary vocab/{file}."
            elif isinstance(vocab, Bytes):
                yield f"Each token id in {column!r} is a byte of UTF-8 plus 2. The id 1 ends a text, and 0 is padding."


def _left_out(dataset: Dataset, splits: Iterable[str]) -> Iterator[tuple[str, str, int]]:
    for name in splits:
        split = dataset.manifest.splits[name]
        yield from ((name, reason, count) for reason, count in split.skipped.items())
        yield from (
            (name, f"ids {key} in packing", n) for key in ("dropped", "truncated") if (n := split.tokens.get(key))
        )


def _filtering(dataset: Dataset, splits: Iterable[str]) -> list[str]:
    """Return tables of the filters in their order, of the test sets that they read, and of what was left out."""
    filters = [
        (number, one["type"], ", ".join(f"{key}: {value}" for key, value in one.items() if key != "type"))
        for number, one in enumerate(dataset.manifest.settings.get("filters", []), 1)
    ]
    return [
        _table(["#", "filter", "settings"], filters),
        _table(["compared with", "bytes", "SHA-256"], _list_sources(dataset, of_filters=True)),
        _table(["compared with the dataset", "id"], _list_parents(dataset, of_filters=True)),
        _table(["split", "reason", "count"], _left_out(dataset, splits)),
    ]


def _list_sources(dataset: Dataset, of_filters: bool = False) -> list[tuple[str, int, str]]:
    sources = dataset.manifest.sources.items()
    return [(name, e["size"], e["sha256"]) for name, e in sources if name.startswith(_FILTER_SOURCE) == of_filters]


def _list_parents(dataset: Dataset, of_filters: bool = False) -> list[tuple[str, str]]:
    parents = dataset.manifest.parents.items()
    return [(e["dataset"], e["id"]) for name, e in parents if name.startswith(_FILTER_SOURCE) == of_filters]


def _sources(dataset: Dataset) -> list[str]:
    rows = _list_sources(dataset)
    more = f"And {len(rows) - _MOST_SOURCES:,} more." if len(rows) > _MOST_SOURCES else ""
    parents = _table(["made from the dataset", "id"], _list_parents(dataset))
    return [parents, _table(["source", "bytes", "SHA-256"], rows[:_MOST_SOURCES]), more]


def _settings(dataset: Dataset) -> list[tuple[str, str]]:
    """List the problem's options, and the settings that chose or changed examples."""
    omitted = ("shards", "shard_size", "dealing", "compression", "filters")
    settings = [(key, value) for key, value in dataset.manifest.settings.items() if value and key not in omitted]
    options = [(key, value) for key, value in dataset.manifest.options.items() if value not in (None, [], {})]
    return [(key, json.dumps(value, ensure_ascii=False)) for key, value in options + settings]


def _section(title: str, *blocks: str) -> list[str]:
    return [f"## {title}", *blocks] if any(blocks) else []


def _table(titles: Sequence[str], rows: Iterable[Sequence[str | int]]) -> str:
    cells = [[f"{cell:,}" if isinstance(cell, int) else _escape(cell) for cell in row] for row in rows]
    return "\n".join(f"| {' | '.join(row)} |" for row in [titles, ["---"] * len(titles), *cells]) if cells else ""


def _escape(text: str) -> str:
    """Return Markdown that shows as this text, on one line."""
    text = "".join(filter(str.isprintable, " ".join(text.split())))
    text = re.sub(r"[\\`*\[\]|#~$]|(?<![^\W_])_|_(?![^\W_])|^[-+=]", r"\\\g<0>", text)
    text = re.sub(r"^(\d+)([.)])(?=\s|$)", r"\1\\\2", text)
    return text.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")


def _fence(text: str, language: str) -> str:
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return f"{fence}{language}\n{text.strip()}\n{fence}" if text.strip() else ""


def _yaml(value: Any) -> list[str]:
    """Return the lines of nested dicts and lists of strings, integers and None."""
    if not value or not isinstance(value, Mapping | list):
        return [_quote(value) if isinstance(value, str) else json.dumps(value)]
    if isinstance(value, list):
        return [("  " if row else "- ") + line for item in value for row, line in enumerate(_yaml(item))]
    lines = []
    for key, item in value.items():
        is_block = item and isinstance(item, Mapping | list)
        lines += [f"{key}:", *(f"  {line}" for line in _yaml(item))] if is_block else [f"{key}: {_yaml(item)[0]}"]
    return lines


def _quote(text: str) -> str:
    """JSON's quoting would not do: YAML does not join the surrogate pairs in which it spells an emoji."""
    return '"' + "".join(c if c.isprintable() and c not in '"\\' else f"\\U{ord(c):08x}" for c in text) + '"'
