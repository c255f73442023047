"""Cast cells to their column's type. A value that does not fit becomes an error of its row."""

from __future__ import annotations

import json
from decimal import Decimal

from shardwright.plugins.convert.columns.infer import (
    INT64_RANGE,
    classify_cells,
    classify_texts,
    find_underflows,
    normalize_numbers,
    to_float32,
)
from shardwright.plugins.convert.rows.block import Cells, ValueKind, string_lengths, to_mask
from shardwright.registry.plugin_api import Array, np, pa, pc, short_repr


def to_text(cells: Cells) -> Cells:
    """Cast to strings. Bytes that are not UTF-8 are an error of their row."""
    items = cells.items
    if pa.types.is_floating(items.type):
        format_float = json.dumps if items.type == pa.float64() else str
        return cells.with_items(pa.array(list(map(format_float, items.to_numpy())), pa.large_string()))
    try:
        return cells.with_items(items.cast(pa.large_string()))
    except pa.ArrowInvalid:  # Only bytes can fail.
        texts = [(data.decode(errors="replace"), data) for data in items.to_pylist()]
        bad = np.array([text.encode() != data for text, data in texts])
        return flag_errors(cells, bad, "not UTF-8").with_items(pa.array([text for text, _ in texts], pa.large_string()))


def to_numbers(cells: Cells, dtype: str) -> Cells:
    """Cast to the "int64", "float32" or "float64" that the user asked for, checking every item."""
    if cells.items.type == pa.bool_() or (pa.types.is_floating(cells.items.type) and dtype != "int64"):
        values = cells.items.cast(pa.float64()).to_numpy()
        bad = np.zeros(len(values), bool)
    else:
        cells = _drop_blanks(cells)
        texts = normalize_numbers(to_text(cells).items, cells.number_format)
        values, bad = parse_ints(texts) if dtype == "int64" else parse_floats(texts)
    reason = "not an integer that fits int64" if dtype == "int64" else "not a number that fits a float"
    cells = flag_errors(cells, bad, reason)
    if dtype == "float32":
        cells = flag_errors(cells, np.isinf(to_float32(values)) & ~np.isinf(values), "too large for float32")
    return cells.with_items(pa.array(to_float32(values) if dtype == "float32" else values.astype(dtype, copy=False)))


def to_column_type(cells: Cells, dtype: str) -> Cells:
    """Cast to the column's final type, without checks: the first pass has shown that all values fit."""
    if dtype == "string":
        return to_text(cells)
    if dtype == "bytes":
        return cells.with_items(cells.items.cast(pa.large_binary()))
    arrow_type = pa.from_numpy_dtype(np.dtype(dtype))
    if not cells.is_text:
        return cells.with_items(cells.items.cast(arrow_type, safe=False))
    texts = normalize_numbers(cells.items, cells.number_format)
    blank = string_lengths(texts) == 0
    if blank.any():
        cells, texts = cells.drop_items(blank), texts.filter(~blank)
    # Parse as float64 first, so that values are rounded as in Python.
    return cells.with_items(texts.cast(pa.float64() if dtype == "float32" else arrow_type).cast(arrow_type, safe=False))


def mark_missing(cells: Cells, words: list[str]) -> Cells:
    """Treat the given words, such as "NA", as missing values."""
    if not words or not cells.is_text:
        return cells
    trimmed = pc.utf8_trim_whitespace(cells.items)
    return cells.drop_items(to_mask(pc.is_in(trimmed, pa.array(words, pa.large_string()))))


def parse_floats(texts: pa.Array) -> tuple[Array, Array]:
    """Parse normalized strings as float64. Also return a mask of those that are invalid or out of range."""
    kinds = classify_texts(texts)
    bad = np.isin(kinds, (ValueKind.EMPTY, ValueKind.BOOL, ValueKind.TEXT))
    values = pc.if_else(pa.array(bad), pa.scalar("0", texts.type), texts).cast(pa.float64()).to_numpy()
    bad[find_underflows(texts, values)] = True
    return values, bad | (np.isinf(values) & (kinds != ValueKind.NAN))


def parse_ints(texts: pa.Array) -> tuple[Array, Array]:
    """Parse normalized strings as int64, accepting 12.0 and 012. Also return a mask of the invalid ones."""
    kinds = classify_texts(texts)
    bad = kinds != ValueKind.INT
    values = pc.if_else(pa.array(bad), pa.scalar("0", texts.type), texts).cast(pa.int64()).to_numpy().copy()
    other_spellings = np.flatnonzero((kinds == ValueKind.FLOAT) | (kinds == ValueKind.CODE))
    for index, text in zip(other_spellings.tolist(), texts.take(other_spellings).to_pylist(), strict=True):
        if abs(float(text)) < 1e19 and len(text.lower().partition("e")[2]) < 9:
            number = Decimal(text)
            if number == number.to_integral_value() and int(number) in INT64_RANGE:
                values[index], bad[index] = int(number), False
    return values, bad


def _drop_blanks(cells: Cells) -> Cells:
    if cells.number_format:
        return cells.drop_items(classify_cells(cells) == ValueKind.EMPTY)
    return mark_missing(cells, [""])


def flag_errors(cells: Cells, bad: Array, reason: str) -> Cells:
    """Make an error of each item selected by a boolean mask."""
    found = np.flatnonzero(bad)
    pairs = zip(cells.rows_of(found).tolist(), cells.items.take(found).to_pylist(), strict=True)
    return cells.with_errors({row: f"is {short_repr(item)}, which is {reason}" for row, item in pairs})
