"""The single pass over all records that computes every statistic in the report."""

from __future__ import annotations

import hashlib
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from shardwright.plugins.report.duplicates import HASH_SIZE, Duplicates, HashIndex
from shardwright.plugins.report.fields import ReportField, choose_key, find_fields, find_leaves
from shardwright.plugins.report.stats import FieldStats
from shardwright.plugins.report.summary import StatsByField, summarize
from shardwright.registry.plugin_api import Target


@dataclass(frozen=True)
class Analysis:
    """Everything that the report knows about a dataset."""

    summary: dict[str, Any]  # What --json prints.
    fields: dict[str, ReportField]
    stats: StatsByField
    duplicates: Duplicates  # Examples that have the same key.


def analyze(target: Target, requested_key: Sequence[str] = ()) -> Analysis:
    """Read the whole target. Damage is an error, because statistics of damaged data would mislead."""
    fields: dict[str, ReportField] = {}
    stats: StatsByField = {}
    splits, features = list(target.splits), target.features
    leaves = find_leaves(features)
    parts = {path: leaf.feature for path, leaf in leaves.items()} | features  # What --key may name.
    file_numbers = {file: number for number, file in enumerate(target.files)}
    counts = dict.fromkeys(splits, 0)
    key: list[str] | None = None
    with tempfile.TemporaryDirectory(prefix="shardwright-") as folder:
        key_index, exact_index = HashIndex(Path(folder, "key")), HashIndex(Path(folder, "exact"))
        for batch in target.read_columns():
            columns = batch.columns
            fields |= {name: new for name, new in find_fields(features, columns).items() if name not in fields}
            if key is None:
                key = choose_key(fields, list(parts if requested_key and parts else leaves or columns), requested_key)
            for name, field in fields.items():
                if name not in stats:
                    stats[name] = {split: FieldStats(field) for split in splits}
                if field.column in columns:
                    stats[name][batch.split].add(columns)
            counts[batch.split] += len(batch)

            key_columns = {column for name in key for column in (parts[name].keys(name) if features else [name])}
            hashes = [b""] * len(batch)
            # The exact hash extends the key's hash, so each value is hashed only once.
            for index, names in ((key_index, key_columns), (exact_index, columns.keys() - key_columns)):
                hashes = _extend_hashes(hashes, batch.serialize(names))
                index.add(b"".join(hashes), splits.index(batch.split), file_numbers[batch.file], batch.offsets)
        same_key, exact = key_index.find_duplicates(), exact_index.find_duplicates()
    order = [name for name in leaves or sorted(fields) if name in fields]
    fields, stats = {name: fields[name] for name in order}, {name: stats[name] for name in order}
    totals = {
        split: {"examples": counts[split], "shards": len(files), "size": sum(target.sizes[file] for file in files)}
        for split, files in target.splits.items()
    }
    return Analysis(summarize(target.name, totals, stats, key or [], exact, same_key), fields, stats, same_key)


def _extend_hashes(hashes: list[bytes], rows: list[bytes]) -> list[bytes]:
    return [hashlib.sha256(start + row).digest()[:HASH_SIZE] for start, row in zip(hashes, rows, strict=True)]
