import json
from typing import Any

from shardwright import registry
from shardwright.registry import Audio, Context, DataError, Examples, Feature, Label, Source, Tensor

SITE = "http://download.magenta.tensorflow.org/datasets/nsynth/"
FOLDERS = {"train": "nsynth-train", "dev": "nsynth-valid", "test": "nsynth-test"}
FIELDS: dict[str, Feature] = {  # The fields of examples.json, under the same names.
    "note_str": Tensor("string"),
    "note": Tensor("int64"),
    "pitch": Tensor("int64"),
    "velocity": Tensor("int64"),
    "qualities": Tensor("int64", (10,)),
    "qualities_str": Tensor("string", (None,)),
    "instrument": Tensor("int64"),
    "instrument_str": Tensor("string"),
    "instrument_family": Label(
        ["bass", "brass", "flute", "guitar", "keyboard", "mallet", "organ", "reed", "string", "synth_lead", "vocal"]
    ),
    "instrument_source": Label(["acoustic", "electronic", "synthetic"]),
}


@registry.register
class Nsynth(registry.Problem):
    """Musical notes of four seconds at 16 kHz, with their pitch, velocity, qualities and instrument."""

    homepage = "https://magenta.tensorflow.org/datasets/nsynth"
    citation = "Engel et al. (2017). Neural Audio Synthesis of Musical Notes with WaveNet Autoencoders."
    license = "CC BY 4.0"
    sources = {
        "train": Source(SITE + "nsynth-train.jsonwav.tar.gz", size=23815298079, splits=["train"]),
        "dev": Source(
            SITE + "nsynth-valid.jsonwav.tar.gz",
            size=1068767009,
            md5="87e94a00a19b6dbc99cf6d4c0c0cae87",
            splits=["dev"],
        ),
        "test": Source(
            SITE + "nsynth-test.jsonwav.tar.gz",
            mirrors=[SITE.replace("http://", "https://storage.googleapis.com/") + "nsynth-test.jsonwav.tar.gz"],
            size=349501546,
            sha256="0f9ba5d62beba9ec4612f918d19f5e87a681822f1c566124f05fe8b27a51934c",
            splits=["test"],
        ),
    }
    splits = {"train": 256, "dev": 16, "test": 4}
    features = {"audio": Audio(16_000, samples=64_000), **FIELDS}

    def parts(self, split: str, context: Context) -> list[list[list[Any]]]:
        """Return the notes in groups, each with its metadata, so that workers need not parse examples.json."""
        files, member = context.files[split], f"{FOLDERS[split]}/examples.json"
        content = files.read(member)
        try:
            notes = [[note[field] for field in FIELDS] for _, note in sorted(json.loads(content).items())]
        except (ValueError, LookupError, TypeError, AttributeError) as error:
            raise DataError(f"{files.path}:{member} is not NSynth's list of notes ({error!r}).") from None
        return [notes[start : start + 1000] for start in range(0, len(notes), 1000)]

    def generator(self, split: str, context: Context) -> Examples:
        for values in context.part:
            note = dict(zip(FIELDS, values, strict=True))
            yield {"audio": context.files[split].read(f"{FOLDERS[split]}/audio/{note['note_str']}.wav"), **note}
