"""The vocab stage: tasks count the tokens of the raw examples, and one trains the vocabulary on the sums."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from shardwright.registry import storage
from shardwright.registry._util.hashes import sha256
from shardwright.registry._util.lazy import np, pa
from shardwright.registry._util.seeding import seeded
from shardwright.registry.build.batching import NumberedBatch, batch_user_examples
from shardwright.registry.build.execution.runner import Runner
from shardwright.registry.build.execution.spool import Chunk, ChunkWriter, group_chunks, limit_chunks, total_size
from shardwright.registry.build.execution.tasks import run_tasks
from shardwright.registry.build.job import Job
from shardwright.registry.build.pipeline.generate import Generated
from shardwright.registry.build.vocab_files import VocabFile
from shardwright.registry.features import Feature, Text
from shardwright.registry.features.vocabs import collect_texts, vocabs_of
from shardwright.registry.vocab import Vocab, merge_counts

_VOCAB_TEXT = "vocab_text"  # The one column of what that method yields.


class CountTask(NamedTuple):
    """Some text to count the tokens of."""

    vocab: int  # Its position among the job's vocabularies.
    chunks: list[Chunk]


class TrainTask(NamedTuple):
    """All the token counts of one vocabulary."""

    vocab: int
    tables: list[str]  # In the spool.


class TrainedVocab(NamedTuple):
    """A new vocabulary in the spool."""

    file: str
    sha256: str
    entries: int


def train_on_vocab_text(job: Job, runner: Runner) -> Job:
    """Train the missing vocabularies on the problem's `vocab_text`, if it has that method."""
    for vocab in job.untrained if job.plan.has_vocab_text else ():
        parallel = None if job.plan.in_order else runner
        (chunks,) = run_tasks("reading the vocabulary's text", spool_vocab_text, job, [_position(job, vocab)], parallel)
        job = _train(job, runner, vocab, chunks)
    return job


def train_on_examples(job: Job, runner: Runner, generated: Generated) -> Job:
    """Train the missing vocabularies on the train split."""
    train = job.plan.train
    for vocab in job.untrained:
        job = _train(job, runner, vocab, [c for part in generated.get(train, []) for c in part.chunks.get(train, [])])
    return job


def _train(job: Job, runner: Runner, vocab: Vocab, chunks: list[Chunk]) -> Job:
    position, chunks = _position(job, vocab), limit_chunks(chunks, vocab.max_samples)
    counting, bare_job = [CountTask(position, group) for group in group_chunks(chunks)], job.without_problem()
    tables = run_tasks("counting tokens", count_tokens, bare_job, counting, runner, total_size(chunks))
    (new,) = run_tasks("training the vocabulary", train_vocab, bare_job, [TrainTask(position, tables)], runner)
    file, location = vocab.file_name(job.plan.name), job.spool.path(new.file)
    return dataclasses.replace(
        job,
        vocabs={**job.vocabs, vocab: VocabFile(vocab, file, location, new.sha256, new.entries, job.untrained[vocab])},
        untrained={other: inputs for other, inputs in job.untrained.items() if other != vocab},
    )


def spool_vocab_text(job: Job, position: int) -> list[Chunk]:
    """The task that runs the problem's `vocab_text`."""
    problem, vocab = job.problem_for_task(), _vocab_at(job, position)
    where, writer, done = f"the vocab_text of {job.plan.name}", ChunkWriter(job.spool), 0

    def examples() -> Iterator[dict[str, str]]:
        yield from ({_VOCAB_TEXT: text} for text in problem.vocab_text(job.context(vocab=vocab)))

    with seeded(None if job.plan.in_order else job.plan.seed):
        for batch, size in batch_user_examples(examples(), vocab.max_samples, where):
            writer.add(NumberedBatch(batch, where, np.arange(done, done + len(batch))), size)
            done += len(batch)
    return writer.finish()


def count_tokens(job: Job, task: CountTask) -> str:
    """The task that spools a table of token counts."""
    vocab = _vocab_at(job, task.vocab)
    features: dict[str, Feature] = {name: job.features[name] for name in vocabs_of(job.features)[vocab]}
    if job.plan.has_vocab_text:
        features = {_VOCAB_TEXT: Text()}

    def tables() -> Iterator[pa.Table]:
        for numbered in job.spool.read_chunks(task.chunks):
            for name, feature in features.items():
                with numbered.locating_errors():
                    texts = collect_texts(name, feature, vocab, numbered.batch)
                yield vocab.count(texts)

    return job.spool.put(_sum_counts(tables()))


def train_vocab(job: Job, task: TrainTask) -> TrainedVocab:
    """The task that trains a vocabulary."""
    vocab, file = _vocab_at(job, task.vocab), job.spool.new_file()
    content = vocab.learn(_sum_counts(map(job.spool.get, task.tables)))
    storage.write(job.spool.path(file), content)
    return TrainedVocab(file, sha256(content), vocab.load(content, str(vocab.file_name(job.plan.name))).vocab_size)


def _sum_counts(tables: Iterable[pa.Table]) -> pa.Table:
    held: list[pa.Table] = []
    for table in tables:
        held = [merge_counts([*held, table])] if len(held) == 8 else [*held, table]
    return held[0] if len(held) == 1 else merge_counts(held)


def _position(job: Job, vocab: Vocab) -> int:
    return list(vocabs_of(job.features)).index(vocab)


def _vocab_at(job: Job, position: int) -> Vocab:
    return list(vocabs_of(job.features))[position]
