"""YOLO: a text file for each image, with a line for each box."""

from __future__ import annotations

import logging
import math
from collections import Counter

from shardwright.plugins.convert.first_pass import Findings
from shardwright.plugins.convert.formats.media.boxes import AnnotatedImage, AnnotatedImages
from shardwright.plugins.convert.inputs.files import Fetched, InputFile, as_list
from shardwright.plugins.convert.inputs.pairing import (
    ImageIndex,
    assign_listed_splits,
    is_split_list,
    read_text_lines,
    stem,
)
from shardwright.plugins.convert.rows.block import BadRow, RowLocation
from shardwright.plugins.convert.rows.rejects import RejectLog
from shardwright.problems.formats.detection import BoxClipper, detection_features
from shardwright.registry import Context, DataError, UsageError
from shardwright.registry.plugin_api import image_sizes, join_truncated, require, short_repr

log = logging.getLogger("shardwright")
_ROUNDING = 1e-5  # Labels usually have six decimals, so a box that touches an edge may cross it by this much.


class Yolo(AnnotatedImages):
    """Images with bounding boxes, from YOLO's label files. `classes` overrides the class list found among them."""

    format = "yolo"

    classes: list[str] = []
    encoding: str | None = None

    def arrange(self, inputs: list[InputFile], fetched: Fetched) -> tuple[list[InputFile], list[InputFile]]:
        """Return the images, each in its split, followed by the label files and class lists."""
        images = [file for file in inputs if file.suffix_format == "images"]
        labels = list(filter(is_label_file, inputs))
        if not images or not labels:
            raise UsageError(
                "YOLO needs its .txt labels and the folders or archives of its images. Pass both as paths."
            )
        listed = {file.origin: file for file in assign_listed_splits(images, inputs, fetched)}
        unlisted = {stem(file.name) for file in images} - {stem(file.name) for file in listed.values()}
        labels = [file for file in labels if stem(file.name) not in unlisted]
        return [*listed.values(), *labels, *filter(_is_class_list, inputs)], []

    def examine(self, inputs: list[InputFile], context: Context, rejects: RejectLog) -> Findings:
        """Pair the labels with the images, and parse and check both."""
        names = as_list(self.classes) or self._find_names(list(filter(_is_class_list, inputs)), context.files)
        images = [file for file in inputs if file.suffix_format == "images"]
        index, clipper = ImageIndex(images), BoxClipper(_ROUNDING)
        labels: dict[InputFile, InputFile] = {}
        for file in filter(is_label_file, inputs):
            try:
                if (other := labels.setdefault(index.find(file), file)) != file:
                    raise DataError(f"its image already has the labels {other.origin}")
            except DataError as error:
                rejects.add([BadRow(RowLocation(file.origin), str(error))])
        found = (self._annotate(image, labels.get(image), names, clipper, context) for image in images)
        findings = self.check_images(found, detection_features(names), context, rejects)
        clipper.warn()
        if unlabeled := [image.name for image in images if image not in labels]:
            count, examples = f"{len(unlabeled):,}", join_truncated(unlabeled, 3)
            log.warning("Images stored without boxes because they have no label file: %s (%s).", count, examples)
        return findings

    def _annotate(
        self, image: InputFile, labels: InputFile | None, names: list[str], clipper: BoxClipper, context: Context
    ) -> AnnotatedImage:
        def read_size(context: Context) -> tuple[int, int]:
            return image_sizes(image.read(context.files))[1]

        fetched, location, boxes, dropped = context.files, RowLocation(image.origin), [], 0
        try:
            width, height = context.cached("size", read_size, part=image) if context.incremental else read_size(context)
            for number, line in enumerate(read_text_lines(labels, fetched, self.encoding) if labels else [], 1):
                if not labels or not line or line.startswith("#"):
                    continue
                location = RowLocation(labels.origin, "line", number)
                name, (x, y, w, h) = _parse_line(line, names)
                if sides := clipper.clip([x - w / 2, y - h / 2, x + w / 2, y + h / 2], str(location)):
                    boxes.append([*sides, name, 0, w * width * h * height])
                else:
                    dropped += 1
        except DataError as error:
            return AnnotatedImage(image.split, location, {"error": str(error)})
        entry = {"id": stem(image.name), "file_name": image.basename, "width": width, "height": height, "input": image}
        return AnnotatedImage(image.split, RowLocation(image.origin), entry | {"boxes": boxes, "dropped": dropped})

    def _find_names(self, files: list[InputFile], fetched: Fetched) -> list[str]:
        lists = {file.origin: names for file in files if (names := self._read_names(file, fetched))}
        if len(set(map(tuple, lists.values()))) != 1:
            found = f"The class lists differ: {join_truncated(lists)}" if lists else "YOLO's labels have no class names"
            raise UsageError(
                f"{found}. Pass the names in id order with --classes A,B, or one classes.txt or data.yaml as a path."
            )
        origin, names = lists.popitem()
        if "" in names:
            raise DataError(f"{origin}: class {names.index('')} has no name. Remove the blank, or pass --classes A,B.")
        uses = Counter(names)
        return [name if uses[name] == 1 else f"{name} ({id_})" for id_, name in enumerate(names)]

    def _read_names(self, file: InputFile, fetched: Fetched) -> list[str]:
        if file.suffix in (".txt", ".names", ".labels"):
            text = "\n".join(read_text_lines(file, fetched, self.encoding)).rstrip()
            return text.split("\n") if text else []
        yaml = require("yaml", "yolo")
        try:
            content = yaml.load(file.read(fetched), yaml.BaseLoader)  # Keeps a class such as "no" or "007" as text.
        except yaml.YAMLError as error:
            raise DataError(f"{file.origin} is not valid YAML: {error}") from None
        names = content.get("names", []) if isinstance(content, dict) else []
        if isinstance(names, dict):
            names = [names.get(str(id_), "") for id_ in range(len(names))]
        if not isinstance(names, list) or not all(isinstance(name, str) for name in names):
            raise DataError(f"{file.origin}: `names` must be a list of class names, or a map from ids to names.")
        return names


def _is_class_list(file: InputFile) -> bool:
    is_named = file.basename.lower() in ("classes.txt", "labels.txt", "names.txt", "_darknet.labels")
    return is_named or file.suffix in (".names", ".yaml", ".yml")


def is_label_file(file: InputFile) -> bool:
    """Return whether a file is named like the labels of an image."""
    is_other = _is_class_list(file) or is_split_list(file) or file.basename.startswith("README")
    return file.suffix == ".txt" and not is_other


def _parse_line(line: str, names: list[str]) -> tuple[str, list[float]]:
    """Return a line's class name and its box: the center, width and height, as fractions of the image."""
    try:
        id_, *box = numbers = list(map(float, line.split()))
    except ValueError:
        numbers = []
    if len(numbers) != 5 or not all(map(math.isfinite, numbers)):
        others = "; outlines, keypoints and scores are not supported" if len(numbers) > 5 else ""
        raise DataError(f"{short_repr(line)} is not the five numbers CLASS X Y WIDTH HEIGHT{others}")
    if not id_.is_integer() or not 0 <= id_ < len(names):
        raise DataError(f"the class {id_:g} is outside the class names, whose ids are 0 to {len(names) - 1}")
    if max(box) > 1.5:  # A box may cross the image's edge, but not by this much.
        raise DataError(f"{short_repr(line)} seems to be in pixels; YOLO's boxes are fractions of the image")
    return names[int(id_)], box
