"""The base class of all formats, and one export from start to end."""

from __future__ import annotations

import hashlib
import logging
import os
import tempfile
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import closing
from functools import partial
from itertools import pairwise
from typing import Any, ClassVar, NamedTuple

from shardwright.plugins.export.card import make_card
from shardwright.plugins.export.fields import CannotHold
from shardwright.plugins.export.output import Output, locate
from shardwright.registry import DataError, Dataset, SplitView, UsageError, plugin_api
from shardwright.registry.plugin_api import did_you_mean, join_truncated, pa, progress, storage

log = logging.getLogger("shardwright")
_SHARD_SIZE = 128 * 2**20
_BLOCK_SIZE = 8 * 2**20
_BLOCK_EXAMPLES = 2**16


class Exporter:
    """A format to export to. A subclass sets `name` and `suffix`, and implements `write`.

    Its constructor may raise `self.refusal(...)`. The object is pickled for the workers, so it should hold no dataset.
    """

    name: ClassVar[str]
    suffix: ClassVar[str]  # Of its shards, such as ".parquet".

    def __init__(self, views: Mapping[str, SplitView], columns: Sequence[str]) -> None:
        """`views` has the splits to export, none of them empty, and `columns` the names of the features."""
        self.columns = list(columns)

    def write(self, view: SplitView, path: str) -> None:
        """Write the examples of one shard to a local file. Other files that are written beside it are exported too."""
        raise NotImplementedError

    def shard_name(self, split: str, number: int, count: int) -> str:
        """Return a shard's path in the folder."""
        return f"data/{split}-{number:05d}-of-{count:05d}{self.suffix}"

    def metadata(self, dataset: Dataset, shards: Mapping[str, Mapping[str, int]]) -> dict[str, bytes]:
        """Return the content of the other files, by path. `shards` has each split's files and numbers of examples."""
        return {"README.md": make_card(dataset, self.columns, shards)}

    def tables(self, view: SplitView) -> Iterator[pa.Table]:
        """Yield the chosen features a few megabytes at a time, as `to_arrow` gives them with media not decoded."""
        read = partial(SplitView.to_arrow, fields=self.columns, decode_media=False)
        return map(read, blocks(view, read(view[:1]).nbytes))  # A sparse vector is far larger than its record.

    def refusal(self, column: str, reason: str) -> UsageError:
        """Return the error for a feature that this format cannot hold."""
        return CannotHold(column, reason, self.columns)

    @classmethod
    def export(
        cls,
        dataset: Dataset,
        folder: storage.Location,
        *,
        columns: Iterable[str] | str | None = None,
        splits: Iterable[str] | str | None = None,
        shard_size: int | str | None = None,
        workers: int | None = None,
        force: bool = False,
    ) -> dict[str, int]:
        """Export a build, and return the number of examples in each split. This is what `register_exporters` takes."""
        settings = plugin_api.Settings(shard_size=shard_size or _SHARD_SIZE, workers=workers, force=force)
        output = Output(folder, settings.force)
        if output.folder == dataset.data_dir:
            raise UsageError(f"{output.folder} holds the build itself. Export to a folder of its own.")
        columns = _choose(dataset, "feature", columns, dataset.features)
        views = _open_splits(dataset, _choose(dataset, "split", splits, dataset.splits))
        os.makedirs(tmp_dir := storage.tmp_dir(), exist_ok=True)
        with output.staged(), tempfile.TemporaryDirectory(prefix="export-", dir=tmp_dir) as scratch:
            if dataset.manifest.compression:
                views = {split: view.cached(os.path.join(scratch, "shards")) for split, view in views.items()}
            exporter = cls(views, columns)
            vocabularies = _read_vocabularies(dataset, columns)
            shards = [
                _Shard(exporter.shard_name(split, number, len(parts)), part)
                for split, view in views.items()
                for parts in [_divide(view, int(settings.shard_size or 0))]
                for number, part in enumerate(parts)
            ]
            counts = {split: {s.name: len(s.view) for s in shards if s.view.split == split} for split in views}
            others = vocabularies | exporter.metadata(dataset, counts)
            files = _write_shards(_Job(exporter, dataset.features, output.staging, scratch), shards, settings)
            for name, content in others.items():
                storage.write(locate(output.staging, name), content)
                files[name] = len(content)
            record = {"written_by": "shardwright", "format": cls.name, "dataset": dataset.name, "id": dataset.id}
            output.commit(files, record | {"columns": columns, "splits": counts})
        return {split: len(view) for split, view in views.items()}


def blocks(view: SplitView, example_size: int = 0) -> Iterator[SplitView]:
    """Divide a view into slices of a few megabytes. Examples count as stored, or as `example_size` if that is more."""
    step = min(_BLOCK_EXAMPLES, max(1, _BLOCK_SIZE // max(example_size, _stored_size(view) // len(view), 1)))
    return (view[start : start + step] for start in range(0, len(view), step))


class _Shard(NamedTuple):
    name: str
    view: SplitView


class _Job(NamedTuple):
    """What every shard's task needs."""

    exporter: Exporter
    features: dict[str, Any]
    staging: str
    scratch: str

    def run(self, shard: _Shard) -> tuple[int, dict[str, int]]:
        """Write one shard. Return its number of examples, and the size of each of its files."""
        shard.view.dataset.features = self.features  # A worker may not know the classes of the user's own.
        is_remote, sizes = storage.is_remote(self.staging), {}
        with tempfile.TemporaryDirectory(dir=self.scratch if is_remote else self.staging) as folder:
            parent, slash, base = shard.name.rpartition("/")
            self.exporter.write(shard.view, os.path.join(folder, base))
            for file in sorted(os.listdir(folder)):
                name, path = parent + slash + file, os.path.join(folder, file)
                sizes[name], target = os.path.getsize(path), locate(self.staging, name)
                if is_remote:
                    storage.copy(path, target)
                else:
                    with open(path, "rb+") as written:
                        os.fsync(written.fileno())
                    os.makedirs(os.path.dirname(target), exist_ok=True)
                    os.replace(path, target)
        return len(shard.view), sizes


def _write_shards(job: _Job, shards: list[_Shard], settings: plugin_api.Settings) -> dict[str, int]:
    files: dict[str, int] = {}
    total, sizes = sum(len(shard.view) for shard in shards), [_stored_size(shard.view) for shard in shards]
    with closing(plugin_api.LocalRunner(settings)) as runner, progress("exporting", total, "examples") as advance:
        # The largest shard takes as long either way, and a byte is exported several times faster than it is built.
        mapper: Any = runner.map if runner.is_worth_using(len(shards), (sum(sizes) - max(sizes)) // 4) else map
        for count, written in mapper(job.run, shards):
            files |= written
            advance(count)
    return dict(sorted(files.items()))


def _choose(dataset: Dataset, noun: str, wanted: Iterable[str] | str | None, known: Collection[str]) -> list[str]:
    names = list(dict.fromkeys(known if wanted is None else [wanted] if isinstance(wanted, str) else wanted))
    if not names:
        raise UsageError(f"No {noun} is chosen. {dataset.name} has {join_truncated(known, 30) or 'none'}.")
    for name in names:
        if name not in known:
            hint = did_you_mean(str(name), known)
            raise UsageError(f"{dataset.name} has no {noun} {name!r}.{hint} It has {join_truncated(known, 30)}.")
    return names


def _open_splits(dataset: Dataset, splits: list[str]) -> dict[str, SplitView]:
    views = {split: dataset[split] for split in splits if dataset.splits[split]}
    if not views:
        raise UsageError(f"{dataset.name} has no examples in {join_truncated(splits)}, so there is nothing to export.")
    if empty := [split for split in splits if split not in views]:
        log.warning("Leaving out %s: most readers fail on a split with no examples.", join_truncated(empty))
    return views


def _stored_size(view: SplitView) -> int:
    """Estimate the size of a view's records."""
    split = view.dataset.manifest.splits[view.split]
    return split.size * len(view) // split.examples


def _divide(view: SplitView, shard_size: int) -> list[SplitView]:
    count = max(1, min(len(view), -(-_stored_size(view) // shard_size)))
    return [view[start:stop] for start, stop in pairwise(len(view) * n // count for n in range(count + 1))]


def _read_vocabularies(dataset: Dataset, columns: Sequence[str]) -> dict[str, bytes]:
    """Return the vocabularies of these features, checked, by their paths in the export."""
    vocabs = (vocab for column in columns for vocab in dataset.features[column].used_vocabs())
    contents = {}
    for file in dict.fromkeys(filter(None, (vocab.file_name(dataset.manifest.name) for vocab in vocabs))):
        location = dataset.locate(file)
        content = storage.read(location) if storage.exists(location) else b""
        if hashlib.sha256(content).hexdigest() != dataset.manifest.vocabularies[file]["sha256"]:
            raise DataError(f"{location} is missing, or is not what {dataset.name} was built with. Rebuild it.")
        contents[f"vocab/{file}"] = content
    return contents
