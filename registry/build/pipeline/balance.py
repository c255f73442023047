"""Warnings about how classes fall: a shard that is far from its split's mix, and a class that a holdout misses."""

from __future__ import annotations

import logging
import math
from collections import Counter
from collections.abc import Mapping, Sequence
from itertools import count

from shardwright.registry._util.lazy import np
from shardwright.registry.build.job import Job
from shardwright.registry.errors import join_truncated
from shardwright.registry.records.columns import Binaries, kind_of, unpack
from shardwright.registry.records.framing import unframe
from shardwright.registry.records.parse import parse_batch

log = logging.getLogger("shardwright")
ClassCounts = dict[str, Counter[int]]  # For each key that holds labels, how often each id occurs.
_LOPSIDED = 1.5  # Times a class's share of the split.
_CHANCE = 1e-6  # That a split whose examples fell at random is called lopsided.


def find_labels(job: Job) -> dict[str, Sequence[str]]:
    """Return the class names of each key whose labels are counted: those that an example has one of."""
    if job.plan.is_packed:
        return {}
    return {
        key: content.names
        for name, feature in job.features.items()
        for key, content in feature.key_contents(name).items()
        if content.kind == "label" and not content.sequence_depth and feature.keys(name)[key].shape in ((), (1,))
    }


def count_classes(counts: ClassCounts, framed: Binaries) -> None:
    """Add a batch of framed records to the counts."""
    for key, column in parse_batch(unframe(framed), counts).items() if counts else ():
        if kind_of(column) == "int64":
            ids, repeats = np.unique(unpack(column)[0].to_numpy(), return_counts=True)
            counts[key].update(dict(zip(ids.tolist(), repeats.tolist(), strict=True)))


def warn_if_unbalanced(job: Job, by_split: Mapping[str, Sequence[ClassCounts]]) -> None:
    """Check the counts of each split's shards."""
    for key, names in find_labels(job).items():
        totals = {split: Counter[int]() for split in by_split}
        for split, shards in by_split.items():
            for shard in shards:
                totals[split].update(shard[key])
            _warn_if_lopsided(job, split, key, names, [shard[key] for shard in shards], totals[split])
        if job.plan.holdout:
            divided = [split for split in totals if job.plan.generated_by(split) == job.plan.train]
            _warn_of_missing_classes(job, key, names, {split: totals[split] for split in divided})


def _warn_if_lopsided(
    job: Job, split: str, key: str, names: Sequence[str], shards: list[Counter[int]], total: Counter[int]
) -> None:
    size, limit = total.total(), math.log(max(1, len(shards) * len(total)) / _CHANCE)
    for number, shard in enumerate(shards):
        held = shard.total()
        for label, found in shard.items():
            own, usual = found / held, total[label] / size
            # By Chernoff's bound, chance gives so high a share with a probability below exp(-held * divergence).
            if own > _LOPSIDED * usual and held * _divergence(own, usual) > limit:
                log.warning(
                    "%s: the shards of %s are lopsided. %r is %s in %.0f%% of shard %d, but in %.0f%% of the split, so "
                    "workers that each read a share see different classes. %s with registry.Loader, which shuffles "
                    "across shards.",
                    *(job.plan.name, split, key, _name(names, label), 100 * own, number, 100 * usual),
                    "Read"
                    if job.plan.incremental
                    else f"Build with --shards {_suggest_shards(len(shards), len(total))}, or read",
                )
                return


def _warn_of_missing_classes(job: Job, key: str, names: Sequence[str], totals: Mapping[str, Counter[int]]) -> None:
    present = {label for total in totals.values() for label in total if label >= 0}
    for split, total in totals.items():
        if total and (missing := sorted(present - total.keys())):
            log.warning(
                "%s: the holdout leaves %s with no example of %d of the %d classes of %r: %s. "
                "Hold out another share, or give these classes more examples.",
                *(job.plan.name, split, len(missing), len(present), key),
                join_truncated(_name(names, label) for label in missing),
            )


def _divergence(share: float, usual: float) -> float:
    return sum(own * math.log(own / other) for own, other in ((share, usual), (1 - share, 1 - usual)) if own)


def _suggest_shards(shards: int, classes: int) -> int:
    """Return a larger number of shards that has no factor in common with the likely periods of the labels."""
    return next(number for number in count(shards + 1) if math.gcd(number, shards * classes) == 1)


def _name(names: Sequence[str], label: int) -> str:
    return repr(names[label]) if 0 <= label < len(names) else str(label)
