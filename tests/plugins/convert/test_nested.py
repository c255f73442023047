import io
import json
import random

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from PIL import Image as Pillow

from shardwright import registry
from shardwright.registry import Image, Label, Tensor, Text


def jsonl(objects):
    return "".join(json.dumps(item) + "\n" for item in objects)


def png(shade):
    Pillow.new("RGB", (3, 2), (shade,) * 3).save(file := io.BytesIO(), "PNG")
    return file.getvalue()


def episode(number, length):
    steps = [{"action": [number, step + 0.5], "seen": {"kind": "ab"[step % 2]}} for step in range(length)]
    return {"meta": {"id": number}, "steps": steps}


EPISODES = [episode(number, 0 if number < 20 else number % 4) for number in range(60)]


@pytest.mark.parametrize("file", ["a.jsonl", "a.parquet"])
def test_episodes_keep_their_structure(convert, small_blocks, file):
    convert.write({"a.jsonl": jsonl(EPISODES)})
    pq.write_table(pa.Table.from_pylist(EPISODES), "a.parquet", row_group_size=7)
    convert.run(file, "--nested", "--label", "steps/seen/kind")
    steps = registry.Sequence({"action": Tensor("float32", (2,)), "seen": registry.Dict({"kind": Label(["a", "b"])})})
    assert convert.data.features == {"meta": registry.Dict({"id": Tensor("int64")}), "steps": steps}
    for example, given in zip(convert.data.examples("train"), EPISODES, strict=True):
        assert example["meta"] == given["meta"]
        assert example["steps"]["action"].tolist() == [step["action"] for step in given["steps"]]
        assert example["steps"]["seen"]["kind"].tolist() == [step % 2 for step in range(len(given["steps"]))]


@pytest.mark.parametrize("seed", range(3))
def test_skipping_a_bad_step_leaves_the_other_rows_as_they_were(convert, small_blocks, seed):
    rng = random.Random(seed)

    def some(make):
        return [make() for _ in range(rng.randrange(4))]

    def make_step():
        return {"n": "x" if rng.random() < 0.1 else rng.randrange(9), "parts": some(lambda: {"m": rng.randrange(9)})}

    rows = [{"id": number, "steps": some(make_step)} for number in range(60)]
    good = [row for row in rows if all(step["n"] != "x" for step in row["steps"])]
    flags = "--nested", "--type", "steps/n=int", "--on-error", "skip"
    convert({"a.jsonl": jsonl(rows)}, *flags)
    skipped = convert.data.id
    assert [reject["line"] for reject in convert.rejects] == [row["id"] + 1 for row in rows if row not in good]

    class Direct(registry.Problem):
        features = convert.data.features

        def generator(self, split, context):
            return good

    assert Direct().generate_data(shuffle=False, workers=1).id == skipped


def test_steps_may_hold_images_and_text(convert):
    convert.write({f"{shade}.png": png(shade) for shade in range(3)} | {"bad.png": b"no"})
    rows = [{"steps": [{"camera": f"{n}.png", "say": "hi"} for n in range(row % 4)]} for row in range(40)]
    files = {"a.jsonl": jsonl([*rows, {"steps": [{"camera": name, "say": ""} for name in ("0.png", "bad.png")]}])}
    flags = "--nested", "--type", "steps/camera=image", "--tokenize", "steps/say", "--vocab", "bytes"
    assert "line 41: 'steps/camera' cannot be used" in convert.fails(files, *flags)
    convert.run("a.jsonl", *flags, "--on-error", "skip")
    assert convert.data.features["steps"] == registry.Sequence(
        {"camera": Image((2, 3, 3)), "say": Text(registry.Bytes())}
    )
    shades = [[int(image[0, 0, 0]) for image in e["steps"]["camera"]] for e in convert.data.examples("train")]
    assert shades == [list(range(row % 4)) for row in range(40)]


def test_a_list_of_files_is_a_sequence_of_images(convert):
    pq.write_table(pa.table({"frames": [[png(1), png(2)], []]}), "a.parquet")
    convert.run("a.parquet", "--nested", "--type", "frames=image")
    assert [example["frames"][:, 0, 0, 0].tolist() for example in convert.data.examples("train")] == [[1, 2], []]


@pytest.mark.parametrize("key", [[], ["--holdout-key", "meta/id"]])
def test_nested_rows_can_be_held_out(convert, key):
    convert({"a.jsonl": jsonl(EPISODES)}, "--nested", "--holdout", "0.3", *key)
    found = [int(e["meta"]["id"]) for split in ("train", "dev") for e in convert.data.examples(split)]
    assert sorted(found) == list(range(60)) and 5 < convert.data.splits["dev"] < 35


@pytest.mark.parametrize("count", [1, 100])
@pytest.mark.parametrize(("early", "late"), [({"a": 1}, 2), ([{"a": 1}], {"a": 1}), ([[1]], 1), ([1], [{"a": 1}])])
def test_a_field_that_changes_its_structure_is_an_error(convert, small_blocks, count, early, late):
    assert "--type v=json" in convert.fails({"a.jsonl": jsonl([{"v": early}] * count + [{"v": late}])}, "--nested")


def sequence_example(number, **lists):
    import tensorflow as tf

    record = tf.train.SequenceExample()
    record.context.feature["id"].int64_list.value.append(number)
    for key, steps in lists.items():
        for step in steps:
            feature = record.feature_lists.feature_list[key].feature.add()
            (feature.bytes_list if isinstance(step[0], bytes) else feature.float_list).value.extend(step)
    return record.SerializeToString()


def test_sequence_examples_are_converted_flat_or_nested(convert, small_blocks):
    actions = [np.arange(2.0 * (number % 3)).reshape(-1, 2).tolist() for number in range(30)]
    records = [sequence_example(n, action=steps, camera=[[png(n)]] * len(steps)) for n, steps in enumerate(actions)]
    registry.write_records(records, "a.tfrecord")
    assert convert({}, "a.tfrecord") == [
        {"id": n, "action": steps, "camera": [[png(n)]] * len(steps)} for n, steps in enumerate(actions)
    ]
    convert.run("a.tfrecord", "--nested", "--type", "steps/camera=image")
    for number, example in enumerate(convert.data.examples("train")):
        assert example["id"] == number and example["steps"]["action"].tolist() == actions[number]
        assert example["steps"]["camera"][:, 0, 0, 0].tolist() == [number] * len(actions[number])


@pytest.mark.parametrize(
    ("lists", "flags"), [({"a": [[1], [1, 2]], "b": [[1], [2]]}, []), ({"a": [[1]], "b": [[1], [2]]}, ["--nested"])]
)
def test_steps_of_unequal_length_fail_or_are_listed(convert, lists, flags):
    good = sequence_example(0, a=[[1]], b=[[2]])
    registry.write_records([good, sequence_example(1, **lists), good], "a.tfrecord")
    message = convert.fails({}, "a.tfrecord", *flags)
    assert "a.tfrecord, record 2: " in message and "unequal length" in message
    assert [row["id"] for row in convert({}, "a.tfrecord", *flags, "--on-error", "skip")] == [0, 0]
    assert [reject["record"] for reject in convert.rejects] == [2]


@pytest.mark.parametrize("record", [b"\x0a\x03abc\x12\x03def", b"\x12\x03def", b"\x08\x01\x1a\x02hi", b"\x0a\x03abc"])
def test_another_protobuf_is_called_that(convert, record):
    registry.write_records([record], "a.tfrecord")
    assert "record 1: it is neither a tf.Example nor a tf.SequenceExample" in convert.fails({}, "a.tfrecord")
