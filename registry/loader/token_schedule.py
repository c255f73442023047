"""Steps under a budget of tokens: windows of the sequence are sorted by length and cut into batches.

A state lists the rest of its window as ranges of each source's sorted draws. So it can be finished under any budget,
world size or weights, and without a source that has been removed.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from shardwright.registry.errors import UsageError
from shardwright.registry.loader.order import derive_key, permute
from shardwright.registry.loader.schedule import Draws, GlobalSequence, Rows
from shardwright.registry.loader.state import Spans, State
from shardwright.registry.records.columns import Array

_BATCHES_PER_WINDOW = 64  # Roughly. More would save a little padding, and make the state larger.
_SAMPLE = 256  # The examples whose mean length sets a window's size.
_MAX_WINDOW = 2**22


@dataclass(frozen=True)
class TokenSchedule:
    """Steps whose rows times their longest length is at most `batch_tokens`, over all ranks together."""

    sequence: GlobalSequence
    batch_tokens: int
    length_of: list[str]
    drop_remainder: bool

    def check_world_size(self, world_size: int) -> None:
        """Raise UsageError unless the budget has room for every rank."""
        if self.batch_tokens < world_size:
            raise UsageError(f"batch_tokens={self.batch_tokens} is the budget of all {world_size} ranks. Raise it.")

    def check_state(self, state: State) -> None:
        """Raise UsageError unless this schedule can go on from a loaded state."""
        if (state.pending or state.parked) and state.length_of != self.length_of:
            raise UsageError(f"The state's window is sorted by other features. Pass length_of={state.length_of}.")

    def iterate(self, state: State, rank: int, world_size: int) -> Iterator[tuple[Rows, State]]:
        """Yield a rank's rows of each step from `state` on, with the state after that step."""
        while state.pending or (state := self._open_window(state, world_size)).pending:
            window = {name: self._sort_window(state, name) for name in set().union(*state.pending)}
            batches = [
                Draws.join([window[name].take(slice(*span)) for name, span in sorted(spans.items())])
                for spans in state.pending
            ]
            sizes = [-(-len(batch.counts) // world_size) for batch in batches]
            for rows in self.sequence.select_rows(state, batches, sizes, rank):
                state = replace(state, step=state.step + 1, pending=state.pending[1:])
                yield rows, state

    def _open_window(self, state: State, world_size: int) -> State:
        """Draw the next window and plan its batches. At the end of the run there are none."""
        sequence, size = self.sequence, self._choose_window_size(state, world_size)
        if not size:
            return state
        draws = sequence.peek(state, size)
        lengths = self._measure(state, draws)
        order = np.argsort(lengths, kind="stable")
        bounds = _cut(lengths[order], self.batch_tokens, world_size)
        batches: list[Spans] = [{} for _ in bounds[1:]]
        state = sequence.advance(state, size, steps=0)
        sources = dict(state.sources)
        for number, name in enumerate(sequence.names):
            cuts = np.searchsorted(np.flatnonzero(draws.sources[order] == number), bounds).tolist()
            sources[name] = replace(sources[name], window=cuts[-1])
            for spans, (start, stop) in zip(batches, pairwise(cuts), strict=True):
                if start < stop:
                    spans[name] = (start, stop)
        if sequence.shuffle:
            key = derive_key(sequence.seed, state.position)
            batches = [batches[at] for at in permute(np.arange(len(batches)), len(batches), key)]
        return replace(state, sources=sources, pending=tuple(batches), length_of=self.length_of)

    def _choose_window_size(self, state: State, world_size: int) -> int:
        sample = self._measure(state, self.sequence.peek(state, _SAMPLE))
        rows = max(world_size, self.batch_tokens * _SAMPLE // max(_SAMPLE, int(sample.sum())))
        size = self.sequence.clip(state, min(rows * _BATCHES_PER_WINDOW, _MAX_WINDOW) // world_size * world_size)
        return size - size % world_size if self.drop_remainder else size

    def _sort_window(self, state: State, name: str) -> Draws:
        """Return a source's draws in the open window, shortest first."""
        source, number = state.sources[name], self.sequence.names.index(name)
        draws = Draws(np.full(source.window, number), np.arange(source.drawn - source.window, source.drawn))
        return draws.take(np.argsort(self._measure(state, draws), kind="stable"))

    def _measure(self, state: State, draws: Draws) -> Array:
        indices, lengths = self.sequence.find_examples(state, draws), np.empty_like(draws.counts)
        for number in set(draws.sources.tolist()):
            rows, view = draws.sources == number, self.sequence.views[number]
            lengths[rows] = view.lengths(indices[rows], self.length_of)
        return lengths


def _cut(lengths: Array, budget: int, world_size: int) -> list[int]:
    """Return the bounds of batches over ascending lengths. Each has a row per rank, and more if they fit."""
    bounds = [0]
    for start in range(world_size, len(lengths), world_size):
        stop = start + world_size
        if (stop - bounds[-1]) * max(1, lengths[min(stop, len(lengths)) - 1]) > budget:
            bounds.append(start)
    return [*bounds, len(lengths)]
