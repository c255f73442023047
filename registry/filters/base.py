"""The base class of filters."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from shardwright.registry.dataset.dataset import Dataset
from shardwright.registry.features import Batch
from shardwright.registry.records.columns import Array
from shardwright.registry.sources import Files, Source


class Filter:
    """Drops examples from a build. It sees their values as the generator yielded them.

    A subclass defines either `keep`, which judges each example alone, or `sign`, which finds examples that match one
    another anywhere in the build. Neither may depend on how the examples are divided into batches.
    """

    feature: str | None = None  # The value that it looks at, which need not be stored.
    needs_text: bool = False  # Whether to refuse a `feature` that holds no text.
    train_only: bool = False  # Whether to leave the other splits alone.
    bands: int = 1  # How many keys `sign` gives each example.

    @property
    def reason(self) -> str:
        """The words under which the manifest counts what is dropped."""
        return type(self).__name__

    @property
    def sources(self) -> Mapping[str, Source]:
        """The files and datasets that `prepare` gets, under the same names. A change to one makes the build stale."""
        return {}

    def prepare(self, inputs: Mapping[str, Files | Dataset]) -> Filter:
        """Return the filter that workers get. This runs once, before any example is generated."""
        return self

    def keep(self, batch: Batch) -> Sequence[bool] | Array:
        """Return whether each example stays."""
        raise NotImplementedError

    def explain(self, dropped: Batch) -> Sequence[str | None]:
        """Return what each example that `keep` dropped has matched, for the build's list of them."""
        return [None] * len(dropped)

    def sign(self, batch: Batch) -> tuple[Array, Array]:
        """Return two arrays with a row for each example: its `bands` keys, as uint64, and its signature.

        An example is compared with the first that shares each of its keys. The key 0 matches nothing.
        """
        raise NotImplementedError

    def confirm(self, signatures: Array, others: Array) -> Array:
        """Return whether each pair of signatures is a match. By default they must be equal."""
        matches: Array = (signatures == others).reshape(len(signatures), -1).all(axis=1)
        return matches
