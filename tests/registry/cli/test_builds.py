"""`builds`, `tag` and `remove`, and the names of builds in the other commands."""

import pytest

from shardwright import registry
from shardwright.registry import storage
from support.builds import column, numbers, problem_of
from support.inspecting import run, write_examples


def build(count, version="1.0.0", data_dir=None):
    return problem_of(numbers(count), version=version, shuffle=False).generate_data(data_dir, workers=1, force=True)


@pytest.fixture
def ids():
    """A tagged build of 1 example, the last of version 1.0.0 with 2, and the newest with 3."""
    first = build(1).id
    assert first in run("tag", "toy", "run42").out
    return [first, build(2).id, build(3, "2.0.0").id]


def listed(*arguments):
    return [(one["id"], one["version"], one["tags"], one["newest"]) for one in run("builds", "--json", *arguments).json]


def test_builds_lists_them_newest_first(ids):
    wanted = [(ids[2], "2.0.0", [], True), (ids[1], "1.0.0", [], False), (ids[0], "1.0.0", ["run42"], False)]
    assert listed() == listed("toy") == wanted
    assert listed("toy@run42") == wanted[2:]
    assert run("builds").out.splitlines()[3].split()[:6] == ["toy", ids[0], "1.0.0", "run42", "train", "1"]
    assert "Did you mean toy?" in run("builds", "toyy", code=2).err


def test_the_commands_on_a_store(store):
    first = build(1, data_dir=store)
    run("tag", "toy", "run42", "--data-dir", store)
    second = build(2, data_dir=store).id
    assert listed("--data-dir", store) == [(second, "1.0.0", [], True), (first.id, "1.0.0", ["run42"], False)]
    assert run("builds", "--data-dir", store, "--json").json[1]["size"] == first.manifest.splits["train"].size
    run("remove", "toy@run42", "--force", "--data-dir", store)
    assert listed("--data-dir", store) == [(second, "1.0.0", [], True)]


def test_every_command_takes_these_names(ids, tmp_path):
    for count, name in [(1, "toy@run42"), (1, f"toy@{ids[0][:8]}"), (2, "toy:1.0.0"), (3, "toy:2.0.0")]:
        assert len(run("show", name, "--json").lines) == count
        assert run("info", name, "--json").json["id"] == ids[count - 1]
        assert run("verify", name, "--json").json["examples"] == count
        assert run("report", name, "--json").json["splits"]["train"]["examples"] == count
        assert run("diff", name, "toy", "--json").json["ids"] == [ids[count - 1], ids[2]]
        assert f"id {ids[count - 1]}" in run("copy", name, tmp_path, "--force").out
        assert column(registry.load("toy", tmp_path)) == list(range(count))
    assert run("diff", tmp_path, storage.data_dir(), "toy:1.0.0", "--json").json["same"]
    assert "name the dataset too" in run("diff", tmp_path, storage.data_dir(), code=2).err


@pytest.mark.parametrize("name", ["toy@run43", "toy@abcdef12", "toy:3.0.0", "toy@", "toy@../../x"])
@pytest.mark.parametrize("command", ["show", "info", "verify", "remove"])
def test_an_unknown_name_lists_those_that_there_are(ids, command, name):
    error = run(command, name, code=2).err
    assert all(known in error for known in [*ids, "run42", "2.0.0"])


def test_a_problem_with_options_and_its_id(tmp_path):
    (text := tmp_path / "a.txt").write_text("one\ntwo\n")
    flags = "--set", f"path={text}"
    built = run("build", "char_lines", *flags, "--workers", 1).out
    run("tag", "char_lines", "run42", *flags)
    assert f"id {run('info', 'char_lines@run42', *flags, '--json').json['id']}" in built


def test_remove_needs_force_for_a_tagged_or_newest_build(ids):
    for name, state in [
        ("toy@run42", "tagged"),
        (f"toy@{ids[0]}", "tagged"),
        ("toy", "newest"),
        ("toy:2.0.0", "newest"),
    ]:
        error = run("remove", name, code=2).err
        assert state in error and "--force" in error
    run("remove", "toy:1.0.0")
    run("remove", "toy", "--force")
    assert listed() == [(ids[0], "1.0.0", ["run42"], False)]
    assert column(registry.load("toy@run42")) == [0]
    run("remove", "toy@run42", "--force")
    assert not [name for name, size in storage.listing(storage.data_dir()).items() if size is not None]
    assert "no builds" in run("builds").out
    assert build(3, "2.0.0").id == ids[2]


def test_moving_and_deleting_a_tag(ids):
    assert "--force" in run("tag", "toy", "run42", code=2).err
    assert "--force" in run("tag", "toy", "run42", "--delete", code=2).err
    run("tag", "toy:1.0.0", "run42", "--force")
    assert [(one[0], one[2]) for one in listed()] == [(ids[2], []), (ids[1], ["run42"])]
    run("tag", "toy", "run42", "--delete")
    assert [(one[0], one[2]) for one in listed()] == [(ids[2], []), (ids[1], [])]


def test_copy_brings_back_a_kept_build(ids):
    run("copy", "toy@run42", storage.data_dir(), "--force")
    assert listed() == [(ids[0], "1.0.0", ["run42"], True), (ids[2], "2.0.0", [], False)]


def test_a_file_with_an_at_sign_is_still_a_file(ids, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_examples("toy@2024.tfrecord", numbers(5))
    for name in ("toy@2024.tfrecord", "toy@*"):
        assert run("verify", name, "--json").json["examples"] == 5


def test_a_folder_of_sources_is_not_taken_for_a_build(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    storage.write(str(tmp_path / "pets" / "README"), b"These are my pets.\n")
    error = run("show", "pets", code=2).err
    assert "no build of 'pets'" in error and "holds no TFRecord files" in error and "shardwright build pets" in error
    write_examples("pets/part", numbers(2))
    assert len(run("show", "pets", "--json").lines) == 2
