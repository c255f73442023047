"""Plain text: an example a line, of one file or of two in parallel."""

from __future__ import annotations

import os
import re
from collections import Counter
from collections.abc import Iterator
from typing import Any, BinaryIO

from shardwright.plugins.convert.cells import Cells, are_blank
from shardwright.plugins.convert.inputs import Fetched, Input, by_split, named_sources
from shardwright.plugins.convert.layout import with_classes, with_splits
from shardwright.plugins.convert.rows import Place, Reject, Rows
from shardwright.plugins.convert.rules import Rules
from shardwright.plugins.convert.table import TextTable
from shardwright.plugins.convert.text_files import (
    BLOCK,
    LONGEST_ROW,
    is_utf8,
    read_blocks,
    shown,
    undecodable,
    whole_lines,
)
from shardwright.registry import DataError, UsageError
from shardwright.registry._util.lazy import np, pa
from shardwright.registry._util.units import format_size


class Lines(TextTable):
    """Lines of text."""

    format = "lines"

    def arrange(self, inputs: list[Input], fetched: Fetched) -> tuple[list[Input], list[Input]]:
        taken, left_out = super().arrange(inputs, fetched)
        return with_classes(taken), left_out

    def rules(self, inputs: list[Input]) -> Rules:
        return super().rules(inputs).with_label("label" if inputs[0].label is not None else None)

    def read(self, unit: list[Input], start: Any, fetched: Fetched, rules: Rules) -> Iterator[Rows]:
        (one,) = unit

        def parse(data: bytes, line: int, is_last: bool) -> tuple[Rows, int, int] | None:
            lines, used = whole_lines(data, is_last, one.origin, line)
            rows = _rows({"text": (one.origin, lines)}, line, self.encoding, "blank line")
            if one.label is not None:
                rows.columns["label"] = Cells.of(pa.array([one.label] * rows.count, pa.large_string()))
            return (rows, used, len(lines)) if used or is_last else None

        with self.open(one, fetched) as file:
            yield from read_blocks(file, one.origin, start or [file.tell(), 1], parse)


class Parallel(TextTable):
    """Pairs of lines from two files, each given as SOURCE,TARGET."""

    format = "parallel"

    def input_paths(self) -> dict[str, list[str]]:
        return {split: [side for path in each for side in _sides(path)] for split, each in by_split(self.paths).items()}

    def arrange(self, inputs: list[Input], fetched: Fetched) -> tuple[list[Input], list[Input]]:
        """Each source file, and then its target."""
        keys = list(named_sources(self.input_paths()))
        pairs: list[tuple[Input, Input]] = []
        for pair in zip(keys[::2], keys[1::2], strict=True):
            sources, targets = ([one for one in inputs if one.source == key] for key in pair)
            if len(sources) != len(targets) or (len(sources) > 1 and _differences(sources) != _differences(targets)):
                raise UsageError(
                    f"The {len(sources)} files of {pair[0]} and the {len(targets)} of {pair[1]} do not pair up. "
                    "Give each pair as SOURCE,TARGET."
                )
            pairs += zip(sources, targets, strict=True)
        arranged: list[Input] = []
        for source, (_, target) in zip(with_splits([source for source, _ in pairs]), pairs, strict=True):
            arranged += [source, target._replace(split=source.split)]
        return arranged, []

    def units(self, inputs: list[Input]) -> list[list[Input]]:
        return [inputs[at : at + 2] for at in range(0, len(inputs), 2)]

    def read(self, unit: list[Input], start: Any, fetched: Fetched, rules: Rules) -> Iterator[Rows]:
        source, target = unit
        with self.open(source, fetched) as left, self.open(target, fetched) as right:
            left_at, right_at, line = start or [left.tell(), right.tell(), 1]
            left.seek(left_at)
            right.seek(right_at)
            while True:
                inputs, targets, size = [], [], 0
                while size < BLOCK:
                    first, second = left.readline(LONGEST_ROW), right.readline(LONGEST_ROW)
                    if not (first and second):
                        break
                    inputs.append(first)
                    targets.append(second)
                    size += len(first) + len(second)
                sides = {"inputs": _side(source, inputs, line), "targets": _side(target, targets, line)}
                rows = _rows(sides, line, self.encoding, "pair with a blank side")
                line += len(inputs)
                if size < BLOCK:
                    _check_ends(unit, [_rest(first, left), _rest(second, right)], line - 1)
                rows.size, rows.end = size, [left.tell(), right.tell(), line]
                yield rows
                if size < BLOCK:
                    return


def _sides(path: str) -> list[str]:
    """Split at the one comma that is outside braces; of several, at the one that leaves two files."""
    masked = re.sub(r"\{[^{}]*\}", lambda match: "_" * len(match[0]), path)
    cuts = [[path[:at], path[at + 1 :]] for at, character in enumerate(masked) if character == ","]
    if len(cuts) > 1:
        cuts = [cut for cut in cuts if all(map(os.path.exists, cut))]
    if len(cuts) != 1:
        raise UsageError(f"Parallel text is given as SOURCE,TARGET, two paths with a comma between; not {path!r}.")
    return cuts[0]


def _differences(inputs: list[Input]) -> list[str]:
    """What is left of each name without the start and the end that all share."""
    names = [one.name for one in inputs]
    start = len(os.path.commonprefix(names))  # noqa: RUF071
    end = len(os.path.commonprefix([name[start:][::-1] for name in names]))  # noqa: RUF071
    return [name[start : len(name) - end] for name in names]


def _side(one: Input, lines: list[bytes], line: int) -> tuple[str, list[bytes]]:
    if lines and len(lines[-1]) == LONGEST_ROW:
        raise DataError(f"{one.origin}, line {line + len(lines) - 1} is longer than {format_size(LONGEST_ROW)}.")
    return one.origin, whole_lines(b"".join(lines), True, one.origin, line)[0]


def _rest(first: bytes, file: BinaryIO) -> int:
    """The lines that are left, up to the last that is not blank."""
    count = int(bool(first.strip()))
    for number, line in enumerate(file, 2):
        count = number if line.strip() else count
    return count


def _check_ends(unit: list[Input], rests: list[int], paired: int) -> None:
    if any(rests):
        raise DataError(
            f"{unit[0].origin} has {paired + rests[0]:,} lines and {unit[1].origin} has {paired + rests[1]:,}, so they "
            "cannot be paired. Look for a missing line, or a line break inside a sentence."
        )


def _rows(sides: dict[str, tuple[str, list[bytes]]], line: int, encoding: str | None, blank: str) -> Rows:
    """Rows of lines that stand side by side. A line that is bad or blank takes its whole row out."""
    rejects: dict[int, Reject] = {}
    texts = {}
    for name, (origin, lines) in sides.items():
        try:
            texts[name] = pa.array(lines, pa.large_binary()).cast(pa.large_string())
        except pa.ArrowInvalid:
            bad = {at: text for at, text in enumerate(lines) if not is_utf8(text)}
            for at, text in bad.items():
                place = Place(origin, "line", line + at)
                rejects.setdefault(at, Reject(place, undecodable(text, encoding), shown(text)))
            good = ["" if at in bad else text.decode() for at, text in enumerate(lines)]
            texts[name] = pa.array(good, pa.large_string())
    kept = np.flatnonzero(~np.any([are_blank(each) for each in texts.values()], axis=0))
    origin, lines = next(iter(sides.values()))
    return Rows(
        {name: Cells.of(each.take(kept)) for name, each in texts.items()},
        len(kept),
        lambda row: Place(origin, "line", line + int(kept[row])),
        0,
        content=lambda row: shown(lines[kept[row]]),
        rejects=[rejects[at] for at in sorted(rejects)],
        skipped=Counter({blank: len(lines) - len(kept) - len(rejects)}),
    )
