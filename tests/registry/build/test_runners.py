"""What any runner for a cluster gets from the core, shown with one that only has threads."""

import os
import pickle
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from shardwright import registry
from shardwright.registry.build.execution import remote, tasks
from shardwright.registry.build.execution.local import LocalRunner
from shardwright.registry.build.settings import Settings
from support.builds import column, contents, numbers, problem_of


class Threads(registry.Runner):
    workers = 1

    def map(self, function, tasks):
        with ThreadPoolExecutor(2) as pool:
            yield from pool.map(function, pickle.loads(pickle.dumps([*tasks, tasks[0]])))


def test_tasks_in_threads_do_not_share_random_numbers(tmp_path):
    def generator(self, split, context):
        import random
        import time

        for _ in range(50):
            time.sleep(0.005)
            yield {"n": random.randrange(10**9)}

    problem = problem_of([], generator=generator, parts=lambda *_: range(2), features={"n": registry.Tensor("int64")})
    problem.generate_data(tmp_path / "threads", runner=Threads())
    problem.generate_data(tmp_path / "here", workers=1)
    assert contents(tmp_path / "threads") == contents(tmp_path / "here")


def test_a_child_serves_one_stage_and_its_death_is_reported():
    remote.call_in_child("first", exec, "import os; os.environ['SEEN'] = 'yes'")
    remote.call_in_child("first", exec, "import os; assert os.environ['SEEN']")
    with pytest.raises(RuntimeError, match="KeyError: 'SEEN'"):
        remote.call_in_child("second", exec, "import os; os.environ['SEEN']")
    with pytest.raises(registry.Error, match=r"lost a task's process twice"):
        remote.call_in_child("second", os._exit, 9)


@pytest.mark.parametrize(
    ("difference", "message"),
    [
        ({"python": "2.7"}, r"runs Python 3\.\d+, not 2\.7"),
        ({"packages": {"shardwright": "0.0.1"}}, r"of shardwright, not 0\.0\.1"),
        ({"packages": {"my-poems": "1.2"}}, "lacks the plugin my-poems"),
        ({"modules": {"support.builds": "0" * 64}}, "another version of the module support.builds"),
    ],
)
def test_a_worker_that_differs_is_refused(difference, message):
    expected = remote.describe_environment([]) | {"folders": []}
    with remote.require_environment(expected):
        assert "shardwright" in expected["packages"] and "support.builds" in expected["modules"]
    with pytest.raises(registry.Error, match=message), remote.require_environment(expected | difference):
        pass


def test_workers_whose_writes_do_not_arrive():
    class Elsewhere(Threads):
        def map(self, function, tasks):
            return iter(tasks)

    with pytest.raises(registry.Error, match=r"does not show here\. All workers must read and write data_dir"):
        problem_of(numbers(1)).generate_data(runner=Elsewhere())


def test_a_problem_that_cannot_be_sent():
    with pytest.raises(registry.Error, match="cannot be sent to workers"):
        problem_of(numbers(1), lock=threading.Lock()).generate_data(runner=Threads())


def test_a_task_that_outlives_its_build_leaves_no_result(tmp_path):
    class Interrupted(registry.Runner):
        is_local, workers = True, 1

        def map(self, function, due):
            self.task = due[0]
            tasks._load_function(self.task.function)  # It has begun.
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        problem_of(numbers(3)).generate_data(tmp_path, runner=(runner := Interrupted()))
    with pytest.raises(registry.Error, match="was stopped"):
        tasks.run_task(runner.task)
    assert not os.path.exists(runner.task.result)
    assert sorted(column(problem_of(numbers(3)).generate_data(tmp_path, workers=1))) == [0, 1, 2]


@pytest.mark.parametrize(
    ("settings", "message"), [({"runner": "dusk"}, "Did you mean dask"), ({"scheduler": "a:1"}, "--runner dask")]
)
def test_wrong_calls(settings, message):
    with pytest.raises(registry.UsageError, match=message):
        problem_of(numbers(1)).generate_data(**settings)


def test_warm_workers_serve_large_stages_with_the_environment_of_then(monkeypatch):
    with closing(LocalRunner(Settings(workers=2))) as runner:
        runner.warm_up()
        assert not runner.is_worth_using(1, 1)
        monkeypatch.setenv("SET_BY_DESCRIBE", "yes")
        assert list(runner.map(os.getenv, ["SET_BY_DESCRIBE"])) == ["yes"]
