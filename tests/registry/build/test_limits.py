import os
import shutil
import subprocess
import sys

import pytest

from shardwright import registry
from shardwright.registry.build.batching import batch_examples
from shardwright.registry.build.settings import Settings
from support.builds import numbers, problem_of


@pytest.mark.skipif(not hasattr(os, "sched_setaffinity"), reason="the platform has no CPU affinity")
def test_workers_default_to_the_cores_that_the_process_may_use():
    code = (
        "import os; os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])\n"
        "from shardwright.registry.build.settings import Settings; print(Settings().worker_count())"
    )
    assert subprocess.check_output([sys.executable, "-c", code]).strip() == b"1"


def test_a_small_budget_means_fewer_workers():
    assert Settings(memory="256MB").worker_count() == 1


@pytest.mark.parametrize("features", [{}, {"blob": registry.Tensor("bytes")}])
def test_a_value_past_two_gigabytes_is_refused_before_it_is_copied(features):
    class Huge(registry.Problem):
        def generator(self, split, context):
            yield {"blob": bytes(2**31)}  # Its pages are never touched.

    Huge.features = features
    with pytest.raises(registry.DataError, match=r"train split of huge.*'blob'.*limit of 2 GB"):
        Huge().generate_data()


def test_a_warning_comes_before_the_work_where_the_disk_is_too_small(tmp_path, monkeypatch, caplog):
    (tmp_path / "source").write_bytes(bytes(4096))
    usage = shutil.disk_usage(tmp_path)._replace(free=1024)
    monkeypatch.setattr(shutil, "disk_usage", lambda folder: usage)
    problem = problem_of([*numbers(1), "stop here"], sources={"source": registry.Source(path=tmp_path / "source")})
    with pytest.raises(registry.DataError):
        problem.generate_data()
    assert "needs about 8.0 KB" in caplog.text and "1.0 KB free" in caplog.text


def test_wide_examples_come_in_as_few_batches_as_narrow_ones():
    def count_batches(columns):
        return sum(1 for _ in batch_examples([{f"c{n}": 1 for n in range(columns)}] * 800))

    assert count_batches(2000) == count_batches(200) == 2
