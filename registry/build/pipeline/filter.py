"""Dealing that must wait for all records: dropping duplicates, and choosing the number of shards by size."""

from __future__ import annotations

import hashlib
from collections import Counter
from typing import Any

from shardwright.registry._util.lazy import np, pa, pc
from shardwright.registry.build.job import Job
from shardwright.registry.build.pipeline.spool import Run
from shardwright.registry.records.columns import binaries, to_bytes

_DIGEST = 16


def hash_run(job: Job, run: Run) -> str:
    records = to_bytes(job.spool.read_lane(run, 0))
    return job.spool.put(b"".join(hashlib.sha256(record).digest()[:_DIGEST] for record in records))


def find_duplicates(job: Job, hashes: dict[str, list[str]]) -> dict[str, Any]:
    """The rows to keep of each run: the first of equal records, and in train none that another split has."""
    runs = {split: [job.spool.get(file) for file in files] for split, files in hashes.items()}
    digests = {split: _digests(b"".join(each)) for split, each in runs.items()}
    found = {}
    for split, own in digests.items():
        # Distinct values are numbered as they first appear.
        numbers = own.dictionary_encode().indices.to_numpy()
        keep = np.diff(np.maximum.accumulate(numbers), prepend=-1) > 0
        skipped = Counter({"duplicate": int((~keep).sum())})
        for other in digests if split == job.recipe.train else ():
            if other != split:
                leaked = keep & pc.is_in(own, digests[other]).to_numpy(zero_copy_only=False)
                skipped[f"also in {other}"] = int(leaked.sum())
                keep &= ~leaked
        masks = np.split(keep, np.cumsum([len(run) // _DIGEST for run in runs[split]], dtype=int))[:-1]
        found[split] = {"masks": list(map(job.spool.put, masks)), "kept": int(keep.sum()), "skipped": +skipped}
    return found


def redeal(job: Job, run: Run, mask: str | None, lanes: int) -> list[Run]:
    records = job.spool.read_lane(run, 0)
    records = records.filter(job.spool.get(mask)) if mask else records
    return [job.spool.write_run([records], lanes)] if len(records) else []


def _digests(joined: bytes) -> pa.Array:
    return binaries(joined, np.arange(0, len(joined) + 1, _DIGEST))
