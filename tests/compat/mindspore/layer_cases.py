"""Runs the cells of `layer_cases.txt`. On MindSpore 2.10 or 2.0, this rewrites that release's part of the record."""

from pathlib import Path

import numpy as np
import recorded

if __name__ == "__main__":
    import mindspore as ms
else:
    import proa.compat.mindspore as ms

Tensor, nn = ms.Tensor, ms.nn


def wave(*shape, phase=0.3):
    return np.sin(np.arange(np.prod(shape)) ** 1.1 * 1.7 + phase).reshape(shape).astype("float32")


# What the cases may name: any numbers, probabilities, indices below a limit, and masks.
SCOPE = {
    "A": lambda *shape: Tensor(wave(*shape)),
    "P": lambda *shape: Tensor(wave(*shape, phase=1.0) * 0.45 + 0.5),
    "I": lambda limit, *shape: Tensor((np.arange(np.prod(shape)) * 7 % 11 % limit).reshape(shape).astype("int32")),
    "B": lambda *shape: Tensor(np.arange(np.prod(shape)).reshape(shape) % 4 == 1),
    "ms": ms, "nn": nn, "np": np, "Tensor": Tensor,
}  # fmt: skip
CASES = [line for line in Path(__file__).with_suffix(".txt").read_text().splitlines() if not line.startswith("#")]


def leaves(tree):
    return [leaf for item in tree for leaf in leaves(item)] if isinstance(tree, tuple) else [tree]


def outcome(case):
    """The outputs, and the gradients of the first input and of the parameters."""
    cell, inputs, *notes = case.split(" | ")
    cell, (first, *rest) = eval(f"nn.{cell}", SCOPE), eval(f"({inputs},)", SCOPE)
    weights = cell.trainable_params()
    for index, parameter in enumerate(weights):
        parameter.set_data(Tensor(wave(*parameter.shape, phase=index) * 0.5))
    outputs = recorded.described(cell(first, *rest))
    if "forward" in notes:
        return [outputs]

    def weighted(x):
        floats = [y for y in leaves(cell(x, *rest)) if y.dtype == ms.float32]
        return sum((y * Tensor(wave(*y.shape, phase=2.0) if y.ndim else 1.0)).sum() for y in floats)

    gradients = ms.grad(weighted, 0 if first.dtype == ms.float32 else None, weights or None)(first)
    return [outputs, gradients]


if __name__ == "__main__":
    ms.set_context(mode=ms.PYNATIVE_MODE)
    kept, is_old = recorded.read(__file__), ms.__version__.startswith("2.0.")
    own = {case: outcome(case) for case in CASES if ("2.0" in case.split(" | ")) == is_old}
    recorded.write(__file__, {case: own.get(case) or kept.get(case) for case in CASES})
