"""A loader's batches as a `tf.data.Dataset`."""

from __future__ import annotations

from typing import Any

import numpy as np

from shardwright.registry._util.lazy import tf
from shardwright.registry.errors import UsageError
from shardwright.registry.features.base import Shape, leaves_of
from shardwright.registry.features.reading.padding import join_path
from shardwright.registry.loader.batching import BatchReader
from shardwright.registry.loader.run import Run
from shardwright.registry.loader.schedule import FixedSchedule
from shardwright.registry.records.columns import Array


def make_tf_dataset(run: Run) -> Any:
    """Wrap a run. Types and ranks come from its first batch, and the sizes that never vary from its features."""
    cursor, schedule, start = run.cursor, run.schedule, run.cursor.state
    first = next(run.read_from(start), None) or next(run.read_from(cursor.fresh), None)
    if first is None:
        raise UsageError('This loader has no batches. Use a smaller batch, or remainder="pad".')
    signature = _describe(first[0], "", run.reader, has_fixed_rows=isinstance(schedule, FixedSchedule))
    dataset = tf.data.Dataset.from_generator(lambda: cursor.follow(run.read_from, start), output_signature=signature)
    if isinstance(schedule, FixedSchedule):
        steps = schedule.count_steps(start)
        count = tf.data.INFINITE_CARDINALITY if steps is None else steps - start.step
        dataset = dataset.apply(tf.data.experimental.assert_cardinality(count))
    options = tf.data.Options()
    options.experimental_optimization.inject_prefetch = False  # It would move the state ahead of the caller.
    if run.share:  # The batches are already this rank's part.
        options.experimental_distribute.auto_shard_policy = tf.data.experimental.AutoShardPolicy.OFF
    return dataset.with_options(options)


def _describe(value: Any, path: str, reader: BatchReader, has_fixed_rows: bool) -> Any:
    """Return the spec of a batch, or of the part of it at `path`."""
    if isinstance(value, dict):
        return {name: _describe(value[name], join_path(path, name), reader, has_fixed_rows) for name in value}
    if isinstance(value, tuple):
        return tuple(_describe(part, join_path(path, at), reader, has_fixed_rows) for at, part in enumerate(value))
    fixed: Shape = ()  # The last sizes.
    if reader.map is None and (leaf := leaves_of(reader.decoder.features).get(path)):
        fixed = leaf.feature.shape_when_read or ()
        if reader.decoding["image_size"] and leaf.feature.supports_image_size:
            fixed = value.shape[value.ndim - min(len(fixed), 3) :]  # Height, width and any channels.
    shape = [len(value) if has_fixed_rows else None, *[None] * (value.ndim - 1 - len(fixed)), *fixed]
    return tf.TensorSpec(shape, _find_dtype(path, value))


def _find_dtype(name: str, values: Array) -> Any:
    if values.dtype.kind in "biufc":
        return tf.as_dtype(values.dtype)
    if not all(isinstance(value, str | bytes) for value in np.ravel(values)):
        raise UsageError(f"{name!r} is not a tensor when batched. Convert it with map=, or leave it out with fields=.")
    return tf.string
