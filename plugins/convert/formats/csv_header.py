"""Where a CSV file's table begins, and what its columns are called."""

from __future__ import annotations

from collections import Counter
from typing import NamedTuple

from shardwright.plugins.convert.formats.csv_dialect import NUMBER, Record, count_numbers, usual_width
from shardwright.registry import DataError, UsageError
from shardwright.registry.errors import join_truncated, short_repr

_MOST_TITLE_ROWS = 30
_NO_HEADER = "if there is none, pass --names A,B,... or --header 0"


class Header(NamedTuple):
    names: list[str | None]  # None for a column that must be empty, as after a final separator.
    cells: list[str]  # As they stand in the file. Empty where it has no header.
    body: int  # The lines before the first row.
    notes: list[str]
    is_numeric: bool = False  # No names, and only numbers: a target, and then its inputs.


def find_header(rows: list[Record], origin: str, line: int | None, names: list[str]) -> Header:
    """From the first records that are not empty. `line` is the header's, if the user gave it; 0 for none."""
    if line:
        at = next((at for at, row in enumerate(rows) if row.first == line - 1 and not row.fault), None)
        if at is None:
            raise UsageError(f"{origin} has no row of names that begins on line {line}.")
        return _named(rows[at], rows[at + 1 :], origin, names, [])
    if line == 0 or names:
        return _nameless(rows, origin, names)
    at = _after_title(rows, origin)
    head, body = rows[at], [row for row in rows[at + 1 :] if not row.fault]
    where = f"{origin}, line {head.first + 1}"
    if head.fault:
        raise DataError(f"{where}: {head.fault}.")
    if _is_numeric(head) and at == 0 and not (len(head.cells) > 1 and _is_counting(head.cells)):
        return _nameless(rows, origin, [])
    if doubt := _doubt(head, body):
        raise DataError(
            f"{where}: it is unclear whether {_shown(head)} is the header, since {doubt}. "
            f"Give the header's line, as in --header {head.first + 1}; {_NO_HEADER}."
        )
    notes = [f"{where} is the header. The title above it is left out: {_shown(rows[0])}."] if at else []
    return _named(head, body, origin, [], notes)


def _after_title(rows: list[Record], origin: str) -> int:
    """The position of the first record that is no title, comment or detail of the export."""
    width, used = usual_width(rows), _usually_used(rows)
    at = 0
    for number, row in enumerate(rows[: min(_MOST_TITLE_ROWS, len(rows) - 1)]):
        if row.fault or (_used(row) > 1 and 2 * _used(row) > used and len(row.cells) >= width):
            break
        is_set_apart = rows[number + 1].first > row.stop and _used(row) < used
        is_remark = _used(row) < used and row.cells[0].startswith(("#", "sep=", "```"))
        # Over two columns of text, a lone cell may as well be the header of one column that has commas in it.
        is_lone = _used(row) == 1 < used and (used > 2 or len(row.cells) > 1 or _has_numbers(rows[number + 1 :]))
        if is_set_apart or ((is_remark or is_lone) and at == number):
            at = number + 1
    return at


def _doubt(head: Record, body: list[Record]) -> str | None:
    names = [cell.strip() for cell in head.cells]
    width = usual_width([head, *body])
    if len(names) < width and any(_used(row) > len(names) for row in body if len(row.cells) == width):
        return f"it has {len(names)} cells and most rows have {width}"
    if unnamed := [at + 1 for at, name in enumerate(names) if at and not name and _column(body, at)]:
        return f"it has no name for column {unnamed[0]}"
    if _is_counting(names if names[0] else names[1:]):  # An index has no name.
        return None
    if number := next((name for name in names if NUMBER.fullmatch(name)), None):
        return f"{short_repr(number)} is a number"
    if len(body) > 1 and body[0].first > head.stop and body[1].first == body[0].stop and not _has_numbers(body[:1]):
        return "an empty row follows it"
    if _has_numbers(body):
        return None
    for at, name in enumerate(names):
        if len(name) > 60 or (" " in name and name.endswith((".", "!", "?"))) or name.count(" ") > 1:
            return f"{short_repr(name)} reads like a sentence"
        if name and name in _column(body, at):
            return f"{short_repr(name)} is also a value of its column"
        if any(sign in name for sign in ("://", "@")) or name.lower().endswith((".jpg", ".jpeg", ".png", ".wav")):
            return f"{short_repr(name)} looks like a value"
    return None


def _named(head: Record, body: list[Record], origin: str, given: list[str], notes: list[str]) -> Header:
    cells = head.cells + [""] * (usual_width(body) - len(head.cells))
    if not _column(body, len(cells) - 1) and any(len(row.cells) == len(head.cells) for row in body):
        cells = head.cells  # A row with one separator too many has its cells in the wrong columns.
    if given:
        return Header(_given(given, body or [head], origin), head.cells, head.stop, notes)
    names: list[str | None] = []
    for at, cell in enumerate(cells):
        names.append(cell.strip() or (f"column_{at + 1}" if _column(body, at) else None))
    if repeated := [repr(name) for name, count in Counter(names).items() if name and count > 1]:
        raise DataError(
            f"{origin}, line {head.first + 1}: the header has {join_truncated(repeated)} more than once. "
            f"Give other names with --names A,B,... --header {head.first + 1}."
        )
    return Header(names, head.cells, head.stop, notes)


def _nameless(rows: list[Record], origin: str, given: list[str]) -> Header:
    if given:
        return Header(_given(given, rows, origin), [], 0, [])
    width, used = usual_width(rows), _usually_used(rows)
    names = [f"column_{at + 1}" if at < used else None for at in range(width)]
    if not _is_numeric(rows[0]):
        return Header(names, [], 0, [])
    note = (
        f"{origin} begins with a row of numbers, so it has no header: the first column is `targets`, and the others "
        "are `inputs`. If that is wrong, pass --header 1, or --names A,B,..."
    )
    return Header(names, [], 0, [note], is_numeric=True)


def _given(names: list[str], rows: list[Record], origin: str) -> list[str | None]:
    width = usual_width(rows)
    if len(set(names)) < len(names) or not all(names):
        raise UsageError("--names takes names that differ and are not empty.")
    if len(names) > width or _usually_used(rows) > len(names):
        raise UsageError(f"--names has {len(names)} names, but the rows of {origin} have {width} cells.")
    return [*names, *[None] * (width - len(names))]


def _used(row: Record) -> int:
    """Its cells up to the last that is not empty."""
    return max((at + 1 for at, cell in enumerate(row.cells) if cell.strip()), default=0)


def _usually_used(rows: list[Record]) -> int:
    """The most cells that a row of the usual width uses."""
    width = usual_width(rows)
    return max((_used(row) for row in rows if len(row.cells) == width), default=0)


def _column(rows: list[Record], at: int) -> list[str]:
    return [cell for row in rows if at < len(row.cells) and (cell := row.cells[at].strip())]


def _is_counting(cells: list[str]) -> bool:
    """pandas calls columns 0, 1, 2."""
    return all(cell.strip() == str(at) for at, cell in enumerate(cells))


def _is_numeric(row: Record) -> bool:
    return not row.fault and all(NUMBER.fullmatch(cell) for cell in row.cells[: _used(row)])


def _has_numbers(rows: list[Record]) -> bool:
    """Whether some column is mostly numbers."""
    columns = (_column(rows, at) for at in range(usual_width(rows)))
    return any(2 * count_numbers(cells) >= len(cells) > 0 for cells in columns)


def _shown(row: Record) -> str:
    return short_repr(row.cells[: _used(row)], 80)
