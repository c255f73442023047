"""The pack stage: joining the ids of several examples into one record, within each shuffled shard."""

from __future__ import annotations

import logging
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import pairwise

from shardwright.registry._util.lazy import np, pa
from shardwright.registry.build.batching import batch_examples
from shardwright.registry.build.job import Job
from shardwright.registry.build.pipeline.pack_examples import ExamplePacker
from shardwright.registry.build.pipeline.pack_stream import pack_stream
from shardwright.registry.build.plan import Plan
from shardwright.registry.dataset.manifest import Split
from shardwright.registry.errors import UsageError
from shardwright.registry.features import Feature, Tensor
from shardwright.registry.features.base import leaves_of
from shardwright.registry.features.batch import encode_batch
from shardwright.registry.features.tokens.per_id import PackedRow, ids_like
from shardwright.registry.features.tokens.raw_ids import expand_raw_ids
from shardwright.registry.features.vocabs import token_features
from shardwright.registry.records.columns import Array, Binaries, Column, unpack
from shardwright.registry.records.framing import frame, unframe
from shardwright.registry.records.parse import parse_batch
from shardwright.registry.records.serialize import serialize_batch

log = logging.getLogger("shardwright")
_SLICE_BYTES = 2**22
Sides = Sequence[Array]  # One example's ids for each packed feature.

_HOW_TO_TOKENIZE = "With convert, pass --tokenize COLUMN."


def stored_features(features: Mapping[str, Feature], plan: Plan) -> dict[str, Feature]:
    """Return the features of the stored records. A packed row has only ids, and other features' defaults."""
    texts = token_features(features)
    has_ids = any(leaf.feature.stores_token_ids for leaf in leaves_of(features).values())
    if (plan.pack or plan.packed_length) and not texts and any(f.used_vocabs() for f in features.values()):
        raise UsageError("--pack and packed_length need a tokenized Text feature. For chats, use --pack-examples.")
    if ((plan.pack or plan.packed_length) and not texts) or (plan.max_length and not has_ids):
        raise UsageError(f"--pack, packed_length and --max-length need a tokenized Text feature. {_HOW_TO_TOKENIZE}")
    if plan.raw_ids and not has_ids:
        raise UsageError(f"--raw-ids needs a tokenized Text feature. {_HOW_TO_TOKENIZE}")
    if plan.pack_examples:
        return PackedRow(features).features
    if not plan.pack and not plan.packed_length:
        return dict(features)
    if plan.pack and len(texts) > 1:
        raise UsageError(
            f"--pack joins one text feature, and there are {', '.join(texts)}. Use packed_length for pairs."
        )
    stored: dict[str, Feature] = {}
    for name, feature in features.items():
        if name in texts:
            stored[name] = ids_like(name, feature)
            if plan.packed_length:
                stored |= {f"{name}_{part}": Tensor("int64", (None,)) for part in ("segmentation", "position")}
        elif feature.default is not None:
            stored[name] = feature
    return stored


def _find_kept_keys(features: Mapping[str, Feature], plan: Plan) -> set[str]:
    """Return the Example keys whose values reach the shards."""
    stored = stored_features(features, plan)
    names = token_features(features) if plan.pack or plan.packed_length else stored
    return {key for name in names for key in stored[name].keys(name)}


def strip_dropped(job: Job, framed: Binaries) -> Binaries:
    """Return records without the values that packing leaves out, so that `--dedupe` compares what is stored."""
    kept = _find_kept_keys(job.features, job.plan)
    if all(kept >= feature.keys(name).keys() for name, feature in job.features.items()) or not len(framed):
        return framed
    slices = _unframe_in_slices([framed])
    return pa.concat_arrays([frame(serialize_batch(parse_batch(some, kept), len(some))) for some in slices])


def warn_of_dropped(features: Mapping[str, Feature], plan: Plan) -> None:
    """Warn of the values that packed rows do not keep, including those that give way to a default."""
    kept = _find_kept_keys(features, plan)
    dropped = {
        path: leaf
        for path, leaf in leaves_of(features).items()
        if not kept >= leaf.feature.keys(path).keys() and not _is_placeholder(path, leaf.feature)
    }
    if not dropped:
        return
    if plan.pack_examples:
        message = "%s: packed rows hold only what has a value for each id, so they leave out %s."
    else:
        message = "%s: packed rows hold only ids, so they leave out %s."
        if any(leaf.sequences or (leaf.feature.shape_when_read or ())[:1] == (None,) for leaf in dropped.values()):
            message += " To keep a value for each id, such as a mask, use --pack-examples."
    log.warning(message, plan.name, ", ".join(dropped))


def _is_placeholder(name: str, feature: Feature) -> bool:
    """Whether this is the `inputs` of [0] that T2T gives the packed rows of a language model."""
    return name == "inputs" and isinstance(feature.default, list) and feature.default == [0]


def report_fill(plan: Plan, splits: Mapping[str, Split]) -> None:
    """Say how full the rows of `--pack-examples` are, and how many ids were cut off."""
    for name, split in splits.items():
        if plan.pack_examples and split.examples:
            fill = split.tokens["stored"] / (split.examples * plan.pack_examples)
            log.info("%s: the rows of %s are %.1f%% full.", plan.name, name, 100 * fill)
            if cut := split.tokens.get("truncated"):
                log.warning("%s: truncating long examples cut %s ids from %s.", plan.name, f"{cut:,}", name)


def pack_records(job: Job, framed: Iterable[Binaries], tokens: Counter[str]) -> Iterator[Binaries]:
    """Turn a shard's records into packed ones, and count in `tokens` what becomes of their ids."""
    plan, names, records = job.plan, list(token_features(job.features)), _unframe_in_slices(framed)
    if plan.pack_examples:
        return ExamplePacker(job.load_features(job.features), plan).pack(records, tokens)
    features = job.load_features(stored_features(job.features, plan))
    if plan.pack:
        return pack_stream(records, features, names[0], plan.pack, tokens)
    return _pack_like_t2t(records, features, names, plan, tokens)


def _unframe_in_slices(framed: Iterable[Binaries]) -> Iterator[Binaries]:
    """Yield the records a few at a time, since parsed ids take several times the room."""
    for batch in framed:
        step = max(1, len(batch) * _SLICE_BYTES // max(1, batch.nbytes))
        for start in range(0, len(batch), step):
            yield unframe(batch[start : start + step])


def _pack_like_t2t(
    records: Iterable[Binaries], features: Mapping[str, Feature], names: list[str], plan: Plan, tokens: Counter[str]
) -> Iterator[Binaries]:
    assert plan.packed_length
    texts = {name: features[name] for name in names}
    parsed = (expand_raw_ids(texts, parse_batch(batch, texts)) for batch in records)
    examples = (sides for columns in parsed for sides in zip(*(_to_arrays(columns[n]) for n in names), strict=True))
    groups = first_fit(examples, plan.packed_length, plan.packed_spacing, cut_long=len(names) == 1)
    for batch, _ in batch_examples(segment_row(names, group, plan.packed_spacing) for group in groups):
        tokens["stored"] += sum(len(ids) for name in names for ids in batch.columns[name])
        yield frame(serialize_batch(encode_batch(features, batch), len(batch)))


def _to_arrays(values: Column) -> list[Array]:
    items, offsets = unpack(values)
    ids = items.to_numpy()
    return [ids[start:end] for start, end in pairwise(offsets.tolist())]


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
