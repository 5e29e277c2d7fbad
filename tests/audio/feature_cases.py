"""Windows, filters and features. Running this file on Paddle 3.3.1 writes `feature_cases.json`."""

import numpy as np
import recorded

if __name__ == "__main__":
    import paddle
else:
    import proa as paddle

A, F = paddle.audio.features, paddle.audio.functional
SOUND = paddle.to_tensor(np.random.RandomState(0).randn(1, 96).astype("float32"))
WINDOWS = [
    "hann", "hamming", "blackman", "nuttall", "bartlett", "triang", "bohman", "cosine", ("gaussian", 2.0),
    ("general_gaussian", 1.5, 2.0), ("kaiser", 3.0), ("exponential", None, 2.0), ("tukey", 0.6), "taylor",
]  # fmt: skip
SMALL = {"sr": 8000, "n_fft": 32, "hop_length": 24, "n_mels": 5}


def features(layer):
    return [layer(SOUND), sorted(layer.state_dict())]


CASES = {
    "scales": lambda: [
        [F.hz_to_mel(f, htk), F.mel_to_hz(f / 50, htk), F.mel_frequencies(4, 20.0, f, htk)]
        for f in (600.0, 3000.0)
        for htk in (False, True)
    ],
    "filters": lambda: [F.compute_fbank_matrix(8000, 16, 3, norm=norm) for norm in ("slaney", 1.0, None)],
    "cosines": lambda: [F.create_dct(3, 4), F.create_dct(3, 4, None), F.fft_frequencies(8000, 7)],
    "decibels": lambda: F.power_to_db(paddle.to_tensor([0, 1e-3, 40.0]), 2.0, top_db=50.0),
    "Spectrogram": lambda: features(A.Spectrogram(16, 40, 12, "hamming")),
    "MelSpectrogram": lambda: features(A.MelSpectrogram(**SMALL)),
    "LogMelSpectrogram": lambda: features(A.LogMelSpectrogram(**SMALL, top_db=9.0)),
    "MFCC": lambda: features(A.MFCC(n_mfcc=3, **SMALL)),
}
for window in WINDOWS:
    CASES[str(window)] = lambda window=window: [F.get_window(window, n, bins) for n in (6, 7) for bins in (False, True)]


if __name__ == "__main__":
    recorded.write(__file__, {name: case() for name, case in CASES.items()})
