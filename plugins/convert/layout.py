"""What the names of files and folders say: each file's split, and its class."""

from __future__ import annotations

import os
import re
from collections import defaultdict
from collections.abc import Sequence

from shardwright.plugins.convert.inputs import Input
from shardwright.registry import UsageError
from shardwright.registry.errors import join_truncated

_WORDS = {"train": "train training", "dev": "dev val valid validation eval", "test": "test testing"}
_SPLITS = {word: split for split, words in _WORDS.items() for word in words.split()}
_CURE = "Give each path its split, as in train=PATH dev=PATH."


def splits_in(name: str) -> set[str]:
    return {_SPLITS[word] for word in re.findall(r"[^\W\d_]+", name.lower()) if word in _SPLITS}


def with_splits(inputs: Sequence[Input], by_folder: bool = False) -> list[Input]:
    """The inputs, each in the split that the user or its path names. `by_folder` is for folders of classes."""
    unplaced = [one for one in inputs if not one.split]
    shared = len(_shared_folders(unplaced))
    # "train" may be a class among others, so a file's own folder counts only where all such are named like splits.
    own_folder_counts = not by_folder or all(splits_in(one.folders[-1]) for one in unplaced)
    tops_count = all(splits_in(_folder_at(one, shared)) for one in unplaced)
    found = {}
    for one in unplaced:
        names = one.folders[shared:]
        if not own_folder_counts and (len(names) > 1 or not tops_count):
            names = names[:-1]
        # Further above what the user gave, a folder counts only by its whole name: "ab_test" is a project.
        above = len(one.folders) - one.name.count("/") - 1 - shared
        names = [name for at, name in enumerate(names) if at >= above or _is_split(name)]
        names = [*filter(_is_split, one.folders[:shared][-1:]), *names]
        found[one] = _split_of(one, names if by_folder else [*names, os.path.basename(one.origin)])
    nameless = [one for one, split in found.items() if not split]
    if 0 < len(nameless) < len(found) and ("train" in found.values() or not all(one.is_named for one in found)):
        named = next(one for one, split in found.items() if split)
        raise UsageError(
            f"{named.origin} is named like the {found[named]} split, but no split fits "
            f"{join_truncated((one.origin for one in nameless), 3)}. {_CURE}"
        )
    return [one if one.split else one._replace(split=found[one] or "train") for one in inputs]


def _is_split(name: str) -> bool:
    return name.lower().rstrip("0123456789") in _SPLITS


def _split_of(one: Input, names: list[str]) -> str | None:
    splits = next(filter(None, map(splits_in, reversed(names))), set())
    if len(splits) > 1:
        raise UsageError(f"{one.origin} is named like both {' and '.join(sorted(splits))}. {_CURE}")
    return min(splits, default=None)


def with_classes(inputs: Sequence[Input]) -> list[Input]:
    """The inputs, each labelled by the first folder in which the paths of its source and split differ.

    Where no split has two classes, nothing is labelled. Otherwise a file that is in no class has the label "".
    """
    groups: dict[tuple[str, str], list[Input]] = defaultdict(list)
    for one in inputs:
        groups["" if one.is_named else one.source, one.split].append(one)
    labels: dict[Input, str] = {}
    lone = []
    for group in groups.values():
        depth = len(_shared_folders(group))
        below = {one: _folder_at(one, depth) for one in group}
        if any(below.values()):
            labels |= below
        else:
            lone.append(group)
    known = set(labels.values())
    for group in lone:  # One class folder that was given by itself, or the only one of its split.
        folders = group[0].folders[::-1]
        fitting = [name for name in folders if name in known] if known else [n for n in folders if n not in _SPLITS]
        labels |= dict.fromkeys(group, fitting[0] if fitting else "")
    classes = {(one.split, label) for one, label in labels.items() if label}
    if len(classes) == len({split for split, _ in classes}):
        return list(inputs)
    return [one._replace(label=labels[one]) for one in inputs]


def _folder_at(one: Input, depth: int) -> str:
    """Empty where the file is not that deep."""
    return one.folders[depth] if depth < len(one.folders) else ""


def _shared_folders(inputs: Sequence[Input]) -> Sequence[str]:
    return os.path.commonprefix([one.folders for one in inputs])  # noqa: RUF071 (of lists, so by whole names)
