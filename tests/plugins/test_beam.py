"""The Beam runner, on Beam's FnApiRunner, which downloads nothing."""

import random

import pytest

from shardwright import registry
from shardwright.plugins import beam
from shardwright.registry.build.execution import tasks
from shardwright.registry.build.settings import Settings
from support.builds import column, numbers, problem_of, shardwright
from support.spread import write_dice

pytestmark = pytest.mark.full


def test_options_are_passed_on():
    options = beam.BeamRunner(Settings(workers=3, runner_args=["--job_name=poems"]))._options().get_all_options()
    wanted = {"runner": "FnApiRunner", "direct_running_mode": "multi_threading", "direct_num_workers": 3}
    assert options.items() >= (wanted | {"job_name": "poems"}).items()


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"runner_args": ["--runner=NoSuchEngine"]}, "Beam rejected the pipeline options: .*NoSuchEngine"),
        ({"runner_args": ["--direct_num_workers=many"]}, "Beam rejected the pipeline options: .*invalid int value"),
        ({"scheduler": "tcp://127.0.0.1:1"}, "use --runner-arg"),
    ],
)
def test_invalid_options(settings, message):
    with pytest.raises(registry.UsageError, match=message):
        registry.get("python_docs").generate_data(runner="beam", **settings)


def test_progress_counts_every_task(monkeypatch):
    from contextlib import contextmanager

    bars = {}

    @contextmanager
    def progress(title, total, unit):
        yield bars.setdefault(title, []).append

    monkeypatch.setattr(tasks, "progress", progress)
    data = problem_of(numbers(9), splits={"train": 3}).generate_data(runner="beam", workers=1)
    assert sorted(column(data)) == list(range(9))
    assert sum(bars["toy: writing shards"]) == 3


def test_a_generators_error_shows_its_frames(tmp_path):
    file = write_dice(tmp_path, 'yield {"text": 1 / 0}')
    error = shardwright("build", "dice", "--import", file, "--runner", "beam", "--workers", 1, code=1).stderr
    assert error.splitlines()[-1] == "ZeroDivisionError: division by zero"
    assert 'dice.py", line' in error and "apache_beam" not in error


@pytest.mark.parametrize("mode", ["multi_threading", "multi_processing"])
def test_a_folder_that_workers_do_not_share(mode):
    settings = {"runner": "beam", "runner_args": [f"--direct_running_mode={mode}"], "workers": 1}
    with pytest.raises(registry.Error, match=r"^A worker on .* does not share the build's folder"):
        registry.get("imdb").generate_data("memory://private", offline=True, **settings)


def test_large_parts_stay_out_of_the_jobs_graph(monkeypatch):
    import apache_beam

    class Large(registry.Problem):
        splits = {"train": 1}

        def parts(self, split, context):
            return [[number, random.Random(number).randbytes(200_000).hex()] for number in range(5)]

        def generator(self, split, context):
            yield {"n": context.part[0], "size": len(context.part[1])}

    sizes, run = [], apache_beam.Pipeline.run

    def measure_and_run(pipeline, *arguments):
        sizes.append(pipeline.to_runner_api().ByteSize())
        return run(pipeline, *arguments)

    monkeypatch.setattr(apache_beam.Pipeline, "run", measure_and_run)
    data = Large().generate_data(runner="beam", workers=1)
    assert sorted((example["n"], example["size"]) for example in data.examples()) == [(n, 400_000) for n in range(5)]
    assert 0 < max(sizes) < 100_000
