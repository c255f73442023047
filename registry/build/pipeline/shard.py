"""Which records go into which shard."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Mapping
from typing import NamedTuple

from shardwright.registry.build.assemble import assemble
from shardwright.registry.build.execution.runner import Runner
from shardwright.registry.build.execution.tasks import Stage
from shardwright.registry.build.job import Job
from shardwright.registry.build.pipeline.filter import find_duplicates, hash_run, redeal
from shardwright.registry.build.pipeline.spool import Run
from shardwright.registry.dataset.layout import MAX_SHARDS
from shardwright.registry.dataset.manifest import Shard, Split
from shardwright.registry.errors import UsageError

Part = list[Run]
Skipped = Mapping[str, Counter[str]]


class Sharded(NamedTuple):
    splits: dict[str, Split]
    staged: dict[str, str]  # Where each shard waits.


def make_shards(job: Job, runner: Runner, parts: dict[str, list[Part]], skipped: Skipped) -> Sharded:
    recipe = job.recipe
    lanes = {split: recipe.lanes(split) for split in parts}
    if recipe.is_redealt:
        parts, lanes = _redeal(job, runner, parts, skipped)
    # A pool is a sequence of runs that is dealt round robin, and a shard is one number in a pool.
    pools: dict[str, list[Run]] = {}
    shards: dict[str, list[tuple[str, int]]] = {}
    for split, each in parts.items():
        if recipe.dealing == "by_part":
            own = {f"{split}/{number}": part for number, part in enumerate(each or [[]])}
            shards[split] = [(pool, 0) for pool in own]
        else:
            own = {split: _runs(each)}
            shards[split] = [(split, number) for number in range(lanes[split])]
        pools |= own
        if len(shards[split]) > MAX_SHARDS:
            raise UsageError(f"The {split} split would have more than {MAX_SHARDS:,} shards. Make them larger.")
    if recipe.dealing == "across_splits":
        dealt = iter(shards[recipe.train])
        shards = {split: [next(dealt) for _ in range(count)] for split, count in recipe.shards.items()}
    return _assemble(job, runner, pools, shards, skipped)


def _assemble(
    job: Job, runner: Runner, pools: dict[str, list[Run]], shards: dict[str, list[tuple[str, int]]], skipped: Skipped
) -> Sharded:
    # Splits of few shards first: theirs tend to be the largest.
    order = [shard for each in sorted(shards.values(), key=len) for shard in each]
    tasks = [{"pool": pool, "number": number} for pool, number in order]
    stage = Stage("writing shards", assemble, job, pools=pools)
    results = dict(zip(order, stage.run(runner, tasks, _size(_runs(list(pools.values()))) // 32), strict=True))
    sharded = Sharded({}, {})
    for split, each in shards.items():
        tokens: Counter[str] = Counter()
        entries = []
        for number, shard in enumerate(each):
            file = job.layout.shard(split, number, len(each))
            entries.append(Shard(file, *results[shard]["written"]))
            sharded.staged[file] = job.spool.path(results[shard]["file"])
            tokens.update(results[shard]["tokens"])
        sharded.splits[split] = Split(entries, dict(sorted(skipped[split].items())), dict(sorted(tokens.items())))
    return sharded


def _redeal(
    job: Job, runner: Runner, parts: dict[str, list[Part]], skipped: Skipped
) -> tuple[dict[str, list[Part]], dict[str, int]]:
    recipe = job.recipe
    runs = {split: _runs(each) for split, each in parts.items()}
    every = _runs(list(runs.values()))
    sizes = {split: _size(each) for split, each in runs.items()}
    masks: dict[str, str] = {}
    if recipe.dedupe:
        hashed = iter(
            Stage("hashing records", hash_run, job).run(runner, [{"run": run} for run in every], _size(every))
        )
        hashes = {split: [next(hashed) for _ in each] for split, each in runs.items()}
        (found,) = Stage("finding duplicates", find_duplicates, job).run(runner, [{"hashes": hashes}])
        for split, each in runs.items():
            skipped[split].update(found[split]["skipped"])
            masks |= {run["file"]: mask for run, mask in zip(each, found[split]["masks"], strict=True)}
            sizes[split] = sizes[split] * found[split]["kept"] // max(1, sum(run["count"] for run in each))
    most = recipe.shard_size
    lanes = {split: max(1, math.ceil(sizes[split] / most)) if most else recipe.lanes(split) for split in parts}
    tasks = [{"run": run, "mask": masks.get(run["file"]), "lanes": lanes[s]} for s in runs for run in runs[s]]
    dealt = iter(Stage("dealing", redeal, job).run(runner, tasks, _size(every) // 8))
    job.spool.delete(run["file"] for run in every)
    return {split: [_runs([next(dealt) for _ in part]) for part in each] for split, each in parts.items()}, lanes


def _runs(parts: list[Part]) -> list[Run]:
    return [run for part in parts for run in part]


def _size(runs: list[Run]) -> int:
    return sum(run["size"] for run in runs)
