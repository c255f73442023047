"""`shardwright vocab`: build a vocabulary, encode and decode with it, and look up its word vectors."""

from __future__ import annotations

import dataclasses
import json
import sys
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import click

from shardwright.registry import storage
from shardwright.registry._util.lazy import np
from shardwright.registry.cli.flags import source_flags
from shardwright.registry.errors import DataError, Error, UsageError, short_repr
from shardwright.registry.sources import Fetcher, Source, read_lines
from shardwright.registry.vocab import (
    Bytes,
    Characters,
    Encoder,
    Subwords,
    Tokens,
    Vocab,
    embedding_matrix,
    learn_vocab,
    load_encoder,
    vocab_for_file,
)

_TRAINABLE: dict[str, type[Vocab]] = {kind.kind: kind for kind in (Subwords, Tokens, Characters)}

_encoding = click.option("--encoding", default="utf-8", show_default=True, help="Encoding of the input.")
_unknown = click.option("--unknown", help="Tokens: the token for out-of-vocabulary words.  [default: <unk>]")
_reserve = click.option(
    "--reserve-ids/--no-reserve-ids", default=None, help="Tokens: put <pad> and <EOS> in front (the default), or not."
)
_file = click.option("--vocab", "file", required=True, metavar="FILE", help='A vocabulary of any kind, or "bytes".')
_input = click.option("-i", "--input", "inputs", multiple=True, metavar="FILE", help="Read lines from this file.")


@click.group()
def vocab() -> None:
    """Build and use vocabularies."""


@vocab.command()
@click.argument("inputs", metavar="FILE...", nargs=-1, required=True)
@click.option("-o", "--output", required=True, metavar="FILE", help="The vocabulary to write.")
@click.option("--kind", type=click.Choice(list(_TRAINABLE)), default="subwords", show_default=True)
@click.option("--size", type=int, help="Subwords: target size (32768). Tokens and characters: maximum size.")
@click.option("--reserved", multiple=True, metavar="TOKEN", help="Subwords: give this token the next id from 2.")
@click.option("--min-count", type=int, help="Tokens: drop words that occur fewer times.")
@_unknown
@_reserve
@click.option("--max-samples", type=int, help="Learn from at most this many lines.")
@_encoding
@click.option("--force", is_flag=True, help="Overwrite an existing vocabulary.")
def build(inputs: Sequence[str], output: str, kind: str, encoding: str, force: bool, **settings: Any) -> None:
    """Learn a vocabulary from the lines of files, folders, globs or archives; - is standard input."""
    described, location = _with(_TRAINABLE[kind](), settings), storage.normalize(output)
    if storage.exists(location) and not force:
        raise Error(f"{location} already exists, and models may depend on its ids. To replace it, pass --force.")
    content = learn_vocab(described, (line for _, line in _lines(inputs, encoding)))
    size = described.load(content, location).vocab_size
    storage.write(location, content)
    _print(f"{location}: {size} entries")


@vocab.command()
@click.argument("texts", metavar="[TEXT]...", nargs=-1)
@_file
@_input
@click.option("--pieces", is_flag=True, help="Print the entries, as a JSON list, instead of their ids.")
@_unknown
@_reserve
@click.option("--replacements", metavar="TSV", help="Tokens: substitutes for out-of-vocabulary words.")
@_encoding
def encode(
    texts: Sequence[str], file: str, inputs: Sequence[str], pieces: bool, encoding: str, **settings: Any
) -> None:
    """Print the ids of each TEXT, or of each line of standard input."""
    encoder = _encoder(file, settings)

    def line_of(text: str) -> str:
        ids = encoder.encode(text)
        return json.dumps(encoder.decode_list(ids), ensure_ascii=False) if pieces else " ".join(map(str, ids))

    _convert(line_of, [_as_typed(text) for text in texts], inputs, encoding)


@vocab.command()
@click.argument("ids", metavar="[ID]...", nargs=-1)
@_file
@_input
@click.option("--strip", is_flag=True, help="Leave out the EOS and padding at the end.")
@_unknown
@_reserve
def decode(ids: Sequence[str], file: str, inputs: Sequence[str], strip: bool, **settings: Any) -> None:
    """Print the text of the IDs, or of each line of ids on standard input."""
    encoder = _encoder(file, settings)
    _convert(lambda line: encoder.decode(_ids(line), strip), [" ".join(ids)] if ids else [], inputs, "utf-8")


@vocab.command()
@_file
@click.option("--vectors", required=True, metavar="FILE", help="GloVe or word2vec vectors, or the name glove.6B.")
@click.option("-o", "--output", required=True, metavar="FILE", help="The .npy file to write.")
@click.option("--dim", type=int, help="The length of the vectors; it chooses among an archive's files.")
@click.option("--member", help="The file to read in an archive.")
@click.option("--header/--no-header", default=None, help="Whether the first line is '<count> <dim>'.")
@click.option("--missing", type=click.Choice(["random", "zeros"]), default="random", show_default=True)
@click.option("--seed", type=int, default=0, show_default=True)
@click.option("--lowercase", is_flag=True, help="Fall back to the lower-case word's vector.")
@_unknown
@_reserve
@source_flags
def embed(file: str, vectors: str, output: str, unknown: str | None, reserve_ids: bool | None, **options: Any) -> None:
    """Write a float32 matrix with a word vector for each id."""
    fetcher = Fetcher(**{name: options.pop(name) for name in ("tmp_dir", "offline", "mirror", "trust_local")})
    encoder = _encoder(file, {"unknown": unknown, "reserve_ids": reserve_ids})
    matrix, coverage = embedding_matrix(encoder, vectors, fetcher=fetcher, **options)
    with storage.writing(location := storage.normalize(output)) as target:
        np.save(target, matrix)
    _print(f"{location}: {matrix.shape[0]} x {matrix.shape[1]}, coverage {coverage:.1%}")


def _with(described: Vocab, settings: dict[str, Any]) -> Vocab:
    """Apply the flags that were given to a description."""
    given = {name: value for name, value in settings.items() if value not in (None, ())}
    if foreign := sorted(given.keys() - {field.name for field in dataclasses.fields(described)}):
        raise UsageError(f"--{foreign[0].replace('_', '-')} does not apply to a vocabulary of {described.kind}.")
    return dataclasses.replace(described, **given)


def _encoder(file: str, settings: dict[str, Any]) -> Encoder:
    return load_encoder(_with(Bytes() if file == "bytes" else vocab_for_file(file), settings))


def _lines(inputs: Sequence[str], encoding: str) -> Iterator[tuple[str, str]]:
    """Yield each line of the inputs, after a prefix for errors that names its file and line."""
    for given in inputs:
        if given == "-":
            yield from _numbered("Standard input", read_lines(sys.stdin.buffer, "Standard input", encoding))
            continue
        files = Fetcher().fetch({"text": Source(path=given)}, dataset="Input")["text"]
        for name in files.names("**"):
            yield from _numbered(name, files.lines(name, encoding))


def _numbered(origin: str, lines: Iterator[str]) -> Iterator[tuple[str, str]]:
    return ((f"{origin}, line {number}: ", line) for number, line in enumerate(lines, 1))


def _convert(function: Callable[[str], str], arguments: Sequence[str], inputs: Sequence[str], encoding: str) -> None:
    if arguments and inputs:
        raise UsageError("Give either arguments or --input, not both.")
    for where, line in [("", text) for text in arguments] or _lines(inputs or ["-"], encoding):
        try:
            _print(function(line))
        except DataError as error:
            raise DataError(f"{where}{error}") from error


def _ids(line: str) -> list[int]:
    try:
        return [int(word) for word in line.strip().strip("[]").replace(",", " ").split()]
    except ValueError as error:
        raise DataError(f"{short_repr(line)} is not a list of ids. Write them like 12 7 1.") from error


def _as_typed(argument: str) -> str:
    """Under the C locale, Python hands over an argument's UTF-8 bytes as surrogates."""
    try:
        return argument.encode(errors="surrogateescape").decode()
    except UnicodeError as error:
        raise DataError(f"The argument {argument!a} is not UTF-8. Pass it in a file, with --encoding.") from error


def _print(line: str) -> None:
    sys.stdout.buffer.write(line.encode(errors="backslashreplace") + b"\n")
    if sys.stdout.line_buffering:
        sys.stdout.buffer.flush()
