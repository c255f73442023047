"""Arrow arrays of any type, as columns that an Example can store."""

from __future__ import annotations

import dataclasses
import re
import shlex
from collections.abc import Iterator
from contextlib import suppress
from itertools import pairwise
from typing import Any

from shardwright.plugins.convert.formats.tables.nested import BlockBuilder, MapEntries, to_json_value
from shardwright.plugins.convert.rows.block import Cells, NumberFormat, to_mask
from shardwright.plugins.convert.rows.nesting import FieldPath, column_name
from shardwright.registry.plugin_api import np, pa, pc

_UNITS = {"s": "seconds", "ms": "milliseconds", "us": "microseconds", "ns": "nanoseconds"}
_TENSOR = "arrow.fixed_shape_tensor"
_LOSSLESS_EXTENSIONS = (_TENSOR, "arrow.bool8", "arrow.json", "pandas.interval", "datasets.")
_INT96_FIELDS = ["INT96 in ns", "INT96 in ms"]
_SECONDS = re.compile(r"(:\d\d:\d\d)(\.\d{6})?")


def add_array(builder: BlockBuilder, path: FieldPath, values: pa.Array) -> None:
    """Add an array to a block: as it is where its type allows, and otherwise by way of Python values."""
    name, rules = column_name(path), builder.rules
    as_python = rules.types.get(name) == "json" or (
        _extension_name(values.type) == "arrow.uuid" and rules.dtype(name) == "string"
    )
    if not as_python:
        values = _unwrap(values)
        if _is_scalar(values.type):
            return builder.add_cells(path, _simplify_type(Cells.from_values(values), rules.types.get(name)))
        if pa.types.is_struct(values.type):
            for field, inner in zip(values.type, values.flatten(), strict=True):
                add_array(builder, (*path, field.name), inner)
            return None
        if _is_list(values.type):
            items = _unwrap(values.flatten())
            if rules.nested and not _is_scalar(items.type):
                return add_array(builder, builder.add_sequence(path, _lengths(values)), items)
            if _is_scalar(items.type) and not items.null_count and not builder.is_list_of_files(name, items.type):
                counts = _lengths(values)
                cells = Cells(items, counts, counts[:, None])
                return builder.add_cells(path, _simplify_type(cells, rules.types.get(name)))
    return builder.add_values(path, _to_python(values), is_typed=True)


def walk_fields(field: pa.Field, name: str, depth: int = 0) -> Iterator[tuple[str, pa.Field, int]]:
    """Yield a field and all those inside it, each with its column's name and the number of lists around it."""
    yield name, field, depth
    kind = getattr(field.type, "storage_type", field.type)
    if pa.types.is_struct(kind):
        for inner in kind:
            yield from walk_fields(inner, f"{name}/{inner.name}", depth)
    elif pa.types.is_map(kind):
        for inner in (kind.key_field, kind.item_field):
            yield from walk_fields(inner, name, depth + 1)
    elif _is_list(kind):
        yield from walk_fields(kind.value_field, name, depth + 1)


def describe_change(name: str, field: pa.Field) -> str | None:
    """Say what a reader of the dataset must know about a field whose type is not stored with it."""
    extension = _extension_name(field.type) or (field.metadata or {}).get(b"ARROW:extension:name", b"").decode()
    if pa.types.is_duration(field.type):
        flag = f"--type {shlex.quote(f'{name}=int')}"
        return f"{name!r} is a duration in {_UNITS[field.type.unit]}, stored as text. {flag} stores that count."
    if extension == "arrow.uuid":
        return f"{name!r} is a UUID. --type {shlex.quote(f'{name}=text')} stores its usual spelling, not its 16 bytes."
    if extension and not extension.startswith(_LOSSLESS_EXTENSIONS):
        return (
            f"{name!r} has the type {extension}, of which only the underlying "
            f"{getattr(field.type, 'storage_type', field.type)} is stored. To keep its meaning, save it as text."
        )
    return None


def join_int96(fine: pa.Array, coarse: pa.Array) -> pa.Array:
    """Pair two readings of the same array, at each INT96 timestamp in it.

    No 64 bits hold such a timestamp: nanoseconds wrap around outside 1677 to 2262, and milliseconds lose digits.
    """
    if fine.type == coarse.type:
        return fine
    if pa.types.is_timestamp(fine.type):
        return pa.StructArray.from_arrays([fine, coarse], _INT96_FIELDS, mask=fine.is_null())
    if pa.types.is_struct(fine.type):
        fields = list(map(join_int96, fine.flatten(), coarse.flatten()))
        return pa.StructArray.from_arrays(fields, [field.name for field in fine.type], mask=fine.is_null())
    items = join_int96(_as_list(fine).flatten(), _as_list(coarse).flatten())
    offsets = pa.array(np.append(0, np.cumsum(_lengths(fine))), pa.int32(), np.append(to_mask(fine.is_null()), False))
    if pa.types.is_map(fine.type):
        return pa.MapArray.from_arrays(offsets, *items.flatten())
    return pa.ListArray.from_arrays(offsets, items)


def _is_int96(kind: pa.DataType) -> bool:
    return bool(pa.types.is_struct(kind) and [field.name for field in kind] == _INT96_FIELDS)


def _is_scalar(kind: pa.DataType) -> bool:
    return not pa.types.is_nested(kind) or _is_int96(kind)


def _is_list(kind: pa.DataType) -> bool:
    return hasattr(kind, "value_field") and not pa.types.is_map(kind)


def _extension_name(kind: pa.DataType) -> str:
    return getattr(kind, "extension_name", "")


def _as_list(values: pa.Array) -> pa.Array:
    """View a map as a list of its entries."""
    return values.cast(pa.list_(values.type.field(0))) if pa.types.is_map(values.type) else values


def _lengths(values: pa.Array) -> Any:
    return _as_list(values).value_lengths().fill_null(0).to_numpy().astype(np.int64)


def _unwrap(values: pa.Array) -> pa.Array:
    """Replace a dictionary, extension or view by a plain array of the same values."""
    if pa.types.is_dictionary(values.type):
        values = values.dictionary_decode()
    if _extension_name(values.type) == _TENSOR:
        return _unwrap_tensors(values)
    if _extension_name(values.type) == "arrow.bool8":
        return values.storage.cast(pa.bool_())
    if _extension_name(values.type):
        values = values.storage
    views = {pa.string_view(): pa.large_string(), pa.binary_view(): pa.large_binary()}
    return values.cast(views[values.type]) if not values.type.num_fields and values.type in views else values


def _unwrap_tensors(values: pa.Array) -> pa.Array:
    """Convert tensors to nested lists, with their axes in logical order."""
    kind, is_null = values.type, values.is_null()
    items = values.storage.flatten()
    order = np.arange(len(items)).reshape(-1, *kind.shape)
    order = order.transpose(0, *(axis + 1 for axis in kind.permutation or range(len(kind.shape))))
    items = items.take(order.ravel())
    for size in order.shape[:1:-1]:
        items = pa.FixedSizeListArray.from_arrays(items, size)
    offsets = np.append(0, np.cumsum(~to_mask(is_null))) * order.shape[1]
    return pa.LargeListArray.from_arrays(pa.array(offsets), items, mask=is_null)


def _simplify_type(cells: Cells, type_name: str | None) -> Cells:
    """Cast the items to a type that an Example can store. Dates and times become ISO strings."""
    items, types = cells.items, pa.types
    if types.is_integer(items.type) or types.is_boolean(items.type):
        return cells
    if types.is_floating(items.type):
        return cells.with_items(items.cast(pa.float32()) if items.type == pa.float16() else items)
    if _is_int96(items.type):
        return cells.with_items(_format_int96(items))
    if "binary" in str(items.type):
        return cells.with_items(items.cast(pa.large_binary()))
    if types.is_temporal(items.type):
        if type_name == "int":
            return cells.with_items(items.view(f"int{items.type.bit_width}"))
        texts = _format_times(items)
        rows = cells.rows_of(np.flatnonzero(_find_out_of_range(items))).tolist()
        reason = f"is a {items.type} beyond any calendar; --type COLUMN=int stores its count of units"
        return cells.with_items(texts).with_errors(dict.fromkeys(rows, reason))
    cells = cells.with_items(items.cast(pa.large_string()))
    if types.is_decimal(items.type):  # Text keeps every digit, so that precision loss can be detected.
        return dataclasses.replace(cells, number_format=NumberFormat())
    return cells


def _find_out_of_range(times: pa.Array) -> Any:
    """Return a mask of the dates that Arrow cannot write, such as a database's infinity."""
    if not (pa.types.is_timestamp(times.type) or pa.types.is_date(times.type)):
        return np.zeros(len(times), bool)
    if getattr(times.type, "tz", None):  # With a zone, they would wrap around.
        times = times.cast(pa.timestamp(times.type.unit))
    return to_mask(pc.starts_with(times.cast(pa.large_string()), "<value out of range"))


def _format_times(times: pa.Array) -> pa.Array:
    if not getattr(times.type, "tz", None):
        return times.cast(pa.large_string())
    # An ISO offset has no seconds, but those of local mean time do. Such a time is written in UTC.
    utc = times.cast(pa.timestamp(times.type.unit, "UTC"))
    offsets = pc.subtract(pc.second(pc.local_timestamp(times)), pc.second(utc))
    is_odd = offsets.fill_null(0).to_numpy() != 0
    texts = times.cast(pa.large_string())
    return pc.if_else(pa.array(is_odd), utc.cast(pa.large_string()), texts) if is_odd.any() else texts


def _format_int96(pairs: pa.Array) -> pa.Array:
    """Write INT96 timestamps, none of them null, with nine decimals."""
    fine, coarse = pairs.flatten()
    exact, millis = fine.view(pa.int64()).to_numpy(), coarse.view(pa.int64()).to_numpy()
    # Before 1970, pyarrow up to 22 wrote a negative time of day, which reads as 2**64 ns too late, in 2262 to 2554.
    # That leaves odd nanoseconds, which a real date in those years does not have.
    is_late = (millis > 2**63 // 10**6) & (millis <= 2**64 // 10**6) & ((exact - millis * 10**6) % 1000 != 0)
    millis = np.where(is_late, exact // 10**6, millis)
    coarse, nanos = pa.array(millis).view(coarse.type), exact - millis * 10**6  # Both wrap around alike.
    digits = pc.utf8_lpad(pa.array(nanos).cast(pa.large_string()), 6, "0")
    parts = pc.extract_regex(_format_times(coarse), r"(?P<time>.*\.\d{3}|.*)(?P<zone>.*)").flatten()
    return pc.binary_join_element_wise(parts[0], digits, parts[1], pa.scalar("", pa.large_string()))


def _to_python(values: pa.Array) -> list[Any]:
    """Convert to Python values, without the losses and failures of `to_pylist`."""
    if _extension_name(values.type) != "arrow.uuid":
        values = _unwrap(values)
    kind = values.type
    if _is_int96(kind) or pa.types.is_temporal(kind):
        return [_format_time(values[index : index + 1]) for index in range(len(values))]
    if _is_scalar(kind) or _extension_name(kind):
        return list((values.cast(pa.float32()) if kind == pa.float16() else values).to_pylist())
    rows: list[Any]
    if pa.types.is_struct(kind):
        names = [field.name for field in kind]
        rows = [dict(zip(names, row, strict=True)) for row in zip(*map(_to_python, values.flatten()), strict=True)]
    else:
        items, ends = _to_python(_as_list(values).flatten()), np.cumsum(_lengths(values)).tolist()
        rows = [items[start:stop] for start, stop in pairwise([0, *ends])]
        rows = list(map(_make_map, rows)) if pa.types.is_map(kind) else rows
    return [row if is_valid else None for row, is_valid in zip(rows, values.is_valid().to_pylist(), strict=True)]


def _format_time(one: pa.Array) -> str | None:
    """Write an array's only date, time or duration as Python does or, if Python cannot hold it, as Arrow does."""
    if one.null_count:
        return None
    if _is_int96(one.type):
        fine, coarse = one.flatten()
        return _format_time(fine) if abs(coarse[0].value) < 2**63 // 10**6 else str(_format_int96(one)[0])
    if _find_out_of_range(one)[0]:
        return f"{one[0].value} {getattr(one.type, 'unit', 'days')} after 1970-01-01"
    with suppress(OverflowError, ValueError):
        return _format_nanoseconds(one[0]) if getattr(one.type, "unit", None) == "ns" else str(one[0].as_py())
    return f"{_format_times(one)[0]} {one.type.unit}" if pa.types.is_duration(one.type) else str(_format_times(one)[0])


def _format_nanoseconds(time: pa.Scalar) -> str:
    """Write a time in Python's form, with three more digits. `as_py` depends on whether pandas is installed."""
    kind, (micros, nanos) = time.type, divmod(time.value, 1000)
    if pa.types.is_timestamp(kind):
        coarse = pa.timestamp("us", kind.tz)
    else:
        coarse = pa.duration("us") if pa.types.is_duration(kind) else pa.time64("us")
    text = str(pa.scalar(micros, coarse).as_py())
    return _SECONDS.sub(lambda found: f"{found[1]}{found[2] or '.000000'}{nanos:03}", text, count=1) if nanos else text


def _make_map(entries: list[dict[str, Any]]) -> Any:
    """Return a map as a dict or, if a dict cannot hold its keys, as its entries."""
    pairs = MapEntries(tuple(entry.values()) for entry in entries)
    if any(isinstance(key, dict | list | tuple) for key, _ in pairs):
        return pairs
    found = {key if isinstance(key, str | int | float) else to_json_value(key): value for key, value in pairs}
    return found if len(found) == len(pairs) else pairs
