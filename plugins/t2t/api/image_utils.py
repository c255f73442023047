"""`tensor2tensor.data_generators.image_utils`: base classes and helpers for image datasets."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from shardwright.plugins.t2t import building
from shardwright.plugins.t2t.api import generator_utils, text_encoder
from shardwright.plugins.t2t.api.problem import Problem, undefined
from shardwright.plugins.t2t.samples import Features
from shardwright.plugins.t2t.unsupported import Unsupported
from shardwright.registry import DataError
from shardwright.registry.plugin_api import encode_pngs, np, tf

__all__ = ["Image2ClassProblem", "Image2TextProblem", "ImageProblem", "encode_images_as_png", "image_generator"]


class ImageProblem(Problem):
    """A dataset whose inputs are encoded images."""

    num_channels: Any = 3
    vocab_size: Any = 256

    def example_reading_spec(self) -> tuple[Features, Any]:
        def decode(stored: Features) -> Any:
            return tf.io.decode_image(stored["image/encoded"], self.num_channels, expand_animations=False)

        fields = dict.fromkeys(["image/encoded", "image/format"], tf.io.FixedLenFeature((), tf.string))
        return fields, {"inputs": decode}


class Image2ClassProblem(ImageProblem):
    """An image classification dataset."""

    dev_shards: Any = 1

    @property
    def train_shards(self) -> int:
        """The number of train shards."""
        raise undefined(self, "train_shards")

    @property
    def num_classes(self) -> int:
        """The number of classes."""
        raise undefined(self, "num_classes")

    @property
    def class_labels(self) -> Sequence[str]:
        """The class names."""
        return [f"ID_{label}" for label in range(self.num_classes)]

    def generator(self, data_dir: str, tmp_dir: str, is_training: bool) -> Iterable[Features]:
        """Yield the examples of the train or dev split, usually from `image_generator`."""
        raise undefined(self, "generator(self, data_dir, tmp_dir, is_training)")

    def generate_data(self, data_dir: str, tmp_dir: str, task_id: int | None = -1) -> None:
        _generate_train_and_dev(self, data_dir, tmp_dir)

    def feature_encoders(self, data_dir: Any) -> Features:
        labels = text_encoder.ClassLabelEncoder(self.class_labels)
        return {"inputs": Unsupported("text_encoder.ImageEncoder"), "targets": labels}

    def example_reading_spec(self) -> tuple[Features, Any]:
        fields, decoders = super().example_reading_spec()
        fields["image/class/label"] = tf.io.FixedLenFeature((1,), tf.int64)
        return fields, decoders | {"targets": lambda stored: stored["image/class/label"]}

    def _shardwright_splits(self) -> dict[str, int]:
        return {"train": self.train_shards, "dev": self.dev_shards}


class Image2TextProblem(ImageProblem):
    """A dataset of images with texts, whose ids are stored as "image/class/label"."""

    @property
    def train_shards(self) -> int:
        """The number of train shards."""
        raise undefined(self, "train_shards")

    @property
    def dev_shards(self) -> int:
        """The number of dev shards."""
        raise undefined(self, "dev_shards")

    @property
    def is_character_level(self) -> bool:
        """Whether the texts are encoded as bytes, rather than with the subwords of `vocab_problem`."""
        raise undefined(self, "is_character_level")

    @property
    def vocab_problem(self) -> Any:
        """The text problem whose vocabulary encodes the texts."""
        raise undefined(self, "vocab_problem")

    def generator(self, data_dir: str, tmp_dir: str, is_training: bool) -> Iterable[Features]:
        """Yield the encoded examples of the train or dev split."""
        raise undefined(self, "generator(self, data_dir, tmp_dir, is_training)")

    def generate_data(self, data_dir: str, tmp_dir: str, task_id: int | None = -1) -> None:
        _generate_train_and_dev(self, data_dir, tmp_dir)

    def feature_encoders(self, data_dir: Any) -> Features:
        encoder: text_encoder.TextEncoder = text_encoder.ByteTextEncoder()
        if not self.is_character_level:
            encoder = text_encoder.SubwordTextEncoder(os.path.join(data_dir, self.vocab_problem.vocab_filename))
        return {"inputs": Unsupported("text_encoder.ImageEncoder"), "targets": encoder}

    def example_reading_spec(self) -> tuple[Features, Any]:
        fields, decoders = super().example_reading_spec()
        fields["image/class/label"] = tf.io.VarLenFeature(tf.int64)
        return fields, decoders | {"targets": lambda stored: stored["image/class/label"]}

    def _shardwright_splits(self) -> dict[str, int]:
        return {"train": self.train_shards, "dev": self.dev_shards}


def _generate_train_and_dev(problem: Image2ClassProblem | Image2TextProblem, data_dir: str, tmp_dir: str) -> None:
    if not building.delegate_to_core(problem, data_dir, tmp_dir):
        generator_utils.generate_dataset_and_shuffle(
            problem.generator(data_dir, tmp_dir, True),
            problem.training_filepaths(data_dir, problem.train_shards, shuffled=False),
            problem.generator(data_dir, tmp_dir, False),
            problem.dev_filepaths(data_dir, problem.dev_shards, shuffled=False),
        )


def encode_images_as_png(images: Iterable[Any]) -> Iterator[bytes]:
    """Encode each (height, width, channels) array as a PNG."""
    for number, image in enumerate(images):
        pixels = np.asarray(image)
        if pixels.ndim != 3 or not 1 <= pixels.shape[2] <= 4 or not pixels.size:
            raise DataError(f"Image {number} has the shape {pixels.shape}, not (height, width, 1 to 4 channels).")
        if pixels.dtype != np.uint8 and not -1 < pixels.min() <= pixels.max() < 256:
            raise DataError(f"Image {number} has values from {pixels.min()} to {pixels.max()}. Scale them to 0..255.")
        yield from encode_pngs(pixels.astype(np.uint8, copy=False)[None])  # Truncates floats, as T2T does.


def image_generator(images: Sequence[Any], labels: Iterable[int]) -> Iterator[Features]:
    """Yield an example for each image and its label."""
    if not len(images):
        raise DataError("image_generator was given no images.")
    width, height = np.shape(images[0])[:2]  # T2T swaps the two, and uses the first image's for all.
    for png, label in zip(encode_images_as_png(images), labels, strict=False):
        yield {
            "image/encoded": [png],
            "image/format": ["png"],
            "image/class/label": [int(label)],
            "image/height": [height],
            "image/width": [width],
        }
