"""Small programs whose results `foundation_cases.json` holds. Running this file on Paddle 1.8.5 writes that."""

import functools

import numpy as np
import recorded

CASES = {}


def case(function):
    CASES[function.__name__] = function
    return function


def numbers(*shape, seed=0):
    return np.random.RandomState(seed).uniform(-1, 1, shape).astype("float32")


def train(fluid, fetches, feeds, program=None):
    """The declared shapes, then the fetches of each run, from fixed weights."""
    executor = fluid.Executor(fluid.CPUPlace())
    executor.run(fluid.default_startup_program())
    for param in fluid.default_main_program().all_parameters():
        if param.trainable:
            value = numbers(*param.shape, seed=sum(param.name.encode()))
            fluid.global_scope().find_var(param.name).get_tensor().set(value, fluid.CPUPlace())
    results = [list(variable.shape) for variable in fetches]
    for feed in feeds:
        for tensor in executor.run(program, feed=feed, fetch_list=fetches, return_numpy=False):
            results += [np.array(tensor), [offset for level in tensor.lod() for offset in level]]
    return results


def regression(fluid, **options):
    hidden = fluid.layers.fc(fluid.data("x", [None, 3]), 4, act="tanh", **options)
    return fluid.layers.mean(fluid.layers.square(fluid.layers.fc(hidden, 1) - 1))


BATCHES = [{"x": numbers(5, 3, seed=seed)} for seed in range(5)]
OPTIMIZERS = {
    "SGD": {}, "Momentum": {"momentum": 0.9, "use_nesterov": True},
    "LarsMomentum": {"momentum": 0.9, "lars_coeff": 0.5},
    "Adagrad": {"initial_accumulator_value": 0.1}, "DecayedAdagrad": {}, "Adadelta": {"epsilon": 0.01},
    "Adam": {"epsilon": 0.01}, "Adamax": {}, "Lamb": {}, "RMSProp": {"momentum": 0.5, "centered": True},
    "Ftrl": {"l1": 0.1, "l2": 0.1},
}  # fmt: skip
DECAYS = {
    "exponential_decay": (0.1, 2, 0.5, True), "natural_exp_decay": (0.1, 2, 0.5), "inverse_time_decay": (0.1, 2, 0.5),
    "polynomial_decay": (0.1, 2, 0.01, 2.0, True), "piecewise_decay": ([1, 3], [0.1, 0.05, 0.01]),
    "noam_decay": (16, 3), "cosine_decay": (0.1, 2, 3), "linear_lr_warmup": (0.1, 3, 0.0, 0.05),
}  # fmt: skip


def optimized(name, fluid):
    loss = regression(fluid, param_attr=fluid.ParamAttr(learning_rate=0.5))
    more = {"regularization": fluid.regularizer.L2Decay(0.1), "grad_clip": fluid.clip.GradientClipByGlobalNorm(2.0)}
    getattr(fluid.optimizer, name + "Optimizer")(0.1, **OPTIMIZERS[name], **more).minimize(loss)
    return train(fluid, [loss], BATCHES)


def decayed(name, fluid):
    loss, rate = regression(fluid), getattr(fluid.layers, name)(*DECAYS[name])
    fluid.optimizer.SGD(rate).minimize(loss)
    return train(fluid, [loss, rate], BATCHES)


def pooled(kind, fluid):
    words, label = (
        fluid.layers.data("words", [1], dtype="int64", lod_level=1),
        fluid.layers.data("y", [1], dtype="int64"),
    )
    rows = fluid.layers.fc(fluid.layers.embedding(words, [9, 3], is_sparse=False), 2, act="tanh") * 2 + 1
    scores = fluid.layers.fc(fluid.layers.sequence_pool(rows, kind), 2, act="softmax")
    loss = fluid.layers.mean(fluid.layers.cross_entropy(scores, label)) + fluid.layers.mean(fluid.layers.log(rows + 2))
    fluid.optimizer.Momentum(0.3, 0.9).minimize(loss)
    feeder = fluid.DataFeeder([words, label], fluid.CPUPlace())
    batches = [[([1, 2, 3], 0), ([4], 1)], [([5, 1], 1), ([8, 2, 7, 0], 0), ([3], 1)]]
    return train(fluid, [loss, rows], map(feeder.feed, batches * 2))


CASES.update({name: functools.partial(optimized, name) for name in OPTIMIZERS})
CASES.update({name: functools.partial(decayed, name) for name in DECAYS})
CASES.update({kind: functools.partial(pooled, kind) for kind in ("sum", "average", "sqrt", "max", "first", "last")})


@case
def images(fluid):
    layers, label = fluid.layers, fluid.data("y", [None, 1], "int64")
    hidden = layers.batch_norm(layers.conv2d(fluid.data("x", [None, 2, 5, 5]), 3, 3, padding=1), act="relu")
    hidden = layers.pool2d(layers.conv2d_transpose(hidden, 2, output_size=6), 3, "avg", 2, 1, ceil_mode=True)
    logits = layers.fc(layers.layer_norm(hidden), 3)
    loss = layers.mean(layers.softmax_with_cross_entropy(logits, label))
    measures = [layers.accuracy(logits, label), layers.reduce_sum(layers.dropout(logits, 0.25))]
    test = fluid.default_main_program().clone(for_test=True)
    fluid.optimizer.Momentum(0.01, 0.9).minimize(loss)
    feed = {"x": numbers(4, 2, 5, 5), "y": np.array([[0], [2], [1], [1]])}
    results = [*train(fluid, [loss], [feed] * 3), list(hidden.shape)]
    return results + fluid.Executor(fluid.CPUPlace()).run(test, feed, [loss, *measures])


@case
def functions(fluid):
    layers, x, n = fluid.layers, fluid.data("x", [None, 3, 2]), fluid.data("n", [4], "int64")
    two = layers.fill_constant([1], "int64", 2)
    made = [
        layers.elementwise_add(x, layers.assign(numbers(3)), axis=1, act="swish"), layers.reduce_max(x, [0, 2]),
        layers.elementwise_div(n, two), layers.elementwise_floordiv(n, two), layers.elementwise_mod(n, two), n / 2,
        layers.reshape(x, [0, 6]), layers.flatten(x), layers.squeeze(layers.unsqueeze(x, [1]), [1]), n[1], n * 2,
        layers.expand(x, [1, 1, 2]), layers.slice(x, [1], [1], [9]), layers.shape(x), layers.argmax(x, 1),
        layers.matmul(x, x, transpose_y=True, alpha=0.5), layers.scale(x, 2.0, 1.0, False), layers.hard_swish(x),
        layers.fill_constant_batch_size_like(x, [-1, 2], "float32", 3), layers.leaky_relu(x), layers.topk(x, 1)[0],
    ]  # fmt: skip
    return train(fluid, made, [{"x": numbers(2, 3, 2), "n": np.array([-3, -1, 3, 4])}])


@case
def loop(fluid):
    layers = fluid.layers
    hidden = layers.fc(fluid.data("x", [None, 3]), 3)
    step, limit = layers.zeros([1], "int64"), layers.fill_constant([1], "int64", 3)
    states, goes_on = layers.array_write(hidden, step), layers.less_than(step, limit)
    with layers.While(goes_on).block():
        following = layers.fc(layers.array_read(states, step), 3, act="tanh")
        layers.array_write(following, layers.increment(step), states)
        layers.less_than(step, limit, cond=goes_on)
    loss = layers.mean(layers.array_read(states, layers.array_length(states) - 1))
    fluid.optimizer.SGD(0.5).minimize(loss)
    return train(fluid, [loss, layers.array_length(states)], BATCHES)


@case
def switch(fluid):
    layers, loss = fluid.layers, regression(fluid)
    rate, step = (
        layers.create_global_var([1], 0.0, "float32", True),
        layers.learning_rate_scheduler._decay_step_counter(),
    )
    with layers.Switch() as choice:
        with choice.case(step < 1):
            layers.assign(step + 0.2, rate)
        with choice.case(step < 3):
            layers.assign(rate * 0.5, rate)
    fluid.optimizer.SGD(rate).minimize(loss)
    return train(fluid, [loss, rate], BATCHES)


@case
def static_rnn(fluid):
    layers, rnn, x = fluid.layers, fluid.layers.StaticRNN(), fluid.data("x", [4, None, 3])
    x.stop_gradient = False  # which 1.8 needs
    with rnn.step():
        now = rnn.step_input(x)
        before = rnn.memory(shape=[-1, 2], batch_ref=now, init_value=0.5)
        after = layers.fc([now, before], 2, act="tanh")
        rnn.update_memory(before, after)
        rnn.step_output(after)
    loss = layers.mean(rnn())
    fluid.optimizer.SGD(0.5).minimize(loss)
    return train(fluid, [loss, rnn()], [{"x": numbers(4, 2, 3)}] * 2)


def averaged(kind, fluid):
    loss = regression(fluid)
    test = fluid.default_main_program().clone(for_test=True)
    fluid.optimizer.SGD(0.1).minimize(loss)
    if kind == "moving":
        average = fluid.optimizer.ExponentialMovingAverage(0.8)
        average.update()
    else:
        average = fluid.optimizer.ModelAverage(0.5, 2, 3)
    results, executor = train(fluid, [loss], BATCHES * 2), fluid.Executor(fluid.CPUPlace())
    with average.apply(executor):
        results += executor.run(test, BATCHES[0], [loss])
    return results + executor.run(test, BATCHES[0], [loss])


CASES.update({kind: functools.partial(averaged, kind) for kind in ("moving", "windowed")})


@case
def weight_norm(fluid):
    loss = regression(fluid, param_attr=fluid.WeightNormParamAttr(dim=1, name="w"))
    fluid.optimizer.SGD(0.1).minimize(loss)
    return train(fluid, [loss], BATCHES)


@case
def auc(fluid):
    whole, recent, _ = fluid.layers.auc(fluid.data("p", [None, 2]), fluid.data("y", [None, 1], "int64"), slide_steps=2)
    feeds = [{"p": abs(numbers(9, 2, seed=i)), "y": (numbers(9, 1, seed=9 + i) > 0).astype("int64")} for i in range(4)]
    return train(fluid, [whole, recent], feeds)[2:]


@case
def places(fluid):
    loss = fluid.layers.mean(fluid.layers.tanh(fluid.layers.batch_norm(fluid.layers.fc(fluid.data("x", [None, 3]), 2))))
    fluid.optimizer.Adam(fluid.layers.exponential_decay(0.1, 1, 0.5), epsilon=0.01).minimize(loss)
    program = fluid.CompiledProgram(fluid.default_main_program())
    results = train(fluid, [loss], BATCHES, program.with_data_parallel(loss.name, places=fluid.cpu_places(2)))
    return [*results, np.array(fluid.global_scope().find_var("batch_norm_0.w_2").get_tensor())]


@case
def dygraph(fluid):
    with fluid.dygraph.guard():
        layer = fluid.dygraph.Linear(3, 2, fluid.initializer.NumpyArrayInitializer(numbers(3, 2)), act="tanh")
        optimizer = fluid.optimizer.Adam(fluid.layers.natural_exp_decay(0.1, 1, 0.5), parameter_list=layer.parameters())
        results = []
        for batch in BATCHES:
            loss = fluid.layers.mean(layer(fluid.dygraph.to_variable(batch["x"])))
            loss.backward()
            optimizer.minimize(loss)
            results += [loss.numpy(), layer.weight.gradient()]
    return results


def apart(fluid, function, *arguments):
    """Runs a case in programs and a scope of its own."""
    programs = fluid.program_guard(fluid.Program(), fluid.Program())
    with programs, fluid.scope_guard(fluid.Scope()), fluid.unique_name.guard():
        return recorded.described(list(function(fluid, *arguments)))


if __name__ == "__main__":
    from paddle import fluid

    recorded.write(__file__, {name: apart(fluid, function) for name, function in CASES.items()})
