"""The generate stage: one task for each part runs the generator, and spools its examples."""

from __future__ import annotations

import copy
import dataclasses
import json
import math
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import nullcontext
from typing import Any, NamedTuple

from shardwright.registry._util.hashes import json_sha256
from shardwright.registry._util.lazy import np
from shardwright.registry._util.seeding import seeded
from shardwright.registry.build.batching import NumberedBatch, batch_user_examples
from shardwright.registry.build.execution import tasks
from shardwright.registry.build.execution.runner import Runner
from shardwright.registry.build.execution.spool import Chunk, ChunkWriter
from shardwright.registry.build.filter_setup import FILTERED_AT_ONCE, check_key_values
from shardwright.registry.build.incremental.watch import Watch
from shardwright.registry.build.job import Job
from shardwright.registry.build.pipeline.encode import EncodedRuns, RunWriter
from shardwright.registry.build.pipeline.holdout import Forms, hold_out, warn_of_mixed_forms
from shardwright.registry.errors import DataError, Error, UsageError, short_repr, wrap_user_errors
from shardwright.registry.features import Batch
from shardwright.registry.features.batch import BadValue
from shardwright.registry.features.changes import Changes, counting_changes
from shardwright.registry.features.infer import Inference, Observed
from shardwright.registry.features.schema import check_features


class PartTask(NamedTuple):
    """One call of the generator."""

    split: str
    seed: int | str  # The part's position or, in an incremental build, its hash.
    part: Any  # One of the JSON values that `Problem.parts` returned.
    limit: int | None  # Stop after about so many examples. Those past `max_cases` only train a vocabulary.


class GeneratedPart(NamedTuple):
    """What one call of the generator left in the spool, by split: raw chunks, or else encoded runs."""

    examples: int
    chunks: dict[str, list[Chunk]]
    encoded: dict[str, EncodedRuns]
    skipped: Counter[str]  # By `context.skip`.
    observed: dict[str, Observed]  # The types of values with no declared feature.
    changes: Changes  # That the generator reported.
    forms: Forms  # Of the values that the holdout hashed.
    stray: str | None = None  # In an incremental build: what it read, though another part names it.


Generated = dict[str, list[GeneratedPart]]  # For each split that has a generator.


def generate(job: Job, runner: Runner) -> Generated:
    """Run the generators. Under a limit, a few parts run at a time until there are enough examples."""
    by_split = _plan_tasks(job)
    job = _choose_encoding(job, runner, by_split, has_encode_stage=True)
    parallel = None if job.plan.in_order else runner
    generated: Generated = {split: [] for split in by_split}

    def next_tasks(split: str) -> list[PartTask]:
        left = by_split[split][len(generated[split]) :]
        if not left or left[0].limit is None:
            return left
        done, examples = len(generated[split]), sum(part.examples for part in generated[split])
        if examples >= left[0].limit:
            return []
        if parallel is None or not parallel.is_worth_using(len(left), None):
            return left[:1]
        # Starting a wave is costly on a cluster, so they double, up to the number of parts that seem to be needed.
        needed = math.ceil(done * (left[0].limit - examples) / max(examples, 1))
        return left[: max(parallel.workers, min(done, needed))]

    while wave := [task for split in by_split for task in next_tasks(split)]:
        for task, part in zip(wave, tasks.run_tasks("generating", generate_part, job, wave, parallel), strict=True):
            generated[task.split].append(part)
    warn_of_mixed_forms(job, {form for parts in generated.values() for part in parts for form in part.forms})
    return generated


def task_keys(job: Job) -> list[str]:
    """List the key of each part's task, for a job array."""
    return tasks.task_keys(generate_part, [task for each in _plan_tasks(job).values() for task in each])


def generate_share(job: Job, runner: Runner, number: int, total: int) -> int:
    """Run the parts of one task of a job array, and return how many those are."""
    by_split = _plan_tasks(job)
    job = _choose_encoding(job, runner, by_split, has_encode_stage=False)
    share = [task for each in by_split.values() for task in each][number::total]
    try:
        return len(tasks.run_tasks("generating", generate_part, job, share, runner))
    finally:
        try:
            job.files.check_unchanged()
        except Error:
            tasks.forget(generate_part, job, share)
            raise


def within_max_cases(job: Job, generated: Generated) -> Generated:
    """Drop the parts that ran only because workers were free, or to train a vocabulary."""
    limit = None if job.plan.holdout else job.plan.max_cases
    kept: Generated = {}
    for split in _generator_splits(job):
        kept[split], count = [], 0
        for part in generated[split]:
            if limit is None or count < limit:
                kept[split].append(part)
            count += part.examples
    return kept


def infer_features(job: Job, generated: Generated) -> Job:
    """Add a feature for each value that has none declared, from the types that all parts saw."""
    inference = Inference()
    for split, parts in generated.items():
        for number, part in enumerate(parts):
            try:
                if part.examples:
                    inference.merge(part.observed)
            except BadValue as error:
                raise DataError(f"In the {split} split of {job.plan.name}, part number {number}: {error}") from None
    features = {**job.features, **{name: seen.feature() for name, seen in inference.observed.items()}}
    check_features(features)
    return dataclasses.replace(job, features=features)


def _generator_splits(job: Job) -> list[str]:
    return list(dict.fromkeys(map(job.plan.generated_by, job.splits)))


def _plan_tasks(job: Job) -> dict[str, list[PartTask]]:
    plan = job.plan
    limits: dict[str, int | None] = dict.fromkeys(_generator_splits(job), None if plan.holdout else plan.max_cases)
    if job.untrained:  # A vocabulary's text is never limited by max_cases.
        wanted = [limits.get(plan.train, 1), *(vocab.max_samples for vocab in job.untrained)]
        limits[plan.train] = None if None in wanted or plan.holdout else max(filter(None, wanted))
        if plan.filters:  # What they keep of it depends on all examples of all splits.
            limits = dict.fromkeys(limits)
    if job.parts is not None:
        return {
            split: [PartTask(split, part.seed, part.value, limit) for part in job.parts[split]]
            for split, limit in limits.items()
        }
    return {
        split: [PartTask(split, number, part, limit) for number, part in enumerate(list_parts(job, split))]
        for split, limit in limits.items()
    }


def list_parts(job: Job, split: str) -> list[Any]:
    """Call the problem's `parts`."""
    plan = job.plan
    with wrap_user_errors(f"parts of {plan.name}"), seeded(plan.seed if plan.has_parts else None):
        parts = list(copy.copy(plan.problem).parts(split, job.context()))
    try:
        return list(json.loads(json.dumps(parts)))
    except (TypeError, ValueError) as error:
        raise UsageError(f"The parts of {plan.name} must be plain JSON values ({error}): {short_repr(parts)}") from None


def _choose_encoding(job: Job, runner: Runner, by_split: dict[str, list[PartTask]], has_encode_stage: bool) -> Job:
    """Let each task encode its own examples, unless they must wait, or a separate stage would use more workers."""
    at_once = 1 if job.plan.in_order else sum(map(len, by_split.values()))
    has_idle_workers = at_once < 2 * runner.workers - 1 and any(feature.is_slow for feature in job.features.values())
    must_wait = job.untrained or job.infers or job.plan.max_cases or job.plan.filters
    waits = must_wait or (has_idle_workers and has_encode_stage)
    return dataclasses.replace(job, encodes_at_once=not waits)


def generate_part(job: Job, task: PartTask) -> GeneratedPart:
    """The task that runs the generator over one part."""
    plan, (split, own_seed, part, limit) = job.plan, task
    problem, context = job.problem_for_task(), job.context(part=part)
    where = f"the {split} split of {plan.name}" + ("" if part is None else f", part {short_repr(part)}")
    writer = _PartWriter(job, split, where)
    max_cases = None if plan.holdout else plan.max_cases
    seed = None if plan.in_order else int(json_sha256([plan.seed, split, own_seed])[:8], 16)
    watch = None
    if job.guarded:
        watch = Watch(job.files, job.guarded, job.guarded.by_part[own_seed])
        context = dataclasses.replace(context, files=watch)
    with seeded(seed), counting_changes(writer.changes), nullcontext() if watch is None else watch.watching_opens():
        examples = _call_lazily(lambda: problem.generator(split, context))
        for batch, size in batch_user_examples(examples, max_cases, where):
            writer.add(batch, size, infer=job.infers)
        skipped = Counter(context.skipped)
        if max_cases is not None and writer.examples >= max_cases and (limit is None or writer.examples < limit):
            for batch, size in batch_user_examples(examples, limit and limit - writer.examples, where):
                writer.add(batch, size, infer=False)
    return writer.finish(skipped)._replace(stray=None if watch is None else watch.stray)


def _call_lazily(generator: Callable[[], Iterable[Any]]) -> Iterator[Any]:
    """Delay the call, so that its errors are reported like those of the examples. It need not be a true generator."""
    examples = generator()
    if examples is None or isinstance(examples, dict):
        raise DataError(f"the method returned {short_repr(examples)}; it must yield its examples")
    yield from examples


class _PartWriter:
    """Sends each batch of one part to its splits in the spool."""

    def __init__(self, job: Job, split: str, where: str) -> None:
        self._job, self._split, self._where = job, split, where
        self._chunk_writers: dict[str, ChunkWriter] = {}
        self._run_writers: dict[str, RunWriter] = {}
        self._inference = Inference()
        self._forms: Forms = set()
        self.changes: Changes = Counter()
        self.examples = 0

    def add(self, batch: Batch, size: int, infer: bool) -> None:
        job = self._job
        numbered = NumberedBatch(batch, self._where, np.arange(self.examples, self.examples + len(batch)))
        self.examples += len(batch)
        with numbered.locating_errors():
            if infer:
                self._inference.add(batch, declared=job.features)
            for one in job.plan.example_filters:
                if self._split == job.plan.train or not one.train_only:
                    check_key_values(one, batch, job.features)
            by_split = hold_out(job, self._split, numbered, self._forms)
        for split, share in by_split.items():
            if not job.encodes_at_once:
                most = FILTERED_AT_ONCE if job.plan.filters else None
                writer = self._chunk_writers.setdefault(split, ChunkWriter(job.spool, most))
                writer.add(share, size * len(share.batch) // len(batch))
            else:
                if split not in self._run_writers:
                    self._run_writers[split] = RunWriter(job, split)
                self._run_writers[split].add(share)

    def finish(self, skipped: Counter[str]) -> GeneratedPart:
        chunks = {split: writer.finish() for split, writer in self._chunk_writers.items()}
        encoded = {split: writer.finish() for split, writer in self._run_writers.items()}
        return GeneratedPart(
            self.examples, chunks, encoded, skipped, self._inference.observed, self.changes, self._forms
        )
