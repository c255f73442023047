"""The filter stage: each filter in turn marks which raw examples stay, and lists the others.

One that judges examples alone takes a task for each block of chunks. One that signs them takes five steps: sign each
block, match the keys, send each candidate's signature to the block of the example that it may match, confirm it there,
and drop what was confirmed. So a task holds the signatures of two blocks at most.
"""

from __future__ import annotations

import json
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

from shardwright.registry import storage
from shardwright.registry._util.hashes import file_sha256
from shardwright.registry._util.lazy import np
from shardwright.registry._util.units import MB
from shardwright.registry.build.execution.runner import Runner
from shardwright.registry.build.execution.spool import Chunk, Sections, limit_chunks, total_size
from shardwright.registry.build.execution.tasks import run_tasks
from shardwright.registry.build.filter_setup import signs
from shardwright.registry.build.job import Job
from shardwright.registry.build.pipeline import matching
from shardwright.registry.build.pipeline.encode import EncodedRuns
from shardwright.registry.errors import UsageError, wrap_user_errors
from shardwright.registry.features import Batch
from shardwright.registry.filters import Filter
from shardwright.registry.filters.words import column_values, strings_in
from shardwright.registry.records.columns import Array

if TYPE_CHECKING:
    from shardwright.registry.build.pipeline.generate import Generated

_QUOTED = 120  # Characters of a value in the list of dropped examples.
_BLOCK_SIZE = 64 * MB
_BAND_SIZE = 32  # The share of a task's buffer that each key of an example takes.
_CONFIRMED_AT_ONCE = 2**14


class Piece(NamedTuple):
    """A chunk, with its place in the build."""

    split: str
    part: int
    before: int  # The number of examples that the generator's earlier parts yielded.
    chunk: Chunk


class Block(NamedTuple):
    """Consecutive pieces of one split, for one task."""

    step: int  # The filter's position.
    number: int
    pieces: list[Piece]


class Drop(NamedTuple):
    """Why an example goes."""

    row: int  # In its batch.
    reason: str
    match: str  # As JSON.


class FilteredBlock(NamedTuple):
    """What a filter made of each piece of a block."""

    chunks: list[Chunk]
    skipped: list[Counter[str]]
    lines: Sections | None  # Of the list of dropped examples.


class Listing(NamedTuple):
    """The list of dropped examples, in the spool."""

    file: str
    sha256: str


def apply_filters(
    job: Job, runner: Runner, filters: Sequence[Filter], generated: Generated, max_cases: int | None
) -> tuple[Generated, Listing | None]:
    """Return what prepared filters keep of the first `max_cases` examples of each split, and the list of the rest."""
    if not filters:
        return generated, None
    pieces = list(_list_pieces(job, generated, max_cases))
    pieces, skipped, listing = matching.run_once("filtering", partial(_run_filters, filters), job, runner, pieces)
    kept = {name: [part._replace(chunks={}, encoded={}) for part in parts] for name, parts in generated.items()}
    for (split, number, _, chunk), counts in zip(pieces, skipped, strict=True):
        part = kept[job.plan.generated_by(split)][number]
        part.chunks.setdefault(split, []).extend([chunk] if chunk.examples else [])
        part.encoded.setdefault(split, EncodedRuns([], Counter(), Counter())).skipped.update(counts)
    return kept, listing


def _list_pieces(job: Job, generated: Generated, max_cases: int | None) -> Iterator[Piece]:
    for split in job.plan.shards:
        left, before = max_cases, 0
        for number, part in enumerate(generated.get(job.plan.generated_by(split), [])):
            chunks = limit_chunks(part.chunks.get(split, []), left)
            yield from (Piece(split, number, before, chunk) for chunk in chunks)
            left, before = left and left - sum(chunk.examples for chunk in chunks), before + part.examples


def _run_filters(
    filters: Sequence[Filter], job: Job, runner: Runner, pieces: list[Piece]
) -> tuple[list[Piece], list[Counter[str]], Listing]:
    job, pieces = job.without_problem(), list(pieces)
    skipped, lines = [Counter[str]() for _ in pieces], []
    for step, one in enumerate(filters):
        groups = _group_pieces(job, one, pieces)
        blocks = [Block(step, number, [pieces[at] for at in group]) for number, group in enumerate(groups)]
        results = (_drop_matches if signs(one) else _judge)(one, job, runner, blocks) if blocks else []
        for group, result in zip(groups, results, strict=True):
            lines += [result.lines] if result.lines else []
            for at, chunk, counts in zip(group, result.chunks, result.skipped, strict=True):
                pieces[at] = pieces[at]._replace(chunk=chunk)
                skipped[at].update(counts)
    with storage.writing(job.spool.path(file := job.spool.new_file())) as output:
        output.writelines(job.spool.get_section(own, at) for own in lines for at in range(own.length))
    return pieces, skipped, Listing(file, file_sha256(job.spool.path(file)))


def _group_pieces(job: Job, one: Filter, pieces: list[Piece]) -> list[list[int]]:
    """Divide the pieces that a filter looks at into blocks that fit in memory, and that keep the workers busy."""
    most_size = min(_BLOCK_SIZE, job.buffer_size, total_size(piece.chunk for piece in pieces) // (2 * job.workers))
    most_examples = job.buffer_size // (_BAND_SIZE * max(one.bands, 16))
    groups: list[list[int]] = []
    split, size, examples = None, 0, 0
    for at, piece in enumerate(pieces):
        if piece.chunk.examples and (piece.split == job.plan.train or not one.train_only):
            if piece.split != split or size >= most_size or examples + piece.chunk.examples > most_examples:
                groups.append([])
                split, size, examples = piece.split, 0, 0
            groups[-1].append(at)
            size, examples = size + piece.chunk.size, examples + piece.chunk.examples
    return groups


def _size_of(blocks: list[Block]) -> int:
    return total_size(piece.chunk for block in blocks for piece in block.pieces)


def _judge(one: Filter, job: Job, runner: Runner, blocks: list[Block]) -> list[FilteredBlock]:
    return run_tasks(f"finding {one.reason}", partial(judge_block, one), job, blocks, runner, _size_of(blocks))


def judge_block(one: Filter, job: Job, block: Block) -> FilteredBlock:
    """The task of a filter that judges each example alone."""

    def find_drops(batch: Batch, start: int) -> list[Drop]:
        with _user_errors(one):
            rows = np.flatnonzero(~_check_flags(one, "keep", one.keep(batch), len(batch)))
            matches = one.explain(batch.take(rows)) if len(rows) else []
            pairs = zip(rows.tolist(), matches, strict=True)
            return [Drop(row, one.reason, _to_json(match and {"value": match})) for row, match in pairs]

    return _drop(one, job, block, find_drops)


def _drop_matches(one: Filter, job: Job, runner: Runner, blocks: list[Block]) -> list[FilteredBlock]:
    size, splits = _size_of(blocks), [block.pieces[0].split for block in blocks]
    ranges = matching.count_ranges(job, one.bands * sum(piece.chunk.examples for b in blocks for piece in b.pieces))
    signed = run_tasks(f"signing for {one.reason}", partial(sign_block, one, ranges=ranges), job, blocks, runner, size)
    keys, signatures = [own for own, _ in signed], [own for _, own in signed]
    matched = matching.match_keys(job, runner, keys, splits, size)
    proposing = partial(propose_pairs, keys=keys, matched=matched, signatures=signatures)
    proposed = run_tasks("finding candidates", proposing, job, range(len(blocks)), runner, size)
    confirming = partial(confirm_pairs, one, proposed=proposed, signatures=signatures)
    confirmed = run_tasks("confirming candidates", confirming, job, blocks, runner, size)
    dropping = partial(drop_confirmed, one, confirmed=confirmed, splits=splits)
    return run_tasks(f"dropping {one.reason}", dropping, job, blocks, runner, size)


def sign_block(one: Filter, job: Job, block: Block, ranges: int) -> tuple[Sections, str]:
    """The task that spools a block's keys and its signatures."""
    keys, signatures = [], []
    for batch, _ in _read(job, block.pieces):
        with _user_errors(one):
            own_keys, own_signatures = map(np.asarray, one.sign(batch))
        shape = (len(batch), one.bands)
        if own_keys.dtype != np.uint64 or own_keys.shape != shape or own_signatures.shape[:1] != shape[:1]:
            raise UsageError(
                f"{type(one).__name__}.sign must return uint64 keys of shape {shape} and a signature "
                f"for each example; got {own_keys.dtype} {own_keys.shape} and {own_signatures.shape}."
            )
        keys.append(own_keys)
        signatures.append(own_signatures)
    return matching.spool_keys(job, np.concatenate(keys), ranges), job.spool.put(np.concatenate(signatures))


def propose_pairs(
    job: Job, block: int, keys: list[Sections], matched: list[Sections], signatures: list[str]
) -> Sections:
    """The task that sends each block the examples of this one that may match its own, with their signatures."""
    rows, places = [], []
    for candidates in matching.read_firsts(job, block, keys[block], matched):
        candidates.sort(axis=1)
        is_distinct = candidates != matching.NO_PLACE
        is_distinct[:, 1:] &= candidates[:, 1:] != candidates[:, :-1]
        rows.append(np.nonzero(is_distinct)[0].astype(np.uint32))
        places.append(candidates[is_distinct])
    del candidates
    own_rows, (blocks, their_rows) = np.concatenate(rows), matching.from_places(np.concatenate(places))
    own = job.spool.get(signatures[block])

    def select(pairs: Array) -> tuple[Array, ...]:
        sent, positions = np.unique(own_rows[pairs], return_inverse=True)
        return sent, own[sent], positions, their_rows[pairs]

    return job.spool.put_sections(
        select(pairs) if len(pairs) else None for pairs in matching.group_rows(blocks, len(keys))
    )


def confirm_pairs(one: Filter, job: Job, block: Block, proposed: list[Sections], signatures: list[str]) -> Sections:
    """The task that tells each block which of its examples match one of this block's, and describes that one."""
    own, described = job.spool.get(signatures[block.number]), list[tuple[int, Any]]()

    def confirm(file: Sections) -> tuple[Array, Array, list[str]] | None:
        if not (sent := job.spool.get_section(file, block.number)):
            return None
        rows, theirs, positions, own_rows = sent
        firsts = np.full(len(rows), len(own))
        for start in range(0, len(positions), _CONFIRMED_AT_ONCE):
            left, right = (indices[start : start + _CONFIRMED_AT_ONCE] for indices in (positions, own_rows))
            with _user_errors(one):
                is_match = _check_flags(one, "confirm", one.confirm(theirs[left], own[right]), len(left))
            np.minimum.at(firsts, left[is_match], right[is_match])
        is_matched = firsts < len(own)
        if is_matched.any() and not described:
            for batch, numbers in _read(job, block.pieces):
                described.extend(zip(numbers.tolist(), _quote(one, batch), strict=True))
        distinct, which = np.unique(firsts[is_matched], return_inverse=True)
        split, found = block.pieces[0].split, map(described.__getitem__, distinct.tolist())
        return rows[is_matched], which, [_to_json({"split": split, "example": n, "value": value}) for n, value in found]

    return job.spool.put_sections(map(confirm, proposed))


def drop_confirmed(one: Filter, job: Job, block: Block, confirmed: list[Sections], splits: list[str]) -> FilteredBlock:
    """The task that drops a block's examples that have a match. One in their own split is named before others."""
    split, found = splits[block.number], dict[int, tuple[str, str]]()
    for other in sorted(range(len(splits)), key=lambda other: splits[other] != split):
        if sent := job.spool.get_section(confirmed[other], block.number):
            reason = one.reason if splits[other] == split else f"{one.reason} (also in {splits[other]})"
            verdicts = [(reason, match) for match in sent[2]]
            for row, which in zip(sent[0].tolist(), sent[1].tolist(), strict=True):
                found.setdefault(row, verdicts[which])
    if not found:
        return FilteredBlock([piece.chunk for piece in block.pieces], [Counter() for _ in block.pieces], None)

    def find_drops(batch: Batch, start: int) -> list[Drop]:
        return [Drop(row, *found[start + row]) for row in range(len(batch)) if start + row in found]

    return _drop(one, job, block, find_drops)


def _drop(one: Filter, job: Job, block: Block, find_drops: Callable[[Batch, int], list[Drop]]) -> FilteredBlock:
    """Drop and list what `find_drops` returns for each batch and the row of the block at which that starts."""
    chunks, skipped = [], []

    def list_drops() -> Iterator[bytes]:
        start = 0
        for piece in block.pieces:
            keep, counts, first = np.ones(piece.chunk.examples, bool), Counter[str](), start
            for batch, numbers in _read(job, [piece]):
                if drops := find_drops(batch, start):
                    rows = np.array([drop.row for drop in drops])
                    keep[start - first + rows] = False
                    counts.update(drop.reason for drop in drops)
                    yield _format_lines(piece.split, numbers[rows].tolist(), _quote(one, batch.take(rows)), drops)
                start += len(batch)
            chunks.append(job.spool.select(piece.chunk, keep) if counts else piece.chunk)
            skipped.append(counts)

    return FilteredBlock(chunks, skipped, job.spool.put_sections(list_drops()))


def _read(job: Job, pieces: list[Piece]) -> Iterator[tuple[Batch, Array]]:
    """Yield batches, with each example's number among all that its generator yielded."""
    for piece in pieces:
        yield from ((batch, piece.before + numbers) for batch, _, numbers in job.spool.read_chunks([piece.chunk]))


def _quote(one: Filter, batch: Batch) -> list[Any]:
    """Return the start of the text that a filter looked at in each example, or the integer."""

    def quote(value: Any) -> Any:
        if isinstance(value, list) and len(value) == 1:  # A number that may be missing.
            value = value[0]
        if isinstance(value, int | np.integer):
            return int(value)
        return (value if type(value) is str else "\n".join(strings_in(value)))[:_QUOTED]

    if one.feature:
        return list(map(quote, column_values(batch, one.feature)))
    columns = [column_values(batch, name) for name in sorted(batch.columns)]
    return [quote(max(strings_in(values), key=len, default="")) for values in zip(*columns, strict=True)]


def _format_lines(split: str, numbers: Iterable[int], values: Iterable[Any], drops: list[Drop]) -> bytes:
    lines = (
        f'{{"split": "{split}", "example": {number}, "value": {_to_json(value)}, '
        f'"reason": {_to_json(drop.reason)}, "match": {drop.match}}}\n'
        for number, value, drop in zip(numbers, values, drops, strict=True)
    )
    return "".join(lines).encode(errors="backslashreplace")


_to_json = json.JSONEncoder(ensure_ascii=False).encode


def _user_errors(one: Filter) -> AbstractContextManager[None]:
    return wrap_user_errors(f"The filter {type(one).__name__}")


def _check_flags(one: Filter, method: str, result: Any, count: int) -> Array:
    flags = np.asarray(result)
    if flags.dtype != bool or flags.shape != (count,):
        raise UsageError(
            f"{type(one).__name__}.{method} must return {count} booleans; got {flags.dtype} {flags.shape}."
        )
    return flags
