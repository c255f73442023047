"""Detect the format of the input from its content."""

from __future__ import annotations

import logging
import os
import re
from collections import Counter

from shardwright.plugins.convert.formats.media.detect_layout import detect_layout
from shardwright.plugins.convert.formats.tables.csv_sniffer import (
    NUMBER,
    CsvDialect,
    complete_lines,
    modal_width,
    sample_records,
)
from shardwright.plugins.convert.formats.tables.text_table import open_text
from shardwright.plugins.convert.formats.tables.xlsx import is_workbook
from shardwright.plugins.convert.inputs.files import (
    Fetched,
    InputFile,
    Paths,
    group_by_split,
    is_http,
    list_inputs,
    make_sources,
)
from shardwright.plugins.convert.inputs.own_files import is_parquet_export, read_manifests
from shardwright.plugins.convert.inputs.splits_and_labels import find_splits
from shardwright.registry import DataError, UsageError
from shardwright.registry.plugin_api import is_tfrecord, join_truncated
from shardwright.registry.sources import Fetcher

log = logging.getLogger("shardwright")
_HEAD_SIZE = 64 * 2**10
_MAGIC = {
    "parquet": rb"PAR1",
    "images": rb"\x89PNG|\xff\xd8\xff|GIF8[79]a|RIFF....WEBP|II\*\0|MM\0\*|BM....\0\0\0\0|....ftypavif",
    "arrays": rb"\x93NUMPY|\x89HDF|\x80[\x02-\x05][\x95}c]|\(dp\d",
}
_UNSUPPORTED = {
    rb"PK\x03\x04": "is a zip. Pass it as a separate path",
    rb"\xd0\xcf\x11\xe0": "is an Excel or Word file. Give a workbook the extension .xls, or pass --format xlsx",
    rb"(?i)(\xef\xbb\xbf)?\s*<(!doctype html|html|\?xml)": "is a web page or XML. Pass --format lines to read it",
}


def detect_format(paths: Paths, fetcher: Fetcher, name: str, encoding: str | None) -> str:
    """Return the format of the files at `paths`, as a key of FORMATS. URLs are downloaded first."""
    given = group_by_split(paths)
    if any(_is_pair(path) for split_paths in given.values() for path in split_paths):
        return "parallel"
    sources = make_sources(given)
    fetched = fetcher.fetch({key: source for key, (_, source) in sources.items()}, dataset=name)
    if all(map(is_parquet_export, fetched.values())):
        return "huggingface"
    inputs = list_inputs(sources, fetched)
    every_file, inputs = (
        inputs,
        [file for file in inputs if file.is_explicit or file.suffix_format != "other"] or inputs,
    )
    if any(_is_coco(file, fetched) for file in [file for file in inputs if file.suffix == ".json"][:20]):
        return "coco"
    if layout := detect_layout(every_file, fetched):
        return layout
    if all(file.suffix_format in ("other", None) for file in inputs) and any(
        is_workbook(file, fetched) for file in inputs[:20]
    ):
        return "xlsx"
    if all(file.suffix_format == "lines" for file in inputs) and _has_class_folders(inputs):
        return _confirm_texts(inputs[0], fetched)
    best, example = _vote_on_format(inputs, fetched, encoding)
    if best == "tfrecord":
        _warn_of_several_builds(fetched)
    return _confirm_texts(example, fetched) if best == "lines" and _has_class_folders(inputs) else best


def _vote_on_format(inputs: list[InputFile], fetched: Fetched, encoding: str | None) -> tuple[str, InputFile]:
    """Return the most common format, and a file that has it.

    Files are grouped by extension, and the first recognizable file of each group votes for all of it.
    """
    groups: dict[str | None, list[InputFile]] = {}
    for file in inputs:
        groups.setdefault(file.suffix_format, []).append(file)
    votes: Counter[str] = Counter()
    examples = {}
    for kind, group in groups.items():
        candidates = (_detect_file_format(file, fetched, encoding) for file in group[:20])
        found = "images" if kind == "images" else next(filter(None, candidates), None)
        if found:
            votes[found] += len(group)
            examples[found] = group[0]
    if not votes:
        raise DataError(f"{inputs[0].origin} is empty or in an unknown format. Specify one with --format.")
    (best, count), *others = votes.most_common()
    if others:
        other, other_count = others[0]
        if count < 3 * other_count or examples[other].is_explicit:
            raise UsageError(
                f"The files are in several formats: {examples[best].origin} is {best}, and {examples[other].origin} "
                f"is {other}. Pass files of one format, or choose one with --format."
            )
    return best, examples[best]


def _warn_of_several_builds(fetched: Fetched) -> None:
    for key, files in fetched.items():
        if len(builds := read_manifests(files, files.names())) > 1:
            log.warning(
                "%s holds several datasets, which are merged as plain records: %s. To convert one, pass dataset:NAME.",
                key,
                join_truncated(builds),
            )


def _is_pair(path: str) -> bool:
    """Return whether a path has the form SOURCE,TARGET."""
    if is_http(path):  # A query string may contain commas.
        return re.search(r",https?://", path) is not None
    return "," in re.sub(r"\{[^{}]*\}", "", path) and not os.path.exists(path)


def _confirm_texts(first: InputFile, fetched: Fetched) -> str:
    """Return "texts" for class folders of text files, unless the first file is so long that "lines" is as likely."""
    if len(first.read(fetched, _HEAD_SIZE)) < _HEAD_SIZE:
        return "texts"
    raise UsageError(
        f"{first.origin} is a long text file in one of several folders. "
        "Pass --format texts if each file is an example, or --format lines if each line is."
    )


def _has_class_folders(inputs: list[InputFile]) -> bool:
    return len({file.folders[-1] for file in inputs if not find_splits(file.folders[-1]) and not file.is_explicit}) > 1


def _is_coco(file: InputFile, fetched: Fetched) -> bool:
    """Return whether the file is a single JSON object with COCO's lists."""
    head = file.read(fetched, 4 * _HEAD_SIZE)
    is_one_object = re.match(rb"(\xef\xbb\xbf)?\s*\{", head) and not re.search(rb"\}\r?\n\{", head)
    entries = rb'"images"\s*:\s*\[\s*\{[^\]]*?"file_name"|"annotations"\s*:\s*\[\s*\{[^}]*?"(image_id|bbox)"'
    if len(head) == 4 * _HEAD_SIZE:  # Thousands of categories may come before either list.
        entries += rb'|"categories"\s*:\s*\[\s*\{[^}]*?"id"'
    return bool(is_one_object and re.search(entries, head))


def _detect_file_format(file: InputFile, fetched: Fetched, encoding: str | None) -> str | None:
    """Return one file's format, or None if it is empty or unrecognized."""
    if not file.name:
        return "arrays"
    head = file.read(fetched, _HEAD_SIZE)
    for name, magic in _MAGIC.items():
        if re.match(magic, head, re.DOTALL):
            return name
    if is_tfrecord(head):
        return "tfrecord"
    if file.suffix_format in ("arrays", "parquet", "tfrecord"):
        return file.suffix_format
    for magic, reason in _UNSUPPORTED.items():
        if re.match(magic, head):
            raise UsageError(f"{file.origin} {reason}.")
    with open_text(file, fetched, encoding) as stream:
        head = stream.read(_HEAD_SIZE)
    if not head.strip() or len(re.findall(rb"[\0-\x08\x0e-\x1a]", head)) > max(8, len(head) // 16):
        return None
    if re.match(rb'\s*(\[\s*)?\{\s*("[^"\n]*"\s*:|\})', head) or file.suffix_format == "jsonl":
        return "jsonl"
    return "csv" if file.suffix_format == "csv" or _is_table(head, file) else "lines"


def _is_table(head: bytes, file: InputFile) -> bool:
    """Return whether the lines have equal numbers of cells. Prose can too, so commas also need a numeric column."""
    is_last = len(head) < _HEAD_SIZE
    lines = [line.decode(errors="replace") for line in complete_lines(head, is_last)]
    for separator in "\t;|,":
        rows = sample_records(lines, CsvDialect(separator, quotes=separator != "\t"), is_last)
        width = modal_width(rows)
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
                f"{file.origin} may be a table, since each line has {width} cells separated by {separator!r}. "
                "Choose with --format csv or --format lines."
            )
    return False
