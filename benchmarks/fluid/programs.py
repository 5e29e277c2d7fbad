"""Six programs as they were written for Paddle 1.8. This file runs unchanged on that release and on proa.

Each builds its model, and returns a function that makes a random batch and one that trains on it.
"""

import json
import sys
import time
import zlib

import numpy as np
import paddle.fluid as fluid
from paddle.fluid import layers

PLACE = fluid.CPUPlace()
CHECKED_STEPS = 10


def sequences(random, lengths, high):
    return fluid.create_lod_tensor(random.randint(0, high, (sum(lengths), 1), "int64"), [lengths], PLACE)


def ids(name, lod_level=0):
    return layers.data(name, [1], dtype="int64", lod_level=lod_level)


def trainer(loss, optimizer):
    optimizer.minimize(loss)
    return [(fluid.default_main_program(), loss)]


def resnet():
    """ResNet-20 on 32 images of CIFAR's size."""

    def normalized(x, channels, size, stride, act):
        return layers.batch_norm(layers.conv2d(x, channels, size, stride, size // 2, bias_attr=False), act)

    x = normalized(layers.data("image", [3, 32, 32]), 16, 3, 1, "relu")
    for channels, stride in [(16, 1)] * 3 + [(32, 2), (32, 1), (32, 1), (64, 2), (64, 1), (64, 1)]:
        branch = normalized(normalized(x, channels, 3, stride, "relu"), channels, 3, 1, None)
        x = layers.elementwise_add(x if stride == 1 else normalized(x, channels, 1, stride, None), branch, act="relu")
    scores = layers.fc(layers.pool2d(x, pool_type="avg", global_pooling=True), 10, act="softmax")
    loss = layers.mean(layers.cross_entropy(scores, ids("label")))

    def batch(random):
        return {
            "image": random.randn(32, 3, 32, 32).astype("float32"),
            "label": random.randint(0, 10, (32, 1), "int64"),
        }

    return batch, trainer(loss, fluid.optimizer.Momentum(0.001, 0.9, regularization=fluid.regularizer.L2Decay(1e-4)))


def word2vec():
    """Skip-gram with 5 negative samples: 512 pairs, and 100,000 words of 128 numbers."""

    def vectors(name, count, table):
        words = fluid.data(name, [None, count], "int64")
        return fluid.embedding(words, [100000, 128], is_sparse=True, param_attr=table)

    def cost(others, truth):
        logits = layers.flatten(layers.matmul(centre, others, transpose_y=True))
        label = layers.fill_constant_batch_size_like(logits, [-1, logits.shape[1]], "float32", truth)
        return layers.reduce_sum(layers.sigmoid_cross_entropy_with_logits(logits, label), 1)

    centre = vectors("centre", 1, "words")
    loss = layers.mean(cost(vectors("context", 1, "contexts"), 1.0) + cost(vectors("noise", 5, "contexts"), 0.0))

    def batch(random):
        sizes = {"centre": 1, "context": 1, "noise": 5}
        return {name: random.zipf(1.2, (512, count)).astype("int64") % 100000 for name, count in sizes.items()}

    return batch, trainer(loss, fluid.optimizer.SGD(1.0))


def sentiment():
    """Three stacked LSTMs of 100 on 32 reviews of 10 to 400 words, as LoD tensors.

    At a multiple of 8, Paddle 1.8.5 takes a vectorized path, which is quicker but whose gradients are wrong.
    """
    inputs = [layers.embedding(ids("words", 1), [5000, 128], is_sparse=True)]
    for depth in range(3):
        gates = layers.fc(inputs, 400)
        inputs = [gates, layers.dynamic_lstm(gates, 400, is_reverse=depth == 1)[0]]
    scores = layers.fc([layers.sequence_pool(x, "max") for x in inputs], 2, act="softmax")
    loss = layers.mean(layers.cross_entropy(scores, ids("label")))

    def batch(random):
        lengths = np.clip(random.lognormal(4.3, 0.6, 32), 10, 400).astype(int).tolist()
        return {"words": sequences(random, lengths, 5000), "label": random.randint(0, 2, (32, 1), "int64")}

    return batch, trainer(loss, fluid.optimizer.Adagrad(0.002, epsilon=1e-3))


def tagger():
    """Two bidirectional GRUs of 128 and a CRF of 57 tags, on 64 sentences of 5 to 60 words."""
    x = layers.embedding(ids("words", 1), [20000, 128], is_sparse=True)
    for _ in range(2):
        x = layers.concat([layers.dynamic_gru(layers.fc(x, 384), 128, is_reverse=way) for way in (False, True)], 1)
    costs = layers.linear_chain_crf(layers.fc(x, 57), ids("tags", 1), fluid.ParamAttr("crfw", learning_rate=0.2))

    def batch(random):
        lengths = random.randint(5, 61, 64).tolist()
        return {"words": sequences(random, lengths, 20000), "tags": sequences(random, lengths, 57)}

    return batch, trainer(layers.mean(costs), fluid.optimizer.Adam(0.001))


def recommender():
    """Two towers on 256 ratings with the fields of MovieLens, of which two are sequences."""
    singles = {"user": 6041, "gender": 2, "age": 7, "job": 21, "movie": 3953}
    fields = [layers.fc(layers.embedding(ids(name), [size, 32], is_sparse=True), 32) for name, size in singles.items()]
    genres = layers.sequence_pool(layers.embedding(ids("genres", 1), [18, 32], is_sparse=True), "sum")
    title = layers.embedding(ids("title", 1), [5175, 32], is_sparse=True)
    title = fluid.nets.sequence_conv_pool(title, 32, 3, act="tanh", pool_type="sum")
    towers = [layers.fc(layers.concat(parts, 1), 200, act="tanh") for parts in (fields[:4], [fields[4], genres, title])]
    loss = layers.mean(layers.square_error_cost(layers.scale(layers.cos_sim(*towers), 5.0), layers.data("score", [1])))

    def batch(random):
        feed = {name: random.randint(0, size, (256, 1), "int64") for name, size in singles.items()}
        feed["genres"] = sequences(random, random.randint(1, 4, 256).tolist(), 18)
        feed["title"] = sequences(random, random.randint(1, 8, 256).tolist(), 5175)
        return dict(feed, score=random.randint(1, 6, (256, 1)).astype("float32"))

    return batch, trainer(loss, fluid.optimizer.SGD(0.2))


def gan():
    """A DCGAN on 64 images of MNIST's size: two programs that share their weights by name."""

    def named(name):
        return {"param_attr": name + ".w", "bias_attr": name + ".b"}

    def generator():
        x = layers.batch_norm(layers.fc(layers.data("noise", [100]), 64 * 49, **named("g0")), "relu", **named("g1"))
        x = layers.conv2d_transpose(layers.reshape(x, [-1, 64, 7, 7]), 32, None, 4, 1, 2, act="relu", **named("g2"))
        return layers.conv2d_transpose(x, 1, None, 4, 1, 2, act="tanh", **named("g3"))

    def cost(x, truth):
        for index, channels in enumerate([32, 64]):
            x = layers.leaky_relu(layers.conv2d(x, channels, 4, 2, 1, **named(f"d{index}")), 0.2)
        logits = layers.fc(layers.fc(x, 256, act="leaky_relu", **named("d2")), 1, **named("d3"))
        label = layers.fill_constant_batch_size_like(logits, [-1, 1], "float32", truth)
        return layers.mean(layers.sigmoid_cross_entropy_with_logits(logits, label))

    turns = []
    for side in "dg":
        program = fluid.Program()
        with fluid.program_guard(program):
            real = layers.data("image", [1, 28, 28])
            loss = cost(real, 1.0) + cost(generator(), 0.0) if side == "d" else cost(generator(), 1.0)
            own = [param.name for param in program.all_parameters() if param.name[0] == side]
            fluid.optimizer.Adam(2e-4, 0.5, epsilon=1e-4).minimize(loss, parameter_list=own)
        turns.append((program, loss))

    def batch(random):
        image = random.uniform(-1, 1, (64, 1, 28, 28))
        return {"image": image.astype("float32"), "noise": random.randn(64, 100).astype("float32")}

    return batch, turns


PROGRAMS = {function.__name__: function for function in (resnet, word2vec, sentiment, tagger, recommender, gan)}


def set_weights(program):
    """Weights that depend only on their names, since the two engines draw different numbers."""
    for param in program.all_parameters():
        if len(param.shape) > 1:
            fan = np.prod(param.shape[1:]) if len(param.shape) > 2 else min(max(param.shape), 512)
            value = np.random.RandomState(zlib.crc32(param.name.encode())).uniform(-1, 1, param.shape) / fan**0.5
            fluid.global_scope().find_var(param.name).get_tensor().set(value.astype("float32"), PLACE)


def measure(name, seconds, clock):
    """The first losses, and the median and mean time of a step on new batches for `seconds` after them."""
    batch, turns = PROGRAMS[name]()
    executor, random = fluid.Executor(PLACE), np.random.RandomState(0)
    executor.run(fluid.default_startup_program())
    for program, _ in turns:
        set_weights(program)
    losses, times = [], []
    while len(times) < CHECKED_STEPS + 5 or sum(times[CHECKED_STEPS:]) < seconds:
        feed, start = batch(random), clock()
        found = [executor.run(program, feed, [loss], use_program_cache=True)[0] for program, loss in turns]
        times.append(clock() - start)
        losses.append([float(loss[0]) for loss in found])
    times = times[CHECKED_STEPS:]
    return {"losses": losses[:CHECKED_STEPS], "median": np.median(times), "mean": np.mean(times)}


if __name__ == "__main__":
    for name in sys.argv[3:]:
        programs = fluid.program_guard(fluid.Program(), fluid.Program())
        with programs, fluid.scope_guard(fluid.Scope()), fluid.unique_name.guard():
            print(json.dumps(measure(name, float(sys.argv[1]), getattr(time, sys.argv[2]))), flush=True)
