"""Spreadsheets: xlsx, and the other workbooks that calamine reads."""

from __future__ import annotations

import datetime
import io
import zipfile
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from shardwright.plugins.convert.columns.rules import ColumnRules
from shardwright.plugins.convert.formats.tables.csv import EMPTY_ROW, warn_about_totals
from shardwright.plugins.convert.formats.tables.csv_sniffer import CsvRecord, sniff_header
from shardwright.plugins.convert.formats.tables.nested import flatten_columns
from shardwright.plugins.convert.formats.tables.xlsx_errors import ErrorCell, find_error_cells
from shardwright.plugins.convert.inputs.files import WORKBOOK_SUFFIXES, Fetched, InputFile, as_list
from shardwright.plugins.convert.inputs.splits_and_labels import assign_splits
from shardwright.plugins.convert.rows.block import BadRow, RowBlock, RowLocation
from shardwright.plugins.convert.table import Table
from shardwright.registry import DataError, UsageError
from shardwright.registry.plugin_api import did_you_mean, join_truncated, require

_SAMPLE_ROWS = 1000  # How many rows the header is detected from.


class Xlsx(Table):
    """Rows of one sheet of each workbook."""

    format = "xlsx"

    sheet: str | None = None
    header: int | None = None
    names: list[str] = []

    def arrange(self, inputs: list[InputFile], fetched: Fetched) -> tuple[list[InputFile], list[InputFile]]:
        """Read the workbooks, and ignore the files that were found next to them."""
        selected = [file for file in inputs if file.is_explicit or file.suffix in WORKBOOK_SUFFIXES] or inputs
        return assign_splits(selected), [file for file in inputs if file not in selected]

    def read(self, unit: list[InputFile], start: Any, fetched: Fetched, rules: ColumnRules) -> Iterator[RowBlock]:
        """Yield the sheet as one block, since a workbook is loaded whole."""
        (file,) = unit
        data = file.read(fetched)
        sheet = _open_sheet(data, file.origin, self.sheet)
        origin, errors = f"{file.origin}, sheet {sheet.name!r}", find_error_cells(data, sheet.name, file.origin)
        top, grid = _read_grid(sheet, {at: cell for at, cell in (errors or {}).items() if cell not in rules.missing})
        filled = {top + index: row for index, row in enumerate(grid) if not all(map(_is_blank, row))}
        if not filled:
            return
        sample = [
            CsvRecord(first=index, stop=index + 1, cells=[str(_plain(cell)) for cell in filled[index]], error=None)
            for index in list(filled)[:_SAMPLE_ROWS]
        ]
        header = sniff_header(sample, origin, self.header, as_list(self.names))
        names = header.names + [None] * (len(grid[0]) - len(header.names))
        body = {index: row for index, row in filled.items() if index >= header.body}
        skipped = Counter({EMPTY_ROW: top + len(grid) - max(header.body, top) - len(body)})
        strays = [
            index
            for index, row in body.items()
            if not all(name or _is_blank(cell) for name, cell in zip(names, row, strict=False))
        ]
        numbers = sorted(body.keys() - strays)

        def locate(row: int) -> RowLocation:
            return RowLocation(origin, "row", numbers[row] + 1)

        cells = {name: [body[row][at] for row in numbers] for at, name in enumerate(names) if name}
        columns = flatten_columns({name: _read_column(column) for name, column in cells.items()}, rules, locate)
        for name in filter(rules.is_read, cells if errors else ()):
            reasons = {row: cell.reason for row, cell in enumerate(cells[name]) if isinstance(cell, ErrorCell)}
            columns[name] = columns[name].with_errors(reasons)
        rows = RowBlock(columns, len(numbers), locate, len(data), skipped=skipped)
        reason = "the row has a value in an unnamed column"
        rows.rejects = [BadRow(RowLocation(origin, "row", index + 1), reason) for index in strays]
        rows.notes = list(header.notes)
        if header.is_numeric:
            rows.notes = [f"{origin} begins with a row of numbers, so it has no header. --names A,B names its columns."]
        if numbers:
            rows.warnings = warn_about_totals(body[numbers[-1]], locate(len(numbers) - 1))
        if merged := [first[0] + 1 for first, _ in sheet.merged_cell_ranges or () if first[0] >= header.body]:
            rows.warnings.append(
                f"{origin}, row {min(merged)} has merged cells, of which only the first has the value. "
                "To repeat it, unmerge and fill them."
            )
        if errors is None and any("" in column for name, column in cells.items() if rules.is_read(name)):
            rows.warnings.append(
                f"{origin} has blank cells, and in this kind of workbook an error such as #DIV/0! also reads as blank. "
                "To have errors found, save it as xlsx."
            )
        yield rows


def is_workbook(file: InputFile, fetched: Fetched) -> bool:
    """Return whether a file is a workbook. Some programs give text files the extension .xls."""
    if not file.name:  # A zip that counts as one input: a workbook or an npz.
        with file.open(fetched) as stream:
            return not all(name.endswith(".npy") for name in zipfile.ZipFile(stream).namelist())
    return file.suffix in WORKBOOK_SUFFIXES and file.read(fetched, 4) in (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")


def _open_sheet(data: bytes, origin: str, name: str | None) -> Any:
    """Return the sheet called `name`, or the only visible one that has cells."""
    calamine = require("python_calamine", "xlsx")
    try:
        book = calamine.CalamineWorkbook.from_filelike(io.BytesIO(data))
        if name is not None:
            if name not in book.sheet_names:
                known = f"{did_you_mean(name, book.sheet_names)} It has {join_truncated(book.sheet_names, 30)}."
                raise UsageError(f"{origin} has no sheet {name!r}.{known}")
            return book.get_sheet_by_name(name)
        visible = (entry.name for entry in book.sheets_metadata if entry.visible == calamine.SheetVisibleEnum.Visible)
        sheets = [sheet for sheet in map(book.get_sheet_by_name, visible) if sheet.height]
        if len(sheets) > 1:
            listed = join_truncated([sheet.name for sheet in sheets], 30)
            raise UsageError(f"{origin} has several sheets: {listed}. Choose one with --sheet NAME.")
        return sheets[0] if sheets else book.get_sheet_by_index(0)
    except calamine.CalamineError as error:
        raise DataError(f"{origin} cannot be read as a workbook: {error}") from None


def _read_grid(sheet: Any, errors: Mapping[tuple[int, int], ErrorCell]) -> tuple[int, list[list[Any]]]:
    """Return the index of the first row, and the rectangle of cells from there, with the errors in their places."""
    grid = sheet.to_python()
    if not errors:
        return sheet.start[0] if grid else 0, grid
    top, left = sheet.start or (0, 0)
    cells = {(r, c): cell for r, row in enumerate(grid, top) for c, cell in enumerate(row, left)} | dict(errors)
    rows, columns = (range(min(indices), max(indices) + 1) for indices in zip(*cells, strict=True))
    return rows.start, [[cells.get((row, column), "") for column in columns] for row in rows]


def _is_blank(cell: Any) -> bool:
    return isinstance(cell, str) and not cell.strip()


def _plain(cell: Any) -> Any:
    """Return a cell as a number, bool or text. A workbook stores integers as floats."""
    if isinstance(cell, float) and cell.is_integer() and abs(cell) < 2**53:
        return int(cell)
    return cell if isinstance(cell, str | int | float) else str(cell)


def _read_column(cells: Sequence[Any]) -> list[Any]:
    """Return a column's values. As in a CSV file, a blank cell is missing among numbers, and text among text."""
    types = set(map(type, cells))
    if datetime.datetime in types:  # calamine gives a time at midnight as a date.
        cells = [f"{cell} 00:00:00" if type(cell) is datetime.date else cell for cell in cells]
    has_numbers = bool(types & {int, float, bool})
    return [None if isinstance(c, ErrorCell) or (has_numbers and _is_blank(c)) else _plain(c) for c in cells]
