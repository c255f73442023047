"""Boxes in COCO's JSON, with the images that it names."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable

from shardwright.plugins.convert.converter import Converter
from shardwright.plugins.convert.inputs import Fetched, Input
from shardwright.plugins.convert.layout import splits_in, with_splits
from shardwright.plugins.convert.rejects import BAD_ROW, Rejects
from shardwright.plugins.convert.rows import Place, Reject
from shardwright.plugins.convert.survey import Findings
from shardwright.problems.formats.coco import Entry, in_parts, read_coco, with_boxes
from shardwright.problems.formats.detection import detection_example, detection_features
from shardwright.registry import Context, DataError, Examples, UsageError
from shardwright.registry.errors import join_truncated
from shardwright.registry.features.image_files import check_image_file


class Coco(Converter):
    """Images with boxes around objects."""

    format = "coco"

    def arrange(self, inputs: list[Input], fetched: Fetched) -> tuple[list[Input], list[Input]]:
        """The annotations, each in its split, and then the images, whose split is only a hint of where to look."""
        jsons = [one for one in inputs if one.suffix == ".json"]
        images = [one for one in inputs if one.suffix != ".json"]
        if not jsons or not images:
            raise UsageError(
                "COCO needs its .json files and the folders or archives of its images. Give both as paths."
            )
        if instances := [one for one in jsons if one.is_named or "instances" in one.basename]:
            left_out = [one for one in jsons if one not in instances]
        else:
            instances, left_out = jsons, []
        return with_splits(instances) + images, left_out

    def examine(self, inputs: list[Input], context: Context, rejects: Rejects) -> Findings:
        by_name: dict[str, list[Input]] = defaultdict(list)
        for one in inputs:
            by_name[one.basename].append(one)
        names: dict[str, None] = {}
        images: dict[str, list[Entry]] = defaultdict(list)
        for listing in (one for one in inputs if one.suffix == ".json"):
            coco = read_coco(listing.read(context.files), listing.origin)
            names |= dict.fromkeys(coco.names)
            for number, image in enumerate(with_boxes(coco), 1):
                try:
                    found = _find(image["file_name"], by_name, listing)
                    example = detection_example(image, found.read(context.files), context)
                    check_image_file(example["image"], 3, upright=True)
                except DataError as error:
                    reason = str(error).rstrip(".")
                    reason = reason if image["file_name"] in reason else f"{image['file_name']}: {reason}"
                    rejects.add([Reject(Place(listing.origin, "image", number), reason)])
                    found = None
                images[listing.split].append(image | {"input": found})
        counts = {split: sum(1 for image in each if image["input"]) for split, each in images.items()}
        parts = {split: in_parts(each) for split, each in images.items()}
        return Findings(detection_features(list(names)), parts, counts)

    def generator(self, split: str, context: Context) -> Examples:
        for image in context.part["images"]:
            if image["input"]:
                yield detection_example(image, Input(*image["input"]).read(context.files), context)
            else:
                context.skip(BAD_ROW)


def _find(file_name: str, by_name: dict[str, list[Input]], listing: Input) -> Input:
    """The image of that name. Of several, the one on the named path, beside the annotations, or of their split."""
    path = file_name.replace("\\", "/").removeprefix("./")
    found = by_name.get(path.rpartition("/")[2], [])
    tests: list[Callable[[Input], bool]] = [
        lambda one: "/".join([*one.folders, one.basename]).endswith("/" + path.lstrip("/")),
        lambda one: one.split == listing.split or listing.split in splits_in("/".join(one.folders[-2:])),
        lambda one: one.folders[: len(listing.folders)] == listing.folders,
    ]
    for test in tests:
        found = list(filter(test, found)) or found
    if len(found) != 1:
        where = (
            f"fits several files: {join_truncated(one.origin for one in found)}"
            if found
            else "is in none of the given paths"
        )
        raise DataError(f"{file_name} {where}")
    return found[0]
