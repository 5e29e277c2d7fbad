"""A static program of Paddle 2 or 3, with dropout."""

import numpy as np
import paddle
from paddle import nn, static

paddle.enable_static()
net = nn.Sequential(nn.Linear(5, 8), nn.ReLU(), nn.Dropout(0.3), nn.Linear(8, 3))
loss = nn.functional.cross_entropy(net(static.data("x", [None, 5])) * 2, static.data("y", [None], "int64"))
paddle.optimizer.Adam(0.01).minimize(loss)
executor = static.Executor()
executor.run(static.default_startup_program())
for _ in range(5):
    executor.run(feed={"x": np.random.rand(6, 5).astype("f4"), "y": np.random.randint(0, 3, 6)}, fetch_list=[loss])
