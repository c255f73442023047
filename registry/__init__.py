"""Shardwright's public names."""

from importlib import import_module
from typing import TYPE_CHECKING

from shardwright.registry.build.execution.runner import Runner
from shardwright.registry.catalog import get, load, names, register
from shardwright.registry.context import Context
from shardwright.registry.errors import CodeError, DataError, DownloadError, Error, UsageError
from shardwright.registry.features import (
    Audio,
    Batch,
    Chat,
    Dict,
    Feature,
    Ids,
    Image,
    Key,
    Label,
    Mask,
    Sequence,
    Sparse,
    Tensor,
    Text,
)
from shardwright.registry.hooks import hookimpl
from shardwright.registry.problem import Examples, Problem
from shardwright.registry.records.example import parse_example, serialize_example, to_example
from shardwright.registry.records.reader import read_records
from shardwright.registry.records.writer import write_records
from shardwright.registry.sources import Source, maybe_download
from shardwright.registry.vocab import (
    Bytes,
    Characters,
    HuggingFace,
    SentencePiece,
    Subwords,
    Tokens,
    VocabOf,
    embedding_matrix,
    get_or_generate_vocab,
    load_embeddings,
)

if TYPE_CHECKING:
    from shardwright.registry.build.standalone import generate_files, shuffle_dataset
    from shardwright.registry.dataset.dataset import Dataset
    from shardwright.registry.dataset.view import SplitView
    from shardwright.registry.derived import Derived
    from shardwright.registry.filters import Decontaminate, Dedupe, Filter, NearDedupe
    from shardwright.registry.loader.loader import Loader
    from shardwright.registry.loader.mixture import Mixture, mix
else:  # These bring much of the core with them, which listing problems does not need.
    _ON_FIRST_USE = {
        "Dataset": "dataset.dataset",
        "Derived": "derived",
        "Decontaminate": "filters",
        "Dedupe": "filters",
        "Filter": "filters",
        "Loader": "loader.loader",
        "Mixture": "loader.mixture",
        "NearDedupe": "filters",
        "SplitView": "dataset.view",
        "generate_files": "build.standalone",
        "mix": "loader.mixture",
        "shuffle_dataset": "build.standalone",
    }

    def __getattr__(name: str) -> object:
        if name not in _ON_FIRST_USE:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(f"shardwright.registry.{_ON_FIRST_USE[name]}"), name)

    def __dir__() -> list[str]:
        return __all__


__all__ = [
    "Audio",
    "Batch",
    "Bytes",
    "Characters",
    "Chat",
    "CodeError",
    "Context",
    "DataError",
    "Dataset",
    "Decontaminate",
    "Dedupe",
    "Derived",
    "Dict",
    "DownloadError",
    "Error",
    "Examples",
    "Feature",
    "Filter",
    "HuggingFace",
    "Ids",
    "Image",
    "Key",
    "Label",
    "Loader",
    "Mask",
    "Mixture",
    "NearDedupe",
    "Problem",
    "Runner",
    "SentencePiece",
    "Sequence",
    "Source",
    "Sparse",
    "SplitView",
    "Subwords",
    "Tensor",
    "Text",
    "Tokens",
    "UsageError",
    "VocabOf",
    "embedding_matrix",
    "generate_files",
    "get",
    "get_or_generate_vocab",
    "hookimpl",
    "load",
    "load_embeddings",
    "maybe_download",
    "mix",
    "names",
    "parse_example",
    "read_records",
    "register",
    "serialize_example",
    "shuffle_dataset",
    "to_example",
    "write_records",
]
