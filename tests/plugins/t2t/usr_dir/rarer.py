"""Less common base classes, and the subword encoder's private methods."""

import os
import random

import numpy as np
from tensor2tensor.data_generators import algorithmic, image_utils, problem, text_encoder, text_problems
from tensor2tensor.utils import registry

from .corpus import Small, sentences, write


@registry.register_problem
class UTmpdirTokens(text_problems.Text2textTmpdirTokens):
    dataset_splits = Small.dataset_splits

    def generate_samples(self, data_dir, tmp_dir, dataset_split):
        folder = os.path.join(tmp_dir, "tokens")
        for name in self.TRAIN_FILES + self.EVAL_FILES:
            write(folder, name, sentences(name[:6]))
        words = " ".join(sentences("inputs", 9)).split()  # Some occur twice.
        write(folder, "vocab.txt", ["<EOS>", *words, "", " <UNK> ", "two words"], end="\r\n")
        return super().generate_samples(data_dir, folder, dataset_split)


@registry.register_problem
class UChopped(text_problems.ChoppedTextProblem):
    approx_vocab_size = 120
    dataset_splits = [{"split": "train", "shards": 2}, {"split": "eval", "shards": 1}]
    sequence_length = 16

    def prepare_to_generate(self, data_dir, tmp_dir):
        for number, count in enumerate([20, 1, 0, 30, 7, 9, 12]):
            write(tmp_dir, f"book{number}.txt", sentences(number, count))
        super().prepare_to_generate(data_dir, tmp_dir)

    def train_text_filepaths(self, tmp_dir):
        return [os.path.join(tmp_dir, f"book{number}.txt") for number in range(5)]

    def dev_text_filepaths(self, tmp_dir):
        return [os.path.join(tmp_dir, f"book{number}.txt") for number in (5, 6, 0)]


@registry.register_problem
class UChoppedLimits(UChopped):
    num_train_shards, num_dev_shards = 1, 2
    max_chars_for_vocab, max_dev_chars = 700, 333
    remainder_policy = "drop"
    sequence_length = 5

    def filepath_to_unicode_strings(self, filepath):
        for text in super().filepath_to_unicode_strings(filepath):
            yield from text.upper().split("\n")


@registry.register_problem
class UCaptions(image_utils.Image2TextProblem):
    is_character_level = True
    train_shards, dev_shards = 2, 1

    def generator(self, data_dir, tmp_dir, is_training):
        encoder = self.feature_encoders(data_dir)["targets"]
        captions = sentences(is_training, 5)
        for png, caption in zip(image_utils.encode_images_as_png(np.random.randint(0, 256, (5, 4, 6, 3))), captions):  # noqa: B905
            yield {"image/encoded": [png], "image/format": ["png"], "image/class/label": encoder.encode(caption)}


class Words(Small, text_problems.Text2TextProblem):
    vocab_filename = "vocab.u_words"


@registry.register_problem
class UCaptionsSubwords(UCaptions):
    is_character_level = False
    vocab_problem = Words()

    def generator(self, data_dir, tmp_dir, is_training):
        self.vocab_problem.get_or_create_vocab(data_dir, tmp_dir)
        return super().generator(data_dir, tmp_dir, is_training)


@registry.register_problem
class UAlgorithmic(algorithmic.AlgorithmicProblem):
    num_symbols, train_size, dev_size = 7, 25, 4

    def generator(self, nbr_symbols, max_length, nbr_cases):
        for _ in range(nbr_cases):
            inputs = [np.random.randint(nbr_symbols) for _ in range(random.randint(0, max_length))]
            yield {"inputs": inputs, "targets": sorted(inputs), "sum": [sum(inputs)]}


class Changed(text_encoder.SubwordTextEncoder):
    def _tokens_to_subtoken_ids(self, tokens):
        return super()._tokens_to_subtoken_ids([token.lower() for token in tokens if token != "!"])

    def _subtoken_id_to_subtoken_string(self, subtoken):
        return super()._subtoken_id_to_subtoken_string(subtoken).replace("a", "A")


@registry.register_problem
class UPrivateMethods(Words):
    def generate_encoded_samples(self, data_dir, tmp_dir, dataset_split):
        plain = self.get_or_create_vocab(data_dir, tmp_dir)
        changed = Changed(os.path.join(data_dir, self.vocab_filename))
        task_ids = {name: [id_] for name, id_ in vars(problem.TaskID).items() if name.isupper()}
        for text in [*sentences(dataset_split, 20), "Ünknown\n_\\u \\12; Ka"]:
            ids = plain._tokens_to_subtoken_ids([*text.split(" "), "", text])
            pieces = [plain._subtoken_id_to_subtoken_string(id_) for id_ in [-1, *ids, plain.vocab_size]]
            escaped = [text_encoder._escape_token(text, alphabet) for alphabet in (plain._alphabet, set("ka\n"), "")]
            yield {
                "ids": ids,
                "whole": plain.encode_without_tokenizing(text),
                "pieces": pieces,
                "tokens": plain._subtoken_ids_to_tokens(ids),
                "escaped": escaped + [text_encoder._unescape_token(token) for token in escaped],
                "changed": [*changed.encode(text), 1],
                "decoded": [
                    changed.decode([*ids, 1, 0], True),
                    plain.decode([1, 999], True),
                    *changed.decode_list(ids),
                ],
                **task_ids,
            }
