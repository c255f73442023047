"""A block of CSV as rows. Arrow parses one that is proven regular, and Python's strict parser any other."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable
from functools import cache
from typing import Any

from shardwright.plugins.convert.cells import Cells, Notation, are_blank
from shardwright.plugins.convert.formats.csv_dialect import Dialect, Record, records
from shardwright.plugins.convert.formats.csv_header import Header
from shardwright.plugins.convert.rows import Place, Reject, Rows
from shardwright.plugins.convert.text_files import is_utf8, shown, undecodable
from shardwright.registry._util.lazy import np, pa, pc
from shardwright.registry.errors import short_repr
from shardwright.registry.records.columns import Array, sizes

_EMPTY_ROW = "empty row"
_BOM = "\ufeff"


class CsvBlocks:
    def __init__(
        self, origin: str, dialect: Dialect, header: Header, notation: Notation, encoding: str | None, is_told: bool
    ) -> None:
        """`is_told` is whether the user said how quotes are meant."""
        self._origin, self._dialect, self._header = origin, dialect, header
        self._notation, self._encoding = notation, encoding
        self._doubts_quotes = dialect.separator == "\t" and not is_told

    def parse(self, data: bytes, line: int, is_last: bool) -> tuple[Rows, int, int] | None:
        if not is_last:  # A final CR may be half of a CRLF.
            data = data[: max(data.rfind(b"\n"), data.rfind(b"\r", 0, -1)) + 1]
        whole = data if is_last else self._whole_records(data)
        rows, used, lines = self._quickly(whole, line) or self._strictly(data, line, is_last)
        return (rows, used, lines) if used or is_last else None

    def _whole_records(self, data: bytes) -> bytes:
        """Up to the last line end that has an even number of quotes before it. Only a guess, which is checked."""
        end, is_open = len(data), self._dialect.quotes and data.count(b'"') % 2 == 1
        while is_open and end:
            start = data.rfind(b"\n", 0, max(data.rfind(b'"', 0, end), 0)) + 1
            is_open ^= data.count(b'"', start, end) % 2 == 1
            end = start
        return data[:end]

    def _quickly(self, data: bytes, line: int) -> tuple[Rows, int, int] | None:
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
        lines = data.count(b"\n") + (data.count(b"\r") - data.count(b"\r\n") if b"\r" in data else 0)
        is_one_a_line = lines + (data[-1] not in b"\r\n") == len(table)
        if (self._doubts_quotes and not is_one_a_line) or self._has_odd_rows(columns):
            return None
        kept = np.delete(np.arange(len(table)), _blank_rows(columns))
        if len(kept) < len(table):
            columns = [column.take(kept) for column in columns]
        again = cache(lambda: self._strictly(data, line, True)[0])
        rows = self._rows(
            columns,
            lambda row: Place(self._origin, "line", line + int(kept[row])) if is_one_a_line else again().place(row),
            lambda row: again().content(row),
        )
        rows.skipped[_EMPTY_ROW] = len(table) - len(kept)
        return rows, len(data), lines

    def _is_well_quoted(self, data: bytes) -> bool:
        """Whether each pair of quotes encloses a cell or meets another pair. Arrow reads a stray one in silence."""
        text = np.frombuffer(b"\n" + data + b"\n", np.uint8)
        quotes = np.flatnonzero(text == ord('"'))
        outside = np.concatenate([text[quotes[::2] - 1], text[quotes[1::2] + 1]])
        strays = outside.tobytes().translate(None, delete=f'"\r\n{self._dialect.separator}'.encode())
        return len(quotes) % 2 == 0 and not strays

    def _has_odd_rows(self, columns: list[pa.Array]) -> bool:
        """Whether a column with no name has a value, or a row may repeat the header."""
        header = self._header
        if any(sizes(cells).any() for name, cells in zip(header.names, columns, strict=True) if name is None):
            return True
        after_first = zip(header.cells[1:], columns[1:], strict=False)  # The first may have a byte-order mark.
        return len(header.cells) > 1 and all(pc.any(pc.equal(cells, name)).as_py() for name, cells in after_first)

    def _strictly(self, data: bytes, line: int, is_last: bool) -> tuple[Rows, int, int]:
        raw = data.splitlines(keepends=True)
        is_decodable = is_utf8(data)
        good: list[Record] = []
        rejects, skipped, done = [], Counter[str](), 0
        for record in records([one.decode(errors="surrogateescape") for one in raw], self._dialect, is_last):
            done = record.stop
            if not record.fault and not "".join(record.cells).strip():
                skipped[_EMPTY_ROW] += 1
                continue
            text = b"".join(raw[record.first : done])
            reason = self._fault(record, text) if is_decodable or is_utf8(text) else undecodable(text, self._encoding)
            if reason:
                rejects.append(Reject(Place(self._origin, "line", line + record.first), reason, shown(text)))
            else:
                good.append(record)
        width = len(self._header.names)
        padded = (record.cells + [""] * (width - len(record.cells)) for record in good)
        columns = [pa.array(cells, pa.large_string()) for cells in list(zip(*padded, strict=True)) or [()] * width]
        rows = self._rows(
            columns,
            lambda row: Place(self._origin, "line", line + good[row].first),
            lambda row: shown(b"".join(raw[good[row].first : good[row].stop])),
        )
        rows.rejects, rows.skipped = rejects, skipped
        return rows, sum(map(len, raw[:done])), done

    def _fault(self, record: Record, text: bytes) -> str | None:
        names, cells = self._header.names, record.cells
        if record.fault:
            return record.fault
        if len(cells) != len(names) and (len(cells) > len(names) or any(names[len(cells) :])):
            cause = "; a cell with a separator in it must be in quotes" if len(cells) > len(names) else ""
            return f"the row has {len(cells)} cells, not {len(names)}: {short_repr(shown(text))}{cause}"
        if None in names and any(cell.strip() for name, cell in zip(names, cells, strict=False) if name is None):
            return f"the row has a value in a column with no name: {short_repr(shown(text))}"
        header = self._header.cells
        if len(header) > 1 and cells[1:] == header[1:] and cells[0].strip(_BOM + '"') == header[0]:
            return "the row repeats the header"
        lines = text.splitlines() if self._doubts_quotes else []
        if len(lines) > 1 and all(one.count(b"\t") == len(names) - 1 for one in lines):
            return "a quoted cell spans lines that could each be a row; say which with --quotes or --no-quotes"
        return None

    def _rows(self, columns: list[pa.Array], place: Callable[[int], Place], content: Callable[[int], Any]) -> Rows:
        named = {name: cells for name, cells in zip(self._header.names, columns, strict=True) if name is not None}
        count = len(columns[0])
        if not self._header.is_numeric:
            cells = {name: Cells.of(texts, notation=self._notation) for name, texts in named.items()}
            return Rows(cells, count, place, 0, content=content)
        target, *inputs = named.values()
        cells = {"targets": Cells.of(target, notation=self._notation)}
        if inputs:
            by_row = pa.concat_arrays(inputs).take(np.arange(count * len(inputs)).reshape(len(inputs), count).T.ravel())
            counts = np.full(count, len(inputs))
            vectors = Cells(by_row, counts, counts[:, None], notation=self._notation)
            cells["inputs"] = vectors.without(are_blank(by_row))
        return Rows(cells, count, place, 0, content=content)


def _blank_rows(columns: list[pa.Array]) -> Array:
    rows = np.flatnonzero(are_blank(columns[0]))
    for cells in columns[1:]:
        rows = rows[are_blank(cells.take(rows))] if rows.size else rows
    return rows
