"""`text_problems.ChoppedTextProblem`: text files cut into sequences of one length, with a task for each shard."""

from __future__ import annotations

import sys
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from shardwright import registry
from shardwright.plugins.t2t import building
from shardwright.plugins.t2t.adapter import OwnFilesAdapter
from shardwright.plugins.t2t.api import generator_utils
from shardwright.plugins.t2t.api.problem import undefined
from shardwright.plugins.t2t.api.text_problems import Text2SelfProblem
from shardwright.plugins.t2t.samples import PAD_ID, Features
from shardwright.plugins.t2t.tf1 import gfile
from shardwright.registry import UsageError

__all__ = ["ChoppedTextProblem"]


class ChoppedTextProblem(Text2SelfProblem):
    """A language modelling dataset whose examples are `sequence_length` consecutive ids, without EOS."""

    multiprocess_generate = True
    remainder_policy: Any = "pad"  # Or "drop": what happens to the last, short sequence of a shard.
    max_chars_for_vocab: Any = 10**7
    max_dev_chars: Any = 10**7
    num_train_shards: Any = property(lambda self: self.dataset_splits[0]["shards"])
    num_dev_shards: Any = property(lambda self: self.dataset_splits[1]["shards"])

    @property
    def num_generate_tasks(self) -> int:
        return int(self.num_train_shards + self.num_dev_shards)

    @property
    def sequence_length(self) -> int:
        """The number of ids in an example."""
        raise undefined(self, "sequence_length")

    def train_text_filepaths(self, tmp_dir: str) -> Iterable[str]:
        """Return the paths of the train split's text files."""
        raise undefined(self, "train_text_filepaths(self, tmp_dir)")

    def dev_text_filepaths(self, tmp_dir: str) -> Iterable[str]:
        """Return the paths of the dev split's text files."""
        raise undefined(self, "dev_text_filepaths(self, tmp_dir)")

    def text_filepaths_for_task(self, tmp_dir: str, task_id: int) -> Sequence[str]:
        """Return the files of one shard. A split's files go to its shards in turn."""
        if task_id < self.num_train_shards:
            return list(self.train_text_filepaths(tmp_dir))[task_id :: self.num_train_shards]
        return list(self.dev_text_filepaths(tmp_dir))[task_id - self.num_train_shards :: self.num_dev_shards]

    def filepath_to_unicode_strings(self, filepath: str) -> Iterator[str]:
        """Yield the texts of a file. By default the whole file is one text."""
        with gfile.GFile(filepath) as file:
            yield file.read()

    def file_generator(
        self, filepaths: Iterable[str], max_chars_per_file: int | None = None, max_chars_total: int | None = None
    ) -> Iterator[str]:
        """Yield the texts of the files, cut off at the limits. A limit of 0 or None is no limit."""
        remaining = max_chars_total or sys.maxsize
        for path in filepaths:
            room = min(remaining, max_chars_per_file or remaining)
            for text in self.filepath_to_unicode_strings(path):
                if kept := text[:room]:
                    yield kept
                room, remaining = room - len(kept), remaining - len(kept)
                if not room:
                    break
            if not remaining:
                return

    def generate_text_for_vocab(self, data_dir: str, tmp_dir: str) -> Iterator[str]:
        return self.file_generator(self.train_text_filepaths(tmp_dir), max_chars_total=self.max_chars_for_vocab)

    def example_generator(self, encoder: Any, tmp_dir: str, task_id: int) -> Iterator[Features]:
        """Yield the examples of one shard. A sequence may run from one file into the next."""
        length, policy = self.sequence_length, self.remainder_policy
        if length < 1 or policy not in ("pad", "drop"):
            raise UsageError(
                f'{type(self).__name__} needs a sequence_length of 1 or more and a remainder_policy of "pad" or '
                f'"drop", not {length!r} and {policy!r}.'
            )
        paths = self.text_filepaths_for_task(tmp_dir, task_id)
        is_dev = task_id >= self.num_train_shards
        limit = self.max_dev_chars // (self.num_dev_shards * len(paths)) if is_dev and paths else None
        rest: list[int] = []
        for text in self.file_generator(paths, max_chars_per_file=limit):
            rest += encoder.encode(text)
            end = len(rest) - len(rest) % length
            yield from ({"targets": rest[start : start + length]} for start in range(0, end, length))
            del rest[:end]
        if rest and policy == "pad":
            yield {"targets": rest + [PAD_ID] * (length - len(rest))}

    def prepare_to_generate(self, data_dir: str, tmp_dir: str) -> None:
        self.get_or_create_vocab(data_dir, tmp_dir)
        # These may download files, which the tasks must not all do at once.
        self.train_text_filepaths(tmp_dir)
        self.dev_text_filepaths(tmp_dir)

    def generate_data(self, data_dir: str, tmp_dir: str, task_id: int | None = -1) -> None:
        if task_id in (None, -1) and building.delegate_to_core(self, data_dir, tmp_dir):
            return
        name, count = type(self).__name__, self.num_generate_tasks
        if task_id is None or not 0 <= task_id < count:
            raise UsageError(f"{name} has the tasks 0 to {count - 1}, so task_id cannot be {task_id}.")
        train = self.training_filepaths(data_dir, self.num_train_shards, shuffled=False)
        if len(train) != self.num_train_shards:
            raise UsageError(f"--num_shards cannot change the tasks of {name}. Set its num_train_shards instead.")
        path = [*train, *self.dev_filepaths(data_dir, self.num_dev_shards, shuffled=False)][task_id]
        encoder = self.get_or_create_vocab(data_dir, tmp_dir)
        generator_utils.generate_files(self.example_generator(encoder, tmp_dir, task_id), [path])
        generator_utils.shuffle_dataset([path])

    @classmethod
    def _shardwright_adapter(cls) -> type[registry.Problem]:
        return OwnFilesAdapter

    def _shardwright_splits(self) -> dict[str, int]:
        counts = {"train": self.num_train_shards, "dev": self.num_dev_shards}
        return {split: count for split, count in counts.items() if count}
