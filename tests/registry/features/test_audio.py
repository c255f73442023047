import wave

import numpy as np
import pytest

from shardwright.registry import Audio, DataError
from support.builds import problem_of

SAMPLES = np.int16([0, 1, -32768, 32767])


def write_wav(path, rate=8000):
    with wave.open(str(path), "wb") as file:
        file.setparams((1, 2, rate, 0, "NONE", ""))
        file.writeframes(SAMPLES.tobytes())
    return path


def read_back(folder, *values):
    problem = problem_of([{"x": value} for value in values], features={"x": Audio(8000)})
    return [(example["x"] * 2**15).tolist() for example in problem.generate_data(folder / "data").examples()]


def test_a_path_bytes_and_samples_give_the_same_bytes(tmp_path):
    path = write_wav(tmp_path / "a.wav")
    assert read_back(tmp_path, path, path.read_bytes(), SAMPLES, SAMPLES / 2**15) == [SAMPLES.tolist()] * 4


def test_nothing_is_resampled(tmp_path):
    with pytest.raises(DataError, match=r"a\.wav: expected 8000 samples a second, got 16000"):
        read_back(tmp_path, write_wav(tmp_path / "a.wav", 16000))


def test_a_truncated_file(tmp_path):
    with pytest.raises(DataError, match="cut short"):
        read_back(tmp_path, write_wav(tmp_path / "a.wav").read_bytes()[:-2])


@pytest.mark.full
def test_other_formats(tmp_path):
    import soundfile

    soundfile.write(tmp_path / "a.flac", SAMPLES, 8000)
    soundfile.write(tmp_path / "a.wav", SAMPLES / 2**15, 8000, "FLOAT")
    assert read_back(tmp_path, tmp_path / "a.flac", tmp_path / "a.wav") == [SAMPLES.tolist()] * 2
    with pytest.raises(DataError, match="not a sound file"):
        read_back(tmp_path / "other", b"<html>")
