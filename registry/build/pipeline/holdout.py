"""The holdout stage: dividing train by a hash of each example, which keeps its split as the data grows."""

from __future__ import annotations

import hashlib
import logging
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from shardwright.registry._util.canonical import canonicalize
from shardwright.registry._util.lazy import np
from shardwright.registry.build.batching import NumberedBatch
from shardwright.registry.build.job import Job
from shardwright.registry.features import Batch
from shardwright.registry.records.columns import Array
from shardwright.registry.records.values import as_list

log = logging.getLogger("shardwright")

Forms = set[tuple[str, str]]  # Each hashed column's name, with each form that its values took.


def hold_out(job: Job, split: str, numbered: NumberedBatch, forms: Forms) -> dict[str, NumberedBatch]:
    """Divide a batch from the generator of `split` among the splits that its examples belong to.

    The forms of the hashed values are added to `forms`.
    """
    plan, (batch, where, numbers) = job.plan, numbered
    if not plan.holdout or split != plan.train:
        return {split: numbered}
    # A key need not be stored. One that only a filter reads is not hashed, so that adding the filter moves no example.
    hashed = batch if plan.holdout_key else job.without_keys(batch, plan.filter_keys)
    rows = dict(_assign_rows(hashed, plan.holdout, plan.holdout_key, split, forms))
    batch = job.without_keys(batch, {plan.holdout_key} - set(plan.filter_keys))
    return {name: NumberedBatch(batch.take(own), where, numbers[own]) for name, own in rows.items()}


def warn_of_mixed_forms(job: Job, forms: Forms) -> None:
    """Warn where equal records may be in two splits. The hash cannot be mended, since splits must stay as they are."""
    plan = job.plan
    if plan.dedupe and not plan.holdout_key:
        return
    for name in sorted({name for name, _ in forms}):
        if len(own := sorted(form for column, form in forms if column == name)) > 1:
            log.warning(
                "%s: the values of %r come in mixed forms (%s), which the holdout hashes differently, so equal records "
                "may be in two splits. Yield one form, or drop such records with --dedupe.",
                plan.name,
                name,
                ", ".join(own),
            )


def _assign_rows(
    batch: Batch, shares: Mapping[str, float], key: str | None, rest: str, forms: Forms
) -> Iterator[tuple[str, Array]]:
    """Yield the rows of each split. They do not depend on the seed."""
    columns = {key: batch.values(key)} if key else dict(sorted(batch.columns.items()))
    lists = {name: as_list(values) for name, values in columns.items()}
    forms |= {(name, form) for name, values in lists.items() for form in _find_forms(values)}
    rows = zip(*lists.values(), strict=True)
    contents = (
        [(name, canonicalize(value)) for name, value in zip(columns, row, strict=True) if value is not None]
        for row in rows
    )
    digests = b"".join(hashlib.blake2b(ascii(content).encode(), digest_size=8).digest() for content in contents)
    points = np.frombuffer(digests, "<u8") / 2.0**64
    chosen = np.searchsorted(np.cumsum(list(shares.values())), points, side="right")
    for number, split in enumerate([*shares, rest]):
        if (found := np.flatnonzero(chosen == number)).size:
            yield split, found


def _find_forms(values: Iterable[Any]) -> set[str]:
    """Name the forms among values. Two forms of one value have different hashes."""
    forms = set()
    for kind, value in {(type(one), _layout(one)): one for one in values if one is not None}.items():
        if isinstance(value, list | tuple) or getattr(value, "ndim", None) == 1:
            forms |= {f"lists of {form}" for form in _find_forms(value[:1])}
        elif isinstance(value, np.ndarray):
            forms |= {f"{value.dtype} arrays"} if value.ndim else _find_forms([value[()]])
        elif isinstance(value, np.floating) and value.itemsize < 8:
            forms.add(f"{value.dtype} numbers")
        else:
            named = {
                "booleans": bool | np.bool_,
                "numbers": int | float | np.number,
                "text": str,
                "bytes": bytes | Path,
            }
            other = "Pillow images" if hasattr(value, "getbands") else f"{kind[0].__name__} objects"
            forms.add(next((name for name, types in named.items() if isinstance(value, types)), other))
    return forms


def _layout(value: Any) -> object:
    """Return what, besides its type, decides a value's form."""
    if isinstance(value, list | tuple):
        return (type(value[0]), _layout(value[0])) if value else None
    return (value.dtype, value.ndim, not value.size) if isinstance(value, np.ndarray) else None
