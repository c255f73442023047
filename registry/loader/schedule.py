"""The global sequence of examples, and its division into steps of a fixed size. Nothing here reads a record."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from shardwright.registry.errors import UsageError
from shardwright.registry.loader.mixture import Mixture
from shardwright.registry.loader.order import WindowedShuffle, derive_key, shuffle_fully
from shardwright.registry.loader.state import State
from shardwright.registry.records.columns import Array

_STEPS_AT_ONCE = 32


class Draws(NamedTuple):
    """Some positions of the global sequence: the source of each, and how many draws from that source came before."""

    sources: Array
    counts: Array

    def take(self, rows: Array | slice) -> Draws:
        """Return the draws at these rows."""
        return Draws(self.sources[rows], self.counts[rows])

    @staticmethod
    def join(parts: list[Draws]) -> Draws:
        """Concatenate draws."""
        return Draws(*map(np.concatenate, zip(*parts, strict=True)))


class Rows(NamedTuple):
    """One rank's part of a step: all that a worker needs to read it."""

    sources: Array
    indices: Array  # Of the examples, within their sources.
    counts: Array
    keys: list[int]  # For each source. With a row's count, it seeds the generator that `map` gets.
    valid: Array


class GlobalSequence:
    """The sequence of examples that all ranks share."""

    def __init__(self, mixture: Mixture, seed: int, shuffle: bool, window: int | None, epochs: int | None) -> None:
        self.names, self.views = mixture.names, list(mixture.sources.values())
        self.seed, self.shuffle = seed, shuffle
        in_use = [view for name, view in mixture.sources.items() if mixture.weights[name]]
        self.end = None if epochs is None else epochs * sum(map(len, in_use))
        self._interleaving = mixture._interleave()
        self._windowed = [WindowedShuffle(v.shard_spans(), window) if window and len(v) else None for v in self.views]

    def clip(self, state: State, size: int) -> int:
        """Return how many of the next `size` positions come before the end."""
        return size if self.end is None else max(0, min(size, self.end - state.position))

    def peek(self, state: State, size: int) -> Draws:
        """Return the next `size` draws."""
        sources, counts = self._interleaving.assign(state.position, size), np.empty(size, np.int64)
        for number, name in enumerate(self.names):
            rows = np.flatnonzero(sources == number)
            counts[rows] = state.sources[name].drawn + np.arange(len(rows))
        return Draws(sources, counts)

    def advance(self, state: State, size: int, steps: int) -> State:
        """Return the state `size` draws and `steps` steps later. It takes the same time for any distance."""
        before, after = self._interleaving.count(state.position), self._interleaving.count(state.position + size)
        sources = dict(state.sources)
        for number, count in after.items():
            source = sources[self.names[number]]
            sources[self.names[number]] = replace(source, drawn=source.drawn + count - before[number])
        return replace(state, sources=sources, position=state.position + size, step=state.step + steps)

    def find_examples(self, state: State, draws: Draws) -> Array:
        """Return the index of each draw's example within its source."""
        indices = np.empty_like(draws.counts)
        for number in set(draws.sources.tolist()):
            rows, size, key = draws.sources == number, len(self.views[number]), self._key(state, number)
            if not self.shuffle:
                indices[rows] = draws.counts[rows] % size
            elif windowed := self._windowed[number]:
                indices[rows] = windowed(draws.counts[rows], key)
            else:
                indices[rows] = shuffle_fully(draws.counts[rows], size, key)
        return indices

    def select_rows(self, state: State, batches: list[Draws], sizes: list[int], rank: int) -> Iterator[Rows]:
        """Yield a rank's rows of some global batches, given its size in each. Rows past a batch's end are filler.

        Shuffling costs about as much for a thousand rows as for one, so this takes several batches at once.
        """
        wanted = [np.arange(rank * size, (rank + 1) * size) for size in sizes]
        parts = [batch.take(rows % len(batch.counts)) for batch, rows in zip(batches, wanted, strict=True)]
        examples = np.split(self.find_examples(state, Draws.join(parts)), np.cumsum(sizes[:-1], dtype=np.int64))
        keys = [self._key(state, number) for number in range(len(self.names))]
        for batch, rows, part, indices in zip(batches, wanted, parts, examples, strict=True):
            yield Rows(part.sources, indices, part.counts, keys, valid=rows < len(batch.counts))

    def _key(self, state: State, number: int) -> int:
        return derive_key(self.seed, state.sources[self.names[number]].salt)


@dataclass(frozen=True)
class FixedSchedule:
    """Steps of `batch_size` consecutive positions."""

    sequence: GlobalSequence
    batch_size: int
    drop_remainder: bool

    def check_world_size(self, world_size: int) -> None:
        """Raise UsageError unless every rank can have the same number of rows."""
        if self.batch_size % world_size:
            raise UsageError(
                f"batch_size={self.batch_size} is the global batch, and {world_size} ranks cannot share it equally. "
                f"Use a multiple of the world size, such as {-(-self.batch_size // world_size) * world_size}."
            )

    def check_state(self, state: State) -> None:
        """Raise UsageError unless this schedule can go on from a loaded state."""
        if state.pending:
            raise UsageError(
                f"The state was saved with batch_tokens, {len(state.pending)} steps before the end of a window. "
                "Go on with batch_tokens, or load a state from the end of the window."
            )

    def count_steps(self, state: State) -> int | None:
        """Return the number of steps in the whole run, or None if it has no end."""
        if self.sequence.end is None:
            return None
        full, rest = divmod(max(0, self.sequence.end - state.position), self.batch_size)
        return state.step + full + (rest > 0 and not self.drop_remainder)

    def seek(self, state: State, step: int) -> State:
        """Return the state before a later step."""
        steps = step - state.step
        return self.sequence.advance(state, self.sequence.clip(state, steps * self.batch_size), steps)

    def iterate(self, state: State, rank: int, world_size: int) -> Iterator[tuple[Rows, State]]:
        """Yield a rank's rows of each step from `state` on, with the state after that step."""
        sequence, size, steps = self.sequence, self.batch_size, 1
        while (ahead := sequence.clip(state, steps * size)) >= (size if self.drop_remainder else 1):
            draws = sequence.peek(state, ahead - ahead % size if self.drop_remainder else ahead)
            batches = [draws.take(slice(first, first + size)) for first in range(0, len(draws.counts), size)]
            for rows in sequence.select_rows(state, batches, [size // world_size] * len(batches), rank):
                state = self.seek(state, state.step + 1)
                yield rows, state
            steps = min(2 * steps, _STEPS_AT_ONCE)  # It starts small for `loader[step]`, which takes only one.
