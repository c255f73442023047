import dataclasses
import random
import subprocess
import tracemalloc
from functools import partial

import pytest

from shardwright import registry
from shardwright.registry._util.hashes import file_sha256
from shardwright.registry.build.execution.local import map_files
from shardwright.registry.dataset.manifest import Shard, Split
from shardwright.registry.inspect.target import Target
from shardwright.registry.inspect.verify import verify
from shardwright.registry.records.framing import header_for
from support import every_feature
from support.builds import COMMAND, Processes, contents, numbers
from support.inspecting import build_reviews, frame_offsets, review_problem, reviews, run, write_examples

FIRST, SECOND, DEV = "toy-train-00000-of-00002", "toy-train-00001-of-00002", "toy-dev-00000-of-00001"


def faults(*arguments):
    found = run("verify", *arguments, "--json", code=1).json
    assert not found["ok"]
    return [(registry.storage.basename(fault["file"]), fault["offset"], fault["reason"]) for fault in found["faults"]]


def flipped(content, at, bit=0):
    return content[:at] + bytes([content[at] ^ 1 << bit]) + content[at + 1 :]


def damaged(content, draw):
    """Flipped, cut, appended to or zeroed. Never only in the last byte, which in a manifest is white space."""
    at = draw.randrange(len(content) - 2)
    choices = flipped(content, at, draw.randrange(8)), content[:at], content + b"x" + draw.randbytes(draw.randrange(40))
    return draw.choice([*choices, content[:at] + bytes(len(content) - at)])


def test_a_whole_build(tmp_path):
    every_feature.build(tmp_path)
    assert run("verify", "every", "--data-dir", tmp_path).out.startswith("every is whole: 7 records in 2 files")


@pytest.mark.parametrize("compression", [None, "gzip", "zlib"])
def test_seeded_damage_to_any_file_is_caught_and_named(compression):
    folder, draw = build_reviews(compression=compression), random.Random(8)
    files = {name: content for name, content in contents(folder).items() if not compression or "-of-" in name}
    for name, content in files.items():
        for _ in range(20):
            (folder / name).write_bytes(damaged(content, draw))
            said = run("verify", "toy", code=1)
            assert [other for other in files if other in said.out + said.err] == [name]
        for command in ("show", "info", "report"):
            for _ in range(3):
                (folder / name).write_bytes(damaged(content, draw))
                run(command, "toy", "--json", code=(0, 1))
        (folder / name).write_bytes(content)
    run("verify", "toy")


def test_a_flip_in_any_byte_is_placed_in_its_record():
    path = build_reviews() / DEV
    content, subject = path.read_bytes(), Target.of_files([str(path)])
    for at in range(len(content)):
        path.write_bytes(flipped(content, at, at % 8))
        verdict = verify(subject, lambda check, files: list(map(check, files)))
        assert verdict.faults[0].offset == max(start for start in frame_offsets(content) if start <= at)
        assert verdict.examples == 3


def test_each_bad_file_is_named_and_a_checked_build_mends_them():
    folder = build_reviews()
    whole = contents(folder)
    offsets = frame_offsets(whole[FIRST])
    (folder / FIRST).write_bytes(flipped(flipped(whole[FIRST], offsets[1] + 20), offsets[4] + 2))
    (folder / SECOND).write_bytes(whole[SECOND][:-3])
    (folder / DEV).unlink()
    assert [fault[:2] for fault in faults("toy")] == [
        (DEV, None),
        *[(FIRST, offset) for offset in (offsets[1], offsets[4], None)],
        *[(SECOND, offset) for offset in (frame_offsets(whole[SECOND])[-1], None)],
    ]
    table = run("verify", "toy", code=1).out
    assert f"{FIRST}, offset {offsets[1]}: the record fails its CRC" in table and "3 bad files" in table
    review_problem().generate_data(check=True)
    assert contents(folder) == whole


def test_damage_that_leaves_every_record_whole():
    folder = build_reviews()
    content = (folder / DEV).read_bytes()
    last = frame_offsets(content)[-1]
    (folder / DEV).write_bytes(content[:last])
    assert faults("toy") == [(DEV, None, f"it has 3 whole records, not 4, and {last} bytes, not {len(content)}")]
    (folder / DEV).write_bytes(content[last:] + content[:last])
    assert "SHA-256" in faults("toy")[0][2]


@pytest.mark.parametrize("length", [2**31 - 1, 2**62])
def test_a_huge_length_with_a_right_crc_allocates_nothing(tmp_path, length):
    run("verify", path := write_examples(tmp_path / "a", numbers(3)))
    path.write_bytes(header_for(length) + path.read_bytes())
    tracemalloc.start()
    try:
        assert faults(path)[0][:2] == ("a", 0)
        assert tracemalloc.get_traced_memory()[1] < 2**24
    finally:
        tracemalloc.stop()


def test_strays_and_a_reformatted_manifest():
    folder = build_reviews()
    manifest = folder / "toy.manifest.json"
    manifest.write_bytes(manifest.read_bytes().replace(b"\n", b"\r\n"))
    assert "reformatted" in run("verify", "toy").err
    for name in ("toy-train-00000-of-00007", f"{FIRST}.bak", "toy_two-train-00000-of-00001"):
        write_examples(folder / name, numbers(1))
    assert [fault[0] for fault in faults("toy")] == [f"{FIRST}.bak", "toy-train-00000-of-00007"]


def test_records_are_checked_against_the_features_though_the_hashes_agree():
    folder = build_reviews()
    data = registry.load("toy")
    size = data.vocab("text").vocab_size
    good = {"text": [size - 1], "label": 1}
    bad = {
        f"holds the id {size}, outside its vocabulary of {size}": good | {"text": [2, size]},
        "holds the id -1": good | {"text": [-1]},
        "holds the label 2": good | {"label": 2},
        "holds 2 values": good | {"label": [0, 1]},
        "holds float values, not int64": good | {"label": 0.5},
        "lacks the key 'label'": {"text": [2]},
        "'more' belongs to no feature": good | {"more": 1},
        "not a tf.Example": b"\xff\xff",
    }
    path = write_examples(folder / DEV, [good, *bad.values(), good])
    dev = Split([Shard(DEV, len(bad) + 2, path.stat().st_size, file_sha256(str(path)))])
    manifest = dataclasses.replace(data.manifest, splits=data.manifest.splits | {"dev": dev})
    (folder / "toy.manifest.json").write_bytes(manifest.to_bytes())
    found = faults("toy")
    assert [fault[1] for fault in found] == frame_offsets(path.read_bytes())[1:-1]
    assert all(words in fault[2] for words, fault in zip(bad, found, strict=True))


def test_many_bad_records_are_counted(tmp_path):
    path = write_examples(tmp_path / "a", [{"n": 1}] + [{"n": "one"}] * 500)
    found = faults(path)
    assert len(found) == 21 and found[-1][2] == "and 480 more bad records"


def test_others_files(tmp_path):
    files = [write_examples(tmp_path / f"train.record-0000{n}-of-00003", numbers(5)) for n in range(3)]
    (tmp_path / "README.txt").write_text("Not a shard.")
    assert "15 records in 3 files" in run("verify", tmp_path).out
    write_examples(files[2], [{"n": "five"}])
    files[1].unlink()
    assert faults(tmp_path / "train*") == [
        (files[1].name, None, "missing from its set"),
        (files[2].name, None, f"'n' holds bytes values, but int64 in {files[0].name}"),
    ]
    assert "incomplete" in run("verify", files[0]).err
    files[1].write_text("<html>Try again later</html>")
    assert (files[1].name, 0) == faults(tmp_path)[0][:2]


def test_two_runs_in_one_folder(tmp_path):
    for name in ("a-0-of-1", "a-1-of-2", "a-2-of-2"):  # The second counts from 1.
        write_examples(tmp_path / name, numbers(1))
    assert faults(tmp_path) == [("a-1-of-2", None, "part of a set of 2, beside a set of 1 of the same name")]


def test_records_need_not_be_examples(tmp_path):
    said = run("verify", write_examples(tmp_path / "a", [b"one line", b"", b"another"]))
    assert "3 records" in said.out and "only their CRCs" in said.err


def test_workers_find_the_same():
    folder = build_reviews({"train": reviews(50)})
    (folder / SECOND).write_bytes(flipped((folder / SECOND).read_bytes(), 100))
    runner = Processes(2)
    try:
        verdict = verify(Target.of_build(registry.load("toy")), partial(map_files, runner, ""))
    finally:
        runner.close()
    assert [(SECOND, *fault[1:3]) for fault in verdict.faults] == faults("toy")


def test_an_object_store():
    folder = "memory://verify-test"
    try:
        data = review_problem().generate_data(folder, workers=1)
        run("verify", "toy", "--data-dir", folder)
        assert len(run("show", f"{folder}/toy-dev*", "--json").lines) == 4
        registry.storage.delete(data.files("dev")[0])
        assert faults("toy", "--data-dir", folder) == [(DEV, None, "missing")]
    finally:
        registry.storage.delete_folder(folder)


def test_damage_still_fails_in_a_closed_pipe():
    (build_reviews() / DEV).write_bytes(b"junk")
    with subprocess.Popen([*COMMAND, "verify", "toy"], stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        process.stdout.close()
        assert process.stderr.read() == b""
    assert process.returncode == 1
