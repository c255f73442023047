"""Running a function over many tasks. Each task saves its result in the work folder, so it never runs again."""

from __future__ import annotations

import dataclasses
import logging
import os
import pickle
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager, suppress
from functools import lru_cache, partial
from typing import Any, NamedTuple, TypeVar

from shardwright.registry import storage
from shardwright.registry._util.hashes import json_sha256
from shardwright.registry._util.progress import progress
from shardwright.registry.build.execution.local import LocalRunner
from shardwright.registry.build.execution.remote import call_in_child, this_worker
from shardwright.registry.build.execution.runner import Runner
from shardwright.registry.build.execution.serialization import deserialize, serialize
from shardwright.registry.build.execution.spool import DamagedSpool, load_checked, save_checked
from shardwright.registry.build.execution.worker_state import WorkerDiffers
from shardwright.registry.build.job import Job
from shardwright.registry.build.plan import Plan
from shardwright.registry.build.settings import Settings
from shardwright.registry.errors import DownloadError, Error, UsageError, did_you_mean
from shardwright.registry.plugin_loader import installed_plugins

log = logging.getLogger("shardwright")

A = TypeVar("A")
R = TypeVar("R")
# Larger arguments go through the work folder, since a cluster takes little: Dataflow limits a job's graph to 20 MB.
_MAX_INLINE, _ARGUMENTS = 256, ".arguments"
_SHARE_FOLDER = "All workers must read and write data_dir: put it on a shared disk, at the same path, or in a bucket."


class Task(NamedTuple):
    """What a runner carries to a worker: plain data, which loads whatever code the worker has."""

    function: str  # The location of the serialised function, with the job.
    argument: bytes | range  # Pickled, or where that is in the file of arguments beside the function.
    result: str  # Where to save it.


def run_tasks(
    title: str,
    function: Callable[[Job, A], R],
    job: Job,
    arguments: Sequence[A],
    runner: Runner | None,
    size: int | None = None,
) -> list[R]:
    """Return `function(job, argument)` for each argument, running only the tasks that have no saved result.

    Arguments must serialise as JSON, as named tuples do; data that all tasks share goes in a `partial`'s keywords. With
    no runner, the tasks run in this process. `size` is the number of bytes to work through, if it is known.
    """
    title, folder = f"{job.plan.name}: {title}", storage.join(job.work_dir, "results")
    keys = task_keys(function, arguments)
    results = _load_results(folder, list(storage.listing(folder).keys() & keys))
    if pending := {key: argument for key, argument in zip(keys, arguments, strict=True) if key not in results}:
        with progress(title, len(keys) if len(keys) > 1 else None, "tasks") as advance:
            advance(len(keys) - len(pending))
            for _ in _run_pending(title, function, job, pending, runner, size):
                advance(1)
        results |= _load_results(folder, list(pending))
        if pending.keys() - results.keys():
            raise Error(f"{title}: a task left no result in {job.work_dir}. {_SHARE_FOLDER}")
    return [results[key] for key in keys]


def task_keys(function: Callable[[Job, A], object], arguments: Sequence[A]) -> list[str]:
    """Name each task after its function and argument."""
    shared = json_sha256([getattr(function, "func", function).__name__, getattr(function, "keywords", {})])
    return [json_sha256([shared, argument])[:32] for argument in arguments]


def forget(function: Callable[[Job, A], object], job: Job, arguments: Sequence[A]) -> None:
    """Delete the results of these tasks, so that they run again."""
    for key in task_keys(function, arguments):
        storage.delete(storage.join(job.work_dir, "results", key))


def count_finished(tasks: Sequence[Task]) -> int:
    """Count the tasks that have saved a result, for a runner whose engine reports nothing until all are done."""
    folder = tasks[0].result.removesuffix(storage.basename(tasks[0].result))
    return len(storage.listing(folder).keys() & {storage.basename(task.result) for task in tasks})


def clean_up(job: Job) -> int:
    """Delete what unfinished tasks left in the work folder, and return the number of finished ones."""
    storage.delete_folder(storage.join(job.work_dir, "functions"))
    saved = storage.listing(storage.join(job.work_dir, "results"))
    finished = {key for key in saved if not key.endswith(storage.INCOMPLETE)}
    job.spool.keep_only(finished)
    return len(finished)


@contextmanager
def open_runner(plan: Plan) -> Iterator[Runner]:
    """Start the runner that the settings name, test any remote workers, and close it afterwards."""
    with closing(_make_runner(plan.settings)) as runner:
        if not runner.is_local:
            _test_workers(plan, runner)
        try:
            yield runner
        finally:
            plan.code.ignore_changes_by_build()


def _make_runner(settings: Settings) -> Runner:
    if isinstance(settings.runner, Runner):
        return settings.runner
    factories: dict[str, Callable[[Settings], Runner]] = {"local": LocalRunner}
    factories |= {name: make for plugin in installed_plugins() for name, make in plugin.runners.items()}
    name = str(settings.runner)
    if name not in factories:
        raise UsageError(
            f"There is no runner {name!r}.{did_you_mean(name, factories)} The runners are {', '.join(factories)}."
        )
    if name == "local" and (settings.scheduler or settings.runner_args):
        raise UsageError("--scheduler and --runner-arg are for another runner. Name it, as in --runner dask.")
    return factories[name](settings)


def _test_workers(plan: Plan, runner: Runner) -> None:
    """Before hours of downloading, have each worker load the problem and save a result."""
    objects = [None if plan.in_order else plan.problem, *plan.features.values(), *plan.example_filters]
    try:
        serialized = serialize(partial(_do_nothing, objects), objects, plan.code, is_local=False)
    except (pickle.PicklingError, TypeError) as error:
        raise Error(f"{plan.name}: the problem cannot be sent to workers ({error}).") from error
    folder = plan.layout.work(f"trial-{os.urandom(4).hex()}")
    try:
        with progress(f"{plan.name}: testing the workers", runner.workers, "tasks") as advance:
            for _ in _submit(runner, folder, serialized, dict.fromkeys(map(str, range(runner.workers)))):
                advance(1)
        if len(storage.listing(storage.join(folder, "results"))) < runner.workers:
            raise Error(f"What the workers write to {plan.layout.data_dir} does not show here. {_SHARE_FOLDER}")
    finally:
        with suppress(OSError):
            storage.delete_folder(folder)


def _do_nothing(*arguments: object) -> None:
    pass


def _load_results(folder: str, keys: list[str]) -> dict[str, Any]:
    """A damaged result counts as none, so that its task runs again."""

    def load(key: str) -> dict[str, Any]:
        try:
            return {key: load_checked(storage.join(folder, key))}
        except DamagedSpool:
            return {}

    return {key: result for loaded in storage.for_each(folder, load, keys) for key, result in loaded.items()}


def _run_pending(
    title: str,
    function: Callable[[Job, A], object],
    job: Job,
    pending: Mapping[str, A],
    runner: Runner | None,
    size: int | None,
) -> Iterator[object]:
    """Yield once for each task that finishes."""
    call = partial(_call, function, job)
    is_private = job.work_dir.startswith("memory://")  # No other process can see it.
    if runner is not None and not (runner.is_local and is_private) and runner.is_worth_using(len(pending), size):
        try:
            objects = [job.problem, *job.features.values(), *job.vocabs, *job.plan.example_filters]
            serialized = serialize(call, objects, job.plan.code, runner.is_local)
        except (pickle.PicklingError, TypeError) as error:
            if not runner.is_local:
                raise Error(f"{title}: the problem cannot be sent to workers ({error}).") from error
            log.warning("%s: using one process, since the problem cannot be sent to workers (%s).", title, error)
        else:
            try:
                yield from _submit(runner, job.work_dir, serialized, pending)
                return
            except WorkerDiffers as error:
                if not runner.is_local:
                    raise
                log.warning("%s: using one process, since %s.", title, error)
            runner.close()
            finished = storage.listing(storage.join(job.work_dir, "results"))
            pending = {key: argument for key, argument in pending.items() if key not in finished}
    for key, argument in pending.items():
        save_checked(storage.join(job.work_dir, "results", key), call(key, argument))
        yield key


def _call(function: Callable[[Job, A], R], job: Job, key: str, argument: A) -> R:
    return function(dataclasses.replace(job, task=key), argument)


def _submit(runner: Runner, folder: str, serialized: bytes, arguments: Mapping[str, object]) -> Iterator[object]:
    storage.write(function := storage.join(folder, "functions", os.urandom(12).hex()), serialized, durable=False)
    tasks, large = [], bytearray()
    for key, one in arguments.items():
        pickled = pickle.dumps(one)
        argument: bytes | range = pickled
        if not runner.is_local and len(pickled) > _MAX_INLINE:
            argument = range(len(large), len(large) + len(pickled))
            large += pickled
        tasks.append(Task(function, argument, storage.join(folder, "results", key)))
    if large:
        storage.write(function + _ARGUMENTS, bytes(large), durable=False)
    try:
        yield from runner.map(run_task if runner.is_local else _run_remote_task, tasks)
    finally:
        with suppress(OSError):
            storage.delete(function)  # This tells the tasks that are still running to save nothing.
            if large:
                storage.delete(function + _ARGUMENTS)


def run_task(task: Task) -> None:
    """Run one task in a worker, and save its result."""
    try:
        function, argument = _load_function(task.function), task.argument
        if isinstance(argument, range):
            argument = storage.read(task.function + _ARGUMENTS, argument.start, argument.stop)
        result = function(storage.basename(task.result), pickle.loads(argument))
    finally:
        with suppress(AttributeError, OSError):  # Workers are killed at the end, which would lose buffered prints.
            sys.stdout.flush()
    # A cluster carries on with a task after its build was interrupted, and the next build may have deleted its files.
    if not storage.exists(task.function):
        raise Error("This build was stopped, or another one took over its folder. Run the same command again.")
    save_checked(task.result, result)


def _run_remote_task(task: Task) -> None:
    try:
        call_in_child(task.function, run_task, task)
    except DownloadError as error:
        raise DownloadError(f"{this_worker()} cannot get a source. {error}") from None
    except WorkerDiffers as error:
        raise Error(
            f"{this_worker()} would not run what the build hashed: {error}. Give all workers the same files, keep "
            "run-time values in the problem's options, and run the build again."
        ) from None


@lru_cache(maxsize=1)
def _load_function(location: str) -> Any:
    try:
        serialized = storage.read(location)
    except OSError as error:
        raise Error(f"{this_worker()} does not share the build's folder ({error}). {_SHARE_FOLDER}") from None
    return deserialize(serialized)
