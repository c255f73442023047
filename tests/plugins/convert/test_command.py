import os
import subprocess
import sys
from pathlib import Path

import fsspec
import pytest

from shardwright import registry
from shardwright.plugins.convert import Csv, JsonLines
from shardwright.registry.testing import check_problem
from support.builds import contents, shardwright
from support.servers import serve

TABLE = "n,text\n1,one\n2,two\n"
VISITS = "patient,n\n" + "".join(f"p{n % 40},{n}\n" for n in range(400))


@pytest.mark.parametrize(
    ("files", "paths", "splits"),
    [
        ("d/train.csv d/valid.csv d/my_test.csv d/README.md", "d", {"train": 2, "dev": 2, "test": 2}),
        ("d/train/a.csv d/train/b.csv d/test/a.csv", "d/**/*.csv", {"train": 4, "test": 2}),
        ("d/train/a.csv d/test/a.csv", "d/train/a.csv d/test/a.csv", {"train": 2, "test": 2}),
        ("data.csv test.csv", "data.csv test.csv", {"train": 2, "test": 2}),
        ("a.csv test.csv", "extra=a.csv train=test.csv", {"train": 2, "extra": 2}),
        ("ab_test/contest.csv ab_test/devices.csv", "ab_test", {"train": 4}),
        ("ab_test/d/a.csv e/b.csv", "ab_test/d e", {"train": 4}),
        ("my_train/a.csv my_test/a.csv", "my_train my_test", {"train": 2, "test": 2}),
        ("x=1.csv", "x=1.csv", {"train": 2}),
    ],
)
def test_splits_come_from_names(convert, files, paths, splits):
    convert.write(dict.fromkeys(files.split(), TABLE))
    convert.run(*paths.split())
    assert convert.data.splits == splits


@pytest.mark.parametrize(
    ("files", "paths", "message"),
    [
        ("d/train.csv d/submission.csv", "d", "no split matches"),
        ("train_test.csv", "train_test.csv", "both test and train"),
        ("d/a.csv", "d dev=d/a.csv", "given twice"),
        ("a.csv", "b.csv", "does not exist"),
        ("a.csv", "a.csv --format lines --delimiter ;", "--delimiter does not apply"),
        ("a.csv", "a.csv --type n=date", "one of int, float"),
        ("a.csv", "a.csv --label n --tokenize n", "both a label and tokenized"),
        ("a.csv", "a.csv --vocab-size 100", "--tokenize"),
        ("a.csv", "a.csv --resize 10", "needs images"),
        ("a.csv", "a.csv --encoding rot13", "not a text encoding"),
        ("a.csv", "a.csv --format parquet", "cannot be read as Parquet"),
    ],
)
def test_invalid_or_ambiguous_arguments_are_rejected(convert, files, paths, message):
    convert.write(dict.fromkeys(files.split(), TABLE))
    assert message in convert.fails({}, *paths.split())


def test_unsupported_formats_are_reported(convert):
    assert "Save it as CSV" in convert.fails({"a.zip": {"[Content_Types].xml": "<a/>"}})
    assert "web page" in convert.fails({"a.csv": "<!DOCTYPE html>\n<p>Sign in"})
    assert "unknown format" in convert.fails({"a.bin": bytes(range(256)) * 9})
    assert "several formats" in convert.fails({"a.csv": TABLE, "b.jsonl": '{"n": 1}\n'})


def test_a_dry_run_prints_the_types_and_writes_nothing(convert):
    convert.write({"a.csv": TABLE + "3\n"})
    convert.run("a.csv", "--dry-run", "--on-error", "skip", "--data-dir", "out")
    assert [line.split() for line in convert.out.splitlines()[-2:]] == [["n", "int64"], ["text", "text"]]
    assert "2 rows" in convert.out and "line 4" in convert.err
    assert not Path("out").exists()


def test_a_rerun_compares_file_contents(convert):
    convert({"a.csv": TABLE + "3\n"}, "--on-error", "skip")
    convert({"a.csv": TABLE + "3\n"}, "--on-error", "skip")
    assert "is current" in convert.out and len(convert.rejects) == 1
    before = os.stat("a.csv")
    convert.write({"a.csv": "n,text\n1,uno\n22,due\n\n"})
    os.utime("a.csv", ns=(before.st_atime_ns, before.st_mtime_ns))
    convert.run("a.csv", "--on-error", "skip")
    assert convert.column("text") == ["uno", "due"]
    assert not Path(convert.data.data_dir, "mine.rejects.jsonl").exists()


def test_a_holdout_keeps_a_patients_rows_together_whether_or_not_the_key_is_stored(convert):
    convert.write({"visits.csv": VISITS, "test.csv": "patient,n\nq,0\n"})
    flags = "visits.csv", "test.csv", "--holdout", "0.25", "--holdout-key", "patient"
    convert.run(*flags)
    train, dev = (set(convert.column("patient", split)) for split in ("train", "dev"))
    assert train and dev and not train & dev and len(train | dev) == 40
    held_out = convert.column("n", "dev")
    convert.run(*flags, "--columns", "n")
    assert convert.rows("dev") == [{"n": n} for n in held_out]


def test_tokenized_columns_share_a_vocabulary_or_take_the_given_ones(convert):
    files = {"a.csv": "n,a,b\n1,red fish,blue fish\n2,12,\n"}
    rows = [{"n": 1, "a": "red fish", "b": "blue fish"}, {"n": 2, "a": "12", "b": ""}]
    assert convert(files, "--tokenize", "a,b", "--vocab-size", "50") == rows
    assert list(convert.data.manifest.vocabularies) == ["vocab.mine.50.subwords"]
    convert.write({"a.txt": "red\nfish\n", "b.txt": "fish\nblue\n"})

    def ids(*flags):
        convert(files, *flags, "--force")
        first = next(convert.data.examples("train"))
        return first["a"].tolist(), first["b"].tolist()

    assert ids("--vocab", "a=a.txt", "--vocab", "b=b.txt") == ([2, 3, 1], [3, 2, 1])
    assert ids("--tokenize", "a,b", "--vocab", "a.txt") == ([2, 3, 1], [4, 3, 1])
    convert.write({"a.txt": "fish\nred\n"})
    assert "--force" in convert.fails(files, "--tokenize", "a,b", "--vocab", "a.txt")
    assert ids("--tokenize", "a,b", "--vocab", "bytes")[0][:2] == [ord("r") + 2, ord("e") + 2]


def test_urls(convert):
    convert.write(
        {"site/a/train.csv": TABLE, "site/b/train.csv": "n,text\n3,three\n", "site/all.zip": {"test.csv": TABLE}}
    )
    with serve(Path("site")) as server:
        convert.run(*(f"{server.url}/{name}" for name in ("a/train.csv", "b/train.csv", "all.zip")))
    assert convert.column("n") == [1, 2, 3] and convert.column("n", "test") == [1, 2]
    store = fsspec.filesystem("memory")
    store.pipe({"/convert/train.csv": TABLE.encode(), "/convert/dev.csv": TABLE.encode()})
    convert.run("memory://convert/*.csv")
    store.rm("/convert", recursive=True)
    assert convert.data.splits == {"train": 2, "dev": 2}


def test_the_manifest_contains_no_local_paths(convert, tmp_path):
    convert.write({"a.csv": TABLE, "b.csv": TABLE})
    convert.run(tmp_path / "a.csv", f"dev={tmp_path / 'b.csv'}")
    assert tmp_path.name not in Path(convert.data.data_dir, "mine.manifest.json").read_text()


def test_the_class_and_the_command_write_the_same_shards(convert):
    convert({"a.csv": VISITS}, "--label", "patient", "--shuffle")
    data = Csv(paths=Path("a.csv"), label="patient").generate_data("python", name="mine")
    assert Path(data.files("train")[0]).read_bytes() == Path(convert.data.files("train")[0]).read_bytes()
    data = Csv(paths="a.csv", columns=["n"]).generate_data("python", holdout=0.25, holdout_key="patient")
    assert data.splits["dev"] % 10 == 0 < data.splits["dev"]


def test_parts_give_the_same_bytes_in_other_processes(tmp_path):
    path = tmp_path / "a.jsonl"
    path.write_text("".join(f'{{"n": {n}, "text": "{"x" * 9000}"}}\n' for n in range(2500)))
    problem = JsonLines(paths=path, columns=["n"])
    assert check_problem(problem, tmp_path).splits == {"train": 2500}


def test_a_subclass_is_a_problem_like_any_other(convert):
    code = "from shardwright import registry\nfrom shardwright.plugins.convert import Csv\n"
    code += "@registry.register\nclass Visits(Csv):\n    paths = 'd'\n    label = 'patient'\n"
    convert.write({"visits.py": code, "d/train.csv": VISITS, "d/test.csv": VISITS})
    assert "is built" in shardwright("build", "visits", "--import", "visits.py").stdout
    assert "is current" in shardwright("build", "visits", "--import", "visits.py").stdout
    assert registry.load("visits").splits == {"train": 400, "test": 400}
    assert "visits.manifest.json" in contents(registry.load("visits").data_dir)


def test_loading_the_command_imports_no_heavy_modules():
    code = "import sys, shardwright.plugins.convert.command; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert not {"numpy", "pyarrow", "shardwright.plugins.convert.table"} & set(loaded)
