"""Parquet files."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from shardwright.plugins.convert.cells import Cells, Notation
from shardwright.plugins.convert.inputs import Fetched, Input
from shardwright.plugins.convert.nested import nested_cells
from shardwright.plugins.convert.rows import Place, Rows, row_places
from shardwright.plugins.convert.rules import Rules
from shardwright.plugins.convert.table import Table
from shardwright.plugins.convert.text_files import BLOCK
from shardwright.registry import DataError
from shardwright.registry._util.lazy import pa


class Parquet(Table):
    """Rows of Parquet files."""

    format = "parquet"

    def read(self, unit: list[Input], start: Any, fetched: Fetched, rules: Rules) -> Iterator[Rows]:
        from pyarrow import parquet

        (one,) = unit
        with one.open(fetched) as file, _explained(one.origin):
            reader = parquet.ParquetFile(file, buffer_size=BLOCK)
            groups = [reader.metadata.row_group(number) for number in range(reader.num_row_groups)]
            names = reader.schema_arrow.names
            if len(set(names)) < len(names):
                raise DataError(f"{one.origin} has two columns of one name. Rename one.")
            wanted = list(filter(rules.needs, names))
            unread = {name: Cells.absent(0) for name in names if name not in wanted}
            done = sum(group.num_rows for group in groups[: start or 0])
            for number, group in list(enumerate(groups))[start or 0 :]:
                if not group.num_rows:
                    continue
                step = max(1, min(group.num_rows * BLOCK // max(group.total_byte_size, 1), 2**15))
                stop = done + group.num_rows
                for batch in reader.iter_batches(step, [number], wanted, use_threads=False):
                    place = row_places(one.origin, done)
                    columns = unread | _partition(one, len(batch))
                    for name, values in zip(batch.schema.names, batch.columns, strict=True):
                        _add(columns, _cells(name, values, rules, place), one)
                    done += len(batch)
                    yield Rows(columns, len(batch), place, batch.nbytes, number + 1 if done == stop else None)


def _partition(one: Input, count: int) -> dict[str, Cells]:
    """Spark and Arrow keep a partition's column in the names of its folders, as in year=2024, and not in the file."""
    from urllib.parse import unquote

    pairs = (folder.split("=", 1) for folder in one.name.split("/")[:-1] if "=" in folder[1:])
    values = {name: None if value == "__HIVE_DEFAULT_PARTITION__" else unquote(value) for name, value in pairs}
    return {
        name: Cells.of(pa.array([value] * count, pa.large_string()), notation=Notation())
        for name, value in values.items()
    }


def _add(columns: dict[str, Cells], more: dict[str, Cells], one: Input) -> None:
    for name in columns.keys() & more.keys():
        if "/" in name:
            raise DataError(f"{one.origin} has {name!r} both as a column and as a nested field. Rename one.")
    columns |= more


def _cells(name: str, values: pa.Array, rules: Rules, place: Callable[[int], Place]) -> dict[str, Cells]:
    types = pa.types
    if types.is_dictionary(values.type):
        values = values.dictionary_decode()
    if isinstance(values.type, pa.BaseExtensionType):
        values = values.storage
    is_list = types.is_list(values.type) or types.is_large_list(values.type) or types.is_fixed_size_list(values.type)
    if rules.types.get(name) != "json":
        if types.is_struct(values.type):
            fields = zip(values.type, values.flatten(), strict=True)
            return {
                key: cells
                for field, inner in fields
                for key, cells in _cells(f"{name}/{field.name}", inner, rules, place).items()
            }
        if not types.is_nested(values.type):
            return {name: _plain(Cells.of(values))}
        if is_list and not types.is_nested(values.type.value_type) and not values.flatten().null_count:
            return {name: _plain(Cells.of_lists(values))}
    return nested_cells({name: values.to_pylist(maps_as_pydicts="strict")}, rules, place)


def _plain(cells: Cells) -> Cells:
    """With items of the few types that an Example has. Times become ISO text."""
    items, types = cells.items, pa.types
    if types.is_dictionary(items.type):
        items = items.dictionary_decode()
    if types.is_integer(items.type) or types.is_boolean(items.type):
        return cells.holding(items)
    if types.is_floating(items.type):
        return cells.holding(items.cast(pa.float32()) if items.type == pa.float16() else items)
    if "binary" in str(items.type):
        return cells.holding(items.cast(pa.large_binary()))
    cells = cells.holding(items.cast(pa.large_string()))
    if types.is_decimal(items.type):  # As text, its digits are all there to be checked.
        return dataclasses.replace(cells, notation=Notation())
    return cells


@contextmanager
def _explained(origin: str) -> Iterator[None]:
    try:
        yield
    except (pa.ArrowException, OSError, KeyError) as error:
        raise DataError(f"{origin} cannot be read as Parquet: {error}") from None
