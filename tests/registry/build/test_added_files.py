"""A file that a problem adds is published, kept and deleted with its build."""

import io

import pytest

from shardwright import registry
from support.builds import contents, numbers, problem_of


def noted(note, suffix="notes.txt", examples=None):
    def describe(self, context):
        if note:
            assert context.add_file(suffix, note).endswith(f"toy.{suffix}")
        return {}

    return problem_of(examples or numbers(3), describe=describe)


def test_it_comes_and_goes_with_the_build(tmp_path):
    data = noted(b"first").generate_data(tmp_path)
    assert "toy.notes.txt" in data.manifest.files and contents(tmp_path)["toy.notes.txt"] == b"first"
    kept = data.tag("first")
    with pytest.raises(registry.Error):
        noted(b"second", examples=[{"n": object()}]).generate_data(tmp_path, force=True)
    assert contents(tmp_path)["toy.notes.txt"] == b"first"
    noted(io.BytesIO(b"third")).generate_data(tmp_path, force=True)
    assert contents(tmp_path)["toy.notes.txt"] == b"third"
    noted(None).generate_data(tmp_path, force=True)
    assert "toy.notes.txt" not in contents(tmp_path)
    assert contents(kept.data_dir)["toy.notes.txt"] == b"first"


def test_a_partial_rebuild_keeps_the_other_splits_files(tmp_path):
    listed = []

    def parts(self, split, context):
        listed.append(context.add_file(f"{split}.txt", split.encode()))
        return [None]

    problem = problem_of({"train": numbers(3), "dev": numbers(2)}, parts=parts)
    problem.generate_data(tmp_path / "whole")
    listed.clear()
    for split in ("dev", "train"):
        problem.generate_data(tmp_path / "parts", splits=[split])
        assert listed == [str(tmp_path / "parts" / f"toy.{split}.txt")]
        listed.clear()
    assert contents(tmp_path / "parts") == contents(tmp_path / "whole")


def test_it_never_replaces_a_users_file(tmp_path):
    (tmp_path / "toy.csv").write_text("mine")
    with pytest.raises(registry.Error, match="already exists"):
        noted(b"theirs", "csv").generate_data(tmp_path)
    assert contents(tmp_path) == {"toy.csv": b"mine"}


@pytest.mark.parametrize("suffix", ["", "../x", "a/b", "manifest.json", "builds", 3])
def test_a_bad_name_is_refused(tmp_path, suffix):
    with pytest.raises(registry.UsageError, match="cannot end the name"):
        noted(b"x", suffix).generate_data(tmp_path)


def test_a_generator_cannot_add_one(tmp_path):
    class Late(registry.Problem):
        def generator(self, split, context):
            yield {"path": context.add_file("notes.txt", b"x")}

    with pytest.raises(registry.Error, match="`describe` or `parts`"):
        Late().generate_data(tmp_path, workers=1)
