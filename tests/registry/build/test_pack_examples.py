import logging
import random

import numpy as np
import pytest

from shardwright import registry
from shardwright.registry import Bytes, Dict, Ids, Sequence, Tensor, Text
from shardwright.registry.build.pipeline import pack_examples
from shardwright.registry.build.pipeline.bin_packing import fill_rows
from support.builds import problem_of

FEATURES = {
    "text": Text(Bytes()),
    "loss_mask": Tensor("bool", (None,)),
    "spans": Tensor("float64", (None, 2), raw=True),
    "tags": Sequence(Tensor("string")),
}


def make_examples(count, longest):
    dice = random.Random(count)
    for _ in range(count):
        size = dice.randrange(2, longest)
        yield {
            "text": "".join(dice.choices("abcdef", k=size - 1)),
            "loss_mask": [dice.random() < 0.7 for _ in range(size)],
            "spans": [[dice.random(), dice.random()] for _ in range(size)],
            "tags": dice.choices(["B", "IN"], k=size),
        }


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("shape", ["lognormal", "uniform", "narrow"])
def test_rows_hold_every_example_once_and_are_98_percent_full(seed, shape):
    dice, capacity = random.Random(seed), 512 << seed
    draw = {
        "lognormal": lambda: dice.lognormvariate(-1.5, 0.8),
        "uniform": lambda: dice.uniform(0, 0.48),
        "narrow": lambda: dice.uniform(0.15, 0.32),
    }[shape]
    lengths = [min(capacity, 1 + int(draw() * capacity)) for _ in range(1000)]
    rows = list(fill_rows(lengths, capacity))
    assert sorted(index for row in rows for index in row) == list(range(1000))
    assert max(sum(lengths[index] for index in row) for row in rows) <= capacity
    assert sum(lengths) >= 0.98 * capacity * len(rows)


@pytest.mark.parametrize(("overlong", "raw_ids"), [("drop", False), ("truncate", True)])
def test_rows_unpack_to_the_examples(overlong, raw_ids, monkeypatch, caplog):
    monkeypatch.setattr(pack_examples, "_WINDOW_VALUES", 1)
    caplog.set_level(logging.INFO, "shardwright")
    examples = list(make_examples(400, 40))
    problem = problem_of([e | {"id": 1} for e in examples], features=FEATURES | {"id": Tensor()})
    data = problem.generate_data(pack_examples=32, overlong=overlong, raw_ids=raw_ids, workers=1, shards=1)
    found = []
    for row in data.examples():
        assert len(row["text"]) <= 32
        for number in range(1, row["segment_ids"].max() + 1):
            own = row["segment_ids"] == number
            assert row["positions"][own].tolist() == list(range(own.sum()))
            found.append([row[name][own].tolist() for name in FEATURES])
    whole = [
        [[byte + 2 for byte in e["text"].encode()] + [1], [False, *e["loss_mask"][1:]], e["spans"], e["tags"]]
        for e in examples
    ]
    kept = [[values[:32] for values in each] for each in whole if overlong == "truncate" or len(each[0]) <= 32]
    assert sorted(found) == sorted(kept)
    split, stored = data.manifest.splits["train"], sum(len(each[0]) for each in kept)
    assert (split.tokens["stored"], split.tokens["unused"]) == (stored, split.examples * 32 - stored)
    assert sum(split.skipped.values()) == len(whole) - len(kept)
    assert f"{stored / (split.examples * 32):.1%} full" in caplog.text
    assert "leave out id" in caplog.text


def test_ids_with_their_mask_read_as_one_dict():
    features = {"chat": Dict({"ids": Ids(Bytes()), "loss_mask": Tensor("int64", (None,))})}
    examples = [{"chat": {"ids": [5, 6, 7], "loss_mask": [1, 0, 1]}}, {"chat": {"ids": [8, 9], "loss_mask": [1, 1]}}]
    (row,) = problem_of(examples, features=features).generate_data(pack_examples=8, shuffle=False, shards=1).examples()
    assert {name: values.tolist() for name, values in row["chat"].items()} == {
        "ids": [5, 6, 7, 8, 9],
        "loss_mask": [0, 0, 1, 0, 1],
        "segment_ids": [1, 1, 1, 2, 2],
        "positions": [0, 1, 2, 0, 1],
    }


def test_plain_text_gets_a_mask_without_first_ids():
    data = problem_of([{"text": "abc"}] * 9, features={"text": Text(Bytes())}).generate_data(pack_examples=8, shards=1)
    assert np.concatenate([row["loss_mask"] for row in data.examples()]).tolist() == [0, 1, 1, 1] * 9


@pytest.mark.parametrize(
    ("text", "mask", "message"), [("abcdefgh", 9, "example 1 .* 9 ids.*--overlong"), ("ab", 2, "2 values.* 3 ids")]
)
def test_an_example_that_cannot_be_packed_is_named(text, mask, message):
    examples = [{"text": "a", "mask": [1, 1]}, {"text": text, "mask": [1] * mask}]
    problem = problem_of(examples, features={"text": Text(Bytes()), "mask": Tensor("int64", (None,))})
    with pytest.raises(registry.DataError, match=message):
        problem.generate_data(pack_examples=8)


def test_packed_length_says_how_to_keep_a_mask(caplog):
    features = {"text": Text(Bytes()), "mask": Tensor("int64", (None,))}
    problem_of([{"text": "a", "mask": [1, 1]}], features=features, packed_length=8).generate_data()
    assert "leave out mask. To keep a value for each id, such as a mask, use --pack-examples" in caplog.text
