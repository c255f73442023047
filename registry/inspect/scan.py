"""Scanning a shard, whatever wrote it: its size, hash and keys."""

from __future__ import annotations

import hashlib
import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import NamedTuple

from shardwright.registry import storage
from shardwright.registry._util.lazy import np
from shardwright.registry.errors import DataError, join_truncated
from shardwright.registry.features import Feature, Key
from shardwright.registry.features.infer import Observed
from shardwright.registry.inspect.columns import OnDamage, raise_damage, read_columns
from shardwright.registry.inspect.validate import Validator, has_key
from shardwright.registry.records.columns import Kind, kind_of, unpack
from shardwright.registry.records.compression import Compression, compression_by_content
from shardwright.registry.records.example import STEPS
from shardwright.registry.records.framing import FOOTER, HEADER
from shardwright.registry.records.reader import DamagedRecord


class KeyStats(NamedTuple):
    """The wire type and lengths of one key over some records."""

    kind: Kind
    shortest: int
    longest: int
    records: int  # How many records have the key.

    def join(self, other: KeyStats, key: str) -> KeyStats:
        """Combine the statistics of two sets of records, or raise DataError if their types differ."""
        if self.longest and other.longest and self.kind != other.kind:
            raise DataError(f"the key {key!r} holds {other.kind} values after {self.kind} values")
        kind = self.kind if self.longest else other.kind
        shortest, longest = min(self.shortest, other.shortest), max(self.longest, other.longest)
        return KeyStats(kind, shortest, longest, self.records + other.records)


@dataclass(frozen=True)
class ShardScan:
    """What reading a whole shard found."""

    examples: int  # The records that parse.
    size: int
    sha256: str
    compression: Compression | None
    keys: dict[str, KeyStats]
    offsets_sha256: str  # Of the records' offsets and their end, as an index holds them, if no key changes type.


def scan_shard(location: str, validator: Validator | None = None, on_damage: OnDamage = raise_damage) -> ShardScan:
    """Read a whole shard, checking every CRC, and every record with `validator` if there is one."""
    keys: dict[str, KeyStats] = {}
    count, end, digest, offsets = 0, 0, hashlib.sha256(), hashlib.sha256()
    for parsed in read_columns(location, on_damage, digest.update):
        count += len(parsed.records)
        offsets.update(np.array(parsed.offsets, "<u8").tobytes())
        end = parsed.offsets[-1] + HEADER + len(parsed.records[-1]) + FOOTER
        violations = validator.violations(parsed.columns, len(parsed.records)) if validator else {}
        for key, column in parsed.columns.items():
            lengths = np.diff(unpack(column)[1])
            held = lengths[has_key(column)]
            stats = KeyStats(kind_of(column), int(held.min()), int(held.max()), len(held))
            try:
                keys[key] = keys[key].join(stats, key) if key in keys else stats
            except DataError as error:
                # Otherwise the validator reports which of the two types is wrong.
                if validator is None or validator.allows_other_keys:
                    violations = dict.fromkeys(np.flatnonzero(lengths).tolist(), str(error)) | violations
        for row, reason in violations.items():
            on_damage(DamagedRecord(location, parsed.offsets[row], reason))
    offsets.update(end.to_bytes(8, "little"))
    compression = compression_by_content(storage.read(location, 0, HEADER))
    return ShardScan(count, storage.size(location), digest.hexdigest(), compression, keys, offsets.hexdigest())


def merge_keys(scans: Iterable[ShardScan]) -> dict[str, KeyStats]:
    """Combine the keys of several shards, sorted by name."""
    keys: dict[str, KeyStats] = {}
    for scan in scans:
        for key, stats in scan.keys.items():
            keys[key] = keys[key].join(stats, key) if key in keys else stats
    return dict(sorted(keys.items()))


def infer_features(scans: Iterable[ShardScan], declared: Mapping[str, Feature]) -> dict[str, Feature]:
    """Return the declared features, which must fit the records, and an inferred one for each other key."""
    scans = list(scans)
    keys, total = merge_keys(scans), sum(scan.examples for scan in scans)
    if lists := [key.removesuffix(STEPS) for key in keys if key.endswith(STEPS)]:
        raise DataError(
            f"the records are SequenceExamples, and no feature can hold their lists ({join_truncated(lists)})"
        )
    for name, feature in declared.items():
        for key, wire in feature.keys(name).items():
            found = keys.pop(key, None)
            if total and not _fits_key(found, wire, total, optional=feature.default is not None):
                held = (
                    f"{found.shortest} to {found.longest} {found.kind} values in {found.records} of {total}"
                    if found
                    else "none in any"
                )
                raise DataError(
                    f"the feature {name!r} expects {wire.kind} {wire.shape} at {key!r}, but there are {held} records"
                )
    inferred = {
        key: Observed.of_lengths(stats.kind, stats.shortest, stats.longest, has_gaps=stats.records < total).feature()
        for key, stats in keys.items()
    }
    return {**declared, **inferred}


def _fits_key(stats: KeyStats | None, wire: Key, total: int, optional: bool) -> bool:
    if stats is None or (stats.records < total and not optional):
        return optional
    fixed = None not in wire.shape
    return stats.kind == wire.kind and (not fixed or stats.shortest == stats.longest == math.prod(wire.shape))  # type: ignore[arg-type]
