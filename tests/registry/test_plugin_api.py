"""The services that `plugin_api` adds to the core. Its documented examples run in test_docs.py."""

import random
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from shardwright import registry
from shardwright.registry import plugin_api
from support.every_feature import file_of
from support.inspecting import build_reviews, write_examples
from support.interface import NAMES

COMPRESSIONS = [None, "gzip", "zlib"]


def write(path, records, compression=None):
    with plugin_api.record_writer(path, compression) as append:
        for start in range(0, len(records), 7):
            append(records[start : start + 7])
    return path


def random_records(count=50):
    rng = random.Random(0)
    return [registry.serialize_example({"n": n, "data": rng.randbytes(rng.randrange(3000))}) for n in range(count)]


def test_every_name_is_documented():
    page = (Path(__file__).parents[2] / "docs/plugin-api.md").read_text(encoding="utf-8")
    reference = page.partition("## Reference")[2]
    names = [*plugin_api.__all__, *(f"storage.{name}" for name in NAMES[plugin_api.storage])]
    assert [name for name in names if f"`{name}`" not in reference and f"`{name}(" not in reference] == []


def test_listing_problems_loads_neither_the_builder_nor_the_readers():
    command = [sys.executable, "-X", "importtime", "-m", "shardwright.registry.cli", "list"]
    lines = subprocess.run(command, capture_output=True, text=True, check=True).stderr.splitlines()
    modules = {line.rpartition("|")[2].strip().removeprefix("shardwright.registry.") for line in lines}
    assert "plugin_api" in modules
    assert not modules & {"build.plan", "build.pipeline", "dataset.layout", "inspect.columns", "records.parse"}


@pytest.mark.parametrize("compression", COMPRESSIONS)
def test_written_records_are_detected_scanned_and_read_by_offset(tmp_path, compression):
    records = random_records()
    content = write(tmp_path / "f", records, compression).read_bytes()
    assert plugin_api.is_tfrecord(content[:1000]) and plugin_api.record_compression(content[:12]) == compression
    blocks = list(plugin_api.scan_records([content[:1000], content[1000:]], "f"))
    assert [record for block in blocks for record in block.records] == records

    target = plugin_api.open_target([str(tmp_path / "f")])
    (batch,) = target.read_columns()
    assert batch.offsets == [offset for block in blocks for offset in block.offsets]
    assert batch.columns["n"].flatten().to_pylist() == list(range(50))
    wanted = {batch.offsets[row]: records[row] for row in (49, 0, 20)}
    assert target.records_at(batch.file, wanted.keys()) == wanted
    with pytest.raises(plugin_api.DamagedRecord, match="offset 1: no record starts here"):
        target.records_at(batch.file, [0, 1])


@pytest.mark.parametrize("head", [b"", b"x^2,y\n1,2\n", b"\x1f\x8b not gzip", bytes(100)])
def test_other_files_are_not_taken_for_tfrecords(head):
    assert not plugin_api.is_tfrecord(head)


def test_a_failed_writer_leaves_no_file(tmp_path):
    with pytest.raises(KeyError), plugin_api.record_writer(tmp_path / "out" / "f") as append:
        append([b"one"])
        raise KeyError
    assert list((tmp_path / "out").iterdir()) == []


def test_damage_is_yielded_by_a_scan_and_raised_by_a_target(tmp_path):
    records = random_records(3)
    content = bytearray(write(tmp_path / "f", records).read_bytes())
    content[14] ^= 1
    (tmp_path / "f").write_bytes(content)
    damage, rest = plugin_api.scan_records([bytes(content)], "f")
    assert (damage.offset, rest.records) == (0, records[1:])
    target = plugin_api.open_target([str(tmp_path / "f")])
    with pytest.raises(plugin_api.DamagedRecord, match="CRC"):
        list(target.read_columns())
    with pytest.raises(plugin_api.DamagedRecord, match="CRC"):
        target.records_at(target.files[0], [0])


def test_reading_one_split_of_a_build():
    build_reviews()
    target = plugin_api.open_target(["toy"])
    batches = list(target.read_columns("dev"))
    assert {batch.split for batch in batches} == {"dev"} and sum(map(len, batches)) == target.dataset.splits["dev"]
    with pytest.raises(registry.UsageError, match="no split 'test'"):
        list(target.read_columns("test"))


def test_a_key_that_changes_type_is_an_error(tmp_path):
    target = plugin_api.open_target([str(write_examples(tmp_path / "f", [{"a": 1}, {"a": "x"}]))])
    with pytest.raises(plugin_api.DamagedRecord, match="'a' holds bytes values after int64"):
        list(target.read_columns())


def test_media_info():
    png = file_of(np.zeros((2, 3, 3), np.uint8), "PNG")
    assert plugin_api.media_info(png) == {"kind": "image", "format": "png", "height": 2, "width": 3}
    kinds = {png[:10]: "image", "é".encode(): "text", b"\xff": "bytes"}
    assert {data: plugin_api.media_info(data) for data in kinds} == {data: {"kind": k} for data, k in kinds.items()}
