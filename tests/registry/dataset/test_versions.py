"""A build has a name that never moves, and a kept build survives rebuilds and crashes."""

import dataclasses
import itertools
import json
import os
import random
import shutil
import threading
from contextlib import contextmanager, suppress
from pathlib import Path

import pytest

from shardwright import registry
from shardwright.registry import Label, Text, Tokens, storage
from shardwright.registry._util.hashes import file_sha256
from shardwright.registry.build.remove import remove_build
from shardwright.registry.dataset import versions
from shardwright.registry.dataset.manifest import Manifest
from shardwright.registry.storage import remote
from support.builds import column, numbers, problem_of


@pytest.fixture(params=["disk", "in_memory", pytest.param("bucket", marks=pytest.mark.full)])
def folder(request, tmp_path):
    return str(tmp_path / "data") if request.param == "disk" else request.getfixturevalue(request.param)


def build(folder, edition, version="1.0.0"):
    """Editions have files of the same names and sizes, so that only their content tells them apart."""
    examples = [{"text": f"e{edition} w{n}"} for n in range(4)]
    problem = problem_of(examples, version=version, splits={"train": 2}, features={"text": Text(Tokens())})
    return problem.generate_data(folder, workers=1, force=True, seed=edition)


def edition_of(name, folder):
    """The edition that a name opens, which must be whole."""
    data = registry.load(name, folder)
    hashes = data.manifest.file_hashes()
    assert {file: file_sha256(data.locate(file)) for file in hashes} == hashes
    (edition,) = {text.split()[0] for text in column(data, feature="text")}
    return int(edition[1:])


def kept_folders(folder):
    return [name for name, size in storage.listing(storage.join(folder, "toy.builds")).items() if size is None]


def test_an_id_follows_the_bytes_and_not_the_names(tmp_path):
    def id_of(examples, name="toy", features=None, version="1.0.0", **settings):
        problem = problem_of(examples, name, features=features or {}, version=version)
        return problem.generate_data(tmp_path / os.urandom(4).hex(), workers=1, **settings).id

    text = {"text": Text(Tokens())}
    assert id_of([{"text": "a"}], features=text) == id_of([{"text": "a"}], "other", text, version="2.0.0")
    different = [
        id_of([{"text": "a"}], features=text),
        id_of([{"text": "b"}], features=text),  # The same shard, with another vocabulary.
        id_of(numbers(2), features={"n": Label(["no", "yes"])}),
        id_of(numbers(2), features={"n": Label(["yes", "no"])}),  # The same shard, with other names.
        id_of(numbers(2)),
        id_of(numbers(3)),
        id_of({"dev": numbers(2)}),
        id_of(numbers(2), shards=2),
    ]
    assert len(set(different)) == len(different)


def test_the_manifest_stores_the_id_and_other_files_stay_out_of_it(tmp_path):
    manifest = build(tmp_path, 1).manifest
    stored = json.loads((tmp_path / "toy.manifest.json").read_bytes())
    assert (stored["format"], stored["id"]) == (2, manifest.id)
    assert dataclasses.replace(manifest, files={"toy.notes": {"sha256": "0"}}).id == manifest.id


def test_a_replaced_build_is_kept_if_tagged_or_the_last_of_its_version(folder):
    first = build(folder, 1)
    first.tag("run42")
    dropped, last = build(folder, 2).id, build(folder, 3).id
    newest = build(folder, 4, "2.0.0").id
    names = {"toy": 4, "toy:2.0.0": 4, f"toy@{newest}": 4, "toy:1.0.0": 3, f"toy@{last[:6].upper()}": 3}
    names |= {"toy@run42": 1, f"toy@{first.id}": 1, "toy:1.0.0@run42": 1}
    assert {name: edition_of(name, folder) for name in names} == names
    assert len(kept_folders(folder)) == 2
    with pytest.raises(registry.UsageError, match=rf"has {newest} \(version 2.0.0, newest\), {last} .* tag run42"):
        registry.load(f"toy@{dropped}", folder)


@pytest.mark.parametrize("seed", range(4))
def test_any_history_keeps_what_it_should_and_no_more(tmp_path, seed):
    draw, tags, last = random.Random(seed), {}, {}
    for _ in range(10):
        edition, version = draw.randrange(3), draw.choice("12")
        data = build(tmp_path, edition, version)
        last[version] = edition
        if draw.random() < 0.4:
            data.tag(tag := draw.choice("xy"), force=True)
            tags[tag] = version, edition
        assert {tag: edition_of(f"toy@{tag}", tmp_path) for tag in tags} == {t: e for t, (_, e) in tags.items()}
        assert {version: edition_of(f"toy:{version}", tmp_path) for version in last} == last
        assert len(kept_folders(str(tmp_path))) == len({*tags.values(), *(last.items() - {(version, edition)})})


def test_a_kept_build_is_a_data_folder_with_linked_shards_and_its_own_vocabulary(tmp_path):
    data = build(tmp_path / "data", 1)
    kept = data.tag("run42")
    assert all(map(os.path.samefile, data.files("train"), kept.files("train")))
    assert sorted(map(str, (tmp_path / "data").glob("toy-*"))) == data.files("train")
    with open(tmp_path / "data" / "vocab.toy.tokens", "a") as vocabulary:
        vocabulary.write("edited\n")
    shutil.rmtree(tmp_path / "data" / ".shardwright")
    assert edition_of("toy@run42", shutil.move(tmp_path / "data", tmp_path / "moved")) == 1
    assert edition_of("toy", tmp_path / "moved" / Path(kept.data_dir).relative_to(tmp_path / "data")) == 1


def test_a_reader_of_a_tag_outlives_rebuilds(folder):
    build(folder, 1).tag("run42")
    data = registry.load("toy@run42", folder)
    examples = data.examples(epochs=3)
    read = [next(examples)]
    for edition, version in [(2, "1.0.0"), (3, "2.0.0"), (1, "1.0.0")]:
        build(folder, edition, version)
        read += itertools.islice(examples, 3)
    assert [data.decode(example)["text"][:2] for example in [*read, *examples]] == ["e1"] * 12


def test_a_tag_moves_only_by_force(folder):
    first = build(folder, 1)
    first.tag("best").tag("best").tag("also")
    second = build(folder, 2)
    with pytest.raises(registry.UsageError, match=f"already the build {first.id}.*--force"):
        second.tag("best")
    assert edition_of("toy@best", folder) == 1
    second.tag("best", force=True)
    assert (edition_of("toy@best", folder), edition_of("toy@also", folder)) == (2, 1)


@pytest.mark.parametrize(
    "tag", ["", "..", "../x", "a/b", "a\\b", "/x", "a b", "a\n", "a@b", "a:b", "3fa9c1", 42, "x" * 101]
)
def test_a_bad_tag_is_refused(tmp_path, tag):
    data = build(tmp_path, 1)
    with pytest.raises(registry.UsageError, match="cannot be a tag"):
        data.tag(tag)
    with pytest.raises(registry.UsageError, match=f"There is no build .* has {data.id}"):
        registry.load(f"toy@{tag}", tmp_path)
    assert not (tmp_path / "toy.builds").exists()


def test_a_version_names_no_path(tmp_path):
    build(tmp_path / "data", 1, "../../v 1")
    build(tmp_path / "data", 2)
    assert edition_of("toy:../../v 1", tmp_path / "data") == 1
    assert os.listdir(tmp_path) == ["data"] and len(kept_folders(str(tmp_path / "data"))) == 1


def test_an_ambiguous_id_lists_its_matches(tmp_path, monkeypatch):
    monkeypatch.setattr(Manifest, "id", property(lambda manifest: f"abcdef{manifest.settings['seed']:010}"))
    build(tmp_path, 1)
    build(tmp_path, 2, "2.0.0")
    with pytest.raises(registry.UsageError, match=r"ambiguous: it matches abcdef0+2 .* abcdef0+1"):
        registry.load("toy@abcdef", tmp_path)


def test_two_versions_with_the_same_bytes(tmp_path):
    (shared,) = {build(tmp_path, 1, version).id for version in "123"}
    assert [registry.load(f"toy:{version}", tmp_path).manifest.version for version in "123"] == list("123")
    with pytest.raises(registry.UsageError, match="ambiguous"):
        remove_build(f"toy@{shared}", str(tmp_path), force=True)
    remove_build(f"toy:2@{shared}", str(tmp_path), force=False)
    assert [one.manifest.version for one in versions.list_builds("toy", str(tmp_path))] == ["3", "1"]


def test_a_build_that_is_gone_or_damaged_cannot_be_tagged(tmp_path):
    first, second = build(tmp_path, 1), build(tmp_path, 2)
    with pytest.raises(registry.Error, match="replaced or removed"):
        first.tag("late")
    (tmp_path / "vocab.toy.tokens").write_text("edited")
    with pytest.raises(registry.DataError, match=r"vocab\.toy\.tokens has changed"):
        second.tag("late")
    assert not kept_folders(str(tmp_path))


def test_what_is_left_of_a_damaged_version_is_kept(tmp_path, caplog):
    build(tmp_path, 1)
    original = (tmp_path / "vocab.toy.tokens").read_bytes()
    (tmp_path / "vocab.toy.tokens").write_text("edited")
    build(tmp_path, 2, "2.0.0")
    assert "toy:1.0.0 is kept, but incomplete: vocab.toy.tokens has changed" in caplog.text
    Path(registry.load("toy:1.0.0", tmp_path).data_dir, "vocab.toy.tokens").write_bytes(original)
    assert edition_of("toy:1.0.0", tmp_path) == 1


@pytest.mark.parametrize("file", ["toy-train-00000-of-00002", "vocab.toy.tokens", "toy.manifest.json"])
def test_building_the_same_bytes_repairs_a_kept_build(tmp_path, file):
    path = Path(build(tmp_path, 1).tag("run42").data_dir, file)
    path.write_bytes(path.read_bytes()[::-1])
    build(tmp_path, 1)
    assert edition_of("toy@run42", tmp_path) == 1


def test_a_tag_opens_when_the_newest_manifest_is_damaged(tmp_path):
    build(tmp_path, 1).tag("run42")
    build(tmp_path, 2)
    (tmp_path / "toy.manifest.json").write_text("{")
    assert edition_of("toy@run42", tmp_path) == 1
    with pytest.raises(registry.DataError, match="is damaged"):
        registry.load("toy:1.0.0", tmp_path)


def test_a_lost_record_loses_no_build(tmp_path):
    tagged = build(tmp_path, 1).tag("run42").id
    build(tmp_path, 2)
    (record := tmp_path / "toy.builds" / "tags.json").write_text("{")
    with pytest.raises(registry.DataError, match=r"tags\.json is damaged"):
        registry.load("toy@run42", tmp_path)
    with pytest.raises(registry.DataError, match=r"tags\.json is damaged"):
        build(tmp_path, 3)
    assert edition_of("toy", tmp_path) == 2
    record.unlink()
    build(tmp_path, 3).tag("other")
    build(tmp_path, 4)
    assert edition_of(f"toy@{tagged}", tmp_path) == 1


def test_tagging_does_not_wait_for_a_running_build(tmp_path):
    data = build(tmp_path, 1)
    with storage.locked(str(tmp_path / ".shardwright" / "toy" / "lock"), "building"):
        (thread := threading.Thread(target=data.tag, args=["run42"])).start()
        thread.join(60)
        assert edition_of("toy@run42", tmp_path) == 1


class Killed(BaseException):
    pass


@contextmanager
def killed_at(point, folder):
    """From that change on, the block changes no file, even to clean up. The list says whether it got that far."""
    counter, happened = itertools.count(), []

    def guard(change):
        def call(path, *arguments, **options):
            if not str(path).endswith("lock") and next(counter) >= point:
                happened.append(True)
                raise Killed
            return change(path, *arguments, **options)

        return call

    module = remote if storage.is_remote(folder) else os
    changes = (
        ["writing", "move", "delete", "delete_folder"] if module is remote else ["replace", "link", "remove", "unlink"]
    )
    with pytest.MonkeyPatch.context() as patch, suppress(Killed):
        for name in changes:
            patch.setattr(module, name, guard(getattr(module, name)))
        yield happened
    for path in storage.filesystem(folder).find(folder) if module is remote else ():
        if path.endswith(".claim"):  # Leases would expire in a minute.
            storage.filesystem(folder).rm_file(path)


# Each starts from these names, and changes some. None stands for no build.
BEFORE = {"toy": 3, "toy:3": 3, "toy:2": 2, "toy:1": 1, "toy@old": 0, "toy@new": None, "toy:4": None}
ACTIONS = {
    "new version": (lambda folder: build(folder, 4, "4"), {"toy": 4, "toy:4": 4}),
    "earlier version": (lambda folder: build(folder, 4, "1"), {"toy": 4, "toy:1": 4}),
    "same version": (lambda folder: build(folder, 4, "3"), {"toy": 4, "toy:3": 4}),
    "tag": (lambda folder: registry.load("toy", folder).tag("new"), {"toy@new": 3}),
    "move a tag": (lambda folder: registry.load("toy", folder).tag("old", force=True), {"toy@old": 3}),
    "remove": (lambda folder: remove_build("toy:2", folder, force=False), {"toy:2": None}),
    "remove a tagged build": (lambda folder: remove_build("toy@old", folder, force=True), {"toy@old": None}),
}


def editions(folder):
    found = dict.fromkeys(BEFORE)
    for name in found:
        with suppress(registry.UsageError):
            found[name] = edition_of(name, folder)
    return found


@pytest.fixture(scope="module")
def history(tmp_path_factory):
    folder = tmp_path_factory.mktemp("history")
    build(folder, 0, "1").tag("old")
    for edition in (1, 2, 3):
        build(folder, edition, str(edition))
    return folder


def kill(action, point, history, folder):
    """Check what a kill leaves, and that the work can be done again. Return whether the action got that far."""
    for file in history.rglob("*"):
        if file.is_file():
            storage.write(storage.join(folder, *file.relative_to(history).parts), file.read_bytes(), durable=False)
    act, changes = ACTIONS[action]
    with killed_at(point, folder) as happened:
        act(folder)
    left = editions(folder)
    assert left in (BEFORE, BEFORE | changes), point
    if left == BEFORE:
        act(folder)
    build(folder, (BEFORE | changes)["toy"], registry.load("toy", folder).manifest.version)
    assert editions(folder) == BEFORE | changes, point
    listed = versions.list_builds("toy", folder)
    assert all(one.tags or one == versions.find_builds(f"toy:{one.manifest.version}", folder)[0] for one in listed)
    assert len(kept_folders(folder)) == sum(bool(one.tags) or not one.is_newest for one in listed), point
    return bool(happened)


@pytest.mark.parametrize("action", ACTIONS)
def test_a_kill_at_seeded_points_loses_no_kept_build(history, tmp_path, in_memory, action):
    draw, changes = random.Random(action), 60 if "version" in action else 8
    points = [(draw.randrange(changes), f"{root}/{n}") for n, root in enumerate([tmp_path, tmp_path, in_memory])]
    assert sum(kill(action, point, history, folder) for point, folder in points) >= 2


@pytest.mark.full
@pytest.mark.parametrize("on_disk", [True, False])
@pytest.mark.parametrize("action", ACTIONS)
def test_a_kill_at_any_point_loses_no_kept_build(history, tmp_path, in_memory, action, on_disk):
    point = 0
    while kill(action, point, history, f"{tmp_path if on_disk else in_memory}/{point}"):
        point += 1
    assert point > 5
