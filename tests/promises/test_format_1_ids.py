"""Builds of format 1 have ids that never change, and can be tagged, kept and copied as they are."""

import shutil
from pathlib import Path

import pytest

from shardwright import registry
from support.builds import contents, numbers, problem_of
from support.inspecting import run

FOLDER = Path(__file__).with_name("format_1")
IDS = {"kept": "c7f3609bbee1e8a6", "kept_gzip": "5a341872479f7bf3"}


@pytest.mark.parametrize("name", IDS)
def test_the_id_is_pinned(name):
    assert registry.load(f"{name}@{IDS[name]}", FOLDER).id == registry.load(name, FOLDER).id == IDS[name]


@pytest.mark.parametrize("name", IDS)
@pytest.mark.parametrize("reference", ["@release", ":1.0.0"])
def test_it_is_kept_and_copied_byte_for_byte(name, reference, tmp_path):
    folder = shutil.copytree(FOLDER, tmp_path / "data")
    released = registry.load(name, folder)
    files = {file: contents(FOLDER)[file] for file in [*released.manifest.file_hashes(), f"{name}.manifest.json"]}
    if reference == "@release":
        released.tag("release")
        assert contents(folder) == contents(FOLDER)
    problem_of(numbers(2), name, version="2.0.0").generate_data(folder, workers=1)
    assert contents(registry.load(name + reference, folder).data_dir) == files
    assert run("verify", name + reference, "--data-dir", folder, "--json").json["examples"] == 4
    run("copy", name + reference, tmp_path / "copy", "--data-dir", folder)
    assert contents(tmp_path / "copy") == files
