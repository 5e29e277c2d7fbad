"""Boston's housing: 13 features, each less its mean and over its range, and the price."""

from __future__ import annotations

import numpy as np

from proa._lib.data.files import reading
from proa.compat.paddle.dataset._files import MODELS_HOST, Remote, path_of
from proa.compat.paddle.reader import Reader

__all__ = ["train", "test", "feature_names"]

feature_names = ["CRIM", "ZN", "INDUS", "CHAS", "NOX", "RM", "AGE", "DIS", "RAD", "TAX", "PTRATIO", "B", "LSTAT"]
_FILE = Remote("uci_housing/housing.data", "d4accdce7a25600298819f8e28e8d593", MODELS_HOST)


def _reader(part: int) -> Reader:
    with reading(path_of("uci_housing", _FILE)) as file:
        features, prices = np.hsplit(np.array(file.read().split(), float).reshape(-1, 14), [13])
    features = (features - features.mean(0)) / np.ptp(features, axis=0)
    own = [np.split(columns, [int(len(prices) * 0.8)])[part] for columns in (features, prices)]
    return lambda: zip(*own)


def train() -> Reader:
    """A reader of the first 80% of the samples."""
    return _reader(0)


def test() -> Reader:
    """A reader of the last 20%."""
    return _reader(1)
