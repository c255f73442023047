"""The runner that uses this machine's cores, and reading many files with it."""

from __future__ import annotations

import gc
import os
import signal
import sys
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from functools import cache, partial
from importlib import import_module
from typing import Any, TypeVar

from shardwright.registry import storage
from shardwright.registry._util import progress
from shardwright.registry._util.lazy import np, pc
from shardwright.registry._util.units import MB
from shardwright.registry.build.execution.runner import Runner
from shardwright.registry.build.settings import Settings
from shardwright.registry.errors import Error


class LocalRunner(Runner):
    """Fresh processes from loky, which need no `__main__` guard and are safe beside TensorFlow."""

    is_local = True

    def __init__(self, settings: Settings) -> None:
        self.workers = settings.worker_count()
        self._pool: Any = None
        self._inherited: object = None  # What the workers took from this process, until they get their first task.
        _reuse_freed_memory()

    def warm_up(self) -> None:
        """Start the workers and have them import what tasks need, while this process has other work."""
        if self._pool is None and self.workers > 1:
            self._pool, self._inherited = start_pool(self.workers), _inherited_by_workers()
            for _ in range(self.workers):
                self._pool.submit(_import_libraries)

    def is_worth_using(self, tasks: int, size: int | None) -> bool:
        """Whether the work outweighs starting the processes, which takes about as long as a few megabytes do."""
        is_in_use = self._pool is not None and self._inherited is None
        return is_in_use or (min(self.workers, tasks) > 1 and (size is None or size > 4 * MB))

    def map(self, function: Callable[[Any], Any], tasks: Sequence[Any]) -> Iterator[Any]:
        """Yield the result of each task as it finishes."""
        import loky

        if self._inherited not in (None, _inherited_by_workers()):
            self.close()
        self._pool, self._inherited = self._pool or start_pool(self.workers), None
        try:
            for future in loky.as_completed([self._pool.submit(function, task) for task in tasks]):
                yield future.result()
        except loky.BrokenProcessPool as error:
            raise Error(
                "A worker died, as happens when memory runs out or native code crashes. The same command will "
                "resume from the finished parts; if it fails again, try fewer --workers or a smaller --memory."
            ) from error

    def close(self) -> None:
        """Kill the workers."""
        if self._pool is not None:
            self._pool.shutdown(kill_workers=True)
            self._pool = None


def start_pool(workers: int, idle_seconds: float | None = None) -> Any:
    """Start a loky executor whose processes use one core each, and end with this one."""
    import loky

    names = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "RAYON_NUM_THREADS")
    threads = {name: os.environ.get(name, "1") for name in names}
    return loky.ProcessPoolExecutor(
        workers, timeout=idle_seconds, initializer=_start_worker, initargs=(os.getpid(),), env=threads
    )


@cache
def _reuse_freed_memory() -> None:
    """Keep glibc from giving back the arrays of each batch, whose pages the next batch would fault in again.

    It keeps up to twice the largest block that was ever freed. This one is never touched, so it costs nothing.
    """
    bytes(24 * MB)


def _inherited_by_workers() -> object:
    return dict(os.environ), list(sys.path), os.getcwd()


def _import_libraries() -> None:
    import_module("shardwright.registry.build.pipeline")
    pc.sum(np.random.default_rng(0).random(1).tolist())  # Arrow's first conversion imports pandas, if it is installed.
    gc.freeze()


def _start_worker(parent: int) -> None:
    _reuse_freed_memory()
    progress.enabled = False
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # The parent handles Ctrl-C, and stops its workers.
    threading.Thread(target=_exit_with, args=(parent,), daemon=True).start()


def _exit_with(parent: int) -> None:
    """A parent that is killed cannot stop its workers, so they watch it."""
    import psutil

    try:
        process = psutil.Process(parent)
        while process.is_running() and process.status() != psutil.STATUS_ZOMBIE:
            time.sleep(0.1)
    finally:
        os._exit(1)


T = TypeVar("T")


def map_files(runner: LocalRunner, title: str, function: Callable[[str], T], locations: list[str]) -> list[T]:
    """Return `function(location)` for each file, in order, using several cores where that pays."""
    sizes = storage.sizes(locations)
    total, results = sum(sizes.values()), {}
    # Reading a byte is many times cheaper than building it, which is what the runner expects.
    mapper: Any = runner.map if runner.is_worth_using(len(locations), total // 32) else map
    with progress.progress(title, total, "bytes") as advance:
        for location, result in mapper(partial(_with_location, function), locations):
            results[location] = result
            advance(sizes[location])
    return [results[location] for location in locations]


def _with_location(function: Callable[[str], T], location: str) -> tuple[str, T]:
    return location, function(location)
