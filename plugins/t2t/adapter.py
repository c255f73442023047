"""A T2T class as a Problem of the core. One that only writes samples takes the pipeline; any other writes its files."""

from __future__ import annotations

import dataclasses
import os
import random
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any, ClassVar

from shardwright.plugins.t2t import own_files, session
from shardwright.plugins.t2t.api import text_problems
from shardwright.plugins.t2t.api.encoders import native_to_unicode
from shardwright.plugins.t2t.api.problem import SPLIT_NAMES, Sealed, instance_of, is_users
from shardwright.plugins.t2t.session import Session
from shardwright.plugins.t2t.tf1 import flags
from shardwright.problems.formats.t2t_text import t2t_subwords
from shardwright.registry import Bytes, Context, Examples, Feature, Problem, Tensor, Text, Tokens, storage
from shardwright.registry._util.lazy import np
from shardwright.registry.build.pipeline.generate import seeded
from shardwright.registry.errors import wrap_user_errors
from shardwright.registry.sources import Fetcher
from shardwright.registry.vocab import Vocab


class Run:
    """The user's object, and where its random numbers have got to. Slots keep this out of the code's fingerprint."""

    __slots__ = ("draws", "encoder", "problem", "session", "started")

    def __init__(self, problem: Any, asked: Session) -> None:
        self.problem, self.session = problem, asked
        self.encoder: Any = None
        self.started: dict[str, Iterable[Any]] = {}
        self.draws = random.getstate(), np.random.get_state()

    @classmethod
    def of(cls, original: type, asked: Session) -> Run:
        """T2T seeds before it makes the object."""
        with wrap_user_errors(f"Making a {original.__name__}"), seeded(asked.seed):
            return cls(instance_of(original), asked)

    @contextmanager
    def resumed(self, **changes: Any) -> Iterator[None]:
        """The user's code goes on as if nothing had run since its last turn."""
        random.setstate(self.draws[0])
        np.random.set_state(self.draws[1])
        with session.active(dataclasses.replace(self.session, **changes)):
            yield
        self.draws = random.getstate(), np.random.get_state()


class Adapter(Problem):
    original: ClassVar[Any]
    in_order = True

    def __init__(self, run: Run | None = None, **options: Any) -> None:
        super().__init__(**options)
        self.run = run or Run.of(self.original, Session())
        self._run_is_callers = run is not None
        plain = {key: value for key, value in vars(self.run.problem).items() if isinstance(value, str | int | float)}
        self.inputs = plain, flags.unknown()  # The user's code may read these, so they go into the fingerprint.

    def file_stem(self) -> str:
        return str(self.run.problem.dataset_filename())

    def before_build(self, fetcher: Fetcher) -> None:
        self.run.session = dataclasses.replace(self.run.session, fetcher=fetcher)

    def begin(self, context: Context) -> None:
        run, asked = self.run, self.run.session
        if not self._run_is_callers:  # Only now are the folders and the seed known.
            asked = Session("", context.data_dir, context.tmp_dir, asked.fetcher, context.seed)
        flags.offer({"data_dir": asked.data_dir, "tmp_dir": asked.tmp_dir})
        asked.make_folders()
        if not self._run_is_callers:
            fresh = Run.of(self.original, asked)
            run.problem, run.draws = fresh.problem, fresh.draws
        run.session = dataclasses.replace(asked, name=self.file_stem())


class Samples(Adapter):
    """The user's generators run here, in T2T's order. Workers encode what they yield."""

    @property
    def splits(self) -> dict[str, int]:
        return text_problems.shard_counts(self.run.problem)

    def __init__(self, run: Run | None = None, **options: Any) -> None:
        super().__init__(run, **options)
        problem = self.run.problem
        with wrap_user_errors(f"Reading what {self.name} declares"):
            self.dealing = "round_robin" if problem.is_generate_per_split else "across_splits"
            self.shuffle = not problem.already_shuffled
            packs = problem.packed_length and self.shuffle  # T2T packs as it shuffles.
            self.packed_length = problem.packed_length if packs else None
            self.packed_spacing = problem.packed_spacing
        self.infer_other_features = not self.packed_length

    @property
    def features(self) -> dict[str, Feature]:
        return self._features(None)

    def _features(self, data_dir: str | None) -> dict[str, Feature]:
        problem = self.run.problem
        texts = text_problems.text_fields(problem)
        if _borrows_an_encoder(problem):
            return dict.fromkeys(texts, Tensor("int64", (None,)))
        vocab = _vocab(problem, data_dir)
        features: dict[str, Feature] = {name: Text(vocab, **settings) for name, settings in texts.items()}
        if self.packed_length and "inputs" not in features:
            features["inputs"] = Tensor("int64", (1,), default=[0])
        return features

    def describe(self, context: Context) -> dict[str, Feature]:
        """T2T calls for the first samples and then makes the vocabulary, and either may put the file in data_dir."""
        self.begin(context)
        asked, first = self.run.session, self._t2t_split(next(iter(self.splits)))
        with seeded(context.seed), self.run.resumed():
            self.run.started = {first: self.run.problem.generate_samples(asked.data_dir, asked.tmp_dir, first)}
            self.run.encoder = self.run.problem.get_or_create_vocab(asked.data_dir, asked.tmp_dir)
        return self._features(asked.data_dir)

    def _t2t_split(self, split: str) -> str:
        declared = [entry["split"] for entry in self.run.problem.dataset_splits if entry["shards"]]
        named = {SPLIT_NAMES.get(name, name): name for name in declared}
        return named[split] if self.dealing == "round_robin" else "train"

    def generator(self, split: str, context: Context) -> Examples:
        run, t2t_split = self.run, self._t2t_split(split)
        texts = text_problems.text_fields(run.problem)
        other_fields = text_problems.other_fields(run.problem)
        encodes_here = _borrows_an_encoder(run.problem)
        with run.resumed():
            samples = run.started.pop(t2t_split, None)
            if samples is None:
                samples = run.problem.generate_samples(run.session.data_dir, run.session.tmp_dir, t2t_split)
            for sample in text_problems.checked(run.problem, samples, text_problems.sample_keys(run.problem)):
                others = {} if self.packed_length else other_fields(sample)
                if encodes_here:
                    yield others | text_problems.encoded(run.encoder, sample, texts)
                else:
                    yield others | {name: _text(sample[name]) for name in texts}


def _borrows_an_encoder(problem: Any) -> bool:
    """Whether `use_vocab_from_other_problem` leads to more than the subword file that this problem names."""
    other = problem.vocab_type == text_problems.VocabType.SUBWORD and problem.use_vocab_from_other_problem
    return bool(other) and (
        is_users(type(other), "get_or_create_vocab")
        or (other.vocab_type, other.vocab_filename) != (problem.vocab_type, problem.vocab_filename)
        or _borrows_an_encoder(other)
    )


def _text(value: Any) -> Any:
    if isinstance(value, list | tuple):
        return list(map(_text, value))
    return native_to_unicode(value)


def _vocab(problem: Any, data_dir: str | None) -> Vocab:
    """Given as a finished file where data_dir is known, so that the core never learns it again."""
    if problem.vocab_type == text_problems.VocabType.CHARACTER:
        return Bytes()
    path = data_dir and storage.normalize(os.path.join(data_dir, problem.vocab_filename))
    file: dict[str, Any] = {"path": path, "filename": os.path.basename(problem.vocab_filename)}
    if problem.vocab_type == text_problems.VocabType.TOKEN:
        return Tokens(unknown=problem.oov_token, reserve_ids=False, **file)
    return dataclasses.replace(t2t_subwords(int(problem.approx_vocab_size)), **file)


class OwnFiles(Adapter):
    """The user's `generate_data` runs as it is, and its shards are staged."""

    num_shards: int = 0
    max_cases: int = 0

    @property
    def splits(self) -> dict[str, int]:
        return own_files.declared_splits(self.run.problem)

    def write_shards(self, folder: str, context: Context) -> None:
        self.begin(context)
        with self.run.resumed(staging=folder, num_shards=self.num_shards, max_cases=self.max_cases):
            own_files.write(self.run.problem, context.workers)


def adapter_for(original: Any) -> type[Problem]:
    """It takes the class's module, so that the catalog counts it as the user's."""
    base = Samples if text_problems.only_writes_samples(original) else OwnFiles
    members = {"__module__": original.__module__, "__doc__": original.__doc__, "name": original.name}
    if issubclass(original, Sealed) and not is_users(original, "generate_data"):
        base, members["file_stem"] = original._ours, lambda _: instance_of(original).dataset_filename()
    return type(original.__name__, (base,), members | {"original": original})
