"""Parsing the names of TFRecord files, whatever wrote them: their split, and the set that they belong to."""

from __future__ import annotations

import re
from collections.abc import Container, Iterable, Iterator
from typing import NamedTuple

from shardwright.registry import storage

_NUMBERED = re.compile(r"(?P<start>.*\D|)(?P<number>\d+)-of-(?P<total>\d{1,6})(?P<end>\D*)", re.ASCII)
_SPLIT = re.compile(r"(?<![a-z])(train|dev|validation|valid|val|eval|test)(?:ing)?(?![a-z])", re.IGNORECASE)
_SHARD_NAME = re.compile(r"(?P<stem>.+)-(?P<split>\w+)(\.tfrecords?)?-\d{5}-of-\d{5}")


def is_named_like_shard(name: str) -> bool:
    """Return whether a file name is numbered like a shard, or has a TFRecord extension."""
    return bool(_NUMBERED.fullmatch(name) or re.search(r"\.(tf)?rec(ords?)?\b(?!.*\.json$)", name))


def stem_of(location: str) -> str | None:
    """Return the NAME of a file called NAME-SPLIT-00000-of-00001, or None for other names."""
    match = _SHARD_NAME.fullmatch(storage.basename(location))
    return match["stem"] if match else None


def by_split(locations: Iterable[str]) -> dict[str, list[str]]:
    """Group files by the split in their name or their folder's name, which defaults to train. Train comes first."""
    splits: dict[str, list[str]] = {}
    for location in locations:
        folder, name = ["", *re.split(r"[/\\]", location)][-2:]
        if match := _SHARD_NAME.fullmatch(name):
            split = match["split"]
        else:
            split = [*_SPLIT.findall(name)[::-1], folder if _SPLIT.fullmatch(folder) else "train"][0].lower()
        splits.setdefault(split, []).append(location)
    return dict(sorted(splits.items(), key=lambda item: (item[0] != "train", item[0])))


class ShardSet(NamedTuple):
    """A set of files whose names differ only in their number, such as x-00003-of-00010."""

    folder: str  # With a trailing slash.
    start: str
    total: str
    end: str
    width: int

    def missing(self, present: Container[str]) -> list[str]:
        """Return the names in the set that are not `present`. Some writers count from 1."""
        names = [f"{self.start}{n:0{self.width}d}-of-{self.total}{self.end}" for n in range(int(self.total) + 1)]
        counts_from_one = names[-1] in present and names[0] not in present
        return [name for name in (names[1:] if counts_from_one else names[:-1]) if name not in present]


def sets_of(locations: Iterable[str]) -> dict[ShardSet, list[str]]:
    """Group files into sets, each with the names of its files."""
    found: dict[tuple[str, str, str, str], dict[str, int]] = {}
    for location in locations:
        name = storage.basename(location)
        if match := _NUMBERED.fullmatch(name):
            pattern = location.removesuffix(name), match["start"], match["total"], match["end"]
            found.setdefault(pattern, {})[name] = len(match["number"])
    return {ShardSet(*pattern, min(widths.values())): list(widths) for pattern, widths in found.items()}


def mixed_sets(sets: Iterable[ShardSet]) -> Iterator[tuple[ShardSet, ShardSet]]:
    """Yield pairs of sets with one name but different sizes, as left by a rerun with another number of shards."""
    first: dict[tuple[str, str, str], ShardSet] = {}
    for one in sets:
        if (other := first.setdefault((one.folder, one.start, one.end), one)) != one:
            yield one, other
