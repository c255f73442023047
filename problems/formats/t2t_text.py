"""Reading and sampling text exactly as tensor2tensor does, so that its problem names give the same ids."""

from collections.abc import Iterable, Iterator
from itertools import islice

from shardwright.registry import DataError, Subwords
from shardwright.registry.sources import Files


def t2t_subwords(size: int, max_samples: int | None = None) -> Subwords:
    """Return a subword vocabulary that is trained with T2T's settings."""
    return Subwords(size, max_threshold=1000, max_characters=None, max_samples=max_samples)


def t2t_lines(files: Files, name: str | None = None) -> Iterator[str]:
    """Yield a member's lines, each with its LF. Carriage returns are removed, and a byte-order mark is kept."""
    with files.open(name) as file:
        for number, data in enumerate(file, 1):
            try:
                line = data.replace(b"\r", b"").decode()
            except UnicodeDecodeError:
                raise DataError(f"{name or files.path}, line {number}, is not UTF-8. Save the file as UTF-8.") from None
            if line:
                yield line


def sampled_lines(lines: Iterable[str], file_size: int, budget: float = 1e6) -> Iterator[str]:
    """Yield evenly spaced, stripped lines until they total `budget` characters."""
    gap = int(file_size / budget / 2)
    for line in map(str.strip, islice(lines, gap, None, gap + 1)):
        yield line
        budget -= len(line)
        if budget <= 0:
            return
