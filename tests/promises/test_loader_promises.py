"""The loader keeps its orders, and a saved state goes on with the same examples. Runs in progress depend on both."""

import json
from itertools import islice
from pathlib import Path

import numpy as np
import pytest

from shardwright import registry
from shardwright.registry.loader.order import shuffle_fully
from support.loading import build_sources, valid_numbers

PINS = json.loads(Path(__file__).with_name("loader.json").read_text(encoding="utf-8"))


@pytest.fixture(scope="module")
def sources(tmp_path_factory):
    return build_sources(tmp_path_factory.mktemp("sources"))


@pytest.mark.parametrize("pin", PINS["bijections"], ids=lambda pin: str(pin["size"]))
def test_the_bijection_is_unchanged(pin):
    assert shuffle_fully(np.array(pin["draws"]), pin["size"], pin["key"]).tolist() == pin["examples"]


@pytest.mark.parametrize("pin", PINS["runs"], ids=lambda pin: pin["name"])
def test_a_run_keeps_its_order_and_resumes_from_a_stored_state(sources, pin):
    source = sources["a"] if pin["mix"] is None else registry.mix(sources, **pin["mix"])
    loader = registry.Loader(source, **pin["options"])
    assert [valid_numbers(batch) for batch in islice(loader, len(pin["first"]))] == pin["first"]
    loader.load_state_dict(pin["state"])
    assert [valid_numbers(batch) for batch in islice(loader, len(pin["after"]))] == pin["after"]
