import logging
import random
import tracemalloc
from collections import Counter

import numpy as np
import pyarrow as pa
import pytest

from shardwright import registry
from shardwright.registry import Bytes, Dict, Ids, Label, Sequence, Tensor, Text
from shardwright.registry.build.pipeline import pack_examples
from shardwright.registry.build.plan import Plan
from shardwright.registry.build.settings import Settings
from shardwright.registry.records.columns import column, offsets_of
from shardwright.registry.records.serialize import serialize_batch
from support.builds import Processes, contents, problem_of

FEATURES = {
    "text": Text(Bytes()),
    "loss_mask": Tensor("bool", (None,)),
    "spans": Tensor("float64", (None, 2), raw=True),
    "tags": Sequence(Tensor("string")),
    "kinds": Label(["x", "y"], many=True),
}
IDS = {"ids": Ids(Bytes())}
SHARES_OF_A_ROW = {
    "lognormal": lambda dice: dice.lognormvariate(-1.45, 0.8),
    "heavy tail": lambda dice: dice.lognormvariate(-1.5, 1.5),
    "uniform": lambda dice: dice.uniform(0, 0.46),
    "narrow": lambda dice: dice.uniform(0.15, 0.32),
    "short and long": lambda dice: dice.uniform(0.01, 0.2) if dice.random() < 0.7 else dice.uniform(0.4, 1),
}


@pytest.fixture
def small_windows(monkeypatch):
    monkeypatch.setattr(pack_examples, "_WINDOW_VALUES", 1)
    monkeypatch.setattr(pack_examples, "_VALUES_AT_ONCE", 2**12)


def make_examples(count, longest):
    dice = random.Random(count)
    for _ in range(count):
        size = dice.randrange(1, longest)
        yield {
            "text": "".join(dice.choices("abcdef", k=size - 1)),
            "loss_mask": [dice.random() < 0.7 for _ in range(size)],
            "spans": [[dice.random(), dice.random()] for _ in range(size)],
            "tags": dice.choices(["B", "IN"], k=size),
            "kinds": dice.choices([0, 1], k=size),
        }


def records_of(lengths):
    """Records whose ids all equal their example's number."""
    return serialize_batch(
        {"ids": column(np.repeat(np.arange(len(lengths)), lengths), offsets_of(lengths))}, len(lengths)
    )


def pack(batches, length, tokens, **settings):
    plan = Plan(problem_of([], features=IDS), Settings(pack_examples=length, **settings))
    return pack_examples.ExamplePacker(IDS, plan).pack(batches, tokens)


def rows_of(framed):
    return [registry.parse_example(record.as_py()[12:-4]) for batch in framed for record in batch]


@pytest.mark.parametrize("length", [128, 512, 2048])
@pytest.mark.parametrize("shape", SHARES_OF_A_ROW)
def test_rows_hold_every_example_once_and_are_98_percent_full(length, shape, monkeypatch):
    monkeypatch.setattr(pack_examples, "_WINDOW_VALUES", 1)  # The fewest rows that a window ever has.
    dice = random.Random(length)
    lengths = [min(length, 1 + int(SHARES_OF_A_ROW[shape](dice) * length)) for _ in range(800)]
    assert np.median(lengths) < length / 4
    rows = [row["ids"] for row in rows_of(pack([records_of(lengths)], length, Counter()))]
    assert np.bincount(np.concatenate(rows)).tolist() == lengths
    assert sum(len(set(row)) for row in rows) == len(lengths)
    assert max(map(len, rows)) <= length
    assert sum(lengths) >= 0.98 * length * len(rows)


def test_rows_do_not_depend_on_how_the_records_arrive(small_windows):
    records = records_of(np.random.default_rng(0).integers(1, 40, 500))
    results = [
        pa.concat_arrays(pack([records[at : at + step] for at in range(0, 500, step)], 32, Counter()))
        for step in (7, 64, 500)
    ]
    assert results[0] == results[1] == results[2]


def test_rows_are_shuffled_unless_that_is_turned_off():
    records = records_of(np.random.default_rng(0).integers(1, 30, 600))
    firsts = {
        shuffle: [row["ids"][0] for row in rows_of(pack([records], 32, Counter(), shuffle=shuffle))]
        for shuffle in (False, True)
    }
    assert firsts[False] == sorted(firsts[True])
    assert abs(np.corrcoef(firsts[False], firsts[True])[0, 1]) < 0.2


def test_memory_does_not_grow_with_the_shard(small_windows):
    records = records_of(np.random.default_rng(0).integers(1, 400, 100))

    def measure_peak(batches):
        tracemalloc.start()
        in_arrow = max(pa.total_allocated_bytes() for _ in pack([records] * batches, 512, Counter()))
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return peak + in_arrow - pa.total_allocated_bytes()

    assert measure_peak(30) < 1.5 * measure_peak(3)


@pytest.mark.parametrize(("overlong", "raw_ids"), [("drop", False), ("truncate", True)])
def test_rows_unpack_to_the_examples(overlong, raw_ids, small_windows, caplog):
    caplog.set_level(logging.INFO, "shardwright")
    examples = list(make_examples(300, 40))
    problem = problem_of([e | {"id": 1} for e in examples], features=FEATURES | {"id": Tensor()})
    data = problem.generate_data(pack_examples=32, overlong=overlong, raw_ids=raw_ids, workers=1)
    found = []
    for row in data.examples():
        sizes = np.bincount(row["segment_ids"])
        assert sizes[0] == 0 and sizes[1:].all() and sizes.sum() == len(row["text"]) <= 32
        assert row["segment_ids"].tolist() == sorted(row["segment_ids"])
        assert row["positions"].tolist() == [at for size in sizes for at in range(size)]
        found += [[row[name][row["segment_ids"] == n].tolist() for name in FEATURES] for n in range(1, len(sizes))]
    as_stored = (
        e | {"text": [byte + 2 for byte in e["text"].encode()] + [1], "loss_mask": [False, *e["loss_mask"][1:]]}
        for e in examples
    )
    whole = [list(example.values()) for example in as_stored]
    kept = [[values[:32] for values in each] for each in whole if overlong == "truncate" or len(each[0]) <= 32]
    assert sorted(found) == sorted(kept)

    split, stored = data.manifest.splits["train"], sum(len(each[0]) for each in kept)
    cut = {"truncated": sum(len(each[0]) for each in whole) - stored} if overlong == "truncate" else {}
    assert split.tokens == {"stored": stored, "unused": split.examples * 32 - stored, **cut}
    assert split.skipped == ({} if cut else {"longer than 32 ids": len(whole) - len(kept)})
    assert f"{stored / (split.examples * 32):.1%} full" in caplog.text
    assert "leave out id." in caplog.text


def test_the_bytes_are_the_same_for_any_workers_and_memory(tmp_path):
    problem = problem_of(list(make_examples(300, 30)), features=FEATURES)
    settings = {"pack_examples": 32, "shards": 2}
    problem.generate_data(tmp_path / "one", workers=1, **settings)
    problem.generate_data(tmp_path / "two", runner=Processes(2), workers=2, memory="1MB", **settings)
    assert contents(tmp_path / "one") == contents(tmp_path / "two")


def test_ids_in_a_dict_get_their_segments_there(caplog):
    fields = {"ids": Ids(Bytes()), "loss_mask": Tensor("int64", (None,)), "source": Text()}
    pairs = [([5, 6, 7], [1, 0, 1]), ([], []), ([8, 9], [1, 1])]
    examples = [{"doc": {"ids": ids, "loss_mask": mask, "source": "web"}} for ids, mask in pairs]
    data = problem_of(examples, features={"doc": Dict(fields)}).generate_data(pack_examples=8, shuffle=False)
    (row,) = data.examples()
    assert {name: values.tolist() for name, values in row["doc"].items()} == {
        "ids": [5, 6, 7, 8, 9],
        "loss_mask": [0, 0, 1, 0, 1],
        "segment_ids": [1, 1, 1, 2, 2],
        "positions": [0, 1, 2, 0, 1],
    }
    assert data.manifest.splits["train"].skipped == {"with no ids": 1}
    assert "leave out doc/source." in caplog.text


@pytest.mark.parametrize("raw_ids", [False, True])
@pytest.mark.parametrize("size", [{"batch_size": 2}, {"batch_tokens": 16}])
def test_the_loader_never_trains_on_first_ids_or_padding(raw_ids, size):
    problem = problem_of([{"text": "abc"}] * 3, features={"text": Text(Bytes())})
    (batch,) = registry.Loader(problem.generate_data(pack_examples=8, raw_ids=raw_ids)["train"], **size)
    assert sorted(batch["segment_ids"].tolist()) == [[1, 1, 1, 1, 0, 0, 0, 0], [1, 1, 1, 1, 2, 2, 2, 2]]
    assert sorted(batch["loss_mask"].tolist()) == [[0, 1, 1, 1, 0, 0, 0, 0], [0, 1, 1, 1, 0, 1, 1, 1]]


@pytest.mark.parametrize(
    ("text", "mask", "message"), [("abcdefgh", 9, "example 1 .* 9 ids.*--overlong"), ("ab", 2, "2 values.* 3 ids")]
)
def test_an_example_that_cannot_be_packed_is_named(text, mask, message):
    examples = [{"text": "a", "mask": [1, 1]}, {"text": text, "mask": [1] * mask}]
    problem = problem_of(examples, features={"text": Text(Bytes()), "mask": Tensor("int64", (None,))})
    with pytest.raises(registry.DataError, match=message):
        problem.generate_data(pack_examples=8)


@pytest.mark.parametrize(
    ("features", "settings", "message"),
    [
        ({"text": Text()}, {}, "needs a tokenized Text"),
        (IDS | {"positions": Tensor()}, {}, "'positions', which exists already"),
        (IDS | {"loss_mask": Tensor()}, {}, "must be a list of numbers"),
        (IDS | {"loss_mask": Sequence(Text())}, {}, "must be a list of numbers"),
        (IDS, {"pack": 8}, "not both"),
        (IDS, {"overlong": "cut"}, "not 'cut'"),
        (IDS, {"overlong": "drop", "pack_examples": None}, "needs --pack-examples"),
    ],
)
def test_what_cannot_be_packed_is_refused(features, settings, message):
    with pytest.raises(registry.UsageError, match=message):
        problem_of([], features=features).generate_data(**{"pack_examples": 8} | settings)
