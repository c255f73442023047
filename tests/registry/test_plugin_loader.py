import textwrap

import pytest

from support.workshop import Workshop, problem_code

EVERY_HOOK = """
import click
from shardwright import registry

class Hooked(registry.Problem):
    def generator(self, split, context):
        yield {"x": 7}

class Flag(registry.Tensor): ...

class Words(registry.Tokens):
    kind = "full.words"

class OneByOne(registry.Runner):
    workers = 1
    def map(self, function, tasks):
        print("mapping")
        return map(function, tasks)

@registry.hookimpl
def register_problems(register): register(Hooked)
@registry.hookimpl
def register_features(register): register(Flag)
@registry.hookimpl
def register_vocabs(register): register(Words)
@registry.hookimpl
def register_commands(register): register(click.Command("greet", callback=lambda: print("hello")))
@registry.hookimpl
def register_runners(register): register("one_by_one", lambda settings: OneByOne())
@registry.hookimpl
def register_exporters(register): register("nowhere", print)
@registry.hookimpl
def resolve_name(name): return Hooked if name == "full:any" else None
@registry.hookimpl
def before_import(target): print("importing", target)
@registry.hookimpl
def after_build(dataset): print("after", dataset.splits)
"""


def hook(signature, body):
    return f"import click\nfrom shardwright import registry\n@registry.hookimpl\ndef {signature}:\n    {body}\n"


# Each package's code after it has registered a problem, and what its error must say.
FAULTS = {
    "raises": ("import no_such_library", "No module named 'no_such_library'"),
    "exits": ("raise SystemExit(3)", "SystemExit"),
    "syntax": ("def (", "SyntaxError"),
    "misspelt": (hook("register_problem(register)", "pass"), "unknown hook 'register_problem'"),
    "argument": (hook("after_build(data)", "pass"), "'data'"),
    "instance": (hook("register_problems(register)", "register(registry.Problem())"), "subclass of registry.Problem"),
    "feature": (hook("register_features(register)", "register(dict)"), "subclass of registry.Feature"),
    "vocab": (hook("register_vocabs(register)", "register(type('V', (registry.Tokens,), {}))"), "needs its own name"),
    "kind": (
        hook("register_vocabs(register)", "register(type('V', (registry.Tokens,), {'kind': 'bytes'}))"),
        "belongs",
    ),
    "runner": (hook("register_runners(register)", "register('local', print)"), "runner 'local' already"),
    "command": (hook("register_commands(register)", "register(click.Command('build'))"), "command 'build' already"),
}


@pytest.fixture
def shop(tmp_path):
    return Workshop(tmp_path)


def test_every_hook_is_called_and_listed(shop):
    shop.add_plugin("full", EVERY_HOOK)
    shop.write({"mine.py": problem_code("Mine")})
    plugins = shop.plugins()
    assert plugins["full"] == {
        "name": "full",
        "package": "full",
        "version": "1.2",
        "module": "full",
        "error": None,
        "failed_at": None,
        "problems": ["hooked"],
        "features": ["Flag"],
        "vocabs": ["full.words"],
        "commands": ["greet"],
        "runners": ["one_by_one"],
        "exporters": ["nowhere"],
        "hooks": ["after_build", "before_import", "resolve_name"],
    }
    assert "imdb" in plugins["problems"]["problems"]
    assert shop.run("greet").stdout == "hello\n"
    printed = shop.run("build", "full:any", "--runner", "one_by_one", "--import", "mine.py").stdout
    assert f"importing {(shop.root / 'mine.py').resolve()}\n" in printed
    assert "mapping\n" in printed
    assert "after {'train': 1}\n" in printed


def test_a_plugin_that_fails_is_reported_adds_nothing_and_stops_no_other(shop):
    for name, (code, _) in FAULTS.items():
        shop.add_plugin(name, problem_code("FromBroken") + code)
    shop.add_plugin("malformed", {}, {"malformed": "not a module!"})
    shop.add_plugin("zz-healthy", problem_code("Healthy"))
    plugins = shop.plugins()
    for name, (_, error) in FAULTS.items():
        assert error in plugins[name]["error"]
        assert plugins[name]["problems"] == []
    assert plugins["malformed"]["error"]
    assert plugins["raises"]["failed_at"] == f"{shop.site / 'raises.py'}, line 6"
    built = shop.run("build", "healthy")
    assert "healthy is built" in built.stdout
    assert "Warning: The plugin raises of raises failed to load" in built.stderr
    assert "Traceback" not in built.stderr
    assert "no_such_library" in shop.run("build", "from_broken", code=2).stderr.splitlines()[-1]


CUSTOM_VOCAB = """
from dataclasses import dataclass
from shardwright import registry

@dataclass(frozen=True)
class Upper(registry.Tokens):
    kind = "custom.upper"
    suffix: str = ""
    def learn(self, counts): return super().learn(counts) + self.suffix.encode()

@registry.register
class Shout(registry.Problem):
    features = {"text": registry.Text(Upper(suffix="EXTRA"))}
    def generator(self, split, context): yield {"text": "a b"}

@registry.hookimpl
def register_vocabs(register): register(Upper)
"""


@pytest.mark.parametrize("installed", [True, False])
def test_a_custom_vocabulary_round_trips_through_the_manifest(shop, installed):
    shop.write({"custom.py": CUSTOM_VOCAB})
    flags = () if installed else ("--import", "custom.py")
    if installed:
        shop.add_plugin("custom", CUSTOM_VOCAB)
    shop.run("build", "shout", "--data-dir", "data", "--workers", 2, *flags)
    assert "a b" in shop.run("show", "shout", "--data-dir", "data", *flags).stdout
    read = "from shardwright import registry; print(registry.load('shout', 'data').features['text'].vocab.suffix)"
    if installed:
        assert shop.python("-c", read).stdout == "EXTRA\n"
    else:
        assert "Unknown vocabulary kind 'custom.upper'" in shop.python("-c", read, code=1).stderr


def test_the_text_listing(shop):
    shop.add_plugin("good-one", problem_code("Good"))
    shop.add_plugin("bad", "1 / 0")
    shop.add_plugin("unmarked", "def register_problems(register): ...")
    text = shop.run("plugins").stdout
    assert "good_one  (good-one 1.2)\n  problems  good\n" in text
    assert f"bad  (bad 1.2)\n  failed  ZeroDivisionError: division by zero\n  at      {shop.site}" in text
    assert "unmarked  (unmarked 1.2)\n  added nothing" in text


def test_two_packages_that_claim_one_name_are_an_error_only_for_that_name(shop):
    for side in ("left", "right"):
        shop.add_plugin(f"{side}-hand", problem_code("Same") + problem_code(side.title()), {"data": f"{side}_hand"})
    error = shop.run("build", "same", code=2).stderr
    assert "left_hand.Same of left-hand and by right_hand.Same of right-hand" in error
    assert shop.run("build", "left", "right").stdout.count("is built") == 2


def test_plugins_in_one_namespace_are_told_apart(shop):
    shop.add_plugin("acme-a", {"acme/a.py": problem_code("Ay") + "1 / 0"}, {"a": "acme.a"})
    shop.add_plugin("acme-b", {"acme/b.py": problem_code("Bee")}, {"b": "acme.b"})
    shop.add_plugin("acme-c", {"acme/c.py": problem_code("Cee")}, {"c": "acme.c"})
    plugins = shop.plugins()
    assert [plugins[name]["problems"] for name in "abc"] == [[], ["bee"], ["cee"]]


def test_a_fault_in_a_later_hook_is_a_warning(shop):
    faulty = [hook(name, "1 / 0") for name in ("resolve_name(name)", "before_import(target)", "after_build(dataset)")]
    shop.add_plugin("faulty", "".join(faulty))
    shop.add_plugin("confused", hook("resolve_name(name)", "return name"))
    shop.add_plugin("full", EVERY_HOOK)
    shop.write({"mine.py": problem_code("Mine")})
    done = shop.run("build", "full:any", "--import", "mine.py")
    assert "hooked is built" in done.stdout
    for warning in ("faulty failed in resolve_name", "failed in before_import", "failed after it", "confused failed"):
        assert warning in done.stderr


def test_a_resolver_may_refuse_a_name_in_its_own_words(shop):
    shop.add_plugin("strict", hook("resolve_name(name)", "raise registry.UsageError('Log in first.')"))
    assert shop.run("build", "strict:x", code=2).stderr == "Error: Log in first.\n"


@pytest.mark.parametrize("first", ["pass", "import eager"])
def test_a_plugin_may_ask_for_a_problem_while_it_is_imported(shop, first):
    asking = "from shardwright import registry\nclass Derived(type(registry.get('imdb'))): ...\n"
    shop.add_plugin("eager", asking + hook("register_problems(register)", "register(Derived)"))
    done = shop.python("-c", f"{first}; from shardwright import registry; print(registry.get('derived').name)")
    assert (done.stdout, done.stderr) == ("derived\n", "")


def test_a_thread_waits_for_the_plugins_that_another_is_loading(shop):
    shop.add_plugin("slow", "import time; time.sleep(0.3)\n" + problem_code("Slow"))
    script = """
        from concurrent.futures import ThreadPoolExecutor
        from shardwright import registry
        print(*(problem.name for problem in ThreadPoolExecutor(3).map(registry.get, ["slow"] * 3)))
    """
    assert shop.python("-c", textwrap.dedent(script)).stdout == "slow slow slow\n"
