"""docs/example-plugin, installed with pip as its users would."""

import ast
import json
import shutil
from pathlib import Path

import pytest
from PIL import ImageColor

from shardwright import registry
from support.workshop import Workshop

pytestmark = pytest.mark.full
PROJECT = Path(__file__).parents[1] / "docs" / "example-plugin"


@pytest.fixture(scope="module")
def shop(tmp_path_factory):
    shop = Workshop(tmp_path_factory.mktemp("example"))
    shutil.copytree(PROJECT, shop.root / "project")  # pip leaves files in the folder that it builds from.
    shop.pip_install("./project")
    for name in ("color_names", "color_families"):
        shop.run("build", name, "--data-dir", "data")
    return shop


def test_it_is_listed_with_what_it_adds(shop):
    entry = shop.plugins()["colors"]
    assert (entry["package"], entry["version"]) == ("shardwright-colors", "0.1.0")
    assert sorted(entry["problems"]) == ["color_families", "color_names"]
    assert (entry["features"], entry["vocabs"]) == (["Color", "Palette"], ["swatches"])


def test_its_build_reads_back_through_its_feature(shop):
    train, dev = (shop.show("color_names", "--data-dir", "data", "--split", split) for split in ("train", "dev"))
    assert sorted(example["name"] for example in train + dev) == sorted(ImageColor.colormap)
    assert {"name": "tomato", "color": "#ff6347"} in train + dev
    assert dev
    assert not {example["color"] for example in train} & {example["color"] for example in dev}


def test_without_the_plugin_its_build_reads_back_as_stored(shop):
    assert "color_names" not in registry.names()
    data = registry.load("color_names", shop.root / "data")
    colors = {data.decode(one)["name"]: one["color"].tolist() for split in data.splits for one in data.examples(split)}
    assert colors["tomato"] == [255, 99, 71]


def test_its_own_test_passes(shop):
    assert "1 passed" in shop.python("-m", "pytest", "project").stdout


def test_its_feature_reads_through_tf_data(shop):
    script = (
        "from shardwright import registry\n"
        "(batch,) = registry.load('color_names', 'data').as_tf_dataset('dev', batch_size=1000)\n"
        "assert batch['color'].dtype == 'uint8', batch['color'].dtype\n"
        "print(sorted(batch['color'].numpy().tolist()))"
    )
    stored = registry.load("color_names", shop.root / "data").examples("dev")
    assert json.loads(shop.python("-c", script).stdout) == sorted(example["color"].tolist() for example in stored)


def test_it_imports_only_public_modules():
    nodes = [node for file in PROJECT.rglob("*.py") for node in ast.walk(ast.parse(file.read_text()))]
    modules = {node.module for node in nodes if isinstance(node, ast.ImportFrom)}
    modules |= {alias.name for node in nodes if isinstance(node, ast.Import) for alias in node.names}
    public = {f"shardwright.registry.{name}" for name in ("plugin_api", "vocab", "testing")}
    assert {module for module in modules if module.startswith("shardwright.")} == public


def test_the_build_learns_its_vocabulary_from_its_feature(shop):
    swatches = (shop.root / "data" / "vocab.color_families.32.swatches").read_text().split()
    palettes = {one["family"]: one["palette"] for one in shop.show("color_families", "--data-dir", "data")}
    grays = [
        "#" + bytes(ImageColor.getrgb(name)).hex() for name in sorted(ImageColor.colormap) if name.endswith("gray")
    ]
    assert len(swatches) == 32
    assert swatches[: len(grays)] == sorted(grays)  # The most common, since each is also a grey.
    assert palettes["gray"] == grays
    assert {color for palette in palettes.values() for color in palette} == set(swatches)
    info = shop.run("info", "color_families", "--data-dir", "data").stdout
    assert "palette of up to 24 colours" in info and "32 entries" in info


def test_verify_runs_its_features_checks(shop):
    shop.run("verify", "color_families", "--data-dir", "data")
    shutil.copytree(shop.root / "data", shop.root / "tampered")
    palettes = [[31] * 24, [0, 32], [0] * 25]
    records = [registry.serialize_example({"family": 0, "palette": palette}) for palette in palettes]
    registry.write_records(records, registry.load("color_families", shop.root / "tampered").files("train")[0])

    faults = json.loads(shop.run("verify", "color_families", "--data-dir", "tampered", "--json", code=1).stdout)[
        "faults"
    ]
    assert [fault["reason"] for fault in faults if fault["offset"] is not None] == [
        "'palette' holds the id 32, outside its vocabulary of 32",
        "'palette' holds more than 24 colours",
    ]


def test_without_the_plugin_text_in_its_vocabulary_reads_back_as_ids(shop, caplog):
    script = (
        "from shardwright import registry\n"
        "from shardwright_colors import Swatches\n"
        "class Shades(registry.Problem):\n"
        "    features = {'shade': registry.Text(Swatches(2), eos=False)}\n"
        "    def generator(self, split, context):\n"
        "        yield from ({'shade': shade} for shade in ['#ffffff', '#ffffff', '#000000', '#111111'])\n"
        "Shades().generate_data('data', shuffle=False)"
    )
    shop.python("-c", script)
    assert [one["shade"].tolist() for one in registry.load("shades", shop.root / "data").examples()] == [
        [0],
        [0],
        [1],
        [1],
    ]
    assert "swatches" in caplog.text
