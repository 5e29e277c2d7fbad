"""Run with real Paddle 1.8.5, this saves a small CNN after three steps of Adam, from a program and from dygraph."""

from pathlib import Path

import numpy as np

SAMPLES = Path(__file__).parent / "samples"
DYGRAPH = Path(__file__).parents[2] / "lib/files/samples/paddle185_dygraph"
_rng = np.random.RandomState(0)
CONV, FC = (_rng.uniform(-1, 1, shape).astype("float32") for shape in ((2, 1, 2, 2), (8, 3)))
BATCH = {"x": _rng.randn(4, 1, 3, 3).astype("float32"), "label": np.int64([[0], [1], [2], [1]])}


def checks(logits, after):
    found = {**BATCH, "eval_logits": logits, **{f"step4/{name}": array for name, array in after.items()}}
    return {f"check/{name}": array for name, array in found.items()}


def from_a_program(fluid):
    layers, given, executor = fluid.layers, fluid.initializer.NumpyArrayInitializer, fluid.Executor(fluid.CPUPlace())
    x, label = fluid.data("x", [None, 1, 3, 3]), fluid.data("label", [None, 1], "int64")
    hidden = layers.batch_norm(layers.conv2d(x, 2, 2, param_attr=given(CONV), bias_attr=False), act="relu")
    logits, program = layers.fc(hidden, 3, param_attr=given(FC)), fluid.default_main_program()
    test = program.clone(for_test=True)
    loss = layers.mean(layers.softmax_with_cross_entropy(logits, label))
    fluid.optimizer.Adam(layers.exponential_decay(0.01, 2, 0.5, True)).minimize(loss)
    executor.run(fluid.default_startup_program())

    def values(variables):
        return {each.name: np.array(fluid.global_scope().find_var(each.name).get_tensor()) for each in variables}

    for _ in range(3):
        executor.run(program, BATCH)
    fluid.io.save_persistables(executor, str(SAMPLES / "paddle185_persistables"))
    fluid.io.save_persistables(executor, str(SAMPLES), filename="paddle185_persistables_combined.bin")
    saved = values(filter(fluid.io.is_persistable, program.list_vars()))
    (evaluated,) = executor.run(test, BATCH, [logits])
    executor.run(program, BATCH)
    np.savez(SAMPLES / "paddle185_persistables.npz", **saved, **checks(evaluated, values(program.all_parameters())))


def from_dygraph(fluid):
    layers, given, dygraph = fluid.layers, fluid.initializer.NumpyArrayInitializer, fluid.dygraph
    net, (x, label) = dygraph.Layer(), map(dygraph.to_variable, BATCH.values())
    net.conv, net.bn = dygraph.Conv2D(1, 2, 2, param_attr=given(CONV), bias_attr=False), dygraph.BatchNorm(2, "relu")
    net.fc = dygraph.Linear(8, 3, given(FC))
    optimizer = fluid.optimizer.Adam(dygraph.ExponentialDecay(0.01, 2, 0.5, True), parameter_list=net.parameters())

    def logits():
        return net.fc(layers.flatten(net.bn(net.conv(x))))

    def step():
        net.train()
        loss = layers.mean(layers.softmax_with_cross_entropy(logits(), label))
        loss.backward()
        optimizer.minimize(loss)
        net.clear_gradients()

    def values(owner):
        return {key: each.numpy() for key, each in owner.state_dict().items() if hasattr(each, "numpy")}

    for _ in range(3):
        step()
    for owner in net, optimizer:
        fluid.save_dygraph(owner.state_dict(), str(DYGRAPH))
    np.savez(f"{DYGRAPH}.pdopt.npz", **values(optimizer))
    net.eval()
    saved, evaluated = values(net), logits().numpy()
    step()
    np.savez(f"{DYGRAPH}.pdparams.npz", **saved, **checks(evaluated, values(net)))


if __name__ == "__main__":
    from paddle import fluid

    from_a_program(fluid)
    with fluid.unique_name.guard(), fluid.dygraph.guard():
        from_dygraph(fluid)
