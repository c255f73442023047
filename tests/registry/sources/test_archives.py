import bz2
import gzip
import io
import lzma
import random
import shutil
import struct
import tarfile
import zipfile
import zlib
from concurrent.futures import ThreadPoolExecutor

import pytest
import zstandard

from shardwright.registry.errors import DataError, Error, UsageError
from shardwright.registry.records.framing import header_for
from shardwright.registry.sources import Source, compression, open_decompressed, tar, unpack

CODECS = {"gz": gzip.compress, "bz2": bz2.compress, "xz": lzma.compress, "zst": zstandard.compress}
MEMBERS = {"d/b.txt": b"b1\nb2\n", "d/a.txt": b"a1\na2\n", "d/e/c.gz": gzip.compress(b"inner"), "empty": b""}


def make_tar(members, form=tarfile.PAX_FORMAT):
    """A member is bytes, or a type and a link's target."""
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w", format=form) as archive:
        for name, content in members.items():
            info = tarfile.TarInfo(name)
            if isinstance(content, bytes):
                info.size = len(content)
                archive.addfile(info, io.BytesIO(content))
            else:
                info.type, info.linkname = content
                archive.addfile(info)
    return buffer.getvalue()


def make_zip(members):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return buffer.getvalue()


PACKERS = {"zip": make_zip, "tar": make_tar}
PACKERS |= {name: lambda members, codec=codec: codec(make_tar(members)) for name, codec in CODECS.items()}


def everything(files):
    return {str(path): data for path, data in files.members()}


def tree(folder):
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.mark.parametrize("kind", PACKERS)
def test_every_way_of_reading(saved, cache, kind):
    files = saved(PACKERS[kind]({f"./{name}": data for name, data in MEMBERS.items()}))
    assert files.names() == list(MEMBERS) and everything(files) == MEMBERS
    assert [(path.name, file.read(2)) for path, file in files.streams("./d/*.txt")] == [
        ("b.txt", b"b1"),
        ("a.txt", b"a1"),
    ]
    assert not (cache / ".shardwright/unpacked").exists()
    assert list(zip(files.lines("d/a.txt"), files.lines("d/b.txt"), strict=True)) == [("a1", "b1"), ("a2", "b2")]
    assert files.read("**/*.gz") == b"inner" and files.read("empty") == b""
    assert (cache / ".shardwright/unpacked").exists() == (kind in CODECS)
    assert tree(files.unpacked()) == MEMBERS
    for wrong in (lambda: files.read("d/a.text"), lambda: files.names("a.*"), lambda: list(files.members("a.*"))):
        with pytest.raises(DataError, match=r"Did you mean d/a\.txt"):
            wrong()
    with pytest.raises(UsageError, match="Name one of the 4"):
        files.open()


@pytest.mark.parametrize("form", [tarfile.USTAR_FORMAT, tarfile.GNU_FORMAT, tarfile.PAX_FORMAT])
@pytest.mark.parametrize("seed", range(5))
def test_equal_to_tarfile(saved, form, seed):
    rng = random.Random(seed)
    members = {}
    for number in range(60):
        folder = "".join(rng.choices("ab é猫\udce9", k=rng.randint(1, 45 if form == tarfile.USTAR_FORMAT else 200)))
        targets = [name for name, data in members.items() if isinstance(data, bytes)]
        targets = [name for name in targets if form != tarfile.USTAR_FORMAT or len(name) < 30]
        choices = [rng.randbytes(rng.choice([0, 1, 511, 512, 513, 5000]))] * 3 + [(tarfile.DIRTYPE, "")]
        if targets:
            choices += [(tarfile.LNKTYPE, rng.choice(targets)), (tarfile.SYMTYPE, "../" + rng.choice(targets))]
        members[f"{folder}/{number}"] = rng.choice(choices)
    content = make_tar(members, form)
    with tarfile.open(fileobj=io.BytesIO(content)) as archive:
        expected = [(info.name, archive.extractfile(info).read()) for info in archive if not info.isdir()]
    files = saved(gzip.compress(content) if seed % 2 else content)
    assert list(everything(files).items()) == expected
    assert [(str(path), file.read()) for path, file in files.streams()] == expected
    assert [(name, files.read(name)) for name in files.names()] == expected


@pytest.mark.parametrize("form", [tarfile.GNU_FORMAT, tarfile.PAX_FORMAT])
def test_sizes_past_eight_gigabytes(saved, form):
    info = tarfile.TarInfo("big")
    info.size = 2**40 + 5
    assert next(tar.entries(io.BytesIO(info.tobuf(form)), "t"))[2] == info.size
    with pytest.raises(DataError, match="bomb"):
        everything(saved(gzip.compress(info.tobuf(form))))


def test_file_stored_twice(saved):
    files = saved(make_tar({"a": b"1", "./a": (tarfile.LNKTYPE, "a")}))
    assert files.names() == ["a"] and files.read("a") == b"1"
    for kind in ("tar", "gz"):
        assert len(list(saved(PACKERS[kind]({"a": b"1", "./a": (tarfile.LNKTYPE, "a")})).members())) == 1


APPENDED = {"a": b"old", "b": b"b", "hard": (tarfile.LNKTYPE, "a"), "soft": (tarfile.SYMTYPE, "a"), "./a": b"newer"}
EXTRACTED = {"a": b"newer", "b": b"b", "hard": b"old", "soft": b"newer"}


def test_the_last_version_of_a_member_is_read(saved, caplog):
    files = saved(make_tar(APPENDED))
    assert [(str(path), data) for path, data in files.members()] == list(EXTRACTED.items())
    assert [(str(path), file.read()) for path, file in files.streams()] == list(EXTRACTED.items())
    assert {name: files.read(name) for name in files.names()} == tree(files.unpacked()) == EXTRACTED
    assert "several versions of a." in caplog.text


def test_one_pass_over_a_compressed_tar_never_gives_two_versions(saved):
    files = saved(PACKERS["gz"](APPENDED))
    for read in (files.members, files.streams):
        with pytest.raises(DataError, match="two versions of a,"):
            list(read())
    assert [data for _, data in files.members("b")] == [b"b"]
    assert {name: files.read(name) for name in files.names()} == tree(files.unpacked()) == EXTRACTED


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_a_tar_with_no_end_marker(saved, caplog, pack):
    members = {"a": b"1", "b": b"2" * 600}
    content = make_tar(members)
    for length in (2560, 2600):
        caplog.clear()
        assert everything(saved(pack(content[:length]))) == members and "no end marker" in caplog.text
    for length in (1536, 2048, 2559):
        with pytest.raises(DataError, match="truncated"):
            saved(pack(content[:length])).names()


def test_small_gzip_with_a_bad_crc_is_not_taken_for_plain(saved):
    with pytest.raises(DataError, match="CRC"):
        saved(gzip.compress(b"text")[:-8] + bytes(8)).read()


def test_sparse_member_is_refused(saved):
    with pytest.raises(DataError, match="sparse"):
        saved(make_tar({"a": (tarfile.GNUTYPE_SPARSE, "")}, tarfile.GNU_FORMAT)).names()


@pytest.mark.parametrize("kind", PACKERS)
def test_cut_archive_is_never_a_short_read(saved, kind):
    rng = random.Random(1)
    content = PACKERS[kind]({name: rng.randbytes(1024) for name in "abc"})
    end = 3 * 1536 if kind == "tar" else len(content)
    for length in (0, 20, 200, 512, 1537, 2000, end - 1):
        with pytest.raises(DataError, match="truncated or corrupt"):
            everything(saved(content[:length], f"a.{kind}"))


@pytest.mark.parametrize("kind", ["zip", "tar", "gz", "bz2", "xz"])
def test_changed_byte_is_noticed(saved, kind):
    content = bytearray(PACKERS[kind]({name: random.Random(name).randbytes(1024) for name in "abc"}))
    content[1540] ^= 1
    with pytest.raises(DataError, match="corrupt"):
        everything(saved(content))


def test_zeroed_header_is_not_the_end(saved):
    content = make_tar(dict.fromkeys("abc", b"x" * 512))
    with pytest.raises(DataError, match="end marker"):
        saved(content[:1024] + bytes(1024) + content[2048:]).names()


@pytest.mark.parametrize("kind", CODECS)
def test_streams_end_to_end(saved, kind):
    first, second = b"one\n" * 200_000, random.Random(0).randbytes(300_000)
    head, tail = CODECS[kind](first), CODECS[kind](second)
    assert saved(head + tail).read() == first + second
    assert saved(CODECS[kind](b"")).read() == b""
    assert tree(saved(head, f"a.txt.{kind}").unpacked()) == {"a.txt": first}
    with open_decompressed(io.BytesIO(head + tail)) as file:
        assert (file.seek(-3, io.SEEK_END), file.read(), file.seek(4), file.read(3)) == (
            1_099_997,
            second[-3:],
            4,
            b"one",
        )
    for broken in (head + tail[:-1], head + b"?" + tail[1:]):
        with pytest.raises(DataError, match="truncated or corrupt"):
            saved(broken).read()


@pytest.mark.parametrize("magic", [b"\x1f\x8b", header_for(0x088B1F), b"BZh9", b"\x50\x2a\x4d\x18", b"PK\x03\x04"])
def test_binary_file_that_begins_like_a_magic_number(magic, saved):
    for seed in range(300):
        content = magic + random.Random(seed).randbytes(3000)
        assert open_decompressed(io.BytesIO(content)).read() == content
    assert saved(content).read() == content


@pytest.mark.parametrize("kind", [kind for kind in PACKERS if kind != "tar"])
def test_bomb(saved, monkeypatch, cache, kind):
    monkeypatch.setattr(compression, "ALWAYS_ALLOWED", 1000)
    files = saved(PACKERS[kind]({"a": bytes(2_000_000)}))
    for read in (files.read, files.unpacked, lambda: everything(files)):
        with pytest.raises(DataError, match="SHARDWRIGHT_MAX_EXPANSION"):
            read()
    monkeypatch.setenv("SHARDWRIGHT_MAX_EXPANSION", "0")
    assert len(files.read()) == 2_000_000


@pytest.mark.parametrize("kind", ["tar", "zip"])
@pytest.mark.parametrize("name", ["../out", "a/../../out", "{tmp}/out", "..\\out", "C:out"])
def test_no_name_leads_outside(saved, tmp_path, kind, name):
    with pytest.raises(DataError, match="outside"):
        saved(PACKERS[kind]({"fine": b"1", name.format(tmp=tmp_path): b"2"})).unpacked()
    assert not [*tmp_path.rglob("out"), *tmp_path.rglob("fine")]


def test_no_link_leads_outside(saved, tmp_path, caplog):
    (tmp_path / "private").write_text("private")
    links = {"up": (tarfile.SYMTYPE, str(tmp_path)), "hard": (tarfile.LNKTYPE, str(tmp_path / "private"))}
    files = saved(make_tar({**links, "up/out": b"1", "loop": (tarfile.SYMTYPE, "loop")}))
    assert tree(files.unpacked()) == {"up/out": b"1"}
    assert not (tmp_path / "out").exists() and "hard" in caplog.text


def test_unpacking_is_atomic_once_and_repairs_itself(saved, cache, monkeypatch):
    files, copies, copy = saved(make_tar(MEMBERS)), [], unpack._copy

    def copy_but_the_second(*args):
        copies.append(args)
        if len(copies) == 2:
            raise OSError(28, "No space left on device")
        return copy(*args)

    monkeypatch.setattr(unpack, "_copy", copy_but_the_second)
    with pytest.raises(Error, match="No space"):
        files.unpacked()
    assert not list(cache.rglob("*.txt"))
    with ThreadPoolExecutor(3) as pool:
        (folder,) = set(pool.map(lambda _: files.unpacked(), range(3)))
    assert tree(folder) == MEMBERS and len(copies) == 2 + len(MEMBERS)
    shutil.rmtree(folder / "d/e")
    assert tree(files.unpacked()) == MEMBERS


def test_compressed_tar_is_decompressed_once(saved, tmp_path):
    files = saved(PACKERS["gz"](MEMBERS))
    files.read("d/a.txt")
    (tmp_path / "file").unlink()
    assert files.read("d/b.txt") == MEMBERS["d/b.txt"] and everything(files) == MEMBERS


def test_macos_resource_files_are_ignored(saved):
    files = saved(make_zip({"a.txt": b"text", "__MACOSX/._a.txt": b"\0"}))
    assert files.names("**/*.txt") == ["a.txt"] and files.read() == b"text"


@pytest.mark.parametrize(("named_for", "name"), [("ёж".encode("cp866"), "ёж"), (b"renamed since", "±ª")])
def test_zip_name_in_a_code_page_with_a_unicode_path_field(saved, named_for, name):
    info = zipfile.ZipInfo("@@")
    info.extra = struct.pack("<HHBI", 0x7075, 9, 1, zlib.crc32(named_for)) + "ёж".encode()
    files = saved(make_zip({info: b"text"}).replace(b"@@", "ёж".encode("cp866")))
    assert everything(files) == {name: b"text"}


def test_real_imdb(shared, fetch):
    path = shared / "data/imdb/aclImdb_v1.tar.gz"
    with tarfile.open(path) as archive:
        expected = [(info.name, archive.extractfile(info).read()) for info in archive if info.isfile()]
    assert list(everything(fetch(Source(path=path))).items()) == expected
