"""Dygraph programs. Run with real Paddle 1.8.5, this records what they give in `dygraph_cases.json`."""

import functools

import numpy as np
import recorded


def numbers(*shape):
    return np.random.RandomState(sum(shape)).uniform(0.1, 1, shape).astype("float32")


IMAGE, VOLUME, ROWS, IDS = numbers(2, 4, 3, 3) - 0.5, numbers(1, 2, 2, 2, 3), numbers(2, 3), np.array([[1], [2]])
LAYERS = {
    "Linear": ((3, 2, None, None, "tanh"), ROWS),
    "Conv2D": ((4, 2, 2, 1, 1, 2, 2), IMAGE),
    "Conv3D": ((2, 2, 2, 1, [0, 1, 0]), VOLUME),
    "Conv2DTranspose": ((4, 1, 2, None, 1, 2), IMAGE),
    "Conv3DTranspose": ((2, 1, 2, 1, 2, 1, 1, None, "bias"), VOLUME),
    "Pool2D": ((2, "avg", 2, 1), IMAGE),
    "BatchNorm": ((4, "relu"), IMAGE),
    "LayerNorm": (([3, 3],), IMAGE),
    "GroupNorm": ((4, 2), IMAGE),
    "InstanceNorm": ((4,), IMAGE),
    "Embedding": (([3, 2], False, False, -1), IDS),
    "GRUUnit": ((9,), numbers(2, 9), ROWS),
    "PRelu": (("channel", 4), IMAGE),
    "BilinearTensorProduct": ((3, 3, 2), ROWS, ROWS**2),
    "MSELoss": ((), ROWS, ROWS**2),
    "L1Loss": (("sum",), ROWS, ROWS**2),
    "BCELoss": ((), ROWS * 0.9, ROWS.round()),
    "NLLLoss": ((None, "sum"), ROWS, IDS[:, 0]),
}
DECAYS = {
    "PiecewiseDecay": ([2, 4], [0.3, 0.2, 0.1], 0),
    "NaturalExpDecay": (0.1, 2, 0.5),
    "ExponentialDecay": (0.1, 2, 0.5, True),
    "InverseTimeDecay": (0.1, 2, 0.5, False, 1, 2),
    "PolynomialDecay": (0.1, 3, 0.01, 2.0, True),
    "CosineDecay": (0.1, 2, 4),
    "NoamDecay": (16, 3),
    "LinearLrWarmup": (0.1, 4, 0.0, 0.1),
    "StepDecay": (0.1, 2, 0.5),
    "MultiStepDecay": (0.1, [1, 4], 0.5),
    "LambdaDecay": (0.1, lambda epoch: 0.9**epoch),
    "ReduceLROnPlateau": (0.1, "min", 0.5, 1, False, 1e-4, "rel", 1),
}


def prepared(fluid, name):
    options, *inputs = LAYERS[name]
    layer = getattr(fluid.dygraph, name)(*options)
    for parameter in layer.parameters():
        parameter.set_value(numbers(*parameter.shape))
    return layer, [fluid.dygraph.to_variable(each) for each in inputs]


def layer_case(name, fluid):
    """The names, and in each mode the output; between them one step."""
    layer, inputs = prepared(fluid, name)
    inputs[0].stop_gradient = name == "Embedding"
    results = [" ".join(f"{key}={tensor.name}" for key, tensor in layer.state_dict().items())]
    for switch in layer.train, layer.eval:
        switch()
        output = layer(*inputs)
        output = output[0] if isinstance(output, tuple) else output
        results.append(output.numpy())
        if layer.training and layer.parameters():
            loss = fluid.layers.mean(output * fluid.dygraph.to_variable(numbers(*output.shape)))
            loss.backward(fluid.dygraph.BackwardStrategy())
            fluid.optimizer.SGD(0.5, layer.parameters()).minimize(loss)
    return results


def decay_case(name, fluid):
    layer, (x,) = prepared(fluid, "Linear")
    decay, rates = getattr(fluid.dygraph, name)(*DECAYS[name]), []
    optimizer = fluid.optimizer.Momentum(decay, 0.9, layer.parameters())
    for level in 3, 2, 2, 2, 2, 2, 2, 2:
        loss = fluid.layers.mean(layer(x))
        loss.backward()  # which replaces the gradients
        optimizer.minimize(loss)
        rates.append(float(optimizer.current_step_lr()))
        if name == "ReduceLROnPlateau":
            decay.step(fluid.dygraph.to_variable(np.float32([level])))
        elif hasattr(decay, "epoch"):
            decay.epoch()
    return [" ".join(sorted(decay.state_dict())), rates, layer.weight.numpy()]


def dropout_case(fluid):
    """The function follows the last `eval`, and `no_grad`."""
    layer, x = fluid.dygraph.Dropout(0.25), fluid.dygraph.to_variable(ROWS)
    with fluid.dygraph.no_grad():
        results = [fluid.layers.dropout(x, 0.5)]
    layer.eval()
    results += [layer(x), fluid.layers.dropout(x, 0.5)]
    layer.train()
    return [each.numpy() for each in results] + [sorted({*(fluid.layers.dropout(x / x, 1.0).numpy().ravel().tolist())})]


CASES = {name: functools.partial(layer_case, name) for name in LAYERS}
CASES.update({name: functools.partial(decay_case, name) for name in DECAYS}, dropout=dropout_case)

if __name__ == "__main__":
    from paddle import fluid

    results = {}
    for name, case in CASES.items():
        with fluid.dygraph.guard():
            results[name] = case(fluid)
    recorded.write(__file__, results)
