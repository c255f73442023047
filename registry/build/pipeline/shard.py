"""The shard stage: assign records to shards round robin, then shuffle, pack and write each shard in one task."""

from __future__ import annotations

import dataclasses
import math
import os
from collections import Counter
from collections.abc import Iterator, Mapping
from functools import partial
from typing import NamedTuple

from shardwright.registry import storage
from shardwright.registry._util.lazy import np
from shardwright.registry.build.execution.runner import Runner
from shardwright.registry.build.execution.spool import Run, total_size
from shardwright.registry.build.execution.tasks import run_tasks
from shardwright.registry.build.job import Job
from shardwright.registry.build.pipeline.balance import ClassCounts, count_classes, find_labels
from shardwright.registry.build.pipeline.dedupe import SplitMasks
from shardwright.registry.build.pipeline.encode import EncodedSplit
from shardwright.registry.build.pipeline.pack import pack_records
from shardwright.registry.build.publish import Staged
from shardwright.registry.dataset.index import IndexWriter, index_name, join_indexes
from shardwright.registry.dataset.layout import MAX_SHARDS
from shardwright.registry.dataset.manifest import FileEntry, Shard, Split
from shardwright.registry.errors import UsageError
from shardwright.registry.records.columns import Array, Binaries, sizes
from shardwright.registry.records.shuffle import Keyed, in_key_order, shuffle_keys
from shardwright.registry.records.writer import write_framed

Pools = dict[str, list[Run]]  # A pool is a sequence of runs whose records go round a set of shards.


class ShardTask(NamedTuple):
    """One shard: every nth record of a pool, from `number` on."""

    pool: str
    number: int


class WrittenShard(NamedTuple):
    """A finished shard in the spool."""

    shard: Shard  # Under its name in the spool.
    index_file: str  # Its name in the spool.
    tokens: Counter[str]
    classes: ClassCounts


class ReshardTask(NamedTuple):
    """A run to write again, with only the records of `mask`, in so many lanes."""

    run: Run
    mask: str | None
    lanes: int


def write_shards(
    job: Job, runner: Runner, encoded: dict[str, EncodedSplit], masks: Mapping[str, SplitMasks]
) -> tuple[Staged, dict[str, list[WrittenShard]]]:
    """Write all shards and each split's index into the spool. The manifest has no features yet."""
    plan = job.plan
    lanes = {name: _count_lanes(job, name, split, masks.get(name)) for name, split in encoded.items()}
    if plan.needs_resharding:
        encoded = _reshard(job, runner, encoded, masks, lanes)
    pools, by_split = _assign(job, encoded, lanes)
    # Splits of few shards go first, since theirs tend to be the largest.
    tasks = [task for each in sorted(by_split.values(), key=len) for task in each]
    size = sum(split.size for split in encoded.values()) // 32  # Copying a byte costs far less than making it.
    results = run_tasks("writing shards", partial(write_shard, pools=pools), job, tasks, runner, size)
    written = dict(zip(tasks, results, strict=True))

    splits, files, indexes = {}, {}, {}
    for name, each in by_split.items():
        shards, tokens = [], Counter[str]()
        for number, task in enumerate(each):
            spooled = written[task].shard
            shards.append(
                Shard(plan.layout.shard(name, number, len(each)), spooled.examples, spooled.size, spooled.sha256)
            )
            files[shards[-1].file] = job.spool.path(spooled.file)
            tokens.update(written[task].tokens)
        skipped = encoded[name].skipped if name in encoded else {}
        splits[name] = Split(shards, dict(sorted(skipped.items())), dict(sorted(tokens.items())))
        files[index := index_name(plan.name, name)] = job.spool.path(job.spool.new_file())
        parts = [job.spool.path(written[task].index_file) for task in each]
        indexes[index] = FileEntry(sha256=join_indexes(parts, files[index]))
    manifest = dataclasses.replace(plan.empty_manifest(), splits=splits, files=dict(sorted(indexes.items())))
    return Staged(manifest, files), {name: [written[task] for task in each] for name, each in by_split.items()}


def _count_lanes(job: Job, name: str, split: EncodedSplit, masks: SplitMasks | None) -> int:
    if not job.plan.shard_size:
        return job.plan.lanes(name)
    size = split.size * masks.kept // max(1, sum(run.records for run in split.runs)) if masks else split.size
    return max(1, math.ceil(size / job.plan.shard_size))


def _reshard(
    job: Job, runner: Runner, encoded: dict[str, EncodedSplit], masks: Mapping[str, SplitMasks], lanes: dict[str, int]
) -> dict[str, EncodedSplit]:
    """Apply the masks, and divide the runs into lanes, now that the number of shards is known."""
    tasks = [
        ReshardTask(run, masks[name].files[number] if name in masks else None, lanes[name])
        for name, split in encoded.items()
        for number, run in enumerate(split.runs)
    ]
    size = total_size(task.run for task in tasks) // 8
    rewritten = iter(run_tasks("assigning records to shards", reshard_run, job, tasks, runner, size))
    job.spool.delete(task.run.file for task in tasks)
    return {
        name: EncodedSplit(
            [[run for _ in part for run in next(rewritten)] for part in split.parts],
            split.skipped + masks[name].skipped if name in masks else split.skipped,
        )
        for name, split in encoded.items()
    }


def reshard_run(job: Job, task: ReshardTask) -> list[Run]:
    """The task that rewrites one run. It returns none where no record is left."""
    records = job.spool.read_lane(task.run, 0)
    records = records.filter(job.spool.get(task.mask)) if task.mask else records
    return [job.spool.write_run([records], task.lanes)] if len(records) else []


def _assign(
    job: Job, encoded: dict[str, EncodedSplit], lanes: dict[str, int]
) -> tuple[Pools, dict[str, list[ShardTask]]]:
    """Decide which records make up each shard of each split."""
    plan = job.plan
    pools: Pools = {}
    shards: dict[str, list[ShardTask]] = {}
    for name, split in encoded.items():
        if plan.dealing == "by_part":
            # A pool's name seeds its shuffle, which in an incremental build must not depend on the part's position.
            seeds = [part.seed for part in job.parts[plan.generated_by(name)]] if job.parts else range(len(split.parts))
            own = {f"{name}/{seed}": part for seed, part in zip(seeds, split.parts, strict=True)} or {f"{name}/0": []}
            shards[name] = [ShardTask(pool, 0) for pool in own]
        else:
            own = {name: split.runs}
            shards[name] = [ShardTask(name, number) for number in range(lanes[name])]
        pools |= own
        if len(shards[name]) > MAX_SHARDS:
            raise UsageError(f"The {name} split would have more than {MAX_SHARDS:,} shards. Make them larger.")
    if plan.dealing == "across_splits":
        remaining = iter(shards[plan.train])
        shards = {name: [next(remaining) for _ in range(count)] for name, count in plan.shards.items()}
    return pools, shards


def write_shard(job: Job, task: ShardTask, pools: Pools) -> WrittenShard:
    """The task that gathers one shard's records, shuffles and packs them, and writes the file."""
    plan, gathered = job.plan, _gather(job, pools[task.pool], task.number)
    if plan.shuffle:
        scratch = storage.tmp_dir(job.files.fetcher.tmp_dir) if storage.is_remote(job.work_dir) else job.work_dir
        os.makedirs(scratch, exist_ok=True)
        keyed = (Keyed(shuffle_keys(plan.seed, task.pool, positions), records) for positions, records in gathered)
        batches = in_key_order(keyed, job.buffer_size, scratch)
    else:
        batches = (records for _, records in gathered)
    tokens: Counter[str] = Counter()
    if plan.is_packed:
        batches = pack_records(job, batches, tokens)
    classes: ClassCounts = {key: Counter() for key in find_labels(job)}
    file, index_file = job.spool.new_file(), job.spool.new_file()
    with storage.writing(job.spool.path(index_file)) as output:
        index = IndexWriter(output.write)

        def note(batch: Binaries) -> Binaries:
            index.add(sizes(batch))
            count_classes(classes, batch)
            return batch

        shard = Shard(file, *write_framed(map(note, batches), job.spool.path(file), plan.compression))
        index.finish(shard.sha256)
    return WrittenShard(shard, index_file, tokens, classes)


def _gather(job: Job, runs: list[Run], number: int) -> Iterator[tuple[Array, Binaries]]:
    """Yield the records whose position in the pool is `number` modulo the number of shards, with those positions."""
    before = 0
    for run in runs:
        lane = (number - before) % run.lanes
        if lane < run.records:
            yield before + np.arange(lane, run.records, run.lanes), job.spool.read_lane(run, lane)
        before += run.records
