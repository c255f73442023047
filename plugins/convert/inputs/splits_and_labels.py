"""Derive each file's split and class label from its path."""

from __future__ import annotations

import os
import re
from collections import defaultdict
from collections.abc import Sequence

from shardwright.plugins.convert.inputs.files import InputFile
from shardwright.registry import UsageError
from shardwright.registry.plugin_api import join_truncated

_ALIASES = {"train": "train training", "dev": "dev val valid validation eval", "test": "test testing"}
_SPLIT_BY_ALIAS = {word: split for split, words in _ALIASES.items() for word in words.split()}
_HINT = "Specify each path's split, as in train=PATH dev=PATH."


def find_splits(name: str) -> set[str]:
    """Return the splits that the words of a name refer to."""
    return {_SPLIT_BY_ALIAS[word] for word in re.findall(r"[^\W\d_]+", name.lower()) if word in _SPLIT_BY_ALIAS}


def assign_splits(inputs: Sequence[InputFile], by_folder: bool = False) -> list[InputFile]:
    """Assign each file without a split the one that its path names, or "train".

    With `by_folder`, folders may be classes, and file names are ignored.
    """
    unassigned = [file for file in inputs if not file.split]
    shared = len(_common_folders(unassigned))
    # "train" may be a class among others, so a file's parent folder counts only if all parents have split names.
    use_parent = not by_folder or all(find_splits(file.folders[-1]) for file in unassigned)
    use_top_folders = all(find_splits(_folder_at(file, shared)) for file in unassigned)
    found = {}
    for file in unassigned:
        names = file.folders[shared:]
        if not use_parent and (len(names) > 1 or not use_top_folders):
            names = names[:-1]
        # Above the given path, a folder counts only if its whole name is a split: "ab_test" is not one.
        above = len(file.folders) - file.name.count("/") - 1 - shared
        names = [name for index, name in enumerate(names) if index >= above or _is_split(name)]
        names = [*filter(_is_split, file.folders[:shared][-1:]), *names]
        found[file] = _choose_split(file, names if by_folder else [*names, os.path.basename(file.origin)])
    unmatched = [file for file, split in found.items() if not split]
    if 0 < len(unmatched) < len(found) and ("train" in found.values() or not all(file.is_explicit for file in found)):
        matched = next(file for file, split in found.items() if split)
        raise UsageError(
            f"{matched.origin} belongs to the {found[matched]} split by its name, but no split matches "
            f"{join_truncated((file.origin for file in unmatched), 3)}. {_HINT}"
        )
    return [file if file.split else file._replace(split=found[file] or "train") for file in inputs]


def _is_split(name: str) -> bool:
    return name.lower().rstrip("0123456789") in _SPLIT_BY_ALIAS


def _choose_split(file: InputFile, names: list[str]) -> str | None:
    """Return the split of the innermost name that has one."""
    splits = next(filter(None, map(find_splits, reversed(names))), set())
    if len(splits) > 1:
        raise UsageError(f"The name of {file.origin} matches both {' and '.join(sorted(splits))}. {_HINT}")
    return min(splits, default=None)


def assign_labels(inputs: Sequence[InputFile]) -> list[InputFile]:
    """Label each file with the first folder at which the paths of its source and split diverge.

    If no split has two classes, nothing is labeled. Otherwise a file outside every class folder gets the label "".
    """
    groups: dict[tuple[str, str], list[InputFile]] = defaultdict(list)
    for file in inputs:
        groups["" if file.is_explicit else file.source, file.split].append(file)
    labels: dict[InputFile, str] = {}
    single_folder_groups = []
    for group in groups.values():
        depth = len(_common_folders(group))
        below = {file: _folder_at(file, depth) for file in group}
        if any(below.values()):
            labels |= below
        else:
            single_folder_groups.append(group)
    known = set(labels.values())
    for group in single_folder_groups:  # A class folder that was given on its own, or is the only one in its split.
        folders = group[0].folders[::-1]
        candidates = (
            [name for name in folders if name in known] if known else [n for n in folders if n not in _SPLIT_BY_ALIAS]
        )
        labels |= dict.fromkeys(group, candidates[0] if candidates else "")
    classes = {(file.split, label) for file, label in labels.items() if label}
    if len(classes) == len({split for split, _ in classes}):
        return list(inputs)
    return [file._replace(label=labels[file]) for file in inputs]


def _folder_at(file: InputFile, depth: int) -> str:
    """Return the folder at `depth` in the file's path, or "" if the path is shorter."""
    return file.folders[depth] if depth < len(file.folders) else ""


def _common_folders(inputs: Sequence[InputFile]) -> Sequence[str]:
    return os.path.commonprefix([file.folders for file in inputs])  # noqa: RUF071 (compares lists of whole names)
