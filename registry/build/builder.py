"""One build from start to end: see what is on disk, make what is lacking, and publish it."""

from __future__ import annotations

import copy
import dataclasses
import errno
import logging
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

from shardwright.registry import plugin_loader, storage
from shardwright.registry._util.hashes import file_sha256
from shardwright.registry.build.arrays import prepare_array, run_array_task
from shardwright.registry.build.execution.choose import open_runner
from shardwright.registry.build.execution.runner import Runner
from shardwright.registry.build.execution.serialization import is_receiving
from shardwright.registry.build.freshness import Survey, survey
from shardwright.registry.build.plan import Plan
from shardwright.registry.build.publish import finish_pending, publish
from shardwright.registry.build.ready_made import adopt_existing
from shardwright.registry.build.settings import Settings
from shardwright.registry.build.staging import Staged, stage
from shardwright.registry.dataset.dataset import Dataset
from shardwright.registry.dataset.manifest import Manifest
from shardwright.registry.errors import DataError, Error, UsageError, join_truncated, wrap_user_errors
from shardwright.registry.problem import Problem, overrides

log = logging.getLogger("shardwright")


class Outcome(NamedTuple):
    dataset: Dataset | None  # None after a step of a job array.
    was_current: bool


def build(problem: Problem, settings: Settings) -> Outcome:
    if is_receiving.get():  # It would wait for ever for the lock that its own parent holds.
        raise UsageError(
            f"{type(problem).__module__} builds {problem.name} when it is imported, and workers import it. "
            'Put that call under `if __name__ == "__main__":`.'
        )
    if overrides(problem, "before_build"):
        problem = copy.copy(problem)
        with wrap_user_errors(f"before_build of {problem.name}"):
            problem.before_build(settings.fetcher)
    plan = Plan(problem, settings)
    with _disk_errors(plan):
        # A first look without the lock, so that a current build needs no write access.
        found = survey(plan, None if storage.exists(plan.layout.pending) else _published(plan))
        if not found.is_current and settings.num_tasks:
            with open_runner(plan) as runner:
                run_array_task(plan, found.due, found.old, runner)
        elif not found.is_current:
            with storage.locked(plan.layout.work("lock"), f"building {plan.name}"):
                finish_pending(plan.layout)
                if (now := _published(plan)) != found.old:
                    found = survey(plan, now)
                if not found.is_current:
                    _rebuild(plan, found)
    if not found.is_current and (settings.prepare or settings.num_tasks):
        return Outcome(None, False)
    if found.is_current and not plan.sources and not (found.old and found.old.adopted):
        log.info("%s declares no sources, so its inputs are not tracked. --force builds it again.", plan.name)
    dataset = Dataset(plan.name, plan.layout.data_dir)
    after_build(dataset, found.is_current)
    return Outcome(dataset, found.is_current)


def _published(plan: Plan) -> Manifest | None:
    try:
        commit = plan.layout.read()
    except DataError:
        if plan.settings.force:
            return None
        raise
    return commit and commit.manifest


def _rebuild(plan: Plan, found: Survey) -> None:
    layout, old = plan.layout, found.old
    on_disk = layout.shards_on_disk().keys()
    ours = {shard.file for shard in old.shards} if old and not old.adopted else set()
    if on_disk - ours and not plan.settings.force:
        if old is None:
            return publish(layout, adopt_existing(plan), {})
        raise Error(
            f"{plan.name} must be built again ({'; '.join(found.reasons)}), but no build of ours made "
            f"{join_truncated(sorted(on_disk - ours), 3)} in {layout.data_dir}. "
            "Move those away, or replace them with --force."
        )
    if found.reasons:
        log.info("Building %s again: %s.", plan.name, "; ".join(found.reasons))
    with open_runner(plan) as runner:
        if plan.settings.prepare:
            return prepare_array(plan, found.due, old, runner)
        manifest, staged = _stage_splits(plan, found, runner)
    _check_not_empty(manifest)
    for file in {**manifest.vocabularies, **manifest.files}.keys() & staged.keys():
        target, is_ours = layout.path(file), plan.settings.force or (old and file in old.files)
        if not is_ours and storage.exists(target) and file_sha256(target) != file_sha256(staged[file]):
            raise Error(
                f"{target} is there already, with other content. Run again to use it, or --force to replace it."
            )
    return publish(layout, manifest, staged, on_disk - {shard.file for shard in manifest.shards})


def _stage_splits(plan: Plan, found: Survey, runner: Runner) -> Staged:
    old = found.old
    new, staged = stage(plan, found.due, old, runner)
    if old is None or found.due == found.splits:
        return Staged(new, staged)
    if new.features != old.features:  # Inferred ones may differ, and must hold for all splits.
        return stage(plan, found.splits, old, runner)
    splits = {split: new.splits.get(split) or old.splits[split] for split in found.splits}
    sources = dict(sorted({**old.sources, **new.sources}.items()))
    return Staged(dataclasses.replace(new, splits=splits, sources=sources), staged)


def _check_not_empty(manifest: Manifest) -> None:
    splits = manifest.splits
    if not any(split.examples for split in splits.values()):
        reasons = [f"{n:,} {why}" for split in splits.values() for why, n in split.skipped.items()]
        reasons += [f"{n:,} ids short of a row" for split in splits.values() if (n := split.tokens.get("dropped"))]
        left_out = f" (left out: {join_truncated(reasons)})" if reasons else ""
        raise DataError(f"{manifest.name} has no examples{left_out}, so nothing was written.")
    for name, split in splits.items():
        if not split.examples:
            log.warning("The %s split of %s has no examples.", name, manifest.name)


def after_build(dataset: Dataset, was_current: bool = False) -> None:
    for plugin in plugin_loader.installed_plugins():
        try:
            plugin_loader.call(plugin, "after_build", dataset=dataset, was_current=was_current)
        except Exception as error:
            log.warning("%s is built, but the plugin %s failed after it: %s", dataset.name, plugin.name, error)


@contextmanager
def _disk_errors(plan: Plan) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        is_full = error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
        cure = "Make room" if is_full else "Mend that"
        raise Error(
            f"Cannot build {plan.name} in {plan.layout.data_dir}: {error}. "
            f"{cure}, and the same command goes on from here."
        ) from error
