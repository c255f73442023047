"""The parts of a loader that its NumPy, PyTorch and tf.data iterations share."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

from shardwright.registry.loader.batching import Batch, BatchReader
from shardwright.registry.loader.cursor import Cursor
from shardwright.registry.loader.schedule import FixedSchedule, Rows
from shardwright.registry.loader.state import State
from shardwright.registry.loader.token_schedule import TokenSchedule


@dataclass(frozen=True)
class Run:
    """A schedule of steps, the reader of their rows, and the place that the caller has reached."""

    schedule: FixedSchedule | TokenSchedule
    reader: BatchReader
    cursor: Cursor
    share: tuple[int, int] | None  # The rank and world size, if they were given.

    def plan_from(self, start: State, default_share: tuple[int, int] = (0, 1)) -> Iterator[tuple[Rows, State]]:
        """Yield this rank's rows of each step from `start` on, with the state after that step."""
        rank, world_size = self.share or default_share
        self.schedule.check_world_size(world_size)
        return self.schedule.iterate(start, rank, world_size)

    def read_from(self, start: State) -> Iterator[tuple[Batch, State]]:
        """Yield this rank's batch of each step from `start` on, with the state after that step."""
        return ((self.reader.read(rows), state) for rows, state in self.plan_from(start))
