from pathlib import Path

import numpy as np
import pytest

from shardwright import registry
from shardwright.problems.fsns import Fsns, read_charset
from shardwright.registry.sources import Fetcher
from shardwright.registry.testing import check_problem, write_source
from support.images import saved
from support.servers import serve
from support.text import built

CHARSET = "0\t \n133\t<nul>\n" + "".join(f"{n}\t{chr(64 + n)}\n" for n in range(1, 133)) + "2\t'\n"
PNG = saved(np.zeros((150, 600, 3), np.uint8))


class Small(Fsns):
    splits = {"train": 2, "dev": 1, "test": 1}


def shard(folder, text, **changes):
    ids = [1, 0, 2]
    example = {"encoded": PNG, "format": "PNG", "height": 150, "width": 600, "orig_width": 450, "text": text}
    example |= {"class": ids + [133] * 34, "unpadded_class": ids, **changes}
    record = registry.serialize_example({f"image/{key}": value for key, value in example.items()})
    registry.write_records([record], folder / "shard")
    return (folder / "shard").read_bytes()


def files(folder, counts=(2, 1, 1)):
    named = zip(("train", "validation", "test"), counts, strict=True)
    shards = [f"{name}-{number:05}-of-{count:05}" for name, count in named for number in range(count)]
    return {"charset_size=134.txt": CHARSET, **{name: shard(folder, name) for name in shards}}


def test_the_shards_keep_their_bytes_and_use_the_requested_name(tmp_path):
    sources = files(tmp_path)
    data = check_problem(Small(), tmp_path, sources, name="signs")
    assert data.splits == {"train": 2, "dev": 1, "test": 1}
    folder = Path(data.data_dir)
    assert (folder / "signs-dev-00000-of-00001").read_bytes() == sources["validation-00000-of-00001"]
    assert (folder / "charset_size134.txt").read_bytes() == CHARSET.encode()
    example = data.decode(next(data.examples("test")))
    assert (example["image"].shape, example["image/unpadded_class"]) == ((150, 600, 3), ["A", " ", "B"])


@pytest.mark.full
def test_all_shards_are_fetched_once_for_both_names(tmp_path):
    sources = files(tmp_path, (512, 64, 64))
    for name, content in sources.items():
        write_source(tmp_path / "mirror" / name, content)
    assert {source.filename for source in registry.get("fsns").sources.values()} == sources.keys()
    with serve(tmp_path / "mirror") as server:
        for name, test in (("image_fsns", {}), ("fsns", {"test": 64})):
            data = registry.get(name).generate_data(tmp_path / "data", tmp_path / "tmp", mirror=server.url)
            assert data.splits == {"train": 512, "dev": 64, **test}
    assert len(server.requests) == len(sources)
    assert (tmp_path / "data" / "image_fsns-dev-00063-of-00064").read_bytes() == sources["validation-00063-of-00064"]


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda data: data[:-9], r"downloads.train-00001-of-00002.*Delete"),
        (lambda data: data[:99] + bytes([data[99] ^ 1]) + data[100:], r"downloads.train-00001-of-00002.*Delete"),
        (lambda data: b"", r"train-00001-of-00002 is empty"),
    ],
    ids=["cut", "flipped", "empty"],
)
def test_a_damaged_download_is_named_and_nothing_is_published(tmp_path, damage, message):
    sources = files(tmp_path)
    sources["train-00001-of-00002"] = damage(sources["train-00001-of-00002"])
    with pytest.raises(registry.Error, match=message):
        built(Small(), tmp_path, sources, shards=None, shuffle=None)
    assert not list((tmp_path / "data").glob("small*"))


def test_records_of_another_layout_are_rejected(tmp_path):
    sources = files(tmp_path) | {"test-00000-of-00001": shard(tmp_path, "a", **{"class": [1]})}
    with pytest.raises(registry.DataError, match="image/class"):
        built(Small(), tmp_path, sources, shards=None, shuffle=None)


@pytest.mark.parametrize(
    ("text", "message"), [(CHARSET[:99], "0 to 133|line"), ("0 a\n", "line 1")], ids=["cut", "tab"]
)
def test_a_damaged_charset_is_rejected(tmp_path, text, message):
    with pytest.raises(registry.DataError, match=message):
        built(Small(), tmp_path, files(tmp_path) | {"charset_size=134.txt": text}, shards=None, shuffle=None)


def test_the_real_charset(shared):
    source = registry.Source(path=shared / "data" / "fsns" / "charset_size=134.txt")
    names = read_charset(Fetcher().fetch({"charset": source}, dataset="fsns")["charset"])
    assert (len(set(names)), names[:4], names[133]) == (134, [" ", "l", "’", "é"], "<nul>")


def test_files_come_from_the_host_with_a_valid_certificate_and_earlier_downloads_stay_valid(tmp_path):
    source = Fsns().sources["charset"]
    assert source.url.startswith("https://storage.googleapis.com/download.tensorflow.org/")
    (tmp_path / source.filename).write_text(CHARSET)
    released = registry.Source("https://download.tensorflow.org/data/fsns-20160927/charset_size=134.txt")
    fetcher = Fetcher(tmp_path / "cache", offline=True, mirror=tmp_path)
    assert fetcher.fetch({"it": released}, dataset="fsns") == fetcher.fetch({"it": source}, dataset="fsns")
