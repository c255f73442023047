"""One pass over all records, for every figure of the report."""

from __future__ import annotations

import hashlib
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from shardwright.plugins.report.fields import Field, fields_of, key_fields
from shardwright.plugins.report.figures import Tallies, figures_of
from shardwright.plugins.report.repeats import HASH_SIZE, HashIndex, Repeats
from shardwright.plugins.report.tally import Tally
from shardwright.registry import DataError
from shardwright.registry._util.progress import progress
from shardwright.registry.build.execution.local import file_sizes
from shardwright.registry.inspect.columns import Parsed, read_columns
from shardwright.registry.inspect.target import Target
from shardwright.registry.inspect.validate import Validator
from shardwright.registry.records.columns import Column, kind_of, to_bytes, unpack
from shardwright.registry.records.reader import DamagedRecord
from shardwright.registry.records.serialize import serialize_batch


@dataclass(frozen=True)
class Study:
    figures: dict[str, Any]  # What --json prints.
    fields: dict[str, Field]
    tallies: Tallies
    repeats: Repeats  # By the key.


def study(target: Target, asked_key: Sequence[str] = ()) -> Study:
    fields: dict[str, Field] = {}
    tallies: Tallies = {}
    splits = list(target.splits)
    counts, sizes = dict.fromkeys(splits, 0), file_sizes(target.files)
    key: list[str] | None = None
    with tempfile.TemporaryDirectory(prefix="shardwright-") as folder:
        by_key, exact = HashIndex(Path(folder, "key")), HashIndex(Path(folder, "exact"))
        for split, file, parsed in _batches(target, sizes):
            columns, count = parsed.columns, len(parsed.records)
            fields |= {name: new for name, new in fields_of(target.features, columns).items() if name not in fields}
            if key is None:
                key = key_fields(fields, list(target.features or columns), asked_key)
            for name, field in fields.items():
                if name not in tallies:
                    tallies[name] = {each: Tally(field) for each in splits}
                if field.keys[0] in columns:
                    tallies[name][split].add(columns)
            counts[split] += count
            stored = {one for name in key for one in (target.features[name].keys(name) if target.features else [name])}
            hashes = _hashes({k: column for k, column in columns.items() if k in stored}, [b""] * count)
            by_key.add(b"".join(hashes), splits.index(split), file, parsed.offsets)
            hashes = _hashes({k: column for k, column in columns.items() if k not in stored}, hashes)
            exact.add(b"".join(hashes), splits.index(split), file, parsed.offsets)
        repeats, exact_repeats = by_key.repeats(), exact.repeats()
    order = [name for name in target.features or sorted(fields) if name in fields]
    fields, tallies = {name: fields[name] for name in order}, {name: tallies[name] for name in order}
    contents = {
        split: {"examples": counts[split], "shards": len(files), "size": sum(sizes[file] for file in files)}
        for split, files in target.splits.items()
    }
    figures = figures_of(target.name, contents, tallies, key or [], exact_repeats, repeats)
    return Study(figures, fields, tallies, repeats)


def _hashes(columns: Mapping[str, Column], before: list[bytes]) -> list[bytes]:
    """Of the values and not of the records, whose keys other writers put in any order."""
    rows = to_bytes(serialize_batch(columns, len(before)))
    return [hashlib.sha256(start + row).digest()[:HASH_SIZE] for start, row in zip(before, rows, strict=True)]


def _batches(target: Target, sizes: Mapping[str, int]) -> Iterator[tuple[str, int, Parsed]]:
    """With the split, and the file's number in it. Figures of damaged data would mislead, so damage is an error."""
    dataset = target.dataset
    validator = dataset and Validator.of(dataset)
    listed = {dataset.locate(shard.file): shard.examples for shard in dataset.manifest.shards} if dataset else {}
    kinds: dict[str, str] = {}
    total = sum(sizes.values())
    with progress(f"{target.name}: reading", total, "bytes") as advance:
        for split, files in target.splits.items():
            for number, location in enumerate(files):
                count = 0
                for parsed in read_columns(location, on_bytes=lambda block: advance(len(block))):
                    count += len(parsed.records)
                    violations = (
                        validator.violations(parsed.columns, len(parsed.records))
                        if validator
                        else _changes(parsed, kinds)
                    )
                    if violations:
                        row, reason = min(violations.items())
                        raise DamagedRecord(location, parsed.offsets[row], reason)
                    yield split, number, parsed
                if listed.get(location, count) != count:
                    raise DataError(f"{location} has {count:,} records, not {listed[location]:,}. Build it again.")


def _changes(parsed: Parsed, kinds: dict[str, str]) -> dict[int, str]:
    """A row whose values have another type than earlier ones."""
    for key, column in parsed.columns.items():
        items, offsets = unpack(column)
        if len(items) and kinds.setdefault(key, kind_of(column)) != kind_of(column):
            row = int(offsets.searchsorted(1)) - 1
            return {row: f"the key {key!r} holds {kind_of(column)} values after {kinds[key]} values"}
    return {}
