"""The type of a column, from its tally. What could be meant in two ways is refused."""

from __future__ import annotations

import logging
import re
import shlex

from shardwright.plugins.convert.cells import Kind, Notation
from shardwright.plugins.convert.numbers import is_number, narrowed
from shardwright.plugins.convert.tally import Seen, Tally
from shardwright.registry import DataError
from shardwright.registry._util.lazy import np, pa
from shardwright.registry.errors import short_repr

log = logging.getLogger("shardwright")
_NUMBERS = {Kind.INT, Kind.FLOAT, Kind.NAN, Kind.HUGE}
_STORED = {"int64": "int64", "float": "float32", "large_binary": "bytes"}  # By the name of an Arrow type.
_MARKER = re.compile(r"(?i)\s*(n\.?/?a\.?|null|none|nil|missing|\\N|<NA>|[-–—?.]+|#[A-Z/0]+[!?]?)\s*")
_DRESSED = re.compile(r"\s*[-+−($€£¥ ]*\d[\d.,'’\s]*([-)%$€£¥]|[^\W\d]{1,3}|°[CF]?)?\s*")


def guess_dtype(tally: Tally) -> str:
    kinds = tally.kinds.keys() - {Kind.EMPTY}
    if not kinds:
        log.warning("The column %r has no values.", tally.name)
        return next((_STORED[str(one)] for one in tally.types if str(one) in _STORED), "string")
    if kinds <= _NUMBERS and not (kinds == {Kind.NAN} and tally.notation):
        return _number_dtype(tally, kinds)
    if kinds == {Kind.BOOL}:
        return "bool"
    if tally.notation:
        _check_is_text(tally, kinds)
    elif len(kinds) > 1 and kinds != {Kind.TEXT, Kind.BYTES}:
        raise _conflict(tally, kinds)
    elif tally.words and all(is_number(word, Notation()) for word in tally.words):
        value, place = tally.first[Kind.TEXT]
        log.info(
            "%s: %r is the string %s, so it stays text. --type makes it a number.", place, tally.name, short_repr(value)
        )
    return "bytes" if Kind.BYTES in kinds else "string"


def _number_dtype(tally: Tally, kinds: set[Kind]) -> str:
    if kinds == {Kind.INT, Kind.HUGE} or kinds == {Kind.HUGE}:
        value, place = tally.first[Kind.HUGE]
        log.warning(
            "%s: int64 cannot hold %s, so the column %r is stored as text.", place, short_repr(value), tally.name
        )
        return "string"
    if kinds == {Kind.INT}:
        only, *others = tally.types
        return str(only) if not others and pa.types.is_integer(only) and only != pa.uint64() else "int64"
    cures = (
        f"Pass {_flag(tally, 'float')} to accept that, {_flag(tally, 'float64')} to keep 15 digits, "
        f"or {_flag(tally, 'text')} to keep all"
    )
    if tally.spoilt:
        raise DataError(f"{_loss(tally, tally.spoilt)} {cures}.")
    if tally.rounded:
        log.warning("%s %s.", _loss(tally, tally.rounded), cures)
    return "float32"


def _loss(tally: Tally, seen: Seen) -> str:
    try:
        becomes = f": it becomes {narrowed(np.array(float(seen.value)))!s}"
    except ValueError:  # It is in another notation.
        becomes = ""
    return f"{seen.place}: float32 cannot hold {str(seen.value)[:60]} in the column {tally.name!r}{becomes}."


def _check_is_text(tally: Tally, kinds: set[Kind]) -> None:
    """Refuse a column of a table that would be numbers, but for a few cells or for its decimal mark."""
    name, words = tally.name, list(tally.words)
    as_text = f"to keep the column as text, pass {_flag(tally, 'text')}"
    if kinds <= {Kind.CODE, Kind.INT, Kind.HUGE}:
        value, place = tally.first[Kind.CODE]
        log.info("%s: the column %r stays text, since a number would change %s.", place, name, short_repr(value))
        return
    stray = next((tally.first[kind] for kind in (Kind.TEXT, Kind.BOOL, Kind.CODE) if kind in kinds), None)
    if stray is None:
        return
    found = f"{stray.place}: {name!r} is {short_repr(stray.value)}"
    unmarked = [word for word in words if not _MARKER.fullmatch(word)]
    marks = [mark for mark in ".," if unmarked and all(is_number(word, Notation(mark, True)) for word in unmarked)]
    if marks and not (tally.notation and tally.notation.grouped and marks == [tally.notation.mark]):
        flags = " or ".join(f"--decimal '{mark}'" for mark in marks)
        raise DataError(f"{found}. If that is a number, name its decimal mark with {flags}; {as_text}.")
    numbers = sum(tally.kinds[kind] for kind in _NUMBERS - {Kind.NAN})
    filled = tally.kinds.total() - tally.kinds[Kind.EMPTY] - tally.kinds[Kind.NAN]
    if numbers and (2 * numbers >= filled or (words and not unmarked)):
        is_word = Kind.TEXT in kinds and not re.search(r"[^\D0]", stray.value)
        missing = _missing_hint(stray.value) if is_word else ""
        raise DataError(
            f"{found}, but {numbers:,} of the column's {filled:,} values are numbers. Correct the cell{missing}. "
            f"To leave out such rows, pass {_flag(tally, _number_flag(kinds))} --on-error skip; {as_text}."
        )
    if unmarked and all(map(_DRESSED.fullmatch, unmarked)):
        log.warning("%s, which is no plain number, so the column stays text.", found)


def _conflict(tally: Tally, kinds: set[Kind]) -> DataError:
    first, *later = (kind for kind in tally.first if kind in kinds)
    other = next(kind for kind in later if not {kind, first} <= _NUMBERS)
    before, after = sorted((first, other), key=lambda kind: tally.first[kind].place)
    old, new = tally.first[before], tally.first[after]
    cures = f"Choose with {_flag(tally, 'text')} or {_flag(tally, _number_flag(kinds))}"
    if tally.words and all(map(_MARKER.fullmatch, tally.words)):
        cures += _missing_hint(tally.first[Kind.TEXT].value)
    return DataError(
        f"{new.place}: {tally.name!r} is {_named(after, new)}, but at {old.place} it is {_named(before, old)}. {cures}."
    )


def _named(kind: Kind, seen: Seen) -> str:
    if kind in (Kind.TEXT, Kind.BYTES):
        return f"the text {short_repr(seen.value)}"
    return str(seen.value).lower() if kind == Kind.BOOL else f"the number {seen.value}"


def _missing_hint(word: str) -> str:
    return f", or pass --missing {shlex.quote(word.strip()[:60])} if it means no value"


def _number_flag(kinds: set[Kind]) -> str:
    return "float" if kinds & {Kind.FLOAT, Kind.NAN} else "int"


def _flag(tally: Tally, type_name: str) -> str:
    return f"--type {shlex.quote(f'{tally.name}={type_name}')}"
