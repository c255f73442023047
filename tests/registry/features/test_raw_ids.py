"""Token ids stored as raw bytes give the same values as int64 lists."""

import random

import numpy as np
import pytest

from shardwright import registry
from shardwright.registry import Bytes, Characters, Dict, Sequence, Text, Tokens
from shardwright.registry.features.reading.decoder import Decoder
from shardwright.registry.features.schema import feature_to_json
from shardwright.registry.inspect.target import Target
from shardwright.registry.inspect.validate import Validator
from shardwright.registry.records.example import parse_example, serialize_example
from shardwright.registry.records.parse import BadRecord, parse_batch
from support.builds import problem_of

rng = random.Random(0)
TEXTS = ["".join(rng.choices("abc é", k=rng.randrange(20))) for _ in range(60)]


def build_both(folder, features, examples, attributes=None, **settings):
    problem = problem_of(examples, features=features, **(attributes or {}))
    return [problem.generate_data(folder / str(raw), raw_ids=raw, workers=1, **settings) for raw in (False, True)]


def first_record(data):
    return next(Target.of_build(data).records("train"))[2]


@pytest.mark.parametrize(
    ("attributes", "settings"), [({}, {}), ({}, {"pack": 16}), ({}, {"max_length": 9}), ({"packed_length": 24}, {})]
)
def test_a_build_gives_the_same_values(tmp_path, attributes, settings):
    examples = [{"text": text} for text in TEXTS]
    plain, raw = build_both(tmp_path, {"text": Text(Characters())}, examples, attributes, **settings)
    assert raw.manifest.features["text"]["settings"]["raw"] == "uint16"
    assert parse_example(first_record(raw))["text"].item() == next(plain.examples())["text"].astype("<u2").tobytes()
    for read in (
        lambda data: list(data.examples()),
        lambda data: list(data.batches("train", 7, lengths=True)),
        lambda data: [Target.of_build(data).decode(first_record(data))],
        lambda data: [{k: v.to_pylist() for k, v in b.columns.items()} for b in Target.of_build(data).read_columns()],
    ):
        np.testing.assert_equal(read(raw), read(plain))
    assert next(raw.examples())["text"].dtype == next(raw.batches("train", 2))["text"].dtype == np.int64


def test_tf_gives_the_same_batches_at_any_depth(tmp_path):
    text = Text(Characters())
    features = {"text": text, "doc": Dict({"title": text, "lines": Sequence(text)})}
    examples = [{"text": one, "doc": {"title": one[:3], "lines": one.split()}} for one in TEXTS]
    plain, raw = build_both(tmp_path, features, examples)
    assert {raw.manifest.features["doc"]["keys"][key]["kind"] for key in ("doc/title", "doc/lines")} == {"bytes"}
    np.testing.assert_equal(list(raw.batches("train", 7)), list(plain.batches("train", 7)))
    for options in ({"batch_size": 7}, {"batch_tokens": 40, "length_of": "text"}):
        one, other = (list(data.as_tf_dataset(**options).as_numpy_iterator()) for data in (plain, raw))
        np.testing.assert_equal(one, other)
        assert other[0]["doc"]["lines"].dtype == np.int64


@pytest.mark.parametrize(("size", "dtype"), [(2**16, "uint16"), (2**16 + 1, "uint32")])
def test_the_type_holds_the_largest_id(tmp_path, size, dtype):
    words = " ".join(f"w{n:05}" for n in range(size - 3))  # Padding, EOS and unknown are reserved.
    problem = problem_of([{"ids": words}, {"ids": ""}], features={"ids": Text(Tokens(), raw=True, eos=False)})
    data = problem.generate_data(tmp_path, shuffle=False, workers=1)
    assert (data.vocab("ids").vocab_size, data.features["ids"].raw) == (size, dtype)
    assert [example["ids"].tolist() for example in data.examples()] == [list(range(3, size)), []]


def test_bad_records_are_found():
    features = {"text": Text(Bytes(), raw="uint16")}
    records = [serialize_example({"text": value}) for value in (b"\1\0", b"\1\0\1", b"\1\0\xff\xff", b"")]
    assert Validator(features, {Bytes(): 258}).violations(parse_batch(records), 4) == {
        1: "'text' has the wrong number of bytes for uint16 ids",
        2: "'text' holds the id 65535, outside its vocabulary of 258",
    }
    with pytest.raises(BadRecord) as error:
        Decoder(features).examples(records)
    assert error.value.row == 1


def test_raw_is_absent_by_default_and_needs_ids(tmp_path):
    assert "raw" not in feature_to_json("text", Text(Bytes()))["settings"]
    with pytest.raises(registry.UsageError, match="needs a vocabulary"):
        Text(raw=True)
    with pytest.raises(registry.UsageError, match="--raw-ids needs"):
        problem_of([{"text": "a"}], features={"text": Text()}).generate_data(tmp_path, raw_ids=True)


@pytest.mark.parametrize("seed", range(4))
def test_the_shortcut_for_a_raw_vector_agrees_with_the_parser(seed):
    rng = random.Random(seed)
    name = "k" * rng.choice([1, 3, 120, 130])
    features = {name: registry.Tensor("uint16", (None,), raw=True)}
    fast, slow = Decoder(features), Decoder(features)
    slow._raw_vector = None

    def outcome(read, given):
        try:
            return read(given)
        except registry.DataError as error:
            return str(error)

    for size in [*range(140), *range(16_360, 16_390)]:  # Across the sizes where a length gains a byte.
        good = serialize_example({name: rng.randbytes(size)})
        changed = bytearray(good)
        changed[rng.randrange(min(len(good), len(name) + 16))] ^= 1 << rng.randrange(8)
        for record in (good, bytes(changed), serialize_example({name: [b"ab", rng.randbytes(size)]})):
            np.testing.assert_equal(outcome(fast.example, record), outcome(slow.example, record))
            np.testing.assert_equal(outcome(fast.batch, [good, record]), outcome(slow.batch, [good, record]))
