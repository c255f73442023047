"""Real processes are killed, starved and raced, and the same command then gives an undisturbed build's bytes."""

import os
import random
import shutil
import signal
import subprocess
import sys
import time
from collections import Counter
from pathlib import Path

import psutil
import pytest

import support
from shardwright import registry
from shardwright.registry._util.hashes import file_sha256
from support.builds import COMMAND, contents, numbers, problem_of, shardwright, work_files

pytestmark = pytest.mark.full

resource = pytest.importorskip("resource", reason="these use POSIX signals and limits")

PROBLEM = str(Path(support.__file__).with_name("troubled.py"))
BUILD = ["build", "troubled", "--import", PROBLEM, "--data-dir", "data"]


@pytest.fixture(scope="module")
def references(tmp_path_factory):
    """An earlier build with other shards, and what an undisturbed build over it gives."""
    folder = tmp_path_factory.mktemp("references")
    shardwright(*BUILD, "--shards", "2", "--workers", "1", cwd=folder)
    shutil.copytree(folder / "data", folder / "old")
    shardwright(*BUILD, "--workers", "1", cwd=folder)
    return folder / "old", contents(folder / "data")


@pytest.fixture
def wanted(references, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return references[1]


def wait_for(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.005)


def runs():
    return Counter(Path("runs.txt").read_text().split())


def have_ended(processes):
    def is_alive(process):
        try:
            return process.status() != psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return False

    return not any(map(is_alive, processes))


def finish(wanted):
    shardwright(*BUILD, "--workers", "1")
    assert contents("data") == wanted
    assert not work_files("data")


def kill_at(point, over_old, references):
    """Whether the build made that many changes, and so was killed."""
    old, new = contents(references[0]), references[1]
    shutil.rmtree("data", ignore_errors=True)
    shutil.copytree(references[0], "data") if over_old else os.mkdir("data")
    Path("runs.txt").write_text("")
    killed = subprocess.call([*COMMAND, *BUILD, "--workers", "1"], env=os.environ | {"DIE_AT_CHANGE": str(point)})
    assert killed in (0, -signal.SIGKILL)
    left = contents("data")
    for name, content in left.items():
        assert content in (old.get(name), new.get(name)), f"{name} is partial at change {point}"
    if left:
        data = registry.load("troubled", "data")
        assert all(file_sha256(data.locate(shard.file)) == shard.sha256 for shard in data.manifest.shards)
        assert len([data.decode(example) for example in data.examples()]) == 400
    finish(new)
    assert runs().total() <= len(runs()) + 1, f"finished parts ran again after change {point}"
    return bool(killed)


# A build makes more changes than these. Over an old one it keeps the vocabulary, and so makes fewer.
CHANGES = {False: 75, True: 45}


@pytest.mark.parametrize("over_old", [False, True])
@pytest.mark.parametrize("seed", range(3))
def test_killed_at_a_seeded_change(wanted, references, seed, over_old):
    assert kill_at(random.Random(seed).randrange(CHANGES[over_old]), over_old, references)


@pytest.mark.full
@pytest.mark.parametrize("over_old", [False, True])
def test_killed_at_every_change(wanted, references, over_old):
    point = 0
    while kill_at(point, over_old, references):
        point += 1
    assert point > CHANGES[over_old]


@pytest.mark.parametrize("seed", [0, *(pytest.param(seed, marks=pytest.mark.full) for seed in range(1, 12))])
def test_killed_while_workers_run(wanted, seed):
    results = random.Random(seed).randrange(1, 14)
    with subprocess.Popen([*COMMAND, *BUILD, "--workers", "2"]) as process:
        wait_for(lambda: len(list(Path("data").glob(".*/*/*/results/*"))) >= results or process.poll() is not None)
        workers = psutil.Process(process.pid).children(recursive=True) if process.returncode is None else []
        process.kill()
    finish(wanted)
    wait_for(lambda: have_ended(workers))


@pytest.mark.parametrize(
    ("fault", "workers", "message"),
    [("raise", 1, "RuntimeError: as asked"), ("raise", 2, "RuntimeError: as asked"), ("die", 2, "A worker died")],
)
def test_a_failed_part_is_all_that_is_lost(wanted, fault, workers, message):
    Path(fault).touch()
    failed = shardwright(*BUILD, "--workers", workers, code=1)
    assert message in failed.stderr and "loky" not in failed.stderr
    assert not contents("data")
    Path(fault).unlink()
    finish(wanted)
    assert runs()["train3"] == 2
    assert sum(runs()[f"train{part}"] == 1 for part in range(3)) >= 4 - workers  # Another may have been under way.


def test_ctrl_c_stops_a_stuck_worker(wanted):
    Path("hang").touch()
    command = [*COMMAND, *BUILD, "--workers", "2"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, start_new_session=True) as process:
        wait_for(Path("hanging").exists)
        workers = psutil.Process(process.pid).children(recursive=True)
        os.killpg(process.pid, signal.SIGINT)  # A terminal signals the whole group.
        assert process.communicate(timeout=120)[1].strip() == "Interrupted."
    assert process.returncode == 130
    assert workers
    wait_for(lambda: have_ended(workers))
    Path("hang").unlink()
    finish(wanted)


def test_a_disk_that_takes_no_more(wanted, references):
    shutil.copytree(references[0], "data")
    limit = 3000, 3000  # No file may grow past this, which fails as a full disk does.
    failed = shardwright(
        *BUILD, "--workers", 1, code=1, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, limit)
    )
    assert "Free some space" in failed.stderr and "Traceback" not in failed.stderr
    assert contents("data") == contents(references[0])
    finish(wanted)


def test_a_damaged_work_file_is_never_used(wanted):
    Path("raise").touch()
    shardwright(*BUILD, "--workers", 1, code=1)
    Path("raise").unlink()
    spooled = next(Path("data").glob(".*/*/*/spool/*"))
    spooled.write_bytes(spooled.read_bytes().replace(b"w1", b"w2"))
    assert "is damaged" in shardwright(*BUILD, "--workers", 1, code=1).stderr
    finish(wanted)


def test_four_processes_make_one_build(wanted):
    Path("hang").touch()
    logs = [Path(f"{number}.log") for number in range(4)]
    processes = []
    for log in logs:
        with log.open("w") as errors:
            processes.append(subprocess.Popen([*COMMAND, *BUILD, "--workers", "1"], stderr=errors))
    wait_for(lambda: sum("Waiting for another process" in log.read_text() for log in logs) == 3)
    Path("hang").unlink()
    assert [process.wait() for process in processes] == [0] * 4
    assert contents("data") == wanted
    assert set(runs().values()) == {1}


def test_a_thousand_shards_are_built_and_read_with_64_open_files(wanted):
    def limit():
        resource.setrlimit(resource.RLIMIT_NOFILE, (64, 64))

    shardwright(*BUILD, "--shards", 1000, "--workers", 2, "--no-shuffle", preexec_fn=limit)
    reading = "from shardwright import registry; print(len(list(registry.load('troubled', 'data').examples())))"
    assert subprocess.check_output([sys.executable, "-c", reading], preexec_fn=limit).strip() == b"400"
    assert len(list(Path("data").glob("troubled-train-*-of-01000"))) == 1000


def test_files_follow_the_umask(tmp_path):
    before = os.umask(0o027)
    try:
        problem_of(numbers(3)).generate_data(tmp_path)
    finally:
        os.umask(before)
    assert {(tmp_path / name).stat().st_mode & 0o777 for name in contents(tmp_path)} == {0o640}
