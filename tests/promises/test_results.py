"""Builds keep their bytes, readers keep their orders, and released builds stay current. Version 0.1 wrote the pins."""

import json
from pathlib import Path

import pytest

from support import releases

PINS = json.loads(Path(__file__).with_name("results.json").read_text(encoding="utf-8"))


@pytest.mark.parametrize("name", PINS["builds"])
def test_a_build_keeps_its_bytes(name, tmp_path):
    assert releases.build_hashes(name, tmp_path) == PINS["builds"][name]


@pytest.mark.parametrize("name", releases.COMMANDS)
def test_a_command_keeps_its_bytes(name, tmp_path, monkeypatch):
    monkeypatch.chdir(releases.copy_released(tmp_path))
    releases.run_command(name, "again")
    released = {file: digest for file, digest in releases.hashes("data").items() if name in file}
    assert released and releases.hashes("again") == released


@pytest.mark.parametrize("name", releases.COMMANDS)
def test_a_released_build_stays_current(name, tmp_path, monkeypatch):
    monkeypatch.chdir(releases.copy_released(tmp_path))
    manifest = Path("data", f"{name}.manifest.json")
    before = manifest.read_bytes()
    assert f"{name} is current" in releases.run_command(name, "data").out
    assert manifest.read_bytes() == before


@pytest.mark.parametrize("layout", PINS["orders"])
def test_the_readers_keep_their_orders(layout, tmp_path):
    data = releases.build_to_read(tmp_path, shuffle=layout == "shuffled")
    assert {reader: releases.orders(data, reader) for reader in PINS["orders"][layout]} == PINS["orders"][layout]
