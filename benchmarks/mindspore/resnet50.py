"""ResNet-50 on 64 x 64 images through `TrainOneStepCell`, in graph mode."""

import mindspore as ms
import numpy as np
from common import STEPS, report, with_known_weights
from mindspore import Tensor, nn, ops


def conv_bn(inputs, outputs, size, stride=1, gamma=1.0):
    return [nn.Conv2d(inputs, outputs, size, stride), nn.BatchNorm2d(outputs, gamma_init=gamma)]


class Bottleneck(nn.Cell):
    def __init__(self, inputs, width, stride):
        super().__init__()
        self.branch = nn.SequentialCell([
            *conv_bn(inputs, width, 1), nn.ReLU(), *conv_bn(width, width, 3, stride), nn.ReLU(),
            *conv_bn(width, 4 * width, 1, gamma=0.1),
        ])  # fmt: skip
        self.skip = nn.Identity() if inputs == 4 * width else nn.SequentialCell(conv_bn(inputs, 4 * width, 1, stride))

    def construct(self, x):
        return ops.relu(self.branch(x) + self.skip(x))


class ResNet50(nn.Cell):
    def __init__(self, classes):
        super().__init__()
        layers, inputs = [*conv_bn(3, 64, 7, 2), nn.ReLU(), nn.MaxPool2d(3, 2, "same")], 64
        for width, count in (64, 3), (128, 4), (256, 6), (512, 3):
            for index in range(count):
                layers.append(Bottleneck(inputs, width, 2 if width > 64 and not index else 1))
                inputs = 4 * width
        self.body, self.head = nn.SequentialCell(layers), nn.Dense(inputs, classes)

    def construct(self, x):
        return self.head(self.body(x).mean((2, 3)))


ms.set_context(mode=ms.GRAPH_MODE)
net, random = with_known_weights(ResNet50(10)), np.random.RandomState(0)
optimizer = nn.Momentum(net.trainable_params(), 1e-3, 0.9, weight_decay=1e-4)
step = nn.TrainOneStepCell(nn.WithLossCell(net, nn.CrossEntropyLoss(label_smoothing=0.1)), optimizer).set_train()
for _ in range(STEPS):
    labels = random.randint(0, 10, 8)
    images = random.standard_normal((8, 3, 64, 64)) + labels.reshape(8, 1, 1, 1) / 5 - 1
    report(step(Tensor(images, ms.float32), Tensor(labels, ms.int32)))
