"""Features written against version 0.1 keep working, whatever they call their own fields and methods."""

from dataclasses import dataclass, make_dataclass

import numpy as np
import pytest

from shardwright import registry
from shardwright.registry import Audio, Bytes, Feature, Image, Key, Label, Sparse, Tensor, Text, Tokens
from support.builds import problem_of
from support.inspecting import run

LIKELY_NAMES = [
    *("vocab", "vocabs", "vocabulary", "vocabularies", "encoder", "encoders", "tokens", "is_ids"),
    *("description", "describe", "summary", "show", "display", "kind", "role", "contents"),
    *("check", "validate", "verify", "violations", "resize", "resizable", "size", "pad", "stack", "batch", "load"),
]
PIXELS = np.full((2, 3, 3), 7, np.uint8)


class Celsius(Feature):
    """Implements only the three required methods."""

    def keys(self, name):
        return {f"{name}/tenths": Key("int64", (None,))}

    def encode(self, name, values):
        return Tensor("int64", (None,)).encode(f"{name}/tenths", [[round(10 * one) for one in row] for row in values])

    def read(self, name, stored):
        return stored[f"{name}/tenths"] / 10


# The base class, its arguments, a value, and what that decodes to.
CASES = {
    "feature": (Celsius, (), [21.5, 3], [21.5, 3]),
    "text": (Text, (), "a b", "a b"),
    "tokens": (Text, (Tokens(),), "a b", "a b"),
    "tensor": (Tensor, ("int32", (None,)), [1, 2], [1, 2]),
    "label": (Label, (["no", "yes"],), "yes", "yes"),
    "image": (Image, (), PIXELS, PIXELS.tolist()),
    "audio": (Audio, (8000,), [0.0, 0.5], [0.0, 0.5]),
    "sparse": (Sparse, (4,), {2: 0.5}, {2: 0.5}),
}


def never_call(self, *arguments, **options):
    raise AssertionError("Shardwright called a method that belongs to the subclass.")


def subclass(base, members):
    taken = {Text: {"vocab", "encoder"}, Sparse: {"size"}}.get(base, ())  # Fields that these had in 0.1.
    names, title = [name for name in LIKELY_NAMES if name not in taken], f"{base.__name__}With{members.title()}"
    if members == "methods":
        return type(title, (base,), dict.fromkeys(names, never_call))
    fields = [(name, str, "mine") for name in names]
    return make_dataclass(title, fields, bases=(base,), namespace={"__module__": __name__}, frozen=True)


def build(folder, features, example):
    return problem_of([example] * 3, features=features).generate_data(folder, workers=1)


def plain(data, example):
    return {name: np.asarray(value).tolist() for name, value in data.decode(example).items()}


@pytest.mark.parametrize("members", ["fields", "methods"])
def test_subclasses_may_use_likely_names(tmp_path, members):
    # A Label has its own constructor, which a dataclass with more fields would replace.
    cases = {name: case for name, case in CASES.items() if (name, members) != ("label", "fields")}
    classes = {base: subclass(base, members) for base, *_ in cases.values()}
    features = {name: classes[base](*arguments) for name, (base, arguments, _, _) in cases.items()}
    build(tmp_path, features, {name: case[2] for name, case in cases.items()})
    data, wanted = registry.load("toy", tmp_path), {name: case[3] for name, case in cases.items()}

    assert {name: type(one) for name, one in data.features.items()} == {n: type(f) for n, f in features.items()}
    assert [plain(data, example) for example in data.examples()] == [wanted] * 3
    assert plain(data, {name: rows[1] for name, rows in next(data.batches("train", 2)).items()}) == wanted
    batch = next(iter(data.as_tf_dataset(batch_size=2, image_size=(4, 4))))
    assert batch["image"].shape == (2, 4, 4, 3) and batch["feature"].numpy().tolist() == [[21.5, 3]] * 2
    for command in ("verify", "info"):
        run(command, "toy", "--data-dir", tmp_path)
    shown = run("show", "toy", "--data-dir", tmp_path, "--json", "-n", 1).json
    assert (shown["tokens"], shown["image"]["width"]) == ("a b", 3)


@dataclass(frozen=True)
class Lowercase(Text):
    def texts(self, values):
        return super().texts([value.lower() for value in values])


def test_a_subclass_of_text_chooses_what_its_vocabulary_learns(tmp_path):
    data = build(tmp_path, {"x": Lowercase(Tokens())}, {"x": "Big CAT"})
    assert data.decode(next(data.examples())) == {"x": "big cat"}


def test_a_subclass_of_text_is_packed(tmp_path):
    problem = problem_of([{"x": "AB"}] * 4, features={"x": Lowercase(Bytes())})
    rows = problem.generate_data(tmp_path, pack=6, workers=1).examples()
    assert [row["x"].tolist() for row in rows] == [[99, 100, 1] * 2] * 2
