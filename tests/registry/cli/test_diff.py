from shardwright.registry import Label, Source
from support.builds import numbers, problem_of
from support.inspecting import review_problem, reviews, run


def diff(folder, first, second, **settings):
    first.generate_data(folder / "a")
    second.generate_data(folder / "b", **settings)
    found = run("diff", folder / "a", folder / "b", "toy", "--json").json
    assert found["same"] == (not found["differences"])
    table = " ".join(run("diff", folder / "a", folder / "b", "toy").out.split())
    return {" ".join(one["what"]): (one["a"], one["b"]) for one in found["differences"]}, table


def test_equal_builds(tmp_path):
    found, table = diff(tmp_path, review_problem(), review_problem())
    assert not found and "the same" in table


def test_another_seed_changes_only_the_bytes(tmp_path):
    found, table = diff(tmp_path, problem_of(numbers(20)), problem_of(numbers(20)), seed=1)
    assert list(found) == ["settings seed", "shards train toy-train-00000-of-00001"]
    assert "settings seed 429459 → 1 shards train different bytes in 1 of 1" in table


def test_vocabulary_counts_and_splits(tmp_path):
    more = review_problem({"train": [*reviews(12), {"text": "new", "label": "pos"}]})
    found, _ = diff(tmp_path, review_problem(), more)
    (entries,) = (values for what, values in found.items() if what.endswith(" entries"))
    assert entries[1] == entries[0] + 1
    assert found["splits train examples"] == (12, 13) and found["splits dev"][1] is None


def test_options_sources_and_features(tmp_path):
    def problem(names, year):
        (tmp_path / f"{year}.txt").write_text(names)
        declared = {"sources": {"text": Source(path=tmp_path / f"{year}.txt")}, "features": {"n": Label(list(names))}}
        return problem_of(numbers(2), year=year, __annotations__={"year": int}, **declared)

    found, table = diff(tmp_path, problem("abcdef", 2014), problem("abcXefg", 2017))
    assert found["options year"] == (2014, 2017) and found["sources text size"] == (6, 7)
    assert 'features n names 6 → 7 items, first differing at 3: "d" → "X"' in table


def test_a_folder_without_the_build(tmp_path):
    review_problem().generate_data(tmp_path / "a")
    assert str(tmp_path / "b") in run("diff", tmp_path / "a", tmp_path / "b", "toy", code=2).err
