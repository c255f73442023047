"""Damage is an error with file and offset, or with on_error="skip" a count."""

import dataclasses
from pathlib import Path

import pytest

from shardwright import registry
from shardwright.registry import DataError, Error, Tensor
from shardwright.registry.dataset.manifest import Manifest
from support.builds import numbers, problem_of

FRAME = 16 + len(registry.serialize_example({"n": 0}))


@pytest.fixture
def data(tmp_path):
    problem = problem_of(numbers(30), splits={"train": 3}, features={"n": Tensor("uint8")}, shuffle=False)
    return problem.generate_data(tmp_path)


def flip(path, at):
    content = bytearray(path.read_bytes())
    content[at] ^= 0xFF
    path.write_bytes(content)


def replace_fifth(path, record):
    records = list(registry.read_records(path))
    registry.write_records([*records[:4], record, *records[5:]], path)
    manifest = path.with_name("toy.manifest.json")  # As if other software had written this shard.
    content = Manifest.from_bytes(manifest.read_bytes(), "")
    shards = content.splits["train"].shards
    shards[1] = dataclasses.replace(shards[1], size=path.stat().st_size)
    manifest.write_bytes(content.to_bytes())


# Of the second shard, which holds 1, 4, 7 and so on: what is done to it, what the error says, and what is lost.
DAMAGE = {
    "a record's byte": (lambda path: flip(path, 4 * FRAME + 15), f"offset {4 * FRAME}: the record fails its CRC", [13]),
    "a length's byte": (lambda path: flip(path, 4 * FRAME), f"offset {4 * FRAME}: the record's length", [13]),
    "cut in a record": (lambda path: path.write_bytes(path.read_bytes()[:-3]), f"offset {9 * FRAME}", [28]),
    "cut between": (lambda path: path.write_bytes(path.read_bytes()[: 8 * FRAME]), "has 8 records", [25, 28]),
    "deleted": (Path.unlink, "", range(1, 30, 3)),
    "no Example": (lambda path: replace_fifth(path, b"\xff"), f"offset {4 * FRAME}: the record is not a tf.Ex", [13]),
    **{
        f"holds {value}": (
            lambda path, value=value: replace_fifth(path, registry.serialize_example(value)),
            f"offset {4 * FRAME}: the record does not fit the feature 'n'",
            [13],
        )
        for value in ({"n": 300}, {"n": [1, 2]}, {"n": 1.0}, {"m": 1})
    },
}


@pytest.mark.parametrize("shuffle", [False, 7])
@pytest.mark.parametrize("kind", DAMAGE)
def test_damage(data, kind, shuffle, caplog):
    damage, message, lost = DAMAGE[kind]
    damage(path := Path(data.files("train")[1]))
    data = registry.load("toy", data.data_dir)
    reading = data.batches("train", 4, shuffle=shuffle, on_error="skip")
    batches = [batch["n"].tolist() for batch in reading]
    assert sorted(n for batch in batches for n in batch) == sorted(set(range(30)) - set(lost))
    assert {len(batch) for batch in batches[:-1]} == {4}
    assert reading.skipped == len(lost)
    assert path.name in caplog.text
    with pytest.raises(Error, match=f"{path.name}.*{message}"):
        list(data.examples(shuffle=shuffle))


def test_shares_of_a_damaged_shard_neither_overlap_nor_count_twice(data):
    flip(Path(data.files("train")[1]), FRAME + 15)
    readings = [data.examples(share=(index, 2), on_error="skip") for index in (0, 1)]
    assert sorted(example["n"] for reading in readings for example in reading) == sorted(set(range(30)) - {4})
    assert sum(reading.skipped for reading in readings) == 1


def test_endless_epochs_end_if_nothing_can_be_read(data):
    for file in data.files("train"):
        Path(file).unlink()
    assert list(data.examples(epochs=None, on_error="skip")) == []


def test_a_rebuild_while_reading_is_detected(data, tmp_path):
    problem_of(numbers(30, 200), splits={"train": 3}).generate_data(tmp_path, force=True)
    with pytest.raises(DataError, match="load it again"):
        list(data.examples())
