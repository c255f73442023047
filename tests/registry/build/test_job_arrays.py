import threading

import pytest

from shardwright import registry
from shardwright.registry import Subwords, Text
from shardwright.registry.build.execution.job_array import array_progress
from shardwright.registry.build.execution.spool import Spool
from shardwright.registry.dataset.layout import Layout
from support.buckets import stored
from support.builds import contents, shardwright, work_files
from support.spread import calls, write_dice

ran = []


@pytest.fixture(autouse=True)
def nothing_ran():
    ran.clear()


class Counting(registry.Problem):
    splits = {"train": 3, "dev": 1}
    features = {"text": Text(Subwords(80))}

    def parts(self, split, context):
        return range(6 if split == "train" else 1)

    def generator(self, split, context):
        ran.append((split, context.part))
        return ({"text": f"{split} {context.part} {n % 9}"} for n in range(10 + context.part))


class Inferred(Counting):
    features = {}


class Sampled(Counting):
    features = {"text": Text(Subwords(80, max_samples=15))}


class OwnText(Counting):
    def vocab_text(self, context):
        return ["train dev 0 1 2 3 4 5 6 7 8 9"]


@pytest.fixture(autouse=True)
def code_is_not_tracked(monkeypatch):
    """`ran` would count as part of the generators' code."""
    monkeypatch.setattr("shardwright.registry.build.fingerprint._recall_hash", lambda digests: "same")


def run_tasks(problem, folder, numbers, total=3, **settings):
    for number in numbers:
        assert problem.generate_data(folder, task_id=number, num_tasks=total, workers=1, **settings) is None


@pytest.mark.parametrize("cls", [Counting, Inferred, Sampled, OwnText])
@pytest.mark.parametrize(
    "settings", [{}, {"max_cases": 25}, {"force": True}, {"dedupe": True, "holdout": {"test": 0.3}}], ids=str
)
def test_an_array_gives_the_bytes_of_a_plain_build(tmp_path, cls, settings):
    cls().generate_data(tmp_path / "plain", workers=1, **settings)
    assert cls().generate_data(tmp_path / "array", prepare=True, workers=1, **settings) is None
    ran.clear()
    run_tasks(cls(), tmp_path / "array", [2, 0, 2, 1], **settings)
    cls().generate_data(tmp_path / "array", workers=1, **settings)
    assert len(ran) == len(set(ran)) == 7
    assert contents(tmp_path / "array") == contents(tmp_path / "plain")
    assert {file.name for file in work_files(tmp_path / "array")} <= {"learnt.json"}


def test_on_a_store_and_with_more_tasks_than_parts(store, tmp_path):
    Sampled().generate_data(tmp_path, workers=1)
    Sampled().generate_data(store, prepare=True, workers=1)
    run_tasks(Sampled(), store, range(8), total=8)
    ran.clear()
    Sampled().generate_data(store, workers=1)
    assert stored(store) == stored(tmp_path) and not ran


def test_the_last_step_does_what_is_missing(tmp_path):
    Counting().generate_data(tmp_path, prepare=True, workers=1)
    layout = Layout(str(tmp_path), "counting")
    assert str(array_progress(layout)) == "0 of 7 parts are finished"
    run_tasks(Counting(), tmp_path, [0])
    assert str(array_progress(layout)) == "3 of 7 parts are finished; missing task ids: 1, 2"
    Counting().generate_data(tmp_path, prepare=True, workers=1)  # Again, which loses nothing.
    ran.clear()
    Counting().generate_data(tmp_path, workers=1)
    assert ran == [("train", 1), ("train", 2), ("train", 4), ("train", 5)] and array_progress(layout) is None
    assert Counting().generate_data(tmp_path, task_id=1, num_tasks=3).splits == {"train": 75, "dev": 10}  # A late task.


def test_preparing_again_spares_a_task_that_is_running(tmp_path, monkeypatch):
    Counting().generate_data(tmp_path, prepare=True, workers=1)
    put = Spool.put

    def put_and_prepare(self, value):
        file = put(self, value)
        other = threading.Thread(target=Counting().generate_data, args=[tmp_path], kwargs={"prepare": True})
        other.start()
        other.join()
        return file

    with monkeypatch.context() as patch:
        patch.setattr(Spool, "put", put_and_prepare)
        run_tasks(Counting(), tmp_path, [1])
    assert Counting().generate_data(tmp_path, workers=1).splits == {"train": 75, "dev": 10}


def test_steps_that_do_not_fit_together(tmp_path):
    with pytest.raises(registry.Error, match="First run `shardwright build counting --prepare`"):
        run_tasks(Counting(), tmp_path, [0])
    Counting().generate_data(tmp_path, prepare=True, workers=1)
    with pytest.raises(registry.Error, match="differ from those that counting had under --prepare"):
        run_tasks(Counting(), tmp_path, [0], seed=1)
    with pytest.raises(registry.Error, match="prepared with other flags"):
        Counting().generate_data(tmp_path, seed=1)
    with pytest.raises(registry.UsageError, match="from 0 to N - 1"):
        run_tasks(Counting(), tmp_path, [3])
    with pytest.raises(registry.UsageError, match="cannot be a job array"):
        type("InOrder", (Counting,), {"in_order": True})().generate_data(tmp_path, prepare=True)
    assert not ran


def test_on_the_command_line(tmp_path):
    flags = ["dice", "--import", write_dice(tmp_path)]
    assert "with 6 parts" in shardwright("build", *flags, "--workers", 1, "--prepare").stderr
    shardwright("build", *flags, "--workers", 1, "--task-id", 1, "--num-tasks", 4)
    assert [call[:2] for call in calls(tmp_path)] == [["train", "1"], ["dev", "0"]]
    assert "missing task ids: 0, 2, 3" in shardwright("info", *flags).stdout
    assert "dice is built" in shardwright("build", *flags, "--workers", 1).stdout
