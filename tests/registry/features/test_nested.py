"""Dict and Sequence: whatever the nesting, what is read equals what was written."""

import json
import random

import numpy as np
import pytest
from PIL import Image as Pillow

from shardwright import registry
from shardwright.registry import Bytes, Characters, Image, Label, Tensor, Text
from shardwright.registry.features import Batch, Dict, Sequence
from shardwright.registry.features.batch import encode_batch
from shardwright.registry.features.reading.decoder import Decoder
from shardwright.registry.features.reading.padding import walk_values
from shardwright.registry.features.schema import feature_to_json, features_from_json
from shardwright.registry.inspect.display import decode_record, flatten_fields
from shardwright.registry.inspect.validate import Validator
from shardwright.registry.records.example import parse_example, serialize_example
from shardwright.registry.records.parse import BadRecord, parse_batch
from shardwright.registry.records.serialize import serialize_batch
from support.builds import problem_of
from support.every_feature import COUNT, KINDS, assert_same, expected, picture

# The kinds of leaf are those of `every_feature`. A schema is a kind's name, a list of one schema, or a dict of them.
# A value has the same form, with the number of one of that kind's examples at each leaf.


def draw_schema(rng, kinds, depth=4):
    form = rng.choice(["leaf", "list", "list", "dict"]) if depth else "leaf"
    if form == "leaf":
        return rng.choice(kinds)
    if form == "list":
        return [draw_schema(rng, kinds, depth - 1)]
    return {name: draw_schema(rng, kinds, depth - 1) for name in rng.sample("abc", rng.randint(1, 2))}


def draw_value(rng, schema):
    if isinstance(schema, str):
        return rng.randrange(COUNT)
    if isinstance(schema, list):
        return [draw_value(rng, schema[0]) for _ in range(rng.choice([0, 1, 2, 3]))]
    return {name: draw_value(rng, part) for name, part in schema.items()}


def to_feature(schema):
    if isinstance(schema, str):
        return KINDS[schema][0]
    if isinstance(schema, list):
        return Sequence(to_feature(schema[0]))
    return Dict({name: to_feature(part) for name, part in schema.items()})


def to_input(schema, value):
    if isinstance(schema, str):
        return KINDS[schema][1](value)[0]
    if isinstance(schema, list):
        return [to_input(schema[0], step) for step in value]
    return {name: to_input(part, value[name]) for name, part in schema.items()}


def list_leaves(schema, fields=(), depth=0):
    """Yield the fields that lead to each leaf, its kind, and the number of lists around it."""
    if isinstance(schema, str):
        yield fields, schema, depth
    elif isinstance(schema, list):
        yield from list_leaves(schema[0], fields, depth + 1)
    else:
        for name, part in schema.items():
            yield from list_leaves(part, (*fields, name), depth)


def pick(value, fields):
    if isinstance(value, list):
        return [pick(step, fields) for step in value]
    return pick(value[fields[0]], fields[1:]) if fields else value


def assert_steps(kind, got, numbers):
    if isinstance(numbers, list):
        assert len(got) == len(numbers)
        for step, inner in zip(got, numbers, strict=True):
            assert_steps(kind, step, inner)
    else:
        assert_same(kind, got, expected(kind, numbers))


def assert_padded(kind, got, numbers, fill, in_tf):
    """Check that `got` has each step in its place, and nothing else but padding."""
    if isinstance(numbers, list):
        for step, inner in zip(got, numbers, strict=False):
            assert_padded(kind, step, inner, fill, in_tf)
        assert len(got) >= len(numbers)
        assert np.all(got[len(numbers) :] == fill)
    elif np.ndim(wanted := expected(kind, numbers)) == 0:
        assert got == (wanted.encode() if in_tf and isinstance(wanted, str) else wanted)
    else:
        inside = tuple(map(slice, wanted.shape))
        assert_same(kind, got[inside], wanted, text_as_bytes=in_tf) if wanted.size else None
        outside = np.ones(got.shape, bool)
        outside[inside] = False
        assert np.all(got[outside] == fill)


def assert_batch(schema, values, batch, in_tf=False):
    for fields, kind, _ in list_leaves(schema):
        got = pick(batch, fields)
        fill = {"label": -1, "labels": -1, "blob": b""}.get(kind, 0)
        if kind in ("text", "words"):
            fill = b"" if in_tf else ""
        assert_padded(kind, got, pick(values, fields), fill, in_tf)


def to_records(features, examples):
    batch = Batch({name: [example.get(name) for example in examples] for name in features})
    return serialize_batch(encode_batch(features, batch), len(batch)).to_pylist()


@pytest.mark.parametrize("seed", range(60))
def test_any_nesting_reads_back_in_numpy(seed):
    rng = random.Random(seed)
    schema = {"x": draw_schema(rng, list(KINDS))}
    values = [draw_value(rng, schema) for _ in range(4)]
    feature = to_feature(schema["x"]).attach_encoders(lambda vocab: vocab.load(b"", ""))
    records = to_records({"x": feature}, [to_input(schema, value) for value in values])
    decoder = Decoder({"x": feature})
    for example, value in zip(decoder.examples(records), values, strict=True):
        for fields, kind, _ in list_leaves(schema):
            assert_steps(kind, pick(example, fields), pick(value, fields))
    assert_batch(schema, values, decoder.batch(records))
    assert Validator({"x": feature}, {Bytes(): 258}).violations(parse_batch(records), len(records)) == {}
    json.dumps(decode_record(records[0], {"x": feature}))


@pytest.mark.parametrize("seed", range(3))
def test_any_nesting_gives_the_same_batches_in_tf(tmp_path, seed):
    rng = random.Random(seed)
    kinds = list(KINDS)[seed::3]
    schema = {kind: [draw_schema(rng, [kind], 2)] for kind in kinds}
    values = [draw_value(rng, schema) for _ in range(6)]
    features = {name: to_feature(part) for name, part in schema.items()}
    problem = problem_of([to_input(schema, value) for value in values], features=features)
    data = problem.generate_data(tmp_path, shuffle=False, workers=1)
    in_numpy = list(data.batches("train", 3, lengths=True))
    in_tf = list(data.as_tf_dataset(batch_size=3, lengths=True).as_numpy_iterator())
    for start, one, other in zip((0, 3), in_numpy, in_tf, strict=True):
        assert_batch(schema, values[start : start + 3], one)
        assert_batch(schema, values[start : start + 3], other, in_tf=True)
        assert one.keys() == other.keys()
        for name in one:
            if name.endswith("/length") and not name.startswith(("grid", "raw_grid")):
                np.testing.assert_array_equal(one[name], other[name], name, strict=True)


EPISODE = Dict(
    {
        "id": Text(),
        "steps": Sequence(
            {
                "camera": Image(),
                "action": Tensor("float32", (2,)),
                "said": Text(Characters()),
                "grip": Label(["open", "shut"], default=-1),
            }
        ),
    }
)
SAID = [["go", "stop"], [], ["up", "", "left"]]


def make_episode(n):
    steps = [
        {"camera": picture(t, 4, 6, 3), "action": [n, t], "said": said, "grip": "shut" if t else None}
        for t, said in enumerate(SAID[n])
    ]
    return {"id": f"e{n}", "steps": steps}


@pytest.fixture(scope="module")
def episodes(tmp_path_factory):
    problem = problem_of([{"e": make_episode(n)} for n in range(3)], features={"e": EPISODE})
    return problem.generate_data(tmp_path_factory.mktemp("episodes"), shuffle=False, workers=1)


def test_an_episode_reads_as_a_dict_of_stacked_values(episodes):
    assert episodes.features == {"e": EPISODE}
    examples = list(episodes.examples())
    first, empty = examples[0]["e"]["steps"], examples[1]["e"]["steps"]
    assert first["camera"].shape == (2, 4, 6, 3)
    assert first["action"].tolist() == [[0, 0], [0, 1]]
    assert (empty["action"].shape, empty["action"].dtype, empty["camera"].dtype) == ((0, 2), "float32", "uint8")
    decoded = [episodes.decode(example)["e"]["steps"] for example in examples]
    assert [steps["said"] for steps in decoded] == SAID
    assert decoded[0]["grip"] == [None, "shut"]


def test_sizes_padding_and_image_size_reach_inside(episodes):
    options = {"image_size": (2, 3), "lengths": True, "padding": {"e/steps/action": -9}}
    records = [episodes.encode({"e": make_episode(n)}) for n in range(3)]
    in_numpy = Decoder(episodes.loaded_features(), **options).batch(records)
    (in_tf,) = episodes.as_tf_dataset(batch_size=3, **options).as_numpy_iterator()
    for batch in (in_numpy, in_tf):
        assert batch.keys() == {"e", "e/steps/length", "e/steps/said/length"}
        assert batch["e/steps/length"].tolist() == [2, 0, 3]
        assert batch["e/steps/said/length"].tolist() == [[3, 5, 0], [0, 0, 0], [3, 1, 5]]
        assert batch["e"]["steps"]["camera"].shape == (3, 3, 2, 3, 3)
        assert batch["e"]["steps"]["action"][0].tolist() == [[0, 0], [0, 1], [-9, -9]]


def test_tf_gives_ragged_tensors_where_steps_may_differ(episodes):
    steps = next(iter(episodes.as_tf_dataset()))["e"]["steps"]
    assert list(map(len, steps["said"].to_list())) == [3, 5]
    np.testing.assert_array_equal(steps["camera"].to_tensor()[1], picture(1, 4, 6, 3))


def test_show_gives_each_field_a_line(episodes):
    shown = dict(flatten_fields(decode_record(episodes.encode({"e": make_episode(0)}), episodes.loaded_features())))
    assert list(shown) == ["e/id", "e/steps/camera", "e/steps/action", "e/steps/said", "e/steps/grip"]
    assert shown["e/steps/said"] == ["go", "stop"]
    assert [(frame["width"], frame["height"]) for frame in shown["e/steps/camera"]] == [(6, 4)] * 2


def test_a_dict_of_lists_is_stored_like_a_list_of_dicts():
    features = {"x": Sequence(Sequence({"a": Tensor(), "b": {"c": Text()}}))}
    rows = [[{"a": 1, "b": {"c": "p"}}, {"a": 2, "b": {"c": "q"}}], []]
    columns = {"a": [np.array([1, 2]), []], "b": {"c": [["p", "q"], []]}}
    first, second = to_records(features, [{"x": rows}, {"x": columns}])
    assert first == second
    assert {key: values.tolist() for key, values in parse_example(first).items()} == {
        "x/a": [1, 2],
        "x/b/c": [b"p", b"q"],
        "x/item/row_lengths": [2, 0],
        "x/row_lengths": [2],
    }


@pytest.mark.parametrize(
    ("steps", "message"),
    [
        ({"a": [1, 2], "b": ["x"]}, "differ in their number of steps: 'a' has 2, 'b' has 1"),
        ([{"a": 1}], "in 'b', a value is missing"),
        ([{"a": 1, "b": "x", "c": 2}], "'c' is not among the fields"),
        ([{"a": "one", "b": "x"}], "in 'a', expected int64"),
        ("text", "expected a list of steps"),
        ([3], "expected a dict of a, b"),
    ],
)
def test_a_bad_value_names_its_example(tmp_path, steps, message):
    good = {"steps": [{"a": 1, "b": "x"}]}
    problem = problem_of([good, {"steps": steps}, good], features={"steps": Sequence({"a": Tensor(), "b": Text()})})
    with pytest.raises(registry.DataError, match=f"example 1 .*'steps'.*{message}"):
        problem.generate_data(tmp_path, workers=1)


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        ({"x/row_lengths": 3}, "does not match the number of steps"),
        ({"x/row_lengths": -1}, "does not match the number of steps"),
        ({"x/value_counts": [2, 2]}, "does not match the number of steps"),
        ({"x/value_counts": [4, -1]}, "does not match the number of steps"),
        ({"x": [0, 1, 7]}, "holds the label 7"),
    ],
)
def test_a_record_that_contradicts_itself_is_found(change, reason):
    features = {"x": Sequence(Label(2, many=True))}
    good = {"x": [0, 1, 1], "x/row_lengths": 2, "x/value_counts": [1, 2]}
    records = [serialize_example(one) for one in (good, good | change, good)]
    ((row, found),) = Validator(features, {}).violations(parse_batch(records), 3).items()
    assert (row, reason in found) == (1, True)
    if "x" not in change:
        with pytest.raises(BadRecord) as error:
            Decoder(features).batch(records)
        assert error.value.row == 1


def test_declarations_are_checked():
    for declare in (lambda: Dict({}), lambda: Dict({"a": int}), lambda: Sequence([Text()])):
        with pytest.raises(registry.UsageError):
            declare()
    with pytest.raises(registry.UsageError, match="would store the key 'x/row_lengths'"):
        Sequence({"row_lengths": Tensor()}).keys("x")


def test_the_order_of_fields_survives_sorted_json():
    feature = Dict({"z": Sequence(Text(), default=[]), "a": Tensor("bytes", default=b"\xff")})
    (read,) = features_from_json(json.loads(json.dumps({"x": feature_to_json("x", feature)}, sort_keys=True))).values()
    assert (read, list(read.features)) == (feature, ["z", "a"])


@pytest.mark.parametrize("one_by_one", [False, True])
def test_dicts_and_lists_of_dicts_are_inferred(tmp_path, one_by_one):
    frame = Pillow.fromarray(picture(0, 2, 2, 3))
    examples = [
        {"meta": {"id": "a"}, "steps": [], "frames": [frame], "grid": [[1, 2]]},
        {"meta": {"id": "b", "score": 0.5}, "steps": [{"action": [1, 2]}], "frames": [], "grid": [[3, 4]]},
        {"meta": {"id": "c"}, "steps": [{"action": [0.5, 3]}] * 2, "frames": [frame] * 2, "grid": [[5, 6]]},
    ]
    batches = [Batch({name: [value] for name, value in example.items()}) for example in examples]
    data = problem_of(batches if one_by_one else examples).generate_data(tmp_path, shuffle=False, workers=1)
    assert {name: feature_to_json(name, getattr(f, "feature", f)) for name, f in data.features.items()} == {
        "meta": feature_to_json("meta", Dict({"id": Text(), "score": Tensor("float32", (None,), default=[])})),
        "steps": feature_to_json("steps", Dict({"action": Tensor("float32", (2,))})),
        "frames": feature_to_json("frames", Image()),
        "grid": feature_to_json("grid", Tensor("int64", (1, 2))),
    }
    assert [e["steps"]["action"].tolist() for e in data.examples()] == [[], [[1, 2]], [[0.5, 3]] * 2]


@pytest.mark.parametrize("raw", [False, True])
def test_max_length_applies_to_each_text_inside(tmp_path, raw):
    examples = [{"lines": lines} for lines in (["ab", "cd", "ef"], ["a", "abc"], [])]
    problem = problem_of(examples, features={"lines": Sequence(Text(Bytes(), raw=raw))})
    data = problem.generate_data(tmp_path, max_length=3, shuffle=False, workers=1)
    assert [data.decode(example)["lines"] for example in data.examples()] == [["ab", "cd", "ef"], []]


@pytest.mark.parametrize("seed", range(30))
def test_an_empty_batch_has_the_form_of_any_other(seed):
    rng = random.Random(seed)
    declared = [kind for kind in KINDS if KINDS[kind][0].shape_when_read is not None]
    schema = {"x": draw_schema(rng, declared)}
    features = {"x": to_feature(schema["x"]).attach_encoders(lambda vocab: vocab.load(b"", "")), "photo": Image()}
    examples = [to_input(schema, draw_value(rng, schema)) | {"photo": np.zeros((2, 2, 3), np.uint8)} for _ in range(4)]
    decoder = Decoder(features, image_size=(3, 5), lengths=True)
    full, empty = (dict(walk_values(decoder.batch(records))) for records in (to_records(features, examples), []))
    assert {path: (0, v.ndim, v.dtype) for path, v in full.items()} == {
        path: (len(v), v.ndim, v.dtype) for path, v in empty.items()
    }
    assert empty["photo"].shape == (0, 3, 5, 3)
