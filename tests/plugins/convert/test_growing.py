import io
import json
import random
import shutil
from pathlib import Path

import PIL.Image
import pytest

from shardwright.plugins.convert.inputs import files
from shardwright.plugins.convert.table import Table
from support.builds import contents, work_files
from support.chat_models import write_model
from support.growing import edit_docs, start_docs, write_doc


@pytest.fixture
def read(monkeypatch):
    """The names of the files whose rows are read, once for each time."""
    names, read_blocks = [], Table._read_blocks

    def noting(self, unit, *arguments):
        names.extend(file.name for file in unit)
        return read_blocks(self, unit, *arguments)

    monkeypatch.setattr(Table, "_read_blocks", noting)
    return names


@pytest.fixture
def grow(convert, read):
    """Convert incrementally, check the result against a fresh build, and return the files that were read."""

    def grow(*arguments):
        shutil.rmtree("fresh", ignore_errors=True)
        convert.run(*arguments, "--incremental", "--shuffle", "--data-dir", "fresh")
        read.clear()
        convert.run(*arguments, "--incremental", "--shuffle", "--data-dir", "data")
        assert contents("data") == contents("fresh")
        return sorted(set(read))

    return grow


def png(shade):
    PIL.Image.new("L", (4, 4), shade).save(buffer := io.BytesIO(), "PNG")
    return buffer.getvalue()


TOKENS = ["--tokenize", "text", "--vocab", "bytes"]


@pytest.mark.full
@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize(
    "flags",
    [
        [],
        ["--columns", "text", "--holdout", "0.2", "--holdout-key", "n", *TOKENS, "--pack", "16"],
        ["--dedupe-key", "text"],
    ],
    ids=["plain", "packed", "filtered"],
)
def test_any_edits_give_what_a_fresh_build_gives(grow, small_blocks, flags, seed):
    rng = random.Random(f"{flags} {seed}")
    start_docs()
    grow("docs", *flags)
    for _ in range(3):
        changed = edit_docs(rng)
        assert grow("docs", *flags) == changed or "--dedupe-key" in flags


def test_files_may_be_given_one_by_one(grow):
    start_docs()
    grow("docs/m.jsonl", "docs/y.jsonl")
    assert grow("docs/b.jsonl", "docs/m.jsonl", "docs/y.jsonl") == ["b.jsonl"]
    assert grow("docs/b.jsonl") == []


def test_a_new_split_and_files_that_are_not_read_leave_the_rest(convert, grow):
    convert.write({"docs/train.csv": "a,b\n1,x\n2,y\n", "docs/README.md": "one"})
    grow("docs")
    convert.write({"docs/test.csv": "b,a\nz,3\nw,4\n", "docs/README.md": "two"})
    assert grow("docs") == ["test.csv"]


@pytest.mark.parametrize(
    ("row", "reason"),
    [
        ({"n": 1, "kind": "new"}, "the feature 'kind' changed"),
        ({"n": 0.5, "kind": "a"}, "the feature 'n' changed"),
        ({"n": [1, 2], "kind": "a"}, "the feature 'n' changed"),
        ({"n": 1, "kind": "a", "more": "x"}, "the feature 'more' is new"),
    ],
)
@pytest.mark.full
def test_a_change_of_features_rebuilds_all_with_the_reason(convert, grow, read, row, reason):
    convert.write({"docs/a.jsonl": '{"n": 1, "kind": "a"}\n{"n": 2, "kind": "z"}\n'})
    grow("docs", "--label", "kind")
    convert.write({"docs/b.jsonl": json.dumps(row)})
    grow("docs", "--label", "kind")
    assert f"building all parts again, since {reason}" in convert.err
    assert read.count("a.jsonl") == 1  # Its first pass was kept.
    Path("docs/b.jsonl").unlink()
    assert grow("docs", "--label", "kind") == ["a.jsonl"]


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.full
def test_passes_over_single_files_find_the_features_that_one_pass_finds(convert, seed):
    rng = random.Random(seed)
    kinds = [[1, 2], [1, 0.5, None], [[1], [1, 2], [], None], ["x", None], [True, False], [{"a": 1}, {"b": "x"}, None]]
    for name in "abc":
        values = [rng.choice(kind) for kind in kinds]
        row = {f"c{at}": value for at, value in enumerate(values)} | {"label": rng.choice("pqr")}
        convert.write({f"docs/{name}.jsonl": json.dumps(row)})
    convert.run("docs", "--label", "label")
    features, rows = convert.data.manifest.features, convert.rows()
    convert.run("docs", "--label", "label", "--incremental")
    assert (convert.data.manifest.features, convert.rows()) == (features, rows)


def test_the_bad_rows_of_unchanged_files_stay_listed(convert, grow):
    convert.write({"docs/a.jsonl": '{"n": 1}\n{oops\n'})
    grow("docs", "--on-error", "skip")
    convert.write({"docs/b.jsonl": '{"n": 2}\n{oops\n'})
    assert grow("docs", "--on-error", "skip") == ["b.jsonl"]
    assert len(Path("data/mine.rejects.jsonl").read_text().splitlines()) == 2


def test_a_changed_image_rebuilds_the_table_that_refers_to_it(convert, grow):
    for name in "ab":
        convert.write({f"docs/{name}.jsonl": json.dumps({"file": f"{name}.png"}), f"docs/{name}.png": png(1)})
    grow("docs", "--type", "file=image", "--format", "jsonl")
    convert.write({"docs/b.png": png(2)})
    assert grow("docs", "--type", "file=image", "--format", "jsonl") == ["b.jsonl"]


@pytest.mark.full
def test_a_new_image_in_class_folders_rebuilds_only_its_neighbours(convert, grow, monkeypatch):
    monkeypatch.setattr(files, "_FILES_PER_SHARD", 4)
    convert.write({f"pets/{kind}/{n}.png": png(n) for kind in ("cat", "dog") for n in range(20)})
    grow("pets")
    convert.write({"pets/cat/00.png": png(99)})
    assert "cat/00.png" in (names := grow("pets")) and len(names) < 12


@pytest.mark.full
def test_the_chats_of_unchanged_files_are_not_checked_again(convert, grow):
    def chat(text):
        return json.dumps({"messages": [{"role": role, "content": text} for role in ("user", "assistant")]}) + "\n"

    command = ["docs", "--chat", "messages", "--vocab", "model", "--on-error", "skip"]
    write_model(Path("model"), "llama")
    convert.write({"docs/a.jsonl": chat("cat") + chat("mat")})
    grow(*command)
    convert.write({"docs/b.jsonl": chat("sat")})
    assert grow(*command) == ["b.jsonl"]


@pytest.mark.parametrize(
    "kind", ["yolo", pytest.param("voc", marks=pytest.mark.full), pytest.param("coco", marks=pytest.mark.full)]
)
def test_a_changed_box_or_image_rebuilds_only_its_neighbours(convert, kind, monkeypatch):
    def write(widths):
        images = [{"id": n, "file_name": f"{n}.png", "width": 4, "height": 4} for n in range(len(widths))]
        boxes = [{"id": n, "image_id": n, "category_id": 1, "bbox": [0, 0, w, 2]} for n, w in enumerate(widths)]
        coco = {"images": images, "annotations": boxes, "categories": [{"id": 1, "name": "cat"}]}
        xml = (
            "<annotation><size><width>4</width><height>4</height></size><object><name>cat</name><bndbox><xmin>0</xmin>"
        )
        xml += "<ymin>0</ymin><xmax>{}</xmax><ymax>2</ymax></bndbox></object></annotation>"
        annotations = {
            "coco": {"x/instances.json": json.dumps(coco)},
            "voc": {f"x/{n}.xml": xml.format(w) for n, w in enumerate(widths)},
            "yolo": {f"x/{n}.txt": f"0 0.5 0.5 {w / 4} 0.5" for n, w in enumerate(widths)} | {"x/classes.txt": "cat"},
        }
        convert.write(annotations[kind] | {f"x/{n}.png": png(n) for n in range(len(widths))})

    monkeypatch.setattr(files, "_FILES_PER_SHARD", 3)
    command, opened, open_file = ["x", "--format", kind, "--incremental", "--data-dir"], set(), files.InputFile.open
    write([1] * 20)
    convert.run(*command, "data")
    write([2, *[1] * 20])
    convert.run(*command, "fresh")
    monkeypatch.setattr(
        files.InputFile, "open", lambda file, fetched: opened.add(file.name) or open_file(file, fetched)
    )
    convert.run(*command, "data")
    assert contents("data") == contents("fresh")
    assert {"0.png", "20.png"} <= (images := {name for name in opened if name.endswith(".png")}) and len(images) < 12


@pytest.mark.full
def test_a_damaged_cache_costs_only_the_first_pass(grow, read):
    start_docs()
    grow("docs")
    Path("data/.shardwright/mine/cache").write_bytes(b"damaged")
    write_doc("z.jsonl")
    grow("docs")
    assert read.count("b.jsonl") == 1


def test_the_tasks_of_a_job_array_do_not_repeat_the_first_pass(convert, read):
    start_docs()
    convert.write({"docs/z.jsonl": "{oops\n"})
    command = ["docs", "--on-error", "skip", "--data-dir"]
    convert.run(*command, "plain")
    in_one_process = sorted(read)
    read.clear()
    for step in (["--prepare"], *(["--task-id", n, "--num-tasks", 3] for n in range(3)), []):
        convert.run(*command, "array", *step)
    assert sorted(read) == in_one_process
    assert contents("array") == contents("plain") and work_files("array") == []
