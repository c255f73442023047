"""From batches of values to runs of framed records."""

from __future__ import annotations

from collections import Counter
from typing import Any

from shardwright.registry._util.lazy import np
from shardwright.registry.build.chunks import Chunk, Numbered, read_chunks
from shardwright.registry.build.job import Job
from shardwright.registry.build.pipeline.spool import Run
from shardwright.registry.build.vocabs import vocabs_of
from shardwright.registry.errors import DataError
from shardwright.registry.features.batch import BadValue, encode_batch
from shardwright.registry.records.columns import Binaries
from shardwright.registry.records.framing import frame
from shardwright.registry.records.serialize import serialize_batch


def encode(job: Job, split: str, chunks: list[Chunk]) -> dict[str, Any]:
    """The task that encodes examples from the raw spool."""
    writer = RunWriter(job, split)
    for numbered in read_chunks(job.spool, chunks):
        writer.add(numbered)
    return writer.finish()


class RunWriter:
    def __init__(self, job: Job, split: str) -> None:
        self._job = job
        self._features = job.loaded(job.features)
        self._lanes = 1 if job.recipe.is_redealt else job.recipe.lanes(split)
        self._runs: list[Run] = []
        self._held: list[Binaries] = []
        self._size = 0
        self._skipped: Counter[str] = Counter()

    def add(self, numbered: Numbered, size: int = 0) -> None:
        records = self._records(numbered)
        if len(records):
            self._held.append(records)
            self._size += records.nbytes
        if self._size >= self._job.buffer_size // 2:
            self._flush()

    def finish(self) -> dict[str, Any]:
        self._flush()
        return {"runs": self._runs, "skipped": self._skipped}

    def _records(self, numbered: Numbered) -> Binaries:
        try:
            columns = encode_batch(self._features, numbered.batch)
            records = serialize_batch(columns, len(numbered.batch))
        except BadValue as error:
            raise numbered.blame(error) from error.__cause__
        except DataError as error:
            first, last = numbered.numbers[[0, len(numbered.batch) - 1]]
            raise DataError(f"In {numbered.where}, among the examples {first} to {last}: {error}.") from None
        if most := self._job.recipe.max_length:
            lengths = [columns[name].value_lengths() for names in vocabs_of(self._features).values() for name in names]
            fits = np.max(lengths, axis=0) <= most
            self._skipped += Counter({f"longer than {most} ids": int((~fits).sum())})
            records = records.filter(fits)
        return frame(records)

    def _flush(self) -> None:
        if self._held:
            self._runs.append(self._job.spool.write_run(self._held, self._lanes))
        self._held, self._size = [], 0
