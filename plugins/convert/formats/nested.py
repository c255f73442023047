"""Flatten Python values into columns: a nested field becomes a/b, and a list of objects a list per field."""

from __future__ import annotations

import json
from collections.abc import Callable, Mapping
from itertools import chain
from types import NoneType
from typing import Any

from shardwright.plugins.convert.columns.infer import INT64_RANGE, JSON_HINT, depth_error
from shardwright.plugins.convert.columns.rules import ColumnRules
from shardwright.plugins.convert.rows.block import Cells, RowLocation, ValueKind
from shardwright.registry.plugin_api import np, pa

_KIND_BY_TYPE = {
    int: ValueKind.INT,
    float: ValueKind.FLOAT,
    bool: ValueKind.BOOL,
    str: ValueKind.TEXT,
    bytes: ValueKind.BYTES,
}


class _InvalidValue(Exception):
    """A value that cannot be stored. It is either raised or left in the column as a placeholder."""


def flatten_columns(
    columns: Mapping[str, list[Any]], rules: ColumnRules, locate: Callable[[int], RowLocation]
) -> dict[str, Cells]:
    """Convert columns of Python values to Cells. Columns that are not read keep their name but get no values."""
    flat: dict[str, list[Any]] = {}
    for name, values in columns.items():
        _flatten(name, values, rules, flat)
    return {name: _to_cells(name, values if rules.is_read(name) else [], locate) for name, values in flat.items()}


def to_columns(objects: list[dict[str, Any]]) -> dict[str, list[Any]]:
    """Transpose a list of dicts into a dict of lists, with None for absent keys."""
    return {key: [record.get(key) for record in objects] for key in dict.fromkeys(chain.from_iterable(objects))}


def _flatten(name: str, values: list[Any], rules: ColumnRules, flat: dict[str, list[Any]]) -> None:
    """Add a column to `flat`, or one column per field if it holds objects."""
    types = set(map(type, values))
    if rules.types.get(name) == "json":
        values = [None if value is None else json.dumps(value, ensure_ascii=False, default=str) for value in values]
    elif rules.needs(name) and (dict in types or (list in types and _has_objects(values))):
        fields = [value if type(value) is dict else _extract_fields(value) for value in values]
        for key, inner in to_columns([record or {} for record in fields]).items():
            _flatten(f"{name}/{key}", inner, rules, flat)
        pairs = zip(values, fields, strict=True)
        values = [value if record is None else _check_leftovers(name, value) for value, record in pairs]
        if all(value is None for value in values):
            return
    if name in flat:  # A key that contains a slash collides with a nested field.
        values = list(map(_merge_values, flat[name], values))
    flat[name] = values


def _merge_values(first: Any, second: Any) -> Any:
    if first is None:
        return second
    return first if second is None else _InvalidValue("appears twice, as a key and as a nested field")


def _has_objects(values: list[Any]) -> bool:
    while values := list(chain.from_iterable(value for value in values if type(value) is list)):
        types = set(map(type, values))
        if dict in types or list not in types:
            return dict in types
    return False


def _extract_fields(value: Any) -> dict[str, Any] | None:
    """Return an object's fields or, for a list of objects, a list per field. Return None for any other value."""
    if type(value) is not list:
        return value if type(value) is dict else None
    inner = list(map(_extract_fields, value))
    if all(record is None for record in inner):
        return None
    columns = to_columns([record or {} for record in inner])
    return {
        key: field_values for key, field_values in columns.items() if any(item is not None for item in field_values)
    }


def _check_leftovers(name: str, value: Any) -> _InvalidValue | None:
    """Return an error if `value` mixes objects with other values, which flattening would lose."""
    if type(value) is list and _has_non_objects(value):
        return _InvalidValue(f"mixes objects with other values; {JSON_HINT.format(name)}")
    return None


def _has_non_objects(value: Any) -> bool:
    return any(map(_has_non_objects, value)) if type(value) is list else type(value) not in (dict, NoneType)


def _to_cells(name: str, values: list[Any], locate: Callable[[int], RowLocation]) -> Cells:
    types = set(map(type, values))
    if not types & {list, _InvalidValue}:
        if NoneType not in types:
            return _make_cells(values, np.ones(len(values), np.int64))
        counts = np.array([value is not None for value in values], np.int64)
        return _make_cells([value for value in values if value is not None], counts)
    if types == {list} and set(map(type, items := list(chain.from_iterable(values)))) <= _KIND_BY_TYPE.keys():
        counts = np.array(list(map(len, values)), np.int64)
        return _make_cells(items, counts, shapes=counts[:, None])
    return _to_cells_slowly(name, values, locate, has_lists=list in types)


def _to_cells_slowly(name: str, values: list[Any], locate: Callable[[int], RowLocation], has_lists: bool) -> Cells:
    """Convert row by row: the slow path for nested lists, lists mixed with scalars, and invalid values."""
    items, lengths, shapes, errors = [], [], {}, {}
    for row, value in enumerate(values):
        row_items: list[Any] = []
        try:
            shape = () if value is None else _walk(value, row_items, name.partition("/")[0])
        except _InvalidValue as error:
            errors[row], row_items = str(error), []
        if row_items:
            shapes[row] = shape or (1,)  # A scalar counts as a list of one.
        items += row_items
        lengths.append(len(row_items))
    rank = len(next(iter(shapes.values()), (0,)))
    table = np.zeros((len(values), rank), np.int64)
    for row, shape in shapes.items():
        if len(shape) != rank:
            raise depth_error(name, locate(row), len(shape), rank)
        table[row] = shape
    return _make_cells(items, np.array(lengths, np.int64), shapes=table if has_lists else None, errors=errors)


def _walk(value: Any, items: list[Any], top_field: str) -> tuple[int, ...]:
    """Append a value's scalars to `items`, and return its shape."""
    if type(value) is _InvalidValue:
        raise value
    if value is None:
        raise _InvalidValue(f"is a list with a missing value; {JSON_HINT.format(top_field)}")
    if type(value) is not list:
        items.append(value)
        return ()
    shapes = {_walk(item, items, top_field) for item in value}
    if len(shapes) > 1:
        raise _InvalidValue(f"contains lists of different lengths; {JSON_HINT.format(top_field)}")
    return (len(value), *(shapes.pop() if shapes else ()))


def _make_cells(items: list[Any], counts: Any, **fields: Any) -> Cells:
    types = set(map(type, items))
    arrow = {int: pa.int64(), float: pa.float64(), bool: pa.bool_(), str: pa.large_string(), bytes: pa.large_binary()}
    types = {bytes} if types == {str, bytes} else types
    if len(types) == 1 and types <= arrow.keys():
        try:
            return Cells(pa.array(items, arrow[types.pop()]), counts, **fields)
        except OverflowError:
            pass
    texts = list(map(_format_item, items))
    return Cells(
        pa.array(texts, pa.large_string()), counts, kinds=np.array(list(map(_classify_item, items)), np.uint8), **fields
    )


def _format_item(item: Any) -> str:
    if type(item) is bytes:
        return item.decode(errors="backslashreplace")
    return json.dumps(item) if type(item) in (bool, float) else str(item)


def _classify_item(item: Any) -> ValueKind:
    if type(item) is int and item not in INT64_RANGE:
        return ValueKind.HUGE
    if type(item) is float and not np.isfinite(item):
        return ValueKind.NAN
    return _KIND_BY_TYPE.get(type(item), ValueKind.TEXT)
