"""A loader's batches as PyTorch tensors.

The main process plans the steps and counts them. Workers only read the rows that they are sent, so their number
changes neither the batches nor the state.
"""

from __future__ import annotations

import importlib
from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from shardwright.registry.errors import Error, UsageError
from shardwright.registry.loader.batching import Batch, BatchReader
from shardwright.registry.loader.run import Run
from shardwright.registry.loader.schedule import Rows
from shardwright.registry.loader.state import State

if TYPE_CHECKING:
    from shardwright.registry.loader.loader import Loader

_OUR_OPTIONS = {"dataset", "batch_size", "shuffle", "sampler", "batch_sampler", "drop_last", "collate_fn", "in_order"}


class TorchLoader:
    """An iterable of batches of tensors. See `Loader.torch`."""

    def __init__(self, loader: Loader, run: Run, num_workers: int, options: Mapping[str, Any]) -> None:
        if taken := sorted(_OUR_OPTIONS & options.keys()):
            raise UsageError(f"The Loader orders and batches the examples, so torch() takes no {', '.join(taken)}.")
        torch = _import_torch()
        run.schedule.check_world_size((run.share or _find_distributed_share())[1])
        self._loader, self._run = loader, run
        self._sampler, self._is_running = _Sampler(), False
        # By default a DataLoader draws from the global generator, which would change dropout after resuming.
        self._generator = torch.Generator()
        self._options = {"generator": self._generator, "num_workers": num_workers, **options}
        self._data_loader = self._make_data_loader(self._sampler)

    def __iter__(self) -> Iterator[Batch]:
        return self._run.cursor.follow(self._read_from)

    def __len__(self) -> int:
        return len(self._loader)

    def __bool__(self) -> bool:
        return True

    def state_dict(self, step: int | None = None) -> dict[str, Any]:
        """Return the loader's state. Batches that workers have read ahead do not count."""
        return self._loader.state_dict(step)

    def load_state_dict(self, state: Mapping[str, Any], restart: Sequence[str] = ()) -> None:
        """Load a state into the loader."""
        self._loader.load_state_dict(state, restart)

    def _make_data_loader(self, sampler: _Sampler) -> Any:
        dataset = _Steps(self._run.reader)
        return _import_torch().utils.data.DataLoader(
            dataset, batch_size=None, sampler=sampler, collate_fn=_to_tensors, **self._options
        )

    def _read_from(self, start: State) -> Iterator[tuple[Batch, State]]:
        if self._is_running:  # An earlier iteration is still open, and persistent workers serve only one.
            self._sampler = _Sampler()
            self._data_loader = self._make_data_loader(self._sampler)
        sampler, self._is_running = self._sampler, True
        share = self._run.share or _find_distributed_share()
        sampler.steps, sampler.states = self._run.plan_from(start, share), deque()
        # It seeds the workers' global generators. Left alone, they would draw alike on every rank and in every restart.
        seeds = np.random.SeedSequence([start.settings["seed"], share[0], start.step])
        self._generator.manual_seed(int(seeds.generate_state(1)[0]))
        try:
            for batch in self._data_loader:
                if isinstance(batch, Error):
                    raise batch
                yield batch, sampler.states.popleft()
        finally:
            self._is_running &= sampler is not self._sampler


class _Sampler:
    """Hands each step's rows to the DataLoader, and queues the state after it until its batch arrives."""

    steps: Iterator[tuple[Rows, State]]
    states: deque[State]

    def __iter__(self) -> Iterator[Rows]:
        for rows, state in self.steps:
            self.states.append(state)
            yield rows


class _Steps:
    """The DataLoader's dataset, whose keys are the rows of a step."""

    def __init__(self, reader: BatchReader) -> None:
        self._reader = reader

    def __getitem__(self, rows: Rows) -> Batch | Error:
        try:
            return self._reader.read(rows)
        except Error as error:
            return error  # Raised in a worker, it would lose its class and attributes on the way.


def _find_distributed_share() -> tuple[int, int]:
    distributed = _import_torch().distributed
    if distributed.is_available() and distributed.is_initialized():
        return distributed.get_rank(), distributed.get_world_size()
    return 0, 1


def _to_tensors(value: Any) -> Any:
    """Convert arrays of numbers to tensors, and those of strings or other objects to lists."""
    if isinstance(value, dict):
        return {name: _to_tensors(part) for name, part in value.items()}
    if isinstance(value, tuple):
        return getattr(value, "_make", tuple)(map(_to_tensors, value))
    if isinstance(value, list):
        return [_to_tensors(part) for part in value]
    if not isinstance(value, np.ndarray):
        return value
    if value.dtype.kind not in "biufc":
        return _to_tensors(value.tolist())
    return _import_torch().from_numpy(np.require(value, requirements=["C", "W"]))


def _import_torch() -> Any:
    try:
        return importlib.import_module("torch")
    except ImportError as error:
        raise Error(f"loader.torch() needs PyTorch ({error}). Install it with: pip install torch") from error
