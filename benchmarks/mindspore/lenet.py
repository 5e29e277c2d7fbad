"""LeNet on Fashion-MNIST through `Model.train`, in graph mode. FASHION_MNIST names the folder of the data."""

import gzip
import os

import mindspore as ms
import numpy as np
from common import STEPS, report, with_known_weights
from mindspore import dataset, nn
from mindspore.dataset import transforms, vision
from mindspore.train import Callback, Model

BATCH = 64


def read(name, header, size):
    with gzip.open(os.path.join(os.environ.get("FASHION_MNIST", "/usr/share/datasets/fashion-mnist"), name)) as file:
        return np.frombuffer(file.read(header + size), np.uint8, offset=header)


class Report(Callback):
    def on_train_step_end(self, run_context):
        report(run_context.original_args().net_outputs)


ms.set_context(mode=ms.GRAPH_MODE)
images = read("train-images-idx3-ubyte.gz", 16, STEPS * BATCH * 784).reshape(-1, 28, 28, 1)
labels = read("train-labels-idx1-ubyte.gz", 8, STEPS * BATCH)
data = dataset.NumpySlicesDataset((images, labels), ["image", "label"], shuffle=False)
data = data.map([vision.Rescale(1 / 255, 0), vision.Normalize([0.286], [0.353]), vision.HWC2CHW()], "image")
data = data.map(transforms.TypeCast(ms.int32), "label").batch(BATCH)
net = nn.SequentialCell(
    nn.Conv2d(1, 6, 5), nn.ReLU(), nn.MaxPool2d(2, 2),
    nn.Conv2d(6, 16, 5, pad_mode="valid"), nn.ReLU(), nn.MaxPool2d(2, 2),
    nn.Flatten(), nn.Dense(400, 120, activation="relu"), nn.Dense(120, 84, activation="relu"), nn.Dense(84, 10),
)  # fmt: skip
optimizer = nn.Momentum(with_known_weights(net).trainable_params(), 0.02, 0.9)
model = Model(net, nn.SoftmaxCrossEntropyWithLogits(sparse=True, reduction="mean"), optimizer)
model.train(1, data, callbacks=[Report()], dataset_sink_mode=False)
