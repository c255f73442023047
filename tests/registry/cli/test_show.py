import base64
import json
import subprocess
import sys

import pytest

from shardwright.registry import Label, Tensor, Text
from shardwright.registry.cli.output import print_fields
from support import every_feature
from support.builds import COMMAND, numbers, problem_of, shardwright
from support.inspecting import build_reviews, reviews, run, write_examples


def test_text_and_labels_are_decoded_in_the_generators_order():
    build_reviews(shuffle=False)
    assert run("show", "toy", "--json", "-n", 99).lines == reviews(12)
    assert run("show", "toy", "--json", "-n", 2, "--split", "dev").lines == reviews(2, seed=1)
    table = f"toy, train: example 1 of 12\n  text   {reviews(1)[0]['text']}\n  label  neg\n"
    assert run("show", "toy", "-n", 1).out == table


def test_raw_gives_the_ids_of_the_dataset():
    data = problem_of(reviews(3), features={"text": every_feature.KINDS["ids"][0], "label": Label(["neg", "pos"])})
    data.generate_data(shuffle=False)
    ids = [byte + 2 for byte in reviews(1)[0]["text"].encode()] + [1]
    assert run("show", "toy", "--raw", "--json", "-n", 1).lines == [{"label": [0], "text": ids}]


def test_every_kind_of_feature(tmp_path):
    every_feature.build(tmp_path, shuffle=False)
    shown = run("show", "every", "--data-dir", tmp_path, "--json", "-n", 3).lines[2]
    assert shown["wide"] == [-(2**63) + 2, 2**63 - 1]
    assert shown["boxes"][0] == [0, 0.33333334, 0.6666667, 1]
    assert (shown["flag"], shown["words"], shown["labels"]) == (False, ["é", "猫"], ["cat", " dog "])
    assert base64.b64decode(shown["blob"]["base64"]) == b"\xff\xff\0"
    assert shown["photo"].items() >= {"format": "jpeg", "height": 16, "width": 10}.items()
    assert shown["stereo"].items() >= {"sample_rate": 8000, "channels": 2}.items()
    assert shown["sparse"] == {"2": 2, "8": 0.5}
    table = run("show", "every", "--data-dir", tmp_path, "-n", 3).out
    assert "<JPEG, 10 × 16," in table and "two\\nlines" in table


def test_a_builds_own_files_are_decoded_through_its_manifest():
    folder = build_reviews(shuffle=False)
    assert run("show", folder / "toy-train-00001-of-00002", "--json", "-n", 1).lines == [reviews(2)[1]]
    assert run("show", folder / "*toy*", "--json", "--split", "dev").lines == reviews(4, seed=1)


@pytest.mark.parametrize("written", ["a.tfrecord", "a.gz", "a.zz"])
def test_files_without_a_manifest_are_shown_by_content(tmp_path, written):
    png = every_feature.file_of(every_feature.picture(0, 3, 5), "PNG")
    examples = [{"name": "é", "ids": list(range(n)), "image": png, "x": float("nan")} for n in (1, 2)]
    write_examples(tmp_path / written, examples).rename(path := tmp_path / "no [hint]")
    image = {"format": "png", "height": 3, "width": 5, "size": len(png)}
    assert run("show", path, "--json").lines[0] == {"name": "é", "ids": [0], "image": image, "x": "NaN"}
    assert base64.b64decode(run("show", path, "--json", "--raw").lines[0]["image"][0]["base64"]) == png


def test_records_that_are_not_examples(tmp_path):
    path = write_examples(tmp_path / "lines", [b"plain text", b"\xff\0"])
    assert run("show", path, "--json").lines == [{"record": "plain text"}, {"record": {"base64": "/wA="}}]


def test_users_text_is_harmless_on_a_terminal():
    hostile = "\x1b]0;title\x07\x9b2J\u202e\r\n  forged  row"
    problem_of([{"a\x1b[2J": hostile}], features={"a\x1b[2J": Text()}).generate_data()
    table = run("show", "toy").out
    assert table.splitlines()[1:] == [r"  a\x1b[2J  \x1b]0;title\x07\x9b2J\u202e\r\n  forged  row"]
    said = run("show", "toy", "--json")
    assert said.out.strip().isprintable() and said.lines == [{"a\x1b[2J": hostile}]


def test_long_values_are_truncated_only_in_the_table():
    example = {"text": "word " * 1000, "grid": [[7] * 100] * 50}
    problem_of([example], features={"text": Text(), "grid": Tensor("int64", (50, 100))}).generate_data()
    text, grid = run("show", "toy").out.splitlines()[1:]
    assert text.endswith("word … (5,000 characters)") and grid.endswith("7, … (50 × 100 values)") and len(grid) < 700
    assert run("show", "toy", "--json").lines == [example]


def test_values_wrap_on_a_terminal(capsys, monkeypatch):
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    monkeypatch.setenv("COLUMNS", "40")
    print_fields([("text", "word " * 8)])
    assert capsys.readouterr().out == "  text  word word word word word word\n        word word\n"


def test_only_the_start_is_read():
    folder = build_reviews({"train": reviews(4000)})
    (folder / "toy-train-00001-of-00002").unlink()
    first = folder / "toy-train-00000-of-00002"
    first.write_bytes(first.read_bytes()[:-5])
    assert len(run("show", "toy", "--json").lines) == 5
    said = run("show", "toy", "--json", "-n", 4000, code=1)
    assert len(said.lines) == 1999 and "the file ends inside a record" in said.err


def test_a_closed_pipe_ends_it_quietly_and_tensorflow_is_not_imported():
    problem_of(numbers(20_000)).generate_data(shuffle=False, workers=1)
    imports = shardwright("show", "toy", env={"PYTHONPROFILEIMPORTTIME": "1"}).stderr
    assert "numpy" in imports and "tensorflow" not in imports
    command = [*COMMAND, "show", "toy", "-n", "20000", "--json"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        assert json.loads(process.stdout.readline()) == {"n": 0}
        process.stdout.close()
        assert process.stderr.read() == b""
    assert process.returncode == 0


def test_a_feature_from_an_imported_file(tmp_path):
    (script := tmp_path / "mine.py").write_text(
        "from shardwright import registry\n"
        "class Loud(registry.Text):\n"
        "    def decode(self, value): return value.upper()\n"
        "@registry.register\n"
        "class Mine(registry.Problem):\n"
        "    features = {'word': Loud()}\n"
        "    def generator(self, split, context): yield {'word': 'hey'}\n"
    )
    shardwright("build", "mine", "--import", script)
    assert json.loads(shardwright("show", "mine", "--json", "--import", script).stdout) == {"word": "HEY"}


def test_bad_arguments(tmp_path):
    folder = build_reviews()
    assert "Did you mean toy?" in run("show", "tyo", code=2).err
    assert "It has train, dev" in run("show", "toy", "--split", "test", code=2).err
    assert "No file matches" in run("show", tmp_path / "*.tfrecord", code=2).err
    assert "is it a TFRecord file?" in run("show", folder / "toy.manifest.json", code=1).err
    build_reviews(name="other")
    assert "several builds: other, toy" in run("show", folder, code=2).err
