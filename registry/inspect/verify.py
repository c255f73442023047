"""Verifying that a build, or some TFRecord files, are intact."""

from __future__ import annotations

import json
import logging
import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, NamedTuple

from shardwright.registry import storage
from shardwright.registry.dataset.dataset import Dataset
from shardwright.registry.dataset.index import SplitIndex, index_name
from shardwright.registry.dataset.layout import Layout
from shardwright.registry.dataset.manifest import Shard
from shardwright.registry.dataset.opened import OpenSplit
from shardwright.registry.errors import UsageError, join_truncated
from shardwright.registry.inspect.columns import Unparsable
from shardwright.registry.inspect.scan import KeyStats, ShardScan, scan_shard
from shardwright.registry.inspect.shard_names import mixed_sets, sets_of
from shardwright.registry.inspect.target import Target
from shardwright.registry.inspect.validate import Validator
from shardwright.registry.records.reader import DamagedRecord

log = logging.getLogger("shardwright")
MAX_LISTED = 20  # Bad records listed per file. The rest are only counted.
MapFiles = Callable[[Callable[[str], Any], list[str]], list[Any]]


class Fault(NamedTuple):
    """One thing that is wrong with a file."""

    file: str
    offset: int | None  # In a compressed file it counts decompressed bytes.
    reason: str
    kind: str = "shard"  # Or "stray", "vocabulary" or "file": each has its own fix.


class Verdict(NamedTuple):
    """How much was read, and the faults found in it."""

    files: int
    examples: int
    size: int
    faults: list[Fault]


@dataclass
class _BadRecords:
    """The bad records of one file."""

    count: int = 0
    listed: list[Fault] = field(default_factory=list)

    def add(self, damage: DamagedRecord) -> None:
        self.count += 1
        if self.count <= MAX_LISTED:
            self.listed.append(Fault(damage.location, damage.offset, damage.reason))

    def faults(self) -> list[Fault]:
        if more := self.count - len(self.listed):
            return [*self.listed, Fault(self.listed[0].file, None, f"and {more:,} more bad records")]
        return self.listed


class _FileCheck(NamedTuple):
    scan: ShardScan
    damaged: _BadRecords
    unparsable: _BadRecords


def verify(target: Target, map_files: MapFiles) -> Verdict:
    """Check every record and file of the target. `map_files` runs a function on each file, perhaps in parallel."""
    dataset = target.dataset
    shards = {dataset.locate(shard.file): shard for shard in dataset.manifest.shards} if dataset else {}
    results = map_files(partial(_check_file, Validator.of(dataset) if dataset else None), target.files)
    checked = {file: one for file, one in zip(target.files, results, strict=True) if isinstance(one, _FileCheck)}
    faults = [one for one in results if isinstance(one, Fault)]
    are_examples = dataset is not None or any(one.scan.keys for one in checked.values())
    if not are_examples and any(one.unparsable.count for one in checked.values()):
        log.warning("The records are not tf.Examples, so only their CRCs are checked.")
    for file, one in checked.items():
        found = one.damaged.faults() + (one.unparsable.faults() if are_examples else [])
        faults += found + (list(_compare_with_manifest(file, one, shards[file], bool(found))) if dataset else [])
    if dataset is None:
        faults += _find_type_changes({file: one.scan.keys for file, one in checked.items()})
    if dataset and target.is_whole:
        faults += [*_check_other_files(dataset), *_find_strays(dataset)]
        faults += _check_indexes(dataset, checked, {fault.file for fault in faults})
        _warn_if_reformatted(Layout(dataset.data_dir, dataset.name).manifest)
    else:
        faults += _find_incomplete_sets(target)
    examples = sum(one.scan.examples + one.unparsable.count for one in checked.values())
    faults.sort(key=lambda fault: (fault.file, fault.offset is None, fault.offset or 0))
    return Verdict(len(target.files), examples, sum(one.scan.size for one in checked.values()), faults)


def _check_file(validator: Validator | None, location: str) -> _FileCheck | Fault:
    damaged, unparsable = _BadRecords(), _BadRecords()
    try:
        scan = scan_shard(
            location, validator, lambda bad: (unparsable if isinstance(bad, Unparsable) else damaged).add(bad)
        )
    except (UsageError, OSError) as error:
        return Fault(location, None, f"unreadable: {error}" if storage.exists(location) else "missing")
    return _FileCheck(scan, damaged, unparsable)


def _compare_with_manifest(file: str, checked: _FileCheck, shard: Shard, has_bad_records: bool) -> Iterator[Fault]:
    size, count = checked.scan.size, checked.scan.examples + checked.unparsable.count
    compared = [("whole records", count, shard.examples), ("bytes", size, shard.size)]
    differences = [f"{found:,} {what}, not {listed:,}" for what, found, listed in compared if found != listed]
    if differences:
        yield Fault(file, None, "it has " + ", and ".join(differences))
    elif checked.scan.sha256 != shard.sha256 and not has_bad_records:
        yield Fault(file, None, "its records are whole, but its SHA-256 is not the manifest's: is it another build's?")


def _find_type_changes(keys_by_file: Mapping[str, Mapping[str, KeyStats]]) -> Iterator[Fault]:
    first: dict[str, tuple[str, str]] = {}
    for file, keys in keys_by_file.items():
        for key, stats in keys.items():
            kind, origin = first.setdefault(key, (stats.kind, file)) if stats.longest else (stats.kind, file)
            if kind != stats.kind:
                yield Fault(file, None, f"{key!r} holds {stats.kind} values, but {kind} in {storage.basename(origin)}")


def _find_incomplete_sets(target: Target) -> Iterator[Fault]:
    sets = sets_of(target.files)
    for one, other in mixed_sets(sets):
        reason = f"part of a set of {int(one.total)}, beside a set of {int(other.total)} of the same name"
        yield Fault(one.folder + sets[one][0], None, reason, "stray")
    for one in sets:
        missing = one.missing(storage.listing(storage.normalize(one.folder)))
        if missing and target.is_one_file:  # A user who names one file may have fetched only that one.
            log.warning("The set of %s is incomplete, without %s.", target.name, join_truncated(missing, 3))
            continue
        for number, name in enumerate(missing[:MAX_LISTED], 1):
            more = f", as are {len(missing) - number:,} more" if number == MAX_LISTED < len(missing) else ""
            yield Fault(one.folder + name, None, f"missing from its set{more}")


def _check_other_files(dataset: Dataset) -> Iterator[Fault]:
    """Check the vocabularies and other files of a build. Its shards have been scanned already."""
    manifest = replace(dataset.manifest, splits={})
    for file, reason in Layout(dataset.data_dir, dataset.name).damaged_files(manifest, dataset.locate).items():
        yield Fault(
            dataset.locate(file), None, f"it {reason}", "vocabulary" if file in manifest.vocabularies else "file"
        )


def _check_indexes(dataset: Dataset, checked: Mapping[str, _FileCheck], faulty: set[str]) -> Iterator[Fault]:
    """Compare the index of each intact shard with the offsets at which its records were found."""
    layout, manifest = Layout(dataset.data_dir, dataset.name), dataset.manifest
    for name in manifest.splits:
        index, is_listed = (
            SplitIndex(OpenSplit(layout, manifest, name)),
            index_name(manifest.name, name) in manifest.files,
        )
        for number, file in enumerate(dataset.files(name)):
            wrong = file not in faulty and index.find_wrong(number, checked[file].scan.offsets_sha256)
            if wrong and not is_listed:
                log.warning("Deleting the damaged index %s. It is made again when it is needed.", wrong)
                storage.delete(wrong)
            elif wrong and wrong not in faulty:
                yield Fault(wrong, None, f"it does not have the offsets of {storage.basename(file)}", "file")


def _find_strays(dataset: Dataset) -> Iterator[Fault]:
    """Yield the files that a glob such as NAME-train* would read, but that are not part of the build."""
    layout, manifest = Layout(dataset.data_dir, dataset.name), dataset.manifest
    pending = layout.read_pending()
    known = {*(shard.file for shard in manifest.shards), *manifest.files, *(pending.obsolete if pending else ())}
    for name in storage.listing(layout.data_dir):
        if name not in known and re.match(rf"{re.escape(layout.name)}-\w+-\d+-of-\d+", name):
            yield Fault(layout.path(name), None, "named like a shard, but not in the manifest", "stray")


def _warn_if_reformatted(location: str) -> None:
    """Warn if the manifest's whitespace has changed, which its checksum does not cover."""
    try:
        content = storage.read(location)
        if content != (json.dumps(json.loads(content), indent=1) + "\n").encode():
            log.warning("%s has been reformatted since the build. Its content is unchanged.", location)
    except (FileNotFoundError, ValueError):
        return  # A pending commit replaces it.
