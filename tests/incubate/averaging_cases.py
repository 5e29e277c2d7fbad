"""Nine steps of SGD on w * w, which `averaging_cases.json` holds. Running this file on Paddle 3.3.1 writes that."""

import numpy as np
import recorded

if __name__ == "__main__":
    import paddle
else:
    import proa as paddle


def weight():
    return paddle.create_parameter([2], "float32", default_initializer=paddle.nn.initializer.Assign(np.array([1, -3])))


def descend(w, optimizer):
    (w * w).sum().backward()
    optimizer.step()
    optimizer.clear_grad()
    return w.numpy().copy()


def look_ahead():
    w = weight()
    optimizer = paddle.incubate.LookAhead(paddle.optimizer.SGD(0.1, parameters=[w]), 0.5, 3)
    return [descend(w, optimizer) for _ in range(9)]


def model_average():
    w, found = weight(), []
    optimizer, average = paddle.optimizer.SGD(0.1, parameters=[w]), paddle.incubate.ModelAverage(0.5, [w], 2, 3)
    for _ in range(9):
        descend(w, optimizer)
        average.step()
        with average.apply():
            found.append(w.numpy().copy())
    return [*found, w]


if __name__ == "__main__":
    recorded.write(__file__, {"look ahead": look_ahead(), "model average": model_average()}, digits=8)
