"""Reads any TFRecord file as blocks of columns, including SequenceExamples and records that do not parse."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import NamedTuple

from shardwright.registry._util.lazy import np
from shardwright.registry.errors import DataError
from shardwright.registry.records.columns import Column
from shardwright.registry.records.example import STEPS, kind_of_array, parse_sequence_example, serialize_example
from shardwright.registry.records.parse import filling_prefix, parse_batch
from shardwright.registry.records.reader import Block, DamagedRecord, read_blocks

STEP_SIZES = " (values a step)"  # A feature list is two columns: all its steps end to end, and their sizes.
OnDamage = Callable[[DamagedRecord], object]


class Unparsable(DamagedRecord):
    """A record that passes its CRC but is not an Example."""


class ParsedBlock(NamedTuple):
    """A block of records, their offsets in the file, and their columns."""

    records: list[bytes]
    offsets: list[int]
    columns: dict[str, Column]


def raise_damage(damage: DamagedRecord) -> None:
    """Handle damage by raising it."""
    raise damage


def read_columns(
    location: str, on_damage: OnDamage = raise_damage, on_bytes: Callable[[bytes], object] | None = None
) -> Iterator[ParsedBlock]:
    """Yield a file as parsed blocks. A block in which a key changes type is split into one block per type."""
    for block in read_blocks(location, on_damage, block_size=2**22, on_bytes=on_bytes):
        try:
            parsed = [ParsedBlock(*block, _parse(block.records))]
        except DataError:
            parsed = [
                ParsedBlock(*group, _parse(group.records)) for group in _group_by_types(location, block, on_damage)
            ]
        yield from parsed


def _parse(records: list[bytes]) -> dict[str, Column]:
    # A first field that fills its record leaves no room for feature lists.
    if all(map(bytes.startswith, records, map(filling_prefix, map(len, records)))):
        return parse_batch(records)
    return parse_batch(list(map(_flatten, records)))


def _flatten(record: bytes) -> bytes:
    """Rewrite a SequenceExample as an Example."""
    values, lists = parse_sequence_example(record)
    for key, steps in lists.items():
        filled = [step for step in steps if len(step)]
        if len(set(map(kind_of_array, filled))) > 1:
            raise DataError(f"the steps of the feature list {key!r} differ in type")
        values[key + STEPS] = np.concatenate(filled) if filled else np.zeros(0, np.int64)
        values[key + STEP_SIZES] = np.array(list(map(len, steps)), np.int64)
    return serialize_example(values)


def _group_by_types(location: str, block: Block, on_damage: OnDamage) -> list[Block]:
    groups: dict[frozenset[tuple[str, str]], Block] = {}
    for record, offset in zip(*block, strict=True):
        try:
            values = parse_sequence_example(_flatten(record))[0]
        except DataError as error:
            on_damage(Unparsable(location, offset, str(error).replace("tf.SequenceExample", "tf.Example")))
        else:
            group = groups.setdefault(frozenset((k, kind_of_array(v)) for k, v in values.items()), Block([], []))
            group.records.append(record)
            group.offsets.append(offset)
    return list(groups.values())
