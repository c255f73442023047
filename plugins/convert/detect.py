"""The format of a user's files, from their content."""

from __future__ import annotations

import os
import re
from collections import Counter

from shardwright.plugins.convert.formats.csv_dialect import NUMBER, Dialect, first_lines, sample, usual_width
from shardwright.plugins.convert.inputs import Fetched, Input, Paths, by_split, list_inputs, named_sources
from shardwright.plugins.convert.layout import splits_in
from shardwright.plugins.convert.text_files import open_text
from shardwright.registry import DataError, UsageError
from shardwright.registry._util.units import KB
from shardwright.registry.records.compression import decompressed
from shardwright.registry.records.framing import HEADER, length_in
from shardwright.registry.sources import Fetcher
from shardwright.registry.sources.source import is_http

_HEAD = 64 * KB
_MAGIC = {
    "parquet": rb"PAR1",
    "images": rb"\x89PNG|\xff\xd8\xff|GIF8[79]a|RIFF....WEBP|II\*\0|MM\0\*|BM....\0\0\0\0|....ftypavif",
    "arrays": rb"\x93NUMPY|\x89HDF|\x80[\x02-\x05][\x95}c]|\(dp\d",
}
_REFUSED = {
    rb"PK\x03\x04": "is a zip or a spreadsheet. Give a zip as a path of its own; save a spreadsheet as CSV",
    rb"\xd0\xcf\x11\xe0": "is an Excel or Word file. Save it as CSV UTF-8",
    rb"(?i)(\xef\xbb\xbf)?\s*<(!doctype html|html|\?xml)": "is a web page or XML. For its lines, pass --format lines",
}


def detect_format(paths: Paths, fetcher: Fetcher, name: str, encoding: str | None) -> str:
    given = by_split(paths)
    if any(_is_pair(path) for each in given.values() for path in each):
        return "parallel"
    sources = named_sources(given)
    fetched = fetcher.fetch({key: source for key, (_, source) in sources.items()}, dataset=name)
    inputs = list_inputs(sources, fetched)
    inputs = [one for one in inputs if one.is_named or one.kind != "other"] or inputs
    if any(_is_coco(one, fetched) for one in [one for one in inputs if one.suffix == ".json"][:20]):
        return "coco"
    if all(one.kind == "lines" for one in inputs) and _has_class_folders(inputs):
        return _texts(inputs[0], fetched)
    best, example = _usual_format(inputs, fetched, encoding)
    return _texts(example, fetched) if best == "lines" and _has_class_folders(inputs) else best


def _usual_format(inputs: list[Input], fetched: Fetched, encoding: str | None) -> tuple[str, Input]:
    """With a file that has it. One file speaks for those named like it; an empty or broken one lets the next speak."""
    groups: dict[str | None, list[Input]] = {}
    for one in inputs:
        groups.setdefault(one.kind, []).append(one)
    votes: Counter[str] = Counter()
    examples = {}
    for kind, group in groups.items():
        each = (_format_of(one, fetched, encoding) for one in group[:20])
        found = "images" if kind == "images" else next(filter(None, each), None)
        if found:
            votes[found] += len(group)
            examples[found] = group[0]
    if not votes:
        raise DataError(f"{inputs[0].origin} is empty, or of no format that can be converted. Name one with --format.")
    (best, count), *others = votes.most_common()
    if others:
        other, other_count = others[0]
        if count < 3 * other_count or examples[other].is_named:
            raise UsageError(
                f"The files are of several formats: {examples[best].origin} is {best}, and {examples[other].origin} "
                f"is {other}. Give only one kind, or choose with --format."
            )
    return best, examples[best]


def _is_pair(path: str) -> bool:
    if is_http(path):  # Its query may have commas.
        return re.search(r",https?://", path) is not None
    return "," in re.sub(r"\{[^{}]*\}", "", path) and not os.path.exists(path)


def _texts(first: Input, fetched: Fetched) -> str:
    if len(first.read(fetched, _HEAD)) < _HEAD:
        return "texts"
    raise UsageError(
        f"{first.origin} is long, and in one of several folders. Pass --format texts if each file is an example, or "
        "--format lines if each line is."
    )


def _has_class_folders(inputs: list[Input]) -> bool:
    return len({one.folders[-1] for one in inputs if not splits_in(one.folders[-1]) and not one.is_named}) > 1


def _is_coco(one: Input, fetched: Fetched) -> bool:
    """One object, in which the list of images comes with their sizes."""
    head = one.read(fetched, 4 * _HEAD)
    is_one_object = re.match(rb"(\xef\xbb\xbf)?\s*\{", head) and not re.search(rb"\}\r?\n\{", head)
    entries = rb'"images"\s*:\s*\[\s*\{[^\]]*?"file_name"|"annotations"\s*:\s*\[\s*\{[^}]*?"(image_id|bbox)"'
    if len(head) == 4 * _HEAD:  # Thousands of categories may come before either list.
        entries += rb'|"categories"\s*:\s*\[\s*\{[^}]*?"id"'
    return bool(is_one_object and re.search(entries, head))


def _format_of(one: Input, fetched: Fetched, encoding: str | None) -> str | None:
    if not one.name:
        return "arrays"
    head = one.read(fetched, _HEAD)
    for name, magic in _MAGIC.items():
        if re.match(magic, head, re.DOTALL):
            return name
    if _is_tfrecord(head):
        return "tfrecord"
    if one.kind in ("arrays", "parquet", "tfrecord"):
        return one.kind
    for magic, reason in _REFUSED.items():
        if re.match(magic, head):
            raise UsageError(f"{one.origin} {reason}.")
    with open_text(one, fetched, encoding) as file:
        head = file.read(_HEAD)
    if not head.strip() or len(re.findall(rb"[\0-\x08\x0e-\x1a]", head)) > max(8, len(head) // 16):
        return None
    if re.match(rb'\s*(\[\s*)?\{\s*("[^"\n]*"\s*:|\})', head) or one.kind == "jsonl":
        return "jsonl"
    return "csv" if one.kind == "csv" or _is_table(head, one) else "lines"


def _is_tfrecord(head: bytes) -> bool:
    try:
        return length_in(next(decompressed([head], _HEAD))[:HEADER]) >= 0
    except DataError:
        return False


def _is_table(head: bytes, one: Input) -> bool:
    """Whether every line has as many cells as the others. Prose may too, so commas need a column of numbers."""
    is_last = len(head) < _HEAD
    lines = [line.decode(errors="replace") for line in first_lines(head, is_last)]
    for separator in "\t;|,":
        rows = sample(lines, Dialect(separator, quotes=separator != "\t"), is_last)
        width = usual_width(rows)
        full = [row.cells for row in rows if len(row.cells) == width]
        if width < 2 or len(full) < max(2, 0.9 * len(rows)):
            continue
        columns = list(zip(*full[1:], strict=True))
        if any(all(map(NUMBER.fullmatch, cells)) for cells in columns):
            return True
        if separator == "\t" and all(any(cells) for cells in columns):
            return True
        if len(full) >= 5 and not all(cell.startswith(" ") for cells in columns[1:] for cell in cells):
            raise UsageError(
                f"{one.origin} may be a table, since each line has {width - 1} of {separator!r}. "
                "Choose with --format csv or --format lines."
            )
    return False
