"""The fields of an export: each feature's values, or each part of a feature that reads as a dict."""

from __future__ import annotations

import re
import shlex
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from shardwright.registry import DataError, Feature, SplitView, UsageError
from shardwright.registry.plugin_api import KeyContent, np, pa

MEDIA = ("image", "mask", "audio", "video")


class CannotHold(UsageError):
    """A feature that a format has no place for."""

    def __init__(self, column: str, reason: str, usable: Iterable[str]) -> None:
        others = ",".join(name for name in usable if name != column)
        hint = f"Leave it out with --columns {shlex.quote(others)}, or" if others else "--columns cannot help, so"
        super().__init__(f"The feature {column!r} cannot be exported: {reason}. {hint} choose another format.")


@dataclass(frozen=True)
class Field:
    """Numbers, text, bytes or media files, within any number of lists."""

    path: tuple[str, ...]  # The feature's name, and then the key in each dict on the way.
    item_type: Any  # In Arrow.
    shape: tuple[int | None, ...]  # The length of each list, outermost first, or None where it varies.
    sequences: int  # How many of those lists are Sequences, whose steps may differ in shape.
    kind: str  # As in KeyContent.
    feature: Feature  # The innermost one.
    names: tuple[str, ...] = ()  # Of a label's classes.

    @property
    def name(self) -> str:
        """The path as one name, such as steps/action."""
        return "/".join(self.path)

    def select(self, table: pa.Table) -> pa.Array:
        """Return this field's values in a table of whole features."""
        return self._conform(_follow(table, self.path), len(self.shape))

    def _conform(self, values: pa.Array, depth: int) -> pa.Array:
        """Give values this field's type. Theirs may differ where they are all empty."""
        if not len(values):
            return pa.array([], nest(self.item_type, depth))
        if depth and _is_list(values.type) and not values.null_count:
            return with_items(values, self._conform(values.flatten(), depth - 1))
        if not depth and (values.type == self.item_type or self.kind == "ids"):
            return values.cast(self.item_type)
        raise DataError(f"The values of {self.name!r} differ in their type or rank. Leave it out with --columns.")


def find_fields(views: Sequence[SplitView], columns: Sequence[str]) -> list[Field]:
    """Describe the features' values, or raise CannotHold.

    A feature need not declare what it reads as, so the types come from an example. None of the views is empty.
    """
    fields = []
    for column in columns:
        leaves = views[0].dataset.features[column].nested_leaves(column)
        for key, leaf in leaves.items():
            path, sequences = (column, *leaf.fields), len(leaf.sequences)
            steps = 0 if leaf.feature.shape_when_read is not None else sequences
            try:
                parts = list(_walk(path, _sample_type(views, path, steps)))
            except (pa.ArrowException, KeyError) as error:
                raise CannotHold(column, f"Arrow has no type for its values ({error})", columns) from None
            contents = leaf.feature.key_contents(key)
            for part, item_type, depth in parts:
                if not _is_plain(item_type):
                    raise CannotHold(column, f"it has values of the type {item_type}", columns)
                is_whole = part == path and len(contents) == 1
                content = next(iter(contents.values())) if is_whole else contents.get("/".join(part))
                declared = leaf.feature.shape_when_read if part == path else None
                fields.append(_make_field(part, item_type, depth, sequences, declared, leaf.feature, content))
    return fields


def _make_field(
    path: tuple[str, ...],
    item_type: Any,
    depth: int,
    sequences: int,
    declared: tuple[int | None, ...] | None,
    feature: Feature,
    content: KeyContent | None,
) -> Field:
    content, rank = content or KeyContent("tensor"), depth - sequences
    if pa.types.is_null(item_type):  # The example had an empty list of strings or files.
        item_type = pa.binary() if content.kind in MEDIA or content.dtype == "bytes" else pa.string()
    # A subclass may read as something else than what it stores.
    is_file = content.kind in MEDIA and item_type == pa.binary() and not rank
    is_id = content.kind in ("ids", "label") and pa.types.is_integer(item_type) and rank == len(content.shape)
    kind = content.kind if is_file or is_id else "text" if item_type == pa.string() else "tensor"
    inner = declared if declared is not None and len(declared) == rank else (None,) * rank
    shape = (*(None,) * sequences, *inner)
    return Field(path, pa.int32() if kind == "ids" else item_type, shape, sequences, kind, feature, content.names)


def _sample_type(views: Sequence[SplitView], path: tuple[str, ...], sequences: int) -> Any:
    """Return the type at a path, in the first example that has a step in that many Sequences."""
    for view in views:
        for index in range(len(view)):
            steps = values = _follow(view[index : index + 1].to_arrow(path[0], decode_media=False), path)
            for _ in range(sequences):
                steps = steps.flatten()
            if len(steps):
                return values.type
    return values.type


def _follow(table: pa.Table, path: tuple[str, ...]) -> pa.Array:
    values = table[path[0]].combine_chunks()
    for key in path[1:]:
        values = values.field(key)
    return values


def _walk(path: tuple[str, ...], kind: Any, depth: int = 0) -> Iterator[tuple[tuple[str, ...], Any, int]]:
    """Yield the path, item type and number of lists of each part of a type."""
    if _is_list(kind):
        yield from _walk(path, kind.value_type, depth + 1)
    elif pa.types.is_struct(kind) and not depth:
        for field in kind:
            yield from _walk((*path, field.name), field.type)
    else:
        yield path, kind, depth


def _is_list(kind: Any) -> bool:
    return bool(pa.types.is_list(kind) or pa.types.is_large_list(kind))


def _is_plain(kind: Any) -> bool:
    is_number = pa.types.is_integer(kind) or pa.types.is_floating(kind)
    return is_number or kind in (pa.bool_(), pa.string(), pa.binary(), pa.null())


def nest(item_type: Any, depth: int) -> Any:
    """Return the type of `depth` lists around an item."""
    return pa.list_(nest(item_type, depth - 1)) if depth else item_type


def with_items(lists: pa.Array, items: pa.Array) -> pa.Array:
    """Return lists of the same lengths, with `items` in place of `lists.flatten()`."""
    offsets = lists.offsets.to_numpy()
    return pa.ListArray.from_arrays(pa.array((offsets - offsets[0]).astype(np.int32)), items)


def group_by_path(pairs: Iterable[tuple[Field, Any]]) -> dict[str, Any]:
    """Put a value for each field into dicts that are nested as the features read. No value may be a plain dict."""
    root: dict[str, Any] = {}
    for field, value in pairs:
        parent = root
        for key in field.path[:-1]:
            parent = parent.setdefault(key, {})
        parent[field.path[-1]] = value
    return root


def plain_names(names: Iterable[str]) -> list[str]:
    """Return a distinct name of small ASCII letters, digits and _ for each name. One that is such already stays."""
    names = list(names)
    wanted = ["_".join(re.findall("[a-z0-9]+", name.lower()))[:60].rstrip("_") or "field" for name in names]
    kept = set(names) & set(wanted)
    found: list[str] = []
    for name, plain in zip(names, wanted, strict=True):
        unique, number = plain, 1
        while unique in found or (unique in kept and unique != name):
            unique = f"{plain}_{(number := number + 1)}"
        found.append(unique)
    return found
