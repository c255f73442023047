"""Python's values as cells: a nested field is the column a/b, and a list of objects is a list for each field."""

from __future__ import annotations

import json
from collections.abc import Callable, Mapping
from itertools import chain
from types import NoneType
from typing import Any

from shardwright.plugins.convert.cells import Cells, Kind
from shardwright.plugins.convert.rows import Place
from shardwright.plugins.convert.rules import Rules
from shardwright.registry import DataError
from shardwright.registry._util.lazy import np, pa

_KINDS = {int: Kind.INT, float: Kind.FLOAT, bool: Kind.BOOL, str: Kind.TEXT, bytes: Kind.BYTES}
_AS_JSON = "--type {}=json keeps it as JSON text"


class _Fault(Exception):
    """Raised, or put in the place of a value."""


def nested_cells(columns: Mapping[str, list[Any]], rules: Rules, place: Callable[[int], Place]) -> dict[str, Cells]:
    """Cells for columns of any values. Those that are not read are only named."""
    flat: dict[str, list[Any]] = {}
    for name, values in columns.items():
        _spread(name, values, rules, flat)
    return {name: _cells(name, values if rules.is_read(name) else [], place) for name, values in flat.items()}


def columns_of(objects: list[dict[str, Any]]) -> dict[str, list[Any]]:
    return {key: [one.get(key) for one in objects] for key in dict.fromkeys(chain.from_iterable(objects))}


def _spread(name: str, values: list[Any], rules: Rules, flat: dict[str, list[Any]]) -> None:
    types = set(map(type, values))
    if rules.types.get(name) == "json":
        values = [None if value is None else json.dumps(value, ensure_ascii=False, default=str) for value in values]
    elif rules.needs(name) and (dict in types or (list in types and _has_objects(values))):
        fields = [value if type(value) is dict else _fields(value) for value in values]
        for key, inner in columns_of([one or {} for one in fields]).items():
            _spread(f"{name}/{key}", inner, rules, flat)
        pairs = zip(values, fields, strict=True)
        values = [value if one is None else _beside_fields(name, value) for value, one in pairs]
        if all(value is None for value in values):
            return
    if name in flat:  # A key with a slash in it, beside a nested field.
        values = list(map(_either, flat[name], values))
    flat[name] = values


def _either(first: Any, second: Any) -> Any:
    if first is None:
        return second
    return first if second is None else _Fault("stands twice, as a key and as a nested field")


def _has_objects(values: list[Any]) -> bool:
    while values := list(chain.from_iterable(value for value in values if type(value) is list)):
        types = set(map(type, values))
        if dict in types or list not in types:
            return dict in types
    return False


def _fields(value: Any) -> dict[str, Any] | None:
    """An object's fields, or for a list of objects each field's list. None for any other value."""
    if type(value) is not list:
        return value if type(value) is dict else None
    inner = list(map(_fields, value))
    if all(one is None for one in inner):
        return None
    columns = columns_of([one or {} for one in inner])
    return {key: each for key, each in columns.items() if any(item is not None for item in each)}


def _beside_fields(name: str, value: Any) -> _Fault | None:
    """What the fields of `value` leave out: nothing, unless it is a list that holds other values too."""
    if type(value) is list and _has_others(value):
        return _Fault(f"mixes objects with other values; {_AS_JSON.format(name)}")
    return None


def _has_others(value: Any) -> bool:
    return any(map(_has_others, value)) if type(value) is list else type(value) not in (dict, NoneType)


def _cells(name: str, values: list[Any], place: Callable[[int], Place]) -> Cells:
    types = set(map(type, values))
    if not types & {list, _Fault}:
        if NoneType not in types:
            return _with_items(values, np.ones(len(values), np.int64))
        counts = np.array([value is not None for value in values], np.int64)
        return _with_items([value for value in values if value is not None], counts)
    if types == {list} and set(map(type, items := list(chain.from_iterable(values)))) <= _KINDS.keys():
        counts = np.array(list(map(len, values)), np.int64)
        return _with_items(items, counts, shapes=counts[:, None])
    return _walked_cells(name, values, place, has_lists=list in types)


def _walked_cells(name: str, values: list[Any], place: Callable[[int], Place], has_lists: bool) -> Cells:
    """The slow way, for lists of lists, lists beside other values, and faults."""
    items, lengths, shapes, faults = [], [], {}, {}
    for row, value in enumerate(values):
        own: list[Any] = []
        try:
            shape = () if value is None else _walk(value, own, name.partition("/")[0])
        except _Fault as fault:
            faults[row], own = str(fault), []
        if own:
            shapes[row] = shape or (1,)  # A single value is a list of one.
        items += own
        lengths.append(len(own))
    rank = len(next(iter(shapes.values()), (0,)))
    table = np.zeros((len(values), rank), np.int64)
    for row, shape in shapes.items():
        if len(shape) != rank:
            raise depth_error(name, place(row), len(shape), rank)
        table[row] = shape
    return _with_items(items, np.array(lengths, np.int64), shapes=table if has_lists else None, faults=faults)


def depth_error(name: str, place: Place, depth: int, before: int) -> DataError:
    cure = _AS_JSON.format(name.partition("/")[0])
    return DataError(f"{place}: {name!r} has lists {depth} deep, after lists {before} deep. {cure}.")


def _walk(value: Any, items: list[Any], top: str) -> tuple[int, ...]:
    if type(value) is _Fault:
        raise value
    if value is None:
        raise _Fault(f"is a list that lacks a value; {_AS_JSON.format(top)}")
    if type(value) is not list:
        items.append(value)
        return ()
    shapes = {_walk(item, items, top) for item in value}
    if len(shapes) > 1:
        raise _Fault(f"holds lists of different lengths; {_AS_JSON.format(top)}")
    return (len(value), *(shapes.pop() if shapes else ()))


def _with_items(items: list[Any], counts: Any, **more: Any) -> Cells:
    types = set(map(type, items))
    arrow = {int: pa.int64(), float: pa.float64(), bool: pa.bool_(), str: pa.large_string(), bytes: pa.large_binary()}
    types = {bytes} if types == {str, bytes} else types
    if len(types) == 1 and types <= arrow.keys():
        try:
            return Cells(pa.array(items, arrow[types.pop()]), counts, **more)
        except OverflowError:
            pass
    texts = list(map(_spelt, items))
    return Cells(pa.array(texts, pa.large_string()), counts, kinds=np.array(list(map(_kind, items)), np.uint8), **more)


def _spelt(item: Any) -> str:
    if type(item) is bytes:
        return item.decode(errors="backslashreplace")
    return json.dumps(item) if type(item) in (bool, float) else str(item)


def _kind(item: Any) -> Kind:
    if type(item) is int and not -(2**63) <= item < 2**63:
        return Kind.HUGE
    return Kind.NAN if type(item) is float and not np.isfinite(item) else _KINDS.get(type(item), Kind.TEXT)
