import numpy as np
import pytest

import proa
from proa import nn


class Waves(proa.io.Dataset):
    def __init__(self, size):
        self.size = size

    def __len__(self):
        return self.size

    def __getitem__(self, i):
        return np.sin(np.arange(4) * 1.7 + i * i).astype("float32"), np.array([i % 3])


@pytest.fixture
def data():
    """Makes a dataset of so many samples."""
    return Waves


@pytest.fixture
def make():
    """Makes a prepared model, always with the same weights. Keywords replace the arguments of `prepare`."""

    def make(rate=None, **changes):
        net = nn.Linear(4, 3)
        net.weight.set_value(np.cos(np.arange(12)).reshape(4, 3).astype("float32"))
        model = proa.Model(net)
        rate = rate or proa.optimizer.lr.ExponentialDecay(0.5, 0.9)
        usual = {"loss": nn.CrossEntropyLoss(), "metrics": proa.metric.Accuracy((1, 2))}
        model.prepare(proa.optimizer.Momentum(rate, parameters=model.parameters()), **usual | changes)
        return model

    return make
