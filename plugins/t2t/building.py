"""Building a T2T class, for `t2t-datagen` and for scripts that call `generate_data`."""

from __future__ import annotations

import dataclasses
import logging
import os
import re
from collections.abc import Sequence
from typing import Any

from shardwright.plugins.t2t import own_files, session
from shardwright.plugins.t2t.adapter import Adapter, LiveProblem, OwnFilesAdapter, adapter_for
from shardwright.plugins.t2t.introspection import user_overrides
from shardwright.plugins.t2t.own_files import SHARD_SUFFIX, UNSHUFFLED_SUFFIX
from shardwright.plugins.t2t.session import Session
from shardwright.registry import Dataset, Error, Problem, UsageError, load
from shardwright.registry.plugin_api import Settings, build, join_truncated, storage, wrap_user_errors

log = logging.getLogger("shardwright")


def build_all(adapter: type[Adapter], live: LiveProblem, settings: Settings) -> tuple[Dataset | None, bool]:
    """Build a whole dataset. Return it, if it has any shards, and whether it was already current."""
    limits = {"num_shards": settings.shards, "max_cases": settings.max_cases}
    options = {name: limit for name, limit in limits.items() if limit and issubclass(adapter, OwnFilesAdapter)}
    if options:  # The T2T helpers that the class calls apply these limits.
        settings = dataclasses.replace(settings, shards=None, max_cases=None)
    problem = adapter(live, **options)
    with wrap_user_errors(f"dataset_filename of {problem.name}"):
        data_dir, stem = storage.data_dir(settings.data_dir), problem.file_stem()
    if not settings.force:
        built = _load_if_built(stem, data_dir)
        if built and problem.name not in (stem, owner := built.manifest.problem["name"]):
            log.info("%s uses the same files as %s, so they are kept.", problem.name, owner)
            return built, True
        if not built and own_files.list_shards(data_dir, stem):
            _check_no_leftovers(stem, data_dir)
        if options and (built.manifest.adopted if built else own_files.list_shards(data_dir, stem)):
            raise Error(
                f"{data_dir} has shards of {stem} that were written without --num_shards or --max_cases. "
                "Use --force to replace them."
            )
    try:
        return build(problem, settings)
    except own_files.NoShardsError as error:
        log.warning("%s", error)
        return None, False


def _load_if_built(name: str, data_dir: str) -> Dataset | None:
    try:
        return load(name, data_dir)
    except UsageError:
        return None


def delegate_to_core(problem: Any, data_dir: str, tmp_dir: str) -> bool:
    """Turn a script's call of a base class's `generate_data` into a build, keeping the caller's random state.

    Return False if the call is part of a build or of a user's own `generate_data`, and must write the files itself.
    """
    cls, current = type(problem), session.current()
    if user_overrides(cls, "generate_data") or current.name == problem.dataset_filename():
        return False
    settings = current.settings(data_dir, tmp_dir)
    adapter: type[Problem] = vars(cls).get("_shardwright_builtin") or adapter_for(cls)
    if issubclass(adapter, Adapter):
        new_session = Session(data_dir=os.fspath(data_dir), tmp_dir=os.fspath(tmp_dir), seed=settings.seed)
        build_all(adapter, LiveProblem(problem, new_session), settings)
    else:
        build(adapter(), dataclasses.replace(settings, name=problem.dataset_filename()))
    return True


def _check_no_leftovers(name: str, data_dir: str) -> None:
    """Raise if T2T was interrupted. The splits on disk may each be complete while another is missing."""
    unfinished = re.compile(rf"{re.escape(name)}({UNSHUFFLED_SUFFIX}{SHARD_SUFFIX}.*|{SHARD_SUFFIX}\.incomplete)")
    if leftovers := list(filter(unfinished.fullmatch, storage.listing(data_dir))):
        raise Error(
            f"The shards of {name} in {data_dir} are incomplete: an earlier run left "
            f"{join_truncated(leftovers, 3)}. Use --force to rebuild them."
        )


def run_some_tasks(live: LiveProblem, tasks: Sequence[int] | int, settings: Settings) -> None:
    """Run one task or a range of tasks.

    Other tasks may be running elsewhere, so these write directly into `data_dir`. A later run adopts the whole set.
    """
    live.session.make_folders()
    limits = {"num_shards": settings.shards or 0, "max_cases": settings.max_cases or 0}
    with wrap_user_errors(f"generate_data of {live.problem.name}"):
        name = live.problem.dataset_filename()
        with live.resume(name=name, fetcher=settings.fetcher, force=settings.force, **limits):
            if isinstance(tasks, int):
                live.problem.generate_data(live.session.data_dir, live.session.tmp_dir, tasks)
            else:
                own_files.run_tasks(live.problem, tasks, settings.worker_count())
    log.info("Once all tasks of %s have run, run this command without the task flags to write its manifest.", name)
