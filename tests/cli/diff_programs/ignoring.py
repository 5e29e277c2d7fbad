"""Ignores a label in its second step. Paddle 3.3.1 recorded this in `ignoring.recording`, so its lines must stay."""

import numpy as np
import paddle

net = paddle.nn.Sequential(paddle.nn.Linear(3, 4), paddle.nn.Dropout(0.5), paddle.nn.Linear(4, 2))
optimizer = paddle.optimizer.Adam(0.1, parameters=net.parameters())
for last in 1, -100:
    loss = paddle.nn.functional.cross_entropy(net(paddle.rand([4, 3])), paddle.to_tensor(np.int64([0, 1, 0, last])))
    loss.backward()
    optimizer.step()
    optimizer.clear_grad()
