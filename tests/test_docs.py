"""The manual's examples run, its links lead somewhere, and it names every command and flag."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from support import run_page
from support.commands import flags_by_command

ROOT = Path(__file__).parents[1]
PAGES = [*sorted(ROOT.glob("*.md")), *sorted(ROOT.glob("docs/*.md"))]


def text_of(page):
    return page.read_text(encoding="utf-8")


@pytest.mark.full
@pytest.mark.parametrize("page", [page for page in PAGES if any(run_page.steps(page))], ids=lambda page: page.name)
def test_the_examples_run(page, tmp_path, request):
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    environment = os.environ | {"PATH": path, "SHARDWRIGHT_OFFLINE": "1"}
    if "<!-- needs: data" in text_of(page):
        data = request.getfixturevalue("shared") / "data"
        mirror = shutil.copytree(data / "imdb", tmp_path / "mirror")
        for file in (data / "fashion_mnist").iterdir():
            shutil.copyfile(file, mirror / f"fashion-{file.name}")
        environment |= {"SHARDWRIGHT_MIRROR": str(mirror), "SHARDWRIGHT_TRUST_LOCAL": "1"}
    if "<!-- needs: a chat model" in text_of(page):
        request.getfixturevalue("smollm2")
    (folder := tmp_path / "work").mkdir()
    assert subprocess.call([sys.executable, run_page.__file__, page], cwd=folder, env=environment) == 0


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    prose = re.sub(r"```.*?```|`[^`\n]*`", "", text_of(page), flags=re.DOTALL)
    for file, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / file if file else page
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.+)", text_of(target), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


def test_the_readme_lists_every_page():
    assert [
        page.name for page in ROOT.glob("docs/*.md") if f"(docs/{page.name})" not in text_of(ROOT / "README.md")
    ] == []


def test_every_command_and_flag_is_in_the_manual():
    """But for the flags of `vocab`, which are named like the settings that it lists."""
    manual, commands = "".join(map(text_of, PAGES)), flags_by_command()
    assert [name for name in commands if f"`{name}" not in text_of(ROOT / "docs" / "commands.md")] == []
    flags = {flag for name in commands if not name.startswith("vocab ") for flag in commands[name]} - {"--shuffle"}
    assert {flag for flag in flags if not re.search(rf"{flag}(?![\w-])", manual)} == set()
