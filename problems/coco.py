from collections.abc import Iterator
from typing import Any, Literal

from shardwright import registry
from shardwright.problems.formats.coco import (
    CAPTION_FEATURES,
    CocoAnnotations,
    Entry,
    in_parts,
    read_coco,
    with_boxes,
    with_captions,
)
from shardwright.problems.formats.detection import detection_example, detection_features
from shardwright.registry import Context, DataError, Examples, Feature, Source, Tensor
from shardwright.registry.plugin_api import open_image

SITE = "http://images.cocodataset.org/"
PINS = {
    "annotations_trainval2014.zip": (252872794, "031296bbc80c45a1d1f76bf9a90ead27e94e99ec629208449507a4917a3bf009"),
    "train2014.zip": (13510573713, "ede4087e640bddba550e090eae701092534b554b42b05ac33f0300b984b31775"),
    "val2014.zip": (6645013297, "fe9be816052049c34717e077d9e34aa60814a55679f804cd043e3cbee3b9fde0"),
    "annotations_trainval2017.zip": (252907541, "113a836d90195ee1f884e704da6304dfaaecff1f023f49b6ca93c4aaae470268"),
    "train2017.zip": (19336861798, "69a8bb58ea5f8f99d24875f21416de2e9ded3178e903f1f7603e283b9e06d929"),
    "val2017.zip": (815585330, "4f7e2ccb2866ec5041993c9cf2a952bbed69647b115d0f74da7ce8f4bef82f05"),
}
# The archive that tensor2tensor downloaded, which users may still have.
OLD_CAPTIONS = Source("http://msvocds.blob.core.windows.net/annotations-1-0-3/captions_train-val2014.zip")
DAMAGED_UPSTREAM = 167126  # The id of an image that is damaged in some editions of the zip.


def pinned_source(folder: str, name: str, **options: Any) -> Source:
    """Return the source for one of COCO's archives, with its size and hash."""
    return Source(f"{SITE}{folder}/{name}", size=PINS[name][0], sha256=PINS[name][1], **options)


class CocoImages(registry.Problem):
    """The base of the COCO datasets, which share their images and differ in their annotations."""

    year: Literal[2014, 2017] = 2014
    homepage = "https://cocodataset.org/"
    citation = "Lin et al. (2014). Microsoft COCO: Common Objects in Context."
    license = "CC BY 4.0 for the annotations; each image has its own Flickr licence"
    splits = {"train": 100, "dev": 10}
    _annotations = "captions"

    @property
    def sources(self) -> dict[str, Source]:
        """The year's annotations, and the images of each split."""
        others = [OLD_CAPTIONS] if (self._annotations, self.year) == ("captions", 2014) else []
        return {
            "annotations": pinned_source("annotations", f"annotations_trainval{self.year}.zip", alternatives=others),
            "train": pinned_source("zips", f"train{self.year}.zip", splits=["train"]),
            "dev": pinned_source("zips", f"val{self.year}.zip", splits=["dev"]),
        }

    def folder(self, split: str) -> str:
        """Return COCO's name for a split, such as val2017."""
        return f"{'train' if split == 'train' else 'val'}{self.year}"

    def annotations(self, split: str, context: Context) -> CocoAnnotations:
        """Read a split's annotations."""
        files, name = context.files["annotations"], f"annotations/{self._annotations}_{self.folder(split)}.json"
        return read_coco(files.read(name), f"{files.path}:{name}")

    def read_image(self, image: Entry, split: str, context: Context) -> bytes:
        """Read an image's file."""
        return context.files[split].read(f"{self.folder(split)}/{image['file_name']}")

    def part_images(self, split: str, context: Context) -> Iterator[tuple[Entry, bytes]]:
        """Yield the part's images with their files, skipping the known damaged one. Other damage fails the build."""
        for image in context.part["images"]:
            file = self.read_image(image, split, context)
            try:
                if image["id"] == DAMAGED_UPSTREAM:
                    open_image(file)
            except DataError:
                context.skip("image that is damaged upstream")
            else:
                yield image, file


@registry.register
class CocoDetection(CocoImages):
    """Photographs with boxes around 80 kinds of object, under the keys of TensorFlow's Object Detection API."""

    year: Literal[2014, 2017] = 2017
    _annotations = "instances"

    def describe(self, context: Context) -> dict[str, Feature]:
        return detection_features(self.annotations("dev", context).names)  # The smaller file.

    def parts(self, split: str, context: Context) -> list[Entry]:
        return in_parts(with_boxes(self.annotations(split, context)))

    def generator(self, split: str, context: Context) -> Examples:
        for image, file in self.part_images(split, context):
            yield detection_example(image, file, context)


@registry.register
class CocoCaptions(CocoImages):
    """Photographs, each with about five captions."""

    features = CAPTION_FEATURES

    def parts(self, split: str, context: Context) -> list[Entry]:
        return in_parts(with_captions(self.annotations(split, context)))

    def generator(self, split: str, context: Context) -> Examples:
        for image, file in self.part_images(split, context):
            names = {"image/filename": image["file_name"], "image/source_id": str(image["id"])}
            yield {"image": file, **names, "image/caption": [caption.strip() for caption in image["captions"]]}


@registry.register
class ImageMsCocoCharacters(CocoImages):
    """COCO as tensor2tensor writes it: a record for each caption, as code points, with the image's file unchecked."""

    features = {
        "image/encoded": Tensor("bytes"),
        "image/format": Tensor("string"),
        "image/height": Tensor("int64"),
        "image/width": Tensor("int64"),
        "image/class/label": Tensor("int64", (None,)),
    }

    def parts(self, split: str, context: Context) -> list[Entry]:
        images = with_captions(self.annotations(split, context))
        return in_parts(images[: 80_000 if split == "train" else 40_000])

    def generator(self, split: str, context: Context) -> Examples:
        for image in context.part["images"]:
            picture = {"image/encoded": self.read_image(image, split, context), "image/format": "jpeg"}
            picture |= {"image/height": image["height"], "image/width": image["width"]}
            if not image["captions"]:
                context.skip("image with no caption")
            for caption in image["captions"]:
                yield picture | {"image/class/label": [*map(ord, caption), 1]}
