"""CSV, TSV and other delimited text."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Callable, Iterator
from functools import cache
from typing import Any, BinaryIO, Literal

from shardwright.plugins.convert.columns.rules import ColumnRules
from shardwright.plugins.convert.first_pass import Findings
from shardwright.plugins.convert.formats.tables.csv_sniffer import (
    CsvDialect,
    CsvHeader,
    CsvRecord,
    complete_lines,
    parse_records,
    parse_separator,
    sample_records,
    sniff_decimal_mark,
    sniff_dialect,
    sniff_header,
)
from shardwright.plugins.convert.formats.tables.text_table import (
    MAX_ROW_SIZE,
    TextTable,
    explain_decode_error,
    format_row,
    is_utf8,
    read_blocks,
)
from shardwright.plugins.convert.inputs.files import Fetched, InputFile, as_list
from shardwright.plugins.convert.rows.block import (
    BadRow,
    Cells,
    NumberFormat,
    RowBlock,
    RowLocation,
    check_column_count,
    find_blanks,
    string_lengths,
)
from shardwright.plugins.convert.rows.rejects import RejectLog
from shardwright.registry import Context, DataError
from shardwright.registry.plugin_api import Array, join_truncated, np, pa, pc, short_repr

_HEAD_SIZE = 128 * 2**10
_TOTAL = re.compile(r"(?i)\s*((grand |sub)?totals?|sum(me|ma)?|gesamt(summe)?|totaal|totale|итого|合計|合计|总计):?\s*")

EMPTY_ROW = "empty row"
_BOM = "\ufeff"


class Csv(TextTable):
    """Rows of CSV, TSV and other delimited text files."""

    format = "csv"

    delimiter: str | None = None
    quotes: bool | None = None
    header: int | None = None
    names: list[str] = []
    decimal: Literal[".", ","] | None = None

    def read(self, unit: list[InputFile], start: Any, fetched: Fetched, rules: ColumnRules) -> Iterator[RowBlock]:
        """Detect the file's dialect and header, and yield its rows in blocks."""
        (file,) = unit
        with self.open(file, fetched) as stream:
            offset = stream.tell()
            lines, dialect, first_rows = self._sniff(stream, file)
            if not first_rows:
                return
            header = self._read_header(first_rows, file)
            number_format = NumberFormat(
                self.decimal or sniff_decimal_mark(first_rows, dialect.separator), bool(self.decimal)
            )
            notes = list(header.notes)
            if number_format == NumberFormat(","):
                notes.append(f"{file.origin} has decimal commas.")
            parser = CsvParser(file.origin, dialect, header, number_format, self.encoding, self.quotes is not None)
            body = [offset + sum(map(len, lines[: header.body])), header.body + 1]
            for rows in read_blocks(stream, file.origin, start or body, parser.parse):
                rows.notes, notes = notes, []
                if rows.is_last and rows.count:
                    last = [cells.items[-1].as_py() for cells in rows.columns.values()]
                    rows.warnings = warn_about_totals(last, rows.locate(rows.count - 1))
                yield rows

    def examine(self, inputs: list[InputFile], context: Context, rejects: RejectLog) -> Findings:
        """Check the headers, then run the first pass."""
        self._check_headers(inputs, context.files)
        return super().examine(inputs, context, rejects)

    def _check_headers(self, inputs: list[InputFile], fetched: Fetched) -> None:
        """Fail early if an option names an unknown column, or if the files have different columns."""
        headers: dict[str, list[str]] = {}
        for file in inputs:
            with self.open(file, fetched) as stream:
                first_rows = self._sniff(stream, file)[2]
            if first_rows:
                header = self._read_header(first_rows, file)
                headers[file.origin] = ["targets", "inputs"] if header.is_numeric else list(filter(None, header.names))
        if not headers:
            return
        known = dict.fromkeys(name for names in headers.values() for name in names)
        rules = self.rules(inputs)
        rules.check_names(known, [file.origin for file in inputs])
        for origin, names in headers.items():
            check_column_count(sum(map(rules.is_read, names)), origin)
        if self.columns:
            return
        for origin, names in headers.items():
            if missing := known.keys() - names:
                raise DataError(
                    f"{origin} lacks columns that other files have: {join_truncated(sorted(map(repr, missing)))}. "
                    "Select columns with --columns; a file without one of them gets missing values."
                )

    def _sniff(self, stream: BinaryIO, file: InputFile) -> tuple[list[bytes], CsvDialect, list[CsvRecord]]:
        """Return the file's first lines, its dialect, and a sample of its records."""
        separator = parse_separator(self.delimiter) if self.delimiter else None
        head, size = b"", _HEAD_SIZE
        while True:
            head += stream.read(size - len(head))
            is_last = len(head) < size
            lines = complete_lines(head, is_last)
            texts = [line.decode(errors="surrogateescape") for line in lines]
            dialect = sniff_dialect(texts, is_last, file.origin, separator, self.quotes)
            is_tabless_tsv = file.suffix in (".tsv", ".tab") and not separator and b"\t" not in head
            if is_tabless_tsv and dialect.separator == "," and texts and "," not in texts[0]:
                # A single column whose text contains commas.
                dialect = sniff_dialect(texts, is_last, file.origin, "\t", self.quotes)
            rows = sample_records(texts, dialect, is_last)
            if is_last or len(rows) >= 10 or (size >= 64 * _HEAD_SIZE and rows):
                return lines, dialect, rows
            if (size := size * 8) > 2 * MAX_ROW_SIZE:
                raise DataError(
                    f"{file.origin} does not start with a complete row. Look for a quote that is never closed."
                )

    def _read_header(self, rows: list[CsvRecord], file: InputFile) -> CsvHeader:
        header = sniff_header(rows, file.origin, self.header, as_list(self.names))
        if not is_utf8(names := ",".join(header.cells).encode(errors="surrogateescape")):
            raise DataError(f"{file.origin}, line {header.body}: {explain_decode_error(names, self.encoding)}.")
        return header


class CsvParser:
    """Parses blocks of CSV: with Arrow if a block is provably regular, and with Python's strict parser otherwise.

    `quotes_given` says whether the user chose the quoting with a flag.
    """

    def __init__(
        self,
        origin: str,
        dialect: CsvDialect,
        header: CsvHeader,
        number_format: NumberFormat,
        encoding: str | None,
        quotes_given: bool,
    ) -> None:
        self._origin, self._dialect, self._header = origin, dialect, header
        self._number_format, self._encoding = number_format, encoding
        self._quoting_is_uncertain = dialect.separator == "\t" and not quotes_given

    def parse(self, data: bytes, line: int, is_last: bool) -> tuple[RowBlock, int, int] | None:
        """Parse the complete records at the start of `data`. This is a BlockParser."""
        if not is_last:  # A final CR may be half of a CRLF.
            data = data[: max(data.rfind(b"\n"), data.rfind(b"\r", 0, -1)) + 1]
        complete = data if is_last else self._trim_to_records(data)
        rows, used, lines = self._parse_with_arrow(complete, line) or self._parse_strictly(data, line, is_last)
        return (rows, used, lines) if used or is_last else None

    def _trim_to_records(self, data: bytes) -> bytes:
        """Cut at the last line break with an even number of quotes before it. This is a guess, checked later."""
        end, is_open = len(data), self._dialect.quotes and np.count_nonzero(_find_byte(data, '"')) % 2 == 1
        while is_open and end:
            start = data.rfind(b"\n", 0, max(data.rfind(b'"', 0, end), 0)) + 1
            is_open ^= data.count(b'"', start, end) % 2 == 1
            end = start
        return data[:end]

    def _parse_with_arrow(self, data: bytes, line: int) -> tuple[RowBlock, int, int] | None:
        """Parse with Arrow, or return None if the result might differ from the strict parser's."""
        from pyarrow import csv

        dialect, names = self._dialect, self._header.names
        has_quotes = dialect.quotes and b'"' in data
        if not data or dialect.padded or b"\0" in data or data.startswith(_BOM.encode()) or not is_utf8(data):
            return None
        if has_quotes and not self._is_well_quoted(data):
            return None
        keys = list(map(str, range(len(names))))
        try:
            table = csv.read_csv(
                pa.py_buffer(data),
                csv.ReadOptions(column_names=keys, block_size=len(data) + 1, use_threads=False),
                csv.ParseOptions(
                    delimiter=dialect.separator,
                    quote_char='"' if has_quotes else False,
                    newlines_in_values=has_quotes,
                    ignore_empty_lines=False,
                ),
                csv.ConvertOptions(check_utf8=False, column_types=dict.fromkeys(keys, pa.large_string())),
            )
        except pa.ArrowInvalid:
            return None
        columns = [column.combine_chunks() for column in table.columns]
        lines = _count_line_breaks(data)
        one_row_per_line = lines + (data[-1] not in b"\r\n") == len(table)
        if (self._quoting_is_uncertain and not one_row_per_line) or self._has_suspect_rows(columns):
            return None
        kept = np.delete(np.arange(len(table)), _find_blank_rows(columns))
        if len(kept) < len(table):
            columns = [column.take(kept) for column in columns]
        reparse = cache(lambda: self._parse_strictly(data, line, True)[0])
        rows = self._make_block(
            columns,
            lambda row: (
                RowLocation(self._origin, "line", line + int(kept[row])) if one_row_per_line else reparse().locate(row)
            ),
            lambda row: reparse().content(row),
        )
        rows.skipped[EMPTY_ROW] = len(table) - len(kept)
        return rows, len(data), lines

    def _is_well_quoted(self, data: bytes) -> bool:
        """Return whether every quote delimits a cell or is doubled. Arrow silently accepts stray quotes."""
        text = np.frombuffer(b"\n" + data + b"\n", np.uint8)
        quotes = np.flatnonzero(text == ord('"'))
        outside = np.concatenate([text[quotes[::2] - 1], text[quotes[1::2] + 1]])
        strays = outside.tobytes().translate(None, delete=f'"\r\n{self._dialect.separator}'.encode())
        return len(quotes) % 2 == 0 and not strays

    def _has_suspect_rows(self, columns: list[pa.Array]) -> bool:
        """Return whether an unnamed column has a value, or a row may repeat the header."""
        header = self._header
        if any(string_lengths(cells).any() for name, cells in zip(header.names, columns, strict=True) if name is None):
            return True
        after_first = zip(header.cells[1:], columns[1:], strict=False)  # The first cell may start with a BOM.
        return len(header.cells) > 1 and all(pc.any(pc.equal(cells, name)).as_py() for name, cells in after_first)

    def _parse_strictly(self, data: bytes, line: int, is_last: bool) -> tuple[RowBlock, int, int]:
        raw = data.splitlines(keepends=True)
        is_decodable = is_utf8(data)
        good: list[CsvRecord] = []
        rejects, skipped, done = [], Counter[str](), 0
        for record in parse_records(
            [raw_line.decode(errors="surrogateescape") for raw_line in raw], self._dialect, is_last
        ):
            done = record.stop
            if not record.error and not "".join(record.cells).strip():
                skipped[EMPTY_ROW] += 1
                continue
            text = b"".join(raw[record.first : done])
            reason = (
                self._check_record(record, text)
                if is_decodable or is_utf8(text)
                else explain_decode_error(text, self._encoding)
            )
            if reason:
                rejects.append(BadRow(RowLocation(self._origin, "line", line + record.first), reason, format_row(text)))
            else:
                good.append(record)
        width = len(self._header.names)
        padded = (record.cells + [""] * (width - len(record.cells)) for record in good)
        columns = [pa.array(cells, pa.large_string()) for cells in list(zip(*padded, strict=True)) or [()] * width]
        rows = self._make_block(
            columns,
            lambda row: RowLocation(self._origin, "line", line + good[row].first),
            lambda row: format_row(b"".join(raw[good[row].first : good[row].stop])),
        )
        rows.rejects, rows.skipped = rejects, skipped
        return rows, sum(map(len, raw[:done])), done

    def _check_record(self, record: CsvRecord, text: bytes) -> str | None:
        """Return why a record is a bad row, or None."""
        names, cells = self._header.names, record.cells
        if record.error:
            return record.error
        if len(cells) != len(names) and (len(cells) > len(names) or any(names[len(cells) :])):
            hint = "; a cell that contains the separator must be quoted" if len(cells) > len(names) else ""
            return f"the row has {len(cells)} cells, not {len(names)}: {short_repr(format_row(text))}{hint}"
        if None in names and any(cell.strip() for name, cell in zip(names, cells, strict=False) if name is None):
            return f"the row has a value in an unnamed column: {short_repr(format_row(text))}"
        header = self._header.cells
        if len(header) > 1 and cells[1:] == header[1:] and cells[0].strip(_BOM + '"') == header[0]:
            return "the row repeats the header"
        lines = text.splitlines() if self._quoting_is_uncertain else []
        if len(lines) > 1 and all(raw_line.count(b"\t") == len(names) - 1 for raw_line in lines):
            return "a quoted cell spans lines that could each be a row; choose with --quotes or --no-quotes"
        return None

    def _make_block(
        self, columns: list[pa.Array], locate: Callable[[int], RowLocation], content: Callable[[int], Any]
    ) -> RowBlock:
        named = {name: cells for name, cells in zip(self._header.names, columns, strict=True) if name is not None}
        count = len(columns[0])
        if not self._header.is_numeric:
            cells = {name: Cells.from_values(texts, number_format=self._number_format) for name, texts in named.items()}
            return RowBlock(cells, count, locate, 0, content=content)
        target, *inputs = named.values()
        cells = {"targets": Cells.from_values(target, number_format=self._number_format)}
        if inputs:
            by_row = pa.concat_arrays(inputs).take(np.arange(count * len(inputs)).reshape(len(inputs), count).T.ravel())
            counts = np.full(count, len(inputs))
            vectors = Cells(by_row, counts, counts[:, None], number_format=self._number_format)
            cells["inputs"] = vectors.drop_items(find_blanks(by_row))
        return RowBlock(cells, count, locate, 0, content=content)


def _find_byte(data: bytes, character: str) -> Array:
    mask: Array = np.frombuffer(data, np.uint8) == ord(character)
    return mask


def _count_line_breaks(data: bytes) -> int:
    """Count LF, CRLF and CR. NumPy is many times faster than `bytes.count`, and releases the GIL."""
    feeds, returns = _find_byte(data, "\n"), _find_byte(data, "\r")
    return int(np.count_nonzero(feeds) + np.count_nonzero(returns) - np.count_nonzero(returns[:-1] & feeds[1:]))


def _find_blank_rows(columns: list[pa.Array]) -> Array:
    rows = np.flatnonzero(find_blanks(columns[0]))
    for cells in columns[1:]:
        rows = rows[find_blanks(cells.take(rows))] if rows.size else rows
    return rows


def warn_about_totals(cells: list[Any], where: RowLocation) -> list[str]:
    """Return a warning if a table's last row looks like a row of totals."""
    if word := next((cell for cell in cells[:3] if _TOTAL.fullmatch(str(cell))), None):
        return [f"{where} says {word!r}. It is kept as data; delete it if it is a row of totals."]
    return []
