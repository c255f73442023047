"""The features of the columns that are stored as ids: texts and conversations, with their vocabularies."""

from __future__ import annotations

import dataclasses
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

from shardwright.registry import Bytes, Chat, DownloadError, Source, Subwords, Text, UsageError
from shardwright.registry.plugin_api import storage
from shardwright.registry.sources import Fetcher
from shardwright.registry.vocab import HuggingFace, Vocab, is_model, vocab_for_file

_MODEL = "a Hugging Face model's folder, or hf:NAME"
_HUB_NAME = re.compile(r"\w[\w.-]*(/[\w.-]+)?")


@dataclass(frozen=True)
class TokenOptions:
    """The user's options for tokenizing, named as on `Table`."""

    files: Mapping[str, str]  # By column, with "" as the default.
    vocab_size: int
    eos: str | None
    bos: bool | str
    special_tokens: str | None
    train_on: Literal["all", "last"] = "all"

    def file_of(self, column: str) -> str | None:
        """Return the file or model that the user gave as a column's vocabulary."""
        return self.files.get(column, self.files.get(""))

    @property
    def source_names(self) -> dict[str, str]:
        """The name of the source of each file or model."""
        files = sorted(set(self.files.values()) - {"bytes"})
        return {file: f"vocabulary {number}" for number, file in enumerate(files, 1)}

    def gather_models(self, fetcher: Fetcher) -> dict[str, str]:
        """Return the location of a zip of each model's tokenizer, which leaves out its weights."""
        for file in self.source_names:
            if _HUB_NAME.fullmatch(file) and not (is_model(file) or storage.exists(storage.normalize(file))):
                raise DownloadError(f"{file} does not exist. For a model on the Hub, pass --vocab hf:{file}.")
        return {model: str(HuggingFace(model).given_file(fetcher)) for model in filter(is_model, self.source_names)}

    def make_sources(self, models: Mapping[str, str]) -> dict[str, Source]:
        """Return a source for each file and gathered model, so that a change to one triggers a rebuild."""
        return {name: Source(path=models.get(file, file)) for file, name in self.source_names.items()}

    def make_features(self, tokenized: Sequence[str], chats: Sequence[str], stem: str) -> dict[str, Text | Chat]:
        """Return the feature of each tokenized column. An option that would have no effect is an error."""
        if self.train_on != "all" and not chats:
            raise UsageError("--train-on needs a conversation. Specify its column with --chat COLUMN.")
        if self.bos is True and set(tokenized) <= set(chats):
            raise UsageError("--bos applies to a column of --tokenize. In a chat, the model's template places the BOS.")
        vocabs = self._make_vocabs(tokenized, stem)
        for name, value in self._settings.items():
            if not any(getattr(vocab, name, None) == value for vocab in vocabs.values()):
                kinds = f"a tokenizer.json, {'a SentencePiece model, ' * (name == 'eos')}{_MODEL}"
                raise UsageError(f"--{name.replace('_', '-')} {value} needs --tokenize, and as --vocab {kinds}.")
        if not all(isinstance(vocabs[name], HuggingFace) for name in chats):
            raise UsageError(f"--chat needs a tokenizer and a chat template. Pass as --vocab {_MODEL}.")
        return {
            name: Chat(vocab, train_on=self.train_on) if name in chats else Text(vocab, bos=bool(self.bos))
            for name, vocab in vocabs.items()
        }

    @property
    def _settings(self) -> dict[str, Any]:
        """The options that are fields of a vocabulary, if they are set."""
        named = {"eos": self.eos, "bos": self.bos, "special_tokens": self.special_tokens}
        return {name: value for name, value in named.items() if isinstance(value, str)}

    def _make_vocabs(self, columns: Sequence[str], stem: str) -> dict[str, Vocab]:
        distinct = list(dict.fromkeys(map(self.file_of, columns)))
        vocabs: dict[str | None, Vocab] = {None: Subwords(self.vocab_size), "bytes": Bytes()}
        for number, file in enumerate(distinct, 1):
            if file and file not in vocabs:
                vocab = vocab_for_file(file if is_model(file) else storage.normalize(file))
                own_name = vocab.file_name(f"{stem}.{number}") if len(distinct) > 1 else None
                settings = {name: value for name, value in self._settings.items() if hasattr(vocab, name)}
                vocabs[file] = dataclasses.replace(vocab, filename=own_name, **settings)
        return {name: vocabs[self.file_of(name)] for name in columns}
