"""What Paddle 3.3.1 computes on a CPU. Running this file on it writes `sparse_cases.json`."""

import numpy as np
import recorded

if __name__ == "__main__":
    import paddle
else:
    import proa as paddle

S = paddle.sparse


def dense(*shape, seed=0):
    random = np.random.RandomState(seed)
    return paddle.to_tensor((random.randn(*shape) * (random.rand(*shape) < 0.5)).astype("float32"))


def parts(x):
    return [list(x.shape), *([x.crows(), x.cols()] if x.is_sparse_csr() else [x.indices()]), x.values()]


def coo(*shape, seed=0):
    return dense(*shape, seed=seed).to_sparse_coo(len(shape))


def image(*shape):
    return (dense(*shape, 1) * dense(2, seed=5).exp()).to_sparse_coo(len(shape))


def gradient():
    values = paddle.to_tensor([1.0, 2.0, -3.0], stop_gradient=False)
    x = S.sparse_coo_tensor([[0, 1, 1], [2, 0, 1]], values, [2, 3], stop_gradient=False)
    x.retain_grads()
    S.tanh(x).to_dense().square().sum().backward()
    return [parts(x.grad), values.grad]


CASES = {
    "layouts": lambda: [parts(x) for x in (coo(3, 4), dense(3, 2).to_sparse_coo(1), dense(2, 3, 2).to_sparse_csr())],
    "csr": lambda: S.sparse_csr_tensor([0, 1, 1, 0, 2, 3], [1, 0, 1, 0], [1.0, 2, 3, 4], [2, 2, 2]).to_dense(),
    "coalesce": lambda: parts(S.coalesce(S.sparse_coo_tensor([[1, 0, 1], [2, 1, 2]], [1.0, 2, 4]))),
    "gradient": gradient,
    "unary": lambda: [parts(f(coo(2, 3))) for f in (S.sin, S.expm1, S.neg, S.deg2rad, lambda x: S.pow(x, 3))],
    "binary": lambda: [f(coo(3, 4), coo(3, 4, seed=1)).to_dense() for f in (S.add, S.subtract, S.multiply, S.divide)],
    "transpose": lambda: [
        S.transpose(coo(2, 3, 2), [2, 0, 1]).to_dense(),
        parts(S.transpose(coo(3, 4).to_sparse_csr(), [1, 0])),
    ],
    "reshape": lambda: parts(S.reshape(coo(3, 4), [2, -1])),
    "slice": lambda: parts(S.slice(coo(4, 5), [1, 0], [-4, 1], [3, 99])),
    "sum": lambda: [S.sum(coo(3, 4), *args).to_dense() for args in ([], [0], [1, None, True])],
    "sum of csr": lambda: [S.sum(coo(3, 4).to_sparse_csr(), *args).to_dense() for args in ([], [-1])],
    "mask_as": lambda: parts(S.mask_as(dense(3, 4).exp(), coo(3, 4, seed=1))),
    "softmax": lambda: [parts(S.nn.Softmax()(coo(3, 4).to_sparse_csr())), parts(S.nn.functional.softmax(coo(3, 4), 0))],
    "conv3d": lambda: S.nn.functional.conv3d(image(1, 3, 4, 3), dense(2, 2, 2, 2, 2), None, 2, 1).to_dense(),
    "subm_conv2d": lambda: S.nn.functional.subm_conv2d(
        image(2, 3, 4), dense(3, 3, 2, 2), dense(2).exp(), padding=1
    ).to_dense(),
    "max_pool3d": lambda: S.nn.MaxPool3D(2)(S.abs(image(1, 4, 2, 4))).to_dense(),
    "BatchNorm": lambda: S.nn.BatchNorm(2)(image(1, 2, 2, 3)).to_dense(),
}


if __name__ == "__main__":
    recorded.write(__file__, {name: case() for name, case in CASES.items()})
