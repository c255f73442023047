"""What a rerun sees of a user's code and data, and that workers run what was hashed."""

import hashlib
import importlib
import logging
import shutil
import subprocess
import sys
import textwrap
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from shardwright import registry
from shardwright.registry import plugin_api, storage
from shardwright.registry.build import fingerprint
from shardwright.registry.build.builder import build
from shardwright.registry.build.settings import Settings
from support.builds import Processes, column

MINE = """
from shardwright import registry
{top}
class Mine(registry.Problem):
    offset = 0
    features = dict(n=registry.Tensor("int64"))
    def parts(self, split, context):
        return range({parts})
    def generator(self, split, context):
        {first}
        yield dict(n=int({value}))
"""


class Project:
    """A user's folder of modules."""

    def __init__(self, folder):
        self.folder = folder

    def write(self, **modules):
        for name, text in modules.items():
            (self.folder / f"{name}.py").write_text(textwrap.dedent(text))
        importlib.invalidate_caches()

    def problem(self, value, top="", first="pass", parts=1):
        self.write(mine=MINE.format(top=textwrap.dedent(top), first=first, value=value, parts=parts))
        return importlib.import_module("mine").Mine()

    def restart(self):
        """Forget all that a new process would not know."""
        fingerprint._known.clear()
        for file in self.folder.glob("*.py"):
            sys.modules.pop(file.stem, None)


@pytest.fixture
def project(tmp_path, monkeypatch, caplog):
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.chdir(tmp_path)
    caplog.set_level(logging.INFO, "shardwright")
    yield (made := Project(tmp_path))
    made.restart()


def run(problem, **settings):
    """Build, and return the values, or "current"."""
    outcome = build(problem, Settings(**{"workers": 1} | settings))
    return "current" if outcome.was_current else sorted(column(outcome.dataset))


CONFIG = """
import json, pathlib
SCALE = json.loads(pathlib.Path("scale.json").read_text())
def scale():
    return SCALE
class Holder:
    scale = SCALE
"""
CHOICE = "import pathlib; AT = int(pathlib.Path('scale.json').read_text() == '100')\n"


@pytest.mark.parametrize(
    ("value", "top", "first"),
    [
        ("config.SCALE", "import config", "pass"),
        ("config.scale()", "import config", "pass"),
        ("config.Holder.scale", "import config", "pass"),
        ("getattr(config, 'scale'.upper())", "import config", "pass"),
        ("config.__dict__['SCALE']", "import config", "pass"),
        ("globals()['SCALE']", "from config import SCALE", "pass"),
        ("config.SCALE", "", "import config"),
        ("SCALE", "", "from config import SCALE"),
        ("F()", CHOICE + "def f(): return 1\ndef g(): return 100\nF = [f, g][AT]", "pass"),
        ("F()", CHOICE + "F = [lambda: 1, lambda: 100][AT]", "pass"),
        ("F([1, 100])", CHOICE + "import numpy as np; F = [np.min, np.max][AT]", "pass"),
        ("ALL and WORDS[0]", CHOICE + "EN, FR = [1], [100]; ALL = dict(en=EN, fr=FR); WORDS = [EN, FR][AT]", "pass"),
    ],
)
def test_data_that_is_set_at_import_counts(project, value, top, first):
    project.write(config=CONFIG)
    for scale, expected in ((1, [1]), (1, "current"), (100, [100])):
        Path("scale.json").write_text(str(scale))
        project.restart()
        assert run(project.problem(value, top, first)) == expected


def test_a_value_that_the_code_does_not_use_does_not_count(project):
    project.write(config="import os; SCALE, RUN = 2, os.urandom(8)")
    for expected in ([2], "current"):
        project.restart()
        assert run(project.problem("config.SCALE", "import config")) == expected


def test_a_helper_that_was_edited_after_its_import(project):
    project.write(helper="SCALE = 1\ndef f(): return 1")
    problem = project.problem("helper.SCALE * helper.f()", "import helper")
    project.write(helper="SCALE = 20\ndef f(): return 1")
    assert run(problem) == [1]
    project.restart()
    problem = importlib.import_module("mine").Mine()
    assert run(problem) == [20]
    project.write(helper="SCALE = 20\ndef f(): return 3")
    with pytest.raises(registry.UsageError, match=r"helper\.py changed after it was imported"):
        run(problem)
    project.restart()
    assert run(importlib.import_module("mine").Mine()) == [60]


STATEFUL = """
import functools, http.client, itertools, logging, threading
from random import shuffle
CACHE, CALLS, IDS, SCALE = {}, 0, itertools.count(), 2
LOCK, LOG, CLIENT = threading.Lock(), logging.getLogger("mine"), http.client.HTTPConnection("127.0.0.1")
@functools.cache
def load():
    return SCALE
def lookup(seen=[]):
    global CALLS, LATE
    with LOCK:
        CALLS, LATE = CALLS + 1, next(IDS)
    LOG.debug("%s %s", CLIENT, shuffle([1, 2]))
    seen.append(LATE)
    return CACHE.setdefault(SCALE, load.__wrapped__())
"""


def test_caches_and_counters_do_not_make_a_rebuild(project, caplog):
    problem = project.problem("lookup()", STATEFUL, "type(self).offset += 1")
    assert [run(problem), run(problem), run(problem, name="other"), run(problem)] == [[2], "current", [2], "current"]
    project.restart()
    problem = importlib.import_module("mine").Mine()
    assert [run(problem), run(problem, force=True), run(problem)] == ["current", [2], "current"]
    sys.modules["mine"].SCALE = 3
    assert [run(problem), run(problem)] == [[3], "current"]
    assert "cannot hash" not in caplog.text


def test_a_value_that_cannot_be_hashed_is_named(project, caplog):
    assert run(project.problem("next(ROWS)", "ROWS = (n for n in [4])")) == [4]
    assert "cannot hash mine.ROWS (generator)" in caplog.text


class Cluster(registry.Runner):
    workers = 1

    def map(self, function, tasks):
        with ThreadPoolExecutor(1) as pool:
            yield from pool.map(function, tasks)


@pytest.mark.parametrize("runner", [lambda: Processes(1), Cluster], ids=["local", "remote"])
def test_workers_get_what_a_driver_set(project, runner, caplog):
    project.write(helper="SCALE = 1\ndef clean(n): return n")
    problem = project.problem("helper.clean(context.part * helper.SCALE + self.offset)", "import helper", parts=4)
    helper = sys.modules["helper"]
    helper.SCALE, helper.clean, type(problem).offset = 100, lambda n: -n, 5
    assert run(problem, runner=runner()) == [-305, -205, -105, -5]
    assert "one process" not in caplog.text


def test_state_that_cannot_be_sent_keeps_the_build_in_one_process(project, caplog):
    problem = project.problem("f.scale", "def f(): pass\nf.scale = 1", parts=2)
    sys.modules["mine"].f.scale = 7
    assert run(problem, runner=Processes(1)) == [7, 7]
    assert "using one process, since mine.f has another value in a worker" in caplog.text


def test_a_file_that_is_saved_as_the_build_starts(project, caplog):
    class Late(Cluster):
        def map(self, function, tasks):
            project.write(helper="def f(): return 333")
            return super().map(function, tasks)

    project.write(helper="def f(): return 1")
    top = "import helper, pathlib"
    problem = project.problem("helper.f()", top, parts=2)
    type(problem).describe = lambda self, _: Path("helper.py").write_text("def f(: half saved") and self.features
    assert run(problem, runner=Processes(1)) == [1, 1]
    assert "helper.py is not the version of the module helper that the build began with" in caplog.text
    del type(problem).describe
    project.write(helper="def f(): return 1")
    with pytest.raises(registry.Error, match="would not run what the build hashed"):
        run(problem, runner=Late())


DOWNLOAD = """
import os
from shardwright import registry
class Mine(registry.Problem):
    sources = dict(text=registry.Source({url}, sha256=os.environ.get("PIN")))
    def generator(self, split, context):
        return [dict(n=int(line)) for line in context.files["text"].lines()]
"""


@pytest.mark.parametrize("is_pinned", [True, False])
def test_a_download_goes_by_its_pin_or_else_its_url(project, monkeypatch, is_pinned):
    def rerun(file, content, **settings):
        storage.write(url := f"memory://{project.folder.name}/{file}", content)
        if is_pinned:
            monkeypatch.setenv("PIN", hashlib.sha256(content).hexdigest())
        monkeypatch.setenv("URL", url)
        shutil.rmtree("downloads", ignore_errors=True)
        project.restart()
        return run(importlib.import_module("mine").Mine(), tmp_dir="downloads", offline=False, **settings)

    project.write(mine=DOWNLOAD.format(url="os.environ['URL']"))
    assert [rerun("a.txt", b"1"), rerun("a.txt", b"1"), rerun("b.txt", b"2")] == [[1], "current", [2]]
    for folder, expected in (("here", [2]), ("moved", "current" if is_pinned else [2])):
        project.write(mine=DOWNLOAD.format(url=repr(f"memory://{project.folder.name}/{folder}/b.txt")))
        assert rerun(f"{folder}/b.txt", b"2") == expected


def test_a_problem_in_a_script_runs_in_workers(tmp_path):
    (script := tmp_path / "script.py").write_text(
        "import multiprocessing, os\n"
        "from shardwright import registry\n"
        "class Pids(registry.Problem):\n"
        "    def parts(self, split, context):\n"
        "        return range(4)\n"
        "    def generator(self, split, context):\n"
        "        yield {'pid': os.getpid()}\n"
        "print(os.getpid() in [example['pid'] for example in Pids().generate_data(workers=2).examples()])\n"
    )
    done = subprocess.run([sys.executable, script], capture_output=True, text=True, check=True)
    assert (done.stdout, done.stderr) == ("False\n", "")


@pytest.mark.parametrize("folder", ["site-packages", "target"])
def test_a_package_installed_elsewhere_is_a_library_but_a_users_file_beside_it_is_not(project, monkeypatch, folder):
    installed = project.folder / folder
    (installed / "big-1.0.dist-info").mkdir(parents=True)
    (installed / "big-1.0.dist-info" / "RECORD").write_text("big/__init__.py,,\nsingle.py,,\n")
    monkeypatch.syspath_prepend(installed)
    assert str(installed / "big" / "deep" / "module.py").startswith(plugin_api.library_paths())
    assert str(installed / "single.py").startswith(plugin_api.library_paths())
    assert str(installed / "bigger.py").startswith(plugin_api.library_paths()) == (folder == "site-packages")
