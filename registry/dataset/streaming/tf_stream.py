"""Serialized records in a reader's order, as a tf.data.Dataset."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

from shardwright.registry import storage
from shardwright.registry._util.lazy import tf
from shardwright.registry._util.units import MB
from shardwright.registry.dataset.streaming.order import MAX_OPEN_FILES, SHARDS_AT_ONCE, Order
from shardwright.registry.dataset.streaming.stream import RecordStream, check_size
from shardwright.registry.records.columns import Array


def tf_record_stream(order: Order, locate: Callable[[str], str]) -> Any:
    """Return one epoch of records. If shuffled, each pass has a new order that depends only on the seed."""
    ranges, stream = order.ranges, RecordStream(order, locate)
    locations = [locate(part.shard.file) for part in ranges]
    if not ranges or (order.is_round_robin and len(ranges) > MAX_OPEN_FILES):
        return _with_cardinality(order, _from_python(lambda: stream.epoch(0)))
    if order.on_error == "raise" and _tensorflow_reads(locations[0]):
        for part, location in zip(ranges, locations, strict=True):
            if not storage.is_remote(location):  # Remotely, this would cost a request per shard.
                check_size(location, part.shard.size)
        if not order.shuffle and not order.is_round_robin and order.share[1] == 1:
            return _with_cardinality(order, _read_files(order, locations))
        read = partial(_read_range, order, locations)
    else:
        read = partial(_from_python, lambda number: stream.read_range(ranges[number]))
    numbers = tf.data.Dataset.range(len(ranges))
    if not order.shuffle:
        at_once = len(ranges) if order.is_round_robin else 1
        return _with_cardinality(order, numbers.interleave(read, at_once))
    seed = (int(order.seed) * order.share[1] + order.share[0]) % 2**31
    at_once = min(len(ranges), SHARDS_AT_ONCE)
    records = numbers.shuffle(len(ranges), seed).interleave(
        lambda number: read(number).batch(_block_size(order)), at_once, num_parallel_calls=at_once, deterministic=True
    )
    return _with_cardinality(order, records.unbatch().shuffle(order.buffer, seed))


def _block_size(order: Order) -> int:
    """Return how many records a shard gives per turn. With single records, threads mostly wait for each other."""
    return max(1, min(256, order.buffer // (8 * SHARDS_AT_ONCE)))


def _tensorflow_reads(location: str) -> bool:
    return not storage.is_remote(location) or (
        location.startswith("gs://") and "gs" in tf.io.gfile.get_registered_schemes()
    )


def _read_files(order: Order, locations: Any) -> Any:
    return tf.data.TFRecordDataset(locations, (order.manifest.compression or "").upper(), buffer_size=MB)


def _read_range(order: Order, locations: list[str], number: Any) -> Any:
    records = _read_files(order, tf.gather(locations, number))
    if order.share[1] == 1:
        return records
    # Two gathers, since tf.data's optimiser crashes on a count that is an operation's second output.
    first = tf.gather(tf.constant([part.first for part in order.ranges], tf.int64), number)
    examples = tf.gather(tf.constant([part.examples for part in order.ranges], tf.int64), number)
    return records.skip(first).take(examples)


def _from_python(chunks: Callable[..., Iterator[Array]], *arguments: Any) -> Any:
    """Feed tf.data from a `RecordStream`."""

    def records(*values: Any) -> Iterator[Array]:
        return (chunk["record"].copy() for chunk in chunks(*values))

    signature = tf.TensorSpec([None], tf.string)
    return tf.data.Dataset.from_generator(records, args=arguments, output_signature=signature).unbatch()


def _with_cardinality(order: Order, records: Any) -> Any:
    if order.on_error == "skip":
        return records
    records = records.apply(tf.data.experimental.assert_cardinality(sum(part.examples for part in order.ranges)))
    return records.take(order.examples) if order.equal_shares else records
