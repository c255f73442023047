"""The filter stage, which sees all records of a build at once. `--dedupe` drops duplicates and leaks here."""

from __future__ import annotations

import hashlib
from collections import Counter
from typing import NamedTuple

from shardwright.registry._util.lazy import np, pa, pc
from shardwright.registry.build.execution.runner import Runner
from shardwright.registry.build.execution.spool import Run, total_size
from shardwright.registry.build.execution.tasks import run_tasks
from shardwright.registry.build.job import Job
from shardwright.registry.build.pipeline.encode import EncodedSplit
from shardwright.registry.records.columns import binaries, to_bytes

_DIGEST_SIZE = 16


class SplitMasks(NamedTuple):
    """Which records of a split to keep."""

    files: list[str]  # A spooled array of booleans for each run.
    kept: int
    skipped: Counter[str]


def find_duplicates(job: Job, runner: Runner, splits: dict[str, EncodedSplit]) -> dict[str, SplitMasks]:
    """Mask all but the first of equal records, and in train all that another split has."""
    runs = [run for split in splits.values() for run in split.runs]
    files = iter(run_tasks("hashing records", hash_run, job, runs, runner, total_size(runs)))
    hashes = {name: [next(files) for _ in split.runs] for name, split in splits.items()}
    return run_tasks("finding duplicates", compare_hashes, job, [hashes], runner)[0]


def hash_run(job: Job, run: Run) -> str:
    """The task that spools a digest of each record of a run."""
    records = to_bytes(job.spool.read_lane(run, 0))
    return job.spool.put(b"".join(hashlib.sha256(record).digest()[:_DIGEST_SIZE] for record in records))


def compare_hashes(job: Job, hashes: dict[str, list[str]]) -> dict[str, SplitMasks]:
    """The task that turns the digests of all runs into masks."""
    runs = {split: [job.spool.get(file) for file in files] for split, files in hashes.items()}
    digests = {split: _split_digests(b"".join(each)) for split, each in runs.items()}
    found = {}
    for split, own in digests.items():
        # Distinct values are numbered as they first appear.
        numbers = own.dictionary_encode().indices.to_numpy()
        keep = np.diff(np.maximum.accumulate(numbers), prepend=-1) > 0
        skipped = Counter({"duplicate": int((~keep).sum())})
        for other in digests if split == job.plan.train else ():
            if other != split:
                leaked = keep & pc.is_in(own, digests[other]).to_numpy(zero_copy_only=False)
                skipped[f"also in {other}"] = int(leaked.sum())
                keep &= ~leaked
        masks = np.split(keep, np.cumsum([len(run) // _DIGEST_SIZE for run in runs[split]], dtype=int))[:-1]
        found[split] = SplitMasks(list(map(job.spool.put, masks)), int(keep.sum()), +skipped)
    return found


def _split_digests(joined: bytes) -> pa.Array:
    return binaries(joined, np.arange(0, len(joined) + 1, _DIGEST_SIZE))
