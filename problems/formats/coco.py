"""COCO's JSON format: a list of images, and annotations that refer to them."""

from __future__ import annotations

import json
import logging
import math
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from shardwright.registry import DataError
from shardwright.registry.plugin_api import join_truncated, short_repr

log = logging.getLogger("shardwright")
Entry = dict[str, Any]


@dataclass(frozen=True)
class CocoAnnotations:
    """A parsed annotation file. `origin` names it in messages."""

    origin: str
    images: list[Entry]  # In the file's order: id, file_name, width, height, and a list of annotations.
    categories: dict[Any, str]  # Names by id, sorted by id. A duplicate name has its id appended.

    @property
    def names(self) -> list[str]:
        """The category names, in order of id."""
        return list(self.categories.values())


def read_coco(data: bytes, origin: str) -> CocoAnnotations:
    """Parse and validate an annotation file."""
    try:
        content = json.loads(data, object_hook=_drop_outlines)
    except (ValueError, RecursionError) as error:
        raise DataError(f"{origin} is not JSON: {error}.") from None
    if not isinstance(content, dict) or not isinstance(content.get("images"), list):
        raise DataError(f'{origin} is not a COCO file: it has no list of "images".')
    images: dict[Any, Entry] = {}
    for entry in _entries(content, "images", origin):
        with _entry_errors(origin, "image", entry):
            _check_new(entry["id"], images)
            if not isinstance(entry["file_name"], str):
                raise ValueError("its file_name is not text")
            size = {side: _parse_size(entry[side]) for side in ("width", "height")}
            images[entry["id"]] = {"id": entry["id"], "file_name": entry["file_name"], **size, "annotations": []}
    for entry in _entries(content, "annotations", origin):
        with _entry_errors(origin, "annotation", entry):
            if entry["image_id"] not in images:
                raise ValueError(f"no image has the id {short_repr(entry['image_id'])}")
            images[entry["image_id"]]["annotations"].append(entry)
    return CocoAnnotations(origin, list(images.values()), _parse_categories(content, origin))


def with_captions(coco: CocoAnnotations) -> list[Entry]:
    """Return the images, each with its "captions" instead of its annotations."""
    images = []
    for image in coco.images:
        captions = []
        for entry in image["annotations"]:
            with _entry_errors(coco.origin, "annotation", entry):
                if not isinstance(entry["caption"], str):
                    raise ValueError("its caption is not text")
                captions.append(entry["caption"])
        images.append(_drop_annotations(image) | {"captions": captions})
    return images


def with_boxes(coco: CocoAnnotations) -> list[Entry]:
    """Return the images, each with its clipped "boxes" and the number "dropped" for having no area.

    A box is [xmin, ymin, xmax, ymax, category name, is_crowd, area], with coordinates as fractions of the image's size.
    """
    changed: dict[str, list[Any]] = defaultdict(list)
    images = []
    for image in coco.images:
        boxes = []
        for entry in image["annotations"]:
            with _entry_errors(coco.origin, "annotation", entry):
                box, change = _parse_box(entry, image["width"], image["height"], coco.categories)
            if change:
                changed[change].append(entry.get("id", f"one in {image['file_name']}"))
            if box:
                boxes.append(box)
        images.append(_drop_annotations(image) | {"boxes": boxes, "dropped": len(image["annotations"]) - len(boxes)})
    for change, ids in changed.items():
        log.warning("%s: %s: %s (annotation ids %s).", coco.origin, change, f"{len(ids):,}", join_truncated(ids))
    return images


def in_parts(images: list[Entry], size: int = 1000) -> list[Entry]:
    """Group images into parts. Each part holds its own "images", so that workers need not parse the file."""
    return [{"first": first, "images": images[first : first + size]} for first in range(0, len(images), size)]


def _parse_box(
    entry: Entry, width: int, height: int, categories: dict[Any, str]
) -> tuple[list[Any] | None, str | None]:
    if entry["category_id"] not in categories:
        raise ValueError(f"no category has the id {short_repr(entry['category_id'])}")
    if not isinstance(entry["bbox"], list) or len(entry["bbox"]) != 4:
        raise ValueError(f"its bbox is {short_repr(entry['bbox'])}, not [x, y, width, height]")
    x, y, box_width, box_height = map(_parse_number, entry["bbox"])
    if (is_crowd := entry.get("iscrowd") or 0) not in (0, 1):
        raise ValueError(f"its iscrowd is {short_repr(is_crowd)}, not 0 or 1")
    if box_width <= 0 or box_height <= 0:
        return None, "boxes dropped for having no width or height"
    given = [x / width, y / height, (x + box_width) / width, (y + box_height) / height]
    sides = [min(max(side, 0.0), 1.0) for side in given]
    if sides[0] >= sides[2] or sides[1] >= sides[3]:
        return None, "boxes dropped for lying outside their image"
    area = box_width * box_height if entry.get("area") is None else _parse_number(entry["area"])
    is_clipped = min(given) < 0 or max(given) > 1 + 1e-9  # A sum of decimals may overshoot by a rounding error.
    box = [*sides, categories[entry["category_id"]], int(is_crowd), area]
    return box, "boxes clipped to their image" if is_clipped else None


def _parse_categories(content: Entry, origin: str) -> dict[Any, str]:
    names: dict[Any, str] = {}
    for entry in _entries(content, "categories", origin):
        with _entry_errors(origin, "category", entry):
            _check_new(entry["id"], names)
            names[entry["id"]] = str(entry["name"])
    uses = Counter(names.values())
    ordered = sorted(names, key=lambda id_: (isinstance(id_, str), id_))
    return {id_: names[id_] if uses[names[id_]] == 1 else f"{names[id_]} ({id_})" for id_ in ordered}


def _drop_outlines(entry: Entry) -> Entry:
    """Drop masks and keypoints. They are most of a file, and would take gigabytes as Python numbers."""
    entry.pop("segmentation", None)
    entry.pop("keypoints", None)
    return entry


def _entries(content: Entry, key: str, origin: str) -> list[Entry]:
    entries = content.get(key) or []
    if not isinstance(entries, list) or not all(isinstance(entry, dict) for entry in entries):
        raise DataError(f'{origin} is not a COCO file: its "{key}" are not a list of objects.')
    return entries


@contextmanager
def _entry_errors(origin: str, kind: str, entry: Entry) -> Iterator[None]:
    try:
        yield
    except (KeyError, TypeError, ValueError, OverflowError) as error:
        reason = f"it has no {error}" if isinstance(error, KeyError) else error
        raise DataError(f"{origin}, {kind} {short_repr(entry.get('id', entry))}: {reason}. Correct the file.") from None


def _check_new(id_: Any, seen: dict[Any, Any]) -> None:
    if not isinstance(id_, int | float | str):
        raise ValueError("its id is neither a number nor text")
    if id_ in seen:
        raise ValueError("another entry has the same id")


def _parse_number(value: Any) -> float:
    """Convert a value to a finite float. Some tools write numbers as strings."""
    try:
        if math.isfinite(number := float(value)):
            return number
    except (TypeError, ValueError):
        pass
    raise ValueError(f"{short_repr(value)} is not a number")


def _parse_size(value: Any) -> int:
    if (number := _parse_number(value)) < 1 or not number.is_integer():
        raise ValueError(f"{short_repr(value)} is not a width or height in pixels")
    return int(number)


def _drop_annotations(image: Entry) -> Entry:
    return {key: value for key, value in image.items() if key != "annotations"}
