"""What makes two frameworks comparable: weights that depend only on their names, and one way to print a loss."""

import zlib

import numpy as np
from mindspore import Tensor

STEPS = 10


def with_known_weights(net):
    """Redraw the matrices and the biases, which each framework takes from a generator of its own."""
    for parameter in net.trainable_params():
        if not parameter.name.endswith(("gamma", "beta")):
            fan_in = np.prod(parameter.shape[1:]) if parameter.ndim > 1 else 1e4
            noise = np.random.RandomState(zlib.crc32(parameter.name.encode())).standard_normal(parameter.shape)
            parameter.set_data(Tensor((noise / np.sqrt(fan_in)).astype(np.float32)))
    return net


def report(*losses):
    print("loss", *[float(loss.asnumpy()) for loss in losses], flush=True)
