"""Reading the steps of a Sequence in TensorFlow operations."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from typing import Any

from shardwright.registry._util.lazy import tf
from shardwright.registry.features.base import Leaf, row_lengths_key
from shardwright.registry.features.nested import value_counts_key

Reader = Callable[[Mapping[str, Any]], Any]  # From a tensor for each key to a value.


def read_steps(path: str, leaf: Leaf, read: Reader, is_elementwise: bool, parsed: Mapping[str, Any]) -> Any:
    """Return a leaf's value for all steps: a tensor, or a RaggedTensor if their shapes may differ.

    `read` reads one step. If `is_elementwise`, it only casts, and so can read all steps at once.
    """
    levels = [parsed[row_lengths_key(sequence)] for sequence in leaf.sequences]
    count, by_step = tf.reduce_sum(levels[-1]), {}
    for key, wire in leaf.feature.keys(path).items():
        fixed = [size for size in wire.shape if size is not None]
        if None in wire.shape:
            lengths = parsed[value_counts_key(key)] // max(1, math.prod(fixed))
            by_step[key] = tf.RaggedTensor.from_row_lengths(parsed[key], lengths)
        else:
            by_step[key] = tf.ensure_shape(tf.reshape(parsed[key], [count, *fixed]), [None, *fixed])
    if is_elementwise:
        steps = tf.ragged.map_flat_values(lambda values: read({path: values}), by_step[path])
    else:
        steps = _map_steps(lambda step: read({key: values[step] for key, values in by_step.items()}), count)
    for lengths in reversed(levels[1:]):
        steps = tf.RaggedTensor.from_row_lengths(steps, lengths)
    return steps


def _map_steps(read: Callable[[Any], Any], count: Any) -> Any:
    """Stack `read(step)` for each step. The dimensions up to the last that varies become ragged."""
    traced = tf.function(read, autograph=False).get_concrete_function(tf.TensorSpec([], tf.int64))
    shape, dtype = traced.structured_outputs.shape, traced.structured_outputs.dtype
    if shape.is_fully_defined():
        return tf.map_fn(traced, tf.range(count), fn_output_signature=tf.TensorSpec(shape, dtype))
    last = max(axis for axis, size in enumerate(shape) if size is None)

    def read_flat(step: Any) -> tuple[Any, Any]:
        value = traced(step)
        return tf.reshape(value, [-1]), tf.shape(value, tf.int64)[: last + 1]

    signature = tf.RaggedTensorSpec([None], dtype, ragged_rank=0), tf.TensorSpec([last + 1], tf.int64)
    flat, shapes = tf.map_fn(read_flat, tf.range(count), fn_output_signature=signature)
    # A step has as many rows along an axis as the product of its earlier sizes.
    rows = tf.math.cumprod(shapes, axis=1, exclusive=True)
    lengths = [tf.repeat(shapes[:, axis], rows[:, axis]) for axis in range(last + 1)]
    inner = shape[last + 1 :].as_list()
    values = tf.ensure_shape(tf.reshape(flat.flat_values, [tf.reduce_sum(lengths[-1]), *inner]), [None, *inner])
    return tf.RaggedTensor.from_nested_row_lengths(values, lengths, validate=False)
