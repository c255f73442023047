"""Reading the rows of one step into a batch. This is the part of a loader that runs in worker processes."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, cast

import cloudpickle
import numpy as np

from shardwright.registry._util.units import MB
from shardwright.registry.dataset.view import SplitView
from shardwright.registry.errors import UsageError, short_repr
from shardwright.registry.features import Feature
from shardwright.registry.features.reading.decoder import Decoder
from shardwright.registry.loader.schedule import Rows
from shardwright.registry.records.columns import Array
from shardwright.registry.records.parse import BadRecord
from shardwright.registry.vocab import Encoder

Batch = dict[str, Any]


class ExampleMap:
    """A user's `map`, which is given a random generator if it asks for one."""

    def __init__(self, function: Callable[..., Any]) -> None:
        if not callable(function):
            raise UsageError(f"map must be a function of (example) or (example, rng), not {short_repr(function)}.")
        self._function = function
        # An optional second parameter is more likely a setting of the function's own, unless it is named rng.
        extras = list(inspect.signature(function).parameters.values())[1:]
        self._rng_name = next(
            (p.name for p in extras if p.name == "rng" or (p.default is p.empty and p.kind is p.POSITIONAL_OR_KEYWORD)),
            None,
        )

    def __reduce__(self) -> tuple[Any, ...]:
        # Spawned workers get this by pickle, which cannot send a lambda or a notebook's function.
        return _load_map, (cloudpickle.dumps(self._function),)

    def bind(self, rows: Rows) -> Callable[[dict[str, Any], int], Any]:
        """Return a function of an example and its row in this step."""

        def apply(example: dict[str, Any], row: int) -> Any:
            try:
                if self._rng_name is None:
                    return self._function(example)
                rng = np.random.default_rng([rows.keys[rows.sources[row]], int(rows.counts[row])])
                return self._function(example, **{self._rng_name: rng})
            except StopIteration as error:  # PyTorch's DataLoader would take it for the end of the data.
                raise RuntimeError("The map function raised StopIteration.") from error

        return apply


def _load_map(pickled: bytes) -> ExampleMap:
    return ExampleMap(cloudpickle.loads(pickled))


@dataclass(frozen=True)
class BatchReader:
    """Maps a step's rows to its batch. It has no position of its own, so any worker can read any step."""

    views: list[SplitView]
    decoding: dict[str, Any]  # The arguments of the Decoder.
    map: ExampleMap | None
    with_valid: bool
    with_source_ids: bool

    def __getstate__(self) -> dict[str, Any]:
        # Vocabularies are large and some cannot be pickled, so a spawned worker loads its own.
        return {name: value for name, value in vars(self).items() if name != "decoder"}

    @cached_property
    def decoder(self) -> Decoder:
        """The decoder for all sources, which have the same features."""
        # Once a block this large is freed, glibc reuses smaller ones instead of returning them to the system after
        # every batch. That nearly halves the time to parse lists of ids. This runs once in each process.
        np.empty(16 * MB, np.uint8)
        return Decoder(load_features(self.views[0]), **self.decoding)

    def read(self, rows: Rows) -> Batch:
        """Read, decode, map and pad these rows."""
        try:
            batch: Batch = self.decoder.batch(self._read_records(rows), self.map.bind(rows) if self.map else None)
        except BadRecord as error:
            raise self.views[rows.sources[error.row]].damaged(rows.indices[error.row], error.reason) from None
        if self.with_valid:
            _add(batch, "valid", rows.valid)
        if self.with_source_ids:
            _add(batch, "source_id", rows.sources)
        return batch

    def _read_records(self, rows: Rows) -> list[bytes]:
        if len(self.views) == 1:
            return self.views[0].records(rows.indices)
        records: dict[int, bytes] = {}
        for number in set(rows.sources.tolist()):
            at = np.flatnonzero(rows.sources == number)
            records.update(zip(at.tolist(), self.views[number].records(rows.indices[at]), strict=True))
        return [records[row] for row in range(len(records))]


def load_features(view: SplitView) -> dict[str, Feature]:
    """Return a view's features, ready to batch.

    Plain token ids need their vocabulary only for its padding id, and packed rows not even for that. Loading a large
    tokenizer takes as long as reading 30 million ids, so it waits until it is used.
    """
    dataset = view.dataset

    def load(name: str, feature: Feature) -> Feature:
        if not feature.stores_token_ids:
            return view.features[name] if feature.used_vocabs() else feature
        return feature.attach_encoders(lambda _: cast("Encoder", _LazyEncoder(partial(dataset.vocab, name))))

    return {name: load(name, feature) for name, feature in dataset.features.items()}


class _LazyEncoder:
    def __init__(self, load: Callable[[], Encoder]) -> None:
        self._load = load

    def __getattr__(self, name: str) -> Any:
        return getattr(self._load(), name)


def _add(batch: Batch, name: str, values: Array) -> None:
    if not isinstance(batch, dict):
        raise UsageError(f"The loader adds {name!r} to each batch, so the map function must return a dict.")
    if name in batch:
        raise UsageError(
            f"The loader adds {name!r} to each batch, but the examples have a value of that name. "
            "Rename it with map=, or leave it out with fields=."
        )
    batch[name] = values
