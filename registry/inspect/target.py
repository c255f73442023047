"""The data that a command reads: a build, some of its files, or TFRecord files from any other tool."""

from __future__ import annotations

import logging
from collections import deque
from collections.abc import Collection, Container, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from typing import Any

from shardwright.registry import storage
from shardwright.registry._util.lazy import np
from shardwright.registry._util.progress import progress
from shardwright.registry.dataset.dataset import Dataset
from shardwright.registry.dataset.index import INDEX_SUFFIX
from shardwright.registry.dataset.layout import KEPT_SUFFIX, MANIFEST_SUFFIX, Layout
from shardwright.registry.dataset.opened import OpenSplit
from shardwright.registry.errors import DataError, DownloadError, UsageError, join_truncated, no_such
from shardwright.registry.features import Feature
from shardwright.registry.features.schema import describe_features
from shardwright.registry.features.tokens.raw_ids import expand_raw_ids
from shardwright.registry.inspect.columns import read_columns
from shardwright.registry.inspect.display import decode_record, stored_values
from shardwright.registry.inspect.shard_names import by_split, is_named_like_shard, stem_of
from shardwright.registry.inspect.validate import Validator
from shardwright.registry.records.columns import Column, kind_of, to_bytes, unpack
from shardwright.registry.records.compression import compression_by_content
from shardwright.registry.records.example import parse_example
from shardwright.registry.records.framing import FOOTER, HEADER, length_in
from shardwright.registry.records.reader import DamagedRecord, read_blocks, scan_blocks
from shardwright.registry.records.serialize import serialize_batch
from shardwright.registry.sources import paths

log = logging.getLogger("shardwright")


@dataclass(frozen=True)
class ColumnBatch:
    """Records from one file, parsed into columns."""

    split: str
    file: str
    offsets: list[int]  # Where each record starts in the file, after decompression.
    columns: dict[str, Column]  # An Arrow list array for each Example key. A row is null if its record lacks the key.

    def __len__(self) -> int:
        return len(self.offsets)

    def serialize(self, keys: Container[str]) -> list[bytes]:
        """Serialize the given keys of each row as an Example. Equal values give equal bytes, whoever wrote the file."""
        return to_bytes(serialize_batch({k: column for k, column in self.columns.items() if k in keys}, len(self)))


@dataclass(frozen=True)
class Target:
    """TFRecord files grouped by split, with the build that they belong to, if any."""

    name: str
    splits: dict[str, list[str]]  # Each split's files.
    dataset: Dataset | None = None  # The build whose manifest lists the files.
    is_whole: bool = False  # True if the user named a build rather than files.
    is_one_file: bool = False  # True if the user named a single file, without a glob.

    @classmethod
    def of_build(cls, dataset: Dataset) -> Target:
        """Return the target for all shards of a build."""
        return cls(dataset.name, {split: dataset.files(split) for split in dataset.splits}, dataset, is_whole=True)

    @classmethod
    def of_files(cls, patterns: Sequence[str], use_manifest: bool = True) -> Target:
        """Return the target for files, folders or globs. Splits are inferred from the file names."""
        try:
            by_name, is_one_file = paths.find(patterns)
        except DownloadError as error:
            raise UsageError(str(error)) from None
        # A data folder also holds indexes and kept builds. They count only if nothing else was named.
        found = [location for name, location in by_name.items() if not _is_beside_shards(name)] or [*by_name.values()]
        files = [location for location in found if not _is_plain_text(location)] or found
        skipped = sorted(map(storage.basename, set(found) - set(files)))
        builds = [name.removesuffix(MANIFEST_SUFFIX) for name in skipped if name.endswith(MANIFEST_SUFFIX)]
        if len(builds) > 1:
            raise UsageError(
                f"These files belong to several builds: {join_truncated(builds)}. Name one build, and pass --data-dir."
            )
        if skipped:
            log.info("Skipped text files, which are not TFRecord files: %s.", join_truncated(skipped))
        stems = set(map(stem_of, files))
        stem = stems.pop() if len(stems) == 1 else None
        name = stem or join_truncated(map(storage.basename, files), 1)
        dataset = _find_build(files, stem) if stem and use_manifest else None
        return cls(name, by_split(files), dataset, is_one_file=is_one_file)

    @property
    def files(self) -> list[str]:
        """The files of all splits."""
        return [location for files in self.splits.values() for location in files]

    @cached_property
    def sizes(self) -> dict[str, int]:
        """The size of each file in bytes. It is 0 for a missing file, which is reported when it is read."""
        return storage.sizes(self.files)

    @cached_property
    def features(self) -> dict[str, Feature]:
        """The features, with their vocabularies loaded. Empty for files without a manifest."""
        return self.dataset.loaded_features() if self.dataset else {}

    def describe_features(self) -> dict[str, str]:
        """Describe each feature in a few words, as `shardwright info` does."""
        if not self.dataset:
            return {}
        manifest = self.dataset.manifest
        return describe_features(manifest.features, manifest.vocabularies, manifest.name)

    def split_named(self, name: str | None) -> str:
        """Check that the split exists and return its name. None means the first split."""
        if name is not None and name not in self.splits:
            raise no_such(self.name, "split", name, self.splits)
        return name or next(iter(self.splits))

    def records(self, split: str) -> Iterator[tuple[str, int, bytes]]:
        """Yield (file, offset, record) in the order of `Dataset.examples`. Files are opened only when needed."""
        interleave = self.dataset is not None and self.is_whole and self.dataset.manifest.is_dealt_in_order
        readers = deque(_read_file(location, keep_open=not interleave) for location in self.splits[split])
        while readers:
            if (found := next(readers[0], None)) is None:
                readers.popleft()
            else:
                yield found
                readers.rotate(-1 if interleave else 0)

    def records_from(self, split: str, index: int) -> Iterator[tuple[str, int, bytes]]:
        """Yield what `records` does, from `index` on. A build with plain shards goes there at once."""
        if not index or not (self.dataset and self.is_whole) or self.dataset.manifest.compression:
            yield from islice(self.records(split), index, None)
            return
        view = self.dataset[split]
        for at in range(index, len(view)):
            yield *view.locate(at), view.records([at])[0]

    def records_at(self, file: str, offsets: Collection[int]) -> dict[int, bytes]:
        """Read the records that start at these offsets. A compressed file has to be scanned up to the last one."""
        if compression_by_content(storage.read(file, 0, HEADER)) is None:
            return {offset: _read_record(file, offset) for offset in offsets}
        wanted, found = set(offsets), {}
        for _, offset, record in _read_file(file, keep_open=True):
            if offset in wanted:
                found[offset] = record
            if len(found) == len(wanted):
                break
        if missing := wanted - found.keys():
            raise DamagedRecord(file, min(missing), "no record starts here")
        return found

    def decode(self, record: bytes) -> dict[str, Any]:
        """Decode a record to JSON values for display: text for ids, names for labels, and a summary for media."""
        return (
            decode_record(record, self.features)
            if self.features
            else stored_values(record, scalars=parse_example(record))
        )

    def read_columns(self, split: str | None = None) -> Iterator[ColumnBatch]:
        """Yield one split, or all of them, as batches of columns, file by file, and show a progress bar.

        Raises DataError for a damaged record, a record that does not match the features, or a shard with the wrong
        number of records. Without a manifest, it checks that each key keeps one type.
        """
        splits = self.splits if split is None else {split: self.splits[self.split_named(split)]}
        files = [(name, file) for name in splits for file in splits[name]]
        dataset = self.dataset
        validator = Validator.of(dataset) if dataset else _TypeChecker()
        expected = {dataset.locate(shard.file): shard.examples for shard in dataset.manifest.shards} if dataset else {}
        sizes = validator.vocab_sizes if isinstance(validator, Validator) else {}
        features = {name: f.with_vocab_sizes(sizes) for name, f in dataset.features.items()} if dataset else {}
        opened = {
            name: OpenSplit(Layout(dataset.data_dir, dataset.name), dataset.manifest, name)
            for name in splits
            if dataset and self.is_whole
        }
        with progress(f"{self.name}: reading", sum(self.sizes[file] for _, file in files), "bytes") as advance:
            for name, file in files:
                count = 0
                for _, offsets, columns in read_columns(file, on_bytes=lambda block: advance(len(block))):
                    if name in opened:
                        opened[name].check()
                    if violations := validator.violations(columns, len(offsets)):
                        row, reason = min(violations.items())
                        raise DamagedRecord(file, offsets[row], reason)
                    count += len(offsets)
                    yield ColumnBatch(name, file, offsets, expand_raw_ids(features, columns))
                if expected.get(file, count) != count:
                    raise DataError(f"{file} has {count:,} records, not {expected[file]:,}. Rebuild the dataset.")


class _TypeChecker:
    """Stands in for a Validator when there are no features: each key must keep the type that it first had."""

    def __init__(self) -> None:
        self._kinds: dict[str, str] = {}

    def violations(self, columns: dict[str, Column], count: int) -> dict[int, str]:
        for key, column in columns.items():
            items, offsets = unpack(column)
            if len(items) and self._kinds.setdefault(key, kind_of(column)) != kind_of(column):
                row = int(np.searchsorted(offsets, 1)) - 1
                return {row: f"the key {key!r} holds {kind_of(column)} values after {self._kinds[key]} values"}
        return {}


def _read_file(location: str, keep_open: bool) -> Iterator[tuple[str, int, bytes]]:
    for block in read_blocks(location, block_size=2**16, keep_open=keep_open):
        for offset, record in zip(block.offsets, block.records, strict=True):
            yield location, offset, record


def _read_record(location: str, offset: int) -> bytes:
    length = length_in(storage.read(location, offset, offset + HEADER))
    if length < 0:
        raise DamagedRecord(location, offset, "no record starts here")
    found = next(scan_blocks(location, iter([storage.read(location, offset, offset + HEADER + length + FOOTER)])))
    if isinstance(found, DamagedRecord):
        raise DamagedRecord(location, offset, found.reason)
    return found.records[0]


def _is_beside_shards(path: str) -> bool:
    return path.endswith(INDEX_SUFFIX) or any(folder.endswith(KEPT_SUFFIX) for folder in path.split("/")[:-1])


def _is_plain_text(location: str) -> bool:
    """Detect the manifests and vocabularies that a glob also matches. A TFRecord header always contains zeros."""
    if is_named_like_shard(storage.basename(location)):
        return False
    start = storage.read(location, 0, 512)
    return bool(start) and b"\0" not in start and compression_by_content(start) is None


def _find_build(files: list[str], stem: str) -> Dataset | None:
    """Return the build whose manifest is next to the files and lists all of them."""
    folder = storage.normalize(files[0].removesuffix(storage.basename(files[0])))
    if not storage.exists(storage.join(folder, stem + MANIFEST_SUFFIX)):
        return None
    dataset = Dataset(stem, folder)
    return dataset if set(files) <= {dataset.locate(shard.file) for shard in dataset.manifest.shards} else None
