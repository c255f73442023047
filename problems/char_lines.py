from __future__ import annotations

from collections.abc import Iterator
from itertools import chain, islice

from shardwright import registry
from shardwright.problems.lm1b import HELD_OUT, TRAINING, Lm1b
from shardwright.registry import Batch, Characters, Context, Examples, Ids, Source, Tokens, UsageError
from shardwright.registry.plugin_api import Array, np, pa


@registry.register
class CharLines(registry.Problem):
    """Lines of text, cut or padded to one length, for character-level language models. By default those of LM1B."""

    path: str | None = None  # Your own text: a file, a folder, a glob or an archive.
    dev_path: str | None = None  # Your own held-out text.
    encoding: str = "utf-8"
    seq_length: int = 32
    n_examples: int | None = None  # The maximum number of lines in each split.
    pad: bool = True  # Whether to pad short lines.
    tokenize: bool = False  # Use words instead of characters.
    vocab_size: int = 2048  # The maximum, including <pad>, <EOS> and <unk>.

    def __init__(self, **options: object) -> None:
        super().__init__(**options)
        for name, minimum in (("seq_length", 1), ("n_examples", 1), ("vocab_size", 4)):
            if (value := getattr(self, name)) is not None and value < minimum:
                raise UsageError(f"The option {name!r} of {self.name} must be at minimum {minimum}, not {value}.")
        if self.path is None:
            if self.dev_path is not None:
                raise UsageError("dev_path needs `path` too: it is the held-out text for your own training text.")
            self.homepage, self.citation = Lm1b.homepage, Lm1b.citation

    @property
    def sources(self) -> dict[str, Source]:
        """LM1B, or the user's own text."""
        if self.path is None:
            return {"lm1b": Lm1b.sources["text"]}
        paths = {"train": self.path, "dev": self.dev_path}
        return {split: Source(path=path, splits=[split]) for split, path in paths.items() if path is not None}

    @property
    def splits(self) -> dict[str, int]:
        """Train, and dev if there is held-out text."""
        return {"train": 10, "dev": 1} if self.path is None or self.dev_path else {"train": 10}

    @property
    def vocab(self) -> Tokens | Characters:
        """The vocabulary of characters or words."""
        return Tokens(self.vocab_size) if self.tokenize else Characters(self.vocab_size)

    @property
    def features(self) -> dict[str, Ids]:
        """One row of ids per line."""
        return {"targets": Ids(self.vocab)}

    def parts(self, split: str, context: Context) -> list[list[str]]:
        if self.path:
            names = sorted(context.files[split].names("**"))
        else:
            names = sorted(context.files["lm1b"].names(TRAINING if split == "train" else HELD_OUT))
        return [names] if self.n_examples else [[name] for name in names]  # Only a single reader can count lines.

    def vocab_text(self, context: Context) -> Iterator[str]:
        return self._lines("train", list(chain(*self.parts("train", context))), context)

    def generator(self, split: str, context: Context) -> Examples:
        encoder, lines = context.encoder(self.vocab), self._lines(split, context.part, context)
        while texts := list(islice(lines, 1 + 2**20 // self.seq_length)):
            ids = encoder.encode_batch(pa.array(texts, pa.large_string()))
            yield Batch({"targets": _pad(ids, self.seq_length) if self.pad else ids})

    def _lines(self, split: str, names: list[str], context: Context) -> Iterator[str]:
        def truncate() -> Iterator[str]:
            files, length = context.files[split if self.path else "lm1b"], self.seq_length
            for line in chain.from_iterable(files.lines(name, self.encoding) for name in names):
                if not line or line.isspace():
                    context.skip("blank line")
                else:
                    yield " ".join(line.split(None, length)[:length]) if self.tokenize else line[:length]

        return islice(truncate(), self.n_examples)


def as_matrix(data: registry.Dataset, split: str = "train") -> Array:
    """Return a built split as an int32 matrix with one row per line. Unpadded lines are padded with 0."""
    if "seq_length" not in data.manifest.options:
        raise UsageError(f"{data.name} is not a build of char_lines.")
    examples = data.examples(split)
    matrix = np.zeros((data.splits[split], data.manifest.options["seq_length"]), np.int32)
    for row, example in zip(matrix, examples, strict=True):
        row[: len(example["targets"])] = example["targets"]
    return matrix


def _pad(ids: pa.Array, length: int) -> Array:
    is_id = np.arange(length) < np.diff(ids.offsets.to_numpy())[:, None]
    matrix = np.zeros(is_id.shape, np.int32)
    matrix[is_id] = ids.flatten().to_numpy()
    return matrix
