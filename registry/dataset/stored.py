"""Records as columns of their stored values, checked against the features but not decoded."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from shardwright.registry._util.lazy import np, pa
from shardwright.registry.features import Feature, Key
from shardwright.registry.features.batch import stored_defaults
from shardwright.registry.features.checks import fills_shape
from shardwright.registry.records.columns import Array, Column, column, kind_of, unpack
from shardwright.registry.records.parse import BadRecord, parse_batch
from shardwright.registry.records.values import flatten


def parse_stored(features: Mapping[str, Feature], records: Sequence[bytes]) -> dict[str, Column]:
    """Return a column for each key of the features, with no null rows. Raise BadRecord for one that does not fit."""
    keys = {key: wire for name, feature in features.items() for key, wire in feature.keys(name).items()}
    parsed, defaults = parse_batch(records, keys), stored_defaults(features)
    return {key: _checked(key, wire, parsed.get(key), defaults.get(key), len(records)) for key, wire in keys.items()}


def _checked(key: str, wire: Key, values: Column | None, default: Array | None, count: int) -> Column:
    is_missing = np.ones(count, bool) if values is None else values.is_null().to_numpy(zero_copy_only=False)
    if values is None or not len(unpack(values)[0]):  # Empty lists have no type of their own.
        values = column(unpack(flatten([]).column(wire.kind))[0], np.zeros(count + 1, np.int64))
    if kind_of(values) != wire.kind:
        row = int(np.diff(unpack(values)[1]).argmax())
        raise BadRecord(row, f"{key!r} holds {kind_of(values)} values, not {wire.kind}")
    if is_missing.any():
        if default is None:
            raise BadRecord(int(is_missing.argmax()), f"the record lacks the key {key!r}")
        filler = flatten([default]).column(wire.kind).cast(values.type)
        values = pa.concat_arrays([values, filler]).take(np.where(is_missing, count, np.arange(count)))
    lengths = np.diff(unpack(values)[1])
    for row in np.flatnonzero(~fills_shape(lengths, wire.shape)).tolist():
        raise BadRecord(row, f"{key!r} holds {lengths[row]:,} values, which do not fill the shape {tuple(wire.shape)}")
    return values
