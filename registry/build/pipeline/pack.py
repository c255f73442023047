"""Packing the ids of several examples into one record, shard by shard."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from shardwright.registry._util.lazy import np
from shardwright.registry.build.job import Job
from shardwright.registry.build.pipeline.batching import batches
from shardwright.registry.build.recipe import Recipe
from shardwright.registry.errors import UsageError
from shardwright.registry.features import Feature, Ids, Tensor, Text
from shardwright.registry.features.batch import encode_batch
from shardwright.registry.records.columns import Array, Binaries, to_bytes
from shardwright.registry.records.example import parse_example
from shardwright.registry.records.framing import frame, unframe
from shardwright.registry.records.serialize import serialize_batch

Sides = Sequence[Array]  # One example's ids for each packed feature.


def stored_features(features: Mapping[str, Feature], recipe: Recipe) -> dict[str, Feature]:
    """The features of the records in the shards. A packed row has only ids, and the defaults of other features."""
    texts = _texts(features)
    if (recipe.pack or recipe.packed_length or recipe.max_length) and not texts:
        raise UsageError("Packing and --max-length go by ids, and no feature is a Text with a vocabulary.")
    if not recipe.pack and not recipe.packed_length:
        return dict(features)
    if recipe.pack and len(texts) > 1:
        raise UsageError(
            f"--pack joins one text feature, and there are {', '.join(texts)}. Use packed_length for pairs."
        )
    stored: dict[str, Feature] = {}
    for name, feature in features.items():
        if name in texts:
            stored[name] = Ids(texts[name].vocab)
            if recipe.packed_length:
                stored |= {f"{name}_{part}": Tensor("int64", (None,)) for part in ("segmentation", "position")}
        elif feature.default is not None:
            stored[name] = feature
    return stored


def packed(job: Job, framed: Iterable[Binaries], tokens: Counter[str]) -> Iterator[Binaries]:
    recipe, names = job.recipe, list(_texts(job.features))
    features = job.loaded(stored_features(job.features, recipe))
    records = (parse_example(record) for batch in framed for record in to_bytes(unframe(batch)))
    examples = ([record[name] for name in names] for record in records)
    if recipe.pack:
        rows: Iterable[dict[str, Any]] = ({names[0]: row} for row in exact_rows(examples, recipe.pack, tokens))
    else:
        assert recipe.packed_length
        groups = first_fit(examples, recipe.packed_length, recipe.packed_spacing, cut_long=len(names) == 1)
        rows = (segment_row(names, group, recipe.packed_spacing) for group in groups)
    for batch, _ in batches(rows):
        tokens["stored"] += sum(len(ids) for name in names for ids in batch.columns[name])
        yield frame(serialize_batch(encode_batch(features, batch), len(batch)))


def exact_rows(examples: Iterable[Sides], length: int, tokens: Counter[str]) -> Iterator[Array]:
    """The ids end to end, cut into rows of `length`. What is left over is counted as dropped."""
    held: list[Array] = []
    size = 0
    for (ids,) in examples:
        held.append(ids)
        size += len(ids)
        if size >= length:
            joined, whole = np.concatenate(held), size - size % length
            yield from joined[:whole].reshape(-1, length)
            held, size = [joined[whole:]], size - whole
    tokens["dropped"] += size


def first_fit(
    examples: Iterable[Sides], length: int, spacing: int, cut_long: bool, open_rows: int = 10
) -> Iterator[list[Sides]]:
    """Put each example into the first open row where all its sides fit. The oldest row makes way for a new one."""
    rows: list[tuple[list[Sides], list[int]]] = []
    for example in examples:
        if cut_long and len(ids := example[0]) > length:
            whole = len(ids) - len(ids) % length
            for start in range(0, whole, length):
                yield [[ids[start : start + length]]]
            if whole == len(ids):
                continue
            example = [ids[whole:]]
        sizes = list(map(len, example))
        for members, used in rows:
            grown = [before + spacing + size for before, size in zip(used, sizes, strict=True)]
            if max(grown) <= length:
                members.append(example)
                used[:] = grown
                break
        else:
            if len(rows) == open_rows:
                yield rows.pop(0)[0]
            rows.append(([example], sizes))
    yield from (members for members, _ in rows)


def segment_row(names: Sequence[str], members: Sequence[Sides], spacing: int) -> dict[str, Array]:
    """Each side's ids, with the number of the example that each belongs to and its position there."""
    row: dict[str, Array] = {}
    for side, name in enumerate(names):
        table = np.zeros((3, sum(len(member[side]) + spacing for member in members) - spacing), np.int64)
        at = 0
        for number, member in enumerate(members, 1):
            end = at + len(member[side])
            table[0, at:end], table[1, at:end], table[2, at:end] = member[side], number, np.arange(end - at)
            at = end + spacing
        row |= dict(zip((name, f"{name}_segmentation", f"{name}_position"), table, strict=True))
    return row


def _texts(features: Mapping[str, Feature]) -> dict[str, Text]:
    return {name: feature for name, feature in features.items() if isinstance(feature, Text) and feature.vocab}
