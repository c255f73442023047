"""COCO's JSON: a list of images, and annotations that point at them. Parse it once, and hand it out in parts."""

from __future__ import annotations

import json
import logging
import math
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from shardwright.registry.errors import DataError, join_truncated, short_repr

log = logging.getLogger("shardwright")
Entry = dict[str, Any]


@dataclass(frozen=True)
class Coco:
    origin: str
    images: list[Entry]  # In the file's order: id, file_name, width, height, and a list of annotations.
    categories: dict[Any, str]  # Names by id, in the order of the ids. A name that several share has the id added.

    @property
    def names(self) -> list[str]:
        return list(self.categories.values())


def read_coco(data: bytes, origin: str) -> Coco:
    try:
        content = json.loads(data, object_hook=_without_outlines)
    except (ValueError, RecursionError) as error:
        raise DataError(f"{origin} is not JSON: {error}.") from None
    if not isinstance(content, dict) or not isinstance(content.get("images"), list):
        raise DataError(f'{origin} is not a COCO file: it has no list of "images".')
    images: dict[Any, Entry] = {}
    for entry in _entries(content, "images", origin):
        with _explained(origin, "image", entry):
            _check_new(entry["id"], images)
            if not isinstance(entry["file_name"], str):
                raise ValueError("its file_name is not text")
            size = {side: _pixels(entry[side]) for side in ("width", "height")}
            images[entry["id"]] = {"id": entry["id"], "file_name": entry["file_name"], **size, "annotations": []}
    for entry in _entries(content, "annotations", origin):
        with _explained(origin, "annotation", entry):
            if entry["image_id"] not in images:
                raise ValueError(f"no image has the id {short_repr(entry['image_id'])}")
            images[entry["image_id"]]["annotations"].append(entry)
    return Coco(origin, list(images.values()), _categories(content, origin))


def with_captions(coco: Coco) -> list[Entry]:
    """The images, each with its "captions" in place of its annotations."""
    images = []
    for image in coco.images:
        captions = []
        for entry in image["annotations"]:
            with _explained(coco.origin, "annotation", entry):
                if not isinstance(entry["caption"], str):
                    raise ValueError("its caption is not text")
                captions.append(entry["caption"])
        images.append(_bare(image) | {"captions": captions})
    return images


def with_boxes(coco: Coco) -> list[Entry]:
    """The images, each with its "boxes" clipped to it, and a count of those "dropped" for having no area left.

    A box is [xmin, ymin, xmax, ymax, category name, is_crowd, area], its sides as fractions of the image's.
    """
    changed: dict[str, list[Any]] = defaultdict(list)
    images = []
    for image in coco.images:
        boxes = []
        for entry in image["annotations"]:
            with _explained(coco.origin, "annotation", entry):
                box, change = _box(entry, image["width"], image["height"], coco.categories)
            if change:
                changed[change].append(entry.get("id", f"one in {image['file_name']}"))
            if box:
                boxes.append(box)
        images.append(_bare(image) | {"boxes": boxes, "dropped": len(image["annotations"]) - len(boxes)})
    for change, ids in changed.items():
        log.warning("%s: %s: %s (annotation ids %s).", coco.origin, change, f"{len(ids):,}", join_truncated(ids))
    return images


def in_parts(images: list[Entry], size: int = 1000) -> list[Entry]:
    """Each part carries its own "images", so that no worker parses the file again."""
    return [{"first": first, "images": images[first : first + size]} for first in range(0, len(images), size)]


def _box(entry: Entry, width: int, height: int, categories: dict[Any, str]) -> tuple[list[Any] | None, str | None]:
    if entry["category_id"] not in categories:
        raise ValueError(f"no category has the id {short_repr(entry['category_id'])}")
    if not isinstance(entry["bbox"], list) or len(entry["bbox"]) != 4:
        raise ValueError(f"its bbox is {short_repr(entry['bbox'])}, not [x, y, width, height]")
    x, y, across, down = map(_number, entry["bbox"])
    if (is_crowd := entry.get("iscrowd") or 0) not in (0, 1):
        raise ValueError(f"its iscrowd is {short_repr(is_crowd)}, not 0 or 1")
    if across <= 0 or down <= 0:
        return None, "boxes dropped for having no width or height"
    given = [x / width, y / height, (x + across) / width, (y + down) / height]
    sides = [min(max(side, 0.0), 1.0) for side in given]
    if sides[0] >= sides[2] or sides[1] >= sides[3]:
        return None, "boxes dropped for lying outside their image"
    area = across * down if entry.get("area") is None else _number(entry["area"])
    is_clipped = min(given) < 0 or max(given) > 1 + 1e-9  # A sum of decimals may pass the edge by a rounding error.
    box = [*sides, categories[entry["category_id"]], int(is_crowd), area]
    return box, "boxes clipped to their image" if is_clipped else None


def _categories(content: Entry, origin: str) -> dict[Any, str]:
    names: dict[Any, str] = {}
    for entry in _entries(content, "categories", origin):
        with _explained(origin, "category", entry):
            _check_new(entry["id"], names)
            names[entry["id"]] = str(entry["name"])
    uses = Counter(names.values())
    ordered = sorted(names, key=lambda id_: (isinstance(id_, str), id_))
    return {id_: names[id_] if uses[names[id_]] == 1 else f"{names[id_]} ({id_})" for id_ in ordered}


def _without_outlines(entry: Entry) -> Entry:
    """They are most of a file, and would take gigabytes as Python's numbers."""
    entry.pop("segmentation", None)
    entry.pop("keypoints", None)
    return entry


def _entries(content: Entry, key: str, origin: str) -> list[Entry]:
    entries = content.get(key) or []
    if not isinstance(entries, list) or not all(isinstance(entry, dict) for entry in entries):
        raise DataError(f'{origin} is not a COCO file: its "{key}" are not a list of objects.')
    return entries


@contextmanager
def _explained(origin: str, kind: str, entry: Entry) -> Iterator[None]:
    try:
        yield
    except (KeyError, TypeError, ValueError, OverflowError) as error:
        reason = f"it has no {error}" if isinstance(error, KeyError) else error
        raise DataError(f"{origin}, {kind} {short_repr(entry.get('id', entry))}: {reason}. Correct the file.") from None


def _check_new(id_: Any, seen: dict[Any, Any]) -> None:
    if not isinstance(id_, int | float | str):
        raise ValueError("its id is neither a number nor text")
    if id_ in seen:
        raise ValueError("another has the same id")


def _number(value: Any) -> float:
    """Some tools write their numbers in quotes."""
    try:
        if math.isfinite(number := float(value)):
            return number
    except (TypeError, ValueError):
        pass
    raise ValueError(f"{short_repr(value)} is not a number")


def _pixels(value: Any) -> int:
    if (number := _number(value)) < 1 or not number.is_integer():
        raise ValueError(f"{short_repr(value)} is not a width or height in pixels")
    return int(number)


def _bare(image: Entry) -> Entry:
    return {key: value for key, value in image.items() if key != "annotations"}
