"""`--pack-examples`: whole examples in rows of bounded length, with every feature that has a value for each id.

It works on the stored columns, so nothing is decoded or encoded again.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping

from shardwright.registry._util.lazy import np, pa, pc
from shardwright.registry.build.pipeline.bin_packing import fill_rows
from shardwright.registry.build.plan import Plan
from shardwright.registry.features import Feature
from shardwright.registry.features.batch import BadValue
from shardwright.registry.features.tokens.per_id import PackedRow
from shardwright.registry.records.columns import Array, Binaries, Column, column, offsets_of, unpack
from shardwright.registry.records.framing import frame
from shardwright.registry.records.parse import parse_batch
from shardwright.registry.records.serialize import serialize_batch
from shardwright.registry.records.shuffle import shuffle_keys

# A window has this many values in all its keys, or else this many rows' worth. Changing either changes the shards.
_WINDOW_VALUES, _WINDOW_ROWS = 2**20, 32
_VALUES_AT_ONCE = 2**17  # Joined and serialized in one step, so that the arrays stay small.
_FULL = 0.99  # A row with less waits for the next window, which may have what fits it.

Lists = dict[str, Column]  # Examples, as `PerIdKey.to_lists` gives each key.


class ExamplePacker:
    """Checks and packs examples, given their features with encoders."""

    def __init__(self, features: Mapping[str, Feature], plan: Plan) -> None:
        assert plan.pack_examples
        self._plan, self._length = plan, plan.pack_examples
        self._row = PackedRow(features)
        self._keys = self._row.carried_keys()
        self._values_per_id = sum(key.values for key in self._keys.values())

    def check(self, columns: Mapping[str, Column], wanted: Array, skipped: Counter[str]) -> Array:
        """Return which of the `wanted` examples to keep, and count the rest. Raise BadValue for a bad one."""
        counts = {name: key.count_ids(key.to_lists(columns[name])) for name, key in self._keys.items()}
        lengths = counts[self._row.ids]
        for name, own in counts.items():
            if (differs := wanted & (own != lengths)).any():
                row = int(differs.argmax())
                raise BadValue(
                    name,
                    row,
                    f"it has {own[row]:,} values, and {self._row.ids!r} has {lengths[row]:,} ids, counting any EOS. "
                    "--pack-examples needs one value for each id in every list: correct this feature, or leave it out",
                )
        is_long, is_empty = wanted & (lengths > self._length), wanted & (lengths == 0)
        if self._plan.overlong == "error" and is_long.any():
            row = int(is_long.argmax())
            raise BadValue(
                self._row.ids,
                row,
                f"it has {lengths[row]:,} ids, and a row holds {self._length:,}. "
                "Raise --pack-examples, or give --overlong drop or --overlong truncate",
            )
        is_dropped = is_long & (self._plan.overlong == "drop")
        skipped += Counter({f"longer than {self._length} ids": int(is_dropped.sum())})
        skipped += Counter({"with no ids": int(is_empty.sum())})
        keep: Array = wanted & ~is_dropped & ~is_empty
        return keep

    def pack(self, batches: Iterable[Binaries], tokens: Counter[str]) -> Iterator[Binaries]:
        """Turn a shard's records into framed rows. Count the ids stored and truncated, and the room unused."""
        limit = max(_WINDOW_VALUES // self._values_per_id, _WINDOW_ROWS * self._length)
        window: list[Lists] = []
        size = 0
        for records in batches:
            examples = self._parse(records, tokens)
            starts, at = offsets_of(self._count_ids(examples)), 0
            while at < len(records):  # Where a window ends must not depend on how the records are batched.
                end = min(int(np.searchsorted(starts, starts[at] + limit - size)), len(records))
                window.append({name: lists[at:end] for name, lists in examples.items()})
                size, at = size + int(starts[end] - starts[at]), end
                if size >= limit:
                    yield from self._pack_window(window, tokens, is_last=False)
                    size = 0
        if window:
            yield from self._pack_window(window, tokens, is_last=True)

    def _count_ids(self, examples: Lists) -> Array:
        return self._keys[self._row.ids].count_ids(examples[self._row.ids])

    def _parse(self, records: Binaries, tokens: Counter[str]) -> Lists:
        """Parse the keys that rows carry, and truncate the long examples that `check` let through."""
        columns = parse_batch(records, self._keys)
        examples = {name: key.to_lists(columns[name]) for name, key in self._keys.items()}
        if excess := int(np.maximum(self._count_ids(examples) - self._length, 0).sum()):
            tokens["truncated"] += excess
            return {name: pc.list_slice(examples[name], 0, self._length * k.width) for name, k in self._keys.items()}
        return examples

    def _pack_window(self, window: list[Lists], tokens: Counter[str], is_last: bool) -> Iterator[Binaries]:
        """Yield the rows of a window, and leave in it the examples that wait for the next."""
        examples = {name: pa.concat_arrays([piece[name] for piece in window]) for name in self._keys}
        window.clear()
        lengths = self._count_ids(examples).tolist()
        filled = sorted((sum(lengths[at] for at in row), sorted(row)) for row in fill_rows(lengths, self._length))
        waiting = [] if is_last else [row for size, row in filled[: _WINDOW_ROWS // 2] if size < _FULL * self._length]
        if waiting:
            window.append({name: lists.take(np.sort(np.concatenate(waiting))) for name, lists in examples.items()})
        rows = sorted(row for _, row in filled[len(waiting) :])
        if self._plan.shuffle:  # Rows of many short examples tend to sort first, which must not show in their order.
            keys = shuffle_keys(self._plan.seed, f"rows/{tokens['stored']}/{sum(lengths)}", np.arange(len(rows)))
            rows = [rows[at] for at in np.argsort(keys).tolist()]
        stored = sum(size for size, _ in filled[len(waiting) :])
        tokens.update(stored=stored, unused=len(rows) * self._length - stored)
        step = max(1, _VALUES_AT_ONCE // (self._length * self._values_per_id))
        for start in range(0, len(rows), step):
            some = rows[start : start + step]
            yield frame(serialize_batch(self._join(examples, some), len(some)))

    def _join(self, examples: Lists, rows: list[list[int]]) -> dict[str, Column]:
        """Return the stored columns of rows that hold the given examples."""
        order, members = np.concatenate(rows), offsets_of(list(map(len, rows)))
        examples = {name: lists.take(order) for name, lists in examples.items()}
        lengths = self._count_ids(examples)
        starts = offsets_of(lengths)
        offsets = starts[members]
        positions = np.arange(starts[-1]) - np.repeat(starts[:-1], lengths)
        numbers = np.arange(1, len(order) + 1) - np.repeat(members[:-1], np.diff(members))
        columns = {
            self._row.segment_ids: column(np.repeat(numbers, lengths), offsets),
            self._row.positions: column(positions, offsets),
            self._row.mask: column((positions > 0).view(np.uint8), offsets),
            **dict.fromkeys(self._row.step_count_keys(), column(np.diff(offsets))),
        }
        for name, key in self._keys.items():
            items = unpack(examples[name])[0]
            if name == self._row.mask:  # A segment's first id would be predicted from the segment before it.
                values = items.to_numpy().reshape(-1, key.width).copy()
                values[starts[:-1]] = 0
                items = pa.array(values.reshape(-1))
            columns[name] = key.to_stored(items, offsets)
        return columns
