"""A linear regression that proa and NumPy both train, for tests of the recorder."""

import numpy as np

import proa
from proa import nn

X = np.random.default_rng(0).standard_normal((6, 3))
START = np.array([[0.5], [-1.0], [2.0]])


class Regression(nn.Layer):
    def __init__(self, rate=0.1):
        super().__init__()
        self.weight = self.create_parameter([3, 1], dtype="float64", default_initializer=nn.initializer.Assign(START))
        self.gain = 1.0
        self.optimizer = proa.optimizer.SGD(rate, self.parameters())

    def forward(self, x):
        return ((x @ self.weight * self.gain) ** 2).mean()

    def step(self, x=None):
        loss = self(proa.to_tensor(X) if x is None else x)
        loss.backward()
        self.optimizer.step()
        self.optimizer.clear_grad()
        return loss


def gradient(weight, x=X, gain=1.0):
    return 2 * gain**2 * x.T @ x @ weight / len(x)


def after(steps, rate=0.1):
    weight = START
    for _ in range(steps):
        weight = weight - rate * gradient(weight)
    return weight
