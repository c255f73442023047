"""The encode stage: features turn batches of values into columns, and those become runs of framed records."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, NamedTuple

from shardwright.registry._util.lazy import np
from shardwright.registry.build.batching import NumberedBatch
from shardwright.registry.build.execution.runner import Runner
from shardwright.registry.build.execution.spool import Chunk, Run, group_chunks, limit_chunks, total_size
from shardwright.registry.build.execution.tasks import run_tasks
from shardwright.registry.build.job import Job
from shardwright.registry.build.pipeline.pack_examples import ExamplePacker
from shardwright.registry.errors import DataError
from shardwright.registry.features.batch import BadValue, encode_batch
from shardwright.registry.features.changes import Changes, counting_changes, warn_of_changes
from shardwright.registry.features.reading.lengths import count_longest_text
from shardwright.registry.records.columns import Binaries
from shardwright.registry.records.framing import frame
from shardwright.registry.records.serialize import serialize_batch

if TYPE_CHECKING:
    from shardwright.registry.build.pipeline.generate import Generated


class EncodeTask(NamedTuple):
    """Some raw examples of one part."""

    split: str
    chunks: list[Chunk]


class EncodedRuns(NamedTuple):
    """The records that one task wrote for one split."""

    runs: list[Run]
    skipped: Counter[str]
    changes: Changes


@dataclass
class EncodedSplit:
    """All records of one split, in the generator's order."""

    parts: list[list[Run]] = field(default_factory=list)
    skipped: Counter[str] = field(default_factory=Counter)
    skipped_by_part: list[Counter[str]] = field(default_factory=list)

    @property
    def runs(self) -> list[Run]:
        """The runs of all parts."""
        return [run for part in self.parts for run in part]

    @property
    def size(self) -> int:
        """The size of the records, in bytes."""
        return total_size(self.runs)


def encode(job: Job, runner: Runner, generated: Generated) -> dict[str, EncodedSplit]:
    """Encode what the generators' tasks left raw, up to `max_cases`, and collect the runs of each split."""
    plan = job.plan
    raw = [chunk for parts in generated.values() for part in parts for each in part.chunks.values() for chunk in each]
    splits = {split: EncodedSplit() for split in (generated if plan.dealing == "across_splits" else job.splits)}
    changes: Changes = Counter()
    tasks: list[EncodeTask] = []
    destinations: list[tuple[list[Run], Counter[str]]] = []
    for name, split in splits.items():
        left = plan.max_cases
        for part in generated[plan.generated_by(name)]:
            runs, skipped, changed = part.encoded.get(name, EncodedRuns([], Counter(), Counter()))
            changes.update(changed)
            changes.update(part.changes if name in generated else None)
            split.parts.append(list(runs))
            split.skipped_by_part.append(Counter(skipped))
            split.skipped_by_part[-1].update(part.skipped if name in generated else None)
            chunks = limit_chunks(part.chunks.get(name, []), left)
            left = left and left - sum(chunk.examples for chunk in chunks)
            for group in group_chunks(chunks, among=len(raw)):
                tasks.append(EncodeTask(name, group))
                destinations.append((split.parts[-1], split.skipped_by_part[-1]))
    results = run_tasks("encoding", encode_chunks, job, tasks, runner, sum(total_size(task.chunks) for task in tasks))
    for (runs, skipped), result in zip(destinations, results, strict=True):
        runs += result.runs
        skipped.update(result.skipped)
        changes.update(result.changes)
    for split in splits.values():
        for skipped in split.skipped_by_part:
            split.skipped.update(skipped)
    warn_of_changes(plan.name, changes)
    job.spool.delete(chunk.file for chunk in raw)  # To make room for the shards.
    return splits


def encode_chunks(job: Job, task: EncodeTask) -> EncodedRuns:
    """The task that encodes raw examples."""
    writer = RunWriter(job, task.split)
    for numbered in job.spool.read_chunks(task.chunks):
        writer.add(numbered)
    return writer.finish()


class RunWriter:
    """Encodes batches, and writes a run whenever half of the task's buffer is full."""

    def __init__(self, job: Job, split: str) -> None:
        self._job = job
        self._features = job.load_features(job.features)
        self._packer = ExamplePacker(self._features, job.plan) if job.plan.pack_examples else None
        self._lanes = 1 if job.plan.needs_resharding else job.plan.lanes(split)
        self._written = EncodedRuns([], Counter(), Counter())
        self._buffer: list[Binaries] = []
        self._size = 0

    def add(self, numbered: NumberedBatch) -> None:
        """Encode a batch."""
        with numbered.locating_errors(), counting_changes(self._written.changes):
            records = self._encode(numbered)
        if len(records):
            self._buffer.append(records)
            self._size += records.nbytes
        if self._size >= self._job.buffer_size // 2:
            self._flush()

    def finish(self) -> EncodedRuns:
        """Write what is left, and return all runs."""
        self._flush()
        return self._written

    def _encode(self, numbered: NumberedBatch) -> Binaries:
        try:
            columns = encode_batch(self._features, self._job.without_keys(numbered.batch, self._job.plan.filter_keys))
            records = serialize_batch(columns, len(numbered.batch))
        except BadValue:
            raise
        except DataError as error:
            first, last = numbered.numbers[[0, len(numbered.batch) - 1]]
            raise DataError(f"In {numbered.where}, among the examples {first} to {last}: {error}.") from None
        fits = np.ones(len(records), bool)
        if limit := self._job.plan.max_length:
            fits = count_longest_text(self._features, columns, len(records)) <= limit
            if not fits.all():
                self._written.skipped[f"longer than {limit} ids"] += int((~fits).sum())
        if self._packer:
            fits = self._packer.check(columns, fits, self._written.skipped)
        return frame(records if fits.all() else records.filter(fits))

    def _flush(self) -> None:
        if self._buffer:
            self._written.runs.append(self._job.spool.write_run(self._buffer, self._lanes))
        self._buffer, self._size = [], 0
