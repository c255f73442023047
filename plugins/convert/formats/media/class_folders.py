"""One example per file, with a folder per class: images, audio, videos or whole texts."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterator
from itertools import groupby
from typing import Any, ClassVar

from shardwright.plugins.convert.columns.media import AUDIO_SUFFIXES, MEDIA_TYPES, VIDEO_SUFFIXES
from shardwright.plugins.convert.columns.rules import ColumnRules
from shardwright.plugins.convert.first_pass import PART_SIZE
from shardwright.plugins.convert.formats.tables.text_table import TextTable, explain_decode_error, is_utf8
from shardwright.plugins.convert.inputs.files import Fetched, InputFile, select_format
from shardwright.plugins.convert.inputs.splits_and_labels import assign_labels, assign_splits
from shardwright.plugins.convert.rows.block import BLOCK_SIZE, Cells, RowBlock, RowLocation
from shardwright.plugins.convert.table import Table
from shardwright.registry import UsageError
from shardwright.registry.plugin_api import pa

_FILES_PER_UNIT = 256  # Even, so that a unit of image and mask pairs holds whole pairs.


class _ClassFolders(Table):
    """A Table with one example per file, labeled by its folder."""

    kind: ClassVar[str]  # The format whose file extensions are read.
    label_key: ClassVar[str]
    path_key: ClassVar[str]

    def arrange(self, inputs: list[InputFile], fetched: Fetched) -> tuple[list[InputFile], list[InputFile]]:
        """Assign splits and labels from the folder names."""
        selected, ignored = self._select(inputs)
        return assign_labels(assign_splits(selected, by_folder=True)), ignored

    def _select(self, inputs: list[InputFile]) -> tuple[list[InputFile], list[InputFile]]:
        return select_format(inputs, self.kind)

    def rules(self, inputs: list[InputFile]) -> ColumnRules:
        """Add the label column, if there are class folders."""
        return super().rules(inputs).with_label(self.label_key if inputs[0].label is not None else None)

    def units(self, inputs: list[InputFile]) -> list[list[InputFile]]:
        """Group consecutive files of the same split."""
        return group_into_units(inputs)

    def stable_units(self, inputs: list[InputFile]) -> list[list[InputFile]]:
        """Group consecutive files of the same split, by their names."""
        return group_by_names(inputs)

    def _make_block(self, files: list[InputFile], content: dict[str, Cells], size: int) -> RowBlock:
        columns = dict(content)
        if files[0].label is not None:
            unlabeled = {
                row: "is missing: the file is not in a class folder" for row, file in enumerate(files) if not file.label
            }
            columns[self.label_key] = to_name_cells([file.label or "" for file in files]).with_errors(unlabeled)
        columns[self.path_key] = to_name_cells([file.name for file in files])
        return RowBlock(columns, len(files), lambda row: RowLocation(files[row].origin), size)


class _MediaFolders(_ClassFolders):
    """Media files, labeled by their folders."""

    column: ClassVar[str]  # The name of the files' column, and its default type.
    suffixes: ClassVar[tuple[str, ...]] = ()
    label_key, path_key = "label", "filename"

    def rules(self, inputs: list[InputFile]) -> ColumnRules:
        """Declare the type of the files' column, which the user may change to another kind of media."""
        rules = super().rules(inputs)
        chosen = rules.types.get(self.column)
        return dataclasses.replace(
            rules, types=rules.types | {self.column: chosen if chosen in MEDIA_TYPES else self.column}
        )

    def read(self, unit: list[InputFile], start: Any, fetched: Fetched, rules: ColumnRules) -> Iterator[RowBlock]:
        """Yield one block whose media cells hold indices into the unit, so that files are loaded on demand."""
        rows = self._make_block(unit, {self.column: to_name_cells(list(map(str, range(len(unit)))))}, PART_SIZE // 4)
        rows.load = lambda position: unit[int(position)].read(fetched)
        yield rows

    def _select(self, inputs: list[InputFile]) -> tuple[list[InputFile], list[InputFile]]:
        if not self.suffixes:
            return super()._select(inputs)
        selected = dict.fromkeys(file for file in inputs if file.is_explicit or file.suffix in self.suffixes)
        if not selected:
            raise UsageError(
                f"No file has one of the extensions {', '.join(self.suffixes)}. Pass the files explicitly."
            )
        return list(selected), [file for file in inputs if file not in selected]


class Images(_MediaFolders):
    """Image files, labeled by their folders."""

    format = kind = "images"
    column, label_key, path_key = "image", "image/class/label", "image/filename"

    def find_corrections(self, inputs: list[InputFile], fetched: Fetched) -> list[str]:
        """Look in the PNG headers for 16 bits a sample."""
        heads = (file.read(fetched, 25) for file in inputs if file.suffix == ".png")
        return ["16-bit images"] if any(head.startswith(b"\x89PNG") and head[24:] == b"\x10" for head in heads) else []


class Sounds(_MediaFolders):
    """Audio files, labeled by their folders."""

    format = column = "audio"
    suffixes = AUDIO_SUFFIXES


class Videos(_MediaFolders):
    """Video files, labeled by their folders."""

    format, column = "videos", "video"
    suffixes = (*VIDEO_SUFFIXES, ".gif")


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


def group_into_units(inputs: list[InputFile]) -> list[list[InputFile]]:
    """Group consecutive files of the same split."""
    runs = (list(run) for _, run in groupby(inputs, lambda file: file.split))
    return [run[index : index + _FILES_PER_UNIT] for run in runs for index in range(0, len(run), _FILES_PER_UNIT)]


def group_by_names(inputs: list[InputFile], each: int = 1) -> list[list[InputFile]]:
    """Group examples of `each` files into units that a new example elsewhere leaves as they are."""
    units: list[list[InputFile]] = []
    for index in range(0, len(inputs), each):
        file = inputs[index]
        if file.begins_shard or not units or units[-1][0].split != file.split:
            units.append([])
        units[-1] += inputs[index : index + each]
    return units


def to_name_cells(names: list[str]) -> Cells:
    """Make a column of file names, escaping bytes that are not UTF-8, as in \\xe9."""
    escaped = [name.encode(errors="surrogateescape").decode(errors="backslashreplace") for name in names]
    return Cells.from_values(pa.array(escaped, pa.large_string()))
