"""A folder of images, and a folder of segmentation masks with the same names."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterator
from typing import Any

from shardwright.plugins.convert.columns.rules import ColumnRules
from shardwright.plugins.convert.first_pass import PART_SIZE
from shardwright.plugins.convert.formats.media.class_folders import group_by_names, group_into_units, to_name_cells
from shardwright.plugins.convert.inputs.files import Fetched, InputFile
from shardwright.plugins.convert.inputs.pairing import (
    ImageIndex,
    assign_listed_splits,
    separate_masks,
    stem,
    warn_left_out,
)
from shardwright.plugins.convert.rows.block import RowBlock, RowLocation
from shardwright.plugins.convert.table import Table
from shardwright.registry import DataError, UsageError


class Segmentation(Table):
    """Images with a class id for each pixel, from mask files that are named like the images."""

    format = "segmentation"

    def arrange(self, inputs: list[InputFile], fetched: Fetched) -> tuple[list[InputFile], list[InputFile]]:
        """Return each image followed by its mask. A mask with no image stands in for it, with the error as `label`."""
        images, masks = separate_masks(inputs)
        if not images or not masks:
            raise UsageError(
                "Segmentation needs a folder of images, and one called masks, annotations or labels. "
                "For other layouts, list the pairs in a CSV file and pass --type COLUMN=image --type COLUMN=mask."
            )
        index, unpaired, pairs = ImageIndex(images), dict.fromkeys(images), []
        for mask in assign_listed_splits(masks, inputs, fetched, "Segmentation", _image_stem):
            try:
                if (image := index.find(mask, _image_stem(mask))) not in unpaired:
                    raise DataError(f"{image.origin} already has a mask; pass only one folder of masks")
                del unpaired[image]
                pairs += [image._replace(split=mask.split), mask]
            except DataError as error:
                pairs += [mask._replace(label=str(error)), mask]
        warn_left_out(list(unpaired), "have no mask")
        return pairs, []

    def rules(self, inputs: list[InputFile]) -> ColumnRules:
        """Declare the types of the two columns."""
        rules = super().rules(inputs)
        return dataclasses.replace(rules, types={"image": "image", "mask": "mask"} | rules.types)

    def units(self, inputs: list[InputFile]) -> list[list[InputFile]]:
        """Group consecutive pairs of the same split."""
        return group_into_units(inputs)

    def stable_units(self, inputs: list[InputFile]) -> list[list[InputFile]]:
        """Group consecutive pairs of the same split, by their images' names."""
        return group_by_names(inputs, each=2)

    def read(self, unit: list[InputFile], start: Any, fetched: Fetched, rules: ColumnRules) -> Iterator[RowBlock]:
        """Yield one block whose cells hold indices into the unit, so that files are loaded on demand."""
        images, masks, positions = unit[::2], unit[1::2], list(map(str, range(len(unit))))
        unpaired = {row: f"is missing: {image.label}" for row, image in enumerate(images) if image.label}
        columns = {
            "image": to_name_cells(positions[::2]).with_errors(unpaired),
            "mask": to_name_cells(positions[1::2]),
            "image/filename": to_name_cells([image.name for image in images]),
        }
        rows = RowBlock(columns, len(masks), lambda row: RowLocation(masks[row].origin), PART_SIZE // 4)
        rows.load = lambda position: unit[int(position)].read(fetched)
        yield rows


def _image_stem(mask: InputFile) -> str:
    return stem(mask.name).removesuffix("_mask")
