"""What `show`, `verify` and `report` look at: a build, some of its files, or anyone's TFRecord files."""

from __future__ import annotations

import logging
from collections import deque
from collections.abc import Container, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

from shardwright.registry import storage
from shardwright.registry.dataset.dataset import Dataset
from shardwright.registry.dataset.layout import MANIFEST_SUFFIX
from shardwright.registry.errors import DownloadError, UsageError, join_truncated, no_such
from shardwright.registry.features import Feature
from shardwright.registry.inspect.shard_names import by_split, is_named_like_shard, stem_of
from shardwright.registry.records.columns import Column, to_bytes
from shardwright.registry.records.compression import compression_by_content
from shardwright.registry.records.reader import read_blocks
from shardwright.registry.records.serialize import serialize_batch
from shardwright.registry.sources import paths

log = logging.getLogger("shardwright")


@dataclass(frozen=True)
class ColumnBatch:
    """Consecutive records of one file, parsed into columns."""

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
    name: str
    splits: dict[str, list[str]]  # The locations of each one's files.
    dataset: Dataset | None = None  # The build whose manifest lists the files.
    is_whole: bool = False  # Whether it was named as a build, and not by its files.
    is_one_file: bool = False  # Whether it was named outright, and not by a glob.

    @classmethod
    def of_build(cls, dataset: Dataset) -> Target:
        return cls(dataset.name, {split: dataset.files(split) for split in dataset.splits}, dataset, is_whole=True)

    @classmethod
    def of_files(cls, patterns: Sequence[str], use_manifest: bool = True) -> Target:
        """`patterns` are files, folders or globs."""
        try:
            by_name, is_one_file = paths.find(patterns)
        except DownloadError as error:
            raise UsageError(str(error)) from None
        found = list(by_name.values())
        files = [location for location in found if not _is_plain_text(location)] or found
        left_out = sorted(map(storage.basename, set(found) - set(files)))
        builds = [name.removesuffix(MANIFEST_SUFFIX) for name in left_out if name.endswith(MANIFEST_SUFFIX)]
        if len(builds) > 1:
            raise UsageError(
                f"These are the files of several builds: {join_truncated(builds)}. Name one, with --data-dir."
            )
        if left_out:
            log.info("Left out what is text and no TFRecord file: %s.", join_truncated(left_out))
        stems = set(map(stem_of, files))
        stem = stems.pop() if len(stems) == 1 else None
        name = stem or join_truncated(map(storage.basename, files), 1)
        dataset = _build_that_lists(files, stem) if stem and use_manifest else None
        return cls(name, by_split(files), dataset, is_one_file=is_one_file)

    @property
    def files(self) -> list[str]:
        return [location for files in self.splits.values() for location in files]

    @cached_property
    def features(self) -> dict[str, Feature]:
        """With their vocabularies loaded. Files with no manifest have none."""
        return self.dataset.loaded_features() if self.dataset else {}

    def split_named(self, name: str | None) -> str:
        """By default the first."""
        if name is not None and name not in self.splits:
            raise no_such(self.name, "split", name, self.splits)
        return name or next(iter(self.splits))

    def records(self, split: str) -> Iterator[tuple[str, int, bytes]]:
        """Each record with its file and offset, in the order of `Dataset.examples`. No file is opened early."""
        in_turns = self.dataset is not None and self.is_whole and self.dataset.manifest.is_dealt_in_order
        readers = deque(_records(location, keep_open=not in_turns) for location in self.splits[split])
        while readers:
            if (found := next(readers[0], None)) is None:
                readers.popleft()
            else:
                yield found
                readers.rotate(-1 if in_turns else 0)


def _records(location: str, keep_open: bool) -> Iterator[tuple[str, int, bytes]]:
    for block in read_blocks(location, block_size=2**16, keep_open=keep_open):
        for offset, record in zip(block.offsets, block.records, strict=True):
            yield location, offset, record


def _is_plain_text(location: str) -> bool:
    """As the manifests and vocabularies are that a glob also catches. Every record's header holds zeros."""
    if is_named_like_shard(storage.basename(location)):
        return False
    start = storage.read(location, 0, 512)
    return bool(start) and b"\0" not in start and compression_by_content(start) is None


def _build_that_lists(files: list[str], stem: str) -> Dataset | None:
    folder = storage.normalize(files[0].removesuffix(storage.basename(files[0])))
    if not storage.exists(storage.join(folder, stem + MANIFEST_SUFFIX)):
        return None
    dataset = Dataset(stem, folder)
    return dataset if set(files) <= {dataset.locate(shard.file) for shard in dataset.manifest.shards} else None
