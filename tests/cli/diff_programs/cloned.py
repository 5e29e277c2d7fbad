"""A fluid program that trains in one clone and evaluates in another."""

import os

import numpy as np
from paddle import fluid

x, y = fluid.data("x", [None, 5]), fluid.data("y", [None, 1])
hidden = fluid.layers.batch_norm(fluid.layers.batch_norm(fluid.layers.fc(x, 8)), act="relu")
loss = fluid.layers.mean(fluid.layers.square_error_cost(fluid.layers.fc(hidden, 1), y))
fluid.optimizer.Adam(0.01).minimize(loss)
executor = fluid.Executor(fluid.CPUPlace())
executor.run(fluid.default_startup_program())
clones = [fluid.default_main_program().clone(for_test=flag) for flag in (True, False)]
for program in clones * 5:
    batch = np.frombuffer(os.urandom(36), np.uint8).reshape(6, 6).astype("float32") / 255
    executor.run(program, {"x": batch[:, :5], "y": batch[:, 5:]}, [loss.name])
