"""One build from start to end: plan it, see what is stale, build that, and publish it."""

from __future__ import annotations

import copy
import dataclasses
import errno
import json
import logging
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from typing import NamedTuple

from shardwright.registry import storage
from shardwright.registry._util.hashes import file_sha256
from shardwright.registry._util.units import MB
from shardwright.registry.build.adopt import adopt_existing, write_own_shards
from shardwright.registry.build.execution import job_array
from shardwright.registry.build.execution.local import LocalRunner
from shardwright.registry.build.execution.runner import Runner
from shardwright.registry.build.execution.serialization import is_deserializing
from shardwright.registry.build.execution.spool import DamagedSpool
from shardwright.registry.build.execution.tasks import open_runner
from shardwright.registry.build.filter_setup import prepare_filters
from shardwright.registry.build.freshness import Freshness, check_freshness
from shardwright.registry.build.incremental.increment import Increment
from shardwright.registry.build.incremental.record import record_name
from shardwright.registry.build.job import Job
from shardwright.registry.build.parents import prepare_parents
from shardwright.registry.build.pipeline import generate, run_pipeline, train_vocabs, vocab
from shardwright.registry.build.pipeline.pack import stored_features
from shardwright.registry.build.plan import Plan
from shardwright.registry.build.publish import Staged, clear_work_dirs, finish_pending, notify_plugins, publish
from shardwright.registry.build.resolve import TRAINED_AHEAD, fetch_sources, open_work_dir, resolve, source_entries
from shardwright.registry.build.settings import Settings
from shardwright.registry.context import Context
from shardwright.registry.dataset.dataset import Dataset
from shardwright.registry.dataset.index import index_name
from shardwright.registry.dataset.manifest import FileEntry, Manifest
from shardwright.registry.errors import DataError, Error, UsageError, join_truncated, wrap_user_errors
from shardwright.registry.features import Feature
from shardwright.registry.problem import Problem

log = logging.getLogger("shardwright")
_SLOW_TO_DESCRIBE = 32 * MB  # Of sources. `describe` may read them all, and the workers can start meanwhile.


class Outcome(NamedTuple):
    """The result of a call to `build`."""

    dataset: Dataset | None  # None after a step of a job array.
    was_current: bool


def build(problem: Problem, settings: Settings) -> Outcome:
    """Build a problem, unless its build is current."""
    if is_deserializing.get():  # The worker would wait for ever for the lock that its parent holds.
        raise UsageError(
            f"{type(problem).__module__} builds {problem.name} when it is imported, and workers import it. "
            'Put that call under `if __name__ == "__main__":`.'
        )
    plan = _make_plan(copy.copy(problem), settings, builds_parents=True)
    with _explain_disk_errors(plan):
        # First without the lock, so that a current build needs no write access.
        freshness = check_freshness(plan, None if storage.exists(plan.layout.pending) else _read_published(plan))
        if freshness.stale and settings.num_tasks:
            _run_array_task(plan, freshness)
        elif freshness.stale:
            with storage.locked(plan.layout.work("lock"), f"building {plan.name}"):
                finish_pending(plan.layout)
                if (published := _read_published(plan)) != freshness.old:
                    freshness = check_freshness(plan, published)
                if freshness.stale:
                    _rebuild(plan, freshness)
    was_current = not freshness.stale
    if not was_current and (settings.prepare or settings.num_tasks):
        return Outcome(None, False)
    if was_current and not (plan.sources or plan.parents) and not (freshness.old and freshness.old.adopted):
        log.info("%s declares no sources, so its inputs are not tracked. --force builds it again.", plan.name)
    dataset = Dataset(plan.name, plan.layout.data_dir)
    notify_plugins(dataset, was_current)
    return Outcome(dataset, was_current)


def preview(problem: Problem, settings: Settings) -> Context:
    """Call a problem's `before_build`, fetch its sources, and return the context that its methods would get."""
    plan = _make_plan(problem, settings)
    return fetch_sources(plan, plan.splits).context()


def check_features(problem: Problem, settings: Settings, features: Mapping[str, Feature]) -> None:
    """Raise the error that a build would raise if `describe` returned these features."""
    Plan(problem, settings).resolve_features(features)


def _make_plan(problem: Problem, settings: Settings, builds_parents: bool = False) -> Plan:
    with wrap_user_errors(f"before_build of {problem.name}"):
        problem.before_build(settings.fetcher)
    if builds_parents:
        prepare_parents(problem, settings, build)
    return Plan(problem, settings)


def _read_published(plan: Plan) -> Manifest | None:
    try:
        commit = plan.layout.read()
    except DataError:
        if plan.settings.force:
            return None
        raise
    return commit and commit.manifest


def _rebuild(plan: Plan, freshness: Freshness) -> None:
    layout, old = plan.layout, freshness.old
    on_disk = layout.shards_on_disk().keys()
    foreign = on_disk - ({shard.file for shard in old.shards} if old and not old.adopted else set())
    if foreign and not plan.settings.force:
        if old is None:
            return publish(layout, Staged(adopt_existing(plan), {}))
        raise Error(
            f"{plan.name} must be built again ({'; '.join(freshness.reasons)}), but {layout.data_dir} holds shards "
            f"that were not written by Shardwright: {join_truncated(sorted(foreign), 3)}. Move them away, or replace "
            "them with --force."
        )
    if freshness.reasons:
        log.info("Building %s again: %s.", plan.name, "; ".join(freshness.reasons))
    with open_runner(plan) as runner:
        if plan.settings.prepare:
            return _prepare_array(plan, freshness, runner)
        staged = _build_stale_splits(plan, freshness, runner)
    _check_not_empty(staged.manifest)
    _check_overwrites(plan, staged, old)
    publish(layout, staged, obsolete=on_disk - {shard.file for shard in staged.manifest.shards})
    return plan.cache.finish()


def _build_stale_splits(plan: Plan, freshness: Freshness, runner: Runner) -> Staged:
    old = freshness.old
    new, files = _build_splits(plan, freshness.stale, old, runner)
    if old is None or freshness.stale == freshness.splits:
        return Staged(new, files)
    if new.features != old.features:  # Inferred features may differ, and must hold for all splits.
        return _build_splits(plan, freshness.splits, old, runner)
    splits = {split: new.splits.get(split) or old.splits[split] for split in freshness.splits}
    sources = dict(sorted({**old.sources, **new.sources}.items()))
    untouched = tuple(f"{plan.name}.{split}." for split in splits if split not in new.splits)
    others = {file: entry for file, entry in old.files.items() if file.startswith(untouched)} | new.files
    return Staged(dataclasses.replace(new, splits=splits, sources=sources, files=dict(sorted(others.items()))), files)


def _build_splits(plan: Plan, splits: list[str], old: Manifest | None, runner: Runner) -> Staged:
    job, increment = _narrow(_start_job(plan, splits, old, runner), old)
    try:
        if increment:
            plan.cache.save(job.files)
        manifest, files = write_own_shards(job) if plan.writes_own_shards else run_pipeline(job, runner, increment)
        job.files.check_unchanged()
    except DamagedSpool:
        clear_work_dirs(plan.layout)
        raise
    return _stage_added_files(job, Staged(dataclasses.replace(manifest, sources=source_entries(job)), files))


def _stage_added_files(job: Job, staged: Staged) -> Staged:
    """Put the files from `Context.add_file` into the work folder and the manifest."""
    entries, locations = dict(staged.manifest.files), dict(staged.files)
    for name, added in job.plan.added_files.items():
        if name in staged.manifest.file_hashes():
            raise UsageError(f"{job.plan.name} adds the file {name}, which the build writes itself. Rename it.")
        locations[name] = storage.join(job.work_dir, "added", name)
        added.save(locations[name])
        entries[name] = FileEntry(sha256=file_sha256(locations[name]))
    return Staged(dataclasses.replace(staged.manifest, files=dict(sorted(entries.items()))), locations)


def _start_job(plan: Plan, splits: list[str], old: Manifest | None, runner: Runner) -> Job:
    job = fetch_sources(plan, splits)
    size = sum(files.size for files in job.files.fetched.values())
    if isinstance(runner, LocalRunner) and plan.has_describe and plan.has_parts and size > _SLOW_TO_DESCRIBE:
        runner.warm_up()
    job = resolve(job, old, partial(_train_shared_vocabs, plan.settings, runner))
    if job.features:
        stored_features(job.features, plan)  # Refuse what cannot be packed before the work, not after it.
    return open_work_dir(job)


def _narrow(job: Job, old: Manifest | None) -> tuple[Job, Increment | None]:
    """In an incremental build, limit a job to the parts that must be generated."""
    if not job.plan.incremental:
        return job, None
    increment = Increment(job, old)
    return increment.narrow(job), increment


def _train_shared_vocabs(settings: Settings, runner: Runner, owner: Problem) -> None:
    inherited = ("data_dir", "tmp_dir", "offline", "mirror", "trust_local", "workers", "memory")
    plan = Plan(owner, Settings(**{name: getattr(settings, name) for name in inherited}))
    with storage.locked(plan.layout.work("lock"), f"building {plan.name}"):
        finish_pending(plan.layout)
        _train_vocabs_only(plan, runner)


def _train_vocabs_only(plan: Plan, runner: Runner) -> None:
    """Put a problem's vocabularies into data_dir, without building its shards. The caller holds its lock."""
    job = _start_job(plan, plan.splits if plan.filters else [], None, runner)  # What train keeps depends on the rest.
    vocabs = train_vocabs(_narrow(job, None)[0], runner).vocabs
    trained = [vocabs[untrained] for untrained in job.untrained]
    storage.write(plan.layout.work(TRAINED_AHEAD), json.dumps({new.file: new.entry() for new in trained}).encode())
    for new in trained:
        storage.move(str(new.location), plan.layout.path(str(new.file)))
    clear_work_dirs(plan.layout)


def _prepare_array(plan: Plan, freshness: Freshness, runner: Runner) -> None:
    if plan.in_order or plan.writes_own_shards:
        raise UsageError(f"{plan.name} must run in one process, so it cannot be a job array.")
    job = _start_job(plan, freshness.stale, freshness.old, runner)
    needs_few_parts = job.untrained and all(untrained.max_samples for untrained in job.untrained)
    if needs_few_parts and not (plan.has_vocab_text or plan.filters or plan.settings.force):
        _train_vocabs_only(plan, runner)  # After which the array's tasks can encode too.
        job = _start_job(plan, freshness.stale, freshness.old, runner)
    prepare_filters(plan.example_filters, job.files.fetched, plan.parents)  # To fail now on a bad test set.
    keys = generate.task_keys(vocab.train_on_vocab_text(_narrow(job, freshness.old)[0], runner))
    plan.cache.save(job.files)
    job_array.save(job.work_dir, keys)
    log.info("%s is prepared, with %d parts. Run the array, then build once more to finish.", plan.name, len(keys))


def _run_array_task(plan: Plan, freshness: Freshness) -> None:
    number, total = plan.settings.task_id, plan.settings.num_tasks
    assert number is not None and total is not None
    array = job_array.find(plan.layout)
    if array is None:
        raise Error(
            f"No job array of {plan.name} is prepared in {plan.layout.data_dir}. "
            f"First run `shardwright build {plan.problem.name} --prepare` with the same flags."
        )
    with open_runner(plan) as runner:
        job = resolve(fetch_sources(plan, freshness.stale), freshness.old)
        if job.work_dir != array.work_dir:
            raise Error(f"This task's flags, code or sources differ from those that {plan.name} had under --prepare.")
        job_array.save_size(job.work_dir, total)
        job = _narrow(job, freshness.old)[0]
        job = vocab.train_on_vocab_text(job, runner)  # This only finds the results of --prepare.
        parts = generate.generate_share(job, runner, number, total)
    log.info("Task %d of %d has finished its %d parts of %s.", number, total, parts, plan.name)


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


def _check_overwrites(plan: Plan, staged: Staged, old: Manifest | None) -> None:
    """Refuse to replace a vocabulary or other file that the previous build does not own."""
    owned = {*old.files, *plan.layout.own_files(old)} if old else set()
    owned |= old.vocabularies.keys() & plan.inherited_vocabs if old else set()
    # `find_vocab` has checked that a given file has the same entries as the copy that it replaces.
    given = {file for file, entry in staged.manifest.vocabularies.items() if not entry.get("learnt_from")}
    owned |= old.vocabularies.keys() & given if old else set()
    owned |= {record_name(plan.name), *(index_name(plan.name, split) for split in staged.manifest.splits)}
    for file in staged.files.keys() & {*staged.manifest.vocabularies, *staged.manifest.files}:
        target, may_replace = plan.layout.path(file), plan.settings.force or file in owned
        if not may_replace and storage.exists(target) and file_sha256(target) != file_sha256(staged.files[file]):
            raise Error(f"{target} already exists, with other content. Run again to use it, or --force to replace it.")


@contextmanager
def _explain_disk_errors(plan: Plan) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        hint = "Free some space" if error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG) else "Fix this"
        raise Error(
            f"Cannot build {plan.name} in {plan.layout.data_dir}: {error}. "
            f"{hint} and run the command again; it will resume."
        ) from error
