"""Datasets that are made from other datasets."""

import shutil

import numpy as np
import pytest

from shardwright import registry
from shardwright.registry import (
    Bytes,
    Chat,
    DataError,
    Dict,
    HuggingFace,
    Image,
    Label,
    Sequence,
    Source,
    Subwords,
    Tensor,
    Text,
    Tokens,
    UsageError,
)
from support import every_feature
from support.builds import Processes, column, contents, numbers, problem_of
from support.chat_models import conversations, write_model


@pytest.fixture(autouse=True)
def one_worker(monkeypatch):
    monkeypatch.setenv("LOKY_MAX_CPU_COUNT", "1")


def records(data, split="train"):
    return data[split].records(range(data.splits[split]))


def reviews(folder, **settings):
    examples = {
        split: [{"n": n, "text": f"{split} review {n} " + "good " * n, "mood": "ab"[n % 2]} for n in range(count)]
        for split, count in {"train": 12, "test": 4}.items()
    }
    features = {"n": Tensor(), "text": Text(Subwords(300)), "mood": Label(["b", "a"])}
    problem = problem_of(examples, "reviews", features=features, splits={"train": 3, "test": 1}, shuffle=False)
    return problem.generate_data(folder, **settings)


def read_everything(example):
    return {name: example[name] for name in example}


@pytest.mark.parametrize("function", [None, lambda example: example, read_everything])
def test_untouched_values_keep_their_bytes(tmp_path, function):
    parent = every_feature.build(tmp_path, shuffle=False)
    child = parent.derive(function).generate_data(tmp_path)
    assert child.name == "every_derived"
    assert records(child) == records(parent)
    assert child.id == parent.id


def test_only_a_changed_image_is_encoded_again(tmp_path):
    def flip_odd(example):
        if example["n"] % 2:
            example["photo"][:] = example["photo"][::-1].copy()
        return example

    parent = every_feature.build(tmp_path, ["n", "photo"], shuffle=False)
    child = parent.derive(flip_odd).generate_data(tmp_path)
    for n, (old, new) in enumerate(zip(records(parent), records(child), strict=True)):
        assert (old == new) == (n % 2 == 0)
        pixels = every_feature.expected("photo", n)
        np.testing.assert_array_equal(child["train"][n]["photo"], pixels[::-1] if n % 2 else pixels)


def test_images_in_sequences_are_kept_while_other_fields_change(tmp_path):
    photo = every_feature.KINDS["photo"][1]
    examples = [{"steps": [{"photo": photo(n)[0], "say": f"w{n}"} for n in range(count)]} for count in (2, 0, 3)]
    features = {"steps": Sequence(Dict({"photo": Image((None, None, 3)), "say": Text(Bytes())}))}
    parent = problem_of(examples, features=features, shuffle=False).generate_data(tmp_path)
    shout = parent.derive(lambda e: {"steps": e["steps"] | {"say": [say.upper() for say in e["steps"]["say"]]}})
    child = shout.generate_data(tmp_path)
    assert list(registry.parse_example(records(child)[2])["steps/photo/encoded"]) == [photo(n)[0] for n in range(3)]
    assert [steps["say"] for steps in column(child, feature="steps")] == [["W0", "W1"], [], ["W0", "W1", "W2"]]


@pytest.mark.parametrize("settings", [{}, {"compression": "gzip"}, {"raw_ids": True}])
def test_splits_labels_and_vocabularies_are_kept(tmp_path, settings):
    def edit(example):
        return [example, {**example, "text": example["text"].upper()}] if example["mood"] == "a" else None

    parent = reviews(tmp_path / "one", **settings)
    child = parent.derive(edit).generate_data(tmp_path / "two")
    assert {name: len(split.shards) for name, split in child.manifest.splits.items()} == {"train": 3, "test": 1}
    assert child.manifest.splits["train"].skipped == {"dropped by the function": 6}
    assert child.features["mood"] == parent.features["mood"]
    assert child.vocab("text").entries == parent.vocab("text").entries
    kept = column(parent, "test", "text")[::2]
    assert column(child, "test", "text") == [form for text in kept for form in (text, text.upper())]
    assert [entry["id"] for entry in child.manifest.parents.values()] == [parent.id]


def test_features_are_added_replaced_and_dropped(tmp_path):
    features = {"size": Tensor(), "text": Text(Tokens(50)), "mood": Label(["a", "b", "c"]), "n": None}
    child = reviews(tmp_path).derive(lambda e: {**e, "size": len(e["text"])}, features).generate_data(tmp_path)
    assert child["test"][1]["mood"] == 1
    assert child.decode(child["train"][1]) == {"text": "train review 1 good", "mood": "b", "size": 20}


def test_a_childs_settings_apply_to_kept_values(tmp_path):
    parent = reviews(tmp_path)
    child = parent.derive().generate_data(tmp_path, raw_ids=True, max_cases=5)
    assert column(child, feature="text") == column(parent, feature="text")[:5]


def test_packed_rows_are_kept(tmp_path):
    parent = problem_of([{"text": "abc" * n} for n in range(9)], features={"text": Text(Bytes())}, shuffle=False)
    for packing in ({"pack": 8}, {"pack_examples": 32}):
        packed = parent.generate_data(tmp_path, **packing)
        assert packed.derive(read_everything).generate_data(tmp_path).id == packed.id


@pytest.mark.full
def test_chats_are_kept_and_packed_without_the_models_folder(tmp_path):
    features = {"chat": Chat(HuggingFace(write_model(tmp_path / "model", "llama")))}
    problem = problem_of([{"chat": one} for one in conversations("llama", 9)], features=features, shuffle=False)
    parent, packed = problem.generate_data(tmp_path), problem.generate_data(tmp_path, name="packed", pack_examples=999)
    shutil.rmtree(tmp_path / "model")
    assert records(parent.derive(read_everything).generate_data(tmp_path)) == records(parent)
    assert records(parent.derive().generate_data(tmp_path, pack_examples=999)) == records(packed)


def test_filters_see_tokenized_text_and_dropped_keys(tmp_path):
    parent = reviews(tmp_path)
    (tests := tmp_path / "tests.txt").write_text("Train review 3: good, good\n")
    clean = parent.derive().generate_data(tmp_path, name="clean", decontaminate=tests, ngram=5)
    assert column(clean) == [n for n in range(12) if n != 3]
    few = parent.derive(features={"mood": None}).generate_data(tmp_path, dedupe_key="mood", name="few")
    assert (list(few.features), column(few, "test")) == (["n", "text"], [0, 1])


@pytest.mark.full
def test_workers_give_the_same_bytes_from_many_parts(tmp_path):
    examples = [{"n": n, "text": f"{n} " * 200} for n in range(1500)]
    parent = problem_of(examples, splits={"train": 7}, shuffle=False).generate_data(tmp_path / "parent")
    problem = parent.derive(lambda example: example if example["n"] % 3 else None)
    alone = problem.generate_data(tmp_path / "alone", workers=1)
    problem.generate_data(tmp_path / "spread", runner=Processes(2))
    assert column(alone) == [n for n in range(1500) if n % 3]
    assert contents(tmp_path / "alone") == contents(tmp_path / "spread")


def test_a_job_array_gives_the_same_bytes(tmp_path):
    problem = reviews(tmp_path / "parent").derive(lambda example: example if example["n"] % 2 else None)
    problem.generate_data(tmp_path / "array", prepare=True, workers=1)
    for task in range(2):
        problem.generate_data(tmp_path / "array", task_id=task, num_tasks=2, workers=1)
    for folder in ("array", "plain"):
        problem.generate_data(tmp_path / folder, workers=1)
    assert contents(tmp_path / "array") == contents(tmp_path / "plain")


def test_a_generator_reads_any_number_of_parents(tmp_path):
    class Both(registry.Problem):
        sources = {"low": Source(dataset="low"), "high": Source(dataset="high", data_dir=tmp_path / "other")}

        def generator(self, split, context):
            for data in context.datasets.values():
                yield from data[split]

    problem_of(numbers(2), "low").generate_data(tmp_path)
    problem_of(numbers(2, 10), "high").generate_data(tmp_path / "other")
    assert sorted(column(Both().generate_data(tmp_path))) == [0, 1, 10, 11]
    problem_of(numbers(1, 20), "high").generate_data(tmp_path / "other")
    assert sorted(column(Both().generate_data(tmp_path))) == [0, 1, 20]


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ((lambda e: e["n"] > 1,), DataError, "must return a dict, a list of dicts or None, not False"),
        ((lambda e: {**e, "new": 1},), DataError, "'new': it is not among the features"),
        ((None, {"m": None}), UsageError, "no feature 'm'"),
        ((None, {"n": None}), UsageError, "drops every feature"),
        (("n",), UsageError, "takes a function"),
        ((lambda e: None,), DataError, "3 dropped by the function"),
    ],
)
def test_mistakes_are_named(tmp_path, arguments, error, message):
    parent = problem_of(numbers(3), shuffle=False).generate_data(tmp_path)
    with pytest.raises(error, match=message):
        parent.derive(*arguments).generate_data(tmp_path)
