import os
import socket
import subprocess
import sys

import psutil
import pytest

from shardwright import registry
from support.builds import COMMAND, column, contents, numbers, problem_of, shardwright, work_files
from support.clusters import Cluster, wait_for
from support.filtering import every_filter
from support.spread import calls, write_dice
from support.workshop import Workshop, problem_code

pytestmark = pytest.mark.full


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with Cluster(tmp_path_factory.mktemp("cluster")) as cluster:
        cluster.add_workers("a", "b", threads=2)
        yield cluster


def dice(file, folder, cluster=None):
    runner = ["--runner", "dask", "--scheduler", cluster.address] if cluster else ["--workers", "1"]
    return ["build", "dice", "--import", str(file), "--data-dir", str(folder), *runner]


def test_threads_and_edits_change_nothing(cluster, tmp_path):
    """The workers outlive the first version of the file."""
    for number, example in enumerate(['yield {"text": "the first version"}', None]):
        file = write_dice(tmp_path, example)
        shardwright(*dice(file, tmp_path / f"dask{number}", cluster))
        assert {worker for *_, worker in calls(tmp_path)} == {"a", "b"}
        shardwright(*dice(file, tmp_path / f"local{number}"))
        calls(tmp_path)
        assert contents(tmp_path / f"dask{number}") == contents(tmp_path / f"local{number}")
        assert not work_files(tmp_path / f"dask{number}")


def test_a_client_and_a_class_with_no_file(cluster, tmp_path, monkeypatch):
    """No record passes through the client: it never opens a file of the spool."""
    from shardwright.registry import storage

    read, seen = storage.read, []
    monkeypatch.setattr(storage, "read", lambda location, *span: seen.append(location) or read(location, *span))
    data = problem_of(numbers(50), splits={"train": 2}).generate_data(tmp_path, runner="dask", scheduler=cluster.client)
    assert any("results" in location for location in seen) and not any("spool" in location for location in seen)
    assert sorted(column(data)) == list(range(50))
    assert cluster.client.status == "running"


def test_a_derived_dataset_has_the_same_bytes(cluster, tmp_path):
    parent = problem_of([{"n": n, "text": "word " * 200} for n in range(900)]).generate_data(tmp_path / "parent")
    problem = parent.derive(lambda example: example if example["n"] % 2 else None)
    data = problem.generate_data(tmp_path / "dask", runner="dask", scheduler=cluster.client)
    problem.generate_data(tmp_path / "local", workers=1)
    assert sorted(column(data)) == list(range(1, 900, 2))
    assert contents(tmp_path / "dask") == contents(tmp_path / "local")


def test_filters_give_the_same_bytes(cluster, tmp_path):
    problem, settings = every_filter(tmp_path)
    problem.generate_data(tmp_path / "dask", runner="dask", scheduler=cluster.client, **settings)
    problem.generate_data(tmp_path / "local", workers=1, **settings)
    assert contents(tmp_path / "dask") == contents(tmp_path / "local")


def test_a_generators_error_shows_its_frames(cluster, tmp_path):
    file = write_dice(tmp_path, 'yield {"text": 1 / 0}')
    error = shardwright(*dice(file, tmp_path / "data", cluster), code=1).stderr
    assert 'dice.py", line' in error and "ZeroDivisionError" in error and "distributed" not in error


def test_a_killed_worker_loses_no_data(tmp_path):
    stall = 'time.sleep(600 * (os.environ.get("WORKER_NAME") == "doomed")); yield {"text": str(random.random())}'
    file = write_dice(tmp_path, stall)
    with Cluster(tmp_path) as cluster:
        cluster.add_workers("doomed", "survivor")
        with subprocess.Popen([*COMMAND, *dice(file, tmp_path / "dask", cluster)]) as build:
            try:
                wait_for(lambda: (tmp_path / "calls").exists() and "doomed" in (tmp_path / "calls").read_text())
                children = psutil.Process(cluster.processes["doomed"].pid).children()
                cluster.kill("doomed")
                assert build.wait(300) == 0
            finally:
                build.kill()
    assert children and all(not child.is_running() or child.status() == psutil.STATUS_ZOMBIE for child in children)
    shardwright(*dice(file, tmp_path / "local"))
    assert contents(tmp_path / "dask") == contents(tmp_path / "local")


def test_a_scheduler_that_disconnects(tmp_path):
    file = write_dice(tmp_path, "yield time.sleep(600)")
    with Cluster(tmp_path) as cluster:
        cluster.add_workers("a")
        command = [*COMMAND, *dice(file, tmp_path / "dask", cluster)]
        patience = os.environ | {"DASK_DISTRIBUTED__COMM__TIMEOUTS__CONNECT": "5s"}
        with subprocess.Popen(command, env=patience, stderr=subprocess.PIPE, text=True) as build:
            try:
                wait_for((tmp_path / "calls").exists)
                cluster.client.close()
                cluster.kill("scheduler")
                error = build.communicate(timeout=120)[1]
            finally:
                build.kill()
    assert build.returncode == 1 and "Error: The Dask scheduler disconnected" in error


def test_a_scheduler_that_cannot_be_reached(tmp_path):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{closed.getsockname()[1]}"
        patience = {"DASK_DISTRIBUTED__COMM__TIMEOUTS__CONNECT": "1s"}
        done = shardwright("build", "imdb", "--offline", "--runner=dask", "--scheduler", address, code=1, env=patience)
    assert done.stderr.startswith(f"Error: Cannot reach a Dask scheduler at {address}")


def test_no_scheduler_is_a_usage_error(monkeypatch):
    monkeypatch.delenv("DASK_SCHEDULER_ADDRESS", raising=False)
    with pytest.raises(registry.UsageError, match="needs --scheduler ADDRESS"):
        registry.get("python_docs").generate_data(runner="dask")


def test_a_folder_that_workers_do_not_share(cluster):
    """The error must come before any download: this problem's source is missing too."""
    with pytest.raises(registry.Error, match="does not share the build's folder"):
        registry.get("imdb").generate_data("memory://private", offline=True, runner="dask", scheduler=cluster.client)


def test_workers_without_the_plugin_or_with_another_version(cluster, tmp_path):
    shop = Workshop(tmp_path)
    shop.add_plugin("my-poems", problem_code("Poems"))
    build = ["build", "poems", "--runner", "dask", "--scheduler"]
    assert "lacks the plugin my-poems. Install my-poems==1.2" in shop.run(*build, cluster.address, code=1).stderr
    (tmp_path / "old").mkdir()
    old = Workshop(tmp_path / "old")
    old.add_plugin("my-poems", problem_code("Poems", value=2))
    metadata = old.site / "my_poems-1.2.dist-info" / "METADATA"
    with Cluster(tmp_path) as other:
        other.add_workers("old-worker", environment={"PYTHONPATH": str(old.site)})
        assert "not the version of the module my_poems" in shop.run(*build, other.address, code=1).stderr
        metadata.write_text(metadata.read_text().replace("1.2", "1.1"))
        assert "has version 1.1 of my-poems, not 1.2" in shop.run(*build, other.address, code=1).stderr
        old.add_plugin("my-poems", problem_code("Poems"))
        shop.run(*build, other.address)
    assert column(registry.load("poems"), feature="x") == [1]


def test_a_cluster_without_shardwright(tmp_path):
    (site := tmp_path / "site").mkdir()
    (site / "sitecustomize.py").write_text("import sys\nsys.modules['shardwright'] = None\n")
    with Cluster(tmp_path, {"PYTHONPATH": str(site)}) as cluster:
        cluster.add_workers("bare")
        with pytest.raises(registry.Error, match="A Dask worker lacks Shardwright"):
            registry.get("python_docs").generate_data(runner="dask", scheduler=cluster.client)


def test_a_script_with_a_module_beside_it(cluster, tmp_path):
    (tmp_path / "helper.py").write_text("def value():\n    return 7\n")
    (tmp_path / "script.py").write_text(
        "import helper\n"
        + problem_code("Seven", "helper.value()")
        + f"Seven().generate_data('data', runner='dask', scheduler={cluster.address!r})\n"
    )
    subprocess.run([sys.executable, "script.py"], cwd=tmp_path, check=True)
    assert column(registry.load("seven", tmp_path / "data"), feature="x") == [7]


def test_convert_with_a_relative_path(cluster, tmp_path):
    (tmp_path / "rows.jsonl").write_text("".join(f'{{"n": {n}, "word": "w{n}"}}\n' for n in range(30)))
    convert = ["convert", "rows.jsonl", "--name", "rows", "--shards", 2, "--data-dir"]
    shardwright(*convert, "dask", "--runner", "dask", "--scheduler", cluster.address, cwd=tmp_path)
    shardwright(*convert, "local", cwd=tmp_path)
    assert contents(tmp_path / "dask") == contents(tmp_path / "local")
