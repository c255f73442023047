"""`--pack-examples`: whole examples in rows of bounded length, with every feature that has a value for each id.

It works on the stored columns, so nothing is decoded or encoded again.
"""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

from shardwright.registry._util.lazy import np, pa, pc
from shardwright.registry.build.pipeline.bin_packing import fill_rows
from shardwright.registry.build.plan import Plan
from shardwright.registry.errors import UsageError
from shardwright.registry.features import Dict, Feature, Ids, Sequence, Tensor
from shardwright.registry.features.base import row_lengths_key
from shardwright.registry.features.batch import BadValue
from shardwright.registry.features.fast_paths import bulk_layout
from shardwright.registry.records.columns import Array, Binaries, Column, binaries, column, contents, offsets_of, unpack
from shardwright.registry.records.framing import frame, unframe
from shardwright.registry.records.parse import parse_batch
from shardwright.registry.records.serialize import serialize_batch
from shardwright.registry.records.shuffle import shuffle_keys

_WINDOW_IDS, _WINDOW_ROWS = 2**20, 128  # A window has at least this many ids, and enough for this many rows.


class _PerId(NamedTuple):
    """How a key stores a value for each id: as `width` items, or if it is raw as `width` bytes of one string."""

    width: int = 1
    raw: bool = False

    def to_lists(self, stored: Column) -> Column:
        """Return a column with `width` items for each id."""
        if not self.raw:
            return stored
        strings, rows = unpack(stored)
        data, bounds = contents(strings)
        return column(data, bounds[rows])

    def to_stored(self, items: pa.Array, offsets: Array) -> Column:
        """Return the stored column for the items of `to_lists`, given the rows' offsets in ids."""
        offsets = offsets * self.width
        return column(binaries(items.to_numpy(), offsets)) if self.raw else column(items, offsets)


class ExamplePacker:
    """Packs the examples of some features. `stored` has the features of the packed rows."""

    def __init__(self, features: Mapping[str, Feature], plan: Plan) -> None:
        assert plan.pack_examples
        self._plan, self._length = plan, plan.pack_examples
        self.stored: dict[str, Feature] = {}
        self._keys: dict[str, _PerId] = {}
        self._step_counts: list[str] = []
        chats = [name for name, f in features.items() if f.used_vocabs() and _is_chat(name, f)]
        texts = [name for name, feature in features.items() if feature.stores_token_ids]
        if len(chats) > 1 or not (chats or texts):
            raise UsageError("--pack-examples needs a tokenized Text feature, or one Chat feature.")
        main = (chats or texts)[0]
        self._prefix = f"{main}/" if chats else ""
        self._ids = f"{main}/ids" if chats else main
        self._mask = f"{self._prefix}loss_mask"

        added: dict[str, Feature] = {part: Tensor("int64", (None,)) for part in ("segment_ids", "positions")}
        for name, feature in features.items():
            if name in chats:
                mask = feature.key_contents(name).get(self._mask)
                parts = {
                    "ids": ids_like(self._ids, feature, name),
                    "loss_mask": Tensor((mask and mask.dtype) or "int64", (None,), raw=bool(mask and mask.raw)),
                }
                self._keys |= {self._prefix + part: _find_layout(each) or _PerId() for part, each in parts.items()}
                self.stored[name] = Dict(parts | added)
            else:
                self._carry(name, ids_like(name, feature) if name in texts else feature)
        if not chats:
            if taken := [name for name in added if name in features]:
                raise UsageError(f"--pack-examples adds the feature {taken[0]!r}, which exists already. Rename yours.")
            self.stored |= added
            self.stored.setdefault(self._mask, Tensor("int64", (None,)))
            if self._mask in features and (self._mask not in self._keys or not _is_numeric(features[self._mask])):
                raise UsageError("For --pack-examples, 'loss_mask' must be a list of numbers, one for each id.")

    def _carry(self, name: str, feature: Feature) -> None:
        """Keep a feature in the packed rows, if its type allows a value for each id."""
        if isinstance(feature, Sequence):
            keys = {key: wire for key, wire in feature.keys(name).items() if key != row_lengths_key(name)}
            if any(key.endswith(("/row_lengths", "/value_counts")) for key in keys):
                return
            self._keys |= {key: _PerId(math.prod(filter(None, wire.shape))) for key, wire in keys.items()}
            self._step_counts.append(row_lengths_key(name))
        elif layout := _find_layout(feature):
            self._keys[name] = layout
        else:
            return
        self.stored[name] = feature

    def check(self, columns: Mapping[str, Column], wanted: Array, skipped: Counter[str]) -> Array:
        """Return which of the `wanted` examples to keep, and count the rest. Raise BadValue for a bad one."""
        counts = {key: _count_ids(per_id.to_lists(columns[key]), per_id) for key, per_id in self._keys.items()}
        lengths = counts[self._ids]
        for key, own in counts.items():
            for row in np.flatnonzero(own != lengths)[:1].tolist():
                raise BadValue(
                    key,
                    row,
                    f"it has {own[row]:,} values, and {self._ids!r} has {lengths[row]:,} ids, counting any EOS. "
                    "--pack-examples needs one value for each id: correct this feature, or leave it out",
                )
        is_long, is_empty = wanted & (lengths > self._length), wanted & (lengths == 0)
        if self._plan.overlong == "error" and is_long.any():
            row = int(is_long.argmax())
            raise BadValue(
                self._ids,
                row,
                f"it has {lengths[row]:,} ids, and a row holds {self._length:,}. "
                "Raise --pack-examples, or give --overlong drop or --overlong truncate",
            )
        is_dropped = is_long & (self._plan.overlong == "drop")
        skipped += Counter(
            {f"longer than {self._length} ids": int(is_dropped.sum()), "with no ids": int(is_empty.sum())}
        )
        keep: Array = wanted & ~is_dropped & ~is_empty
        return keep

    def pack(self, framed: Iterable[Binaries], tokens: Counter[str]) -> Iterator[Binaries]:
        """Turn a shard's records into packed ones. Count the ids stored and truncated, and the room unused."""
        for window in self._split_into_windows(framed):
            full = _count_ids(window[self._ids], self._keys[self._ids])
            lengths = np.minimum(full, self._length)
            rows = sorted(map(sorted, fill_rows(lengths.tolist(), self._length)))
            if self._plan.shuffle:  # Rows are made longest example first, which must not show in their order.
                keys = shuffle_keys(self._plan.seed, f"rows/{tokens['stored']}/{full.sum()}", np.arange(len(rows)))
                rows = [rows[at] for at in np.argsort(keys).tolist()]
            if cut := int((full - lengths).sum()):
                tokens["truncated"] += cut
                window = {key: pc.list_slice(window[key], 0, self._length * self._keys[key].width) for key in window}
            tokens["stored"] += int(lengths.sum())
            tokens["unused"] += len(rows) * self._length - int(lengths.sum())
            yield frame(serialize_batch(self._join(window, lengths, rows), len(rows)))

    def _split_into_windows(self, framed: Iterable[Binaries]) -> Iterator[dict[str, Column]]:
        """Yield the columns of each window. Where one ends does not depend on how the records are batched."""
        limit = max(_WINDOW_IDS, _WINDOW_ROWS * self._length)
        held: list[dict[str, Column]] = []
        size = 0

        def join() -> dict[str, Column]:
            return {key: pa.concat_arrays([piece[key] for piece in held]) for key in self._keys}

        for columns in parse_in_slices(framed):
            lists = {key: per_id.to_lists(columns[key]) for key, per_id in self._keys.items()}
            starts, at = offsets_of(_count_ids(lists[self._ids], self._keys[self._ids])), 0
            while at < len(starts) - 1:
                end = min(int(np.searchsorted(starts, starts[at] + limit - size)), len(starts) - 1)
                held.append({key: values[at:end] for key, values in lists.items()})
                size, at = size + int(starts[end] - starts[at]), end
                if size >= limit:
                    yield join()
                    held, size = [], 0
        if held:
            yield join()

    def _join(self, window: Mapping[str, Column], lengths: Array, rows: list[list[int]]) -> dict[str, Column]:
        """Return the columns of rows that hold the given examples of a window."""
        order, members = np.concatenate(rows), offsets_of(list(map(len, rows)))
        lengths = lengths[order]
        starts = offsets_of(lengths)
        offsets = starts[members]
        positions = np.arange(starts[-1]) - np.repeat(starts[:-1], lengths)
        numbers = np.arange(1, len(order) + 1) - np.repeat(members[:-1], np.diff(members))
        columns = {
            f"{self._prefix}segment_ids": column(np.repeat(numbers, lengths), offsets),
            f"{self._prefix}positions": column(positions, offsets),
            self._mask: column((positions > 0).view(np.uint8), offsets),
            **{key: column(np.diff(offsets)) for key in self._step_counts},
        }
        for key, per_id in self._keys.items():
            items = unpack(window[key].take(order))[0]
            if key == self._mask:  # A segment's first id would be predicted from the segment before it.
                values = items.to_numpy().reshape(-1, per_id.width).copy()
                values[starts[:-1]] = 0
                items = pa.array(values.reshape(-1))
            columns[key] = per_id.to_stored(items, offsets)
        return columns


def parse_in_slices(framed: Iterable[Binaries], size: int = 2**21) -> Iterator[dict[str, Column]]:
    """Parse framed records into columns, about `size` bytes at a time, since parsed ids take four times the room."""
    for batch in framed:
        step = max(1, len(batch) * size // max(1, batch.nbytes))
        for start in range(0, len(batch), step):
            yield parse_batch(unframe(batch[start : start + step]))


def ids_like(key: str, feature: Feature, name: str | None = None) -> Ids:
    """Return the Ids that are stored like one key of a feature. `name` is the feature's, if that is not the key."""
    content = feature.key_contents(name or key).get(key)
    return Ids(feature.used_vocabs()[0], raw=(content.dtype or True) if content and content.raw else False)


def _is_chat(name: str, feature: Feature) -> bool:
    return feature.keys(name).keys() == {f"{name}/ids", f"{name}/loss_mask"}


def _is_numeric(feature: Feature) -> bool:
    return getattr(feature, "dtype", None) not in ("bytes", "string")


def _find_layout(feature: Feature) -> _PerId | None:
    """Return how a feature stores each of its values, if it is one list of any length."""
    if isinstance(feature, Ids) and feature.raw is True:  # Its type is not known until the vocabulary is loaded.
        return _PerId(raw=True)
    layout = bulk_layout(feature)
    if layout is None or layout.stored.shape[:1] != (None,):
        return None
    tensor = layout.stored
    width = math.prod(filter(None, tensor.shape))
    return _PerId(width * np.dtype(tensor.dtype).itemsize, raw=True) if tensor.raw else _PerId(width)


def _count_ids(lists: Column, per_id: _PerId) -> Array:
    counts: Array = np.diff(lists.offsets.to_numpy()) // per_id.width
    return counts
