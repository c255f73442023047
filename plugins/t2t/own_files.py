"""Running a `generate_data` that writes its own files, at once or as numbered tasks."""

from __future__ import annotations

import pickle
from collections.abc import Sequence
from contextlib import closing
from functools import partial
from typing import Any

from shardwright.plugins.t2t import install, session
from shardwright.plugins.t2t.api.image_utils import Image2ClassProblem
from shardwright.plugins.t2t.api.problem import Problem, instance_of, is_users
from shardwright.plugins.t2t.api.text_problems import Text2TextProblem, shard_counts
from shardwright.plugins.t2t.session import Session
from shardwright.plugins.t2t.tf1 import flags, gfile
from shardwright.registry import storage, user_code
from shardwright.registry._util.hashes import json_sha256
from shardwright.registry._util.progress import progress
from shardwright.registry.build.execution.local import LocalRunner
from shardwright.registry.build.pipeline.generate import seeded
from shardwright.registry.build.settings import Settings
from shardwright.registry.dataset.layout import Layout
from shardwright.registry.errors import Error, wrap_user_errors


class NoShards(Error):
    """A class wrote nothing that is named like its shards. T2T allows that, but there is no dataset to open."""


def declared_splits(problem: Any) -> dict[str, int]:
    """What is known beforehand. A user's own `generate_data` may write any splits."""
    if type(problem).generate_data is Problem.generate_data or is_users(type(problem), "generate_data"):
        return {"train": 1}
    if isinstance(problem, Text2TextProblem):
        return shard_counts(problem)
    if isinstance(problem, Image2ClassProblem):
        return {"train": problem.train_shards, "dev": problem.dev_shards}
    return {"train": problem.num_shards, "dev": problem.num_dev_shards}


def write(problem: Any, workers: int) -> None:
    """Fill the current session's staging."""
    now = session.current()
    assert now.staging is not None
    layout = Layout(storage.normalize(now.data_dir), now.name)
    before = _stamps(layout)
    try:
        if problem.multiprocess_generate:
            run_tasks(problem, range(problem.num_generate_tasks), workers)
        else:
            problem.generate_data(now.data_dir, now.tmp_dir, None)
    finally:  # Shards whose paths the class spelt out itself. A part of them must not stay and be taken for the whole.
        for file, stamp in _stamps(layout).items():
            if stamp != before.get(file):
                storage.move(layout.path(file), storage.join(now.staging, file))
    if not Layout(now.staging, now.name).shards_on_disk():
        for file in storage.listing(now.staging):
            storage.move(storage.join(now.staging, file), layout.path(file))
        raise NoShards(
            f"{problem.name} ran, and wrote no files like {layout.shard('train', 0, 1)}. So it gets no manifest, "
            "and runs again each time."
        )


def _stamps(layout: Layout) -> dict[str, object]:
    return {file: gfile.Stat(layout.path(file)) for file in layout.shards_on_disk()}


def run_tasks(problem: Any, tasks: Sequence[int], workers: int) -> None:
    import cloudpickle

    now = session.current()
    problem.prepare_to_generate(now.data_dir, now.tmp_dir)
    with closing(LocalRunner(Settings(workers=workers))) as runner:
        if runner.is_worth_using(len(tasks), None):
            shipped = (tuple(user_code.imported), flags.offered(), cloudpickle.dumps(type(problem)))
            results = runner.map(partial(_run_elsewhere, *shipped, now), tasks)
        else:
            results = map(partial(_run_task, type(problem), now), tasks)
        with progress(f"{now.name}: generating", len(tasks), "tasks") as advance:
            for _ in results:
                advance(1)


def _run_elsewhere(imports: Sequence[str], values: dict[str, Any], original: bytes, now: Session, task: int) -> None:
    install()
    flags.offer(values)
    for target in imports:
        user_code.import_user_code(target)
    with session.active(now):
        _run_task(pickle.loads(original), now, task)


def _run_task(original: Any, now: Session, task: int) -> None:
    """Each task has a new object and a seed of its own, so that the number of workers changes nothing."""
    with wrap_user_errors(f"Task {task} of {now.name}"), seeded(int(json_sha256([now.seed, task])[:8], 16)):
        instance_of(original).generate_data(now.data_dir, now.tmp_dir, task)
