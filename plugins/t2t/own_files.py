"""Running a `generate_data` that writes its own files, in one call or as numbered tasks."""

from __future__ import annotations

import pickle
import re
from collections.abc import Sequence
from contextlib import closing
from functools import partial
from typing import Any

from shardwright.plugins.t2t import import_hooks, session
from shardwright.plugins.t2t.introspection import instantiate
from shardwright.plugins.t2t.session import Session
from shardwright.plugins.t2t.tf1 import flags, gfile
from shardwright.registry import Error
from shardwright.registry.plugin_api import (
    LocalRunner,
    Settings,
    import_user_code,
    progress,
    seeded,
    storage,
    wrap_user_errors,
)

UNSHUFFLED_SUFFIX = "-unshuffled"
SHARD_SUFFIX = r"-\w+-\d{5}-of-\d{5}"  # A regular expression for what follows the dataset's name.


class NoShardsError(Error):
    """A class wrote no shards under its own name. T2T allows that, but it leaves no dataset to open."""


def write_shards(problem: Any, workers: int) -> None:
    """Run `generate_data` and collect its shards in the current session's staging folder."""
    current = session.current()
    assert current.staging is not None
    data_dir = storage.normalize(current.data_dir)
    before = _stat_shards(data_dir, current.name)
    try:
        if problem.multiprocess_generate:
            run_tasks(problem, range(problem.num_generate_tasks), workers)
        else:
            problem.generate_data(current.data_dir, current.tmp_dir, None)
    finally:  # Also stage shards written to hard-coded paths, so that a partial set is never mistaken for a whole one.
        for file, stat in _stat_shards(data_dir, current.name).items():
            if stat != before.get(file):
                storage.move(storage.join(data_dir, file), storage.join(current.staging, file))
    if not list_shards(current.staging, current.name):
        for file in storage.listing(current.staging):
            storage.move(storage.join(current.staging, file), storage.join(data_dir, file))
        raise NoShardsError(
            f"{problem.name} wrote no files named like {current.name}-train-00000-of-00001, so it gets no manifest "
            "and will run again every time."
        )


def list_shards(folder: str, name: str) -> list[str]:
    """Return the file names in `folder` that look like shards of the dataset `name`."""
    return list(filter(re.compile(re.escape(name) + SHARD_SUFFIX).fullmatch, storage.listing(folder)))


def _stat_shards(folder: str, name: str) -> dict[str, object]:
    return {file: gfile.Stat(storage.join(folder, file)) for file in list_shards(folder, name)}


def run_tasks(problem: Any, tasks: Sequence[int], workers: int) -> None:
    """Call `prepare_to_generate`, then `generate_data` for each task, in worker processes if that helps."""
    import cloudpickle

    current = session.current()
    problem.prepare_to_generate(current.data_dir, current.tmp_dir)
    with closing(LocalRunner(Settings(workers=workers))) as runner:
        if runner.is_worth_using(len(tasks), None):
            worker_state = (tuple(import_hooks.import_targets), flags.defined(), cloudpickle.dumps(type(problem)))
            results = runner.map(partial(_run_in_worker, *worker_state, current), tasks)
        else:
            results = map(partial(_run_task, type(problem), current), tasks)
        with progress(f"{current.name}: generating", len(tasks), "tasks") as advance:
            for _ in results:
                advance(1)


def _run_in_worker(
    imports: Sequence[str], values: dict[str, Any], original: bytes, current: Session, task: int
) -> None:
    import_hooks.install()
    flags.define(values)
    for target in imports:
        import_user_code(target)
    with session.activate(current):
        _run_task(pickle.loads(original), current, task)


def _run_task(original: Any, current: Session, task: int) -> None:
    """Run one task with a fresh instance and its own seed, so that the output does not depend on the worker count."""
    with (
        wrap_user_errors(f"Task {task} of {current.name}"),
        seeded(int(session.hash_json([current.seed, task])[:8], 16)),
    ):
        instantiate(original).generate_data(current.data_dir, current.tmp_dir, task)
