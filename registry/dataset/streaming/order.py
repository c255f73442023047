"""Which records a reader gets, and in what order. This depends only on the manifest and the arguments."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Literal, NamedTuple, get_args

from shardwright.registry._util.units import MB
from shardwright.registry.dataset.manifest import Manifest, Shard
from shardwright.registry.errors import UsageError, is_whole, short_repr, whole_number

OnError = Literal["raise", "skip"]
SHARDS_AT_ONCE = 8  # How many shards a shuffle mixes.
MAX_OPEN_FILES = 16
_SHUFFLE_BYTES, _SHUFFLE_RECORDS = 64 * MB, 100_000
_COMPRESSION_RATIO = 4


class ShardRange(NamedTuple):
    """The records of a shard from `first` up to, but not including, `stop`."""

    shard: Shard
    first: int
    stop: int
    number: int  # Of the shard in its split.

    @property
    def examples(self) -> int:
        """The number of records in the range."""
        return self.stop - self.first

    def skip(self, count: int) -> ShardRange:
        """Return the range without its first `count` records."""
        return self._replace(first=min(self.first + count, self.stop))


@dataclass(frozen=True)
class Order:
    """A reader's validated ordering arguments, as `Dataset.examples` documents them."""

    manifest: Manifest
    split: str
    _: KW_ONLY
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
            raise UsageError(f"share is (index, count), with the index counted from 0, not {short_repr(self.share)}.")
        if self.on_error not in get_args(OnError):
            raise UsageError(f'on_error is "raise" or "skip", not {short_repr(self.on_error)}.')
        if self.equal_shares and self.on_error == "skip":
            raise UsageError('Shares cannot stay equal if on_error="skip" drops records. Choose one of them.')

    @property
    def _shards(self) -> list[Shard]:
        return self.manifest.splits[self.split].shards

    @property
    def ranges(self) -> list[ShardRange]:
        """This share's records: one contiguous run of the shards. It ignores the seed, so shares never overlap."""
        total, (index, count) = sum(shard.examples for shard in self._shards), map(int, self.share)
        first, stop = total * index // count, total * (index + 1) // count
        ranges = []
        for number, shard in enumerate(self._shards):
            ranges.append(ShardRange(shard, max(first, 0), min(stop, shard.examples), number))
            first, stop = first - shard.examples, stop - shard.examples
        return [part for part in ranges if part.examples > 0]

    @property
    def examples(self) -> int:
        """The number of examples in one epoch of this share."""
        if self.equal_shares:
            return self.manifest.splits[self.split].examples // int(self.share[1])
        return sum(part.examples for part in self.ranges)

    @property
    def is_round_robin(self) -> bool:
        """Whether to read one record from each shard in turn, which restores an unshuffled build's order."""
        return self.manifest.is_dealt_in_order and not self.shuffle and self.share[1] == 1 and len(self._shards) > 1

    @property
    def buffer(self) -> int:
        """The number of records in the shuffle buffer."""
        if self.shuffle > 1:
            return int(self.shuffle)
        split = self.manifest.splits[self.split]
        size = split.size * (_COMPRESSION_RATIO if self.manifest.compression else 1)
        return max(SHARDS_AT_ONCE, min(_SHUFFLE_RECORDS, split.examples * _SHUFFLE_BYTES // max(size, 1)))
