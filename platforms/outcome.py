"""Runs the example with its own arguments, and keeps its data, losses and final weights in outcome.npz."""

import sys
from pathlib import Path

import numpy as np

sys.path.insert(0, str(Path(__file__).parents[1] / "examples"))
import digits

train = digits.train


def train_and_keep(model, images, labels, epochs):
    losses = train(model, images, labels, epochs)
    weights = {name: tensor.numpy() for name, tensor in model.state_dict().items()}
    np.savez("outcome.npz", images=images, labels=labels, losses=np.array(losses), **weights)
    return losses


digits.train = train_and_keep
digits.main()
