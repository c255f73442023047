"""COCO's JSON format: a list of images, and annotations that refer to them."""

from __future__ import annotations

import json
import math
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from shardwright.problems.formats.detection import BoxClipper
from shardwright.registry import DataError, Feature, Image, Tensor
from shardwright.registry.plugin_api import short_repr

Entry = dict[str, Any]
CAPTION_FEATURES: dict[str, Feature] = {
    "image": Image((None, None, 3)),
    "image/filename": Tensor("string"),
    "image/source_id": Tensor("string"),
    "image/caption": Tensor("string", (None,)),
}


@dataclass(frozen=True)
class CocoAnnotations:
    """A parsed annotation file. `origin` names it in messages."""

    origin: str
    images: list[Entry]  # In the file's order: id, file_name, width, height, and a list of annotations.
    categories: dict[Any, str]  # Names by id, sorted by id. A duplicate name has its id appended.
    left_out: Counter[str]  # How many annotations had a "segmentation" or "keypoints" that was not kept.

    @property
    def names(self) -> list[str]:
        """The category names, in order of id."""
        return list(self.categories.values())


def read_coco(data: bytes, origin: str, masks: bool = False) -> CocoAnnotations:
    """Parse and validate an annotation file. With `masks`, each "segmentation" is kept, as JSON text."""
    left_out: Counter[str] = Counter()

    def shrink(entry: Entry) -> Entry:
        # Masks and keypoints are most of a file, and would take gigabytes as Python numbers.
        for key in ("segmentation", "keypoints"):
            if (value := entry.pop(key, None)) and masks and key == "segmentation":
                entry[key] = json.dumps(value)
            elif value and "image_id" in entry:
                left_out[key] += 1
        return entry

    try:
        content = json.loads(data, object_hook=shrink)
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
    return CocoAnnotations(origin, list(images.values()), _parse_categories(content, origin), left_out)


def with_captions(coco: CocoAnnotations, strict: bool = True) -> list[Entry]:
    """Return the images, each with its "captions" instead of its annotations. `strict` is as for `with_boxes`."""
    images = []
    for image in coco.images:
        result: Entry = _drop_annotations(image) | {"captions": []}
        for entry in image["annotations"]:
            with _entry_errors(coco.origin, "annotation", entry, None if strict else result):
                if not isinstance(entry["caption"], str):
                    raise ValueError("its caption is not text")
                result["captions"].append(entry["caption"])
        images.append(result)
    return images


def with_boxes(
    coco: CocoAnnotations, strict: bool = True, parse_mask: Callable[[str | None, int, int], Any] | None = None
) -> list[Entry]:
    """Return the images, each with its clipped "boxes" and the number "dropped" for having no area.

    A box is [xmin, ymin, xmax, ymax, category name, is_crowd, area], with coordinates as fractions of the image's size.
    Unless `strict`, a damaged annotation becomes its image's "error". With `parse_mask(segmentation, height, width)`,
    an image also has "masks", one for each box.
    """
    clipper, images = BoxClipper(), []
    for image in coco.images:
        result: Entry = _drop_annotations(image) | {"boxes": []} | ({"masks": []} if parse_mask else {})
        for entry in image["annotations"]:
            with _entry_errors(coco.origin, "annotation", entry, None if strict else result):
                if box := _parse_box(entry, image, coco.categories, clipper):
                    result["boxes"].append(box)
                    if parse_mask:
                        result["masks"].append(parse_mask(entry.get("segmentation"), image["height"], image["width"]))
        images.append(result | {"dropped": len(image["annotations"]) - len(result["boxes"])})
    clipper.warn(coco.origin, "annotation ids")
    return images


def in_parts(images: list[Entry], size: int = 1000) -> list[Entry]:
    """Group images into parts. Each part holds its own "images", so that workers need not parse the file."""
    return [{"first": first, "images": images[first : first + size]} for first in range(0, len(images), size)]


def _parse_box(entry: Entry, image: Entry, categories: dict[Any, str], clipper: BoxClipper) -> list[Any] | None:
    if entry["category_id"] not in categories:
        raise ValueError(f"no category has the id {short_repr(entry['category_id'])}")
    if not isinstance(entry["bbox"], list) or len(entry["bbox"]) != 4:
        raise ValueError(f"its bbox is {short_repr(entry['bbox'])}, not [x, y, width, height]")
    x, y, box_width, box_height = map(_parse_number, entry["bbox"])
    if (is_crowd := entry.get("iscrowd") or 0) not in (0, 1):
        raise ValueError(f"its iscrowd is {short_repr(is_crowd)}, not 0 or 1")
    width, height = image["width"], image["height"]
    given = [x / width, y / height, (x + box_width) / width, (y + box_height) / height]
    if not (sides := clipper.clip(given, entry.get("id", f"one in {image['file_name']}"))):
        return None
    area = box_width * box_height if entry.get("area") is None else _parse_number(entry["area"])
    return [*sides, categories[entry["category_id"]], int(is_crowd), area]


def _parse_categories(content: Entry, origin: str) -> dict[Any, str]:
    names: dict[Any, str] = {}
    for entry in _entries(content, "categories", origin):
        with _entry_errors(origin, "category", entry):
            _check_new(entry["id"], names)
            names[entry["id"]] = str(entry["name"])
    uses = Counter(names.values())
    ordered = sorted(names, key=lambda id_: (isinstance(id_, str), id_))
    return {id_: names[id_] if uses[names[id_]] == 1 else f"{names[id_]} ({id_})" for id_ in ordered}


def _entries(content: Entry, key: str, origin: str) -> list[Entry]:
    entries = content.get(key) or []
    if not isinstance(entries, list) or not all(isinstance(entry, dict) for entry in entries):
        raise DataError(f'{origin} is not a COCO file: its "{key}" are not a list of objects.')
    return entries


@contextmanager
def _entry_errors(origin: str, kind: str, entry: Entry, image: Entry | None = None) -> Iterator[None]:
    """Report a damaged entry: as the "error" of `image` if one is given, or else by raising a DataError."""
    try:
        yield
    except (KeyError, TypeError, ValueError, OverflowError) as error:
        reason = f"it has no {error}" if isinstance(error, KeyError) else error
        message = f"{kind} {short_repr(entry.get('id', entry))}: {reason}"
        if image is None:
            raise DataError(f"{origin}, {message}. Correct the file.") from None
        image.setdefault("error", message)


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
