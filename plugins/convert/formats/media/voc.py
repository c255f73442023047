"""Pascal VOC: an XML file of boxes for each image."""

from __future__ import annotations

import logging
import math
import re
from typing import Any
from xml.etree import ElementTree

from shardwright.plugins.convert.first_pass import Findings
from shardwright.plugins.convert.formats.media.boxes import AnnotatedImage, AnnotatedImages
from shardwright.plugins.convert.inputs.files import Fetched, InputFile, as_list
from shardwright.plugins.convert.inputs.pairing import (
    ImageIndex,
    assign_listed_splits,
    read_text_lines,
    separate_masks,
    stem,
    warn_left_out,
)
from shardwright.plugins.convert.rows.block import RowLocation
from shardwright.plugins.convert.rows.rejects import RejectLog
from shardwright.problems.formats.coco import Entry
from shardwright.problems.formats.detection import BoxClipper, detection_features
from shardwright.registry import Context, DataError, Tensor, UsageError
from shardwright.registry.plugin_api import image_sizes, join_truncated, short_repr

log = logging.getLogger("shardwright")
_FLAGS = ("difficult", "truncated", "occluded")
_SIDES = ("xmin", "ymin", "xmax", "ymax")


class Voc(AnnotatedImages):
    """Images with bounding boxes, from Pascal VOC's XML files. `classes` fixes the class names and their order."""

    format = "voc"

    classes: list[str] = []
    encoding: str | None = None

    def arrange(self, inputs: list[InputFile], fetched: Fetched) -> tuple[list[InputFile], list[InputFile]]:
        """Return the XML files, each in its split, followed by the images, which have none."""
        xmls, (images, masks) = [file for file in inputs if file.suffix == ".xml"], separate_masks(inputs)
        if not xmls or not images:
            raise UsageError("VOC needs its .xml files and the folders or archives of its images. Pass both as paths.")
        warn_left_out(masks, "are masks, which --format segmentation converts")
        return assign_listed_splits(xmls, inputs, fetched, "Main") + images, []

    def examine(self, inputs: list[InputFile], context: Context, rejects: RejectLog) -> Findings:
        """Parse every XML file, check its image, and collect the class names."""
        images = [file for file in inputs if file.suffix != ".xml"]
        index, clipper, found = ImageIndex(images), BoxClipper(), []
        unused_tags: set[str] = set()
        unpaired = dict.fromkeys(images)
        for file in (file for file in inputs if file.suffix == ".xml"):
            try:
                root = self._parse(file, context.files)
                image = index.find(file, stem(_text(root, "filename")))
                unpaired.pop(image, None)
                entry = self._make_entry(root, file, image, clipper, context.files)
                unused_tags |= {child.tag for child in root.iterfind("object/*")} - {"name", "bndbox", "pose", *_FLAGS}
            except DataError as error:
                entry = {"error": str(error)}
            found.append(AnnotatedImage(file.split, RowLocation(file.origin), entry))
        names = as_list(self.classes) or sorted({box[4] for image in found for box in image.entry.get("boxes", [])})
        features = detection_features(names)
        features |= {f"image/object/{flag}": Tensor("int64", (None,)) for flag in _FLAGS}
        features["image/object/view"] = Tensor("string", (None,))
        findings = self.check_images(found, features, context, rejects)
        clipper.warn()
        warn_left_out(list(unpaired), "have no usable XML file")
        if unused_tags:
            log.warning("These elements of VOC's objects are not stored: %s.", join_truncated(sorted(unused_tags)))
        return findings

    def _parse(self, file: InputFile, fetched: Fetched) -> ElementTree.Element:
        text = "\n".join(read_text_lines(file, fetched, self.encoding or _declared_encoding(file, fetched)))
        try:
            root = ElementTree.fromstring(text.lstrip())
        except ElementTree.ParseError as error:
            raise DataError(f"it is not valid XML: {error}") from None
        if root.tag != "annotation":
            raise DataError(f"it is not a VOC file: its root is <{root.tag}>, not <annotation>")
        return root

    def _make_entry(
        self, root: ElementTree.Element, file: InputFile, image: InputFile, clipper: BoxClipper, fetched: Fetched
    ) -> Entry:
        width, height = (round(_number(root, f"size/{side}", 0)) for side in ("width", "height"))
        if width < 1 or height < 1:  # Some tools write no size, or zeros.
            width, height = image_sizes(image.read(fetched))[1]
        objects, boxes = root.findall("object"), []
        extras: dict[str, list[Any]] = {key: [] for key in (*_FLAGS, "view")}
        for number, element in enumerate(objects, 1):
            try:
                name, (xmin, ymin, xmax, ymax), values = self._parse_object(element)
            except DataError as error:
                raise DataError(f"object {number}: {error}") from None
            given = [xmin / width, ymin / height, xmax / width, ymax / height]
            if sides := clipper.clip(given, f"{file.origin}, object {number}"):
                boxes.append([*sides, name, 0, (xmax - xmin) * (ymax - ymin)])
                for key, value in values.items():
                    extras[key].append(value)
        entry = {"id": stem(file.name), "file_name": image.basename, "width": width, "height": height, "input": image}
        return entry | {"boxes": boxes, "dropped": len(objects) - len(boxes), "extras": extras}

    def _parse_object(self, element: ElementTree.Element) -> tuple[str, list[float], dict[str, Any]]:
        """Return an object's class name, its box in pixels, and its other values."""
        if not (name := _text(element, "name")):
            raise DataError("it has no <name>")
        if self.classes and name not in as_list(self.classes):
            raise DataError(f"its class {short_repr(name)} is not among --classes")
        values: dict[str, Any] = {flag: _flag(element, flag) for flag in _FLAGS}
        return name, [_number(element, f"bndbox/{side}") for side in _SIDES], values | {"view": _text(element, "pose")}


def _declared_encoding(file: InputFile, fetched: Fetched) -> str | None:
    """Return the encoding that the XML declaration names. Python's parser itself cannot read GBK or Shift JIS."""
    match = re.match(rb"""\s*<\?xml[^>]*encoding=["'](?!(?i:utf))([\w-]+)""", file.read(fetched, 200))
    return match[1].decode() if match else None


def _text(element: ElementTree.Element, path: str) -> str:
    return (element.findtext(path) or "").strip()


def _number(element: ElementTree.Element, path: str, default: float | None = None) -> float:
    if not (text := _text(element, path)):
        if default is None:
            raise DataError(f"it has no <{path}>")
        return default
    try:
        if math.isfinite(number := float(text)):
            return number
    except ValueError:
        pass
    raise DataError(f"<{path}> is {short_repr(text)}, which is not a number")


def _flag(element: ElementTree.Element, tag: str) -> int:
    text = _text(element, tag).lower()
    if text not in ("", "unspecified", "0", "false", "1", "true"):
        raise DataError(f"<{tag}> is {short_repr(text)}, not 0 or 1")
    return int(text in ("1", "true"))
