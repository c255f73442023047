"""What generators may do, and what they are told when they do wrong."""

import random

import numpy as np
import pytest

from shardwright import registry
from shardwright.registry import Batch, Label, Source, Subwords, Text, VocabOf
from support.builds import column, numbers, problem_of


def test_the_least_problem_is_a_generator(tmp_path):
    class MyWords(registry.Problem):
        def generator(self, split, context):
            yield {"word": "cat", "tags": [], "weight": 1}
            yield {"word": "dog", "tags": [5, 6], "weight": 2.5}

    MyWords().generate_data(tmp_path, shuffle=False)
    cat, dog = registry.load("my_words", tmp_path).examples("train")
    assert (cat["word"], cat["tags"].tolist(), cat["weight"]) == ("cat", [], 1.0)
    assert (dog["word"], dog["tags"].tolist(), dog["weight"]) == ("dog", [5, 6], 2.5)


def test_a_dict_and_a_buffer_that_are_filled_again_are_copied():
    class Reuses(registry.Problem):
        def generator(self, split, context):
            example = {"n": np.zeros(1, int), "seen": []}
            for n in range(3):
                example["n"][0] = n
                example["seen"].append(n)
                yield example

    found = [(e["n"].tolist(), e["seen"].tolist()) for e in Reuses().generate_data(shuffle=False).examples()]
    assert found == [([0], [0]), ([1], [0, 1]), ([2], [0, 1, 2])]


def test_keys_in_another_order_and_missing_keys_keep_their_values():
    rows = [{"a": 1, "b": 2}, {"b": 4, "a": 3}, {"a": 5}, Batch({"a": [6], "b": [7]}), {"b": 9, "a": 8}]
    found = [(e["a"], e["b"].tolist()) for e in problem_of(rows).generate_data(shuffle=False).examples()]
    assert found == [(1, [2]), (3, [4]), (5, []), (6, [7]), (8, [9])]


@pytest.mark.parametrize(
    ("bad", "reason"),
    [({"y": "maybe"}, "Feature 'y'.*'maybe'"), ({"y": None}, "Feature 'y'.*missing"), ({"y": "no", "z": 1}, "'z'")],
)
def test_a_wrong_value_names_the_split_the_example_and_the_feature(bad, reason):
    problem = problem_of(
        {"train": [{"y": "no"}], "dev": [{"y": "yes"}] * 70 + [bad]}, features={"y": Label(["no", "yes"])}
    )
    with pytest.raises(registry.DataError, match=f"dev split of toy, example 70 .*{reason}"):
        problem.generate_data()


@pytest.mark.parametrize(("bad", "reason"), [((1, 2), "must yield dicts"), ({}, "empty dict"), ({3: 4}, "a string")])
def test_what_is_no_example_is_refused(bad, reason):
    with pytest.raises(registry.DataError, match=f"train split of toy.*{reason}"):
        problem_of([*numbers(2), bad]).generate_data()


def test_an_exception_shows_the_users_frames_alone():
    class Fails(registry.Problem):
        def generator(self, split, context):
            yield {"n": 1 // 0}

    with pytest.raises(registry.CodeError, match="ZeroDivisionError") as caught:
        Fails().generate_data()
    assert str(caught.value).count('File "') == 1
    assert isinstance(caught.value.__cause__, ZeroDivisionError)


def test_a_build_leaves_the_callers_random_numbers_alone():
    before = random.getstate(), np.random.get_state()[1].tolist()
    problem_of(numbers(3)).generate_data()
    assert (random.getstate(), np.random.get_state()[1].tolist()) == before


def test_only_the_sources_of_the_asked_splits_are_needed(tmp_path):
    (tmp_path / "dev.txt").write_text("here")
    sources = {split: Source(path=tmp_path / f"{split}.txt", splits=[split]) for split in ("train", "dev")}
    problem = problem_of({"train": numbers(2), "dev": numbers(1)}, sources=sources)
    assert problem.generate_data(splits="dev").splits == {"dev": 1}
    with pytest.raises(registry.Error, match=r"train\.txt"):
        problem.generate_data()


def test_features_and_problems_share_a_vocabulary(tmp_path):
    vocab = Subwords(60)
    pairs = [{"a": "aaa aaa", "b": "bbb bbb"}] * 20
    owner = problem_of(pairs, name="owner", features={"a": Text(vocab), "b": Text(vocab)})
    sharer = problem_of([{"n": "bbb aaa"}], features={"n": Text(VocabOf(owner))})
    shared = sharer.generate_data(tmp_path)
    owned = owner.generate_data(tmp_path)
    assert list(shared.manifest.vocabularies) == list(owned.manifest.vocabularies) == ["vocab.owner.60.subwords"]
    assert next(shared.examples())["n"].tolist() == [*owned.vocab("a").encode("bbb aaa"), 1]
    assert column(shared) == ["bbb aaa"]


def test_vocab_text_takes_the_place_of_the_train_split():
    problem = problem_of(
        [{"n": "two one three"}],
        features={"n": Text(registry.Tokens())},
        vocab_text=lambda self, context: ["one one two"],
    )
    data = problem.generate_data()
    assert "three" not in data.vocab("n").entries
    assert column(data)[0].startswith("two one ")
