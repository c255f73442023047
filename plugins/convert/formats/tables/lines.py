"""Plain text with one example per line, in one file or in two parallel files."""

from __future__ import annotations

import os
import re
from collections import Counter
from collections.abc import Iterator
from typing import Any, BinaryIO

from shardwright.plugins.convert.columns.rules import ColumnRules
from shardwright.plugins.convert.formats.tables.text_table import (
    MAX_ROW_SIZE,
    TextTable,
    explain_decode_error,
    format_row,
    is_utf8,
    read_blocks,
    split_lines,
)
from shardwright.plugins.convert.inputs.files import Fetched, InputFile, group_by_split, make_sources
from shardwright.plugins.convert.inputs.splits_and_labels import assign_labels, assign_splits
from shardwright.plugins.convert.rows.block import BLOCK_SIZE, BadRow, Cells, RowBlock, RowLocation, find_blanks
from shardwright.registry import DataError, UsageError
from shardwright.registry.plugin_api import format_size, np, pa


class Lines(TextTable):
    """Lines of text files, one example per line."""

    format = "lines"

    def arrange(self, inputs: list[InputFile], fetched: Fetched) -> tuple[list[InputFile], list[InputFile]]:
        """Assign splits, and labels if the files are in class folders."""
        selected, ignored = super().arrange(inputs, fetched)
        return assign_labels(selected), ignored

    def rules(self, inputs: list[InputFile]) -> ColumnRules:
        """Add the `label` column, if there are class folders."""
        return super().rules(inputs).with_label("label" if inputs[0].label is not None else None)

    def read(self, unit: list[InputFile], start: Any, fetched: Fetched, rules: ColumnRules) -> Iterator[RowBlock]:
        """Yield the file's non-blank lines in blocks."""
        (file,) = unit

        def parse(data: bytes, line: int, is_last: bool) -> tuple[RowBlock, int, int] | None:
            lines, used = split_lines(data, is_last, file.origin, line)
            rows = _make_block({"text": (file.origin, lines)}, line, self.encoding, "blank line")
            if file.label is not None:
                rows.columns["label"] = Cells.from_values(pa.array([file.label] * rows.count, pa.large_string()))
            return (rows, used, len(lines)) if used or is_last else None

        with self.open(file, fetched) as stream:
            yield from read_blocks(stream, file.origin, start or [stream.tell(), 1], parse)


class Parallel(TextTable):
    """Aligned lines of two text files, given as SOURCE,TARGET."""

    format = "parallel"

    def input_paths(self) -> dict[str, list[str]]:
        """Return the paths by split, with each pair as two consecutive paths."""
        return {
            split: [side for path in paths for side in _split_pair(path)]
            for split, paths in group_by_split(self.paths).items()
        }

    def arrange(self, inputs: list[InputFile], fetched: Fetched) -> tuple[list[InputFile], list[InputFile]]:
        """Pair the files, and return each source file followed by its target."""
        keys = list(make_sources(self.input_paths()))
        pairs: list[tuple[InputFile, InputFile]] = []
        for pair in zip(keys[::2], keys[1::2], strict=True):
            sources, targets = ([file for file in inputs if file.source == key] for key in pair)
            if len(sources) != len(targets) or (
                len(sources) > 1 and _distinct_name_parts(sources) != _distinct_name_parts(targets)
            ):
                raise UsageError(
                    f"The {len(sources)} files of {pair[0]} and the {len(targets)} of {pair[1]} do not pair up. "
                    "Give each pair as SOURCE,TARGET."
                )
            pairs += zip(sources, targets, strict=True)
        arranged: list[InputFile] = []
        for source, (_, target) in zip(assign_splits([source for source, _ in pairs]), pairs, strict=True):
            arranged += [source, target._replace(split=source.split)]
        return arranged, []

    def units(self, inputs: list[InputFile]) -> list[list[InputFile]]:
        """Group each source file with its target."""
        return [inputs[index : index + 2] for index in range(0, len(inputs), 2)]

    def read(self, unit: list[InputFile], start: Any, fetched: Fetched, rules: ColumnRules) -> Iterator[RowBlock]:
        """Read both files in step. Different numbers of lines are an error."""
        source, target = unit
        with self.open(source, fetched) as left, self.open(target, fetched) as right:
            left_at, right_at, line = start or [left.tell(), right.tell(), 1]
            left.seek(left_at)
            right.seek(right_at)
            while True:
                inputs, targets, size = [], [], 0
                while size < BLOCK_SIZE:
                    first, second = left.readline(MAX_ROW_SIZE), right.readline(MAX_ROW_SIZE)
                    if not (first and second):
                        break
                    inputs.append(first)
                    targets.append(second)
                    size += len(first) + len(second)
                sides = {"inputs": _split_side(source, inputs, line), "targets": _split_side(target, targets, line)}
                rows = _make_block(sides, line, self.encoding, "pair with a blank side")
                line += len(inputs)
                if size < BLOCK_SIZE:
                    _check_ends(unit, [_count_remaining(first, left), _count_remaining(second, right)], line - 1)
                rows.size, rows.end = size, [left.tell(), right.tell(), line]
                yield rows
                if size < BLOCK_SIZE:
                    return


def _split_pair(path: str) -> list[str]:
    """Split at the comma outside braces. If there are several, use the one that gives two existing files."""
    masked = re.sub(r"\{[^{}]*\}", lambda match: "_" * len(match[0]), path)
    cuts = [[path[:index], path[index + 1 :]] for index, character in enumerate(masked) if character == ","]
    if len(cuts) > 1:
        cuts = [cut for cut in cuts if all(map(os.path.exists, cut))]
    if len(cuts) != 1:
        raise UsageError(f"Parallel text must be given as SOURCE,TARGET, two paths separated by a comma, not {path!r}.")
    return cuts[0]


def _distinct_name_parts(inputs: list[InputFile]) -> list[str]:
    """Strip the prefix and suffix that all the names share."""
    names = [file.name for file in inputs]
    start = len(os.path.commonprefix(names))  # noqa: RUF071
    end = len(os.path.commonprefix([name[start:][::-1] for name in names]))  # noqa: RUF071
    return [name[start : len(name) - end] for name in names]


def _split_side(file: InputFile, lines: list[bytes], line: int) -> tuple[str, list[bytes]]:
    if lines and len(lines[-1]) == MAX_ROW_SIZE:
        raise DataError(f"{file.origin}, line {line + len(lines) - 1} is longer than {format_size(MAX_ROW_SIZE)}.")
    return file.origin, split_lines(b"".join(lines), True, file.origin, line)[0]


def _count_remaining(first: bytes, stream: BinaryIO) -> int:
    """Count the remaining lines, ignoring trailing blank ones."""
    count = int(bool(first.strip()))
    for number, line in enumerate(stream, 2):
        count = number if line.strip() else count
    return count


def _check_ends(unit: list[InputFile], remaining: list[int], paired: int) -> None:
    if any(remaining):
        raise DataError(
            f"{unit[0].origin} has {paired + remaining[0]:,} lines and {unit[1].origin} has {paired + remaining[1]:,}, "
            "so they cannot be paired. Look for a missing line, or a line break inside a sentence."
        )


def _make_block(
    sides: dict[str, tuple[str, list[bytes]]], line: int, encoding: str | None, blank_reason: str
) -> RowBlock:
    """Make a block from aligned lists of lines. A bad or blank line drops its whole row."""
    rejects: dict[int, BadRow] = {}
    texts = {}
    for name, (origin, lines) in sides.items():
        try:
            texts[name] = pa.array(lines, pa.large_binary()).cast(pa.large_string())
        except pa.ArrowInvalid:
            bad = {index: text for index, text in enumerate(lines) if not is_utf8(text)}
            for index, text in bad.items():
                where = RowLocation(origin, "line", line + index)
                rejects.setdefault(index, BadRow(where, explain_decode_error(text, encoding), format_row(text)))
            good = ["" if index in bad else text.decode() for index, text in enumerate(lines)]
            texts[name] = pa.array(good, pa.large_string())
    kept = np.flatnonzero(~np.any([find_blanks(column) for column in texts.values()], axis=0))
    origin, lines = next(iter(sides.values()))
    return RowBlock(
        {name: Cells.from_values(column.take(kept)) for name, column in texts.items()},
        len(kept),
        lambda row: RowLocation(origin, "line", line + int(kept[row])),
        0,
        content=lambda row: format_row(lines[kept[row]]),
        rejects=[rejects[index] for index in sorted(rejects)],
        skipped=Counter({blank_reason: len(lines) - len(kept) - len(rejects)}),
    )
