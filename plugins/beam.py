"""`--runner beam`: each stage of a build is an Apache Beam pipeline. `--runner-arg` gives the pipeline options."""

from __future__ import annotations

import io
import json
import os
import pickle
import re
import threading
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import redirect_stderr, suppress
from typing import TYPE_CHECKING, Any

from shardwright import registry
from shardwright.registry import plugin_api

if TYPE_CHECKING:
    from shardwright.registry.plugin_api import Settings

_POLL_SECONDS = 2
_OUR_ERROR = re.compile(r'Shardwright (\w+): ("(?:[^"\\]|\\.)*")')
_ERRORS = (registry.CodeError, registry.DataError, registry.DownloadError, registry.UsageError)
_failures: dict[str, list[Exception]] = {}  # By pipeline, for those that this process started.


@registry.hookimpl
def register_runners(register: Callable[[str, Callable[..., Any]], object]) -> None:
    """Add the `beam` runner."""
    register("beam", BeamRunner)


class BeamRunner(registry.Runner):
    """Runs tasks as a Beam pipeline, configured by `settings.runner_args`."""

    def __init__(self, settings: Settings) -> None:
        self._beam = plugin_api.require("apache_beam", "beam")
        if settings.scheduler:
            raise registry.UsageError(
                "Beam takes its cluster from pipeline options: use --runner-arg, not --scheduler."
            )
        self.workers = settings.worker_count()
        self._flags = [settings.runner_args] if isinstance(settings.runner_args, str) else list(settings.runner_args)
        self._running: Any = None
        try:
            with redirect_stderr(stderr := io.StringIO()):  # argparse prints 200 lines of usage before its reason.
                given = self._options().get_all_options(drop_default=True)
            if "runner" not in given:  # Beam's own default would download another program.
                # Threads suffice, since each hands its tasks to a process.
                local = ["--direct_running_mode=multi_threading", f"--direct_num_workers={self.workers}"]
                self._flags = ["--runner=FnApiRunner", *local, *self._flags]
            self._beam.Pipeline(options=self._options())
        except (ValueError, ImportError, SystemExit) as error:
            reason = stderr.getvalue().rpartition("error: ")[2].strip() if isinstance(error, SystemExit) else error
            raise registry.UsageError(f"Beam rejected the pipeline options: {reason}") from error

    def _options(self) -> Any:
        return self._beam.options.pipeline_options.PipelineOptions(self._flags)

    def map(self, function: Callable[[Any], None], tasks: Sequence[Any]) -> Iterator[object]:
        """Run one pipeline over the tasks, and yield as each one finishes."""
        failures = _failures.setdefault(name := os.urandom(8).hex(), [])
        # The job's graph holds this, and Dataflow limits that to 20 MB. Tasks are mostly the same paths.
        calls = zlib.compress(pickle.dumps([pickle.dumps((function, task)) for task in tasks]))
        # In a thread, since Beam's local runners return only when all is done. Progress comes from task results.
        thread = threading.Thread(target=self._run, args=(name, calls), daemon=True)
        thread.start()
        done, is_running = 0, True
        while is_running and not failures:
            thread.join(_POLL_SECONDS)
            is_running = thread.is_alive()
            finished = plugin_api.count_finished(tasks)
            yield from range(done, finished)
            done = finished
        if failures:
            raise failures[0]

    def _run(self, name: str, calls: bytes) -> None:
        beam = self._beam
        try:
            pipeline = beam.Pipeline(options=self._options())
            spread = pipeline | beam.Create([calls]) | beam.FlatMap(_unpack) | beam.Reshuffle()
            spread | "shardwright" >> beam.Map(_run_task, name)
            self._running = pipeline.run()
            if (state := self._running.wait_until_finish()) not in ("DONE", None):
                raise RuntimeError(f"it ended in the state {state}")
        except (Exception, SystemExit) as error:
            _failures[name].append(_to_error(error))
        finally:
            self._running = None
            del _failures[name]

    def close(self) -> None:
        """Cancel the pipeline if it is still running."""
        if self._running is not None:
            with suppress(Exception):  # Not every runner supports cancelling.
                self._running.cancel()


def _unpack(calls: bytes) -> Iterator[bytes]:
    yield from pickle.loads(zlib.decompress(calls))


def _run_task(call: bytes, pipeline: str) -> None:
    if failures := _failures.get(pipeline):
        return
    function, task = pickle.loads(call)
    try:
        function(task)
    except (registry.Error, OSError) as error:
        if failures is not None:  # Beam runs in the caller's process, and would print a traceback of its own.
            failures.append(error)
            return
        # Other runners return only the text of an exception.
        kind = next((kind for kind in _ERRORS if isinstance(error, kind)), registry.Error)
        raise RuntimeError(f"Shardwright {kind.__name__}: {json.dumps(str(error))}") from None


def _to_error(failure: BaseException) -> registry.Error:
    text = str(failure)
    if found := _OUR_ERROR.search(text):
        with suppress(ValueError):
            return next((kind for kind in _ERRORS if kind.__name__ == found[1]), registry.Error)(json.loads(found[2]))
    if "No module named 'shardwright" in text:
        return registry.Error("A Beam worker lacks Shardwright. Add it to the workers' image or requirements file.")
    return registry.Error(f"The Beam pipeline failed: {text.strip()}\nRun the command again; it will resume.")
