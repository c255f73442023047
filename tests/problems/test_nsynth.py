import io
import json
import tarfile
import wave

import numpy as np
import pytest

from shardwright import registry
from support.images import shared_files
from support.text import built, checked

SAMPLES = np.random.RandomState(0).randint(-(2**15), 2**15, 64_000, np.int16)
NAME = "synth_lead_synthetic_000-060-100"
NOTE = {
    "note_str": NAME,
    "note": 5,
    "pitch": 60,
    "velocity": 100,
    "qualities": [0] * 10,
    "qualities_str": [],
    "instrument": 7,
    "instrument_str": NAME[:-8],
    "instrument_family": 9,
    "instrument_source": 2,
}


def wav(samples=SAMPLES, rate=16_000):
    output = io.BytesIO()
    with wave.open(output, "wb") as file:
        file.setparams((1, 2, rate, 0, "NONE", ""))
        file.writeframes(samples.tobytes())
    return output.getvalue()


def archive(split, note=NOTE, sound=None):
    members = {f"audio/{NAME}.wav": sound or wav(), "examples.json": json.dumps({NAME: note})}
    return {f"nsynth-{split}.jsonwav.tar.gz": {f"nsynth-{split}/{name}": data for name, data in members.items()}}


def test_each_split_has_its_notes(tmp_path):
    data = checked("nsynth", tmp_path, archive("train") | archive("valid", NOTE | {"pitch": 61}) | archive("test"))
    assert [example["pitch"] for split in ("train", "dev", "test") for example in data.examples(split)] == [60, 61, 60]
    example = data.decode(next(data.examples()))
    assert np.array_equal(example.pop("audio") * 2**15, SAMPLES)
    plain = {key: np.asarray(value).tolist() for key, value in example.items()}
    assert plain == NOTE | {"instrument_family": "synth_lead", "instrument_source": "synthetic"}


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"note": {"note_str": NAME}}, r"examples\.json is not NSynth's list.*'note'"),
        ({"note": NOTE | {"note_str": NAME + "0"}}, f"Did you mean .*{NAME}.wav"),
        ({"sound": wav(rate=8000)}, "got 8000"),
        ({"sound": wav(SAMPLES[:100])}, "64000"),
    ],
)
def test_errors_name_their_cause(tmp_path, change, message):
    with pytest.raises(registry.DataError, match=message):
        built("nsynth", tmp_path, archive("test", **change), splits=["test"])


def test_the_real_excerpt(shared, tmp_path):
    files = shared_files(shared, "nsynth")
    data = built("nsynth", tmp_path, files, splits=["test"])
    assert data.splits == {"test": 19}
    with tarfile.open(*files.values()) as tar:
        notes = json.load(tar.extractfile("nsynth-test/examples.json"))
        for example in map(data.decode, data.examples("test")):
            note, file = notes[example["note_str"]], tar.extractfile(f"nsynth-test/audio/{example['note_str']}.wav")
            assert example["instrument_family"] == note["instrument_family_str"]
            assert example["instrument_source"] == note["instrument_source_str"]
            assert np.array_equal(example["audio"] * 2**15, np.frombuffer(file.read()[44:], "<i2"))
