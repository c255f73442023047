"""Cells as the type of their column. A value that does not fit becomes a fault of its row."""

from __future__ import annotations

import json

from shardwright.plugins.convert.cells import Cells, Kind, as_mask
from shardwright.plugins.convert.numbers import as_floats, as_ints, kinds_of, narrowed, plain
from shardwright.registry._util.lazy import np, pa, pc
from shardwright.registry.errors import short_repr
from shardwright.registry.records.columns import Array, sizes


def to_text(cells: Cells) -> Cells:
    items = cells.items
    if pa.types.is_floating(items.type):
        spell = json.dumps if items.type == pa.float64() else str
        return cells.holding(pa.array(list(map(spell, items.to_numpy())), pa.large_string()))
    try:
        return cells.holding(items.cast(pa.large_string()))
    except pa.ArrowInvalid:  # Only bytes can fail.
        texts = [(data.decode(errors="replace"), data) for data in items.to_pylist()]
        bad = np.array([text.encode() != data for text, data in texts])
        return _faulting(cells, bad, "not UTF-8").holding(pa.array([text for text, _ in texts], pa.large_string()))


def to_numbers(cells: Cells, dtype: str) -> Cells:
    """As "int64", "float32" or "float64", because the user said so: every item is checked."""
    if cells.items.type == pa.bool_() or (pa.types.is_floating(cells.items.type) and dtype != "int64"):
        values = cells.items.cast(pa.float64()).to_numpy()
        bad = np.zeros(len(values), bool)
    else:
        cells = _without_blanks(cells)
        texts = plain(to_text(cells).items, cells.notation)
        values, bad = as_ints(texts) if dtype == "int64" else as_floats(texts)
    unfit = "no whole number within int64" if dtype == "int64" else "no number that a float holds"
    cells = _faulting(cells, bad, unfit)
    if dtype == "float32":
        cells = _faulting(cells, np.isinf(narrowed(values)) & ~np.isinf(values), "too large for float32")
    return cells.holding(pa.array(narrowed(values) if dtype == "float32" else values.astype(dtype, copy=False)))


def to_guessed(cells: Cells, dtype: str) -> Cells:
    """As the type that all its values were found to have."""
    if dtype == "string":
        return to_text(cells)
    if dtype == "bytes":
        return cells.holding(cells.items.cast(pa.large_binary()))
    wanted = pa.from_numpy_dtype(np.dtype(dtype))
    if not cells.is_text:
        return cells.holding(cells.items.cast(wanted, safe=False))
    texts = plain(cells.items, cells.notation)
    blank = sizes(texts) == 0
    if blank.any():
        cells, texts = cells.without(blank), texts.filter(~blank)
    # Through float64, so that a value is rounded as it would be in Python.
    return cells.holding(texts.cast(pa.float64() if dtype == "float32" else wanted).cast(wanted, safe=False))


def without_words(cells: Cells, words: list[str]) -> Cells:
    """With the words as missing values."""
    if not words or not cells.is_text:
        return cells
    trimmed = pc.utf8_trim_whitespace(cells.items)
    return cells.without(as_mask(pc.is_in(trimmed, pa.array(words, pa.large_string()))))


def _without_blanks(cells: Cells) -> Cells:
    return cells.without(kinds_of(cells) == Kind.EMPTY) if cells.notation else without_words(cells, [""])


def _faulting(cells: Cells, bad: Array, what: str) -> Cells:
    found = np.flatnonzero(bad)
    pairs = zip(cells.rows_of(found).tolist(), cells.items.take(found).to_pylist(), strict=True)
    return cells.faulting({row: f"is {short_repr(item)}, which is {what}" for row, item in pairs})
