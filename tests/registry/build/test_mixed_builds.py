"""A build never mixes old input with new, or stores something other than what was asked for."""

import os
from pathlib import Path

import numpy as np
import pytest
from PIL import Image as Pillow

from shardwright import registry
from shardwright.registry import Batch, Image, Label, Source, Tensor
from shardwright.registry.build import file_snapshots
from support.builds import column, numbers, problem_of


@pytest.fixture(autouse=True)
def in_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


class TwoParts(registry.Problem):
    """Multiplies a source by an undeclared file. Files named after an event make it happen."""

    sources = {"number": Source(path="number")}
    features = {"n": Tensor("int64")}

    def parts(self, split, context):
        return [0, 1]

    def generator(self, split, context):
        if os.path.exists("edit"):
            os.replace("edit", "number")
        if context.part and os.path.exists("fail"):
            os.remove("fail")
            raise OSError("stopped")
        yield {"n": int(Path(context.files["number"].path).read_text()) * int(Path("factor").read_text())}


def write(**files):
    for name, content in files.items():
        Path(name).write_text(str(content))


@pytest.mark.parametrize(("force", "expected"), [(False, [1, 10]), (True, [10, 10])])
def test_force_starts_from_nothing(force, expected):
    write(number=1, factor=1, fail="")
    with pytest.raises(registry.Error, match="stopped"):
        TwoParts().generate_data(workers=1)
    write(factor=10)
    assert sorted(column(TwoParts().generate_data(workers=1, force=force))) == expected


@pytest.mark.parametrize("events", [{}, {"fail": ""}], ids=["noticed", "interrupted first"])
def test_tasks_that_read_a_changed_source_are_not_resumed(events):
    write(number=1, factor=1, edit=2, **events)
    with pytest.raises(registry.Error, match="stopped" if events else "changed while it was read"):
        TwoParts().generate_data(workers=1)
    write(number=1)
    assert column(TwoParts().generate_data(workers=1)) == [1, 1]


def test_a_task_of_an_array_discards_what_it_read_from_a_changed_source():
    write(number=1, factor=1, edit=2)
    TwoParts().generate_data(workers=1, prepare=True)
    with pytest.raises(registry.Error, match="changed while it was read"):
        TwoParts().generate_data(workers=1, task_id=0, num_tasks=1)
    write(number=1)
    assert column(TwoParts().generate_data(workers=1)) == [1, 1]


def test_a_source_that_was_rewritten_during_a_build_gets_a_warning(caplog):
    write(number=1, factor=1, edit=1)
    TwoParts().generate_data(workers=1)
    assert "'number' was written to during the build" in caplog.text


@pytest.mark.parametrize("settings", [{}, {"max_cases": 9}], ids=["encoded at once", "spooled"])
@pytest.mark.parametrize("wrap", [lambda path: {"n": path}, lambda path: Batch({"n": [path]})], ids=["dict", "batch"])
def test_a_reused_path_gives_each_example_its_own_content(wrap, settings):
    def generator(self, split, context):
        for shade in range(4):
            Pillow.new("L", (1, 1), shade).save("frame.png")
            yield wrap(Path("frame.png"))
        os.remove("frame.png")

    problem = problem_of([], generator=generator, features={"n": Image((1, 1, 1))})
    data = problem.generate_data(workers=1, shuffle=False, **settings)
    assert [example["n"].item() for example in data.examples("train")] == [0, 1, 2, 3]


def test_a_file_that_is_older_than_the_generator_is_not_copied(monkeypatch):
    write(old="content")
    monkeypatch.setattr(file_snapshots, "_CLOCK_MARGIN", -60)
    path, size = file_snapshots.FileSnapshots().save(Path("old"))
    assert (type(path), path, size) == (type(Path()), Path("old").absolute(), 7)


@pytest.mark.parametrize(
    ("feature", "forms", "is_mixed"),
    [
        (Tensor("int64", (1, 2)), ([[1, 2]], np.array([[1, 2]])), True),
        (Tensor("float32", (1,)), ([0.1], np.array([0.1], "float32")), True),
        (Label(["no", "yes"]), ("yes", 1), True),
        (Tensor("int64", (None,)), ([1, 2], np.array([1, 2]), (1, 2), []), False),
        (Tensor("float32"), (1, 1.0, np.int64(1)), False),
    ],
)
def test_a_holdout_warns_of_mixed_forms(caplog, feature, forms, is_mixed):
    problem_of([{"n": form} for form in forms], features={"n": feature}).generate_data(holdout=0.5, workers=1)
    assert ("mixed forms" in caplog.text and "--dedupe" in caplog.text) == is_mixed


class Scaled(registry.Feature):
    def __init__(self, scale=1):
        self.scale = scale

    def keys(self, name):
        return Tensor("int64").keys(name)

    def encode(self, name, values):
        return Tensor("int64").encode(name, [value * self.scale for value in values])

    def read(self, name, stored):
        return stored[name][0] // self.scale


class Described(Scaled):
    def settings(self):
        return {"scale": self.scale}


def test_a_feature_whose_settings_lose_state_is_refused():
    with pytest.raises(registry.UsageError, match=r"Scaled\.settings\(\) leaves out scale"):
        problem_of([{"n": 7}], features={"n": Scaled(100)}).generate_data(workers=1)
    for feature in (Scaled(), Described(100)):
        assert column(problem_of([{"n": 7}], features={"n": feature}).generate_data(workers=1)) == [7]


FLAGS = ("dedupe", "shuffle", "force", "check", "offline", "trust_local", "prepare")
OTHERS = {"name": 1, "holdout_key": 0, "splits": [1], "data_dir": 3, "runner_args": [1], "seed": "1", "pack": True}


@pytest.mark.parametrize(("name", "value"), (dict.fromkeys(FLAGS, "false") | OTHERS).items())
def test_a_setting_of_the_wrong_type_is_refused(name, value):
    with pytest.raises(registry.UsageError, match=f"{name} must be"):
        problem_of(numbers(1)).generate_data(**{name: value})


@pytest.mark.parametrize(
    "name", ["shuffle", "in_order", "infer_other_features", "packed_length", "packed_spacing", "holdout", "dealing"]
)
def test_an_attribute_of_the_wrong_type_is_refused(name):
    with pytest.raises(registry.UsageError, match=f"`{name}`"):
        problem_of(numbers(1), **{name: "false"}).generate_data()


def test_numbers_still_serve_as_switches():
    assert problem_of(numbers(2) * 2).generate_data(dedupe=1, shuffle=np.False_, workers=1).splits == {"train": 2}
