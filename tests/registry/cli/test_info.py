import pytest

from shardwright import registry
from shardwright.registry import Label, Source, Text, Tokens, catalog
from support.inspecting import build_reviews, run, write_examples


class Notes(registry.Problem):
    """Lines of a file."""

    license = "CC0"
    path: str = "notes.txt"
    least: int = 1
    features = {"line": Text(Tokens()), "odd": Label(["no", "yes"])}

    @property
    def sources(self):
        return {"notes": Source(path=self.path)}

    def parts(self, split, context):
        return [0, 1, 2]

    def generator(self, split, context):
        for line in list(context.files["notes"].lines())[context.part :: 3]:
            if len(line) < self.least:
                context.skip("too short")
            else:
                yield {"line": line, "odd": len(line) % 2}


@pytest.fixture
def notes(tmp_path, monkeypatch):
    catalog.claims()
    monkeypatch.setitem(catalog._registered, (__name__, "notes"), Notes)
    monkeypatch.chdir(tmp_path)
    (tmp_path / "notes.txt").write_text("one two\n\nthree\nfour\n")
    return tmp_path / "notes.txt"


def status(*arguments):
    facts = run("info", *arguments, "--json").json
    return facts["current"], facts["reasons"]


def test_a_problem_that_is_not_built():
    words = " ".join(run("info", "sentiment_imdb").out.split())
    for fact in (
        "Movie reviews",
        "not built",
        "train 10 shards",
        "2 classes: 0 = neg, 1 = pos",
        "about 8,192",
        "homepage http",
    ):
        assert fact in words
    source = run("info", "imdb", "--json").json["sources"]["reviews"]
    assert source["location"].endswith("aclImdb_v1.tar.gz") and not source["present"]
    assert "Did you mean imdb?" in run("info", "imbd", code=2).err


def test_every_problem_in_the_catalogue_can_be_described():
    for name in registry.names():
        assert "not built" in run("info", name).out


def test_a_build(notes):
    data = Notes().generate_data()
    words = " ".join(run("info", "notes").out.split())
    size = data.vocab("line").vocab_size
    for fact in ("built, and current", "3 examples 1 shard", "skipped 1: too short", "least 1 int", "licence CC0"):
        assert fact in words
    assert f"a vocabulary of {size} " in words and data.manifest.sources["notes"]["sha256"][:12] in words


def test_why_a_build_is_not_current(notes, monkeypatch):
    data = Notes().generate_data()
    notes.write_text("other\n")
    assert status("notes") == (False, ["the source 'notes' changed"])
    monkeypatch.setattr(Notes, "version", "2.0.0")
    registry.storage.delete(data.files("train")[0])
    reasons = status("notes")[1]
    assert "the problem's version changed from 1.0.0 to 2.0.0" in reasons and "is missing" in reasons[-1]


def test_its_own_flags_and_options_do_not_make_a_build_stale(notes):
    Notes(least=5).generate_data(seed=7, compression="gzip")
    assert status("notes_least_5") == status("notes", "--set", "least=5") == (True, [])
    assert 'seed 7, compression "gzip"' in run("info", "notes_least_5").out


def test_when_freshness_is_unknown(notes):
    Notes(path=str(notes)).generate_data(name="mine")
    assert status("mine") == (None, ["the manifest keeps no folders; give --set path=..."])
    assert status("mine", "--set", f"path={notes}") == (True, [])
    folder = build_reviews()
    assert status("toy")[0] is None and "--import for a problem of your own" in status("toy")[1][0]
    (folder / "toy-dev-00000-of-00001").write_bytes(b"")
    assert status("toy")[0] is False


def test_the_missing_tasks_of_a_job_array(notes):
    Notes().generate_data(prepare=True)
    assert "0 of 3 parts are finished" in run("info", "notes").out
    Notes().generate_data(task_id=1, num_tasks=3)
    assert "1 of 3 parts are finished; missing task ids: 0, 2" in run("info", "notes").out
    Notes().generate_data()
    assert run("info", "notes", "--json").json["job_array"] is None


def test_files_without_a_manifest(tmp_path):
    write_examples(tmp_path / "x-train-00000-of-00001", [{"ids": [1, 2, 3], "w": 0.5}, {"ids": [4]}])
    words = " ".join(run("info", tmp_path / "x-*").out.split())
    assert "train 2 examples" in words and "ids int64, 1 to 3 values w float, 1 value, in 1 of 2" in words
    assert "1 shard with no manifest" in run("info", "x", "--data-dir", tmp_path).out
