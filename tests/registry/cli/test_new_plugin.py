import ast

import pytest

from shardwright.registry.cli import main
from support.workshop import Workshop


@pytest.fixture
def new_plugin(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)

    def run(name):
        with pytest.raises(SystemExit) as stop:
            main(["new-plugin", name])
        return stop.value.code, capsys.readouterr().err

    return run


@pytest.mark.full
def test_the_package_installs_registers_its_problem_and_passes_its_test(tmp_path):
    shop = Workshop(tmp_path)
    shop.run("new-plugin", "support_chats")
    shop.pip_install("./support_chats")
    assert "1 passed" in shop.python("-m", "pytest", "support_chats").stdout
    (shop.root / "support_chats").rename(shop.root / "moved")  # From here on only the installed copy is used.
    assert shop.plugins()["support_chats"]["problems"] == ["support_chats"]
    shop.run("build", "support_chats")
    assert {"inputs": "Where is the café?", "targets": "question"} in shop.show("support_chats")
    shop.write({"bad.tsv": "question\tWhy?\nno tab\n"})
    assert "bad.tsv, line 2" in shop.run("build", "support_chats", "--set", "path=bad.tsv", code=1).stderr


@pytest.mark.parametrize("name", ["my-data", "MyData2", "json", "none", "class", "path", "registry"])
def test_any_allowed_name_gives_valid_code_that_shadows_nothing(new_plugin, tmp_path, name):
    assert new_plugin(name) == (0, "")
    (source,) = (tmp_path / name).glob("src/shardwright_*/__init__.py")
    (test,) = (tmp_path / name).glob("tests/*.py")
    ast.parse(test.read_text("utf-8"))
    (cls,) = [node for node in ast.parse(source.read_text("utf-8")).body if isinstance(node, ast.ClassDef)]
    assert cls.name not in ("Path", "registry")
    assert f"name = {name!r}" in ast.unparse(cls)


@pytest.mark.parametrize("name", ["", "2fast", "a b", "../up", "a/b", 'a"b', "café", "end_", "a\n", "x" * 61, "imdb"])
def test_an_invalid_or_taken_name_is_refused_and_nothing_is_written(new_plugin, tmp_path, name):
    code, error = new_plugin(name)
    assert code == 2
    assert ("is taken by" if name == "imdb" else "not a valid plugin name") in error
    assert not list(tmp_path.iterdir())


def test_only_an_empty_folder_is_written_into(new_plugin, tmp_path):
    (tmp_path / "poems").mkdir()
    assert new_plugin("poems") == (0, "")
    (tmp_path / "poems/pyproject.toml").write_text("edited")
    code, error = new_plugin("poems")
    assert (code, "already exists" in error) == (2, True)
    assert (tmp_path / "poems/pyproject.toml").read_text() == "edited"
