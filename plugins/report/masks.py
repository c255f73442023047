"""Masks as translucent layers of colour, to be drawn over their images."""

from __future__ import annotations

import colorsys
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from shardwright.plugins.report.media import data_url, fit_size
from shardwright.registry.plugin_api import Array, encode_pngs, read_mask, resize_mask

_OPACITY = 140


class Swatch(NamedTuple):
    """One entry of a legend."""

    name: str
    colour: str


class MaskLayer(NamedTuple):
    """A mask as a data URL, with the classes that it shows."""

    url: str
    legend: list[Swatch]


def draw_classes(data: bytes, names: Sequence[str], longest_side: int) -> MaskLayer:
    """Colour each class but the background, which is the class of that name or, without names, 0."""
    ids = _read_small(data, longest_side)
    clear = [id_ for id_, name in enumerate(names) if name.strip("_").lower() == "background"] if names else [0]
    present, counts = np.unique(ids, return_counts=True)
    shown = [id_ for id_ in present[np.argsort(-counts, kind="stable")].tolist() if id_ not in clear]
    colours = {id_: _choose_colour(id_) if id_ < len(names) or not names else (255, 255, 255) for id_ in shown}
    legend = [
        Swatch(names[id_] if id_ < len(names) else f"{id_} (ignored)" if names else str(id_), f"#{bytes(rgb).hex()}")
        for id_, rgb in colours.items()
    ]
    return MaskLayer(_paint(ids, colours), legend)


def draw_instances(files: Sequence[bytes], longest_side: int) -> MaskLayer:
    """Give each of an image's masks a colour of its own, with the smaller ones on top."""
    masks = [_read_small(data, longest_side) != 0 for data in files]
    numbers = np.zeros(masks[0].shape, np.int32)
    for number, mask in sorted(enumerate(masks, 1), key=lambda pair: -pair[1].sum()):
        numbers[resize_mask(mask, (len(numbers), numbers.shape[1]))] = number
    return MaskLayer(_paint(numbers, {n: _choose_colour(n) for n in range(1, len(masks) + 1)}), [])


def _read_small(data: bytes, longest_side: int) -> Array:
    ids = read_mask(data)
    return resize_mask(ids, fit_size(len(ids), ids.shape[1], longest_side))


def _choose_colour(number: int) -> tuple[int, ...]:
    """Step round the hues by the golden ratio, which keeps neighbouring numbers far apart."""
    return tuple(round(255 * part) for part in colorsys.hls_to_rgb(number * 0.618034 % 1, 0.55, 0.95))


def _paint(ids: Array, colours: dict[int, tuple[int, ...]]) -> str:
    table = np.zeros((max([int(ids.max()), *colours]) + 1, 4), np.uint8)
    for id_, colour in colours.items():
        table[id_] = *colour, _OPACITY
    return data_url("image/png", encode_pngs(table[ids][None])[0])
