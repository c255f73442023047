"""One example per file, with a folder per class: images or whole texts."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterator
from itertools import groupby
from typing import Any, ClassVar

from shardwright.plugins.convert.columns.rules import ColumnRules
from shardwright.plugins.convert.first_pass import PART_SIZE
from shardwright.plugins.convert.formats.text_table import TextTable, explain_decode_error, is_utf8
from shardwright.plugins.convert.inputs.files import Fetched, InputFile, select_format
from shardwright.plugins.convert.inputs.splits_and_labels import assign_labels, assign_splits
from shardwright.plugins.convert.rows.block import BLOCK_SIZE, Cells, RowBlock, RowLocation
from shardwright.plugins.convert.table import Table
from shardwright.registry.plugin_api import pa

_FILES_PER_UNIT = 256


class _ClassFolders(Table):
    """A Table with one example per file, labeled by its folder."""

    kind: ClassVar[str]  # The format whose file extensions are read.
    label_key: ClassVar[str]
    path_key: ClassVar[str]

    def arrange(self, inputs: list[InputFile], fetched: Fetched) -> tuple[list[InputFile], list[InputFile]]:
        """Assign splits and labels from the folder names."""
        selected, ignored = select_format(inputs, self.kind)
        return assign_labels(assign_splits(selected, by_folder=True)), ignored

    def rules(self, inputs: list[InputFile]) -> ColumnRules:
        """Add the label column, if there are class folders."""
        return super().rules(inputs).with_label(self.label_key if inputs[0].label is not None else None)

    def units(self, inputs: list[InputFile]) -> list[list[InputFile]]:
        """Group consecutive files of the same split."""
        runs = (list(run) for _, run in groupby(inputs, lambda file: file.split))
        return [run[index : index + _FILES_PER_UNIT] for run in runs for index in range(0, len(run), _FILES_PER_UNIT)]

    def _make_block(self, files: list[InputFile], content: dict[str, Cells], size: int) -> RowBlock:
        columns = dict(content)
        if files[0].label is not None:
            unlabeled = {
                row: "is missing: the file is not in a class folder" for row, file in enumerate(files) if not file.label
            }
            columns[self.label_key] = _to_name_cells([file.label or "" for file in files]).with_errors(unlabeled)
        columns[self.path_key] = _to_name_cells([file.name for file in files])
        return RowBlock(columns, len(files), lambda row: RowLocation(files[row].origin), size)


class Images(_ClassFolders):
    """Image files, labeled by their folders."""

    format = kind = "images"
    label_key, path_key = "image/class/label", "image/filename"

    def rules(self, inputs: list[InputFile]) -> ColumnRules:
        """Declare the `image` column as an image."""
        rules = super().rules(inputs)
        return dataclasses.replace(rules, types=rules.types | {"image": "image"})

    def read(self, unit: list[InputFile], start: Any, fetched: Fetched, rules: ColumnRules) -> Iterator[RowBlock]:
        """Yield one block whose image cells hold indices into the unit, so that images are loaded on demand."""
        rows = self._make_block(unit, {"image": _to_name_cells(list(map(str, range(len(unit)))))}, PART_SIZE // 4)
        rows.load = lambda position: unit[int(position)].read(fetched)
        yield rows


class Texts(_ClassFolders, TextTable):
    """Whole text files, labeled by their folders."""

    format, kind = "texts", "lines"
    label_key, path_key = "label", "filename"

    def read(self, unit: list[InputFile], start: Any, fetched: Fetched, rules: ColumnRules) -> Iterator[RowBlock]:
        """Yield the files' contents in blocks."""
        contents: list[bytes] = []
        for done, file in enumerate(unit, 1):
            with self.open(file, fetched) as stream:
                contents.append(stream.read().replace(b"\r\n", b"\n").removesuffix(b"\n"))
            if (size := sum(map(len, contents))) >= BLOCK_SIZE or done == len(unit):
                bad = {
                    row: explain_decode_error(text, self.encoding)
                    for row, text in enumerate(contents)
                    if not is_utf8(text)
                }
                texts = Cells.from_values(
                    pa.array([text.decode(errors="replace") for text in contents], pa.large_string())
                )
                errors = {row: f"cannot be read: {reason}" for row, reason in bad.items()}
                yield self._make_block(unit[done - len(contents) : done], {"text": texts.with_errors(errors)}, size)
                contents = []


def _to_name_cells(names: list[str]) -> Cells:
    """Make a column of file names, escaping bytes that are not UTF-8, as in \\xe9."""
    escaped = [name.encode(errors="surrogateescape").decode(errors="backslashreplace") for name in names]
    return Cells.from_values(pa.array(escaped, pa.large_string()))
