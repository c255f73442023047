"""What is in a shard, whoever wrote it."""

from __future__ import annotations

import hashlib
import math
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from shardwright.registry import storage
from shardwright.registry._util.lazy import np
from shardwright.registry.errors import DataError, join_truncated
from shardwright.registry.features import Feature, Key
from shardwright.registry.features.infer import Observed
from shardwright.registry.inspect.columns import STEPS, OnDamage, read_columns, refuse
from shardwright.registry.inspect.validate import Validator, has_key
from shardwright.registry.records.columns import kind_of, unpack
from shardwright.registry.records.compression import compression_by_content
from shardwright.registry.records.framing import HEADER
from shardwright.registry.records.reader import DamagedRecord


class Seen(NamedTuple):
    """One key over some records. It survives JSON."""

    kind: Any
    shortest: int
    longest: int
    records: int  # That have it.

    def join(self, other: Seen, key: str) -> Seen:
        if self.longest and other.longest and self.kind != other.kind:
            raise DataError(f"the key {key!r} holds {other.kind} values after {self.kind} values")
        kind = self.kind if self.longest else other.kind
        shortest, longest = min(self.shortest, other.shortest), max(self.longest, other.longest)
        return Seen(kind, shortest, longest, self.records + other.records)


def scan_shard(location: str, validator: Validator | None = None, on_damage: OnDamage = refuse) -> dict[str, Any]:
    """A shard's count, size, hash, compression and keys, as JSON values.

    Every CRC is checked, and every record against `fit`. The count is of the records that parse.
    """
    keys: dict[str, Seen] = {}
    count, digest = 0, hashlib.sha256()
    for parsed in read_columns(location, on_damage, digest.update):
        count += len(parsed.records)
        violations = validator.violations(parsed.columns, len(parsed.records)) if validator else {}
        for key, column in parsed.columns.items():
            lengths = np.diff(unpack(column)[1])
            held = lengths[has_key(column)]
            seen = Seen(kind_of(column), int(held.min()), int(held.max()), len(held))
            try:
                keys[key] = keys[key].join(seen, key) if key in keys else seen
            except DataError as error:
                if (
                    validator is None or validator.allows_other_keys
                ):  # Else the features say which of the two types is wrong.
                    violations = dict.fromkeys(np.flatnonzero(lengths).tolist(), str(error)) | violations
        for row, reason in violations.items():
            on_damage(DamagedRecord(location, parsed.offsets[row], reason))
    compression = compression_by_content(storage.read(location, 0, HEADER))
    facts = {"examples": count, "size": storage.size(location), "sha256": digest.hexdigest()}
    return facts | {"compression": compression, "keys": keys}


def keys_of(scans: Iterable[Mapping[str, Any]]) -> dict[str, Seen]:
    keys: dict[str, Seen] = {}
    for scan in scans:
        for key, seen in scan["keys"].items():
            keys[key] = keys[key].join(Seen(*seen), key) if key in keys else Seen(*seen)
    return dict(sorted(keys.items()))


def features_of(scans: Iterable[Mapping[str, Any]], declared: Mapping[str, Feature]) -> dict[str, Feature]:
    """The declared features, which must fit the records, and a plain Tensor for each other key."""
    scans = list(scans)
    keys, total = keys_of(scans), sum(scan["examples"] for scan in scans)
    if lists := [key.removesuffix(STEPS) for key in keys if key.endswith(STEPS)]:
        raise DataError(
            f"the records are SequenceExamples, and no feature can hold their lists ({join_truncated(lists)})"
        )
    for name, feature in declared.items():
        for key, wire in feature.keys(name).items():
            found = keys.pop(key, None)
            if total and not _fits(found, wire, total, optional=feature.default is not None):
                held = (
                    f"{found.shortest} to {found.longest} {found.kind} values in {found.records} of {total}"
                    if found
                    else "none in any"
                )
                raise DataError(
                    f"the feature {name!r} wants {wire.kind} {wire.shape} at {key!r}, but there are {held} records"
                )
    return {**declared, **{key: _plain(keys[key], total) for key in sorted(keys)}}


def _fits(seen: Seen | None, wire: Key, total: int, optional: bool) -> bool:
    if seen is None or (seen.records < total and not optional):
        return optional
    fixed = None not in wire.shape
    return seen.kind == wire.kind and (not fixed or seen.shortest == seen.longest == math.prod(wire.shape))  # type: ignore[arg-type]


def _plain(seen: Seen, total: int) -> Feature:
    shape: list[int | None] = [None] if seen.shortest != seen.longest else [] if seen.longest == 1 else [seen.longest]
    item_type = "int" if seen.kind == "int64" else seen.kind
    return Observed(item_type, shape, has_gaps=seen.records < total or not seen.shortest).feature()
