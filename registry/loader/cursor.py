"""A loader's place in its run. It moves when the caller is given a batch, not when one is prefetched."""

from __future__ import annotations

import logging
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

from shardwright.registry.errors import UsageError
from shardwright.registry.loader.state import State

log = logging.getLogger("shardwright")
T = TypeVar("T")

_HISTORY = 1024  # Far more steps than any framework prefetches.


class Cursor:
    """The current state, and those of the last few steps."""

    def __init__(self, fresh: State) -> None:
        self.fresh = fresh
        self._loads = self._passes = 0
        self.load(fresh)

    @property
    def state(self) -> State:
        """The state after the last batch that the caller was given."""
        return self._history[-1]

    def load(self, state: State) -> None:
        """Move to a state. Iterations in progress cannot continue."""
        self.loaded, self._history, self._is_exhausted = state, deque([state], _HISTORY), False
        self._loads += 1

    def recall(self, step: int) -> State:
        """Return the state before one of the last steps."""
        history = self._history.copy()  # A framework's prefetching thread may be adding to it.
        if not history[0].step <= step <= history[-1].step:
            raise UsageError(f"The loader has the states of steps {history[0].step} to {history[-1].step}, not {step}.")
        return history[step - history[0].step]

    def follow(self, run: Callable[[State], Iterable[tuple[T, State]]], start: State | None = None) -> Iterator[T]:
        """Yield the batches of `run`, from `start` or else the current state, and move past each as it is given."""
        if start is None and self._is_exhausted:
            if self.fresh.settings["shuffle"] and self._passes == 1:
                log.warning(
                    "This loader has finished, and starts again in the same order. For a new order in each epoch, "
                    "pass epochs= and iterate once. For evaluation, pass shuffle=False."
                )
            self.load(self.fresh)
        start = start or self.state
        if start is not self.state:
            self._history = deque([start], _HISTORY)
        self._passes += 1
        loads, number, self._is_exhausted = self._loads, self._passes, False
        for batch, state in run(start):
            if number == self._passes:  # Of several iterations at once, the state follows the newest.
                self._history.append(state)
            yield batch
            if loads != self._loads:
                raise UsageError("The loader's state was replaced during this loop. Start a new loop to go on from it.")
        self._is_exhausted |= number == self._passes
