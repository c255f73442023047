"""On a cluster's worker, tasks run in child processes that serve one stage each.

A worker of Dask or Beam runs several tasks in threads, which would share one core and one state of `random`. It also
outlives a build, and would go on using a module that the user has edited since.
"""

from __future__ import annotations

import os
import pickle
import queue
import signal
import subprocess
import sys
import threading
import traceback
from collections.abc import Callable
from contextlib import suppress
from typing import Any, BinaryIO

from shardwright.registry._util import progress
from shardwright.registry.build.execution.environment import this_worker
from shardwright.registry.build.execution.local import one_thread
from shardwright.registry.errors import Error

_IDLE_SECONDS = 10
_START = f"import sys; sys.path[:] = sys.argv[1:]; import {__name__} as module; module.serve()"
_lock = threading.Lock()
_idle: list[_Child] = []


def call_in_child(stage: str, function: Callable[[Any], None], argument: Any) -> None:
    """Call `function(argument)` in a process that has served no other stage, and raise what it raises."""
    for _ in range(2):  # When a whole machine is being shut down, the child may be the first to go.
        child = _take(stage)
        try:
            error = child.call(function, argument)
        except (EOFError, OSError):
            code = child.stop()
            continue
        _put_back(child)
        if error is not None:
            raise error
        return
    raise Error(
        f"{this_worker()} lost a task's process twice (exit code {code}), as happens when memory runs out or native "
        "code crashes. The same command goes on from the finished parts; try fewer threads or a smaller --memory."
    )


class _Child:
    def __init__(self, stage: str) -> None:
        self.stage = stage
        self.timer: threading.Timer | None = None
        self._process: Any = subprocess.Popen(
            [sys.executable, "-c", _START, *sys.path],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=os.environ | one_thread(),
        )

    def call(self, function: Callable[[Any], None], argument: Any) -> Any:
        _send(self._process.stdin, (function, argument))
        return pickle.load(self._process.stdout)

    def stop(self) -> int:
        with suppress(OSError):
            self._process.stdin.close()
        self._process.stdout.close()
        return int(self._process.wait())


def _take(stage: str) -> _Child:
    with _lock:
        child = next((child for child in _idle if child.stage == stage), _idle[0] if _idle else None)
        if child and child.timer:
            _idle.remove(child)
            child.timer.cancel()
    if child and child.stage == stage:
        return child
    if child:  # So that there are never more processes than threads.
        child.stop()
    return _Child(stage)


def _put_back(child: _Child) -> None:
    with _lock:
        _idle.append(child)
        child.timer = threading.Timer(_IDLE_SECONDS, _retire, [child])
        child.timer.daemon = True
        child.timer.start()


def _retire(child: _Child) -> None:
    with _lock:
        if child not in _idle:
            return
        _idle.remove(child)
    child.stop()


def serve() -> None:
    """The child's loop. It moves the pipes aside, so that a generator may print."""
    requests, replies = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    progress.enabled = False
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    calls: queue.SimpleQueue[Any] = queue.SimpleQueue()
    threading.Thread(target=_listen, args=(requests, calls), daemon=True).start()
    while True:
        function, argument = calls.get()
        try:
            function(argument)
        except Exception as error:
            _send(replies, _portable(error))
        else:
            _send(replies, None)


def _listen(requests: BinaryIO, calls: queue.SimpleQueue[Any]) -> None:
    """In a thread, so that the child ends with its worker even in the middle of a task."""
    try:
        while True:
            calls.put(pickle.load(requests))
    finally:
        os._exit(0)


def _portable(error: Exception) -> Exception:
    if isinstance(error, Error | OSError):
        with suppress(Exception):
            pickle.loads(pickle.dumps(error))
            return error
    return RuntimeError(f"{this_worker()} failed:\n{traceback.format_exc()}")


def _send(pipe: BinaryIO, value: object) -> None:
    pipe.write(pickle.dumps(value))
    pipe.flush()
