"""Messages and their gradients. Running this file on Paddle 3.3.1 writes `graph_cases.json`."""

import functools

import numpy as np
import recorded

if __name__ == "__main__":
    import paddle
else:
    import proa as paddle

G = paddle.geometric
SOURCE, TARGET = paddle.to_tensor([0, 1, 2, 0, 3, 3]), paddle.to_tensor([1, 2, 1, 0, 1, 1])


def noise(*shape):
    return paddle.to_tensor(np.random.RandomState(sum(shape)).randn(*shape).astype("float32"), stop_gradient=False)


def with_gradients(function, *shapes, after=()):
    inputs = [noise(*shape) for shape in shapes]
    y = function(*inputs, *after)
    (y * noise(*y.shape, 1).detach()[..., 0]).sum().backward()
    return [y, *(x.grad for x in inputs)]


def case(*args, **kwargs):
    return functools.partial(with_gradients, *args, **kwargs)


def integers():
    x = paddle.to_tensor([[7, -3], [2, 9], [-5, 4], [1, 1]])
    return [G.send_u_recv(x, SOURCE, TARGET, how, 5) for how in ("sum", "mean", "max", "min")]


def sampled():
    row, colptr = paddle.to_tensor([3, 7, 0, 9, 1, 4, 2]), paddle.to_tensor([0, 2, 3, 5, 7])
    nodes = paddle.to_tensor([2, 1, 0])
    found = G.sample_neighbors(row, colptr, nodes, 9, paddle.arange(7), True)
    both = G.reindex_heter_graph(nodes, [found[0], row[:3]], [found[1], paddle.ones([3], "int32")])
    return [found, G.reindex_graph(nodes, *found[:2]), both]


CASES = {"integers": integers, "sampled": sampled}
for how in "sum", "mean", "max", "min":
    CASES[f"send_u_recv {how}"] = case(G.send_u_recv, (4, 3), after=(SOURCE, TARGET, how))
    CASES[f"segment_{how}"] = case(getattr(G, f"segment_{how}"), (5, 2), after=[paddle.to_tensor([0, 0, 2, 2, 3])])
    for message, shape in ("mul", (6, 2, 1)), ("mul", (6, 3)), ("add", (6, 2, 3)), ("div", (6,)):
        after = SOURCE, TARGET, message, how
        CASES[f"send_ue_recv {message} {shape} {how}"] = case(G.send_ue_recv, (4, 2, 3), shape, after=after)
for message in "add", "sub", "mul", "div":
    CASES[f"send_uv {message}"] = case(G.send_uv, (4, 2, 1), (4, 3), after=(SOURCE, TARGET, message))


if __name__ == "__main__":
    recorded.write(__file__, {name: case() for name, case in CASES.items()})
