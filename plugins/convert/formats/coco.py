"""COCO object detection annotations, and the images that they refer to."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable

from shardwright.plugins.convert.converter import Converter
from shardwright.plugins.convert.first_pass import Findings
from shardwright.plugins.convert.inputs.files import Fetched, InputFile
from shardwright.plugins.convert.inputs.splits_and_labels import assign_splits, find_splits
from shardwright.plugins.convert.rows.block import BadRow, RowLocation
from shardwright.plugins.convert.rows.rejects import BAD_ROW, RejectLog
from shardwright.problems.formats.coco import Entry, in_parts, read_coco, with_boxes
from shardwright.problems.formats.detection import detection_example, detection_features
from shardwright.registry import Context, DataError, Examples, UsageError
from shardwright.registry.plugin_api import check_image_file, join_truncated


class Coco(Converter):
    """Images with bounding boxes, from COCO annotations."""

    format = "coco"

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
        by_name: dict[str, list[InputFile]] = defaultdict(list)
        for file in inputs:
            by_name[file.basename].append(file)
        names: dict[str, None] = {}
        images: dict[str, list[Entry]] = defaultdict(list)
        for annotations_file in (file for file in inputs if file.suffix == ".json"):
            coco = read_coco(annotations_file.read(context.files), annotations_file.origin)
            names |= dict.fromkeys(coco.names)
            for number, image in enumerate(with_boxes(coco), 1):
                try:
                    found = _find_image(image["file_name"], by_name, annotations_file)
                    example = detection_example(image, found.read(context.files), context)
                    check_image_file(example["image"], 3, upright=True)
                except DataError as error:
                    reason = str(error).rstrip(".")
                    reason = reason if image["file_name"] in reason else f"{image['file_name']}: {reason}"
                    rejects.add([BadRow(RowLocation(annotations_file.origin, "image", number), reason)])
                    found = None
                images[annotations_file.split].append(image | {"input": found})
        counts = {split: sum(1 for image in entries if image["input"]) for split, entries in images.items()}
        parts = {split: in_parts(entries) for split, entries in images.items()}
        return Findings(detection_features(list(names)), parts, counts)

    def generator(self, split: str, context: Context) -> Examples:
        """Yield an example for each good image of a part."""
        for image in context.part["images"]:
            if image["input"]:
                yield detection_example(image, InputFile(*image["input"]).read(context.files), context)
            else:
                context.skip(BAD_ROW)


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
