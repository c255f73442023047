"""Holding out, deduplicating and dropping examples."""

import numpy as np
import pytest

from shardwright import registry
from shardwright.registry import Batch, Bytes, Subwords, Text
from support.builds import column, numbers, problem_of

SHARES = {"dev": 0.1, "test": 0.2}


def membership(data, feature="n"):
    return {split: sorted(column(data, split, feature)) for split in data.splits}


def test_an_example_stays_in_its_split_as_the_data_grows_and_the_seed_changes(tmp_path):
    small = membership(problem_of(numbers(1000)).generate_data(tmp_path / "a", holdout=SHARES))
    large = membership(problem_of(numbers(5000)[::-1]).generate_data(tmp_path / "b", holdout=SHARES, seed=5))
    assert small == {split: [n for n in values if n < 1000] for split, values in large.items()}
    assert [len(values) / 5000 for values in large.values()] == pytest.approx([0.7, 0.1, 0.2], abs=0.02)
    assert sorted(n for values in large.values() for n in values) == list(range(5000))


def test_the_split_does_not_depend_on_how_a_value_is_carried(tmp_path):
    as_dicts = problem_of(numbers(300)).generate_data(tmp_path / "a", holdout=0.3)
    as_batch = problem_of([Batch({"n": np.arange(300, dtype=np.int16)})]).generate_data(tmp_path / "b", holdout=0.3)
    assert membership(as_dicts) == membership(as_batch)


def test_a_key_keeps_its_examples_together():
    visits = [{"patient": f"p{n % 50}", "n": n} for n in range(1000)]
    found = membership(problem_of(visits).generate_data(holdout=0.3, holdout_key="patient"), "patient")
    assert found["dev"] and found["train"]
    assert not set(found["dev"]) & set(found["train"])


def test_held_out_text_is_not_learnt_from():
    problem = problem_of([{"n": f"word{n}"} for n in range(100)], features={"n": Text(registry.Tokens())})
    data = problem.generate_data(holdout=0.3)
    assert len(set(column(data, "dev"))) == 1  # The unknown token.
    assert len(set(column(data))) == data.splits["train"]


@pytest.mark.parametrize(
    ("asked", "reason"),
    [
        ({"holdout": 1.5}, "add up to less than 1"),
        ({"holdout": {"train": 0.5}}, "train split of its own"),
        ({"holdout_key": "n"}, "needs a holdout"),
        ({"holdout": 0.1, "holdout_key": "m"}, "'m'"),
        ({"max_length": 3}, "need a tokenized Text"),
    ],
)
def test_what_cannot_be_done_is_refused(asked, reason):
    with pytest.raises(registry.Error, match=reason):
        problem_of(numbers(5)).generate_data(**asked)


def test_dedupe_keeps_the_first_and_takes_leaks_out_of_train():
    splits = {"train": [{"n": n} for n in (5, 1, 5, 2, 3, 1, 4, 3)], "dev": [{"n": n} for n in (3, 9, 9)]}
    data = problem_of(splits).generate_data(dedupe=True, shuffle=False, shards=2)
    assert (column(data), column(data, "dev")) == ([5, 1, 2, 4], [3, 9])
    assert data.manifest.splits["train"].skipped == {"also in dev": 1, "duplicate": 3}
    assert data.manifest.splits["dev"].skipped == {"duplicate": 1}


def test_max_length_drops_and_counts():
    problem = problem_of([{"n": "x" * size} for size in range(1, 7)], features={"n": Text(Bytes())})
    data = problem.generate_data(max_length=4, shuffle=False)
    assert column(data) == ["x", "xx", "xxx"]  # EOS counts.
    assert data.manifest.splits["train"].skipped == {"longer than 4 ids": 3}


def test_max_cases_does_not_limit_the_vocabularys_text(tmp_path):
    problem = problem_of([{"n": f"line {n} of {n * n}"} for n in range(500)], features={"n": Text(Subwords(100))})
    few, every = (problem.generate_data(tmp_path / str(most), max_cases=most) for most in (3, None))
    assert few.splits == {"train": 3}
    assert few.vocab("n").entries == every.vocab("n").entries


def test_no_examples_is_an_error_that_says_what_was_skipped():
    class Nothing(registry.Problem):
        def generator(self, split, context):
            context.skip("no label", 4)
            yield from ()

    with pytest.raises(registry.DataError, match=r"no examples \(left out: 4 no label\)"):
        Nothing().generate_data()
