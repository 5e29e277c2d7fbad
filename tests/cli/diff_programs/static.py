"""A fluid program with dropout, from unseeded weights."""

import os

import numpy as np
from paddle import fluid

x, y = fluid.data("x", [None, 5]), fluid.data("y", [None, 1])
hidden = fluid.layers.dropout(fluid.layers.fc(x, 8, act="relu"), 0.5)
hidden = fluid.layers.scale(hidden, 3.0 if os.environ.get("FAULT") else 2.0)
loss = fluid.layers.mean(fluid.layers.square_error_cost(fluid.layers.fc(hidden, 1), y))
fluid.optimizer.Adam(0.01).minimize(loss)
executor = fluid.Executor(fluid.CPUPlace())
executor.run(fluid.default_startup_program())
for _ in range(5):
    batch = np.frombuffer(os.urandom(36), np.uint8).reshape(6, 6).astype("float32") / 255
    executor.run(feed={"x": batch[:, :5], "y": batch[:, 5:]}, fetch_list=[loss])
    fluid.io.save_persistables(executor, "out")
