"""Running a function over a stage's tasks. Each leaves a receipt in the staging, so none is ever done again."""

from __future__ import annotations

import dataclasses
import json
import logging
import os
import pickle
import re
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache, partial
from typing import Any

from shardwright.registry import storage
from shardwright.registry._util.hashes import json_sha256
from shardwright.registry._util.progress import progress
from shardwright.registry.build.execution.environment import this_worker
from shardwright.registry.build.execution.job_array import array_progress
from shardwright.registry.build.execution.runner import Runner
from shardwright.registry.build.execution.serialization import receive, ship
from shardwright.registry.build.job import Job
from shardwright.registry.errors import DownloadError, Error

log = logging.getLogger("shardwright")
Arguments = Mapping[str, Any]
SHARE_FOLDER = "All workers must read and write data_dir: put it on a shared disk, at the same path, or in a bucket."


@dataclass(frozen=True)
class Task:
    """Plain data, which any runner can carry."""

    work: str  # Where the stage's function is, pickled with what all its tasks share.
    arguments: Arguments
    receipt: str


def run_task(task: Task) -> None:
    try:
        result = _load_work(task.work)(**task.arguments)
    finally:
        with suppress(AttributeError, OSError):  # Workers are stopped without ceremony, which would lose any prints.
            sys.stdout.flush()
    # A cluster goes on with a task after its build was interrupted, and the next build may have swept its files away.
    if not storage.exists(task.work):
        raise Error("This build was stopped, or another one took its folder over. Run the same command again.")
    _write_receipt(task.receipt, result)


def run_task_elsewhere(task: Task) -> None:
    """What a runner that is not local is given to call."""
    from shardwright.registry.build.execution.isolation import call_in_child

    try:
        call_in_child(task.work, run_task, task)
    except DownloadError as error:
        raise DownloadError(f"{this_worker()} cannot get a source. {error}") from None


@lru_cache(maxsize=1)
def _load_work(location: str) -> Any:
    try:
        shipped = storage.read(location)
    except OSError as error:
        raise Error(f"{this_worker()} does not share the build's folder ({error}). {SHARE_FOLDER}") from None
    return receive(shipped)


def start_tasks(runner: Runner, folder: str, shipped: bytes, due: Mapping[str, Arguments]) -> Iterator[object]:
    """`due` gives each task's arguments by its receipt."""
    storage.write(work := storage.join(folder, "work", os.urandom(12).hex()), shipped, durable=False)
    tasks = [Task(work, arguments, receipt) for receipt, arguments in due.items()]
    try:
        yield from runner.map(run_task if runner.is_local else run_task_elsewhere, tasks)
    finally:
        with suppress(OSError):
            storage.delete(work)  # Which tells the tasks that still run to stop.


def count_finished(tasks: Sequence[Task]) -> int:
    """For a runner whose engine tells nothing until all tasks are done."""
    folder = tasks[0].receipt.removesuffix(storage.basename(tasks[0].receipt))
    return len(storage.listing(folder).keys() & {storage.basename(task.receipt) for task in tasks})


class Stage:
    """One function, called as `function(job, **shared, **arguments)`. Arguments and results are JSON values."""

    def __init__(self, title: str, function: Callable[..., Any], job: Job, **shared: Any) -> None:
        self.title, self.job = f"{job.layout.name}: {title}", job
        self._work = partial(function, job, **shared)
        self._key = json_sha256([function.__name__, shared])

    def receipt(self, arguments: Arguments) -> str:
        return storage.join(self.job.staging, "receipts", json_sha256([self._key, arguments])[:32])

    def run(self, runner: Runner | None, each: Sequence[Arguments], size: int | None = None) -> list[Any]:
        """The tasks' results, in order. With no runner they run here. `size` is the bytes to work through, if known."""
        receipts = [self.receipt(arguments) for arguments in each]
        present = storage.listing(storage.join(self.job.staging, "receipts"))
        results = self._read([receipt for receipt in receipts if storage.basename(receipt) in present])
        due = {receipt: arguments for receipt, arguments in zip(receipts, each, strict=True) if receipt not in results}
        if due:
            with progress(self.title, len(each) if len(each) > 1 else None, "tasks") as advance:
                advance(len(each) - len(due))
                for _ in self._start(runner, due, size):
                    advance(1)
            results |= self._read(list(due))
        if due.keys() - results.keys():
            raise Error(f"{self.title}: a task left no result in {self.job.staging}. {SHARE_FOLDER}")
        return [results[receipt] for receipt in receipts]

    def _read(self, receipts: list[str]) -> dict[str, Any]:
        results = zip(receipts, storage.for_each(self.job.staging, _read_receipt, receipts), strict=True)
        return {receipt: result for receipt, result in results if result is not None}

    def _start(self, runner: Runner | None, due: Mapping[str, Arguments], size: int | None) -> Iterator[object]:
        job = self.job
        is_private = job.staging.startswith("memory://")  # No other process sees it.
        if runner is not None and not (runner.is_local and is_private) and runner.is_worth_using(len(due), size):
            try:
                shipped = ship(self._work, [job.problem, *job.features.values(), *job.vocabs], runner.is_local)
            except (pickle.PicklingError, TypeError) as error:
                if not runner.is_local:
                    raise Error(f"{self.title}: the problem cannot be sent to workers ({error}).") from error
                log.warning(
                    "%s: using one process, since the problem cannot be sent to workers (%s).", self.title, error
                )
            else:
                yield from start_tasks(runner, job.staging, shipped, due)
                return
        for receipt, arguments in due.items():
            _write_receipt(receipt, self._work(**arguments))
            yield receipt


def without_problem(job: Job) -> Job:
    return dataclasses.replace(job, problem=None)


def _write_receipt(location: str, result: Any) -> None:
    storage.write(location, json.dumps(result).encode(), durable=False)


def _read_receipt(location: str) -> Any:
    try:
        return json.loads(storage.read(location))
    except (FileNotFoundError, ValueError):
        return None


def sweep(job: Job) -> int:
    """Delete what unfinished tasks left in the spool, and give the number of finished ones."""
    folder = storage.join(job.staging, "receipts")
    # The tasks of a job array hold no lock, so some may be running now, and nothing of theirs may go.
    if array := array_progress(job.layout):
        log.info("The job array of %s: %s.", job.layout.name, array)
        return array.parts - len(array.missing_parts)
    storage.delete_folder(storage.join(job.staging, "work"))
    receipts = [storage.join(folder, name) for name in storage.listing(folder) if not name.endswith(storage.INCOMPLETE)]
    contents = storage.for_each(folder, storage.read, receipts)
    named = {word for content in contents for word in re.findall(rb"\w+", content)}
    unnamed = [job.spool.path(file) for file in storage.listing(job.spool.folder) if file.encode() not in named]
    list(storage.for_each(folder, storage.delete, unnamed))
    return len(receipts)
