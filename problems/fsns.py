from shardwright import registry
from shardwright.registry import Context, DataError, Feature, Image, Label, Source, Tensor, storage
from shardwright.registry._util.progress import progress
from shardwright.registry.errors import short_repr
from shardwright.registry.sources import Files

SITE = "https://download.tensorflow.org/data/fsns-20160927/"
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
        shards = {name: Source(f"{SITE}{FOLDERS[split]}/{name}", splits=[split]) for split, _, name in self.shards()}
        return {"charset": Source(SITE + "charset_size=134.txt"), **shards}

    def shards(self) -> list[tuple[str, int, str]]:
        """Each one's split, number and upstream name."""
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
            "image/unpadded_class": Label(characters(context.files["charset"]), many=True),
        }

    def write_shards(self, folder: str, context: Context) -> None:
        from shardwright.registry.dataset.layout import Layout

        layout, shards = Layout(folder, context.name), self.shards()
        storage.copy(context.files["charset"].path, layout.path(CHARSET))
        with progress(f"{context.name}: copying shards", len(shards), "shards") as advance:
            for split, number, name in shards:
                copy_checked(context.files[name].path, layout.path(layout.shard(split, number, self.splits[split])))
                advance(1)


@registry.register
class ImageFsns(Fsns):
    """FSNS as tensor2tensor keeps it: without the test split."""

    splits = {"train": 512, "dev": 64}


def copy_checked(download: str, target: str) -> None:
    """Upstream gives no hashes, so the records' own checksums have to vouch for a download."""
    from shardwright.registry.records.reader import DamagedRecord, read_blocks

    try:
        with storage.writing(target) as file:
            if not sum(len(block.records) for block in read_blocks(download, on_bytes=file.write)):
                raise DataError(f"{download} is empty. Delete it to fetch it again.")
    except DamagedRecord as error:
        raise DataError(f"{download}, offset {error.offset}: {error.reason}. Delete it to fetch it again.") from None


def characters(charset: Files) -> list[str]:
    """The string of each id. Where several share an id, the first stands for it."""
    strings: dict[int, str] = {}
    for number, line in enumerate(charset.lines(), 1):
        id_, _, string = line.partition("\t")  # Id 0 is a space, so nothing is stripped.
        if id_.isdecimal() and string:
            strings.setdefault(int(id_), string)
        elif line:
            raise DataError(f"{charset.path}, line {number}: {short_repr(line)} is not an id, a tab and a character.")
    if sorted(strings) != list(range(134)):
        raise DataError(f"{charset.path} does not have the ids 0 to 133. Delete it and fetch it again.")
    return [strings[id_] for id_ in range(134)]
