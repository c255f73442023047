"""`tensor2tensor.data_generators.algorithmic`: the base class for generated sequences of symbols."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import Any

from shardwright.plugins.t2t import building
from shardwright.plugins.t2t.api import generator_utils
from shardwright.plugins.t2t.api.problem import Problem, undefined
from shardwright.plugins.t2t.api.text_encoder import NUM_RESERVED_TOKENS
from shardwright.plugins.t2t.samples import EOS_ID, Features
from shardwright.registry.plugin_api import np

__all__ = ["AlgorithmicProblem"]


class AlgorithmicProblem(Problem):
    """A dataset of sequences of symbols, which are numbered from 0. Its shards are not shuffled."""

    train_length: Any = 40
    dev_length: Any = 400
    train_size: Any = 100_000
    dev_size: Any = 10_000
    num_shards: Any = 10

    @property
    def num_symbols(self) -> int:
        """The number of distinct symbols."""
        raise undefined(self, "num_symbols")

    def generator(self, nbr_symbols: int, max_length: int, nbr_cases: int) -> Iterable[Features]:
        """Yield `nbr_cases` dicts of symbol sequences."""
        raise undefined(self, "generator(self, nbr_symbols, max_length, nbr_cases)")

    def generate_data(self, data_dir: str, tmp_dir: str, task_id: int | None = -1) -> None:
        if building.delegate_to_core(self, data_dir, tmp_dir):
            return
        train = _encode(self, self.num_symbols, self.train_length, self.train_size)
        dev = _encode(self, self.num_symbols, self.dev_length, self.dev_size)
        generator_utils.generate_files(train, self.training_filepaths(data_dir, self.num_shards, shuffled=True))
        generator_utils.generate_files(dev, self.dev_filepaths(data_dir, 1, shuffled=True))

    def _shardwright_splits(self) -> dict[str, int]:
        return {"train": self.num_shards, "dev": 1}


def _encode(problem: AlgorithmicProblem, *arguments: int) -> Iterator[Features]:
    """Yield the generator's cases as ids: symbols come after the reserved ids, and each sequence ends with EOS."""
    for case in problem.generator(*arguments):
        yield {key: [*_shift(symbols), EOS_ID] for key, symbols in case.items()}


def _shift(symbols: Iterable[int]) -> list[int]:
    # As Python numbers: NumPy's are slow to store one by one, and a uint8 would wrap around.
    numbers = symbols if isinstance(symbols, np.ndarray) else np.array(list(symbols))
    return [symbol + NUM_RESERVED_TOKENS for symbol in numbers.tolist()]
