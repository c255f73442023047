"""ArrayRecord files of the same Examples, in the layout of TensorFlow Datasets."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from shardwright.plugins.export.card import make_card
from shardwright.plugins.export.exporter import Exporter, blocks
from shardwright.plugins.export.fields import plain_names
from shardwright.plugins.export.huggingface import check_splits
from shardwright.plugins.tfds.feature_json import features_json, supervised_keys
from shardwright.plugins.tfds.metadata import DEFAULT_VERSION, VERSION, describe_problem
from shardwright.registry import Dataset, SplitView
from shardwright.registry.plugin_api import ColumnBatch, KeyContent, require

_MODULE = "array_record.python.array_record_module"
# Random access needs groups of one record, and those are too small for compression to pay.
_OPTIONS = "group_size:1,uncompressed"
_USAGE = """import tensorflow_datasets as tfds

# Without the version, TFDS prefers its own dataset of this name, if it has one.
data = tfds.data_source("{}:{}", data_dir=FOLDER, download=False)"""


class ArrayRecord(Exporter):
    """For Grain, and for `tfds.data_source`."""

    name, suffix = "arrayrecord", ".array_record"

    def __init__(self, views: Mapping[str, SplitView], columns: Sequence[str]) -> None:
        super().__init__(views, columns)
        require(_MODULE, "arrayrecord")
        check_splits(views)
        dataset = next(iter(views.values())).dataset
        self._name = re.sub("^(?=[0-9])", "data_", plain_names([dataset.name])[0])  # As TFDS wants it.
        self._version = dataset.manifest.version if VERSION.fullmatch(dataset.manifest.version) else DEFAULT_VERSION
        self._is_whole = set(columns) == set(dataset.features)

    def shard_name(self, split: str, number: int, count: int) -> str:
        """Return the path at which TFDS looks."""
        return f"{self._name}/{self._version}/{self._name}-{split}{self.suffix}-{number:05d}-of-{count:05d}"

    def write(self, view: SplitView, path: str) -> None:
        """Copy the records, or the chosen features' keys of each."""
        writer = require(_MODULE, "arrayrecord").ArrayRecordWriter(path, _OPTIONS)
        try:
            for records in self._read(view):
                for record in records:
                    writer.write(record)
        finally:
            writer.close()

    def metadata(self, dataset: Dataset, shards: Mapping[str, Mapping[str, int]]) -> dict[str, bytes]:
        """Return the two files that describe the records to TFDS, and the card."""
        features = {name: dataset.features[name] for name in self.columns}
        splits = [{"name": split, "shardLengths": list(map(str, counts.values()))} for split, counts in shards.items()]
        info = {"name": self._name, "version": self._version, **describe_problem(dataset)}
        info |= {"fileFormat": "array_record", "splits": splits} | supervised_keys(features)
        usage = _USAGE.format(self._name, self._version)
        return {
            f"{self._name}/{self._version}/features.json": _to_json(features_json(features, _can_decode)),
            f"{self._name}/{self._version}/dataset_info.json": _to_json(info),
            "README.md": make_card(dataset, self.columns, shards, usage=usage),
        }

    def _read(self, view: SplitView) -> Iterator[list[bytes]]:
        if self._is_whole:
            yield from (block.records(range(len(block))) for block in blocks(view))
            return
        for columns in view.stored_columns(self.columns):
            offsets = [0] * len(next(iter(columns.values())))
            yield ColumnBatch(view.split, view.name, offsets, columns).serialize(columns)


def _can_decode(content: KeyContent) -> bool:
    """`tfds.data_source` fails on a whole example for an image of 16 bits, or a grey one whose channels may vary."""
    if content.kind not in ("image", "mask"):
        return True
    return content.dtype != "uint16" and (content.kind == "mask" or content.shape[2] is not None)


def _to_json(content: Any) -> bytes:
    return (json.dumps(content, indent=1) + "\n").encode()
