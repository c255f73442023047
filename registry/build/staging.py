"""Making some splits of a build in the staging, ready to be published."""

from __future__ import annotations

import dataclasses
import json
import logging
from typing import NamedTuple

from shardwright.registry import storage
from shardwright.registry.build.adopt import with_features
from shardwright.registry.build.execution.job_array import ArrayPlan
from shardwright.registry.build.execution.runner import Runner
from shardwright.registry.build.execution.tasks import sweep
from shardwright.registry.build.pipeline.pack import stored_features
from shardwright.registry.build.pipeline.run import Pipeline
from shardwright.registry.build.pipeline.spool import DamagedSpool
from shardwright.registry.build.plan import Plan
from shardwright.registry.build.publish import clear_stagings, finish_pending
from shardwright.registry.build.ready_made import write_own_shards
from shardwright.registry.build.resolve import LEARNT, Preparation, warn_of_space
from shardwright.registry.build.settings import Settings
from shardwright.registry.dataset.manifest import Manifest
from shardwright.registry.errors import Error
from shardwright.registry.problem import Problem, overrides

log = logging.getLogger("shardwright")


class Staged(NamedTuple):
    manifest: Manifest
    files: dict[str, str]  # For each flat name, where its file waits.


def stage(plan: Plan, splits: list[str], old: Manifest | None, runner: Runner) -> Staged:
    prepared = prepare(plan, splits, old, runner)
    if overrides(plan.problem, "write_shards"):
        manifest, files = write_own_shards(prepared)
    else:
        pipeline = Pipeline(prepared, runner)
        try:
            sharded = pipeline.run()
        except DamagedSpool:
            clear_stagings(plan.layout)
            raise
        job = pipeline.job
        manifest = dataclasses.replace(plan.empty_manifest(), splits=sharded.splits)
        manifest = with_features(manifest, stored_features(job.features, plan.recipe), job.vocabs)
        new = [v for v in job.vocabs.values() if v.file and v.location != plan.layout.path(v.file)]
        files = sharded.staged | {str(ready.file): str(ready.location) for ready in new}
    prepared.check_sources_unchanged()
    return Staged(dataclasses.replace(manifest, sources=prepared.source_entries()), files)


def prepare(plan: Plan, splits: list[str], old: Manifest | None, runner: Runner) -> Preparation:
    """With the staging ready: cleared of what cannot be used, and holding the vocabularies that were given."""
    prepared = Preparation(plan, splits, old)
    if borrowed := {id(plan.lenders[v]): plan.lenders[v] for v in prepared.unlearnt if v in plan.lenders}:
        for lender in borrowed.values():
            _borrow(lender, plan.settings, runner)
        prepared = Preparation(plan, splits, old)
    job = prepared.job
    if job.features:
        stored_features(job.features, plan.recipe)  # To refuse what cannot be packed before the work, not after it.
    array = None if plan.settings.prepare else ArrayPlan.read(plan.layout)
    ends_array = array is not None and array.staging == storage.basename(job.staging)
    if array and not ends_array and not plan.settings.force:
        raise Error(
            f"A job array of {plan.name} was prepared with other flags, code or sources. Finish it with those, or give "
            "its work up with --force or a new --prepare."
        )
    # Generators that share one stream of random numbers cannot be resumed, nor should untracked inputs under --force.
    starts_over = plan.problem.in_order or (plan.settings.force and not plan.sources and not ends_array)
    clear_stagings(plan.layout, keep=None if starts_over else job.staging)
    if finished := sweep(job):
        caveat = "" if plan.sources else " Its inputs are not tracked: if they changed, use --force."
        log.info("%s: going on from %d finished tasks.%s", plan.name, finished, caveat)
    warn_of_space(plan, 2 * sum(files.size for files in prepared.files.fetched.values()), "its work files and shards")
    vocabs = dict(job.vocabs)
    for vocab, ready in vocabs.items():
        if ready.file and ready.location and ready.location != plan.layout.path(ready.file):
            storage.copy(ready.location, copy := storage.join(job.staging, ready.file))
            vocabs[vocab] = dataclasses.replace(ready, location=copy)
    prepared.job = dataclasses.replace(job, vocabs=vocabs)
    return prepared


def learn_only(plan: Plan, runner: Runner) -> None:
    """Put a problem's vocabularies into data_dir, without building its shards. The caller holds its lock."""
    prepared = prepare(plan, [], None, runner)
    pipeline = Pipeline(prepared, runner)
    pipeline.learn_vocabs()
    learnt = [pipeline.job.vocabs[vocab] for vocab in prepared.unlearnt]
    storage.write(plan.layout.work(LEARNT), json.dumps({ready.file: ready.to_json() for ready in learnt}).encode())
    for ready in learnt:
        storage.move(str(ready.location), plan.layout.path(str(ready.file)))
    clear_stagings(plan.layout)


def _borrow(lender: Problem, asked: Settings, runner: Runner) -> None:
    kept = ("data_dir", "tmp_dir", "offline", "mirror", "trust_local", "workers", "memory")
    plan = Plan(lender, Settings(**{name: getattr(asked, name) for name in kept}))
    with storage.locked(plan.layout.work("lock"), f"building {plan.name}"):
        finish_pending(plan.layout)
        learn_only(plan, runner)
