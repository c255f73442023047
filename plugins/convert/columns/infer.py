"""Type inference: classify each value, profile each column, and choose its dtype and shape.

An ambiguous column is an error that names the flag to resolve it.
"""

from __future__ import annotations

import logging
import re
import shlex
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

from shardwright.plugins.convert.rows.block import (
    Cells,
    NumberFormat,
    RowLocation,
    ValueKind,
    string_buffers,
    string_lengths,
    to_mask,
)
from shardwright.registry import DataError, UsageError
from shardwright.registry.plugin_api import Array, join_truncated, np, pa, pc, short_repr

log = logging.getLogger("shardwright")

JSON_HINT = "--type {}=json keeps it as JSON text"
NO_LABEL = ""  # Stands for the values of the option `unlabelled`. No class has a blank name.
_MAX_LABELS = 100_000
_MAX_WORDS = 20

_DIGITS, _EXPONENT = "(?:0|[1-9][0-9]*)", "[eE][+-]?[0-9]+"
_PATTERNS = {
    ValueKind.INT: "-?(?:0|[1-9][0-9]{0,17})",
    ValueKind.FLOAT: rf"[+-]?(?:(?:{_DIGITS}\.[0-9]*|\.[0-9]+)(?:{_EXPONENT})?|{_DIGITS}{_EXPONENT})",
    ValueKind.EMPTY: "",
    ValueKind.BOOL: "(?i:true|false)",
    ValueKind.NAN: "[+-]?(?i:nan|inf|infinity)",
    ValueKind.HUGE: "-?[1-9][0-9]{18,}",
    ValueKind.CODE: r"\+[0-9]+|[+-]?0[0-9]+(?:\.[0-9]*)?",
}
_SPACES = " \t\xa0\u202f"
INT64_RANGE = range(-(2**63), 2**63)
_MAX_EXACT_INT = 2**24  # float32 represents every integer up to this exactly.
_NUMERIC_KINDS = {ValueKind.INT, ValueKind.FLOAT, ValueKind.NAN, ValueKind.HUGE}
_DTYPE_BY_ARROW_TYPE = {"int64": "int64", "float": "float32", "large_binary": "bytes"}
_MISSING_MARKER = re.compile(r"(?i)\s*(n\.?/?a\.?|null|none|nil|missing|\\N|<NA>|[-–—?.]+|#[A-Z/0]+[!?]?)\s*")
_NUMERIC_LABEL = re.compile(r"(?a)\s*[+-]?\d{1,18}(\.\d*)?\s*")
# A number with a currency sign, a unit or an accountant's minus.
_DECORATED_NUMBER = re.compile(r"\s*[-+−($€£¥ ]*\d[\d.,'’\s]*([-)%$€£¥]|[^\W\d]{1,3}|°[CF]?)?\s*")


# Classifying values


def normalize_numbers(texts: pa.Array, number_format: NumberFormat | None) -> pa.Array:
    """Rewrite numbers in Python's notation. Text that was not a number does not become one."""
    mark, grouped = number_format or NumberFormat()
    data = string_buffers(texts)[0]
    if data.size and (data.min() <= ord(" ") or data.max() > 127):
        texts = pc.utf8_trim(texts, _SPACES)
    if grouped:
        separator = f"[{'.' if mark == ',' else ','}'’ \xa0\u202f]"
        matches = _match(texts, rf"[+-]?[1-9][0-9]{{0,2}}(?:{separator}[0-9]{{3}})+(?:\{mark}[0-9]*)?")
        texts = pc.if_else(pa.array(matches), pc.replace_substring_regex(texts, separator, ""), texts)
    if mark != ".":
        texts = pc.replace_substring(texts, ".", "?")
    return pc.replace_substring(texts, ",", ".") if mark == "," else texts


def classify_cells(cells: Cells) -> Array:
    """Return the ValueKind of each item."""
    if cells.kinds is not None:
        return cells.kinds
    items = cells.items
    if cells.number_format and cells.is_text:
        return classify_texts(normalize_numbers(items, cells.number_format))
    if items.type == pa.uint64():
        return np.where(items.to_numpy() < 2**63, ValueKind.INT, ValueKind.HUGE).astype(np.uint8)
    return np.full(len(items), _classify_type(items.type), np.uint8)


def _classify_type(item: pa.DataType) -> ValueKind:
    if pa.types.is_integer(item):
        return ValueKind.INT
    if pa.types.is_floating(item):
        return ValueKind.FLOAT
    if pa.types.is_boolean(item):
        return ValueKind.BOOL
    return ValueKind.TEXT if item == pa.large_string() else ValueKind.BYTES


def classify_texts(texts: pa.Array) -> Array:
    """Return the ValueKind of each normalized string. Most share the first one's kind, so that is tried first."""
    if _are_small_integers(texts):
        return np.full(len(texts), ValueKind.INT, np.uint8)
    first = texts[0].as_py() if len(texts) else ""
    likely = next(
        (kind for kind in (ValueKind.INT, ValueKind.FLOAT) if re.fullmatch(_PATTERNS[kind], first)), ValueKind.TEXT
    )
    kinds = np.full(len(texts), likely, np.uint8)
    if likely == ValueKind.TEXT:
        remaining = np.flatnonzero(_match(texts, "|".join(_PATTERNS.values())))
    else:
        remaining = np.flatnonzero(~_match(texts, _PATTERNS[likely]))
    kinds[remaining] = ValueKind.TEXT
    for kind, pattern in _PATTERNS.items():
        if remaining.size:
            matches = _match(texts.take(remaining), pattern)
            kinds[remaining[matches]], remaining = kind, remaining[~matches]
    for index in np.flatnonzero(kinds == ValueKind.HUGE).tolist():
        if len(digits := texts[index].as_py()) <= 20 and int(digits) in INT64_RANGE:
            kinds[index] = ValueKind.INT
    return kinds


def _are_small_integers(texts: pa.Array) -> bool:
    """Test quickly for the most common column: at most 18 digits each, with no sign or leading zero."""
    data, offsets = string_buffers(texts)
    if not data.size or data.min() < ord("0") or data.max() > ord("9"):
        return False
    lengths = np.diff(offsets)
    return bool(
        lengths.min() > 0 and lengths.max() < 19 and not np.any((data[offsets[:-1]] == ord("0")) & (lengths > 1))
    )


def is_number(text: str, number_format: NumberFormat) -> bool:
    """Return whether `text` is a finite number in the given format."""
    (kind,) = classify_texts(normalize_numbers(pa.array([text], pa.large_string()), number_format))
    return kind in (ValueKind.INT, ValueKind.FLOAT, ValueKind.HUGE)


def _match(texts: pa.Array, pattern: str) -> Array:
    return to_mask(pc.match_substring_regex(texts, rf"\A(?:{pattern})\z"))


def find_underflows(texts: pa.Array, values: Array) -> Array:
    """Return the indices of nonzero numbers that were parsed as zero."""
    zeros = np.flatnonzero(values == 0)
    return zeros[_match(texts.take(zeros), "[^eE]*[1-9].*")]


def to_float32(values: Array) -> Array:
    """Cast to float32, without overflow warnings."""
    with np.errstate(all="ignore"):
        return values.astype(np.float32)


def _find_float32_losses(values: Array, kinds: Array, find_rounded: bool) -> tuple[Array, Array]:
    """Return the indices of the values that float32 changes materially, and of those that it only rounds.

    A value is in neither if it is exact, or if its float32 prints as the same number, as 0.1 does.
    """
    narrow = to_float32(values)
    is_integer = (kinds == ValueKind.INT) | (kinds == ValueKind.HUGE)
    inexact = (narrow != values) & ~np.isnan(values)
    is_extreme = (np.abs(values) > _MAX_EXACT_INT) | (narrow == 0)
    beyond_float64 = (np.isinf(values) & (kinds != ValueKind.NAN)) | (is_integer & (np.abs(values) >= 2**53))
    suspects = np.flatnonzero(inexact & (is_extreme | (find_rounded and ~_has_few_digits(values))))
    printed = pa.array(narrow[suspects]).cast(pa.string()).cast(pa.float64()).to_numpy()
    lost = suspects[(printed != values[suspects]) | is_integer[suspects]]
    return np.union1d(lost[is_extreme[lost]], np.flatnonzero(beyond_float64)), lost[~is_extreme[lost]]


def _has_few_digits(values: Array) -> Array:
    """Test quickly for at most six significant digits, which float32 always preserves. False negatives are possible."""
    with np.errstate(all="ignore"):
        decimals = np.clip(5 - np.floor(np.log10(np.abs(values))), 0, 15).astype(int)
        scale = (10.0 ** np.arange(16)).take(decimals, mode="clip")  # A NaN gives any index.
        short: Array = np.rint(values * scale) / scale == values
    return short


# Profiling a column


class LocatedValue(NamedTuple):
    """A value and where it was found, for messages."""

    value: Any
    location: RowLocation


class ColumnProfile:
    """A summary of all the values in one column, in bounded memory."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.filled = 0  # The number of rows with at least one item.
        self.kinds: Counter[ValueKind] = Counter()
        self.first: dict[ValueKind, LocatedValue] = {}
        self.shape: list[int | None] | None = None  # Common to the non-empty rows; None until a list is seen.
        self.has_scalars = False
        self.is_list = False
        self.types: set[pa.DataType] = set()
        self.number_format: NumberFormat | None = None
        self.words: dict[str, None] = {}  # The first few distinct non-numeric strings.
        self.labels: set[str] = set()
        self.labels_by_split: dict[str, set[str]] = defaultdict(set)
        self.lossy: LocatedValue | None = None  # The first value that float32 would change materially.
        self.rounded: LocatedValue | None = None  # The first value that would only lose its last digits.

    def add(self, cells: Cells, locate: Callable[[int], RowLocation], is_inferred: bool) -> None:
        """Add a block's cells. Unless `is_inferred`, the user gave the type and only shapes are recorded."""
        self.filled += int(np.count_nonzero(cells.counts))
        self.number_format = self.number_format or cells.number_format
        self.is_list |= cells.shapes is not None
        if len(cells.items) or not cells.is_text:
            self.types.add(cells.items.type)
        if not len(cells.items):
            return

        def locate_item(item: Any) -> LocatedValue:
            return LocatedValue(cells.items[int(item)].as_py(), locate(int(cells.rows_of(item))))

        self._add_shapes(cells, locate)
        if not is_inferred:
            return
        if cells.is_text and cells.number_format:
            items = normalize_numbers(cells.items, cells.number_format)
            kinds = classify_texts(items)
        else:
            items, kinds = cells.items, classify_cells(cells)
        counts = np.bincount(kinds, minlength=len(ValueKind))
        for kind in map(ValueKind, np.flatnonzero(counts).tolist()):
            self.kinds[kind] += int(counts[kind])
            if kind not in self.first:
                self.first[kind] = locate_item(np.argmax(kinds == kind))
        if cells.is_text and counts[ValueKind.TEXT] and len(self.words) < _MAX_WORDS:
            distinct = pc.unique(cells.items.filter(kinds == ValueKind.TEXT))
            self.words |= dict.fromkeys(word[:200] for word in distinct[:_MAX_WORDS].to_pylist())
        if counts[[ValueKind.INT, ValueKind.FLOAT, ValueKind.NAN, ValueKind.HUGE]].any() and not self.lossy:
            self._add_numbers(items, kinds, locate_item)

    def _add_shapes(self, cells: Cells, locate: Callable[[int], RowLocation]) -> None:
        shape = None
        if cells.shapes is None:
            self.has_scalars = True
        else:
            shapes = cells.shapes[cells.counts > 0]
            extremes = zip(shapes.min(0).tolist(), shapes.max(0).tolist(), strict=True)
            shape = [low if low == high else None for low, high in extremes]
        self._join_shape(shape, lambda: locate(int(cells.rows_of(0))))

    def _join_shape(self, shape: list[int | None] | None, locate: Callable[[], RowLocation]) -> None:
        if shape is not None:
            if len(before := self.shape or shape) != len(shape):
                raise depth_error(self.name, locate(), len(shape), len(before))
            self.shape = [size if size == other else None for size, other in zip(shape, before, strict=True)]
        if self.has_scalars and self.shape:
            if len(self.shape) > 1:
                raise depth_error(self.name, locate(), len(self.shape), 0)
            self.shape = [1 if self.shape == [1] else None]

    def _add_numbers(self, items: pa.Array, kinds: Array, locate_item: Callable[[Any], LocatedValue]) -> None:
        """Record the first values that float32 cannot represent."""
        is_text = items.type == pa.large_string()
        if is_text:  # Integers of up to 7 digits are exact in float32.
            is_long = string_lengths(items) > 7
            chosen = np.flatnonzero(
                (kinds == ValueKind.FLOAT) | (((kinds == ValueKind.INT) | (kinds == ValueKind.HUGE)) & is_long)
            )
        elif items.type.bit_width > 16 and items.type != pa.float32():
            chosen = np.arange(len(items))
        else:
            return
        items = items if len(chosen) == len(items) else items.take(chosen)
        values = items.cast(pa.float64(), safe=False).to_numpy()
        exact = kinds[chosen] if is_text else np.where(np.isinf(values), ValueKind.NAN, kinds)
        lossy, rounded = _find_float32_losses(values, exact, find_rounded=not self.rounded)
        lossy = np.union1d(lossy, find_underflows(items, values)) if is_text else lossy
        if lossy.size:
            self.lossy = locate_item(chosen[lossy[0]])
        if rounded.size and not self.rounded:
            self.rounded = locate_item(chosen[rounded[0]])

    def add_labels(self, cells: Cells, split: str) -> None:
        """Collect the distinct values of a label column."""
        found = set(pc.unique(cells.items).to_pylist()) - {NO_LABEL}
        self.labels |= found
        self.labels_by_split[split] |= found
        self._check_label_count()

    def merge(self, later: ColumnProfile, where: RowLocation) -> None:
        """Add the profile of later rows, which begin at `where`."""
        self.filled += later.filled
        self.kinds.update(later.kinds)
        self.first |= {kind: value for kind, value in later.first.items() if kind not in self.first}
        self.has_scalars |= later.has_scalars
        self.is_list |= later.is_list
        self._join_shape(later.shape, lambda: where)
        self.types |= later.types
        self.number_format = self.number_format or later.number_format
        if len(self.words) < _MAX_WORDS:
            self.words |= later.words
        self.lossy, self.rounded = self.lossy or later.lossy, self.rounded or later.rounded
        self.labels |= later.labels
        for split, labels in later.labels_by_split.items():
            self.labels_by_split[split] |= labels
        self._check_label_count()

    def _check_label_count(self) -> None:
        if len(self.labels) > _MAX_LABELS:
            raise UsageError(
                f"{self.name!r} has more than {_MAX_LABELS:,} distinct values, too many for a label. Omit --label."
            )

    def infer_shape(self, rows: int, blanks_are_missing: bool) -> tuple[int | None, ...]:
        """Return the feature's shape. A scalar that is missing in some rows becomes a list of zero or one items."""
        has_gaps = self.filled < rows or (blanks_are_missing and ValueKind.EMPTY in self.kinds)
        return (None, *(self.shape or [])[1:]) if has_gaps else tuple(self.shape or ())


# Choosing its type


def infer_dtype(profile: ColumnProfile) -> str:
    """Choose a column's dtype from its profile. Raise a DataError that names the flag to use if it is ambiguous."""
    kinds = profile.kinds.keys() - {ValueKind.EMPTY}
    if not kinds:
        log.warning("The column %r has no values.", profile.name)
        return next(filter(None, map(_DTYPE_BY_ARROW_TYPE.get, map(str, profile.types))), "string")
    if kinds <= _NUMERIC_KINDS and not (kinds == {ValueKind.NAN} and profile.number_format):
        return _infer_number_dtype(profile, kinds)
    if kinds == {ValueKind.BOOL}:
        return "bool"
    if profile.number_format:
        _check_is_text(profile, kinds)
    elif len(kinds) > 1 and kinds != {ValueKind.TEXT, ValueKind.BYTES}:
        raise _conflict_error(profile, kinds)
    elif profile.words and all(is_number(word, NumberFormat()) for word in profile.words):
        value, where = profile.first[ValueKind.TEXT]
        log.info(
            "%s: %r is the string %s, so it stays text. Pass --type to store it as a number.",
            where,
            profile.name,
            short_repr(value),
        )
    return "bytes" if ValueKind.BYTES in kinds else "string"


def _infer_number_dtype(profile: ColumnProfile, kinds: set[ValueKind]) -> str:
    if kinds == {ValueKind.INT, ValueKind.HUGE} or kinds == {ValueKind.HUGE}:
        value, where = profile.first[ValueKind.HUGE]
        log.warning(
            "%s: int64 cannot hold %s, so the column %r is stored as text.", where, short_repr(value), profile.name
        )
        return "string"
    if kinds == {ValueKind.INT}:
        only, *others = profile.types
        return str(only) if not others and pa.types.is_integer(only) and only != pa.uint64() else "int64"
    hint = (
        f"Pass {_type_flag(profile, 'float')} to accept the rounding, "
        f"{_type_flag(profile, 'float64')} to keep 15 digits, or {_type_flag(profile, 'text')} to keep every digit"
    )
    if profile.lossy:
        raise DataError(f"{_describe_loss(profile, profile.lossy)} {hint}.")
    if profile.rounded:
        log.warning("%s %s.", _describe_loss(profile, profile.rounded), hint)
    return "float32"


def _describe_loss(profile: ColumnProfile, located: LocatedValue) -> str:
    try:
        becomes = f": it becomes {to_float32(np.array(float(located.value)))!s}"
    except ValueError:  # It is in a different number format.
        becomes = ""
    value, where = located
    return f"{where}: float32 cannot hold {str(value)[:60]} in the column {profile.name!r}{becomes}."


def _check_is_text(profile: ColumnProfile, kinds: set[ValueKind]) -> None:
    """Reject an untyped column that would be numeric except for a few cells or its decimal mark."""
    name, words = profile.name, list(profile.words)
    as_text = f"to keep the column as text, pass {_type_flag(profile, 'text')}"
    if kinds <= {ValueKind.CODE, ValueKind.INT, ValueKind.HUGE}:
        value, where = profile.first[ValueKind.CODE]
        log.info(
            "%s: the column %r stays text, because storing %s as a number would change it.",
            where,
            name,
            short_repr(value),
        )
        return
    outlier = next(
        (profile.first[kind] for kind in (ValueKind.TEXT, ValueKind.BOOL, ValueKind.CODE) if kind in kinds), None
    )
    if outlier is None:
        return
    found = f"{outlier.location}: {name!r} is {short_repr(outlier.value)}"
    unmarked = [word for word in words if not _MISSING_MARKER.fullmatch(word)]
    marks = [mark for mark in ".," if unmarked and all(is_number(word, NumberFormat(mark, True)) for word in unmarked)]
    if marks and not (
        profile.number_format and profile.number_format.grouped and marks == [profile.number_format.mark]
    ):
        flags = " or ".join(f"--decimal '{mark}'" for mark in marks)
        raise DataError(f"{found}. If that is a number, specify the decimal mark with {flags}; {as_text}.")
    numbers = sum(profile.kinds[kind] for kind in _NUMERIC_KINDS - {ValueKind.NAN})
    filled = profile.kinds.total() - profile.kinds[ValueKind.EMPTY] - profile.kinds[ValueKind.NAN]
    if numbers and (2 * numbers >= filled or (words and not unmarked)):
        is_word = ValueKind.TEXT in kinds and not re.search(r"[^\D0]", outlier.value)
        missing = _missing_hint(outlier.value) if is_word else ""
        raise DataError(
            f"{found}, but {numbers:,} of the column's {filled:,} values are numbers. Correct the cell{missing}. "
            f"To skip such rows, pass {_type_flag(profile, _number_type_name(kinds))} --on-error skip; {as_text}."
        )
    if unmarked and all(map(_DECORATED_NUMBER.fullmatch, unmarked)):
        log.warning("%s, which is not a plain number, so the column stays text.", found)


def _conflict_error(profile: ColumnProfile, kinds: set[ValueKind]) -> DataError:
    """Make the error for a column whose values have incompatible types."""
    first, *later = (kind for kind in profile.first if kind in kinds)
    other = next(kind for kind in later if not {kind, first} <= _NUMERIC_KINDS)
    before, after = sorted((first, other), key=lambda kind: profile.first[kind].location)
    old, new = profile.first[before], profile.first[after]
    hint = f"Choose with {_type_flag(profile, 'text')} or {_type_flag(profile, _number_type_name(kinds))}"
    if profile.words and all(map(_MISSING_MARKER.fullmatch, profile.words)):
        hint += _missing_hint(profile.first[ValueKind.TEXT].value)
    return DataError(
        f"{new.location}: {profile.name!r} is {_describe_value(after, new)}, "
        f"but at {old.location} it is {_describe_value(before, old)}. {hint}."
    )


def depth_error(name: str, where: RowLocation, depth: int, expected: int) -> DataError:
    """Make the error for a column whose lists are nested to different depths."""
    hint = JSON_HINT.format(name.partition("/")[0])
    return DataError(f"{where}: {name!r} has lists nested {depth} deep, but {expected} deep in earlier rows. {hint}.")


def _describe_value(kind: ValueKind, located: LocatedValue) -> str:
    if kind in (ValueKind.TEXT, ValueKind.BYTES):
        return f"the text {short_repr(located.value)}"
    return str(located.value).lower() if kind == ValueKind.BOOL else f"the number {located.value}"


def _missing_hint(word: str) -> str:
    return f", or pass --missing {shlex.quote(word.strip()[:60])} if it marks a missing value"


def _number_type_name(kinds: set[ValueKind]) -> str:
    return "float" if kinds & {ValueKind.FLOAT, ValueKind.NAN} else "int"


def _type_flag(profile: ColumnProfile, type_name: str) -> str:
    return f"--type {shlex.quote(f'{profile.name}={type_name}')}"


def sort_label_names(labels: Iterable[str]) -> list[str]:
    """Sort class names, numerically if all are numbers, so that labels 0 to 10 keep their values."""
    names = sorted(labels)
    return sorted(names, key=float) if all(map(_NUMERIC_LABEL.fullmatch, names)) else names


def warn_about_similar_labels(column: str, names: list[str]) -> None:
    """Warn about classes that differ only in case, spaces or the spelling of a number."""
    if all(map(_NUMERIC_LABEL.fullmatch, names)):
        keys: list[object] = [float(name) if "." in name else int(name) for name in names]
    else:
        keys = [name.strip().casefold() for name in names]
    uses = Counter(keys)
    if similar := [repr(name) for name, key in zip(names, keys, strict=True) if uses[key] > 1]:
        log.warning(
            "These labels of %r have nearly the same spelling but are separate classes: %s.",
            column,
            join_truncated(similar),
        )
