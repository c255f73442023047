"""`--runner dask`: a build's tasks run on the workers of a Dask cluster."""

from __future__ import annotations

import logging
import pickle
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Any

from shardwright import registry
from shardwright.registry._util.lazy import require

if TYPE_CHECKING:
    from shardwright.registry.build.settings import Settings

log = logging.getLogger("shardwright")


@registry.hookimpl
def register_runners(register: Callable[[str, Callable[..., Any]], object]) -> None:
    register("dask", DaskRunner)


class DaskRunner(registry.Runner):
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
                "For this machine's cores alone, leave --runner out."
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
        # Nested, so that it travels by value: the scheduler opens what it passes on, and need not have Shardwright.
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
                f"A Dask worker lacks Shardwright, or has another version ({error}). Install this one on every worker."
            ) from error
        except self._distributed.KilledWorker as error:
            raise registry.Error(
                "Several Dask workers died over one task, as happens when memory runs out. The same command goes on "
                "from the finished parts; try fewer threads or a smaller --memory."
            ) from error
        except self._connection_errors() as error:
            raise registry.Error(
                f"The Dask scheduler went away or cancelled the build ({error}). "
                "The same command goes on from the finished parts."
            ) from error

    def _connection_errors(self) -> tuple[type[BaseException], ...]:
        from concurrent.futures import CancelledError

        return CancelledError, self._distributed.comm.CommClosedError, self._distributed.client.ClosedClientError

    def close(self) -> None:
        if self._owns_client:
            self._client.close()
        elif self._client.status == "running":
            self._client.cancel(self._futures)
