"""WAV files of 16-bit samples."""

from __future__ import annotations

import os
import wave
from typing import Any, NamedTuple

import numpy as np

from proa._engine.core.tensor import Tensor, from_array, read
from proa._lib.files.atomic import writing
from proa._lib.files.errors import FormatError, reading
from proa._lib.ops.support import check_choice, check_rank

__all__ = ["get_current_backend", "list_available_backends", "set_backend"]

_FULL_SCALE = 1 << 15


class AudioInfo(NamedTuple):
    sample_rate: int
    num_samples: int
    num_channels: int
    bits_per_sample: int
    encoding: str


def get_current_backend() -> str:
    """The one that there is, which reads with Python's `wave`."""
    return "wave_backend"


def list_available_backends() -> list[str]:
    """`get_current_backend`, in a list."""
    return [get_current_backend()]


def set_backend(backend_name: str) -> None:
    """Refuses any but the current one."""
    check_choice("set_backend", "backend_name", backend_name, list_available_backends())


def _opened(file: Any) -> wave.Wave_read:
    try:
        return wave.open(file, "rb")
    except (wave.Error, EOFError) as error:
        raise FormatError(f"it is not a WAV file of integer samples ({error or 'it is cut short'})") from None


def info(filepath: Any) -> AudioInfo:
    """What the header of a WAV file says."""
    with reading(filepath) as file, _opened(file) as sound:
        return AudioInfo(
            sound.getframerate(), sound.getnframes(), sound.getnchannels(), 8 * sound.getsampwidth(), "PCM_S"
        )


def load(
    filepath: Any, frame_offset: int = 0, num_frames: int = -1, normalize: bool = True, channels_first: bool = True
) -> tuple[Tensor, int]:
    """The samples as float32 [channels, time], from -1 to 1 with `normalize`; and their rate."""
    with reading(filepath) as file, _opened(file) as sound:
        if sound.getsampwidth() != 2:
            raise FormatError(f"its samples have {8 * sound.getsampwidth()} bits, and only 16 are supported")
        sound.setpos(start := min(frame_offset, sound.getnframes()))
        count = sound.getnframes() - start if num_frames < 0 else min(num_frames, sound.getnframes() - start)
        data, channels, rate = sound.readframes(count), sound.getnchannels(), sound.getframerate()
    # Programs that stream a file cannot know its length, and write the largest.
    samples = np.frombuffer(data, np.int16, len(data) // (2 * channels) * channels).reshape(-1, channels)
    scaled = samples.astype(np.float32) / np.float32(_FULL_SCALE if normalize else 1)
    return from_array(scaled.T if channels_first else scaled), rate


def save(
    filepath: str | os.PathLike[str], src: Tensor, sample_rate: int, channels_first: bool = True,
    encoding: str | None = None, bits_per_sample: int | None = 16,
) -> None:  # fmt: skip
    """Write samples [channels, time]: floats from -1 to 1, or int16."""
    check_rank("audio.save", src, 2)
    check_choice("audio.save", "encoding", encoding, (None, "PCM_16"))
    check_choice("audio.save", "bits_per_sample", bits_per_sample, (None, 16))
    samples = read(src.astype("float32")) * (_FULL_SCALE if src.dtype.is_float else 1)
    samples = (samples.T if channels_first else samples).clip(-_FULL_SCALE, _FULL_SCALE - 1).astype(np.int16)
    with writing(filepath) as file, wave.open(file, "wb") as sound:
        sound.setparams((samples.shape[1], 2, sample_rate, len(samples), "NONE", ""))
        sound.writeframes(samples.tobytes())
