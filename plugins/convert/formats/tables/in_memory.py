"""Tables in memory: pandas DataFrames and Arrow tables."""

from __future__ import annotations

import os
import tempfile
from collections.abc import Mapping
from typing import Any

from shardwright.plugins.convert.formats.tables.parquet import Parquet
from shardwright.plugins.convert.inputs.files import Fetched, InputFile
from shardwright.registry import DataError, Dataset, UsageError
from shardwright.registry.plugin_api import pa, storage


class InMemory(Parquet):
    """Rows of a table that was given in Python."""

    def option_values(self) -> dict[str, Any]:
        """Leave out the temporary files' paths, so that only their content counts."""
        return {name: value for name, value in super().option_values().items() if name != "paths"}

    def arrange(self, inputs: list[InputFile], fetched: Fetched) -> tuple[list[InputFile], list[InputFile]]:
        """Name each temporary file after its table, for messages."""
        return [file._replace(origin=f"the {file.split} table") for file in inputs], []


def from_table(table: Any, *, name: str, **options: Any) -> Dataset:
    """Build a dataset from a pandas DataFrame or an Arrow table, or from a dict of them by split, and open it.

    The table is converted as its Parquet file would be. `options` are those of `Parquet` and of `generate_data`.
    The dataset is built again only if the table's content or the options have changed.
    """
    from pyarrow import parquet

    tables = table if isinstance(table, Mapping) else {"train": table}
    settings = {key: options.pop(key) for key in list(options) if key not in InMemory.declared_options()}
    if options.get("types"):
        options.setdefault("image_dir", ".")  # There is no file for paths to be relative to.
    os.makedirs(tmp_dir := storage.tmp_dir(settings.get("tmp_dir")), exist_ok=True)
    # Workers read the files, so the table is neither pickled nor copied to each of them.
    with tempfile.TemporaryDirectory(prefix="table-", dir=tmp_dir) as folder:
        paths = {split: os.path.join(folder, f"{number}.parquet") for number, split in enumerate(sorted(tables))}
        for split, path in paths.items():
            try:
                parquet.write_table(_to_arrow(tables[split]), path, row_group_size=2**16)
            except pa.ArrowException as error:
                reason = "; ".join(map(str, error.args))
                raise DataError(
                    f"The {split} table cannot be converted: {reason}. Give that column one type."
                ) from None
        problem = InMemory(paths=paths, **options)
        problem.name = name
        dataset: Dataset = problem.generate_data(name=name, **settings)
    return dataset


def _to_arrow(table: Any) -> pa.Table:
    """Return an Arrow table whose Parquet file depends only on its content, not on its chunks or metadata."""
    if hasattr(table, "iloc") and hasattr(table, "columns"):
        if not table.columns.is_unique:
            raise DataError("The table has two columns with the same name. Rename one.")
        # Arrow would drop a named index if it is a range.
        table = pa.Table.from_pandas(table, preserve_index=any(table.index.names) or None)
    elif not hasattr(table, "__arrow_c_stream__") or hasattr(table, "iloc"):
        raise UsageError(
            f"from_table takes a DataFrame, an Arrow table, or a dict of them by split, not a {type(table).__name__}."
        )
    return pa.table(table).replace_schema_metadata().combine_chunks()
