import io
import wave

import numpy as np
import pytest

from shardwright.registry import Audio, DataError
from support.builds import problem_of
from support.images import round_trip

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


def test_nothing_is_resampled_unasked(tmp_path):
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


def tone(rate, channels=1, seconds=1):
    return np.sin(np.arange(int(rate * seconds)) * (2 * np.pi * 440 / rate))[:, None].repeat(channels, 1) / 2


def sound_file(samples, rate, kind, subtype=None):
    import soundfile

    soundfile.write(output := io.BytesIO(), samples, rate, subtype, format=kind)
    return output.getvalue()


@pytest.mark.parametrize("length", [0xFFFFFFFF, 0x7FFFFFFF, 0x7FFFF000, 0])
def test_a_wav_from_a_pipe_is_read_whole(tmp_path, length):
    data, unknown = write_wav(tmp_path / "a.wav").read_bytes(), length.to_bytes(4, "little")
    piped = data[:4] + unknown + data[8:40] + unknown + data[44:]
    assert read_back(tmp_path, piped) == [SAMPLES.tolist()]


def test_a_slight_overshoot_is_clipped_and_counted(tmp_path, caplog):
    assert sorted(read_back(tmp_path, [1.02, -1.02], [1.0], [-1.02])) == [[-32768], [32767], [32767, -32768]]
    assert "in 2 values of 'x', samples beyond -1 or 1 were clipped" in caplog.text


def test_downmixing_averages_the_channels():
    stereo = np.int16([[100, 300], [-32768, -32768], [5, -5]])
    samples, changes = round_trip(Audio(8000, downmix=True), stereo)
    assert (samples * 2**15).tolist() == [200, -32768, 0] and not changes
    with pytest.raises(DataError, match="downmix=True"):
        round_trip(Audio(8000), stereo)
    with pytest.raises(DataError, match="transpose"):
        round_trip(Audio(8000, downmix=True), tone(8000, 2).T)


def test_new_fields_at_their_defaults_stay_out_of_the_settings():
    assert Audio(8000).settings() == {"sample_rate": 8000, "channels": 1, "samples": None}
    assert Audio.from_settings(Audio(8000, resample=True).settings()).resample


@pytest.mark.full
@pytest.mark.parametrize("subtype", ["FLOAT", "DOUBLE"])
def test_a_float_file_at_the_scale_of_int16_is_refused(subtype):
    for samples in (tone(8000) * 2**15, np.array([np.nan])):
        with pytest.raises(DataError, match="from -1 to 1"):
            round_trip(Audio(8000), sound_file(samples, 8000, "WAV", subtype))


@pytest.mark.full
@pytest.mark.parametrize("kind", ["WAV", "FLAC", "OGG", "MP3"])
def test_resampling_and_downmixing_keep_the_tone(kind):
    data = sound_file(tone(44100, 2), 44100, kind)
    samples, changes = round_trip(Audio(16000, resample=True, downmix=True), data)
    assert samples.shape == (16000,) and not changes
    assert np.abs(samples - tone(16000)[:, 0])[500:-500].max() < (0.001 if kind in ("WAV", "FLAC") else 0.05)


@pytest.mark.full
def test_what_resampling_overshoots_is_clipped():
    square = sound_file(np.sign(tone(44100)) * 0.99, 44100, "WAV")
    samples, changes = round_trip(Audio(16000, resample=True), square)
    assert samples.min() == -1 and "clipped" in changes


@pytest.mark.full
@pytest.mark.parametrize("kind", ["WAV", "WAVEX", "RF64", "FLAC", "OGG", "MP3"])
def test_every_subtype_whole_and_cut_short(kind):
    import soundfile

    unwritable = {"MPEG_LAYER_I", "MPEG_LAYER_II"} | ({"MPEG_LAYER_III"} if kind != "MP3" else set())
    for subtype in soundfile.available_subtypes(kind).keys() - unwritable:
        data = sound_file(tone(8000, seconds=2), 8000, kind, subtype)
        wanted = soundfile.read(io.BytesIO(data), frames=10**5)[0]
        samples, changes = round_trip(Audio(8000), data)
        assert samples.shape == wanted.shape and np.abs(samples - wanted).max() <= 2**-15, subtype
        assert ("rounded to 16 bits" in changes) == (subtype in ("PCM_24", "PCM_32", "FLOAT", "DOUBLE")), subtype
        assert changes or kind in ("OGG", "MP3") or np.array_equal(samples, wanted), subtype
        for length in (10, 30, len(data) // 2, len(data) * 9 // 10, len(data) - 2):
            with pytest.raises(DataError, match="cut short"):
                round_trip(Audio(8000), data[:length])


@pytest.mark.full
def test_a_flac_from_a_pipe_is_read_whole():
    data = bytearray(sound_file(tone(8000), 8000, "FLAC"))
    data[22:26] = bytes(4)  # The number of samples, where 0 is unknown.
    assert np.allclose(round_trip(Audio(8000), bytes(data))[0], tone(8000)[:, 0], atol=1e-4)


@pytest.mark.full
def test_an_ogg_without_its_last_page_is_reported():
    data = sound_file(np.random.RandomState(0).uniform(-0.3, 0.3, 80000), 8000, "OGG")
    samples, changes = round_trip(Audio(8000), data[: data.rindex(b"OggS")])
    assert 0 < len(samples) < 80000 and "no end marker" in changes
