"""The base class of the object detection formats, which all give the features of `coco_detection`."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Mapping
from functools import partial
from typing import Any, NamedTuple

from shardwright.plugins.convert.converter import Converter
from shardwright.plugins.convert.first_pass import Findings
from shardwright.plugins.convert.inputs.files import InputFile
from shardwright.plugins.convert.rows.block import BadRow, RowLocation
from shardwright.plugins.convert.rows.rejects import BAD_ROW, RejectLog
from shardwright.problems.formats.coco import Entry, in_parts
from shardwright.problems.formats.detection import detection_example
from shardwright.registry import Context, DataError, Examples, Feature
from shardwright.registry.plugin_api import check_image_file


class AnnotatedImage(NamedTuple):
    """An image and its annotations, or the reason why they cannot be used."""

    split: str
    location: RowLocation
    entry: Entry  # As `with_boxes` returns it, with the image's file as "input". For a bad row, only "error" counts.


class AnnotatedImages(Converter):
    """A Converter for images whose annotations are in other files."""

    def make_example(self, image: Entry, file: bytes, context: Context) -> dict[str, Any]:
        """Return the example for an image's entry and its file's bytes."""
        return detection_example(image, file, context)

    def check_images(
        self, images: Iterable[AnnotatedImage], features: Mapping[str, Feature], context: Context, rejects: RejectLog
    ) -> Findings:
        """Decode every image, report the bad rows, and divide the rest into parts."""
        entries: dict[str, list[Entry]] = defaultdict(list)
        for split, location, entry in images:
            if reason := entry.get("error") or self._check_entry(entry, context):
                rejects.add([BadRow(location, reason.rstrip("."))])
                entry = {"input": None}
            entries[split].append(entry)
        counts = {split: sum(1 for entry in found if entry["input"]) for split, found in entries.items()}
        if rejects.count and not any(counts.values()):
            raise DataError(f"All {rejects.count:,} images are bad rows; omit --on-error skip to see the first.")
        group = _group_by_names if context.incremental else in_parts
        return Findings(dict(features), {split: group(found) for split, found in entries.items()}, counts)

    def parts(self, split: str, context: Context) -> list[dict[str, Any]]:
        """Return a split's parts. Each holds its images' annotations, so none depends on the files of those."""
        parts = super().parts(split, context)
        if not context.incremental or split != next(iter(self.splits)):
            return parts
        images = (image for each in self.findings(context).parts.values() for part in each for image in part["images"])
        return [
            *parts,
            {"images": [], "unread": self._list_unread(context, filter(None, (i["input"] for i in images)))},
        ]

    def generator(self, split: str, context: Context) -> Examples:
        """Yield an example for each good image of a part."""
        for image in context.part["images"]:
            if image["input"]:
                yield self.make_example(image, InputFile(*image["input"]).read(context.files), context)
            else:
                context.skip(BAD_ROW)

    def _check_entry(self, entry: Entry, context: Context) -> str | None:
        check = partial(self._find_error, entry)
        return context.cached(["check", entry], check, part=entry["input"]) if context.incremental else check(context)

    def _find_error(self, entry: Entry, context: Context) -> str | None:
        try:
            example = self.make_example(entry, entry["input"].read(context.files), context)
            check_image_file(example["image"], 3, upright=True)
        except DataError as error:
            return str(error) if entry["file_name"] in str(error) else f"{entry['file_name']}: {error}"
        return None


def _group_by_names(entries: list[Entry]) -> list[Entry]:
    """Group images into parts that a new image elsewhere leaves as they are."""
    parts: list[Entry] = []
    for entry in entries:
        if not parts or (entry["input"] and entry["input"].begins_shard):
            parts.append({"images": []})
        parts[-1]["images"].append(entry)
    return parts
