"""The task that makes one shard: gather its lane from each run, shuffle, pack, write."""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Iterator
from typing import Any

from shardwright.registry import storage
from shardwright.registry._util.lazy import np
from shardwright.registry.build.job import Job
from shardwright.registry.build.pipeline.pack import packed
from shardwright.registry.build.pipeline.spool import Run
from shardwright.registry.records.columns import Array, Binaries
from shardwright.registry.records.shuffle import Keyed, in_key_order, shuffle_keys
from shardwright.registry.records.writer import write_framed


def assemble(job: Job, pools: dict[str, list[Run]], pool: str, number: int) -> dict[str, Any]:
    """Shard `number` of those that the runs of `pool` are dealt over."""
    recipe, pieces = job.recipe, _gather(job, pools[pool], number)
    if recipe.shuffle:
        scratch = storage.tmp_dir(job.files.fetcher.tmp_dir) if storage.is_remote(job.staging) else job.staging
        os.makedirs(scratch, exist_ok=True)
        keyed = (Keyed(shuffle_keys(recipe.seed, pool, positions), records) for positions, records in pieces)
        batches = in_key_order(keyed, job.buffer_size, scratch)
    else:
        batches = (records for _, records in pieces)
    tokens: Counter[str] = Counter()
    if recipe.pack or recipe.packed_length:
        batches = packed(job, batches, tokens)
    file = job.spool.new_file()
    written = write_framed(batches, job.spool.path(file), recipe.compression)
    return {"file": file, "written": written, "tokens": tokens}


def _gather(job: Job, runs: list[Run], number: int) -> Iterator[tuple[Array, Binaries]]:
    """The records whose position among all is `number` modulo the number of shards, with those positions."""
    before = 0
    for run in runs:
        lane = (number - before) % run["lanes"]
        if lane < run["count"]:
            yield before + np.arange(lane, run["count"], run["lanes"]), job.spool.read_lane(run, lane)
        before += run["count"]
