"""`--dedupe`, which compares encoded records, and drops duplicates and leaks."""

from __future__ import annotations

import hashlib
from collections import Counter
from functools import partial
from typing import NamedTuple

from shardwright.registry._util.lazy import np
from shardwright.registry.build.execution.runner import Runner
from shardwright.registry.build.execution.spool import Run, Sections, total_size
from shardwright.registry.build.execution.tasks import run_tasks
from shardwright.registry.build.job import Job
from shardwright.registry.build.pipeline import matching, pack
from shardwright.registry.build.pipeline.encode import EncodedSplit
from shardwright.registry.records.columns import to_bytes

_DIGEST_SIZE = 16
_HASHED_AT_ONCE = 2**14


class SplitMasks(NamedTuple):
    """Which records of a split to keep."""

    files: list[str]  # A spooled array of booleans for each run.
    kept: int
    skipped: Counter[str]


def find_duplicates(job: Job, runner: Runner, splits: dict[str, EncodedSplit]) -> dict[str, SplitMasks]:
    """Mask all but the first of equal records, and in train all that another split has."""
    runs = {name: split.runs for name, split in splits.items()}
    return matching.run_once("finding duplicates", _find_duplicates, job, runner, runs)


def _find_duplicates(job: Job, runner: Runner, by_split: dict[str, list[Run]]) -> dict[str, SplitMasks]:
    runs, splits = [run for own in by_split.values() for run in own], [s for s, own in by_split.items() for _ in own]
    if not runs:
        return {}
    records = sum(run.records for run in runs)
    hashing = partial(hash_run, ranges=matching.count_ranges(job, 2 * records))  # A digest is as long as two keys.
    keys = run_tasks("hashing records", hashing, job, runs, runner, total_size(runs))
    matched = matching.match_keys(job, runner, keys, splits, records)
    masking = partial(mask_run, matched=matched, splits=splits)
    masks = run_tasks("marking duplicates", masking, job, list(enumerate(keys)), runner, records)
    found = {}
    for name, own in by_split.items():
        results = [mask for mask, split in zip(masks, splits, strict=True) if split == name]
        skipped = sum((counts for _, counts in results), Counter[str]())
        found[name] = SplitMasks([file for file, _ in results], sum(r.records for r in own) - skipped.total(), skipped)
    return found


def hash_run(job: Job, run: Run, ranges: int) -> Sections:
    """The task that spools a digest of each record of a run, as far as it will be stored."""
    records, digests = job.spool.read_lane(run, 0), bytearray()
    for start in range(0, len(records), _HASHED_AT_ONCE):
        stored = to_bytes(pack.strip_dropped(job, records[start : start + _HASHED_AT_ONCE]))
        digests += b"".join([hashlib.sha256(record).digest()[:_DIGEST_SIZE] for record in stored])
    del records
    return matching.spool_keys(job, np.frombuffer(digests, f"S{_DIGEST_SIZE}")[:, None], ranges)


def mask_run(
    job: Job, task: tuple[int, Sections], matched: list[Sections], splits: list[str]
) -> tuple[str, Counter[str]]:
    """The task that spools which records of a run stay, and counts the others."""
    earlier, elsewhere = (places[:, 0] for places in matching.read_firsts(job, *task, matched))
    is_first = earlier == matching.NO_PLACE
    is_leaked = is_first & (elsewhere != matching.NO_PLACE)
    skipped = Counter({"duplicate": int((~is_first).sum())})
    for block, count in enumerate(np.bincount(matching.from_places(elsewhere[is_leaked])[0]).tolist()):
        skipped[f"also in {splits[block]}"] += count
    return job.spool.put(is_first & ~is_leaked), +skipped
