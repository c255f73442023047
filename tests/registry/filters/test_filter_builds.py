"""Filters in a build: users' own, their mistakes, and the same bytes however the work is done."""

import numpy as np
import pytest

from shardwright import registry
from shardwright.registry import Dedupe, Filter, Label, NearDedupe, Text, Tokens, UsageError
from shardwright.registry.build.execution import tasks
from support.builds import Processes, column, contents, numbers, problem_of, work_files
from support.filtering import dropped, every_filter, words


class Below(Filter):
    feature = "n"

    def __init__(self, limit):
        self.limit = limit

    def keep(self, batch):
        return [n < self.limit for n in batch.columns["n"]]


class SameLastDigit(Filter):
    def sign(self, batch):
        digits = np.array(batch.columns["n"], np.uint64)[:, None] % np.uint64(10)
        return digits + np.uint64(1), digits


def test_own_filters_run_in_order_and_a_change_to_one_rebuilds():
    for limit in (14, 17):
        problem = problem_of(numbers(30, start=5), example_filters=[Below(limit), SameLastDigit()])
        data = problem.generate_data(shuffle=False, workers=1)
        assert column(data) == list(range(5, min(limit, 15)))
    assert data.manifest.splits["train"].skipped == {"Below": 18, "SameLastDigit": 2}
    assert dropped(data)[0] == {"split": "train", "example": 12, "value": 17, "reason": "Below", "match": None}


def test_a_vocabulary_learns_from_what_is_kept_of_all_examples():
    examples = {"train": [{"text": text} for text in ("kept", "leaked", "later")], "dev": [{"text": "leaked"}]}
    problem = problem_of(examples, features={"text": Text(Tokens())}, example_filters=[Dedupe("text")])
    data = problem.generate_data(max_cases=2, workers=1)
    entries = contents(data.data_dir)["vocab.toy.tokens"].decode().split()
    assert column(data, feature="text") == ["kept"] and "later" in entries and "leaked" not in entries


def test_the_list_is_part_of_the_build(tmp_path):
    problem = problem_of(numbers(2) * 2, example_filters=[Dedupe("n")])
    problem.generate_data(tmp_path, workers=1)
    before = contents(tmp_path)
    (tmp_path / "toy.filtered.jsonl").write_text("")
    problem.generate_data(tmp_path, workers=1)
    assert contents(tmp_path) == before
    problem_of(numbers(2)).generate_data(tmp_path, workers=1)
    assert "toy.filtered.jsonl" not in contents(tmp_path)


@pytest.mark.parametrize("workers", [None, pytest.param(2, marks=pytest.mark.full)])
def test_workers_and_memory_change_nothing(workers, tmp_path):
    problem, settings = every_filter(tmp_path)
    other = {"runner": Processes(workers)} if workers else {"workers": 1, "memory": "1MB"}
    for number, way in enumerate([{"workers": 1}, other]):
        data = problem.generate_data(tmp_path / str(number), **settings, **way)
        assert contents(data.data_dir) == contents(tmp_path / "0")
    assert len(data.manifest.splits["train"].skipped) == 6
    assert len(dropped(data)) == 1280 - sum(data.splits.values())


@pytest.mark.parametrize("finished", [12, *(pytest.param(n, marks=pytest.mark.full) for n in range(16, 70, 12))])
def test_an_interrupted_build_resumes_with_other_memory(finished, tmp_path, monkeypatch):
    problem, settings = every_filter(tmp_path)
    save, left = tasks.save_checked, iter(range(finished))

    def save_or_stop(*arguments):
        if next(left, None) is None:
            raise KeyboardInterrupt
        save(*arguments)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(tasks, "save_checked", save_or_stop)
        problem.generate_data(tmp_path / "resumed", workers=1, **settings)
    assert work_files(tmp_path / "resumed")
    problem.generate_data(tmp_path / "resumed", workers=1, memory="4MB", **settings)
    problem.generate_data(tmp_path / "whole", workers=1, **settings)
    assert contents(tmp_path / "resumed") == contents(tmp_path / "whole")


def test_a_job_array_gives_the_same_bytes(tmp_path):
    problem, settings = every_filter(tmp_path)
    for step in ({"prepare": True}, {"task_id": 1, "num_tasks": 2}, {"task_id": 0, "num_tasks": 2}, {}):
        problem.generate_data(tmp_path / "array", workers=1, **settings, **step)
    problem.generate_data(tmp_path / "whole", workers=1, **settings)
    assert contents(tmp_path / "array") == contents(tmp_path / "whole")


@pytest.mark.parametrize(
    ("filters", "settings", "message"),
    [
        ([], {"near_dedupe": "label"}, "compares text, but 'label' is a Label. Name one of: text"),
        ([], {"near_dedupe": "text", "similarity": 80}, "from 0.3 to 1"),
        ([], {"similarity": 0.5}, "needs --near-dedupe"),
        ([], {"ngram": 5}, "needs --decontaminate"),
        ([], {"dedupe_key": [3]}, "list of strings"),
        ([Dedupe], {}, "a list of Filters"),
        ([Filter()], {}, "either a method `keep` or a method `sign`"),
    ],
)
def test_a_mistake_fails_before_any_work(filters, settings, message):
    features = {"text": Text(), "label": Label(["a"])}
    problem = problem_of([], generator=lambda *_: pytest.fail("it ran"), features=features, example_filters=filters)
    with pytest.raises(UsageError, match=message):
        problem.generate_data(workers=1, **settings)


@pytest.mark.parametrize(
    ("one", "message"),
    [
        (Dedupe("txet"), "example 0 .* needs it, but the example has only text, n"),
        (NearDedupe("n"), "example 0 .* compares text, not 1"),
        (Below("3"), "The filter Below"),
        (type("Ones", (Filter,), {"keep": lambda self, batch: [1]})(), "must return 1 booleans"),
        (type("Flat", (Filter,), {"sign": lambda self, batch: ([1], [1])})(), "must return uint64 keys"),
    ],
)
def test_a_bad_value_or_result_is_explained(one, message):
    with pytest.raises(registry.Error, match=message):
        problem_of([{"text": words(3), "n": 1}], example_filters=[one]).generate_data(workers=1)
