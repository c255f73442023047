"""`Problem.dataset`: shards as a `tf.data.Dataset`, by the class's `example_reading_spec`."""

from __future__ import annotations

from importlib import import_module
from typing import Any

from shardwright.plugins.t2t.api.problem import Features
from shardwright.plugins.t2t.tf1 import gfile, names
from shardwright.registry import storage
from shardwright.registry._util.lazy import tf
from shardwright.registry.errors import UsageError
from shardwright.registry.records.compression import compression_by_content
from shardwright.registry.records.framing import HEADER


def shards(problem: Any, data_dir: str | None, split: str, shard: int | None) -> list[str]:
    pattern = problem.filepattern(data_dir or storage.data_dir(), split, shard=shard)
    if files := [file for file in gfile.Glob(pattern) if not file.endswith(storage.INCOMPLETE)]:
        return files
    raise UsageError(f"No file matches {pattern}. Generate {problem.name} first, or name another data_dir.")


def examples(problem: Any, files: list[str], shuffle_buffer: int, threads: int | None) -> Any:
    import_module("tensorflow")  # First, so that the user's method gets the real classes.
    fields, decoders = problem.example_reading_spec()
    fields = {name: _real(field) for name, field in fields.items()}

    def parse(record: Any) -> Features:
        stored = tf.io.parse_single_example(record, fields)
        dense = {name: tf.sparse.to_dense(v) if isinstance(v, tf.SparseTensor) else v for name, v in stored.items()}
        return {name: decode(dense) for name, decode in decoders.items()} if decoders else dense

    compression = compression_by_content(storage.read(storage.normalize(files[0]), 0, HEADER)) if files else None
    paths = tf.data.Dataset.from_tensor_slices(tf.constant(files, tf.string))
    if shuffle_buffer:
        paths = paths.shuffle(len(files) + 1)
    records = tf.data.TFRecordDataset(paths, (compression or "").upper())
    if shuffle_buffer:
        records = records.shuffle(shuffle_buffer)
    return records.map(parse, threads)


def _real(field: Any) -> Any:
    """A class attribute may have been made before TensorFlow was imported."""
    is_stand_in = isinstance(field, names.VarLenFeature | names.FixedLenFeature)
    real = getattr(tf.io, type(field).__name__)(*field) if is_stand_in else field
    return real._replace(dtype=tf.as_dtype(real.dtype))


def turned(problem: Any, example: Features) -> Features:
    """As the suffixes `_rev` and `_copy` ask."""
    example = dict(example)
    for part in ("", "_segmentation", "_position"):
        inputs, targets = f"inputs{part}", f"targets{part}"
        if problem._was_reversed:
            swapped = {new: example.pop(old) for old, new in ((inputs, targets), (targets, inputs)) if old in example}
            example |= swapped
        if problem._was_copy and inputs in example:
            example[targets] = example[inputs]
    return example
