"""The runner that a build's settings name, and a trial of its workers."""

from __future__ import annotations

import os
import pickle
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from functools import partial

from shardwright.registry import storage
from shardwright.registry._util.progress import progress
from shardwright.registry.build.execution.local import LocalRunner
from shardwright.registry.build.execution.runner import Runner
from shardwright.registry.build.execution.serialization import ship
from shardwright.registry.build.execution.tasks import SHARE_FOLDER, start_tasks
from shardwright.registry.build.plan import Plan
from shardwright.registry.build.settings import Settings
from shardwright.registry.errors import Error, UsageError, did_you_mean
from shardwright.registry.plugin_loader import installed_plugins


@contextmanager
def open_runner(plan: Plan) -> Iterator[Runner]:
    with closing(make_runner(plan.settings)) as runner:
        if not runner.is_local:
            _try_workers(plan, runner)
        yield runner


def make_runner(settings: Settings) -> Runner:
    if isinstance(settings.runner, Runner):
        return settings.runner
    makers: dict[str, Callable[[Settings], Runner]] = {"local": LocalRunner}
    makers |= {name: make for plugin in installed_plugins() for name, make in plugin.runners.items()}
    name = str(settings.runner)
    if name not in makers:
        raise UsageError(f"There is no runner {name!r}.{did_you_mean(name, makers)} There are {', '.join(makers)}.")
    if name == "local" and (settings.scheduler or settings.runner_args):
        raise UsageError("--scheduler and --runner-arg are for another runner. Name it, as in --runner dask.")
    return makers[name](settings)


def _try_workers(plan: Plan, runner: Runner) -> None:
    """Before hours of downloading: a task for each worker, which only loads the problem and leaves its receipt."""
    things = [None if plan.problem.in_order else plan.problem, *plan.features.values()]
    try:
        shipped = ship(partial(len, things), things, is_local=False)
    except (pickle.PicklingError, TypeError) as error:
        raise Error(f"{plan.name}: the problem cannot be sent to workers ({error}).") from error
    folder = plan.layout.work(f"trial-{os.urandom(4).hex()}")
    receipts = [storage.join(folder, "receipts", str(number)) for number in range(runner.workers)]
    try:
        with progress(f"{plan.name}: trying the workers", len(receipts), "tasks") as advance:
            for _ in start_tasks(runner, folder, shipped, {receipt: {} for receipt in receipts}):
                advance(1)
        if len(storage.listing(storage.join(folder, "receipts"))) < len(receipts):
            raise Error(f"What the workers write to {plan.layout.data_dir} does not show here. {SHARE_FOLDER}")
    finally:
        with suppress(OSError):
            storage.delete_folder(folder)
