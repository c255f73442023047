"""A record's way from a generator to a shard. Each stage is one file, with its tasks and the code that starts them.

generate → holdout → filter → vocab → encode → dedupe → shard, which shuffles each shard, has it packed, and writes it.
"""

from __future__ import annotations

import dataclasses
from typing import TYPE_CHECKING

from shardwright.registry._util.seeding import seeded
from shardwright.registry.build.execution.runner import Runner
from shardwright.registry.build.filter_setup import prepare_filters
from shardwright.registry.build.job import Job
from shardwright.registry.build.pipeline import balance, dedupe, encode, filter, generate, pack, shard, vocab
from shardwright.registry.build.publish import Staged
from shardwright.registry.build.resolve import warn_if_disk_is_short
from shardwright.registry.build.vocab_files import add_features
from shardwright.registry.dataset.manifest import FileEntry
from shardwright.registry.filters import Filter

if TYPE_CHECKING:
    from shardwright.registry.build.incremental.increment import Increment


def run_pipeline(job: Job, runner: Runner, increment: Increment | None = None) -> Staged:
    """Build the job's splits in its work folder. With `increment`, the unchanged parts keep their old shards."""
    plan = job.plan
    filters = prepare_filters(plan.example_filters, job.files.fetched, plan.parents)
    job, raw = _generate_and_train(job, runner, filters)
    generated, listing = filter.apply_filters(job, runner, filters, raw, plan.max_cases)
    if increment:
        job, generated = increment.settle(job, runner, raw, generated)
    else:
        job = generate.infer_features(job, generated)
    job = job.without_problem()
    stored = pack.stored_features(job.features, plan)
    pack.warn_of_dropped(job.features, plan)
    encoded = encode.encode(job, runner, generated)
    warn_if_disk_is_short(plan, sum(split.size for split in encoded.values()), "its shards")
    masks = dedupe.find_duplicates(job, runner, encoded) if plan.dedupe else {}
    staged, written = shard.write_shards(job, runner, encoded, masks)
    if increment:
        staged = increment.splice(job, staged, generated, encoded, written)
    else:
        balance.warn_if_unbalanced(job, {name: [one.classes for one in each] for name, each in written.items()})
    manifest, shard_files = staged
    pack.report_fill(plan, manifest.splits)

    manifest, files = add_features(manifest, stored, job.vocabs), dict(shard_files)
    if listing:
        files[name := f"{plan.name}.filtered.jsonl"] = job.spool.path(listing.file)
        manifest = dataclasses.replace(manifest, files=manifest.files | {name: FileEntry(sha256=listing.sha256)})
    for ready in job.vocabs.values():
        if ready.file and ready.location and ready.location != plan.layout.path(ready.file):
            files[ready.file] = ready.location
    return Staged(manifest, files)


def train_vocabs(job: Job, runner: Runner) -> Job:
    """Run only as much of the pipeline as the job's vocabularies need."""
    filters = prepare_filters(job.plan.example_filters, job.files.fetched, job.plan.parents)
    return _generate_and_train(job, runner, filters)[0]


def _generate_and_train(job: Job, runner: Runner, filters: list[Filter]) -> tuple[Job, generate.Generated]:
    with seeded(job.plan.seed if job.plan.in_order else None):  # One stream of random numbers for both, as in T2T.
        job = vocab.train_on_vocab_text(job, runner)
        generated = generate.generate(job, runner)
    if job.untrained:  # Without max_cases, the later call of the filters finds this one's result.
        job = vocab.train_on_examples(job, runner, filter.apply_filters(job, runner, filters, generated, None)[0])
    return job, generate.within_max_cases(job, generated)
