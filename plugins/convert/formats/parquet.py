"""Parquet files."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from shardwright.plugins.convert.columns.rules import ColumnRules
from shardwright.plugins.convert.formats.nested import flatten_columns
from shardwright.plugins.convert.inputs.files import Fetched, InputFile
from shardwright.plugins.convert.rows.block import (
    BLOCK_SIZE,
    Cells,
    NumberFormat,
    RowBlock,
    RowLocation,
    make_row_locator,
)
from shardwright.plugins.convert.table import Table
from shardwright.registry import DataError
from shardwright.registry.plugin_api import pa


class Parquet(Table):
    """Rows of Parquet files."""

    format = "parquet"

    def read(self, unit: list[InputFile], start: Any, fetched: Fetched, rules: ColumnRules) -> Iterator[RowBlock]:
        """Yield the needed columns in blocks. Reading can resume at any row group."""
        from pyarrow import parquet

        (file,) = unit
        with file.open(fetched) as stream, _wrap_errors(file.origin):
            reader = parquet.ParquetFile(stream, buffer_size=BLOCK_SIZE)
            groups = [reader.metadata.row_group(number) for number in range(reader.num_row_groups)]
            names = reader.schema_arrow.names
            if len(set(names)) < len(names):
                raise DataError(f"{file.origin} has two columns with the same name. Rename one.")
            wanted = list(filter(rules.needs, names))
            unread = {name: Cells.all_missing(0) for name in names if name not in wanted}
            done = sum(group.num_rows for group in groups[: start or 0])
            for number, group in list(enumerate(groups))[start or 0 :]:
                if not group.num_rows:
                    continue
                step = max(1, min(group.num_rows * BLOCK_SIZE // max(group.total_byte_size, 1), 2**15))
                stop = done + group.num_rows
                for batch in reader.iter_batches(step, [number], wanted, use_threads=False):
                    locate = make_row_locator(file.origin, done)
                    columns = unread | _read_partition_columns(file, len(batch))
                    for name, values in zip(batch.schema.names, batch.columns, strict=True):
                        _merge_columns(columns, _to_cells(name, values, rules, locate), file)
                    done += len(batch)
                    yield RowBlock(columns, len(batch), locate, batch.nbytes, number + 1 if done == stop else None)


def _read_partition_columns(file: InputFile, count: int) -> dict[str, Cells]:
    """Return the Hive partition columns, which are stored in folder names such as year=2024, not in the file."""
    from urllib.parse import unquote

    pairs = (folder.split("=", 1) for folder in file.name.split("/")[:-1] if "=" in folder[1:])
    values = {name: None if value == "__HIVE_DEFAULT_PARTITION__" else unquote(value) for name, value in pairs}
    return {
        name: Cells.from_values(pa.array([value] * count, pa.large_string()), number_format=NumberFormat())
        for name, value in values.items()
    }


def _merge_columns(columns: dict[str, Cells], added: dict[str, Cells], file: InputFile) -> None:
    for name in columns.keys() & added.keys():
        if "/" in name:
            raise DataError(f"{file.origin} has {name!r} both as a column and as a nested field. Rename one.")
    columns |= added


def _to_cells(
    name: str, values: pa.Array, rules: ColumnRules, locate: Callable[[int], RowLocation]
) -> dict[str, Cells]:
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
                for key, cells in _to_cells(f"{name}/{field.name}", inner, rules, locate).items()
            }
        if not types.is_nested(values.type):
            return {name: _simplify_type(Cells.from_values(values))}
        if is_list and not types.is_nested(values.type.value_type) and not values.flatten().null_count:
            return {name: _simplify_type(Cells.from_lists(values))}
    return flatten_columns({name: values.to_pylist(maps_as_pydicts="strict")}, rules, locate)


def _simplify_type(cells: Cells) -> Cells:
    """Cast the items to a type that an Example can store. Dates and times become ISO strings."""
    items, types = cells.items, pa.types
    if types.is_dictionary(items.type):
        items = items.dictionary_decode()
    if types.is_integer(items.type) or types.is_boolean(items.type):
        return cells.with_items(items)
    if types.is_floating(items.type):
        return cells.with_items(items.cast(pa.float32()) if items.type == pa.float16() else items)
    if "binary" in str(items.type):
        return cells.with_items(items.cast(pa.large_binary()))
    cells = cells.with_items(items.cast(pa.large_string()))
    if types.is_decimal(items.type):  # Text keeps every digit, so that precision loss can be detected.
        return dataclasses.replace(cells, number_format=NumberFormat())
    return cells


@contextmanager
def _wrap_errors(origin: str) -> Iterator[None]:
    try:
        yield
    except (pa.ArrowException, OSError, KeyError) as error:
        raise DataError(f"{origin} cannot be read as Parquet: {error}") from None
