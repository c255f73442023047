"""Which records a reader gets, and in what order. That follows from the manifest and the arguments alone."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple, get_args

from shardwright.registry._util.units import MB
from shardwright.registry.dataset.manifest import Manifest, Shard
from shardwright.registry.errors import UsageError, is_whole, short_repr, whole_number

OnError = Literal["raise", "skip"]
SHARDS_AT_ONCE = 8  # That a shuffle mixes.
MOST_OPEN_FILES = 16
_SHUFFLE_BYTES, _SHUFFLE_RECORDS = 64 * MB, 100_000
_COMPRESSION_RATIO = 4


class Piece(NamedTuple):
    """The records of a shard from `first` up to `stop`."""

    shard: Shard
    first: int
    stop: int

    @property
    def examples(self) -> int:
        return self.stop - self.first


@dataclass(frozen=True)
class Order:
    manifest: Manifest
    split: str
    shuffle: bool | int = False
    seed: int = 0
    epochs: int | None = 1
    share: tuple[int, int] = (0, 1)
    equal_shares: bool = False
    on_error: OnError = "raise"

    def __post_init__(self) -> None:
        whole_number("seed", self.seed, least=0)
        if not isinstance(self.shuffle, bool):
            whole_number("shuffle, if it is not True or False,", self.shuffle, least=0)
        if self.epochs is not None:
            whole_number("epochs", self.epochs, least=1)
        pair = isinstance(self.share, Sequence) and len(self.share) == 2 and all(map(is_whole, self.share))
        if not pair or not 0 <= self.share[0] < self.share[1]:
            raise UsageError(f"share is (index, count), with the index counted from 0; not {short_repr(self.share)}.")
        if self.on_error not in get_args(OnError):
            raise UsageError(f'on_error is "raise" or "skip", not {short_repr(self.on_error)}.')
        if self.equal_shares and self.on_error == "skip":
            raise UsageError('Shares cannot stay equal where on_error="skip" leaves records out. Choose one of them.')

    @property
    def _shards(self) -> list[Shard]:
        return self.manifest.splits[self.split].shards

    @property
    def pieces(self) -> list[Piece]:
        """The share: one stretch of the shards laid end to end. No seed moves it, so shares can never overlap."""
        total, (index, count) = sum(shard.examples for shard in self._shards), map(int, self.share)
        first, stop = total * index // count, total * (index + 1) // count
        pieces = []
        for shard in self._shards:
            pieces.append(Piece(shard, max(first, 0), min(stop, shard.examples)))
            first, stop = first - shard.examples, stop - shard.examples
        return [piece for piece in pieces if piece.examples > 0]

    @property
    def examples(self) -> int:
        """In one epoch."""
        if self.equal_shares:
            return self.manifest.splits[self.split].examples // int(self.share[1])
        return sum(piece.examples for piece in self.pieces)

    @property
    def takes_turns(self) -> bool:
        """Whether to take one record from each shard in turn, which undoes the dealing of an unshuffled build."""
        return self.manifest.is_dealt_in_order and not self.shuffle and self.share[1] == 1 and len(self._shards) > 1

    @property
    def buffer(self) -> int:
        """How many records a shuffle holds."""
        if self.shuffle > 1:
            return int(self.shuffle)
        split = self.manifest.splits[self.split]
        size = split.size * (_COMPRESSION_RATIO if self.manifest.compression else 1)
        return max(SHARDS_AT_ONCE, min(_SHUFFLE_RECORDS, split.examples * _SHUFFLE_BYTES // max(size, 1)))
