"""Make columns of nested Python values. A nested field becomes the column a/b.

A list of objects gives a list per field or, with the option `nested`, a column per field with an entry per step.
"""

from __future__ import annotations

import base64
import json
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from itertools import chain
from types import NoneType
from typing import Any

from shardwright.plugins.convert.columns.infer import INT64_RANGE, JSON_HINT, depth_error
from shardwright.plugins.convert.columns.rules import ColumnRules
from shardwright.plugins.convert.rows.block import Cells, RowBlock, RowLocation, ValueKind, check_column_count
from shardwright.plugins.convert.rows.nesting import FieldPath, column_name
from shardwright.registry import DataError
from shardwright.registry.plugin_api import Array, np, pa

_KIND_BY_TYPE = {
    int: ValueKind.INT,
    float: ValueKind.FLOAT,
    bool: ValueKind.BOOL,
    str: ValueKind.TEXT,
    bytes: ValueKind.BYTES,
}
_REPEATED_KEY = "is a map whose keys are repeated or nested"
_encode_json = json.JSONEncoder(ensure_ascii=False, default=lambda value: to_json_value(value)).encode


class MapEntries(tuple[Any, ...]):
    """The (key, value) pairs of a map that a dict cannot hold."""


class _InvalidValue(Exception):
    """A value that cannot be stored. It is either raised or left in the column as a placeholder."""


class BlockBuilder:
    """Adds columns to a block, flat or nested as the rules say."""

    def __init__(self, rows: RowBlock, rules: ColumnRules) -> None:
        self.rows, self.rules = rows, rules

    def add_cells(self, path: FieldPath, cells: Cells) -> None:
        """Add a column that has one entry for each step at `path`."""
        name = column_name(path)
        if "/" in name and name in self.rows.columns:
            origin = self.rows.locate(0).file
            raise DataError(f"{origin} has {name!r} both as a column and as a nested field. Rename one.")
        self.rows.columns[name] = cells
        if self.rules.nested:
            self.rows.nesting.paths[name] = path

    def add_sequence(self, path: FieldPath, lengths: Array) -> FieldPath:
        """Record the lengths of the lists at `path`, and return the path of their steps."""
        self.rows.nesting.lengths[(*path, None)] = lengths
        return (*path, None)

    def is_list_of_files(self, name: str, item: pa.DataType | None = None) -> bool:
        """Return whether a column's lists, of the type `item` if known, are sequences of files such as images."""
        is_file = item is None or "string" in str(item) or "binary" in str(item)
        return self.rules.nested and self.rules.is_media(name) and is_file

    def add_values(self, path: FieldPath, values: list[Any], is_typed: bool = False) -> None:
        """Add Python values. If they come from a typed file, one that fits no feature makes its column irregular."""
        rows, name = self.rows, column_name(path)
        known, bad_rows = set(rows.columns), set(rows.nesting.errors)
        if values:
            check_column_count(len(find_columns([{name: value} for value in values], self.rules)), rows.locate(0).file)
        if self.rules.nested:
            self._add_nested(path, values)
        else:
            for key, cells in flatten_columns({name: values}, self.rules, rows.locate).items():
                self.add_cells((key,), cells)
        if is_typed:
            errors = {row: rows.nesting.errors[row] for row in rows.nesting.errors.keys() - bad_rows}
            for key in sorted(rows.columns.keys() - known):
                for entry, error in list(rows.columns[key].errors.items())[:1]:
                    errors[int(rows.rows_of(key)[entry])] = f"{key!r} {error}"
            if errors:
                rows.irregular[name] = f"{rows.locate(min(errors))}: {errors[min(errors)].partition('; --type')[0]}"

    def add_objects(self, objects: list[dict[str, Any]]) -> None:
        """Add an object for each row, keeping its nesting."""
        for key, values in to_columns(objects, self.rules).items():
            self._add_nested((key,), values)

    def _add_nested(self, path: FieldPath, values: list[Any]) -> None:
        name, types = column_name(path), set(map(type, values))
        is_opened = self.rules.types.get(name) != "json" and self.rules.needs(name)
        if is_opened and dict in types:
            for key, inner in to_columns(self._keep_type(dict, path, values), self.rules, f"{name}/").items():
                self._add_nested((*path, key), inner)
            return
        if is_opened and list in types:
            items = set(map(type, chain.from_iterable(value for value in values if type(value) is list)))
            if items & {dict, list} or (items <= {str, bytes} and self.is_list_of_files(name)):
                lists = self._keep_type(list, path, values)
                steps = self.add_sequence(path, np.array(list(map(len, lists)), np.int64))
                self._add_nested(steps, list(chain.from_iterable(lists)))
                return
            if not items:  # Empty lists, which may be sequences in other blocks.
                self.add_sequence(path, np.zeros(len(values), np.int64))
        locate = self._make_locator(path)
        self.add_cells(path, flatten_columns({name: values}, self.rules, locate)[name])

    def _make_locator(self, path: FieldPath) -> Callable[[int], RowLocation]:
        return lambda entry: self.rows.locate(int(self.rows.nesting.rows_of(path, self.rows.count)[entry]))

    def _keep_type(self, kind: type, path: FieldPath, values: list[Any]) -> list[Any]:
        """Replace what is not a `kind` by an empty one. Any such value but None makes its row bad."""
        name, nesting = column_name(path), self.rows.nesting
        strays = [entry for entry, value in enumerate(values) if type(value) not in (kind, NoneType)]
        for row, entry in zip(nesting.rows_of(path, self.rows.count)[strays].tolist(), strays, strict=True):
            mixed = f"mixes {'objects' if kind is dict else 'lists'} with other values"
            reason = _REPEATED_KEY if type(values[entry]) is MapEntries else mixed
            nesting.errors.setdefault(row, f"{name!r} {reason}; {JSON_HINT.format(name)}")
        return [value if type(value) is kind else kind() for value in values]


def to_json_value(value: Any) -> str:
    """Return the string that stands for a value that JSON lacks: base64 for bytes, and otherwise its usual text."""
    return base64.b64encode(value).decode() if isinstance(value, bytes | bytearray) else str(value)


def flatten_columns(
    columns: Mapping[str, list[Any]], rules: ColumnRules, locate: Callable[[int], RowLocation]
) -> dict[str, Cells]:
    """Convert columns of Python values to Cells. Columns that are not read keep their name but get no values."""
    flat: dict[str, list[Any]] = {}
    for name, values in columns.items():
        _flatten(name, values, rules, flat)
    return {name: _to_cells(name, values if rules.is_read(name) else [], locate) for name, values in flat.items()}


def to_columns(
    objects: list[dict[str, Any]], rules: ColumnRules | None = None, prefix: str = ""
) -> dict[str, list[Any]]:
    """Transpose a list of dicts into a dict of lists, with None for absent keys.

    A key whose column, `prefix` and the key, is not needed by `rules` gets an empty list.
    """
    return {
        key: [record.get(key) for record in objects] if rules is None or rules.needs(f"{prefix}{key}") else []
        for key in dict.fromkeys(chain.from_iterable(objects))
    }


def find_columns(objects: list[dict[str, Any]], rules: ColumnRules) -> set[str]:
    """Name the columns that objects would fill, without transposing them, which costs rows times columns."""
    return set(_find_columns(objects, rules, "", False))


def _find_columns(objects: list[dict[str, Any]], rules: ColumnRules, prefix: str, in_list: bool) -> Iterator[str]:
    """Yield the names of the columns that are read. In a list, a field that is always null makes no column."""
    fields = defaultdict(list)
    for record in objects:
        for key, value in record.items():
            fields[key].append(value)
    for key, values in fields.items():
        if rules.needs(name := f"{prefix}{key}"):
            inner = [] if rules.types.get(name) == "json" else _find_objects(values)
            if inner:
                yield from _find_columns(inner, rules, f"{name}/", in_list or list in map(type, values))
            elif rules.is_read(name) and (not in_list or any(value is not None for value in values)):
                yield name


def _find_objects(values: list[Any]) -> list[dict[str, Any]]:
    """Return the objects among the values, and in their lists at any depth."""
    types = set(map(type, values))
    found = [value for value in values if type(value) is dict] if dict in types else []
    if list in types:
        found += _find_objects(list(chain.from_iterable(value for value in values if type(value) is list)))
    return found


def _flatten(name: str, values: list[Any], rules: ColumnRules, flat: dict[str, list[Any]]) -> None:
    """Add a column to `flat`, or one column per field if it holds objects."""
    types = set(map(type, values))
    if rules.types.get(name) == "json":
        values = [None if value is None else _encode_json(value) for value in values]
    elif rules.needs(name) and types & {dict, list} and _find_objects(values):
        fields = [value if type(value) is dict else _extract_fields(value) for value in values]
        for key, inner in to_columns([record or {} for record in fields], rules, f"{name}/").items():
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
    if not types & {list, MapEntries, _InvalidValue}:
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
    if type(value) is MapEntries:
        raise _InvalidValue(f"{_REPEATED_KEY}; {JSON_HINT.format(top_field)}")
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
