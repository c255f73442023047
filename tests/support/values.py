"""Seeded Python expressions whose values all differ, for the tests of the fingerprint."""

# ruff: noqa: E501

import random
import sys
from types import ModuleType

from shardwright.registry.build.fingerprint.variables import Walk

DEFINITIONS = """
import collections, dataclasses, datetime, decimal, enum, fractions, functools, math, operator, pathlib, re, typing
import random, types
import numpy as np

@dataclasses.dataclass
class Plain: a: object
@dataclasses.dataclass(frozen=True)
class Frozen: a: object
@dataclasses.dataclass(slots=True)
class Slotted: a: object
@dataclasses.dataclass(frozen=True, slots=True, kw_only=True)
class Hidden: a: object = dataclasses.field(compare=False, repr=False)
class Named(typing.NamedTuple): a: object
class Listed(list): pass
class Unpickled:
    def __init__(self, a): self.a = a
    def __getstate__(self): raise TypeError
    def method(self): return self.a
class Colour(enum.Enum): RED = 1; BLUE = 2
class Level(enum.IntEnum): LOW = 1
class Mode(enum.Flag): R = 1; W = 2
def closure(a): return lambda: a
def default(a): return lambda b=a: b
def local_class(a): return type("Local", (), {"a": a})
def cycle(a):
    items = [a]
    items.append(items)
    return items
def repeat(a): return [a, [a], a]
def f(): return 1
def g(): return 1
"""
HASHABLE = """None; ...; True; False; 0; 1; -1; 12; 1.0; 0.0; -0.0; 1j; 10**5000; 10**5000 + 1; math.nan; ''; '1'; '12'; 'None'
'\\ud800'; b''; b'1'; (); (1, 2); (12,); ('1', '2'); ('12', ''); ((1,), 2); (1, (2,)); range(2); range(3); frozenset()
frozenset('abcdef'); Colour.RED; Colour.BLUE; Level.LOW; Mode.R; Mode.R | Mode.W; f; g; Plain; Frozen; int; float; len; max
np.mean; np.median; np.add; np.subtract; math.sin; np.sin; random.shuffle; random.random; np.random.rand; str.lower; str.upper
'a'.join; 'b'.join; np; math; np.float32; np.float32(1); np.int64(1); re.compile('a'); re.compile('a', re.I); pathlib.Path('1')
decimal.Decimal(1); fractions.Fraction(1); datetime.date(2020, 1, 1); datetime.date(2020, 1, 2); operator.itemgetter(0)
operator.itemgetter(1); functools.cache(f); functools.cache(g); (lambda: 1); (lambda: 1.0); (lambda a, b: a); (lambda b, a: a)
functools.singledispatch(f); functools.singledispatch(g)"""
UNHASHABLE = """[]; {}; set(); bytearray(b'1'); {1: 2, 3: 4}; {3: 4, 1: 2}; np.zeros(4); np.zeros((2, 2)); np.zeros(4, 'i8')
np.zeros(()); np.zeros(1); np.zeros((0, 2)); np.eye(2)[::-1]; np.eye(2); np.arange(5000); np.arange(5000) % 4999; np.array(['1'])
np.array([1], object); np.array([2], object); np.zeros(1, 'M8[s]'); np.zeros(1, 'M8[D]'); np.ma.array([1], mask=[0])
np.ma.array([1], mask=[1]); collections.defaultdict(int); collections.defaultdict(list); random.Random(1); random.Random(2)
np.random.default_rng(1); np.random.default_rng(2); np.vectorize(f); np.vectorize(g)"""
WRAPPERS = """[X]; [X, 'end']; (X, 'end'); {'key': X}; Plain(X); Frozen(X); Slotted(X); Hidden(a=X); Named(X); Listed([X])
Unpickled(X); Unpickled(X).method; closure(X); default(X); local_class(X); local_class(X)(); cycle(X); repeat(X)
functools.partial(f, X); functools.partial(f, a=X); collections.deque([X]); collections.OrderedDict(key=X)
types.SimpleNamespace(a=X); types.MappingProxyType({'key': X})"""


def _split(text):
    return [word.strip() for word in text.replace("\n", ";").split(";")]


def expressions(seed, count):
    """Every leaf, every wrapper around two leaves, and `count` random nestings."""
    choose, hashable, wrappers = random.Random(seed), _split(HASHABLE), _split(WRAPPERS)
    leaves = hashable + _split(UNHASHABLE)
    found = leaves + [wrapper.replace("X", leaf) for wrapper in wrappers for leaf in ("1", "True")]
    for _ in range(count):
        text = choose.choice([choose.choice(leaves), f"{{{choose.choice(hashable)}, 'x', 'y', Slotted}}"])
        for wrapper in choose.choices(wrappers, k=choose.randint(1, 3)):
            text = wrapper.replace("X", text)
        found.append(text)
    return list(dict.fromkeys(found))


def digests(texts):
    """Evaluate and hash each expression, as a notebook's. Every one must be hashable."""
    module = sys.modules["notebook"] = ModuleType("notebook")
    try:
        exec(DEFINITIONS, vars(module))
        walk, found = Walk("notebook"), []
        for text in texts:
            found.append(walk.digest(eval(text, vars(module))))
            assert not walk.skipped, text
        return found
    finally:
        del sys.modules["notebook"]
