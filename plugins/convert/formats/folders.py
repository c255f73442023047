"""An example a file, in a folder for each class: images, or whole texts."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterator
from itertools import groupby
from typing import Any, ClassVar

from shardwright.plugins.convert.cells import Cells
from shardwright.plugins.convert.inputs import Fetched, Input, of_kind
from shardwright.plugins.convert.layout import with_classes, with_splits
from shardwright.plugins.convert.rows import Place, Rows
from shardwright.plugins.convert.rules import Rules
from shardwright.plugins.convert.survey import PART_SIZE
from shardwright.plugins.convert.table import Table, TextTable
from shardwright.plugins.convert.text_files import BLOCK, is_utf8, undecodable
from shardwright.registry._util.lazy import pa

_FILES_A_UNIT = 256


class _Folders(Table):
    kind: ClassVar[str]
    label_key: ClassVar[str]
    path_key: ClassVar[str]

    def arrange(self, inputs: list[Input], fetched: Fetched) -> tuple[list[Input], list[Input]]:
        taken, left_out = of_kind(inputs, self.kind)
        return with_classes(with_splits(taken, by_folder=True)), left_out

    def rules(self, inputs: list[Input]) -> Rules:
        return super().rules(inputs).with_label(self.label_key if inputs[0].label is not None else None)

    def units(self, inputs: list[Input]) -> list[list[Input]]:
        runs = (list(run) for _, run in groupby(inputs, lambda one: one.split))
        return [run[at : at + _FILES_A_UNIT] for run in runs for at in range(0, len(run), _FILES_A_UNIT)]

    def _rows_of(self, files: list[Input], first: dict[str, Cells], size: int) -> Rows:
        columns = dict(first)
        if files[0].label is not None:
            outside = {
                row: "is missing: the file is in no class's folder" for row, one in enumerate(files) if not one.label
            }
            columns[self.label_key] = _names([one.label or "" for one in files]).faulting(outside)
        columns[self.path_key] = _names([one.name for one in files])
        return Rows(columns, len(files), lambda row: Place(files[row].origin), size)


class Images(_Folders):
    """Images, labelled by their folders."""

    format = kind = "images"
    label_key, path_key = "image/class/label", "image/filename"

    def rules(self, inputs: list[Input]) -> Rules:
        rules = super().rules(inputs)
        return dataclasses.replace(rules, types=rules.types | {"image": "image"})

    def read(self, unit: list[Input], start: Any, fetched: Fetched, rules: Rules) -> Iterator[Rows]:
        """An image's cell holds its position in the unit, so that it is loaded only when it is used."""
        rows = self._rows_of(unit, {"image": _names(list(map(str, range(len(unit)))))}, PART_SIZE // 4)
        rows.load = lambda position: unit[int(position)].read(fetched)
        yield rows


class Texts(_Folders, TextTable):
    """Whole text files, labelled by their folders."""

    format, kind = "texts", "lines"
    label_key, path_key = "label", "filename"

    def read(self, unit: list[Input], start: Any, fetched: Fetched, rules: Rules) -> Iterator[Rows]:
        contents: list[bytes] = []
        for done, one in enumerate(unit, 1):
            with self.open(one, fetched) as file:
                contents.append(file.read().replace(b"\r\n", b"\n").removesuffix(b"\n"))
            if (size := sum(map(len, contents))) >= BLOCK or done == len(unit):
                bad = {row: undecodable(text, self.encoding) for row, text in enumerate(contents) if not is_utf8(text)}
                texts = Cells.of(pa.array([text.decode(errors="replace") for text in contents], pa.large_string()))
                faults = {row: f"cannot be read: {reason}" for row, reason in bad.items()}
                yield self._rows_of(unit[done - len(contents) : done], {"text": texts.faulting(faults)}, size)
                contents = []


def _names(names: list[str]) -> Cells:
    """A byte of a file's name that is no UTF-8 is spelt out, as \\xe9."""
    spelt = [name.encode(errors="surrogateescape").decode(errors="backslashreplace") for name in names]
    return Cells.of(pa.array(spelt, pa.large_string()))
