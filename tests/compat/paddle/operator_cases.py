"""Calls of `_C_ops`. Running this file on Paddle 3.3.1 writes `operator_cases.json`."""

import numpy as np
import recorded

if __name__ == "__main__":
    import paddle
else:
    import proa as paddle


def x(*shape, seed=0):
    return paddle.to_tensor(np.random.RandomState(seed).randn(*shape).astype("float32"))


def share(*shape, seed=0):
    return paddle.nn.functional.sigmoid(x(*shape, seed=seed))


CALLS = {
    "add": (x(2), x(2, seed=1)),
    "matmul": (x(2, 3), x(2, 3), False, True),
    "scale": (x(2), 2.0, 1.0, False),
    "scale_": (x(2), 2.0, 1.0, True),
    "sum": (x(2, 3), [1], None, True),
    "topk": (x(2, 3), 2, -1, True, True),
    "cumsum": (x(2, 3), 1, False, True, True),
    "softmax": (x(2, 3), 0),
    "layer_norm": (x(2, 3), x(3), None, 1e-5, 1),
    "dropout": (x(1, 2), None, 0.5, True, "downgrade_in_infer", 0, False),
    "conv2d": (x(1, 2, 3, 3), x(1, 2, 2, 2), [1, 2], [0, 1], "EXPLICIT", [1, 1], 1, "NCHW"),
    "depthwise_conv2d": (x(1, 2, 3, 3), x(2, 1, 2, 2), [1, 1], [0, 0], "EXPLICIT", 2, [2, 1], "NCHW"),
    "conv2d_transpose": (x(1, 2, 2, 2), x(2, 1, 2, 2), [2, 1], [0, 0], [1, 0], [], "EXPLICIT", 1, [1, 1], "NCHW"),
    "full": ([2], 3, paddle.int64, paddle.CPUPlace()),
    "reshape": (x(2, 3), [3, -1]),
    "split_with_num": (x(2, 4), 2, 1),
    "pad": (x(2), [1, 2], 5.0),
    "slice": (x(2, 3), [1], [1], [2], [1], [1]),
    "strided_slice": (x(5), [0], [4], [0], [-2]),
    "unique": (paddle.to_tensor([2, 1, 2]), True, True, True, [], paddle.int64),
    "numel": (x(2, 3),),
    "huber_loss": (x(4, 1), x(4, 1, seed=1), 0.7),
    "bce_loss": (share(3), share(3, seed=1)),
    "kldiv_loss": (x(3), share(3), "sum", False),
    "log_loss": (share(3, 1), share(3, 1, seed=1), 1e-4),
    "label_smooth": (share(2, 3), None, 0.1),
    "cross_entropy_with_softmax": (x(2, 3), paddle.to_tensor([[2], [1]]), False, True, True, 1, -1),
    "sigmoid_cross_entropy_with_logits": (x(3), paddle.to_tensor([1.0, -1, 0]), None, True, -1),
    "squared_l2_norm": (x(3),),
    "l1_norm": (x(3),),
    "mean_all": (x(3),),
    "clip_by_norm": (x(3), 0.5),
}
CASES = {name: lambda name=name: getattr(paddle._C_ops, name)(*CALLS[name]) for name in CALLS}


if __name__ == "__main__":
    recorded.write(__file__, {name: case() for name, case in CASES.items()})
