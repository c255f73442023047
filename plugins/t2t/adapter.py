"""Wrapping a T2T class as a Shardwright problem.

A class that only generates samples goes through the core's pipeline. Any other class writes its own shards.
"""

from __future__ import annotations

import dataclasses
import os
import random
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any, ClassVar

from shardwright.plugins.t2t import own_files
from shardwright.plugins.t2t.introspection import instantiate, user_overrides
from shardwright.plugins.t2t.samples import SPLIT_NAMES, VocabType, encode_fields, native_to_unicode, validate_samples
from shardwright.plugins.t2t.session import Session, activate
from shardwright.plugins.t2t.tf1 import flags
from shardwright.problems.formats.t2t_text import t2t_subwords
from shardwright.registry import Bytes, Context, Examples, Feature, Problem, Tensor, Text, Tokens
from shardwright.registry.plugin_api import np, seeded, storage, wrap_user_errors
from shardwright.registry.sources import Fetcher
from shardwright.registry.vocab import Vocab


class LiveProblem:
    """An instance of a user's T2T class, with its session and random state. Slots keep it out of the fingerprint."""

    __slots__ = ("encoder", "problem", "random_state", "session", "started")

    def __init__(self, problem: Any, session: Session) -> None:
        self.problem, self.session = problem, session
        self.encoder: Any = None
        self.started: dict[str, Iterable[Any]] = {}
        self.random_state = random.getstate(), np.random.get_state()

    @classmethod
    def create(cls, original: type, session: Session) -> LiveProblem:
        """Instantiate the class. Like T2T, seed the random generators first."""
        with wrap_user_errors(f"Instantiating {original.__name__}"), seeded(session.seed):
            return cls(instantiate(original), session)

    @contextmanager
    def resume(self, **changes: Any) -> Iterator[None]:
        """Run user code with its own session and random state, as if nothing else had run since it last did."""
        random.setstate(self.random_state[0])
        np.random.set_state(self.random_state[1])
        with activate(dataclasses.replace(self.session, **changes)):
            yield
        self.random_state = random.getstate(), np.random.get_state()


class Adapter(Problem):
    """The base of the problems that wrap a T2T class, which is `original`."""

    original: ClassVar[Any]
    in_order = True

    def __init__(self, run: LiveProblem | None = None, **options: Any) -> None:
        super().__init__(**options)
        # The names of these attributes are fingerprinted too: renaming one makes users' builds stale.
        self.run = run or LiveProblem.create(self.original, Session())
        self._run_is_callers = run is not None
        scalars = {key: value for key, value in vars(self.run.problem).items() if isinstance(value, str | int | float)}
        self.inputs = scalars, flags.unknown()  # User code may read these, so they go into the fingerprint.

    def file_stem(self) -> str:
        """Return the T2T class's `dataset_filename()`."""
        return str(self.run.problem.dataset_filename())

    def before_build(self, fetcher: Fetcher) -> None:
        """Pass the build's download settings on to T2T's helpers."""
        self.run.session = dataclasses.replace(self.run.session, fetcher=fetcher)

    def _begin(self, context: Context) -> None:
        run, session = self.run, self.run.session
        if not self._run_is_callers:  # The folders and the seed were not known in __init__.
            session = Session("", context.data_dir, context.tmp_dir, session.fetcher, context.seed)
        flags.define({"data_dir": session.data_dir, "tmp_dir": session.tmp_dir})
        session.make_folders()
        if not self._run_is_callers:
            fresh = LiveProblem.create(self.original, session)
            run.problem, run.random_state = fresh.problem, fresh.random_state
        run.session = dataclasses.replace(session, name=self.file_stem())


class SampleAdapter(Adapter):
    """Runs the user's generators in this process, in T2T's order, while workers encode the samples."""

    @property
    def splits(self) -> dict[str, int]:
        """The shard counts from `dataset_splits`."""
        return dict(self.run.problem._shardwright_splits())

    def __init__(self, run: LiveProblem | None = None, **options: Any) -> None:
        super().__init__(run, **options)
        problem = self.run.problem
        with wrap_user_errors(f"Reading the attributes of {self.name}"):
            self.dealing = "round_robin" if problem.is_generate_per_split else "across_splits"
            self.shuffle = not problem.already_shuffled
            is_packed = problem.packed_length and self.shuffle  # T2T packs as it shuffles.
            self.packed_length = problem.packed_length if is_packed else None
            self.packed_spacing = problem.packed_spacing
        self.infer_other_features = not self.packed_length

    @property
    def features(self) -> dict[str, Feature]:
        """The features, before the vocabulary's file is known."""
        return self._features(None)

    def _features(self, data_dir: str | None) -> dict[str, Feature]:
        problem = self.run.problem
        texts = problem._shardwright_text_fields()
        if _uses_foreign_encoder(problem):
            return dict.fromkeys(texts, Tensor("int64", (None,)))
        vocab = _describe_vocab(problem, data_dir)
        features: dict[str, Feature] = {name: Text(vocab, **settings) for name, settings in texts.items()}
        if self.packed_length and "inputs" not in features:
            features["inputs"] = Tensor("int64", (1,), default=[0])
        return features

    def describe(self, context: Context) -> dict[str, Feature]:
        """Create the vocabulary and return the features.

        T2T calls `generate_samples` and then `get_or_create_vocab`, and either may write the vocabulary's file.
        """
        self._begin(context)
        session, first = self.run.session, self._t2t_split(next(iter(self.splits)))
        with seeded(context.seed), self.run.resume():
            self.run.started = {first: self.run.problem.generate_samples(session.data_dir, session.tmp_dir, first)}
            self.run.encoder = self.run.problem.get_or_create_vocab(session.data_dir, session.tmp_dir)
        return self._features(session.data_dir)

    def _t2t_split(self, split: str) -> str:
        declared = [entry["split"] for entry in self.run.problem.dataset_splits if entry["shards"]]
        by_disk_name = {SPLIT_NAMES.get(name, name): name for name in declared}
        return by_disk_name[split] if self.dealing == "round_robin" else "train"

    def generator(self, split: str, context: Context) -> Examples:
        """Yield the samples of a split, as text where the pipeline can encode them."""
        run, t2t_split = self.run, self._t2t_split(split)
        texts = run.problem._shardwright_text_fields()
        other_values = run.problem._shardwright_other_values
        encodes_here = _uses_foreign_encoder(run.problem)
        with run.resume():
            samples = run.started.pop(t2t_split, None)
            if samples is None:
                samples = run.problem.generate_samples(run.session.data_dir, run.session.tmp_dir, t2t_split)
            for sample in validate_samples(run.problem, samples, run.problem._shardwright_sample_keys()):
                others = {} if self.packed_length else other_values(sample)
                if encodes_here:
                    yield others | encode_fields(run.encoder, sample, texts)
                else:
                    yield others | {name: _decode_text(sample[name]) for name in texts}


def _uses_foreign_encoder(problem: Any) -> bool:
    """Return whether `use_vocab_from_other_problem` gives an encoder other than this problem's subword file."""
    other = problem.vocab_type == VocabType.SUBWORD and problem.use_vocab_from_other_problem
    return bool(other) and (
        user_overrides(type(other), "get_or_create_vocab")
        or (other.vocab_type, other.vocab_filename) != (problem.vocab_type, problem.vocab_filename)
        or _uses_foreign_encoder(other)
    )


def _decode_text(value: Any) -> Any:
    if isinstance(value, list | tuple):
        return list(map(_decode_text, value))
    return native_to_unicode(value)


def _describe_vocab(problem: Any, data_dir: str | None) -> Vocab:
    """Describe the vocabulary. Once `data_dir` is known it refers to the file, so the core never retrains it."""
    if problem.vocab_type == VocabType.CHARACTER:
        return Bytes()
    path = data_dir and storage.normalize(os.path.join(data_dir, problem.vocab_filename))
    file: dict[str, Any] = {"path": path, "filename": os.path.basename(problem.vocab_filename)}
    if problem.vocab_type == VocabType.TOKEN:
        return Tokens(unknown=problem.oov_token, reserve_ids=False, **file)
    return dataclasses.replace(t2t_subwords(int(problem.approx_vocab_size)), **file)


class OwnFilesAdapter(Adapter):
    """Runs the class's `generate_data` unchanged, and stages the shards that it writes."""

    num_shards: int = 0
    max_cases: int = 0

    @property
    def splits(self) -> dict[str, int]:
        """The shard counts, as far as they are known before the build."""
        if user_overrides(self.original, "generate_data"):  # It may write any splits, so this is a placeholder.
            return {"train": 1}
        return dict(self.run.problem._shardwright_splits())

    def write_shards(self, folder: str, context: Context) -> None:
        """Run `generate_data`, redirecting its shards into `folder`."""
        self._begin(context)
        with self.run.resume(staging=folder, num_shards=self.num_shards, max_cases=self.max_cases):
            own_files.write_shards(self.run.problem, context.workers)


def adapter_for(original: Any) -> type[Problem]:
    """Return a Problem class that builds a T2T class. It takes that class's module, so that it counts as the user's."""
    # A class with only unsupported bases has no such method. It raises when it is instantiated.
    base = original._shardwright_adapter() if hasattr(original, "_shardwright_adapter") else OwnFilesAdapter
    members = {"__module__": original.__module__, "__doc__": original.__doc__, "name": original.name}
    if not issubclass(base, Adapter):  # A built-in problem, under the class's file names.
        members["file_stem"] = lambda _: instantiate(original).dataset_filename()
    return type(original.__name__, (base,), members | {"original": original})
