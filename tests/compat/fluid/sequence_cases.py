"""Programs on sequences, whose results `sequence_cases.json` holds. Running this file on Paddle 1.8.5 writes that."""

import functools

import numpy as np
import recorded
from compat.fluid.foundation_cases import apart, numbers, train

CASES = {}
LENGTHS = [2, 4, 1, 2]


class Inputs:
    """Declares inputs and keeps their feed. Floats pass through a parameter, so that their gradient shows."""

    def __init__(self, fluid):
        self.fluid, self.feed = fluid, {}

    def given(self, array, *lengths):
        name, array = f"in{len(self.feed)}", np.array(array)
        self.feed[name] = (
            self.fluid.create_lod_tensor(array, list(lengths), self.fluid.CPUPlace()) if lengths else array
        )
        return self.fluid.data(name, [None, *array.shape[1:]], array.dtype.name, len(lengths))

    def dense(self, *shape, lengths=()):
        x = self.given(numbers(*shape, seed=len(self.feed)), *lengths)
        return x * self.fluid.layers.create_parameter(list(shape[-1:]), "float32")

    def rows(self, width, lengths=LENGTHS):
        return self.dense(sum(lengths), width, lengths=[lengths])

    def ids(self, high, lengths=LENGTHS, dtype="int64"):
        return self.given(np.random.RandomState(len(self.feed)).randint(0, high, (sum(lengths), 1), dtype), lengths)

    def padded_ids(self, high):
        return self.given(np.random.RandomState(len(self.feed)).randint(0, high, (4, 4), "int64"))

    def lengths(self):
        return self.given(LENGTHS)


def checked(build, trains, fluid):
    """Each result's shape, digest and LoD, and the loss, before and after a step that uses every gradient."""
    layers, inputs = fluid.layers, Inputs(fluid)
    results = layers.utils.flatten(build(layers, inputs))
    if trains:
        floats = [x for x in results if x.dtype == results[0].dtype]
        results.append(sum(layers.reduce_sum(layers.sin(x * (i + 2))) for i, x in enumerate(floats)))
        fluid.optimizer.SGD(0.05).minimize(results[-1])
    found = train(fluid, results, [inputs.feed] * (1 + trains))[len(results) :]
    digests = [[*x.shape, *(x.ravel() @ numbers(x.size, 2))] for x in found[::2]]
    names = sorted(param.name for param in fluid.default_main_program().all_parameters())
    return [*digests, *found[1 : 2 * len(results) : 2], [sum(name.encode()) for name in names]]


def dynamic_rnn(layers, x, mixed=lambda x: x):
    rnn, words, source, boot, other = (
        layers.DynamicRNN(),
        x.rows(2),
        x.rows(3, [1, 2, 3, 2]),
        x.dense(4, 3),
        x.dense(4, 3),
    )
    with rnn.block():
        word, whole = rnn.step_input(words), rnn.static_input(source)
        h, c, d = rnn.memory(boot, need_reorder=True), rnn.memory(shape=[3], value=0.5), rnn.memory(other)
        weights = layers.sequence_softmax(layers.fc(whole + layers.sequence_expand(h, whole), 1, act="tanh"))
        context = layers.sequence_pool(layers.elementwise_mul(whole, layers.reshape(weights, [-1]), axis=0), "sum")
        new = layers.fc([word, context, c, d], 3, act="tanh")
        new = mixed(new)
        for memory, value in ((h, new), (c, c + new), (d, d * 0.5)):
            rnn.update_memory(memory, value)
        rnn.output(new, c)
    return rnn()


def if_else(layers, x):
    rows, branches = x.dense(4, 3), layers.IfElse(x.given([[True], [False], [False], [True]]))
    with branches.true_block():
        branches.output(layers.fc(branches.input(rows), 2))
    with branches.false_block():
        branches.output(layers.fc(branches.input(rows), 2, act="tanh"))
    return branches()


def own_cell(layers, x):
    cell = type("Cell", (layers.LSTMCell,), {})(2)
    return layers.rnn(cell, x.dense(4, 4, 3), None, x.lengths(), is_reverse=True)


def embedder(x):
    return lambda ids: x.fluid.embedding(ids, [5, 3], param_attr="table")


def logits(layers, axes):
    return lambda h: layers.fc(h, 5, axes, "out_w", "out_b") * 3


def decoded(layers, x, helper):
    decoder = layers.BasicDecoder(layers.GRUCell(3), helper, logits(layers, 1))
    return layers.dynamic_decode(decoder, x.dense(4, 3), 4, impute_finished=True, return_length=True)


def beams(layers, x):
    decoder = layers.BeamSearchDecoder(layers.LSTMCell(3), 0, 1, 2, embedder(x), logits(layers, 2))
    return layers.dynamic_decode(decoder, [x.dense(2, 3), x.dense(2, 3)], 3)[0]


def beam_loop(layers, x, end):
    step, limit = layers.zeros([1], "int64"), layers.fill_constant([1], "int64", 5)
    firsts = x.given([[0], [3]], [1, 1], [1, 1]), x.given(np.zeros((2, 1), "float32"), [1, 1], [1, 1]), x.dense(2, 3)
    arrays, goes_on = [layers.array_write(first, step) for first in firsts], layers.less_than(step, limit)
    with layers.While(goes_on).block():
        ids, scores, state = (layers.array_read(array, step) for array in arrays)
        state = layers.fc([layers.sequence_expand(state, scores), layers.embedding(ids, [5, 3])], 3, act="tanh")
        top, tokens = layers.topk(layers.fc(layers.lod_reset(state, scores), 5, act="softmax"), 3)
        totals = layers.elementwise_add(layers.log(top), layers.reshape(scores, [-1]), axis=0)
        chosen = layers.beam_search(ids, scores, tokens, totals, 2, end)
        layers.increment(step)
        for value, array in zip([*chosen, state], arrays):
            layers.array_write(value, step, array)
        layers.logical_and(layers.less_than(step, limit), layers.logical_not(layers.is_empty(chosen[0])), out=goes_on)
    return layers.beam_search_decode(*arrays[:2], 2, end)


def crf(layers, x, scores, tags, **length):
    attr = x.fluid.ParamAttr("crf")
    cost = layers.linear_chain_crf(scores, tags, attr, **length)
    return cost, layers.crf_decoding(scores, attr, **length), layers.crf_decoding(scores, attr, tags, **length)


def basic(x, name, *states):
    attr = x.fluid.ParamAttr(initializer=x.fluid.initializer.Constant(0.1))
    return getattr(x.fluid.contrib.layers, name)(
        x.dense(4, 4, 3), *states, 2, 2, x.lengths(), 0, True, True, attr, attr
    )


TRAINED = {
    "conv": lambda f, x: [f.sequence_conv(x.rows(2), 3, act="tanh"), f.sequence_conv(x.rows(2), 1, 4, padding_start=0)],
    "softmax": lambda f, x: f.sequence_softmax(x.rows(1)),
    "concat": lambda f, x: f.sequence_concat([x.rows(2), x.rows(2, [1, 0, 3, 2])]),
    "slice": lambda f, x: f.sequence_slice(x.rows(2), x.given([[1], [1], [0], [0]]), x.given([[1], [2], [1], [2]])),
    "expand": lambda f, x: [
        f.sequence_expand(x.rows(2), x.rows(1, [2, 1, 3, 1])), f.sequence_expand(x.dense(4, 2), x.rows(1))
    ],
    "expand_outer": lambda f, x: f.sequence_expand(x.dense(2, 2), x.dense(9, 1, lengths=[[1, 3], LENGTHS]), 0),
    "expand_as": lambda f, x: f.sequence_expand_as(x.dense(4, 2), x.rows(1)),
    "pad": lambda f, x: [f.sequence_pad(x.rows(2), f.assign(numbers(n)), most) for n, most in ((1, None), (2, 5))],
    "unpad": lambda f, x: [
        f.sequence_unpad(x.dense(4, 5, 2), x.lengths()), f.sequence_unpad(x.dense(4, 4), x.lengths())
    ],
    "reshape": lambda f, x: [f.sequence_reshape(x.rows(6), 2), f.sequence_reshape(x.rows(1, [3, 6]), 3)],
    "reverse": lambda f, x: f.sequence_reverse(x.rows(2)),
    "scatter": lambda f, x: f.sequence_scatter(x.dense(4, 3), x.ids(3), x.rows(1)),
    "lod_reset": lambda f, x: [f.lod_reset(x.rows(2), target_lod=[0, 4, 9]), f.lod_reset(x.dense(9, 2), x.rows(1))],
    "row_conv": lambda f, x: [f.row_conv(x.rows(2), 2, act="tanh"), f.row_conv(x.dense(2, 4, 2), 1)],
    "im2sequence": lambda f, x: f.im2sequence(x.dense(2, 2, 4, 5), [2, 3], [1, 2], [1, 0, 0, 1]),
    "lstm": lambda f, x: f.dynamic_lstm(x.rows(8), 8)[0],
    "lstm_reverse": lambda f, x: f.dynamic_lstm(x.rows(8), 8, x.dense(4, 2), x.dense(4, 2), None, None, False, True)[0],
    "lstm_activations": lambda f, x: (
        f.dynamic_lstm(x.rows(8), 8, cell_activation="sigmoid", candidate_activation="relu")[0]
    ),
    "lstm_packed": lambda f, x: f.dynamic_lstm(x.rows(8, [9, 1, 16, 3, 7, 2, 5]), 8, x.dense(7, 2), x.dense(7, 2))[0],
    "lstmp": lambda f, x: f.dynamic_lstmp(x.rows(12), 12, 2, h_0=x.dense(4, 2), c_0=x.dense(4, 3))[0],
    "gru": lambda f, x: f.dynamic_gru(x.rows(6), 2),
    "gru_reverse": lambda f, x: f.dynamic_gru(x.rows(6), 2, None, None, True, "sigmoid", "relu", x.dense(4, 2), True),
    "gru_unit": lambda f, x: [
        f.gru_unit(x.dense(3, 6), x.dense(3, 2), 6, origin_mode=mode)[0] for mode in (False, True)
    ],
    "lstm_unit": lambda f, x: f.lstm_unit(x.dense(3, 4), x.dense(3, 2), x.dense(3, 2), 0.5),
    "rnn_gru": lambda f, x: f.rnn(f.GRUCell(2), x.dense(4, 4, 3), None, x.lengths()),
    "rnn_lstm": lambda f, x: f.rnn(f.LSTMCell(2), x.dense(4, 4, 3), None, x.lengths(), True, True),
    "own_cell": own_cell,
    "basic_lstm": lambda f, x: basic(x, "basic_lstm", x.dense(4, 4, 2), x.dense(4, 4, 2)),
    "basic_gru": lambda f, x: basic(x, "basic_gru", None),
    "dynamic_rnn": dynamic_rnn,
    "dynamic_rnn_mixing": lambda f, x: dynamic_rnn(f, x, lambda h: h * f.reduce_mean(h)),
    "dynamic_rnn_softmax": lambda f, x: dynamic_rnn(f, x, lambda h: f.softmax(h, axis=0)),
    "if_else": if_else,
    "crf": lambda f, x: crf(f, x, x.rows(3), x.ids(3)),
    "crf_padded": lambda f, x: crf(f, x, x.dense(4, 4, 3), x.padded_ids(3), length=x.lengths()),
    "ctc": lambda f, x: f.warpctc(x.rows(4, [3, 5, 4]), x.ids(3, [1, 2, 2], "int32"), 3, True),
    "teacher": lambda f, x: decoded(f, x, f.TrainingHelper(x.dense(4, 4, 3), x.lengths()))[0],
}  # fmt: skip
# Of the first two, 1.8 gets a gradient wrong.
FIXED = {
    "lstm_cell": lambda f, x: f.dynamic_lstm(x.rows(32), 32),
    "conv_ahead": lambda f, x: f.sequence_conv(x.rows(2), 1, 4, padding_start=1),
    "enumerate": lambda f, x: f.sequence_enumerate(x.ids(9), 3, 7),
    "mask": lambda f, x: [f.sequence_mask(x.lengths()), f.sequence_mask(x.lengths(), 5, "float32")],
    "lod_append": lambda f, x: f.lod_append(x.rows(2), list(range(10))),
    "gru_gates": lambda f, x: f.gru_unit(x.dense(3, 6), x.dense(3, 2), 6),
    "lstmp_clipped": lambda f, x: f.dynamic_lstmp(x.rows(12), 12, 2, cell_clip=0.3, proj_clip=0.1, is_reverse=True),
    "lstmp_identity": lambda f, x: f.dynamic_lstmp(x.rows(12), 12, 2, proj_activation="identity"),
    "image_sizes": lambda f, x: f.im2sequence(x.dense(2, 1, 4, 4), 2, 1, 0, x.given(np.float32([[8, 8], [5, 6]])), 2),
    "greedy_ctc": lambda f, x: [
        f.ctc_greedy_decoder(x.rows(3), 0), f.ctc_greedy_decoder(x.dense(4, 4, 3), 1, x.lengths(), 9)
    ],
    "distance": lambda f, x: f.edit_distance(x.ids(4, [5, 0, 7]), x.ids(4, [6, 5, 4]), True, [0]),
    "distance_padded": lambda f, x: (
        f.edit_distance(x.padded_ids(3), x.padded_ids(3), False, None, x.lengths(), x.lengths())
    ),
    "chunks": lambda f, x: [
        f.chunk_eval(x.ids(3 * tags + 1, [90, 70]), x.ids(3 * tags + 1, [90, 70]), scheme, 3, [1])
        for scheme, tags in (("IOB", 2), ("IOE", 2), ("IOBES", 4), ("plain", 1))
    ],
    "chunks_padded": lambda f, x: f.chunk_eval(x.padded_ids(3), x.padded_ids(3), "IOB", 1, None, x.lengths()),
    "greedy": lambda f, x: decoded(f, x, f.GreedyEmbeddingHelper(embedder(x), x.given([0, 1, 2, 3]), 4)),
    "beams": beams,
    "beam_loops": lambda f, x: [beam_loop(f, x, end) for end in (1, 2, 4)],
}  # fmt: skip
CASES.update({name: functools.partial(checked, build, True) for name, build in TRAINED.items()})
CASES.update({name: functools.partial(checked, build, False) for name, build in FIXED.items()})


def sparse(method, options, fluid):
    inputs = Inputs(fluid)
    rows = fluid.layers.embedding(inputs.ids(6), [6, 2], is_sparse=True)
    loss = fluid.layers.mean(fluid.layers.sin(fluid.layers.sequence_pool(rows, "sum")))
    getattr(fluid.optimizer, method)(0.1, **options).minimize(loss)
    batches = [[0, 1, 1, 3], [5, 2, 2, 0], [4, 4, 1, 5], [3, 2, 2, 0], [0, 0, 0, 0]]
    feeds = [{"in0": fluid.create_lod_tensor(np.c_[ids], [[1, 3]], fluid.CPUPlace())} for ids in batches]
    return train(fluid, [loss], feeds)[1::2]


# Without decay there is no bias correction, which 1.8 takes from the wrong step for sparse rows.
SPARSE = {"SGD": {}, "Momentum": {"momentum": 0.9}, "Adagrad": {}, "Adam": {"beta1": 0.0, "beta2": 0.0, "epsilon": 0.1}}
CASES.update({f"sparse_{name}": functools.partial(sparse, name, options) for name, options in SPARSE.items()})


if __name__ == "__main__":
    from paddle import fluid

    recorded.write(__file__, {name: apart(fluid, function) for name, function in CASES.items()})
