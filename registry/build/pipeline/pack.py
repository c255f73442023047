"""The pack stage: joining the ids of several examples into one record, within each shuffled shard."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from shardwright.registry._util.lazy import np
from shardwright.registry.build.batching import batch_examples
from shardwright.registry.build.job import Job
from shardwright.registry.build.plan import Plan
from shardwright.registry.errors import UsageError
from shardwright.registry.features import Feature, Ids, Tensor
from shardwright.registry.features.base import leaves_of
from shardwright.registry.features.batch import encode_batch
from shardwright.registry.features.vocabs import token_features
from shardwright.registry.records.columns import Array, Binaries, to_bytes
from shardwright.registry.records.example import parse_example
from shardwright.registry.records.framing import frame, unframe
from shardwright.registry.records.serialize import serialize_batch

Sides = Sequence[Array]  # One example's ids for each packed feature.


def stored_features(features: Mapping[str, Feature], plan: Plan) -> dict[str, Feature]:
    """Return the features of the stored records. A packed row has only ids, and other features' defaults."""
    texts = token_features(features)
    has_ids = any(leaf.feature.stores_token_ids for leaf in leaves_of(features).values())
    if ((plan.pack or plan.packed_length) and not texts) or (plan.max_length and not has_ids):
        raise UsageError("--pack, packed_length and --max-length need a tokenized Text feature.")
    if plan.raw_ids and not has_ids:
        raise UsageError("--raw-ids needs a tokenized Text feature.")
    if not plan.pack and not plan.packed_length:
        return dict(features)
    if plan.pack and len(texts) > 1:
        raise UsageError(
            f"--pack joins one text feature, and there are {', '.join(texts)}. Use packed_length for pairs."
        )
    stored: dict[str, Feature] = {}
    for name, feature in features.items():
        if name in texts:
            stored[name] = Ids(texts[name], raw=_raw_setting(name, feature))
            if plan.packed_length:
                stored |= {f"{name}_{part}": Tensor("int64", (None,)) for part in ("segmentation", "position")}
        elif feature.default is not None:
            stored[name] = feature
    return stored


def _raw_setting(name: str, feature: Feature) -> bool | str:
    content = feature.key_contents(name).get(name)
    return (content.dtype or True) if content and content.raw else False


def pack_records(job: Job, framed: Iterable[Binaries], tokens: Counter[str]) -> Iterator[Binaries]:
    """Turn records into packed ones, and count the ids that are stored and dropped in `tokens`."""
    plan, names = job.plan, list(token_features(job.features))
    features = job.load_features(stored_features(job.features, plan))
    records = (parse_example(record) for batch in framed for record in to_bytes(unframe(batch)))
    # A packed feature stores ids as its source does, and so can read them.
    examples = ([features[name].read(name, record) for name in names] for record in records)
    if plan.pack:
        rows: Iterable[dict[str, Any]] = ({names[0]: row} for row in cut_rows(examples, plan.pack, tokens))
    else:
        assert plan.packed_length
        groups = first_fit(examples, plan.packed_length, plan.packed_spacing, cut_long=len(names) == 1)
        rows = (segment_row(names, group, plan.packed_spacing) for group in groups)
    for batch, _ in batch_examples(rows):
        tokens["stored"] += sum(len(ids) for name in names for ids in batch.columns[name])
        yield frame(serialize_batch(encode_batch(features, batch), len(batch)))


def cut_rows(examples: Iterable[Sides], length: int, tokens: Counter[str]) -> Iterator[Array]:
    """Join the ids end to end, and cut them into rows of `length`. What is left over is counted as dropped."""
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
    """Join each side's ids, with the number of the example that each belongs to and its position there."""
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
