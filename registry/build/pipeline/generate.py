"""The task that runs a generator over one part."""

from __future__ import annotations

import copy
import random
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any

from shardwright.registry._util.hashes import json_sha256
from shardwright.registry._util.lazy import np
from shardwright.registry.build.chunks import ChunkWriter, Numbered
from shardwright.registry.build.job import Job
from shardwright.registry.build.pipeline.batching import batches
from shardwright.registry.build.pipeline.encode import RunWriter
from shardwright.registry.build.pipeline.holdout import rows_by_split
from shardwright.registry.errors import DataError, short_repr, wrap_user_errors
from shardwright.registry.features import Batch
from shardwright.registry.features.batch import BadValue
from shardwright.registry.features.infer import Inference


def generate(job: Job, stream: str, number: int, part: Any, limit: int | None) -> dict[str, Any]:
    """Spool up to about `limit` examples. Those past `max_cases` are there only for a vocabulary to learn from."""
    assert job.problem is not None
    problem = job.problem if job.problem.in_order else copy.copy(job.problem)  # No part sees what another left on it.
    context = job.context(part=part)
    where = f"the {stream} split of {job.layout.name}" + ("" if part is None else f", part {short_repr(part)}")
    output = _Output(job, stream, where)
    head = None if job.recipe.holdout else job.recipe.max_cases
    with seeded(None if problem.in_order else int(json_sha256([job.recipe.seed, stream, number])[:8], 16)):
        examples = _deferred(lambda: problem.generator(stream, context))
        for batch, size in guarded_batches(examples, head, where):
            output.add(batch, size, observe=job.infers)
        skipped = Counter(context.skipped)
        if head is not None and output.count >= head and (limit is None or output.count < limit):
            for batch, size in guarded_batches(examples, limit and limit - output.count, where):
                output.add(batch, size, observe=False)
    splits = {split: writer.finish() for split, writer in output.writers.items()}
    return {"splits": splits, "count": output.count, "skipped": skipped, "observed": output.inference.observed}


class _Output:
    def __init__(self, job: Job, stream: str, where: str) -> None:
        self._job, self._stream, self._where = job, stream, where
        self.writers: dict[str, ChunkWriter | RunWriter] = {}
        self.inference = Inference()
        self.count = 0

    def add(self, batch: Batch, size: int, observe: bool) -> None:
        job, recipe = self._job, self._job.recipe
        numbered = Numbered(batch, self._where, np.arange(self.count, self.count + len(batch)))
        self.count += len(batch)
        try:
            if observe:
                self.inference.add(batch, declared=job.features)
            if not recipe.holdout or self._stream != recipe.train:
                return self._write(self._stream, numbered, size)
            shares = list(rows_by_split(batch, recipe.holdout, recipe.holdout_key, self._stream))
        except BadValue as error:
            raise numbered.blame(error) from error.__cause__
        if not job.infers and recipe.holdout_key not in job.features:  # A key need not be stored.
            batch = Batch({name: values for name, values in batch.columns.items() if name != recipe.holdout_key})
        for split, rows in shares:
            self._write(
                split, Numbered(batch.take(rows), self._where, numbered.numbers[rows]), size * len(rows) // len(batch)
            )
        return None

    def _write(self, split: str, numbered: Numbered, size: int) -> None:
        if split not in self.writers:
            self.writers[split] = (
                RunWriter(self._job, split) if self._job.encodes_at_once else ChunkWriter(self._job.spool)
            )
        self.writers[split].add(numbered, size)


def _deferred(start: Callable[[], Iterable[Any]]) -> Iterator[Any]:
    """So that the call, too, happens under the guard. It may return a list, or fail before its first example."""
    examples = start()
    if examples is None or isinstance(examples, dict):
        raise DataError(f"the method returned {short_repr(examples)}; it must yield its examples")
    yield from examples


def guarded_batches(examples: Iterable[Any], most: int | None, where: str) -> Iterator[tuple[Batch, int]]:
    try:
        with wrap_user_errors(f"The generator of {where}"):
            yield from batches(examples, most)
    except DataError as error:
        raise DataError(f"In {where}: {error}") from error.__cause__


@contextmanager
def seeded(seed: int | None) -> Iterator[None]:
    """Seed `random` and NumPy for the block, and give the caller's own state back after it. None leaves them alone."""
    if seed is None:
        yield
        return
    states = random.getstate(), np.random.get_state()
    random.seed(seed)
    np.random.seed(seed % 2**32)
    try:
        yield
    finally:
        random.setstate(states[0])
        np.random.set_state(states[1])
