import gzip
import os

import pytest

from shardwright.registry import storage
from shardwright.registry._util.hashes import sha256
from shardwright.registry.errors import DownloadError
from shardwright.registry.sources import Fetcher, Source, digests
from shardwright.registry.sources.paths import matcher

NAMES = ["a.txt", "b.csv", "b[1].txt", "b1.txt", "s[x]/c.txt", "sub/c.txt", "sub/deep/d.txt"]


@pytest.fixture(params=["local", "memory"])
def root(request, tmp_path):
    folder = str(tmp_path / "in") if request.param == "local" else f"memory://{tmp_path.name}"
    for name in [*NAMES, ".hidden.txt", ".git/e.txt"]:
        storage.write(f"{folder}/{name}", name.encode(), durable=False)
    return folder


@pytest.fixture
def hashed(monkeypatch):
    calls, compute = [], digests.compute
    monkeypatch.setattr(digests, "compute", lambda *args: calls.append(os.path.basename(args[0])) or compute(*args))
    return calls


@pytest.mark.parametrize(
    ("pattern", "names"),
    [
        ("", NAMES),
        ("*.txt", ["a.txt", "b1.txt", "b[1].txt"]),
        ("**/[cd].txt", NAMES[4:]),
        ("sub/**", ["c.txt", "deep/d.txt"]),
        ("{a,sub/{c,deep/d}}.txt", ["a.txt", *NAMES[5:]]),
        ("[!a].???", ["b.csv"]),
        ("b[1].txt", ["b[1].txt"]),
        ("s[x]/*", ["c.txt"]),
        (".h*", [".hidden.txt"]),
    ],
)
def test_globs(root, fetch, pattern, names):
    files = fetch(Source(path=f"{root}/{pattern}"))
    assert files.names() == sorted(names)
    assert all(data.decode().endswith(str(path)) for path, data in files.members())
    assert all((files.unpacked() / name).read_bytes() == files.read(name) for name in names)


@pytest.mark.parametrize("start", ["a\\b", "$", "!a", "-a", "@(a|b)", "~", "{1..2}"])
def test_other_shell_syntax_is_plain_text(start):
    matches = matcher(start + "{x,y}*")
    assert matches(start + "x.txt") and not any(map(matches, ["ax.txt", "abx.txt", "bx.txt", "1x.txt"]))


def test_several_paths_keep_their_order(root, fetch):
    files = fetch(Source(path=[f"{root}/sub/c.txt", f"{root}/s[x]", f"{root}/sub/*.txt"]))
    assert files.names() == ["sub/c.txt", "s[x]/c.txt"]


@pytest.mark.parametrize(("path", "words"), [("a.text", "Did you mean a.txt"), ("*.json", "No file matches")])
def test_nothing_found(root, fetch, path, words):
    with pytest.raises(DownloadError, match=words):
        fetch(Source(path=f"{root}/{path}"))


def test_hash_covers_names_and_content_but_not_the_place(root, fetch, tmp_path):
    def digest():
        return fetch(Source(path=f"{root}/sub/deep")).sha256

    storage.write(str(tmp_path / "copy/d.txt"), b"sub/deep/d.txt")
    first = digest()
    assert first == fetch(Source(path=tmp_path / "copy")).sha256
    storage.move(f"{root}/sub/deep/d.txt", f"{root}/sub/deep/e.txt")
    second = digest()
    storage.write(f"{root}/sub/deep/e.txt", b"SUB/deep/d.txt")
    assert len({first, second, digest()}) == 3


def test_only_changed_files_are_hashed(tmp_path, fetch, hashed):
    for name in "abc":
        (tmp_path / f"{name}.txt").write_text(name)
    source = Source(path=tmp_path / "*.txt")
    assert fetch(source) == fetch(source) and len(hashed) == 3
    before = (tmp_path / "b.txt").stat()
    (tmp_path / "b.txt").write_text("B")
    os.utime(tmp_path / "b.txt", ns=(before.st_atime_ns, before.st_mtime_ns))
    fetch(source)
    fetch(source, rehash=True)
    assert hashed[3:] == ["b.txt", "a.txt", "b.txt", "c.txt"]


def test_a_download_is_hashed_once(server, fetch, hashed):
    source = Source(server.on("/a", b"data"))
    assert fetch(source) == fetch(source) and len(hashed) == 1


def test_hash_taken_within_the_clocks_tick_is_not_kept(saved, fetch, hashed, monkeypatch):
    monkeypatch.setattr(digests.time, "time_ns", lambda: 0)
    fetch(Source(path=saved(b"new").path))
    assert len(hashed) == 2


def test_tmp_dir_that_cannot_be_written(tmp_path):
    (tmp_path / "a").write_bytes(b"a")
    files = Fetcher(tmp_path / "a/tmp").fetch({"a": Source(path=tmp_path / "a")}, dataset="demo")["a"]
    assert files.sha256 == sha256(b"a")


def test_links_in_a_folder(tmp_path, fetch):
    storage.write(str(tmp_path / "in/a"), b"a")
    (tmp_path / "in/loop").symlink_to(tmp_path / "in")
    assert fetch(Source(path=tmp_path / "in")).names() == ["a"]
    (tmp_path / "in/broken").symlink_to(tmp_path / "gone")
    with pytest.raises(DownloadError, match="broken"):
        fetch(Source(path=tmp_path / "in"))


@pytest.mark.full
def test_s3(fetch, hashed, monkeypatch, request):
    import s3fs
    from moto.server import ThreadedMotoServer

    server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    request.addfinalizer(server.stop)
    monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{server.get_host_and_port()[1]}")
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", "test")
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "test")
    s3fs.S3FileSystem.clear_instance_cache()
    request.addfinalizer(s3fs.S3FileSystem.clear_instance_cache)
    storage.filesystem("s3://sources").mkdir("sources")
    storage.write("s3://sources/in/a.gz", gzip.compress(b"a\n"))
    storage.write("s3://sources/in/sub/b.gz", gzip.compress(b"b\n"))
    source = Source(path="s3://sources/in/**/*.gz")
    files = fetch(source)
    assert files.names() == ["a.gz", "sub/b.gz"] and list(files.lines("sub/b.gz")) == ["b"]
    assert fetch(source) == files and len(hashed) == 2
    assert fetch(Source("s3://sources/in/a.gz")).read() == b"a\n"
    storage.write("s3://sources/in/a.gz", gzip.compress(b"c\n"))
    assert fetch(source).sha256 != files.sha256
