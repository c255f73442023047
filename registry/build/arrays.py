"""Job arrays: one command prepares a build, each task of the array generates its share of the parts, and a plain
build finishes. The tasks need no lock, since all that they write are spool files and receipts."""

from __future__ import annotations

import logging

from shardwright.registry import storage
from shardwright.registry.build.execution.job_array import ArrayPlan, note_array_size
from shardwright.registry.build.execution.runner import Runner
from shardwright.registry.build.pipeline.run import Pipeline
from shardwright.registry.build.plan import Plan
from shardwright.registry.build.resolve import Preparation
from shardwright.registry.build.staging import learn_only, prepare
from shardwright.registry.dataset.manifest import Manifest
from shardwright.registry.errors import Error, UsageError
from shardwright.registry.problem import overrides

log = logging.getLogger("shardwright")


def prepare_array(plan: Plan, splits: list[str], old: Manifest | None, runner: Runner) -> None:
    if plan.problem.in_order or overrides(plan.problem, "write_shards"):
        raise UsageError(f"{plan.name} must run in one process, so it cannot be a job array.")
    prepared = prepare(plan, splits, old, runner)
    from_own_text = overrides(plan.problem, "vocab_text")
    if (
        prepared.unlearnt
        and all(v.max_samples for v in prepared.unlearnt)
        and not (from_own_text or plan.settings.force)
    ):
        learn_only(plan, runner)  # From the first parts alone, after which the array can encode too.
        prepared = prepare(plan, splits, old, runner)
    pipeline = Pipeline(prepared, runner)
    pipeline.learn_from_own_text()
    stage, tasks = pipeline.generating()
    receipts = [storage.basename(stage.receipt(task)) for each in tasks.values() for task in each]
    ArrayPlan(storage.basename(prepared.job.staging), receipts).write(plan.layout)
    log.info("%s is prepared, with %d parts. Run the array, then build once more to finish.", plan.name, len(receipts))


def run_array_task(plan: Plan, splits: list[str], old: Manifest | None, runner: Runner) -> None:
    number, total = plan.settings.task_id, plan.settings.num_tasks
    assert number is not None and total is not None
    array = ArrayPlan.read(plan.layout)
    if array is None:
        raise Error(
            f"No job array of {plan.name} is prepared in {plan.layout.data_dir}. "
            f"First run `shardwright build {plan.problem.name} --prepare` with the same flags."
        )
    prepared = Preparation(plan, splits, old)
    if storage.basename(prepared.job.staging) != array.staging:
        raise Error(f"This task's flags, code or sources differ from those that {plan.name} had under --prepare.")
    note_array_size(plan.layout, array, total)
    pipeline = Pipeline(prepared, runner)
    pipeline.learn_from_own_text()  # Finds the receipts of --prepare.
    stage, tasks = pipeline.generating(is_last_stage=True)
    own = [task for each in tasks.values() for task in each][number::total]
    stage.run(runner, own)
    log.info("Task %d of %d has finished its %d parts of %s.", number, total, len(own), plan.name)
