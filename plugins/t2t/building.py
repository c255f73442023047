"""Generating one of a user's T2T classes as T2T's callers expect, for `t2t-datagen` and for `generate_data`."""

from __future__ import annotations

import dataclasses
import logging
import os
import re
from collections.abc import Sequence
from typing import Any

from shardwright.plugins.t2t import own_files, session
from shardwright.plugins.t2t.adapter import Adapter, OwnFiles, Run, adapter_for
from shardwright.plugins.t2t.api.generator_utils import UNSHUFFLED_SUFFIX
from shardwright.plugins.t2t.session import Session
from shardwright.registry import Dataset, Problem, storage
from shardwright.registry.build.builder import Outcome, build
from shardwright.registry.build.settings import Settings
from shardwright.registry.dataset.layout import Layout
from shardwright.registry.errors import Error, join_truncated, wrap_user_errors

log = logging.getLogger("shardwright")


def build_whole(adapter: type[Adapter], run: Run, settings: Settings) -> Outcome:
    limits = {"num_shards": settings.shards, "max_cases": settings.max_cases}
    options = {name: limit for name, limit in limits.items() if limit and issubclass(adapter, OwnFiles)}
    if options:  # The helpers that the class calls see to these.
        settings = dataclasses.replace(settings, shards=None, max_cases=None)
    problem = adapter(run, **options)
    with wrap_user_errors(f"dataset_filename of {problem.name}"):
        layout = Layout(storage.data_dir(settings.data_dir), problem.file_stem())
    if not settings.force:
        built = layout.read()
        if built and problem.name not in (layout.name, built.manifest.problem["name"]):
            log.info("%s names the files of %s, so they are kept.", problem.name, built.manifest.problem["name"])
            return Outcome(Dataset(layout.name, layout.data_dir), True)
        if not built and layout.shards_on_disk():
            _refuse_leftovers(layout)
        if options and (built.manifest.adopted if built else layout.shards_on_disk()):
            raise Error(
                f"{layout.data_dir} holds shards of {layout.name} made without those flags. --force replaces them."
            )
    try:
        return build(problem, settings)
    except own_files.NoShards as error:
        log.warning("%s", error)
        return Outcome(None, False)


def build_for_script(problem: Any, data_dir: str, tmp_dir: str) -> None:
    """`problem.generate_data(...)`. The caller's own random state counts, as in T2T."""
    from shardwright.plugins.t2t.api.datasets import NAMESAKES

    cls, settings = type(problem), session.current().settings(data_dir, tmp_dir)
    adapter: type[Problem] = NAMESAKES.get(cls) or adapter_for(cls)
    if not issubclass(adapter, Adapter):
        build(adapter(), dataclasses.replace(settings, name=problem.dataset_filename()))
    else:
        asked = Session(data_dir=os.fspath(data_dir), tmp_dir=os.fspath(tmp_dir), seed=settings.seed)
        build_whole(adapter, Run(problem, asked), settings)


def _refuse_leftovers(layout: Layout) -> None:
    """The splits that are there may each be whole, while T2T stopped before it finished another."""
    shard = r"-\w+-\d{5}-of-\d{5}"
    unfinished = re.compile(rf"{re.escape(layout.name)}({UNSHUFFLED_SUFFIX}{shard}.*|{shard}\.incomplete)")
    if left := list(filter(unfinished.fullmatch, storage.listing(layout.data_dir))):
        raise Error(
            f"The shards of {layout.name} in {layout.data_dir} are incomplete: an earlier run left "
            f"{join_truncated(left, 3)}. --force makes them anew."
        )


def run_some_tasks(run: Run, tasks: Sequence[int] | int, settings: Settings) -> None:
    """Other tasks may be running elsewhere, so these write straight into data_dir. A plain run then adopts the set."""
    asked = run.session
    asked.make_folders()
    limits = {"num_shards": settings.shards or 0, "max_cases": settings.max_cases or 0}
    with wrap_user_errors(f"generate_data of {run.problem.name}"):
        name = run.problem.dataset_filename()
        with run.resumed(name=name, fetcher=settings.fetcher, force=settings.force, **limits):
            if isinstance(tasks, int):
                run.problem.generate_data(asked.data_dir, asked.tmp_dir, tasks)
            else:
                own_files.run_tasks(run.problem, tasks, settings.worker_count())
    log.info("When all tasks of %s have run, the same command without the task flags writes its manifest.", name)
