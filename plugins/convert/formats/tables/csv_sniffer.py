"""Detect a CSV file's separator, quoting, decimal mark and header from its first lines."""

from __future__ import annotations

import csv
import re
from collections import Counter
from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

from shardwright.registry import DataError, UsageError
from shardwright.registry.plugin_api import join_truncated, short_repr

_SEPARATORS = "\t;|,"
_SEPARATOR_NAMES = {"tab": "\t", "\\t": "\t", "space": " ", "comma": ",", "semicolon": ";", "pipe": "|"}
_SAMPLE_ROWS = 300
NUMBER = re.compile(r"(?ai)\s*[+-]?((\d[\d.,]*|[.,]\d+)(e[+-]?\d+)?|nan|inf)\s*")

_MAX_TITLE_ROWS = 30
_NO_HEADER_HINT = "if there is none, pass --names A,B,... or --header 0"


class CsvDialect(NamedTuple):
    """How a CSV file separates and quotes its cells."""

    separator: str
    quotes: bool = True
    padded: bool = False  # Whether spaces follow each separator.


class CsvRecord(NamedTuple):
    """One parsed record, or the syntax error found in its place."""

    first: int  # The record spans lines[first:stop].
    stop: int
    cells: list[str]
    error: str | None = None

    @property
    def filled(self) -> int:
        """The number of non-blank cells."""
        return sum(1 for cell in self.cells if cell.strip())


class CsvHeader(NamedTuple):
    """A CSV file's column names, and where its data starts."""

    names: list[str | None]  # None for a column that must be empty, as after a trailing separator.
    cells: list[str]  # As written in the file. Empty if it has no header.
    body: int  # The number of lines before the first data row.
    notes: list[str]
    is_numeric: bool = False  # No header and all numbers: each row is a target followed by its inputs.


def complete_lines(head: bytes, is_last: bool) -> list[bytes]:
    """Split the start of a file into lines, dropping the last if it may be incomplete."""
    lines = head.splitlines(keepends=True)
    return lines if is_last else lines[:-1]


def parse_records(lines: list[str], dialect: CsvDialect, is_last: bool) -> Iterator[CsvRecord]:
    """Parse complete lines. A malformed record consumes only its first line, so that it hides no later ones."""
    csv.field_size_limit(2**31 - 1)
    if dialect.separator == " ":
        lines = [line.strip(" \r\n") + "\n" for line in lines]
    index = 0
    while index < len(lines):
        base = index
        rest = (lines[number] for number in range(base, len(lines)))
        reader = csv.reader(
            rest,
            delimiter=dialect.separator,
            quoting=csv.QUOTE_MINIMAL if dialect.quotes else csv.QUOTE_NONE,
            skipinitialspace=dialect.padded,
            strict=True,
        )
        try:
            for cells in reader:
                first, index = index, base + reader.line_num
                yield CsvRecord(first, index, cells)
        except csv.Error as error:
            is_open = "end of data" in str(error)
            if is_open and not is_last:
                return
            reason = "a quote is never closed" if is_open else "text follows a closing quote"
            reason = f"{reason}; double the quotes inside a cell, or pass --no-quotes if they are all plain text"
            yield CsvRecord(index, index + 1, [], str(error) if "NUL" in str(error) else reason)
            index += 1


def parse_separator(name: str) -> str:
    """Return the character that a `delimiter` option stands for."""
    separator = _SEPARATOR_NAMES.get(name, name)
    if len(separator) != 1 or not separator.isascii() or separator in '"\r\n\0':
        raise UsageError(f"--delimiter must be one ASCII character, tab or space, not {name!r}.")
    return separator


def sniff_dialect(
    lines: list[str], is_last: bool, origin: str, separator: str | None, quotes: bool | None
) -> CsvDialect:
    """Choose the dialect that gives the most regular table. `separator` and `quotes` are the user's, if given."""
    if separator is None and lines and (declared := re.fullmatch(r'"?sep=([\t -~])"?[,;]*\s*', lines[0])):
        separator = declared[1]
    if separator:
        return _sniff_quoting(lines, is_last, separator, quotes)
    choices = [_sniff_quoting(lines, is_last, candidate, quotes) for candidate in _SEPARATORS]
    samples = {dialect: sample_records(lines, dialect, is_last) for dialect in choices}
    scores = {dialect: _regularity(rows) for dialect, rows in samples.items()}
    best = max(scores.values())
    if best < 0.5:
        spaced = CsvDialect(" ", quotes is not False, padded=True)
        rows = sample_records(lines, spaced, is_last)
        cells = [cell for row in rows for cell in row.cells]
        if _regularity(rows) > 0.9 and 2 * _count_numbers(cells) > len(cells):
            return spaced
        return max(reversed(choices), key=lambda dialect: len(samples[dialect][0].cells) if samples[dialect] else 0)
    first, *others = (dialect for dialect in choices if scores[dialect] == best)
    has_only_decimal_commas = not re.search(r"(?<!\d),|,(?!\d)", "".join(lines[:_SAMPLE_ROWS]))
    if others and first.separator != "\t" and not (others[0].separator == "," and has_only_decimal_commas):
        raise DataError(
            f"{origin} could be separated by either {first.separator!r} or {others[0].separator!r}. "
            "Specify the separator with --delimiter."
        )
    return first


def sample_records(lines: list[str], dialect: CsvDialect, is_last: bool) -> list[CsvRecord]:
    """Return the first non-empty records."""
    return list(
        islice((row for row in parse_records(lines, dialect, is_last) if row.error or row.filled), _SAMPLE_ROWS)
    )


def modal_width(rows: list[CsvRecord]) -> int:
    """Return the most common number of cells. Ties go to the widest, because title rows are narrow."""
    widths = Counter(len(row.cells) for row in rows if not row.error)
    return max(widths, key=lambda width: (widths[width], width), default=0)


def _sniff_quoting(lines: list[str], is_last: bool, separator: str, quotes: bool | None) -> CsvDialect:
    """Work out the padding and quoting for a given separator."""
    dialect = CsvDialect(separator, quotes is not False, padded=True)
    rows = sample_records(lines, dialect, is_last)
    width = modal_width(rows)
    full = [lines[row.first] for row in rows if len(row.cells) == width][:2]
    marked = [re.sub(r'"[^"]*("|$)', '"', line) for line in full]
    is_tight = re.search(re.escape(separator) + r'[^ "\r\n]', "".join(marked))
    padded = separator == " " or (width > 1 and not is_tight and separator + " " in marked[0])
    dialect = dialect._replace(padded=padded)
    # TSV is often written without any quoting.
    if quotes is None and separator == "\t" and _has_bare_quotes("".join(lines), padded, is_last):
        unquoted = dialect._replace(quotes=False)
        return unquoted if _regularity(sample_records(lines, unquoted, is_last)) >= _regularity(rows) else dialect
    return dialect


def _has_bare_quotes(text: str, padded: bool, is_last: bool) -> bool:
    """Return whether TSV text has a quote that a quoting writer would not have produced."""
    start = r"(?<![^\t\r\n])" + (" *" if padded else "")
    end = r'"(?![^\t\r\n])' if is_last else r'(?:"(?![^\t\r\n])|\Z)'
    return '"' in re.sub(start + r'"[^"]*(?:""[^"]*)*' + end, "", text)


def _regularity(rows: list[CsvRecord]) -> float:
    """Return the fraction of rows with the modal width, or 0 if that width is below two."""
    width = modal_width(rows)
    return sum(len(row.cells) == width for row in rows) / len(rows) if width > 1 else 0


def _count_numbers(cells: list[str]) -> int:
    return sum(1 for cell in cells if NUMBER.fullmatch(cell))


def sniff_decimal_mark(rows: list[CsvRecord], separator: str) -> str:
    """Return the decimal mark: ".", except in semicolon-separated files.

    There it is whichever mark appears where it cannot be a thousands separator, or "" if neither does.
    """
    if separator != ";":
        return "."
    cells = [cell.strip() for row in rows for cell in row.cells]
    for mark in ",.":
        decimal = re.compile(rf"(?ai)(?![+-]?[1-9]\d{{0,2}}\{mark}\d{{3}}$)[+-]?\d*\{mark}\d+(e[+-]?\d+)?")
        if any(map(decimal.fullmatch, cells)):
            return mark
    return ""


def sniff_header(rows: list[CsvRecord], origin: str, line: int | None, names: list[str]) -> CsvHeader:
    """Find the header among the first non-empty records. `line` is the user's `header` option: 0 means none."""
    if line:
        index = next((index for index, row in enumerate(rows) if row.first == line - 1 and not row.error), None)
        if index is None:
            raise UsageError(f"{origin} has no header row starting on line {line}.")
        return _make_header(rows[index], rows[index + 1 :], origin, names, [])
    if line == 0 or names:
        return _make_headerless(rows, origin, names)
    index = _skip_title(rows, origin)
    head, body = rows[index], [row for row in rows[index + 1 :] if not row.error]
    where = f"{origin}, line {head.first + 1}"
    if head.error:
        raise DataError(f"{where}: {head.error}.")
    if _is_numeric(head) and index == 0 and not (len(head.cells) > 1 and _is_range(head.cells)):
        return _make_headerless(rows, origin, [])
    if doubt := _find_header_doubt(head, body):
        raise DataError(
            f"{where}: it is unclear whether {_format_record(head)} is the header, since {doubt}. "
            f"Give the header's line, as in --header {head.first + 1}; {_NO_HEADER_HINT}."
        )
    notes = [f"{where} is the header. Skipping the title above it: {_format_record(rows[0])}."] if index else []
    return _make_header(head, body, origin, [], notes)


def _skip_title(rows: list[CsvRecord], origin: str) -> int:
    """Return the index of the first record that is not a title, a comment or export metadata."""
    width, used = modal_width(rows), _modal_used_width(rows)
    index = 0
    for number, row in enumerate(rows[: min(_MAX_TITLE_ROWS, len(rows) - 1)]):
        if row.error or (_used_width(row) > 1 and 2 * _used_width(row) > used and len(row.cells) >= width):
            break
        has_gap_below = rows[number + 1].first > row.stop and _used_width(row) < used
        is_comment = _used_width(row) < used and row.cells[0].startswith(("#", "sep=", "```"))
        # Above two text columns, a single cell could also be the header of one column that contains commas.
        is_single_cell = _used_width(row) == 1 < used and (
            used > 2 or len(row.cells) > 1 or _has_numbers(rows[number + 1 :])
        )
        if has_gap_below or ((is_comment or is_single_cell) and index == number):
            index = number + 1
    return index


def _find_header_doubt(head: CsvRecord, body: list[CsvRecord]) -> str | None:
    """Return a reason to doubt that `head` is the header, or None."""
    names = [cell.strip() for cell in head.cells]
    width = modal_width([head, *body])
    if len(names) < width and any(_used_width(row) > len(names) for row in body if len(row.cells) == width):
        return f"it has {len(names)} cells and most rows have {width}"
    if unnamed := [index + 1 for index, name in enumerate(names) if index and not name and _column_values(body, index)]:
        return f"it has no name for column {unnamed[0]}"
    if _is_range(names if names[0] else names[1:]):  # pandas leaves its index column unnamed.
        return None
    if number := next((name for name in names if NUMBER.fullmatch(name)), None):
        return f"{short_repr(number)} is a number"
    if len(body) > 1 and body[0].first > head.stop and body[1].first == body[0].stop and not _has_numbers(body[:1]):
        return "an empty row follows it"
    if _has_numbers(body):
        return None
    for index, name in enumerate(names):
        if len(name) > 60 or (" " in name and name.endswith((".", "!", "?"))) or name.count(" ") > 1:
            return f"{short_repr(name)} reads like a sentence"
        if name and name in _column_values(body, index):
            return f"{short_repr(name)} is also a value of its column"
        if any(sign in name for sign in ("://", "@")) or name.lower().endswith((".jpg", ".jpeg", ".png", ".wav")):
            return f"{short_repr(name)} looks like a value"
    return None


def _make_header(head: CsvRecord, body: list[CsvRecord], origin: str, given: list[str], notes: list[str]) -> CsvHeader:
    cells = head.cells + [""] * (modal_width(body) - len(head.cells))
    if not _column_values(body, len(cells) - 1) and any(len(row.cells) == len(head.cells) for row in body):
        cells = head.cells  # A row with one separator too many has its cells in the wrong columns.
    if given:
        return CsvHeader(_check_given_names(given, body or [head], origin), head.cells, head.stop, notes)
    names: list[str | None] = []
    for index, cell in enumerate(cells):
        names.append(cell.strip() or (f"column_{index + 1}" if _column_values(body, index) else None))
    if repeated := [repr(name) for name, count in Counter(names).items() if name and count > 1]:
        raise DataError(
            f"{origin}, line {head.first + 1}: the header has {join_truncated(repeated)} more than once. "
            f"Rename the columns with --names A,B,... --header {head.first + 1}."
        )
    return CsvHeader(names, head.cells, head.stop, notes)


def _make_headerless(rows: list[CsvRecord], origin: str, given: list[str]) -> CsvHeader:
    if given:
        return CsvHeader(_check_given_names(given, rows, origin), [], 0, [])
    width, used = modal_width(rows), _modal_used_width(rows)
    names = [f"column_{index + 1}" if index < used else None for index in range(width)]
    if not _is_numeric(rows[0]):
        return CsvHeader(names, [], 0, [])
    note = (
        f"{origin} begins with a row of numbers, so it has no header: the first column is `targets`, and the others "
        "are `inputs`. If that is wrong, pass --header 1, or --names A,B,..."
    )
    return CsvHeader(names, [], 0, [note], is_numeric=True)


def _check_given_names(names: list[str], rows: list[CsvRecord], origin: str) -> list[str | None]:
    width = modal_width(rows)
    if len(set(names)) < len(names) or not all(names):
        raise UsageError("--names must be distinct and non-empty.")
    if len(names) > width or _modal_used_width(rows) > len(names):
        raise UsageError(f"--names has {len(names)} names, but the rows of {origin} have {width} cells.")
    return [*names, *[None] * (width - len(names))]


def _used_width(row: CsvRecord) -> int:
    """Count the cells up to the last non-blank one."""
    return max((index + 1 for index, cell in enumerate(row.cells) if cell.strip()), default=0)


def _modal_used_width(rows: list[CsvRecord]) -> int:
    """Return the greatest used width among the rows of modal width."""
    width = modal_width(rows)
    return max((_used_width(row) for row in rows if len(row.cells) == width), default=0)


def _column_values(rows: list[CsvRecord], index: int) -> list[str]:
    return [cell for row in rows if index < len(row.cells) and (cell := row.cells[index].strip())]


def _is_range(cells: list[str]) -> bool:
    """Return whether the cells are 0, 1, 2, ..., which are pandas' default column names."""
    return all(cell.strip() == str(index) for index, cell in enumerate(cells))


def _is_numeric(row: CsvRecord) -> bool:
    return not row.error and all(NUMBER.fullmatch(cell) for cell in row.cells[: _used_width(row)])


def _has_numbers(rows: list[CsvRecord]) -> bool:
    """Return whether any column is mostly numbers."""
    columns = (_column_values(rows, index) for index in range(modal_width(rows)))
    return any(2 * _count_numbers(cells) >= len(cells) > 0 for cells in columns)


def _format_record(row: CsvRecord) -> str:
    return short_repr(row.cells[: _used_width(row)], 80)
