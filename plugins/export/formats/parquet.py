"""A folder of Parquet files for Hugging Face datasets, with a card and a Croissant file."""

from __future__ import annotations

import json
import logging
from collections.abc import Mapping, Sequence
from typing import Any

from shardwright.plugins.export import huggingface
from shardwright.plugins.export.card import make_card
from shardwright.plugins.export.croissant import make_croissant
from shardwright.plugins.export.exporter import Exporter
from shardwright.plugins.export.fields import MEDIA, Field, find_fields, group_by_path, with_items
from shardwright.registry import Dataset, SplitView
from shardwright.registry.plugin_api import pa

log = logging.getLogger("shardwright")
_USAGE = "import datasets\n\ndata = datasets.load_dataset(FOLDER)"


class Parquet(Exporter):
    """A column for each feature. An array becomes nested lists, a dict a struct, and a file its `bytes` and `path`."""

    name, suffix = "parquet", ".parquet"

    def __init__(self, views: Mapping[str, SplitView], columns: Sequence[str]) -> None:
        super().__init__(views, columns)
        huggingface.check_splits(views)
        self.fields = find_fields(list(views.values()), columns)
        tree = group_by_path((field, field) for field in self.fields)
        # Datasets cannot say that an image is a mask, for one. This is for `convert`.
        media = {f.name: {"kind": f.kind, "settings": f.feature.settings()} for f in self.fields if f.kind in MEDIA}
        self._schema_metadata = {
            "huggingface": json.dumps({"info": {"features": huggingface.schema_features(tree)}}),
            "shardwright": json.dumps({"media": media}),
        }

    def write(self, view: SplitView, path: str) -> None:
        """Write a row group for each block of examples."""
        from pyarrow import parquet

        tables = map(self._convert, self.tables(view))
        table = next(tables)
        with open(path, "wb") as file, parquet.ParquetWriter(file, table.schema, compression="snappy") as writer:
            writer.write_table(table)
            for table in tables:
                writer.write_table(table)

    def metadata(self, dataset: Dataset, shards: Mapping[str, Mapping[str, int]]) -> dict[str, bytes]:
        """Return the Croissant file and the card."""
        changes = list(huggingface.find_changed_pixels(self.fields))
        for change in changes:
            log.warning("%s", change)
        header = huggingface.card_configs(dataset.id, self.columns, shards)
        notes = [*huggingface.explain_nesting(self.fields), *changes]
        return {
            "croissant.json": make_croissant(dataset, self.fields, shards),
            "README.md": make_card(dataset, self.columns, shards, header, _USAGE, notes=notes),
        }

    def _convert(self, table: pa.Table) -> pa.Table:
        tree = group_by_path((field, _wrap_files(field, field.select(table))) for field in self.fields)
        return pa.table({name: _join(part) for name, part in tree.items()}, metadata=self._schema_metadata)


def _wrap_files(field: Field, values: pa.Array) -> pa.Array:
    if field.kind not in MEDIA:
        return values
    if pa.types.is_list(values.type):
        return with_items(values, _wrap_files(field, values.flatten()))
    return pa.StructArray.from_arrays([values, pa.nulls(len(values), pa.string())], ["bytes", "path"])


def _join(part: Any) -> pa.Array:
    return pa.StructArray.from_arrays(list(map(_join, part.values())), list(part)) if isinstance(part, dict) else part
