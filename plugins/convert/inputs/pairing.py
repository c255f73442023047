"""Pair annotation files with their images, and assign them to the splits that lists such as train.txt give."""

from __future__ import annotations

import logging
import posixpath
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence

from shardwright.plugins.convert.inputs.files import Fetched, InputFile
from shardwright.plugins.convert.inputs.splits_and_labels import assign_splits, find_splits
from shardwright.registry import DataError
from shardwright.registry.plugin_api import join_truncated
from shardwright.registry.sources import as_utf8, read_lines

log = logging.getLogger("shardwright")
IMAGE_FOLDERS = {"image", "images", "img", "imgs", "img_dir", "jpegimages"}
MASK_FOLDERS = {"ann_dir", "annotation", "annotations", "labels", "mask", "masks", "segmentationclass", "trimaps"}
_INSTANCE_FOLDER = "segmentationobject"  # VOC's second set of masks, which number the objects.
_SPLIT_LISTS = {"train": "train", "trainval": "train", "val": "dev", "valid": "dev", "test": "test"}


def stem(path: str) -> str:
    """Return a file's name without its folders and extension."""
    return posixpath.splitext(path.replace("\\", "/").rpartition("/")[2])[0]


def read_text_lines(file: InputFile, fetched: Fetched, encoding: str | None = None) -> list[str]:
    """Read the lines of a small text file, stripped."""
    with file.open(fetched) as stream:
        lines = read_lines(as_utf8(stream, file.origin, encoding), file.origin)
        return [line.strip() for line in lines]


def distinct_folders(files: Sequence[InputFile]) -> list[set[str]]:
    """Return each file's folder names in lowercase, without those that lead to all of the files."""
    shared = len(posixpath.commonprefix([file.folders for file in files]))
    return [{name.lower().partition(".")[0] for name in file.folders[shared:]} for file in files]


def separate_masks(inputs: Sequence[InputFile]) -> tuple[list[InputFile], list[InputFile]]:
    """Return the pictures and the masks among the image files, which are told apart by their folders."""
    files = [file for file in inputs if file.suffix_format == "images"]
    folders = list(zip(files, distinct_folders(files), strict=True))
    images = [file for file, names in folders if not names & {*MASK_FOLDERS, _INSTANCE_FOLDER}]
    return images, [file for file, names in folders if names & MASK_FOLDERS]


class ImageIndex:
    """Finds the image that an annotation file belongs to."""

    def __init__(self, images: Iterable[InputFile]) -> None:
        self._by_stem: dict[str, list[InputFile]] = defaultdict(list)
        for image in images:
            self._by_stem[stem(image.name)].append(image)

    def find(self, annotation: InputFile, *names: str) -> InputFile:
        """Return the image with the annotation's stem, or else with one of the stems `names`.

        Stems may repeat across folders, so the image must be in the same split, and the most similar path wins.
        """
        stems = [stem(annotation.name), *names]
        matches = ([file for file in self._by_stem.get(name, []) if _may_pair(annotation, file)] for name in stems)
        if not (found := next(filter(None, matches), None)):
            raise DataError(f"no image named {stems[0]} was found in the given paths")
        distances = [len(set(annotation.folders) ^ set(file.folders)) for file in found]
        nearest = [file for file, distance in zip(found, distances, strict=True) if distance == min(distances)]
        if len(nearest) > 1:
            raise DataError(f"it matches several images: {join_truncated(file.origin for file in nearest)}")
        return nearest[0]


def _may_pair(first: InputFile, second: InputFile) -> bool:
    if first.split and second.split:
        return first.split == second.split
    own = [find_splits("/".join(names)) for names in distinct_folders([first, second])]
    return not all(own) or bool(own[0] & own[1])


def is_split_list(file: InputFile) -> bool:
    """Return whether a file is named like a list of a split's images."""
    return file.suffix == ".txt" and stem(file.name).lower() in _SPLIT_LISTS


def assign_listed_splits(
    files: Sequence[InputFile],
    inputs: Sequence[InputFile],
    fetched: Fetched,
    task: str = "",
    name_of: Callable[[InputFile], str] = lambda file: stem(file.name),
) -> list[InputFile]:
    """Assign splits by path or, if the paths name none, by the lists among `inputs`. Unlisted files are left out.

    VOC has a folder of lists for each task, and `task` names the one to use.
    """
    assigned = assign_splits(files, by_folder=True)
    lists = list(filter(is_split_list, inputs))
    lists = [file for file in lists if file.folders[-1] == task] or lists
    if not lists or any(file.split for file in files) or {file.split for file in assigned} != {"train"}:
        return assigned
    if any(file.basename.lower() == "train.txt" for file in lists):
        lists = [file for file in lists if file.basename.lower() != "trainval.txt"]
    wanted, splits = set(map(name_of, files)), dict[str, str]()
    for file in lists:
        split = _SPLIT_LISTS[stem(file.name).lower()]
        for number, line in enumerate(read_text_lines(file, fetched), 1):
            # A line is an id or a path, which further columns may follow.
            names = (name for text in (line, *line.split()[:1]) for name in (text, stem(text)))
            if (name := next((name for name in names if name in wanted), None)) is None:
                continue
            if splits.setdefault(name, split) != split:
                raise DataError(
                    f"{file.origin}, line {number}: {name} is also listed for {splits[name]}. "
                    "Correct the lists, or ignore them by naming each path's split, as in train=PATH."
                )
    if not splits:
        return assigned
    counts = ", ".join(f"{count:,} in {split}" for split, count in Counter(splits.values()).items())
    log.info("The splits come from %s: %s.", join_truncated(file.origin for file in lists), counts)
    warn_left_out(
        [file for file in files if name_of(file) not in splits], "are in no split's list; train=PATH ignores the lists"
    )
    return [file._replace(split=splits[name_of(file)]) for file in files if name_of(file) in splits]


def warn_left_out(files: Sequence[InputFile], reason: str) -> None:
    """Warn once about input files that give no example."""
    if files:
        names = join_truncated((file.name for file in files), 3)
        log.warning("Files left out because they %s: %s (%s).", reason, f"{len(files):,}", names)
