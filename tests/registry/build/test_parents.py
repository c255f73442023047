"""Lines of descent: what goes stale, what is built first, and what `info` shows."""

import json
import logging
from pathlib import Path

import pytest

from shardwright import registry
from shardwright.registry import Source, Subwords, UsageError, catalog, storage
from shardwright.registry.cli import main
from support.builds import column, numbers, problem_of


@pytest.fixture(autouse=True)
def one_worker(monkeypatch):
    monkeypatch.setenv("LOKY_MAX_CPU_COUNT", "1")


@pytest.fixture
def run(capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(catalog, "_registered", {})

    def run(*arguments):
        with pytest.raises(SystemExit) as stopped:
            main(list(arguments))
        output = capsys.readouterr()
        assert not stopped.value.code, output.err
        return output.out

    return run


def register_chain(least_words=2):
    class Raw(registry.Problem):
        sources = {"text": Source(path="raw.txt")}
        features = {"text": registry.Text()}
        shuffle = False

        def generator(self, split, context):
            yield from ({"text": line} for line in context.files["text"].lines())

    class Clean(registry.Derived):
        sources = {"raw": Source(dataset="raw")}

        def transform(self, example):
            words = example["text"].lower().split()
            return {"text": " ".join(words)} if len(words) >= least_words else None

    class Packed(registry.Derived):
        sources = {"clean": Source(dataset="clean")}
        features = {"text": registry.Text(registry.Bytes())}

    for cls in (Raw, Clean, Packed):
        registry.register(cls)


def find_rebuilt(build):
    def written():
        paths = Path(storage.data_dir(None)).glob("*-train-00000-*")
        return {(path.name.partition("-")[0], path.stat().st_ino, path.stat().st_mtime_ns) for path in paths}

    before = written()
    build()
    return {name for name, *_ in written() - before}


def test_a_chain_rebuilds_just_what_a_change_touches(run):
    def rebuilt(pack="4"):
        return find_rebuilt(lambda: run("build", "packed", "--pack", pack))

    register_chain()
    Path("raw.txt").write_text("One Two\nx\nthree four five\n")
    assert rebuilt() == {"raw", "clean", "packed"}
    assert rebuilt() == set()
    assert rebuilt(pack="8") == {"packed"}
    Path("raw.txt").write_text("ONE  two\ny\nthree four five\n")  # Cleaning undoes this change.
    assert "in raw, the source 'text' changed" in run("info", "packed")
    assert rebuilt(pack="8") == {"raw", "clean"}
    assert "built, and current" in run("info", "packed")
    register_chain(least_words=3)
    assert rebuilt(pack="8") == {"clean", "packed"}
    Path("raw.txt").write_text("six seven eight\n")
    assert rebuilt(pack="8") == {"raw", "clean", "packed"}
    assert column(registry.load("packed"), feature="text") == ["six seve", "n eight"]


def test_a_parent_is_built_again_with_its_own_flags_or_not_at_all(run, caplog):
    register_chain()
    Path("raw.txt").write_text("a b\nc d\n")
    run("build", "raw", "--max-cases", "1")
    Path("raw.txt").write_text("e f\ng h\n")
    assert column(registry.get("clean").generate_data(), feature="text") == ["e f"]
    run("build", "raw", "--shards", "2")
    Path("raw.txt").write_text("i j\n")
    logging.getLogger("shardwright").addHandler(caplog.handler)
    assert column(registry.get("clean").generate_data(), feature="text") == ["e f", "g h"]
    assert "clean is made from raw, which is not current: the source 'text' changed" in caplog.text


def test_download_fetches_for_parents_that_are_not_built(run):
    register_chain()
    Path("raw.txt").write_text("a b\n")
    assert "raw has 1 source" in run("download", "packed")


def test_info_shows_the_line_of_descent_and_what_changed(run):
    a = problem_of(numbers(3), "a").generate_data()
    b = a.derive().generate_data(name="b", max_cases=2)
    b.derive().generate_data(name="c")
    assert run("info", "c").split("Made from\n")[1].split() == ["b", b.id, "unchanged", "←", "a", a.id, "unchanged"]
    problem_of(numbers(4), "a").generate_data()
    facts = json.loads(run("info", "c", "--json"))
    assert (facts["current"], facts["reasons"]) == (False, ["a changed after b was made from it"])
    assert [one["state"] for one in facts["ancestors"]] == ["unchanged", "changed"]


def test_info_tells_test_sets_from_what_a_build_is_made_from(run):
    def build(name, text):
        return problem_of([{"text": text}], name, features={"text": registry.Text()}).generate_data()

    raw, quiz = build("raw", "a page"), build("quiz", "a b c d e f g h")
    clean = raw.derive().generate_data(name="clean", decontaminate="dataset:quiz")
    clean.derive().generate_data(name="last")
    made_from, filtered = run("info", "last").split("Made from\n")[1].split("Filtered against\n")
    assert made_from.split() == ["clean", clean.id, "unchanged", "←", "raw", raw.id, "unchanged"]
    assert filtered.split() == ["quiz", quiz.id, "unchanged", "for", "clean"]


def test_a_child_of_an_id_or_a_tag_stays_current(run):
    first = problem_of(numbers(3), "a").generate_data()
    parents = {"newest": first, "by_id": registry.load(f"a@{first.id}")}

    def build_all():
        for name, parent in parents.items():
            parent.derive().generate_data(name=name)

    build_all()
    problem_of(numbers(4), "a").generate_data()  # The first is gone now.
    assert find_rebuilt(build_all) == {"newest"}
    with pytest.raises(UsageError, match=f"by_id is made from a@{first.id}. There is no build"):
        parents["by_id"].derive().generate_data(name="by_id", seed=1)
    parents["by_tag"] = registry.load("a").tag("four")
    build_all()
    problem_of(numbers(5), "a").generate_data()
    assert find_rebuilt(build_all) == {"newest"}
    assert [registry.load(name).splits["train"] for name in parents] == [5, 3, 4]


def test_an_incremental_child_follows_its_parent():
    for start in (0, 10):  # The parts are the same ranges each time.
        child = problem_of(numbers(3, start)).generate_data().derive().generate_data(incremental=True)
        assert sorted(column(child)) == [start, start + 1, start + 2]


def test_a_child_follows_its_parents_new_vocabulary():
    for text in ("one two", "three four"):
        problem = problem_of([{"text": text}], features={"text": registry.Text(Subwords(300))})
        parent = problem.generate_data(force=True)
        child = parent.derive().generate_data()
        assert child.vocab("text").entries == parent.vocab("text").entries
        assert column(child, feature="text") == [text]


def test_a_missing_parent_and_a_circle_fail_before_any_work(run):
    for name, parent in {"x": "y", "y": "x", "orphan": "nobody"}.items():
        registry.register(type(name, (registry.Derived,), {"sources": {"parent": Source(dataset=parent)}}))
    with pytest.raises(UsageError, match="x is made from y, which is made from x"):
        registry.get("x").generate_data("data")
    with pytest.raises(UsageError, match=r"orphan is made from nobody\. There is no build of 'nobody'"):
        registry.get("orphan").generate_data("data")
    assert not Path("data").exists()
    b = problem_of(numbers(3), "a").generate_data().derive().generate_data(name="b")
    with pytest.raises(UsageError, match="a is made from b, which is made from a"):
        b.derive().generate_data(name="a")
    assert registry.load("a").tag("old").derive().generate_data(name="a", max_cases=1).splits == {"train": 1}
