"""Parallel text: a file for each language, plain or SGM, or one TSV for both. Any of them may be compressed."""

from __future__ import annotations

import dataclasses
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from itertools import zip_longest
from typing import TYPE_CHECKING

from shardwright.registry import Context, DataError, Examples, Feature, Problem, Source, Subwords, Text, UsageError
from shardwright.registry.plugin_api import short_repr
from shardwright.registry.sources import Files
from shardwright.registry.vocab import Vocab

Lines = Callable[[Files, str | None], Iterator[str]]
Pairs = Iterator[tuple[str, str] | None]  # None stands for a row that cannot be read as a pair.


@dataclass(frozen=True)
class Aligned:
    """Two members of `source` whose sentences correspond: line by line, or by segment for .sgm and .xml files."""

    source: Source
    inputs: str
    targets: str

    def pairs(self, files: Files, lines: Lines) -> Pairs:
        """Yield the sentence pairs. Files of unequal length are an error."""
        sides = [self.sentences(lines(files, name), name) for name in (self.inputs, self.targets)]
        pairs = zip_longest(*sides)
        for done, (left, right) in enumerate(pairs):
            if left is None or right is None:
                longer = done + 1 + sum(1 for _ in pairs)
                counts = (done, longer) if left is None else (longer, done)
                raise DataError(
                    f"{self.inputs} has {counts[0]:,} sentences and {self.targets} has {counts[1]:,}, so they cannot "
                    "be paired. Look for a missing line, or a line break inside a sentence."
                )
            yield left, right

    def sentences(self, lines: Iterator[str], name: str) -> Iterator[str]:
        """Return the sentences in the lines of the member `name`."""
        return parse_segments(lines, name) if re.search(r"(?i)\.(sgml?|xml)(\.(gz|bz2|xz|zst))?$", name) else lines


@dataclass(frozen=True)
class Tsv:
    """Tab-separated rows with no header or quoting, in the members of `source` that match `pattern`.

    `columns` has the 0-based columns of the inputs and the targets. Rows that do not have exactly `width` columns are
    skipped, because a tab inside a sentence may have shifted them. By default `width` just covers the two columns.
    """

    source: Source
    pattern: str = "**"
    _: KW_ONLY
    columns: tuple[int, int] = (0, 1)
    width: int | None = None

    def __post_init__(self) -> None:
        if len(self.columns) != 2 or min(self.columns) < 0 or (self.width and self.width <= max(self.columns)):
            raise UsageError(f"Tsv takes two columns, counted from 0 and below `width`, not {self.columns}.")

    def pairs(self, files: Files, lines: Lines) -> Pairs:
        """Yield the sentence pairs, and None for each row of the wrong width."""
        (left, right), width = self.columns, self.width or max(self.columns) + 1
        for name in sorted(files.names(self.pattern)):
            widths = set()
            for line in lines(files, name):
                cells = line.split("\t")
                widths.add(len(cells))
                yield (cells[left], cells[right]) if len(cells) == width else None
            if widths == {1}:
                raise DataError(f"{name} has no tabs. Save it with a tab between the columns.")
            if widths and width not in widths:
                raise DataError(f"The rows of {name} have {max(widths)} columns, not {width}. Set `width` in its Tsv.")


def parse_segments(lines: Iterable[str], name: str) -> Iterator[str]:
    """Yield the text of each <seg>, with entities unchanged. The files are not valid XML, so they are read by line."""
    opening, whole = re.compile(r"(?i)<seg[\s>]"), re.compile(r"(?is)<seg(?:\s[^>]*)?>(.*?)</seg>")
    count = 0
    for number, line in enumerate(lines, 1):
        found = whole.findall(line)
        if len(found) != len(opening.findall(line)):
            raise DataError(f"{name}, line {number}: a <seg> must end on the line where it starts: {short_repr(line)}.")
        count += len(found)
        yield from found
    if not count:
        raise DataError(f"{name} has no <seg> lines. If it is plain text, give it a name without .sgm or .xml.")


class Translation(Problem):
    """Sentence pairs from several corpora, with one vocabulary for both languages. A subclass lists its `corpora`."""

    splits = {"train": 100, "dev": 1, "test": 1}
    vocab: Vocab = Subwords(2**15)

    if TYPE_CHECKING:

        @property
        def corpora(self) -> Mapping[str, Sequence[Aligned | Tsv]]: ...

    else:
        corpora = {}  # The corpora of each split, in order.

    @property
    def features(self) -> dict[str, Feature]:
        """The two sides of a pair, with a shared vocabulary."""
        return {"inputs": Text(self.vocab), "targets": Text(self.vocab)}

    @property
    def sources(self) -> dict[str, Source]:
        """The sources of all corpora, each marked with the splits that use it."""
        if self.corpora.keys() != self.splits.keys():
            raise UsageError(
                f"{self.name} has corpora for {list(self.corpora)} and shards for {list(self.splits)}. "
                "Give `corpora` and `splits` the same keys."
            )
        sources = {}
        for source, key in self._keys().items():
            users = [split for split, corpora in self.corpora.items() if any(c.source == source for c in corpora)]
            sources[key] = dataclasses.replace(source, splits=users)
        return sources

    def parts(self, split: str, context: Context) -> Iterable[int]:
        """Return one part for each corpus."""
        return range(len(self.corpora[split]))

    def generator(self, split: str, context: Context) -> Examples:
        """Yield the stripped pairs of one corpus, skipping those with an empty side."""
        corpus = self.corpora[split][context.part]
        for pair in corpus.pairs(self.files_of(corpus, context), self.lines):
            if pair is None:
                context.skip("wrong number of columns")
            elif (inputs := pair[0].strip()) and (targets := pair[1].strip()):
                yield {"inputs": inputs, "targets": targets}
            else:
                context.skip("empty side")

    def lines(self, files: Files, name: str | None) -> Iterator[str]:
        """Yield the lines of a member. Override this to change how text is read."""
        return files.lines(name)

    def files_of(self, corpus: Aligned | Tsv, context: Context) -> Files:
        """Return the files of a corpus's source."""
        return context.files[self._keys()[corpus.source]]

    def _keys(self) -> dict[Source, str]:
        """Return each source's name in the manifest. Paths are avoided because they differ between machines."""
        keys: dict[Source, str] = {}
        for source in dict.fromkeys(corpus.source for corpora in self.corpora.values() for corpus in corpora):
            named = source.filename and source.filename not in keys.values()
            keys[source] = str(source.filename) if named else f"corpus {len(keys) + 1}"
        return keys
