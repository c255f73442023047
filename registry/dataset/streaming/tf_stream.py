"""Serialized records in a reader's order, as a tf.data.Dataset."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

from shardwright.registry import storage
from shardwright.registry._util.lazy import tf
from shardwright.registry._util.units import MB
from shardwright.registry.dataset.layout import Layout
from shardwright.registry.dataset.manifest import Shard
from shardwright.registry.dataset.opened import OpenSplit, replaced_message
from shardwright.registry.dataset.streaming.order import MAX_OPEN_FILES, SHARDS_AT_ONCE, Order
from shardwright.registry.dataset.streaming.stream import RecordStream
from shardwright.registry.records.columns import Array

_CHECKED_AT_ONCE = 16 * MB  # In a bucket.


def tf_record_stream(order: Order, layout: Layout) -> Any:
    """Return one epoch of records. If shuffled, each pass has a new order that depends only on the seed."""
    ranges, stream = order.ranges, RecordStream(order, layout)
    if not ranges or (order.is_round_robin and len(ranges) > MAX_OPEN_FILES):
        return _with_cardinality(order, _from_python(lambda: stream.epoch(0)))
    block = _block_size(order) if order.shuffle else _fitting(order, MB // 16)
    if order.on_error == "raise" and _tensorflow_reads(layout.data_dir) and not stream.split.is_pending:
        if not storage.is_remote(layout.data_dir):  # Remotely, this would cost a request per shard.
            for part in ranges:
                stream.check_size(part.shard)
        read = partial(_read_blocks, stream, stream.find_start(ranges[0]), block)
    else:
        read = partial(_read_blocks_in_python, stream, block)
    numbers = tf.data.Dataset.range(len(ranges))
    if order.is_round_robin:
        return _with_cardinality(order, numbers.interleave(lambda number: read(number).unbatch(), len(ranges)))
    if not order.shuffle:
        return _with_cardinality(order, numbers.flat_map(read).unbatch())
    seed = (int(order.seed) * order.share[1] + order.share[0]) % 2**31
    at_once = min(len(ranges), SHARDS_AT_ONCE)
    blocks = numbers.shuffle(len(ranges), seed).interleave(
        read, at_once, num_parallel_calls=at_once, deterministic=True
    )
    return _with_cardinality(order, blocks.unbatch().shuffle(order.buffer, seed))


def fail_if_replaced(steps: Any, split: OpenSplit) -> Any:
    """Make a dataset that ignores errors end with one if its build was replaced, instead of just ending early."""

    def check() -> Iterator[int]:
        split.check()
        yield from ()

    checks = tf.data.Dataset.from_generator(check, output_signature=tf.TensorSpec([], tf.int64))
    return steps.concatenate(checks.flat_map(lambda _: steps.take(0)))


def _block_size(order: Order) -> int:
    """Return how many records a shard gives per turn. With single records, threads mostly wait for each other."""
    return max(1, min(256, order.buffer // (8 * SHARDS_AT_ONCE)))


def _tensorflow_reads(location: str) -> bool:
    return not storage.is_remote(location) or (
        location.startswith("gs://") and "gs" in tf.io.gfile.get_registered_schemes()
    )


def _fitting(order: Order, size: int) -> int:
    """Return about how many records have `size` bytes."""
    split = order.manifest.splits[order.split]
    return max(1, size * split.examples // max(1, split.size))


def _read_blocks(stream: RecordStream, offset: int | None, block: int, number: Any) -> Any:
    """Read one range in blocks of records, with TensorFlow's operations. `offset` is the first range's, if known."""
    order, layout, ranges = stream.order, stream.split.layout, stream.order.ranges

    # A gather for each value, since tf.data's optimiser crashes on a count that is an operation's second output.
    def pick(values: list[Any], dtype: Any) -> Any:
        return tf.gather(tf.constant(values, dtype), number)

    def read() -> Any:
        location = pick([layout.path(part.shard.file) for part in ranges], tf.string)
        compression = (order.manifest.compression or "").upper()
        if offset:
            variant = tf.raw_ops.TFRecordDatasetV2(
                filenames=[location],
                compression_type=compression,
                buffer_size=MB,
                byte_offsets=[pick([offset] + [0] * (len(ranges) - 1), tf.int64)],
            )
            records = tf.data.experimental.from_variant(variant, tf.TensorSpec([], tf.string))
        else:
            records = tf.data.TFRecordDataset(location, compression, buffer_size=MB)
            if ranges[0].first:
                records = records.skip(pick([part.first for part in ranges], tf.int64))
        return records if order.share[1] == 1 else records.take(pick([part.examples for part in ranges], tf.int64))

    # As in `OpenSplit`, records pass once a check has followed their reading. An open local file needs only one.
    message = replaced_message(layout.name, layout.data_dir)
    entry = pick([_entry_pattern(part.shard) for part in ranges], tf.string)
    check = tf.data.Dataset.from_tensors((_literal_glob(layout.pending), layout.manifest, entry))
    check = check.map(lambda *parts: _assert_listed(message, *parts))
    if storage.is_remote(layout.data_dir):
        blocks = _after_each(read().batch(_fitting(order, _CHECKED_AT_ONCE)), check.repeat()).unbatch().batch(block)
    else:
        blocks = _after_each(read().batch(block), check.concatenate(tf.data.Dataset.from_tensors(True).repeat()))
    return check.flat_map(lambda _: blocks)  # This one gives the cause where the new build has no such file.


def _read_blocks_in_python(stream: RecordStream, block: int, number: Any) -> Any:
    ranges = stream.order.ranges
    return _from_python(lambda at: stream.read_range(ranges[at]), number).batch(block)


def _after_each(blocks: Any, checks: Any) -> Any:
    return tf.data.Dataset.zip((blocks, checks)).map(lambda block, _: block)


def _entry_pattern(shard: Shard) -> str:
    """Return a regular expression for JSON that lists a shard, as a manifest or a pending commit does."""
    name = re.split(r"[^\w-]", shard.file, flags=re.ASCII)[-1]  # The part that JSON never escapes.
    return rf'(?s).*{name}\\?"[^}}]*{re.escape(shard.sha256)}.*'


def _literal_glob(location: str) -> str:
    return re.sub(r"[*?[]", r"[\g<0>]", location)


def _assert_listed(message: str, pending_glob: Any, manifest: Any, entry: Any) -> Any:
    """Fail unless the pending commit, if any, and then the manifest list a shard. No Python runs, so it serializes."""

    def lists(location: Any) -> Any:
        return tf.strings.regex_full_match(tf.io.read_file(location), entry)

    pending = tf.io.matching_files(pending_glob)
    with tf.control_dependencies([is_kept := tf.cond(tf.size(pending) > 0, lambda: lists(pending[0]), lambda: True)]):
        is_kept &= lists(manifest)
    with tf.control_dependencies([tf.debugging.Assert(is_kept, [message])]):
        return tf.identity(is_kept)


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
