"""Features: how a value is stored, read, batched, checked and shown. `base.py` has the protocol."""

from shardwright.registry.features.audio import Audio
from shardwright.registry.features.base import Feature, Key, KeyContent
from shardwright.registry.features.batch import Batch
from shardwright.registry.features.chat import Chat
from shardwright.registry.features.checks import StoredColumn
from shardwright.registry.features.image import Image
from shardwright.registry.features.label import Label
from shardwright.registry.features.mask import Mask
from shardwright.registry.features.nested import Dict, Sequence
from shardwright.registry.features.sparse import Sparse
from shardwright.registry.features.tensor import Tensor
from shardwright.registry.features.text import Ids, Text
from shardwright.registry.features.vocabs import VocabFeature

__all__ = [
    "Audio",
    "Batch",
    "Chat",
    "Dict",
    "Feature",
    "Ids",
    "Image",
    "Key",
    "KeyContent",
    "Label",
    "Mask",
    "Sequence",
    "Sparse",
    "StoredColumn",
    "Tensor",
    "Text",
    "VocabFeature",
]
