"""`--runner dask`: a build's tasks run on the workers of a Dask cluster."""

from __future__ import annotations

import logging
import pickle
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Any

from shardwright import registry
from shardwright.registry.plugin_api import require

if TYPE_CHECKING:
    from shardwright.registry.plugin_api import Settings

log = logging.getLogger("shardwright")


@registry.hookimpl
def register_runners(register: Callable[[str, Callable[..., Any]], object]) -> None:
    """Add the `dask` runner."""
    register("dask", DaskRunner)


class DaskRunner(registry.Runner):
    """Runs tasks on the cluster at `settings.scheduler`, which is an address or a Dask client."""

    def __init__(self, settings: Settings) -> None:
        self._distributed = require("distributed", "dask")
        if settings.runner_args:
            raise registry.UsageError("The dask runner takes no --runner-arg. Dask's own configuration applies.")
        self._owns_client = not isinstance(settings.scheduler, self._distributed.Client)
        self._client = self._connect(settings.scheduler) if self._owns_client else settings.scheduler
        self._futures: list[Any] = []
        threads = sum(self._client.nthreads().values())
        if not threads:
            log.info("The Dask cluster has no workers yet. Waiting for them.")
        self.workers = settings.workers or threads or 1

    def _connect(self, scheduler: Any) -> Any:
        import dask.config

        scheduler = scheduler or dask.config.get("scheduler-address", None)
        if not scheduler:
            raise registry.UsageError(
                "--runner dask needs --scheduler ADDRESS, such as tcp://10.0.0.1:8786; in Python, scheduler=client. "
                "To use only this machine's cores, omit --runner."
            )
        try:
            return self._distributed.Client(scheduler, set_as_default=False)
        except (ValueError, TypeError) as error:
            raise registry.UsageError(f"{scheduler!r} is not the address of a Dask scheduler: {error}") from error
        except OSError as error:
            raise registry.Error(
                f"Cannot reach a Dask scheduler at {scheduler}: {error}. Check the address, and that it is running."
            ) from error

    def map(self, function: Callable[[Any], None], tasks: Sequence[Any]) -> Iterator[object]:
        """Submit the tasks, and yield as each one finishes."""

        # Nested so that it is pickled by value: the scheduler unpickles it, and may not have Shardwright installed.
        def shardwright_task(call: bytes) -> None:
            function, task = pickle.loads(call)
            function(task)

        calls = [pickle.dumps((function, task)) for task in tasks]
        try:
            self._futures = self._client.map(shardwright_task, calls, pure=False)
            for future in self._distributed.as_completed(self._futures, loop=self._client.loop):
                yield future.result()
        except registry.Error:
            raise
        except ImportError as error:
            raise registry.Error(
                f"A Dask worker lacks Shardwright or has another version ({error}). Install this one on all workers."
            ) from error
        except self._distributed.KilledWorker as error:
            raise registry.Error(
                "Several Dask workers died on the same task, probably out of memory. Try fewer threads or a smaller "
                "--memory, and run the command again; it will resume."
            ) from error
        except self._connection_errors() as error:
            raise registry.Error(
                f"The Dask scheduler disconnected or cancelled the build ({error}). "
                "Run the command again; it will resume."
            ) from error

    def _connection_errors(self) -> tuple[type[BaseException], ...]:
        from concurrent.futures import CancelledError

        return CancelledError, self._distributed.comm.CommClosedError, self._distributed.client.ClosedClientError

    def close(self) -> None:
        """Close the client, or cancel the remaining tasks if it is the caller's."""
        if self._owns_client:
            self._client.close()
        elif self._client.status == "running":
            self._client.cancel(self._futures)
