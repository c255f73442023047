import io
import threading
import zipfile
from types import SimpleNamespace

import pytest

from shardwright import registry
from shardwright.registry import storage
from shardwright.registry.storage import lease
from support.buckets import stored
from support.clusters import wait_for


@pytest.fixture
def with_renames(tmp_path):
    """A URL whose file system has real folders and renames, as SFTP has."""
    return f"local://{tmp_path.as_posix()}"


@pytest.fixture(params=["tmp_path", "in_memory", "with_renames", pytest.param("bucket", marks=pytest.mark.full)])
def folder(request):
    return storage.join(str(request.getfixturevalue(request.param)), "a [b] é")


def test_reads_whole_files_and_ranges(folder):
    storage.write(file := storage.join(folder, "digits"), b"0123456789")
    spans = [(0, None), (3, None), (2, 5), (4, 4), (8, 99), (10, None), (20, 30)]
    assert [storage.read(file, *span) for span in spans] == [b"0123456789", b"3456789", b"234", b"", b"89", b"", b""]
    with storage.open_read(file) as reader:
        assert (reader.read(2), reader.seek(-3, io.SEEK_END), reader.read()) == (b"01", 7, b"789")
    storage.write(file, b"")
    assert (storage.read(file), storage.read(file, 0, 12), storage.size(file)) == (b"", b"", 0)


def test_an_open_file_serves_zipfile(folder):
    with storage.writing(file := storage.join(folder, "a.zip")) as output, zipfile.ZipFile(output, "w") as archive:
        archive.writestr("a.txt", "text")
    with storage.open_read(file) as reader:
        assert zipfile.ZipFile(reader).read("a.txt") == b"text"


def test_what_is_missing(folder):
    file = storage.join(folder, "absent")
    for action in (storage.read, storage.size, storage.open_read):
        with pytest.raises(FileNotFoundError, match="absent"):
            action(file)
    storage.delete(file)
    storage.delete_folder(folder)
    assert not storage.exists(file) and storage.listing(folder) == {}


def test_a_write_that_is_cut_short_keeps_the_old_file(folder):
    storage.write(file := storage.join(folder, "file"), b"old")
    with pytest.raises(KeyboardInterrupt), storage.writing(file) as output:
        output.write(b"half")
        raise KeyboardInterrupt
    assert stored(folder) == {"file": b"old"}


def test_listing_moving_and_deleting(folder):
    storage.write(storage.join(folder, "sub", "new"), b"new")
    storage.write(storage.join(folder, "file"), b"older")
    storage.write(neighbour := storage.join(folder.replace("[b]", "b"), "file"), b"kept")
    assert storage.listing(folder) == {"file": 5, "sub": None}
    storage.move(storage.join(folder, "sub", "new"), storage.join(folder, "file"))
    assert stored(folder) == {"file": b"new"} and stored(storage.join(folder, "sub")) == {}
    storage.delete_folder(folder)
    assert stored(folder) == {} and storage.read(neighbour) == b"kept"


def test_a_lock_admits_one_at_a_time(folder, monkeypatch):
    monkeypatch.setattr(lease, "BEAT", 0.2)
    storage.write(counter := storage.join(folder, "counter"), b"")
    together = threading.Barrier(4)

    def add_one():
        together.wait()
        with storage.locked(storage.join(folder, "lock"), "counting"):
            storage.write(counter, storage.read(counter) + b"x")

    threads = [threading.Thread(target=add_one) for _ in range(4)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert storage.read(counter) == b"xxxx"
    assert stored(folder).keys() <= {"counter", "lock"}


def test_the_lease_of_a_dead_holder_expires(store, monkeypatch):
    monkeypatch.setattr(lease, "BEAT", 0.05)
    monkeypatch.setattr(lease, "EXPIRY", 0.1)
    storage.write(f"{store}/lock.dead.claim", b"")
    storage.write(f"{store}/lock.dead.heartbeat", b"last")
    with storage.locked(f"{store}/lock", "building"):
        assert not storage.has_lost_lock(f"{store}/lock")
    assert stored(store) == {}


def test_a_heartbeat_keeps_a_lease(in_memory, monkeypatch):
    """Time passes for the waiter only when the holder has beaten, so a slow machine changes nothing."""
    beats, write = [], lease._write

    def counted(url):
        write(url)
        beats.append(url)

    monkeypatch.setattr(lease, "BEAT", 0.01)
    monkeypatch.setattr(lease, "EXPIRY", 10)
    monkeypatch.setattr(lease, "_write", counted)
    monkeypatch.setattr(lease, "time", type("Clock", (), {"monotonic": beats.__len__, "sleep": lease.time.sleep}))
    order = []

    def wait():
        with storage.locked(f"{in_memory}/lock", "building"):
            order.append("second")

    with storage.locked(f"{in_memory}/lock", "building"):
        (waiter := threading.Thread(target=wait)).start()
        wait_for(lambda: len(beats) > 40)
        order.append("first")
    waiter.join()
    assert order == ["first", "second"]


@pytest.mark.parametrize(
    "replies",
    [[(b"", 1), (b"1", 40), (b"2", 40), (b"", 1)], [(b"1", 1), (b"1", 100), (b"2", 1)]],
    ids=["missed twice", "slow reply"],
)
def test_a_live_holder_keeps_its_lease(monkeypatch, replies):
    """Each reply is a heartbeat, and the seconds that it takes to come."""
    pending, taken, removed = list(replies), [], []

    def read(*arguments):
        beat, seconds = pending.pop(0)
        taken.append(seconds)
        return beat

    monkeypatch.setattr(lease, "time", SimpleNamespace(monotonic=lambda: sum(taken), sleep=lambda seconds: None))
    monkeypatch.setattr(lease, "_claims", lambda location: ["holder"] if pending else [])
    monkeypatch.setattr(lease, "_remove", removed.append)
    monkeypatch.setattr(lease.remote, "read", read)
    lease._wait_until_free("memory://lock", "building")
    assert not removed


def test_file_urls(tmp_path):
    (literal := tmp_path / "a%20b").mkdir()
    assert storage.normalize((tmp_path / "c é").as_uri()) == str(tmp_path / "c é")
    assert storage.normalize(literal.as_uri()) == storage.normalize(f"file://{literal}") == str(literal)
    assert storage.normalize(tmp_path.as_uri().replace("//", "//localhost", 1)) == str(tmp_path)


def test_gcsfs_quirks(in_memory, monkeypatch):
    """It lists a folder's marker as a folder, and has an error of its own for a range past the end."""

    class HttpError(Exception):
        code = 416

    def refuse(*arguments, **options):
        raise HttpError("Request range not satisfiable, 416")

    storage.write(file := f"{in_memory}/a", b"abc")
    system = storage.filesystem(in_memory)
    items = [system.info(in_memory), system.info(file)]
    with monkeypatch.context() as patch:
        patch.setattr(type(system), "ls", lambda *arguments, **options: items)
        patch.setattr(type(system), "cat_file", refuse)
        assert storage.listing(in_memory) == {"a": 3}
        assert storage.read(file, 3, 9) == b""
        with pytest.raises(registry.Error, match="416"):
            storage.read(file, 2, 9)


def test_urls_that_cannot_be_used(monkeypatch):
    with pytest.raises(registry.UsageError, match=r"nowhere://\*\*\*@host/a is not a location"):
        storage.exists("nowhere://me:secret@host/a")
    with pytest.raises(registry.UsageError, match="tmp_dir must be a local folder"):
        storage.tmp_dir("memory://downloads")


@pytest.mark.full
def test_a_missing_bucket_is_named(bucket):
    with pytest.raises(registry.Error, match=f"Cannot write {bucket}-typo/a: .*bucket does not exist"):
        storage.write(f"{bucket}-typo/a", b"")


@pytest.mark.full
def test_a_folder_marker_is_not_a_file(bucket):
    storage.filesystem(bucket).call_s3("put_object", Bucket=bucket.removeprefix("s3://"), Key="data/")
    assert storage.listing(f"{bucket}/data") == {}
