"""Batches under a budget of tokens."""

from itertools import islice

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from shardwright import registry
from shardwright.registry import Loader, UsageError
from support.builds import problem_of
from support.loading import build_episodes, make_ranks, valid_numbers


@settings(max_examples=10)
@given(st.integers(1, 3), st.integers(20, 400), st.integers(1, 3), st.booleans())
def test_each_example_comes_once_an_epoch_within_the_budget(sources, world_size, budget, epochs, shuffle):
    ranks = make_ranks(sources["a"], world_size, batch_tokens=budget, length_of="ids", epochs=epochs, shuffle=shuffle)
    steps = list(zip(*ranks, strict=True))
    assert sorted(n for step in steps for n in valid_numbers(*step)) == sorted([*range(101)] * epochs)
    assert sum((~batch["valid"]).sum() for step in steps for batch in step) == -101 * epochs % world_size
    for step in steps:
        (rows,) = {len(batch["n"]) for batch in step}
        assert rows == 1 or rows * world_size * max(batch["ids"].shape[1] for batch in step) <= budget


def test_batches_are_full_and_come_in_no_order_of_length(sources):
    batches = [batch["ids"] for batch in Loader(sources["a"], batch_tokens=400, length_of="ids", epochs=10)]
    assert sum(map(np.count_nonzero, batches)) > 0.85 * 400 * len(batches)
    widths = [batch.shape[1] for batch in batches]
    assert abs(np.corrcoef(widths, range(len(widths)))[0, 1]) < 0.5


@settings(max_examples=5)
@given(st.integers(0, 150))
def test_a_state_resumes_exactly(sources, stop):
    options = {"batch_tokens": 100, "length_of": "ids", "epochs": None, "fields": ["n"]}
    (first, _) = make_ranks(sources["a"], 2, **options)
    list(islice(first, stop))
    (second, _) = make_ranks(sources["a"], 2, first.state_dict(), **options)
    np.testing.assert_equal(list(islice(second, 70)), list(islice(first, 70)))


def test_dropping_the_remainder_leaves_no_filler(sources):
    ranks = make_ranks(sources["a"], 3, batch_tokens=200, length_of="ids", remainder="drop")
    batches = [batch for rank in ranks for batch in rank]
    assert sum(len(batch["n"]) for batch in batches) == len(set(valid_numbers(*batches))) == 99


def test_text_is_measured_by_default():
    texts = [{"text": "x" * length} for length in (3, 30, 3, 3)]
    data = problem_of(texts, features={"text": registry.Text(registry.Bytes())}).generate_data()
    assert sorted(batch["text"].shape for batch in Loader(data["train"], batch_tokens=40)) == [(1, 31), (3, 4)]


def test_steps_cannot_be_counted_or_indexed(sources):
    loader = Loader(sources["a"], batch_tokens=100, length_of="ids")
    for ask in (len, lambda loader: loader[0]):
        with pytest.raises(UsageError, match="With batch_tokens"):
            ask(loader)
    next(iter(loader))
    with pytest.raises(UsageError, match="Go on with batch_tokens"):
        Loader(sources["a"], 4).load_state_dict(loader.state_dict())


def test_audio_and_sequences_have_lengths_too():
    sounds = [{"audio": np.zeros(length, np.float32)} for length in (100, 900, 100)]
    view = problem_of(sounds, "sounds", features={"audio": registry.Audio(8000)}).generate_data()["train"]
    assert sorted(batch["audio"].shape for batch in Loader(view, batch_tokens=1000)) == [(1, 900), (2, 100)]
    episodes = Loader(build_episodes(), batch_tokens=4, length_of="episode/steps", shuffle=False)
    assert [batch["episode"]["id"].tolist() for batch in episodes] == [["1", "2"], ["3"]]
