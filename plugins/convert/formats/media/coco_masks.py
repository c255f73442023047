"""COCO's instance masks, which are polygons or run lengths, rasterized by pycocotools."""

from __future__ import annotations

import json
import warnings
from typing import Any

from shardwright.registry.plugin_api import Array, np, require


def to_rle(segmentation: str | None, height: int, width: int) -> str:
    """Convert a mask's JSON text to COCO's compressed run lengths. Raise a ValueError if it is damaged.

    pycocotools trusts its input, so everything is checked first.
    """
    tools = require("pycocotools.mask", "coco")
    if not (value := json.loads(segmentation or "null")):
        raise ValueError("it has no segmentation, which --masks needs")
    if isinstance(value, list):
        return str(
            tools.merge(tools.frPyObjects(_check_polygons(value, height, width), height, width))["counts"], "ascii"
        )
    if list(value["size"]) != [height, width]:
        raise ValueError("its mask is {1}x{0}, but its image is {3}x{2}".format(*value["size"], height, width))
    counts = value["counts"]
    runs = _decode_runs(counts) if isinstance(counts, str) else counts
    if not all(isinstance(run, int) and run >= 0 for run in runs) or sum(runs) != height * width:
        raise ValueError(f"its mask's run lengths do not add up to {width}x{height} pixels")
    return str(tools.frPyObjects({"size": [height, width], "counts": runs}, height, width)["counts"], "ascii")


def from_rle(counts: str, height: int, width: int) -> Array:
    """Return the mask for a result of `to_rle`, as zeros and ones."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", DeprecationWarning)  # pycocotools predates NumPy 2's array protocol.
        mask = require("pycocotools.mask", "coco").decode({"size": [height, width], "counts": counts})
    return np.ascontiguousarray(mask)


def _check_polygons(polygons: list[Any], height: int, width: int) -> list[Any]:
    limit = 4 * max(height, width)  # The rasterizer's memory grows with an outline's length.
    for polygon in polygons:
        if not isinstance(polygon, list) or len(polygon) % 2 or not all(abs(number) <= limit for number in polygon):
            raise ValueError("its segmentation is not a list of polygons [x, y, x, y, ...] near the image")
    # A polygon of two points has no area, and pycocotools would take it for a box.
    if not (kept := [polygon for polygon in polygons if len(polygon) >= 6]):
        raise ValueError("its segmentation has no polygon of three or more points")
    return kept


def _decode_runs(text: str) -> list[int]:
    """Decode compressed run lengths: signed numbers, five bits to a character, most as differences."""
    runs: list[int] = []
    number = shift = 0
    for code in (ord(character) - 48 for character in text):
        number, shift = number | (code & 31) << shift, shift + 5
        if not code & 32:
            number -= (code >> 4 & 1) << shift
            runs.append(number + (runs[-2] if len(runs) > 2 else 0))
            number = shift = 0
    return runs
