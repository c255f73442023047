"""A nested feature with two vocabularies needs no code outside the feature itself."""

from dataclasses import dataclass

import pytest

from shardwright import registry
from shardwright.registry import Characters, Feature, Tensor, Text, Tokens
from shardwright.registry.features.schema import describe_features
from support.builds import problem_of

PAIRS = [{"word": "cat", "meaning": "a small animal"}, {"word": "ox", "meaning": "a large farm animal"}]


@dataclass(frozen=True)
class Entry(Feature):
    """A dict of two texts, each with its own vocabulary."""

    word: Text
    meaning: Text

    def each(self, function):
        return {part: function(part, text) for part, text in vars(self).items()}

    def keys(self, name):
        return {f"{name}/{part}": text.keys(part)[part] for part, text in vars(self).items()}

    def encode(self, name, values):
        columns = self.each(lambda part, text: text.encode(part, [value[part] for value in values])[part])
        return {f"{name}/{part}": column for part, column in columns.items()}

    def read(self, name, stored):
        return self.each(lambda part, text: text.read(f"{name}/{part}", stored))

    def read_tf(self, name, parsed):
        return self.each(lambda part, text: text.read_tf(f"{name}/{part}", parsed))

    def decode(self, value):
        return self.each(lambda part, text: text.decode(value[part]))

    def stack_padded(self, name, values):
        return self.each(lambda part, text: text.stack_padded(name, [value[part] for value in values]))

    def padding_values_tf(self, spec):
        return self.each(lambda part, text: text.padding_values_tf(spec[part]))

    def used_vocabs(self):
        return self.word.vocab, self.meaning.vocab

    def replace_vocabs(self, replace):
        return Entry(**self.each(lambda part, text: text.replace_vocabs(replace)))

    def attach_encoders(self, load):
        return Entry(**self.each(lambda part, text: text.attach_encoders(load)))

    def training_texts(self, vocab, values):
        return [value[part] for part, text in vars(self).items() if text.vocab == vocab for value in values]

    def describe_type(self, vocab_sizes):
        return str(self.each(lambda part, text: vocab_sizes[text.vocab]))

    def settings(self):
        return self.each(lambda part, text: text.settings())

    @classmethod
    def from_settings(cls, settings):
        return cls(**{part: Text.from_settings(one) for part, one in settings.items()})


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    features = {"entry": Entry(Text(Characters()), Text(Tokens()))}
    problem = problem_of([{"entry": pair} for pair in PAIRS], features=features)
    return problem.generate_data(tmp_path_factory.mktemp("nested"), shuffle=False, workers=1)


def test_each_vocabulary_learns_from_its_own_part(data):
    assert [data.decode(example)["entry"] for example in data.examples()] == PAIRS
    manifest = data.manifest
    reserved = 3  # Padding, EOS and unknown.
    sizes = {"word": reserved + len(set("catox")), "meaning": reserved + 5}
    assert describe_features(manifest.features, manifest.vocabularies, manifest.name) == {"entry": str(sizes)}
    with pytest.raises(registry.UsageError, match="more than one vocabulary"):
        data.vocab("entry")


def test_both_readers_pad_each_part(data):
    (in_numpy,), (in_tf,) = data.batches("train", 2), data.as_tf_dataset(batch_size=2).as_numpy_iterator()
    for part, length in (("word", 4), ("meaning", 5)):
        assert in_numpy["entry"][part].shape == (2, length)
        assert in_numpy["entry"][part].tolist() == in_tf["entry"][part].tolist()


class Grid(Tensor):
    supports_image_size = True

    def apply_image_size_tf(self, value, size):
        return value[: size[0], : size[1]]


def test_a_feature_resizes_itself(tmp_path):
    problem = problem_of([{"x": [[1, 2], [3, 4]]}], features={"x": Grid("int64", (2, 2))})
    (example,) = problem.generate_data(tmp_path, workers=1).as_tf_dataset(image_size=(1, 2))
    assert example["x"].numpy().tolist() == [[1, 2]]
