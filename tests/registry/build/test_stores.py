"""Builds at URLs: on a real S3 server under `full`, and else in fsspec's memory file system."""

import itertools
import pickle
import re
import threading

import pytest

from shardwright import registry
from shardwright.registry import Source, Subwords, Text, Tokens, storage
from shardwright.registry._util.hashes import file_sha256
from shardwright.registry.build.builder import build
from shardwright.registry.build.job import SourceFiles
from shardwright.registry.build.settings import Settings
from shardwright.registry.storage import lease, remote
from support.buckets import stored
from support.builds import column, numbers, problem_of, shardwright

pytestmark = pytest.mark.filterwarnings("error::pytest.PytestUnhandledThreadExceptionWarning")


def edition(number, shards=2):
    """All editions have shards of the same names and sizes, so that only their content can tell a mix."""
    return problem_of(numbers(6, 10 * number), version=str(number), splits={"train": shards})


def whole_edition(folder, name="toy"):
    """The number of the edition that a reader gets, which must be that one and nothing else."""
    data = registry.load(name, folder)
    number = int(data.manifest.problem["version"])
    assert {file: file_sha256(data.locate(file)) for file in data.manifest.file_hashes()} == data.manifest.file_hashes()
    assert sorted(column(data)) == list(range(10 * number, 10 * number + 6))
    return number


def before_change(monkeypatch, number, action):
    """Call `action` before this thread's change of that number to a store. The list says whether it came to that."""
    counter, happened, thread = itertools.count(), [], threading.current_thread()

    def watched(change):
        def call(*arguments):
            if threading.current_thread() is thread and next(counter) == number:
                happened.append(True)
                action()
            return change(*arguments)

        return call

    for name in ("writing", "move", "delete", "delete_folder"):
        monkeypatch.setattr(remote, name, watched(getattr(remote, name)))
    return happened


def expire_leases(folder):
    for path in storage.filesystem(folder).find(f"{folder}/.shardwright"):
        if path.endswith(".claim"):
            storage.filesystem(folder).rm_file(path)


def test_a_store_gets_the_bytes_of_a_disk(store, tmp_path):
    registry.get("python_docs").generate_data(tmp_path, workers=1)
    data = registry.get("python_docs").generate_data(store, workers=2)
    assert stored(store) == stored(tmp_path)
    assert len(list(data.examples("dev"))) == data.splits["dev"] > 0
    assert build(registry.get("python_docs"), Settings(data_dir=store)).was_current
    assert not storage.filesystem(store).find(f"{store}/.shardwright")


def test_sources_and_vocabularies_at_urls(store):
    storage.write(f"{store}/in/a.txt", b"red blue\nblue\n")
    storage.write(f"{store}/colours.txt", b"<pad>\n<EOS>\nred\nblue\n")

    class Colours(registry.Problem):
        sources = {"text": Source(path=f"{store}/in/*.txt")}
        features = {"text": Text(Tokens(path=f"{store}/colours.txt"))}

        def generator(self, split, context):
            return ({"text": line} for line in context.files["text"].lines())

    assert sorted(column(Colours().generate_data(f"{store}/out", workers=1), feature="text")) == ["blue", "red blue"]
    storage.write(f"{store}/in/a.txt", b"red\n")
    assert column(Colours().generate_data(f"{store}/out", workers=1), feature="text") == ["red"]


def test_a_worker_keeps_a_remote_sources_hash_and_unpacks_in_its_own_folder(in_memory, tmp_path, monkeypatch):
    storage.write(f"{in_memory}/a.txt", b"red\n")
    files = SourceFiles({"text": Source(path=f"{in_memory}/a.txt")}, Settings().fetcher, "toy")
    files.fetch(files.sources)
    sent = pickle.dumps(files)
    monkeypatch.setenv("SHARDWRIGHT_TMP_DIR", str(tmp_path))
    received = pickle.loads(sent).fetched["text"]
    assert received.sha256 == files["text"].sha256
    assert received.unpacked().is_relative_to(tmp_path)


def test_builders_at_once_wait_and_reuse(store, monkeypatch):
    monkeypatch.setattr(lease, "BEAT", 0.2)
    outcomes, problem = [], edition(1)
    settings = Settings(data_dir=store, workers=1)
    threads = [threading.Thread(target=lambda: outcomes.append(build(problem, settings))) for _ in range(3)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert sorted(outcome.was_current for outcome in outcomes) == [False, True, True]
    assert whole_edition(store) == 1


@pytest.mark.full
@pytest.mark.parametrize("rival", [edition(2), edition(3), edition(3, shards=3)], ids=["same", "other", "resharded"])
def test_a_builder_that_is_paused_and_overtaken_never_leaves_a_mix(in_memory, rival):
    """At each of its steps in turn, its lease runs out and another builder does a whole build."""
    errors = []
    for step in itertools.count(1):
        edition(1).generate_data(folder := f"{in_memory}/{step}", workers=1)

        def overtake(folder=folder):
            expire_leases(folder)
            (other := threading.Thread(target=rival.generate_data, args=(folder,), kwargs={"workers": 1})).start()
            other.join()

        with pytest.MonkeyPatch.context() as patch:
            happened = before_change(patch, step, overtake)
            try:
                edition(2).generate_data(folder, workers=1)
            except registry.Error as error:
                errors.append(str(error))
        if not happened:
            break
        assert whole_edition(folder) == int(rival.version), step
        assert whole_edition(folder, "toy:1") == 1, step
        storage.delete_folder(folder)  # A listing in memory goes through every file.
    assert sum("Another process took over" in error for error in errors) > 5


class Crash(BaseException):
    pass


def crash():
    raise Crash


def test_a_crash_at_any_step_leaves_the_old_build_or_the_new(in_memory):
    seen = []
    for step in itertools.count():
        edition(1).generate_data(folder := f"{in_memory}/{step}", workers=1)
        with pytest.MonkeyPatch.context() as patch:
            before_change(patch, step, crash)
            try:
                edition(2).generate_data(folder, workers=1)
                break
            except Crash:
                expire_leases(folder)
        seen.append(whole_edition(folder))
        edition(2).generate_data(folder, workers=1)
        assert whole_edition(folder) == 2 and len(stored(folder)) == 4
        assert whole_edition(folder, "toy:1") == 1
        storage.delete_folder(folder)
    assert seen == sorted(seen) and set(seen) == {1, 2}


def test_a_commit_whose_files_are_lost_is_withdrawn(tmp_path, monkeypatch):
    edition(1).generate_data(tmp_path, workers=1)
    old = stored(tmp_path)
    second, move = str(tmp_path / "toy-train-00001-of-00002"), storage.move
    with monkeypatch.context() as patch, pytest.raises(Crash):
        patch.setattr(storage, "move", lambda source, target: crash() if target == second else move(source, target))
        edition(2).generate_data(tmp_path, workers=1)
    (waiting,) = (file for file in registry.load("toy", tmp_path).files("train") if ".shardwright" in file)
    storage.delete(waiting)
    with pytest.raises(registry.Error, match="lost toy-train-00001-of-00002 before it was published"):
        edition(2).generate_data(tmp_path, workers=1)
    left = stored(tmp_path)
    assert "toy-train-00000-of-00002" not in left
    assert left.items() < old.items()
    edition(2).generate_data(tmp_path, workers=1)
    assert whole_edition(tmp_path) == 2 and whole_edition(tmp_path, "toy:1") == 1


def words():
    lines = [{"text": f"line {n} of {n % 7} words"} for n in range(300)]
    return problem_of(lines, features={"text": Text(Subwords(100))}, splits={"train": 2})


@pytest.mark.full
@pytest.mark.parametrize("when", ["request", "reply", "body"])
def test_dropped_connections_change_nothing(bucket, s3, tmp_path, when):
    words().generate_data(tmp_path, workers=1)
    seen = set()

    def first_of_its_kind(method, path):
        kind = method, path.rpartition("/")[0].rpartition("/")[2]
        if kind not in seen and (when != "body" or method == "GET"):
            seen.add(kind)
            return when
        return None

    s3.fault = first_of_its_kind
    words().generate_data(bucket, workers=1)
    s3.fault = None
    assert stored(bucket) == stored(tmp_path) and len(s3.dropped) >= 3


@pytest.mark.full
def test_an_outage_in_mid_publishing(bucket, s3, monkeypatch):
    monkeypatch.setattr("s3fs.S3FileSystem.retries", 1)
    monkeypatch.setenv("AWS_MAX_ATTEMPTS", "1")
    type(storage.filesystem(bucket)).clear_instance_cache()
    edition(1).generate_data(bucket, workers=1)
    # First while the old version is being kept, which is before the commit; then while the new shards are moved.
    for shard, readable in ((r"\.builds/.*00001-of-00002", 1), (r"^/[^/]+/toy-train-00001-of-00002", 2)):
        s3.fault = lambda method, path, shard=shard: "request" if method == "PUT" and re.search(shard, path) else None
        with pytest.raises(registry.Error, match=f"Cannot move {bucket}/.*it will resume"):
            edition(2).generate_data(bucket, workers=1)
        s3.fault = None
        assert whole_edition(bucket) == readable
    assert build(edition(2), Settings(data_dir=bucket)).was_current
    assert whole_edition(bucket) == 2 and not storage.filesystem(bucket).find(f"{bucket}/.shardwright")


@pytest.mark.full
def test_a_store_out_of_reach_gives_no_traceback(bucket, s3):
    s3.fault = lambda method, path: "request"
    settings = {"AWS_MAX_ATTEMPTS": "1"}
    error = shardwright("build", "python_docs", "--data-dir", bucket, code=1, env=settings).stderr
    assert error.startswith(f"Error: Cannot build python_docs in {bucket}") and "Traceback" not in error


@pytest.mark.full
def test_the_commands_and_tensorflow_on_a_bucket(bucket):
    table = "text,label\n" + "".join(f"review number {n},{'good' if n % 2 else 'bad'}\n" for n in range(40))
    storage.write(f"{bucket}/in/reviews.csv", table.encode())
    where = "--data-dir", f"{bucket}/out"
    shardwright("convert", f"{bucket}/in/*.csv", "--name", "reviews", "--shards", 2, *where)
    assert "40 examples" in shardwright("info", "reviews", *where).stdout
    assert "review number" in shardwright("show", "reviews", *where).stdout
    shardwright("verify", "reviews", *where)
    data = registry.load("reviews", f"{bucket}/out")
    assert sum(len(batch["label"]) for batch in data.as_tf_dataset("train", batch_size=16)) == 40
    storage.write(shard := data.files("train")[1], storage.read(shard)[:-3])
    damaged = shardwright("verify", "reviews", *where, code=1)
    assert storage.basename(shard) in damaged.stdout + damaged.stderr
