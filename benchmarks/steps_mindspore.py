"""The dense and convolutional workloads in MindSpore's API. Modes: pynative, graph."""

import mindspore as ms
import workloads
from mindspore import nn


def conv_bn(c_in, c_out, size, stride=1):
    return nn.SequentialCell(nn.Conv2d(c_in, c_out, size, stride, "pad", size // 2), nn.BatchNorm2d(c_out))


class Bottleneck(nn.Cell):
    def __init__(self, c_in, width, stride):
        super().__init__()
        self.body = nn.SequentialCell(
            conv_bn(c_in, width, 1),
            nn.ReLU(),
            conv_bn(width, width, 3, stride),
            nn.ReLU(),
            conv_bn(width, 4 * width, 1),
        )
        self.skip = nn.Identity() if c_in == 4 * width else conv_bn(c_in, 4 * width, 1, stride)

    def construct(self, x):
        return ms.ops.relu(self.body(x) + self.skip(x))


def resnet50():
    layers, c_in = [conv_bn(3, 64, 7, 2), nn.ReLU(), nn.MaxPool2d(3, 2, "same")], 64
    for width, blocks, stride in workloads.RESNET50_STAGES:
        for i in range(blocks):
            layers.append(Bottleneck(c_in, width, stride if i == 0 else 1))
            c_in = 4 * width
    return [*layers, nn.AvgPool2d(7), nn.Flatten(), nn.Dense(c_in, 10)]


def conv_pool(c_in, c_out):
    return nn.Conv2d(c_in, c_out, 5, pad_mode="valid", has_bias=True), nn.ReLU(), nn.MaxPool2d(2, 2)


def momentum(p):
    return nn.Momentum(p, 1e-3, 0.9)


def adam(p):
    return nn.Adam(p, 1e-4)


SETUPS = {
    "tiny": (lambda: [nn.Dense(13, 5), nn.Tanh(), nn.Dense(5, 3)], momentum),
    "mlp": (lambda: [nn.Dense(784, 512), nn.ReLU(), nn.Dense(512, 512), nn.ReLU(), nn.Dense(512, 10)], adam),
    "lenet": (
        lambda: [
            *conv_pool(1, 6),
            *conv_pool(6, 16),
            nn.Flatten(),
            nn.Dense(400, 120),
            nn.ReLU(),
            nn.Dense(120, 84),
            nn.ReLU(),
            nn.Dense(84, 10),
        ],
        momentum,
    ),
    "mnist_cnn": (lambda: [*conv_pool(1, 20), *conv_pool(20, 50), nn.Flatten(), nn.Dense(800, 10)], adam),
    "resnet50": (resnet50, momentum),
}


def make_step(name, mode):
    ms.set_context(mode=ms.GRAPH_MODE if mode == "graph" else ms.PYNATIVE_MODE)
    ms.set_seed(0)
    make_layers, make_optimizer = SETUPS[name]
    model = nn.SequentialCell(make_layers())
    train = nn.TrainOneStepCell(nn.WithLossCell(model, nn.CrossEntropyLoss()), make_optimizer(model.trainable_params()))
    train.set_train()
    data = [(ms.Tensor(x), ms.Tensor(y, ms.int32)) for x, y in workloads.batches(name)]
    return lambda x, y: train(x, y).asnumpy(), data


if __name__ == "__main__":
    workloads.main(make_step)
