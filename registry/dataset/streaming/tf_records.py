"""Serialised records in a reader's order, as a tf.data.Dataset."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

from shardwright.registry import storage
from shardwright.registry._util.lazy import tf
from shardwright.registry._util.units import MB
from shardwright.registry.dataset.streaming.order import MOST_OPEN_FILES, SHARDS_AT_ONCE, Order
from shardwright.registry.dataset.streaming.stream import Stream, check_size
from shardwright.registry.records.columns import Array


def tf_records(order: Order, locate: Callable[[str], str]) -> Any:
    """One epoch. Each pass over a shuffled one has a new order, which follows from the seed."""
    pieces, stream = order.pieces, Stream(order, locate)
    locations = [locate(piece.shard.file) for piece in pieces]
    if not pieces or (order.takes_turns and len(pieces) > MOST_OPEN_FILES):
        return _counted(order, _fed(lambda: stream.epoch(0)))
    if order.on_error == "raise" and _tensorflow_reads(locations[0]):
        for piece, location in zip(pieces, locations, strict=True):
            if not storage.is_remote(location):  # It would cost a request for each shard.
                check_size(location, piece.shard.size)
        if not order.shuffle and not order.takes_turns and order.share[1] == 1:
            return _counted(order, _files(order, locations))
        read = partial(_native, order, locations)
    else:
        read = partial(_fed, lambda number: stream.piece(pieces[number]))
    numbers = tf.data.Dataset.range(len(pieces))
    if not order.shuffle:
        at_once = len(pieces) if order.takes_turns else 1
        return _counted(order, numbers.interleave(read, at_once))
    seed = (int(order.seed) * order.share[1] + order.share[0]) % 2**31
    at_once = min(len(pieces), SHARDS_AT_ONCE)
    records = numbers.shuffle(len(pieces), seed).interleave(
        lambda number: read(number).batch(_block(order)), at_once, num_parallel_calls=at_once, deterministic=True
    )
    return _counted(order, records.unbatch().shuffle(order.buffer, seed))


def _block(order: Order) -> int:
    """How many records a shard gives in its turn: threads that hand over single ones mostly wait for each other."""
    return max(1, min(256, order.buffer // (8 * SHARDS_AT_ONCE)))


def _tensorflow_reads(location: str) -> bool:
    return not storage.is_remote(location) or (
        location.startswith("gs://") and "gs" in tf.io.gfile.get_registered_schemes()
    )


def _files(order: Order, locations: Any) -> Any:
    return tf.data.TFRecordDataset(locations, (order.manifest.compression or "").upper(), buffer_size=MB)


def _native(order: Order, locations: list[str], number: Any) -> Any:
    records = _files(order, tf.gather(locations, number))
    if order.share[1] == 1:
        return records
    # Two gathers, since tf.data's optimiser crashes on a count that is an operation's second output.
    first = tf.gather(tf.constant([piece.first for piece in order.pieces], tf.int64), number)
    examples = tf.gather(tf.constant([piece.examples for piece in order.pieces], tf.int64), number)
    return records.skip(first).take(examples)


def _fed(chunks: Callable[..., Iterator[Array]], *arguments: Any) -> Any:
    """From our own reader."""

    def records(*values: Any) -> Iterator[Array]:
        return (chunk["record"].copy() for chunk in chunks(*values))

    signature = tf.TensorSpec([None], tf.string)
    return tf.data.Dataset.from_generator(records, args=arguments, output_signature=signature).unbatch()


def _counted(order: Order, records: Any) -> Any:
    if order.on_error == "skip":
        return records
    records = records.apply(tf.data.experimental.assert_cardinality(sum(piece.examples for piece in order.pieces)))
    return records.take(order.examples) if order.equal_shares else records
