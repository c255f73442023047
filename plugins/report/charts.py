"""The geometry of the page's histograms and bars."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from shardwright.plugins.report.stats import distribution

_BINS, _MAX_BARS, _TOP_CLASSES = 48, 20, 12
_MAX_LINES, _MAX_POINTS = 16, 200


class HistogramChart(NamedTuple):
    """The shape of a histogram of lengths."""

    heights: dict[str, list[float]]  # By split, from 0 to 1. Relative to the split, so that small splits show too.
    ticks: list[tuple[float, int]]  # Position from 0 to 1, and label.
    beyond: int | None  # Where a long tail is cut off.


class BarChart(NamedTuple):
    """The shape of a bar chart of classes."""

    rows: list[tuple[str, list[tuple[int, float, float]]]]  # Class, and (count, share, bar length) by split.
    others: int  # The number of classes not drawn.
    absent: dict[str, list[str]]  # By split, the classes that have no examples.


def layout_histogram(by_split: Mapping[str, Mapping[int, int]]) -> HistogramChart:
    """Bin each split's counts of lengths."""
    summaries = [distribution(counts) for counts in by_split.values()]
    low, high, bulk = (
        min(f["min"] for f in summaries),
        max(f["max"] for f in summaries),
        max(f["p99"] for f in summaries),
    )
    end = bulk if high > 1.5 * bulk and high - low > _BINS and bulk > low else high
    start = 0 if 0 <= low < end / 4 and end > _BINS else low
    width = math.ceil((end - start + 1) / _BINS)
    bins = (end - start) // width + 1
    shares = {}
    for split, counts in by_split.items():
        shares[split] = np.zeros(bins)
        for length, count in counts.items():
            if (number := (length - start) // width) < bins:
                shares[split][number] += count
        shares[split] /= sum(counts.values())
    top = max(share.max() for share in shares.values())
    span = bins * width
    step = _round_step(span / 5)
    ticks = [((at - start + 0.5) / span, at) for at in range(math.ceil(start / step) * step, start + span, step)]
    ticks = [tick for tick in ticks if tick[0] < 0.96]  # The number would stick out.
    beyond = start + span - 1 if start + span <= high else None
    return HistogramChart({split: (share / top).tolist() for split, share in shares.items()}, ticks, beyond)


def _round_step(low: float) -> int:
    power = 10 ** max(math.floor(math.log10(low)), 0)
    return int(next(power * factor for factor in (1, 2, 5, 10) if power * factor >= low))


def layout_bars(labels: Mapping[str, Mapping[str, int]]) -> BarChart:
    """Lay out all classes in order, or only the most common if there are many."""
    names = list(next(iter(labels.values())))
    drawn = names
    if len(names) > _MAX_BARS:
        drawn = sorted(names, key=lambda name: -sum(counts[name] for counts in labels.values()))[:_TOP_CLASSES]
    totals = {split: max(sum(counts.values()), 1) for split, counts in labels.items()}
    top = max(max(counts.values()) / totals[split] for split, counts in labels.items()) or 1
    rows: list[Any] = [
        (name, [(c[name], c[name] / totals[split], c[name] / totals[split] / top) for split, c in labels.items()])
        for name in drawn
    ]
    absent = {split: [name for name in names if not counts[name]] for split, counts in labels.items()}
    return BarChart(rows, len(names) - len(drawn), {split: each for split, each in absent.items() if each})


class Lines(NamedTuple):
    """A line chart, 100 wide and 100 high."""

    points: list[str]  # Of each line, for an SVG polyline.
    low: float
    high: float


def layout_lines(steps: Any) -> Lines | None:
    """Lay out a line for each number of a step. Return None unless the steps are floats of one small shape."""
    try:
        values = np.array(steps)
    except ValueError:  # The steps differ in shape.
        return None
    if values.dtype.kind != "f" or values.ndim not in (1, 2) or len(values) < 2 or not 0 < values[0].size <= _MAX_LINES:
        return None
    low, high = float(values.min()), float(values.max())
    heights = (values.reshape(len(values), -1) - low) / (high - low) if high > low else np.full((2, 1), 0.5)
    shown = np.linspace(0, len(heights) - 1, min(len(heights), _MAX_POINTS)).round().astype(int)
    points = [
        " ".join(f"{100 * at / (len(line) - 1):.1f},{100 - 100 * line[at]:.1f}" for at in shown) for line in heights.T
    ]
    return Lines(points, low, high)
