"""Mixtures: their shares, and runs that go on under other weights and sources."""

from collections import Counter
from itertools import islice

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from shardwright import registry
from shardwright.registry import Loader, UsageError, mix
from support.builds import problem_of
from support.loading import make_ranks, valid_numbers

PHASES = st.tuples(
    st.dictionaries(st.sampled_from("abc"), st.integers(0, 5)).map(lambda weights: weights | {"a": 2}),
    st.integers(1, 3),
    st.integers(0, 6),
)


def split_by_source(numbers):
    return {name: [n for n in numbers if n // 1000 == number] for number, name in enumerate("abc")}


def read_alone(sources, name, count):
    return valid_numbers(Loader(mix({name: sources[name]}), count)[0]) if count else []


def test_weights_are_met_and_reported(sources):
    mixture = mix(sources, weights={"a": 0.5, "b": 0.3, "c": 0.2})
    loader = Loader(mixture, 10, source_ids=True)
    for step, batch in enumerate(islice(loader, 7)):
        assert Counter(mixture.names[number] for number in batch["source_id"]) == {"a": 5, "b": 3, "c": 2}
        assert (batch["source_id"] == batch["n"] // 1000).all()
        assert [sources[name][index]["n"] for name, index in loader.indices(step)] == batch["n"].tolist()
    assert loader.epochs_used == {"a": 35 / 101, "b": 21 / 37, "c": 2}


@pytest.mark.parametrize("temperature", [0.5, 1, 5, float("inf")])
def test_a_temperature_flattens_the_sizes(sources, temperature):
    shares = np.array([101, 37, 7]) ** (1 / temperature)
    assert list(mix(sources, temperature=temperature).weights.values()) == pytest.approx(shares / shares.sum())


def test_one_epoch_without_weights_has_each_example_once(sources):
    everything = sorted(example["n"] for view in sources.values() for example in view)
    assert sorted(valid_numbers(*Loader(mix(sources), 16, epochs=1))) == everything


def test_the_order_of_listing_does_not_matter(sources):
    assert Loader(mix(sources), 50).indices(3) == Loader(mix(dict(reversed(sources.items()))), 50).indices(3)


def test_sources_of_one_size_have_different_orders(sources):
    pairs = Loader(mix({"x": sources["b"], "y": sources["b"]}), 74).indices(0)
    assert [index for name, index in pairs if name == "x"] != [index for name, index in pairs if name == "y"]


@settings(max_examples=30)
@given(st.lists(PHASES, min_size=2, max_size=4))
def test_no_source_repeats_or_skips_when_the_mixture_changes(sources, phases):
    state, numbers = None, []
    for weights, world_size, steps in phases:
        mixture = mix({name: sources[name] for name in weights}, weights)
        ranks = make_ranks(mixture, world_size, state, batch_size=5 * world_size)
        numbers += [n for step in islice(zip(*ranks, strict=True), steps) for n in valid_numbers(*step)]
        state = ranks[-1].state_dict()
    assert state["step"] == sum(steps for _, _, steps in phases)
    for name, seen in split_by_source(numbers).items():
        assert seen == read_alone(sources, name, len(seen))


@settings(max_examples=15)
@given(st.lists(st.tuples(PHASES, st.integers(30, 150)), min_size=2, max_size=4))
def test_nor_does_one_under_a_budget_of_tokens(sources, phases):
    state, numbers = None, []
    for (weights, world_size, steps), budget in phases:
        mixture = mix({name: sources[name] for name in weights}, weights)
        ranks = make_ranks(mixture, world_size, state, batch_tokens=budget, length_of="ids", fields=["n"])
        numbers += [n for step in islice(zip(*ranks, strict=True), steps) for n in valid_numbers(*step)]
        state = ranks[-1].state_dict()
    (loader,) = make_ranks(mix(sources), 1, state, batch_tokens=50, length_of="ids", fields=["n"])
    numbers += valid_numbers(*islice(loader, len(state.get("window", {}).get("batches", ()))))
    assert "window" not in loader.state_dict()
    for name, seen in split_by_source(numbers).items():
        assert sorted(seen) == sorted(read_alone(sources, name, len(seen)))


def test_a_lone_split_goes_on_in_a_mixture_under_any_name(sources):
    alone = Loader(sources["a"], 10)
    numbers = valid_numbers(*islice(alone, 3))
    (mixed,) = make_ranks(mix({"web": sources["a"], "b": sources["b"]}), 1, alone.state_dict(), batch_size=10)
    numbers += valid_numbers(*islice(mixed, 3))
    alone.load_state_dict(mixed.state_dict())
    numbers += valid_numbers(*alone)
    assert split_by_source(numbers)["a"] == valid_numbers(*Loader(sources["a"], 10))


def test_a_restarted_source_begins_anew_and_the_others_go_on(sources):
    loader = Loader(mix(sources), 29)
    next(iter(loader))
    before = loader.epochs_used
    loader.load_state_dict(loader.state_dict(), restart=["b"])
    assert loader.epochs_used == before | {"b": 0} != before


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"weights": {"a": 1, "b": 1}}, "no entry for the source 'c'"),
        ({"weights": {"a": 1, "b": 1, "c": 1, "d": 1}}, "no source 'd'"),
        ({"weights": {"a": 1, "b": -1, "c": 1}}, "weight of 'b'"),
        ({"weights": {"a": 1, "b": float("nan"), "c": 1}}, "weight of 'b'"),
        ({"weights": dict.fromkeys("abc", 0)}, "weight above 0"),
        ({"weights": [1, 2, 3]}, "map each source's name"),
        ({"weights": dict.fromkeys("abc", 1), "temperature": 2}, "not both"),
        ({"temperature": 0}, "above 0"),
    ],
)
def test_bad_weights_are_explained(sources, options, message):
    with pytest.raises(UsageError, match=message):
        mix(sources, **options)


def test_tasks_may_differ_in_their_prefix():
    def build(task):
        features = {"text": registry.Text(registry.Bytes(), prefix=f"{task}: ")}
        return problem_of([{"text": "x"}], task, features=features).generate_data()

    builds = {task: build(task) for task in ("copy", "translate")}
    batch = Loader(mix({task: data["train"] for task, data in builds.items()}), 2)[0]
    assert [builds["copy"].decode({"text": ids})["text"] for ids in batch["text"]] == ["copy: x", "translate: x"]


def test_sources_must_agree_on_the_features_that_are_read():
    def build(name, text, labels=("no", "yes"), **extra):
        features = {"text": registry.Text(registry.Characters()), "label": registry.Label(list(labels))}
        features |= dict.fromkeys(extra, registry.Tensor("int64"))
        return problem_of([{"text": text, "label": "yes", **extra}], name, features=features).generate_data()["train"]

    first = build("first", "abc")
    for other, message, shared in [
        (build("words", "xyz"), "different vocabularies for 'text'", "label"),
        (build("labels", "abc", ("yes", "no")), "'label' differs between the sources", "text"),
        (build("more", "abc", stars=3), "'first' has no feature 'stars'", "text"),
    ]:
        with pytest.raises(UsageError, match=f"{message}.*fields="):
            mix({"first": first, "other": other})
        assert Loader(mix({"other": other, "first": first}, fields=[shared]), 2)[0].keys() == {shared}


def test_sources_that_were_packed_differently(caplog):
    def build(name, **settings):
        features = {"text": registry.Text(registry.Bytes())}
        return problem_of([{"text": "x" * 40}], name, features=features).generate_data(**settings)["train"]

    short = build("short", pack=4)
    mix({"short": short, "same": build("same", pack=4)})
    assert "different lengths" not in caplog.text
    mix({"short": short, "long": build("long", pack=8)})
    assert "different lengths (short 4, long 8)" in caplog.text
    with pytest.raises(UsageError, match=r"Ids\(raw=\w+\) in 'short', but Ids\(raw='uint\d+'\) in 'raw'"):
        mix({"short": short, "raw": build("raw", pack=4, raw_ids=True)})
