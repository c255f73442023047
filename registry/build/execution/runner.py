"""Runners map a function over tasks. The local one uses processes; plugins add others."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from typing import Any


class Runner(ABC):
    """Runs a build's tasks, on this machine or on a cluster. A subclass sets `workers` and implements `map`."""

    is_local = False  # Whether the calling process can stand in for it.
    workers: int  # About how many tasks it runs at once.

    @abstractmethod
    def map(self, function: Callable[[Any], None], tasks: Sequence[Any]) -> Iterator[object]:
        """Call `function` on each task, at least once and in any order, and yield once for each that has finished."""

    def is_worth_using(self, tasks: int, size: int | None) -> bool:
        """Whether a stage of so many tasks and bytes should use this runner, rather than the calling process."""
        return True

    def close(self) -> None:  # noqa: B027
        """Stop whatever is still running. Called when a build ends, however it ends."""
