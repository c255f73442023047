"""Numbers in text: which items are numbers, their values, and what float32 would make of them."""

from __future__ import annotations

import re
from decimal import Decimal

from shardwright.plugins.convert.cells import Cells, Kind, Notation, as_mask
from shardwright.registry._util.lazy import np, pa, pc
from shardwright.registry.records.columns import Array, contents

_WHOLE, _EXPONENT = "(?:0|[1-9][0-9]*)", "[eE][+-]?[0-9]+"
_PATTERNS = {
    Kind.INT: "-?(?:0|[1-9][0-9]{0,17})",
    Kind.FLOAT: rf"[+-]?(?:(?:{_WHOLE}\.[0-9]*|\.[0-9]+)(?:{_EXPONENT})?|{_WHOLE}{_EXPONENT})",
    Kind.EMPTY: "",
    Kind.BOOL: "(?i:true|false)",
    Kind.NAN: "[+-]?(?i:nan|inf|infinity)",
    Kind.HUGE: "-?[1-9][0-9]{18,}",
    Kind.CODE: r"\+[0-9]+|[+-]?0[0-9]+(?:\.[0-9]*)?",
}
_SPACES = " \t\xa0\u202f"
_INT64 = range(-(2**63), 2**63)
_EXACT = 2**24  # Up to here, float32 holds every integer.


def plain(texts: pa.Array, notation: Notation | None) -> pa.Array:
    """The texts with their numbers as Python writes them. What was no number is none afterwards."""
    mark, grouped = notation or Notation()
    data = contents(texts)[0]
    if data.size and (data.min() <= ord(" ") or data.max() > 127):
        texts = pc.utf8_trim(texts, _SPACES)
    if grouped:
        between = f"[{'.' if mark == ',' else ','}'’ \xa0\u202f]"
        fits = _matching(texts, rf"[+-]?[1-9][0-9]{{0,2}}(?:{between}[0-9]{{3}})+(?:\{mark}[0-9]*)?")
        texts = pc.if_else(pa.array(fits), pc.replace_substring_regex(texts, between, ""), texts)
    if mark != ".":
        texts = pc.replace_substring(texts, ".", "?")
    return pc.replace_substring(texts, ",", ".") if mark == "," else texts


def kinds_of(cells: Cells) -> Array:
    if cells.kinds is not None:
        return cells.kinds
    items = cells.items
    if cells.notation and cells.is_text:
        return classify(plain(items, cells.notation))
    if items.type == pa.uint64():
        return np.where(items.to_numpy() < 2**63, Kind.INT, Kind.HUGE).astype(np.uint8)
    return np.full(len(items), _kind_of_type(items.type), np.uint8)


def _kind_of_type(item: pa.DataType) -> Kind:
    if pa.types.is_integer(item):
        return Kind.INT
    if pa.types.is_floating(item):
        return Kind.FLOAT
    if pa.types.is_boolean(item):
        return Kind.BOOL
    return Kind.TEXT if item == pa.large_string() else Kind.BYTES


def classify(texts: pa.Array) -> Array:
    """The kind of each of some `plain` texts. Most are of the first one's kind, so that is tried first."""
    if _are_counts(texts):
        return np.full(len(texts), Kind.INT, np.uint8)
    first = texts[0].as_py() if len(texts) else ""
    usual = next((kind for kind in (Kind.INT, Kind.FLOAT) if re.fullmatch(_PATTERNS[kind], first)), Kind.TEXT)
    kinds = np.full(len(texts), usual, np.uint8)
    if usual == Kind.TEXT:
        left = np.flatnonzero(_matching(texts, "|".join(_PATTERNS.values())))
    else:
        left = np.flatnonzero(~_matching(texts, _PATTERNS[usual]))
    kinds[left] = Kind.TEXT
    for kind, pattern in _PATTERNS.items():
        if left.size:
            fits = _matching(texts.take(left), pattern)
            kinds[left[fits]], left = kind, left[~fits]
    for at in np.flatnonzero(kinds == Kind.HUGE).tolist():
        if len(digits := texts[at].as_py()) <= 20 and int(digits) in _INT64:
            kinds[at] = Kind.INT
    return kinds


def _are_counts(texts: pa.Array) -> bool:
    """A quick test for the commonest column: all digits, few of them, and no zero in front."""
    data, offsets = contents(texts)
    if not data.size or data.min() < ord("0") or data.max() > ord("9"):
        return False
    lengths = np.diff(offsets)
    return bool(
        lengths.min() > 0 and lengths.max() < 19 and not np.any((data[offsets[:-1]] == ord("0")) & (lengths > 1))
    )


def is_number(text: str, notation: Notation) -> bool:
    return classify(plain(pa.array([text], pa.large_string()), notation))[0] in (Kind.INT, Kind.FLOAT, Kind.HUGE)


def as_floats(texts: pa.Array) -> tuple[Array, Array]:
    """`plain` texts as float64, and a mask of those that are no number or are too large."""
    kinds = classify(texts)
    bad = np.isin(kinds, (Kind.EMPTY, Kind.BOOL, Kind.TEXT))
    values = pc.if_else(pa.array(bad), pa.scalar("0", texts.type), texts).cast(pa.float64()).to_numpy()
    bad[vanished(texts, values)] = True
    return values, bad | (np.isinf(values) & (kinds != Kind.NAN))


def vanished(texts: pa.Array, values: Array) -> Array:
    """The positions of numbers so small that even float64 has only zero for them."""
    zeros = np.flatnonzero(values == 0)
    return zeros[_matching(texts.take(zeros), "[^eE]*[1-9].*")]


def as_ints(texts: pa.Array) -> tuple[Array, Array]:
    """`plain` texts as int64, and a mask of those that are no whole number within it. 12.0 and 012 are 12."""
    kinds = classify(texts)
    bad = kinds != Kind.INT
    values = pc.if_else(pa.array(bad), pa.scalar("0", texts.type), texts).cast(pa.int64()).to_numpy().copy()
    spelt_otherwise = np.flatnonzero((kinds == Kind.FLOAT) | (kinds == Kind.CODE))
    for at, text in zip(spelt_otherwise.tolist(), texts.take(spelt_otherwise).to_pylist(), strict=True):
        if abs(float(text)) < 1e19 and len(text.lower().partition("e")[2]) < 9:
            number = Decimal(text)
            if number == number.to_integral_value() and int(number) in _INT64:
                values[at], bad[at] = int(number), False
    return values, bad


def narrowed(values: Array) -> Array:
    with np.errstate(all="ignore"):
        return values.astype(np.float32)


def float32_losses(values: Array, kinds: Array, find_rounded: bool) -> tuple[Array, Array]:
    """The positions of float64 values that float32 spoils, and of those that only lose their last digits.

    A value survives if it is exact, or if its float32 prints as the same number, as 0.1 does.
    """
    narrow = narrowed(values)
    is_whole = (kinds == Kind.INT) | (kinds == Kind.HUGE)
    inexact = (narrow != values) & ~np.isnan(values)
    is_extreme = (np.abs(values) > _EXACT) | (narrow == 0)
    beyond_float64 = (np.isinf(values) & (kinds != Kind.NAN)) | (is_whole & (np.abs(values) >= 2**53))
    suspects = np.flatnonzero(inexact & (is_extreme | (find_rounded and ~_is_short(values))))
    printed = pa.array(narrow[suspects]).cast(pa.string()).cast(pa.float64()).to_numpy()
    lost = suspects[(printed != values[suspects]) | is_whole[suspects]]
    return np.union1d(lost[is_extreme[lost]], np.flatnonzero(beyond_float64)), lost[~is_extreme[lost]]


def _is_short(values: Array) -> Array:
    """A quick test for six digits at most, which float32 always holds. It may miss some."""
    with np.errstate(all="ignore"):
        decimals = np.clip(5 - np.floor(np.log10(np.abs(values))), 0, 15).astype(int)
        scale = (10.0 ** np.arange(16)).take(decimals, mode="clip")  # A NaN gives any index.
        short: Array = np.rint(values * scale) / scale == values
    return short


def _matching(texts: pa.Array, pattern: str) -> Array:
    return as_mask(pc.match_substring_regex(texts, rf"\A(?:{pattern})\z"))
