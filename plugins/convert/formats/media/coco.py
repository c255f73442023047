"""COCO's boxes, masks and captions, and the images that they refer to."""

from __future__ import annotations

import logging
from collections import defaultdict
from collections.abc import Callable, Iterator
from typing import Any

from shardwright import registry
from shardwright.plugins.convert.first_pass import Findings
from shardwright.plugins.convert.formats.media.boxes import AnnotatedImage, AnnotatedImages
from shardwright.plugins.convert.formats.media.coco_masks import from_rle, to_rle
from shardwright.plugins.convert.inputs.files import Fetched, InputFile
from shardwright.plugins.convert.inputs.splits_and_labels import assign_splits, find_splits
from shardwright.plugins.convert.rows.block import RowLocation
from shardwright.plugins.convert.rows.rejects import RejectLog
from shardwright.problems.formats.coco import (
    CAPTION_FEATURES,
    CocoAnnotations,
    Entry,
    read_coco,
    with_boxes,
    with_captions,
)
from shardwright.problems.formats.detection import detection_features
from shardwright.registry import Context, DataError, UsageError
from shardwright.registry.plugin_api import join_truncated

log = logging.getLogger("shardwright")
_MASK_KEY = "image/object/mask"
_LEFT_OUT = {
    "segmentation": "%s: the masks of %s annotations are not stored. Pass --masks to keep them.",
    "keypoints": "%s: the keypoints of %s annotations are not stored. To keep them, write a Problem.",
}


class Coco(AnnotatedImages):
    """Images with bounding boxes or captions, from COCO annotations. With `masks`, each box also has its mask."""

    format = "coco"

    masks: bool = False

    def arrange(self, inputs: list[InputFile], fetched: Fetched) -> tuple[list[InputFile], list[InputFile]]:
        """Return the annotation files, each in its split, followed by the images, whose split is only a hint."""
        jsons = [file for file in inputs if file.suffix == ".json"]
        images = [file for file in inputs if file.suffix != ".json"]
        if not jsons or not images:
            raise UsageError(
                "COCO needs its .json files and the folders or archives of its images. Pass both as paths."
            )
        if instances := [file for file in jsons if file.is_explicit or "instances" in file.basename]:
            ignored = [file for file in jsons if file not in instances]
        else:
            instances, ignored = jsons, []
        return assign_splits(instances) + images, ignored

    def examine(self, inputs: list[InputFile], context: Context, rejects: RejectLog) -> Findings:
        """Find and check every annotated image, and collect the category names."""
        files = [file for file in inputs if file.suffix == ".json"]
        parsed = {file: read_coco(file.read(context.files), file.origin, self.masks) for file in files}
        kinds = {_has_captions(coco): coco.origin for coco in parsed.values() if any(_annotations(coco))}
        if len(kinds) > 1:
            raise UsageError(f"{kinds[True]} has captions and {kinds[False]} has boxes. Convert them separately.")
        if has_captions := True in kinds:
            if self.masks:
                raise UsageError(f"{kinds[True]} has captions, not masks. Omit --masks, or pass the instances file.")
            features = CAPTION_FEATURES
        else:
            features = detection_features(list(dict.fromkeys(name for coco in parsed.values() for name in coco.names)))
            if self.masks:
                features[_MASK_KEY] = registry.Sequence(registry.Mask(dtype="uint8", ignore=255))
        for key, message in _LEFT_OUT.items():
            if counts := {coco.origin: coco.left_out[key] for coco in parsed.values() if coco.left_out[key]}:
                log.info(message, join_truncated(counts, 2), f"{sum(counts.values()):,}")
        return self.check_images(self._locate_images(parsed, inputs, has_captions), features, context, rejects)

    def make_example(self, image: Entry, file: bytes, context: Context) -> dict[str, Any]:
        """Return the example for an image's entry and its file's bytes."""
        if "captions" in image:
            names = {"image/filename": image["file_name"], "image/source_id": str(image["id"])}
            return {"image": file, **names, "image/caption": image["captions"]}
        example = super().make_example(image, file, context)
        if self.masks:
            example[_MASK_KEY] = [from_rle(counts, image["height"], image["width"]) for counts in image["masks"]]
        return example

    def _locate_images(
        self, parsed: dict[InputFile, CocoAnnotations], inputs: list[InputFile], has_captions: bool
    ) -> Iterator[AnnotatedImage]:
        by_name: dict[str, list[InputFile]] = defaultdict(list)
        for file in inputs:
            by_name[file.basename].append(file)
        for file, coco in parsed.items():
            if has_captions:
                entries = with_captions(coco, strict=False)
            else:
                entries = with_boxes(coco, strict=False, parse_mask=to_rle if self.masks else None)
            for number, entry in enumerate(entries, 1):
                try:
                    entry["input"] = _find_image(entry["file_name"], by_name, file)
                except DataError as error:
                    entry["error"] = str(error)
                yield AnnotatedImage(file.split, RowLocation(file.origin, "image", number), entry)


def _annotations(coco: CocoAnnotations) -> Iterator[Entry]:
    return (entry for image in coco.images for entry in image["annotations"])


def _has_captions(coco: CocoAnnotations) -> bool:
    return any("caption" in entry for entry in _annotations(coco)) and not any(
        "bbox" in entry for entry in _annotations(coco)
    )


def _find_image(file_name: str, by_name: dict[str, list[InputFile]], annotations_file: InputFile) -> InputFile:
    """Find an image by name. Among several, prefer a matching path, then the same split, then the same folder."""
    path = file_name.replace("\\", "/").removeprefix("./")
    found = by_name.get(path.rpartition("/")[2], [])
    preferences: list[Callable[[InputFile], bool]] = [
        lambda file: "/".join([*file.folders, file.basename]).endswith("/" + path.lstrip("/")),
        lambda file: (
            file.split == annotations_file.split or annotations_file.split in find_splits("/".join(file.folders[-2:]))
        ),
        lambda file: file.folders[: len(annotations_file.folders)] == annotations_file.folders,
    ]
    for preference in preferences:
        found = list(filter(preference, found)) or found
    if len(found) != 1:
        where = (
            f"matches several files: {join_truncated(file.origin for file in found)}"
            if found
            else "was not found in the given paths"
        )
        raise DataError(f"{file_name} {where}")
    return found[0]
