"""A split, or a slice of one, as a sequence of examples."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Sequence
from fractions import Fraction
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, overload

from shardwright.registry import storage
from shardwright.registry._util.hashes import json_sha256
from shardwright.registry._util.lazy import np
from shardwright.registry._util.units import MB
from shardwright.registry.dataset import tables
from shardwright.registry.dataset.cache import ShardCache
from shardwright.registry.dataset.fetch import RecordFetcher
from shardwright.registry.dataset.layout import Layout
from shardwright.registry.dataset.opened import BuildReplaced, OpenSplit, replaced_message
from shardwright.registry.dataset.stored import parse_stored
from shardwright.registry.errors import DataError, UsageError, is_whole, no_such, short_repr
from shardwright.registry.features import Feature
from shardwright.registry.features.reading.decoder import Decoder
from shardwright.registry.features.reading.lengths import measure_lengths
from shardwright.registry.features.reading.padding import Padding, Rows
from shardwright.registry.features.reading.undecoded import undecoded
from shardwright.registry.records.columns import Array, Column
from shardwright.registry.records.parse import BadRecord
from shardwright.registry.records.reader import DamagedRecord

if TYPE_CHECKING:
    from shardwright.registry.dataset.dataset import Dataset

Fields = Iterable[str] | str | None
_BOUND = r"\s*(?:(-?\d+)|(-?\d+(?:\.\d+)?)%)?\s*"
_SLICED = re.compile(rf"([^\[\]]*)\[{_BOUND}:{_BOUND}\]")
_PREVIEWED = 5


class SplitView:
    """A split or a slice of one, as `data["train"]` gives it. Example i is the i-th of `data.examples(split)`.

    It is safe in threads and after a fork, and pickles small, so PyTorch's DataLoader and Grain take it as it is.
    """

    def __init__(self, source: _Source, span: range) -> None:
        self._source = source
        self.split = source.split
        self.span = span  # Which of the split's examples these are.

    def __len__(self) -> int:
        return len(self.span)

    @overload
    def __getitem__(self, index: int) -> dict[str, Any]: ...

    @overload
    def __getitem__(self, index: slice) -> SplitView: ...

    def __getitem__(self, index: int | slice) -> dict[str, Any] | SplitView:
        if isinstance(index, slice):
            return SplitView(self._source, self.span[index])
        if type(index) is not int and (not is_whole(index) or getattr(index, "ndim", 0) != 0):
            raise TypeError(
                f"Index {self.name} with an integer or a slice, not {short_repr(index)}. For several examples, or "
                "only some features, use take(indices, fields=...)."
            )
        record = self._source.fetcher.fetch_one(self._position(index))
        try:
            return self._source.decoder.example(record)
        except DataError as error:
            raise self.damaged(index, str(error)) from None

    def __getitems__(self, indices: Sequence[int]) -> list[dict[str, Any]]:
        """Return several examples. PyTorch's DataLoader calls this for a batch, so a bucket is read concurrently."""
        try:
            return self._source.decoder.examples(self.records(indices))
        except BadRecord as bad:
            raise self.damaged(indices[bad.row], bad.reason) from None

    def __iter__(self) -> Iterator[dict[str, Any]]:
        for indices in self._chunks():
            for index, record in zip(indices, self.records(indices), strict=True):
                try:
                    yield self._source.decoder.example(record)
                except DataError as error:
                    raise self.damaged(index, str(error)) from None

    def __repr__(self) -> str:
        # Grain compares this with a checkpoint's, so it has nothing of the process or the machine.
        count = f"{len(self):,} example{'' if len(self) == 1 else 's'}"
        return f"<SplitView {self.name}, build {self._source.id}: {count} of {', '.join(self._source.fields)}>"

    def _repr_html_(self) -> str:
        shown = range(min(len(self), _PREVIEWED))
        return tables.preview_html(repr(self)[1:-1], self.dataset, lambda: self.records(shown), len(self))

    @property
    def name(self) -> str:
        """The dataset, split and slice, such as imdb/train[0:100]."""
        span = self.span
        if span == range(self._source.examples):
            return f"{self._source.name}/{self.split}"
        step = "" if span.step == 1 else f":{span.step}"
        return f"{self._source.name}/{self.split}[{span.start}:{span.stop if span.stop >= 0 else ''}{step}]"

    @property
    def dataset(self) -> Dataset:
        """The build that the split belongs to."""
        return self._source.dataset

    @property
    def features(self) -> dict[str, Feature]:
        """The features by name, with their vocabularies loaded."""
        return self._source.features

    def take(
        self,
        indices: Iterable[int],
        fields: Fields = None,
        *,
        image_size: tuple[int, int] | None = None,
        padding: Padding | None = None,
        lengths: bool = False,
    ) -> dict[str, Any]:
        """Return the examples at these indices as one padded batch. The other arguments are as in `Loader`."""
        wanted = self._as_list(indices)
        try:
            batch: dict[str, Any] = Decoder(self.features, fields, image_size, padding, lengths).batch(
                self.records(wanted)
            )
        except BadRecord as bad:
            raise self.damaged(wanted[bad.row], bad.reason) from None
        return batch

    def to_arrow(self, fields: Fields = None, *, decode_media: bool = True) -> Any:
        """Read all examples into a `pyarrow.Table`, unpadded. An array becomes nested lists, and a dict a struct.

        With `decode_media=False`, an image, mask, sound or video is the bytes of its file.
        """
        return tables.to_arrow(self._columns(fields, decode_media))[: len(self)]

    def to_pandas(self, fields: Fields = None) -> Any:
        """Read all examples into a `pandas.DataFrame`. A cell holds what `view[row][column]` gives."""
        return tables.to_pandas(self._columns(fields)).head(len(self))

    def stored_columns(self, fields: Fields = None) -> Iterator[dict[str, Column]]:
        """Yield the examples in order, a few megabytes at a time, as an Arrow list array for each Example key.

        Nothing is decoded: an image or a sound is its file's bytes. `Feature.key_contents` says what each key holds.
        """
        features = Decoder(self.dataset.features, fields).features
        for indices in self._chunks():
            try:
                yield parse_stored(features, self.records(indices))
            except BadRecord as bad:
                raise self.damaged(indices[bad.row], bad.reason) from None

    def cached(self, cache: storage.Location, cache_size: int | str | None = None) -> SplitView:
        """Return this view, reading from checked copies of whole shards in the local folder `cache`.

        Compressed shards need this, and small records in a bucket are much faster with it. Processes may share the
        folder. Past `cache_size`, in bytes or like "20GB", the least recently used shards are deleted.
        """
        return SplitView(_Source(self.dataset, self.split, ShardCache.of(cache, cache_size)), self.span)

    # What the loader builds on.

    def check_readable(self) -> None:
        """Raise UsageError if the shards are compressed and there is no cache."""
        self._source.fetcher.check_readable()

    def records(self, indices: Iterable[int]) -> list[bytes]:
        """Return the serialized Examples at these indices, with their CRCs checked."""
        return self._source.fetcher.fetch(self._positions(indices))

    def lengths(self, indices: Iterable[int], fields: Sequence[str]) -> Array:
        """Return the length of the longest of `fields` in each example. A shard is read for this only once."""
        names, manifest = sorted(fields), self.dataset.manifest
        key = f"{json_sha256([names, manifest.features])[:16]}.lengths"
        return self._source.fetcher.measure(
            self._positions(indices), key, partial(measure_lengths, self.dataset.features, names)
        )

    def shard_spans(self) -> list[range]:
        """Divide the indices into ranges that lie in one shard each."""
        return self._source.fetcher.positions.group_by_shard(self.span)

    def locate(self, index: int) -> tuple[str, int]:
        """Return the file and offset of an example's record."""
        return self._source.fetcher.locate(self._position(int(index)))

    def damaged(self, index: int, reason: str) -> DamagedRecord:
        """Return the error for a bad example, which names its file and offset."""
        return DamagedRecord(*self.locate(index), reason)

    def _position(self, index: int) -> int:
        try:
            return self.span[index]
        except IndexError:
            raise IndexError(f"{self.name} has {len(self):,} examples, so it has no index {index}.") from None

    def _positions(self, indices: Iterable[int]) -> Sequence[int]:
        if isinstance(indices, range) and indices.step == 1 and 0 <= indices.start <= indices.stop <= len(self):
            return self.span[indices.start : indices.stop]  # As a range, since consecutive records are read together.
        wanted = self._as_list(indices)
        try:
            return list(map(self.span.__getitem__, wanted))
        except IndexError:
            return list(map(self._position, wanted))  # This names the index.

    def _as_list(self, indices: Any) -> list[int]:
        array = np.asarray(list(indices) if isinstance(indices, Iterator) else indices)
        if array.ndim != 1 or (array.size and array.dtype.kind not in "iu"):
            raise UsageError(
                f"Indices are a list of integers, not {short_repr(indices)}. For a mask, use numpy.flatnonzero."
            )
        found: list[int] = array.tolist()
        return found

    def _chunks(self) -> Iterator[range]:
        split = self.dataset.manifest.splits[self.split]
        step = min(4096, max(1, 4 * MB * split.examples // max(1, split.size)))
        return (range(first, min(first + step, len(self))) for first in range(0, len(self), step))

    def _columns(self, fields: Fields, decode_media: bool = True) -> Iterator[dict[str, Rows]]:
        features = self.dataset.features
        decoder = Decoder(features if decode_media else {name: undecoded(f) for name, f in features.items()}, fields)
        if not len(self):  # An empty table takes its types from the split's first example. The caller drops that row.
            yield decoder.columns(self._source.fetcher.fetch(range(self._source.examples)[:1]))
        for indices in self._chunks():
            try:
                yield decoder.columns(self.records(indices))
            except BadRecord as bad:
                raise self.damaged(indices[bad.row], bad.reason) from None


class _Source:
    """What the slices of a split share. It pickles as the build's name and id, and opens the build again when used."""

    def __init__(self, dataset: Dataset, split: str, cache: ShardCache | None = None) -> None:
        self.dataset, self.split, self.cache = dataset, split, cache
        self.name, self.data_dir, self.id = dataset.name, dataset.data_dir, dataset.id
        self.examples, self.fields = dataset.splits[split], list(dataset.manifest.features)
        self._open = type(dataset)

    def __getstate__(self) -> dict[str, Any]:
        return {key: value for key, value in vars(self).items() if not hasattr(_Source, key)}

    @cached_property
    def dataset(self) -> Dataset:
        try:
            dataset = self._open(self.name, self.data_dir)
        except UsageError as error:
            raise BuildReplaced(replaced_message(self.name, self.data_dir)) from error
        if dataset.id != self.id:
            raise BuildReplaced(replaced_message(self.name, self.data_dir))
        return dataset

    @cached_property
    def fetcher(self) -> RecordFetcher:
        return RecordFetcher(OpenSplit(Layout(self.data_dir, self.name), self.dataset.manifest, self.split), self.cache)

    @cached_property
    def features(self) -> dict[str, Feature]:
        return self.dataset.loaded_features()

    @cached_property
    def decoder(self) -> Decoder:
        return Decoder(self.dataset.features)


def open_view(dataset: Dataset, text: str) -> SplitView:
    """Return the view that `text` names: a split, or a slice of one such as train[1000:2000] or train[:10%]."""
    match = _SLICED.fullmatch(text) if isinstance(text, str) else None
    if not isinstance(text, str) or ("[" in text and not match):
        raise UsageError(
            f'{short_repr(text)} is not a split or a slice of one. Write it like data["train"], data["train[:10%]"] '
            'or data["train[1000:2000]"].'
        )
    split = match[1] if match else text
    if split not in dataset.splits:
        raise no_such(dataset.name, "split", split, dataset.splits)
    total = dataset.splits[split]

    def bound(count: str | None, percent: str | None) -> int | None:
        if percent is None:
            return None if count is None else int(count)
        if abs(share := Fraction(percent) / 100) > 1:
            raise UsageError(f"The percentages in {text!r} must be between -100% and 100%.")
        return round(total * (share + 1 if share < 0 else share))

    part = slice(bound(match[2], match[3]), bound(match[4], match[5])) if match else slice(None)
    return SplitView(_Source(dataset, split), range(total)[part])
