from collections.abc import Iterator

from shardwright import registry
from shardwright.registry import Context, DataError, Feature, Image, Label, Source, Tensor
from shardwright.registry.plugin_api import DamagedRecord, progress, scan_records, short_repr, storage
from shardwright.registry.sources import Files

SITE = "https://storage.googleapis.com/download.tensorflow.org/data/fsns-20160927/"
# The same bucket, under a name that its certificate does not cover. As a mirror, it keeps earlier downloads valid.
OLD_SITE = "https://download.tensorflow.org/data/fsns-20160927/"
FOLDERS = {"train": "train", "dev": "validation", "test": "test"}
CHARSET = "charset_size134.txt"  # Its name beside the shards.


@registry.register
class Fsns(registry.Problem):
    """French street name signs, in up to four views each, with their text. The shards are ready-made."""

    homepage = "https://github.com/tensorflow/models/tree/master/research/attention_ocr"
    citation = "Smith et al. (2016). End-to-End Interpretation of the French Street Name Signs Dataset."
    splits = {"train": 512, "dev": 64, "test": 64}

    @property
    def sources(self) -> dict[str, Source]:
        """The charset and every shard."""
        shards = {name: upstream(f"{FOLDERS[split]}/{name}", [split]) for split, _, name in self.shards()}
        return {"charset": upstream("charset_size=134.txt"), **shards}

    def shards(self) -> list[tuple[str, int, str]]:
        """Return the split, number and upstream name of each shard."""
        return [
            (split, number, f"{FOLDERS[split]}-{number:05}-of-{count:05}")
            for split, count in self.splits.items()
            for number in range(count)
        ]

    def describe(self, context: Context) -> dict[str, Feature]:
        return {
            "image": Image((150, 600, 3)),
            "image/orig_width": Tensor("int64"),
            "image/text": Tensor("string"),
            "image/class": Tensor("int64", (37,)),
            "image/unpadded_class": Label(read_charset(context.files["charset"]), many=True),
        }

    def write_shards(self, folder: str, context: Context) -> None:
        shards = self.shards()
        storage.copy(context.files["charset"].path, storage.join(folder, CHARSET))
        with progress(f"{context.name}: copying shards", len(shards), "shards") as advance:
            for split, number, name in shards:
                shard = f"{context.name}-{split}-{number:05}-of-{self.splits[split]:05}"
                copy_verified(context.files[name].path, storage.join(folder, shard))
                advance(1)


@registry.register
class ImageFsns(Fsns):
    """FSNS as tensor2tensor keeps it: without the test split."""

    splits = {"train": 512, "dev": 64}


def upstream(path: str, splits: list[str] | None = None) -> Source:
    """Return the source of one published file."""
    return Source(SITE + path, mirrors=[OLD_SITE + path], splits=splits)


def copy_verified(download: str, target: str) -> None:
    """Copy a shard while verifying its records' checksums, because upstream publishes no hashes."""
    with storage.open_read(download) as source, storage.writing(target) as output:

        def copy_chunks() -> Iterator[bytes]:
            while chunk := source.read(2**20):
                output.write(chunk)
                yield chunk

        count = 0
        for block in scan_records(copy_chunks(), download):
            if isinstance(block, DamagedRecord):
                raise DataError(f"{download}, offset {block.offset}: {block.reason}. Delete it to download it again.")
            count += len(block.records)
        if not count:
            raise DataError(f"{download} is empty. Delete it to download it again.")


def read_charset(charset: Files) -> list[str]:
    """Return the string for each id. If several share an id, the first is used."""
    strings: dict[int, str] = {}
    for number, line in enumerate(charset.lines(), 1):
        id_, _, string = line.partition("\t")  # Id 0 is a space, so nothing is stripped.
        if id_.isdecimal() and string:
            strings.setdefault(int(id_), string)
        elif line:
            raise DataError(f"{charset.path}, line {number}: {short_repr(line)} is not an id, a tab and a character.")
    if sorted(strings) != list(range(134)):
        raise DataError(f"{charset.path} does not have the ids 0 to 133. Delete it and download it again.")
    return [strings[id_] for id_ in range(134)]
