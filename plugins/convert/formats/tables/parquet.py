"""Parquet files."""

from __future__ import annotations

import csv
import io
import re
import shlex
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import repeat
from typing import Any

from shardwright.plugins.convert.columns.infer import sort_label_names
from shardwright.plugins.convert.columns.rules import ColumnRules
from shardwright.plugins.convert.formats.tables.arrow import add_array, describe_change, join_int96, walk_fields
from shardwright.plugins.convert.formats.tables.nested import BlockBuilder
from shardwright.plugins.convert.inputs.files import Fetched, InputFile
from shardwright.plugins.convert.rows.block import BLOCK_SIZE, Cells, NumberFormat, RowBlock, make_row_locator
from shardwright.plugins.convert.table import Table
from shardwright.registry import DataError
from shardwright.registry.plugin_api import pa

_MAX_LISTED_CATEGORIES = 30


class Parquet(Table):
    """Rows of Parquet files."""

    format = "parquet"
    _can_nest = True

    nested: bool = False

    def read(self, unit: list[InputFile], start: Any, fetched: Fetched, rules: ColumnRules) -> Iterator[RowBlock]:
        """Yield the needed columns in blocks. Reading can resume at any row group."""
        from pyarrow import parquet

        (file,) = unit
        with file.open(fetched) as stream, wrap_errors(file.origin):
            reader = parquet.ParquetFile(stream, buffer_size=BLOCK_SIZE)
            groups = [reader.metadata.row_group(number) for number in range(reader.num_row_groups)]
            names = reader.schema_arrow.names
            if len(set(names)) < len(names):
                raise DataError(f"{file.origin} has two columns with the same name. Rename one.")
            wanted = list(filter(rules.needs, names))
            unread = {name: Cells.all_missing(0) for name in names if name not in wanted}
            coarse = None
            if _has_int96(reader):
                coarse = parquet.ParquetFile(stream, buffer_size=BLOCK_SIZE, coerce_int96_timestamp_unit="ms")
            notes = list(_describe_schema(reader.schema_arrow, rules))
            described = (reader.schema_arrow.metadata or {}).get(b"huggingface", b"")
            if self.format == "parquet" and re.search(rb'"_type": "(ClassLabel|Image|Audio|Video)"', described):
                notes.append("The files declare label names or media, which --format huggingface would keep.")
            done = sum(group.num_rows for group in groups[: start or 0])
            for number, group in list(enumerate(groups))[start or 0 :]:
                if not group.num_rows:
                    continue
                step = max(1, min(group.num_rows * BLOCK_SIZE // max(group.total_byte_size, 1), 2**15))
                stop = done + group.num_rows
                twins = coarse.iter_batches(step, [number], wanted, use_threads=False) if coarse else repeat(None)
                batches = reader.iter_batches(step, [number], wanted, use_threads=False)
                for batch, twin in zip(batches, twins, strict=False):
                    columns = unread | _read_partition_columns(file, len(batch))
                    rows = RowBlock(columns, len(batch), make_row_locator(file.origin, done), batch.nbytes)
                    done += len(batch)
                    rows.end, rows.notes = number + 1 if done == stop else None, list(notes)
                    for name, values in zip(batch.schema.names, batch.columns, strict=True):
                        joined = values if twin is None else join_int96(values, twin[name])
                        add_array(BlockBuilder(rows, rules), (name,), self._prepare(name, joined, file))
                        rows.notes += _describe_order(name, values, rules)
                    yield rows

    def _prepare(self, name: str, values: pa.Array, file: InputFile) -> pa.Array:
        """Return a column as it is to be read."""
        return values

    def find_corrections(self, inputs: list[InputFile], fetched: Fetched) -> list[str]:
        """Describe the columns whose types version 0.1 could read wrongly."""
        from pyarrow import parquet

        rules, found = self.rules(inputs), []
        for file in inputs:
            with file.open(fetched) as stream, wrap_errors(file.origin):
                reader = parquet.ParquetFile(stream)
            if _has_int96(reader):
                found.append("INT96 timestamps outside the years 1677 to 2262")
            for name, field, depth in _read_fields(reader.schema_arrow, rules):
                if "binary" in str(field.type) and not field.type.num_fields and rules.is_within_json(name):
                    found.append(f"the bytes of {name!r}")
                elif getattr(field.type, "permutation", None) or len(getattr(field.type, "shape", ())) > 1:
                    found.append(f"the axes of {name!r}")
                elif field.type == pa.time64("ns") and (depth or rules.is_within_json(name)):
                    found.append(f"the nanoseconds of {name!r}")
        return list(dict.fromkeys(found))


def _has_int96(reader: Any) -> bool:
    return any(column.physical_type == "INT96" for column in reader.schema)


def _read_fields(schema: pa.Schema, rules: ColumnRules) -> list[tuple[str, pa.Field, int]]:
    found = (inner for field in schema for inner in walk_fields(field, field.name))
    return [(name, field, depth) for name, field, depth in found if rules.is_read(name)]


def _describe_schema(schema: pa.Schema, rules: ColumnRules) -> Iterator[str]:
    """Yield a note for each column that is stored in a form that its author may not expect."""
    for name, field, _ in _read_fields(schema, rules):
        if rules.is_within_json(name):
            if "binary" in str(field.type) and not field.type.num_fields:
                yield f"JSON has no bytes, so those of {name!r} are written in base64."
        elif name.startswith("__index_level_"):
            if not rules.selected:
                yield f"{name!r} is the index of a pandas DataFrame, and becomes a feature. --columns leaves it out."
        elif rules.dtype(name) is None and (note := describe_change(name, field)):
            yield note


def _describe_order(name: str, values: pa.Array, rules: ColumnRules) -> list[str]:
    """Return a note if a column is an ordered categorical whose order the dataset would not have."""
    if not getattr(values.type, "ordered", False) or name in rules.label_names or not rules.is_stored(name):
        return []
    names = list(map(str, values.dictionary.to_pylist()))
    if name in rules.labels and names == sort_label_names(names):
        return []
    listed = io.StringIO()
    csv.writer(listed, lineterminator="").writerow(names if len(names) <= _MAX_LISTED_CATEGORIES else ["A", "B", "..."])
    stored = "its class ids follow the sorted names" if name in rules.labels else "only their names are stored"
    flag = f"--label-names {shlex.quote(f'{name}={listed.getvalue()}')}"
    return [f"{name!r} has ordered categories, but {stored}. {flag} gives ids in their own order."]


def _read_partition_columns(file: InputFile, count: int) -> dict[str, Cells]:
    """Return the Hive partition columns, which are stored in folder names such as year=2024, not in the file."""
    from urllib.parse import unquote

    pairs = (folder.split("=", 1) for folder in file.name.split("/")[:-1] if "=" in folder[1:])
    values = {name: None if value == "__HIVE_DEFAULT_PARTITION__" else unquote(value) for name, value in pairs}
    return {
        name: Cells.from_values(pa.array([value] * count, pa.large_string()), number_format=NumberFormat())
        for name, value in values.items()
    }


@contextmanager
def wrap_errors(origin: str) -> Iterator[None]:
    """Turn a failure to read a file into a DataError that names it."""
    try:
        yield
    except (pa.ArrowException, OSError, KeyError) as error:
        raise DataError(f"{origin} cannot be read as Parquet: {error}") from None
