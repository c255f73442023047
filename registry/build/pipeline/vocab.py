"""Learning a vocabulary: tasks count the tokens of the raw spool, and one learns from the sums."""

from __future__ import annotations

import copy
from collections.abc import Iterable, Iterator
from typing import Any

from shardwright.registry import storage
from shardwright.registry._util.hashes import sha256
from shardwright.registry._util.lazy import np, pa
from shardwright.registry.build.chunks import Chunk, ChunkWriter, Numbered, first, grouped, read_chunks, total_size
from shardwright.registry.build.execution.runner import Runner
from shardwright.registry.build.execution.tasks import Stage, without_problem
from shardwright.registry.build.job import Job
from shardwright.registry.build.pipeline.generate import guarded_batches, seeded
from shardwright.registry.build.vocabs import VocabFile, vocabs_of
from shardwright.registry.features import Text
from shardwright.registry.features.batch import BadValue, locate_bad_value
from shardwright.registry.records.columns import unpack
from shardwright.registry.vocab import Vocab, merge_counts

_OWN_TEXT = "vocab_text"  # The one column of what that method yields.


def learn_vocab(job: Job, runner: Runner, vocab: Vocab, chunks: list[Chunk] | None, origin: str) -> VocabFile:
    """Learn from the train split's `chunks`, or with none from the problem's `vocab_text`."""
    feature = vocabs_of(job.features)[vocab][0]  # Tasks name a vocabulary by a feature that holds it.
    own_text = chunks is None
    if chunks is None:
        here = job.problem is not None and job.problem.in_order
        reading = Stage("reading the vocabulary's text", spool_text, job)
        chunks = reading.run(None if here else runner, [{"feature": feature}])[0]["chunks"]
    job, chunks = without_problem(job), first(chunks, vocab.max_samples)
    counting = Stage("counting tokens", count, job, feature=feature, own_text=own_text)
    tables = counting.run(runner, [{"chunks": group} for group in grouped(chunks)], total_size(chunks))
    (learnt,) = Stage("learning the vocabulary", learn, job).run(runner, [{"feature": feature, "tables": tables}])
    file = vocab.file_name(job.layout.name)
    return VocabFile(vocab, file, job.spool.path(learnt["file"]), learnt["sha256"], learnt["entries"], origin)


def spool_text(job: Job, feature: str) -> dict[str, Any]:
    assert job.problem is not None
    problem, vocab = job.problem if job.problem.in_order else copy.copy(job.problem), _vocab(job, feature)
    where, writer, done = f"the vocab_text of {job.layout.name}", ChunkWriter(job.spool), 0

    def examples() -> Iterator[dict[str, str]]:
        yield from ({_OWN_TEXT: text} for text in problem.vocab_text(job.context(vocab=vocab)))

    with seeded(None if problem.in_order else job.recipe.seed):
        for batch, size in guarded_batches(examples(), vocab.max_samples, where):
            writer.add(Numbered(batch, where, np.arange(done, done + len(batch))), size)
            done += len(batch)
    return writer.finish()


def count(job: Job, feature: str, own_text: bool, chunks: list[Chunk]) -> str:
    vocab = _vocab(job, feature)
    texts: Any = {_OWN_TEXT: Text()} if own_text else {n: job.features[n] for n in vocabs_of(job.features)[vocab]}

    def tables() -> Iterator[pa.Table]:
        for numbered in read_chunks(job.spool, chunks):
            for name, text in texts.items():
                try:
                    strings = locate_bad_value(name, numbered.batch.values(name, text.default), text.texts)
                except BadValue as error:
                    raise numbered.blame(error) from error.__cause__
                yield vocab.count(unpack(strings)[0])

    return job.spool.put(_summed(tables()))


def learn(job: Job, feature: str, tables: list[str]) -> dict[str, Any]:
    vocab, file = _vocab(job, feature), job.spool.new_file()
    content = vocab.learn(_summed(map(job.spool.get, tables)))
    storage.write(job.spool.path(file), content)
    return {"file": file, "sha256": sha256(content), "entries": vocab.load(content, feature).vocab_size}


def _summed(tables: Iterable[pa.Table]) -> pa.Table:
    held: list[pa.Table] = []
    for table in tables:
        held = [merge_counts([*held, table])] if len(held) == 8 else [*held, table]
    return held[0] if len(held) == 1 else merge_counts(held)


def _vocab(job: Job, feature: str) -> Vocab:
    return next(vocab for vocab, names in vocabs_of(job.features).items() if feature in names)
