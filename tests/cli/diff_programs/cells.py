"""MindSpore's `Model.train` on shuffled rows, with dropout, in graph mode."""

import os

import mindspore as ms
import numpy as np
from mindspore import nn

ms.set_context(mode=ms.GRAPH_MODE)
net = nn.SequentialCell([nn.Dense(5, 8), nn.BatchNorm1d(8), nn.ReLU(), nn.Dropout(p=0.3), nn.Dense(8, 3)])
rows = np.random.rand(32, 5).astype("float32"), np.random.randint(0, 3, 32).astype("int32")
data = ms.dataset.NumpySlicesDataset(rows, ["x", "y"], shuffle=True, num_parallel_workers=2).batch(8)
optimizer = nn.Momentum(net.trainable_params(), 0.1, 0.8 if os.environ.get("FAULT") else 0.9)
ms.Model(net, nn.CrossEntropyLoss(), optimizer).train(1, data)
