"""The implementation of `Problem.dataset`: reading shards with `tf.data`, as `example_reading_spec` describes them."""

from __future__ import annotations

from typing import Any

from shardwright.plugins.t2t.samples import Features
from shardwright.plugins.t2t.tf1 import gfile, namespace
from shardwright.registry import UsageError
from shardwright.registry.plugin_api import record_compression, storage, tf

_HEADER_SIZE = 12  # A record's length and its checksum.


def find_shards(problem: Any, data_dir: str | None, split: str, shard: int | None) -> list[str]:
    """Return the paths of a split's shards, or of one shard."""
    pattern = problem.filepattern(data_dir or storage.data_dir(), split, shard=shard)
    if files := [file for file in gfile.Glob(pattern) if not file.endswith(storage.INCOMPLETE)]:
        return files
    raise UsageError(f"No file matches {pattern}. Generate {problem.name} first, or choose another data_dir.")


def read_examples(problem: Any, files: list[str], shuffle_buffer: int, threads: int | None) -> Any:
    """Return a `tf.data.Dataset` of parsed examples. A `shuffle_buffer` of 0 keeps their order."""
    _ = tf.data  # Import TensorFlow first, so that the user's method gets the real classes.
    fields, decoders = problem.example_reading_spec()
    fields = {name: _to_tf_field(field) for name, field in fields.items()}

    def parse(record: Any) -> Features:
        stored = tf.io.parse_single_example(record, fields)
        dense = {name: tf.sparse.to_dense(v) if isinstance(v, tf.SparseTensor) else v for name, v in stored.items()}
        return {name: decode(dense) for name, decode in decoders.items()} if decoders else dense

    compression = record_compression(storage.read(storage.normalize(files[0]), 0, _HEADER_SIZE)) if files else None
    paths = tf.data.Dataset.from_tensor_slices(tf.constant(files, tf.string))
    if shuffle_buffer:
        paths = paths.shuffle(len(files) + 1)
    records = tf.data.TFRecordDataset(paths, (compression or "").upper())
    if shuffle_buffer:
        records = records.shuffle(shuffle_buffer)
    return records.map(parse, threads)


def _to_tf_field(field: Any) -> Any:
    """Convert a field to TensorFlow's class. A class attribute may hold a placeholder from before it was imported."""
    is_placeholder = isinstance(field, namespace.VarLenFeature | namespace.FixedLenFeature)
    real = getattr(tf.io, type(field).__name__)(*field) if is_placeholder else field
    return real._replace(dtype=tf.as_dtype(real.dtype))


def reverse_or_copy(problem: Any, example: Features) -> Features:
    """Swap inputs and targets for a `_rev` problem, and copy inputs to targets for a `_copy` problem."""
    example = dict(example)
    for part in ("", "_segmentation", "_position"):
        inputs, targets = f"inputs{part}", f"targets{part}"
        if problem._was_reversed:
            swapped = {new: example.pop(old) for old, new in ((inputs, targets), (targets, inputs)) if old in example}
            example |= swapped
        if problem._was_copy and inputs in example:
            example[targets] = example[inputs]
    return example
