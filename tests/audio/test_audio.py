import wave

import numpy as np
import pytest
import recorded
from audio import feature_cases

import proa as paddle
from proa import audio

RECORDED = recorded.read(feature_cases.__file__)


@pytest.mark.parametrize("name", feature_cases.CASES)
def test_as_paddle(name):
    recorded.check(feature_cases.CASES[name](), RECORDED[name], 2e-4, 1e-4)


def test_a_sound_comes_back(tmp_path):
    audio.save(path := tmp_path / "a.wav", paddle.to_tensor([[0, 0.5, -1, 1], [0.25, 0, 0, 2]]), 8000)
    with wave.open(str(path)) as file:
        assert np.frombuffer(file.readframes(9), "<i2").tolist() == [0, 8192, 16384, 0, -32768, 0, 32767, 32767]
    assert audio.info(path)[:3] == (8000, 4, 2)
    samples, rate = audio.load(path, 1, 2)
    assert (samples.tolist(), rate) == ([[0.5, -1], [0, 0]], 8000)


def test_another_format_is_named(tmp_path):
    (path := tmp_path / "a.wav").write_bytes(b"ID3" + bytes(99))
    with pytest.raises(ValueError, match=r"a\.wav.*not a WAV file"):
        audio.load(path)
