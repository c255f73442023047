"""Tables in text: CSV, TSV and their kin."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import Any, BinaryIO, Literal

from shardwright.plugins.convert.cells import Notation
from shardwright.plugins.convert.formats.csv_blocks import CsvBlocks
from shardwright.plugins.convert.formats.csv_dialect import (
    Dialect,
    Record,
    decimal_mark,
    find_dialect,
    first_lines,
    sample,
    separator_named,
)
from shardwright.plugins.convert.formats.csv_header import Header, find_header
from shardwright.plugins.convert.inputs import Fetched, Input, listed
from shardwright.plugins.convert.rejects import Rejects
from shardwright.plugins.convert.rows import Rows
from shardwright.plugins.convert.rules import Rules
from shardwright.plugins.convert.survey import Findings
from shardwright.plugins.convert.table import TextTable
from shardwright.plugins.convert.text_files import LONGEST_ROW, is_utf8, read_blocks, undecodable
from shardwright.registry import Context, DataError
from shardwright.registry._util.units import KB
from shardwright.registry.errors import join_truncated

_HEAD = 128 * KB
_TOTAL = re.compile(r"(?i)\s*((grand |sub)?totals?|sum(me|ma)?|gesamt(summe)?|totaal|totale|итого|合計|合计|总计):?\s*")


class Csv(TextTable):
    """Rows of a table in text."""

    format = "csv"

    delimiter: str | None = None
    quotes: bool | None = None
    header: int | None = None
    names: list[str] = []
    decimal: Literal[".", ","] | None = None

    def read(self, unit: list[Input], start: Any, fetched: Fetched, rules: Rules) -> Iterator[Rows]:
        (one,) = unit
        with self.open(one, fetched) as file:
            offset = file.tell()
            lines, dialect, first_rows = self._beginning(file, one)
            if not first_rows:
                return
            header = self._header(first_rows, one)
            notation = Notation(self.decimal or decimal_mark(first_rows, dialect.separator), bool(self.decimal))
            notes = list(header.notes)
            if notation == Notation(","):
                notes.append(f"{one.origin} has decimal commas.")
            blocks = CsvBlocks(one.origin, dialect, header, notation, self.encoding, self.quotes is not None)
            body = [offset + sum(map(len, lines[: header.body])), header.body + 1]
            for rows in read_blocks(file, one.origin, start or body, blocks.parse):
                rows.notes, notes = notes, []
                rows.warnings = _totals(rows) if rows.is_last else []
                yield rows

    def examine(self, inputs: list[Input], context: Context, rejects: Rejects) -> Findings:
        self._check_headers(inputs, context.files)
        return super().examine(inputs, context, rejects)

    def _check_headers(self, inputs: list[Input], fetched: Fetched) -> None:
        """Before the long read: the columns that the user named exist, and all files have the same."""
        headers: dict[str, list[str]] = {}
        for one in inputs:
            with self.open(one, fetched) as file:
                first_rows = self._beginning(file, one)[2]
            if first_rows:
                header = self._header(first_rows, one)
                headers[one.origin] = ["targets", "inputs"] if header.is_numeric else list(filter(None, header.names))
        if not headers:
            return
        known = dict.fromkeys(name for names in headers.values() for name in names)
        self.rules(inputs).check_names(known, [one.origin for one in inputs])
        if self.columns:
            return
        for origin, names in headers.items():
            if lacking := known.keys() - names:
                raise DataError(
                    f"{origin} lacks columns that other files have: {join_truncated(sorted(map(repr, lacking)))}. "
                    "Name those to keep with --columns; where a file lacks one, its values are missing."
                )

    def _beginning(self, file: BinaryIO, one: Input) -> tuple[list[bytes], Dialect, list[Record]]:
        """The first lines, how they are written, and their records."""
        separator = separator_named(self.delimiter) if self.delimiter else None
        head, size = b"", _HEAD
        while True:
            head += file.read(size - len(head))
            is_last = len(head) < size
            lines = first_lines(head, is_last)
            texts = [line.decode(errors="surrogateescape") for line in lines]
            dialect = find_dialect(texts, is_last, one.origin, separator, self.quotes)
            is_tabless_tsv = one.suffix in (".tsv", ".tab") and not separator and b"\t" not in head
            if is_tabless_tsv and dialect.separator == "," and texts and "," not in texts[0]:
                # One column, with commas in its text.
                dialect = find_dialect(texts, is_last, one.origin, "\t", self.quotes)
            rows = sample(texts, dialect, is_last)
            if is_last or len(rows) >= 10 or (size >= 64 * _HEAD and rows):
                return lines, dialect, rows
            if (size := size * 8) > 2 * LONGEST_ROW:
                raise DataError(f"{one.origin} has no whole row at its start. Look for a quote that is never closed.")

    def _header(self, rows: list[Record], one: Input) -> Header:
        header = find_header(rows, one.origin, self.header, listed(self.names))
        if not is_utf8(names := ",".join(header.cells).encode(errors="surrogateescape")):
            raise DataError(f"{one.origin}, line {header.body}: {undecodable(names, self.encoding)}.")
        return header


def _totals(rows: Rows) -> list[str]:
    cells = [cells.items[-1].as_py() for cells in rows.columns.values()] if rows.count else []
    if word := next((cell for cell in cells[:3] if _TOTAL.fullmatch(cell)), None):
        return [f"{rows.place(rows.count - 1)} says {word!r}. If it is a row of totals, delete it: it is kept as data."]
    return []
