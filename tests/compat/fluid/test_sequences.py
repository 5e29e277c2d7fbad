"""Sequence functions, recurrent layers and decoders of the fluid dialect."""

import functools
from unittest import mock

import numpy as np
import pytest
import recorded
import support
from compat.fluid import sequence_cases
from compat.fluid.foundation_cases import numbers
from compat.fluid.sequence_cases import CASES, FIXED, TRAINED, Inputs, dynamic_rnn

import proa
from proa._engine.core.trie import trie
from proa.compat import fluid
from proa.compat.fluid import layers

RECORDED = recorded.read(sequence_cases.__file__)


@pytest.mark.parametrize("name", CASES)
def test_equals_paddle_1_8(name):
    recorded.check(list(CASES[name](fluid)), RECORDED[name], 3e-4, 1e-4)


def started():
    executor = fluid.Executor(fluid.CPUPlace())
    executor.run(fluid.default_startup_program())
    return executor


def sequences(rows, lengths):
    return fluid.create_lod_tensor(rows, [lengths], None)


@pytest.mark.parametrize(
    "build",
    [
        lambda x: layers.dynamic_lstm(layers.fc(x, 32), 32, dtype="float64"),
        lambda x: layers.dynamic_lstmp(layers.fc(x, 8), 8, 3, dtype="float64", cell_clip=0.2, proj_activation="relu"),
        lambda x: [layers.sequence_conv(x, 2, 4, padding_start=1)],
    ],
)
def test_gradients_that_paddle_gets_wrong(build):
    loss = sum(layers.reduce_sum(layers.sin(y)) for y in build(fluid.data("x", [None, 2], "float64", 1)))
    pairs, executor = fluid.backward.append_backward(loss), started()
    feed = {"x": sequences(numbers(7, 2).astype("float64"), [2, 0, 4, 1])}

    def loss_at(param, value):
        param.set_value(value)
        return executor.run(feed=feed, fetch_list=[loss])[0]

    for param, grad in pairs:
        value = numbers(*param.shape).astype("float64")
        expected = support.differences(functools.partial(loss_at, param), value)
        param.set_value(value)
        support.assert_close(executor.run(feed=feed, fetch_list=[grad])[0], expected, 1e-6, param.name, floor=1)


def test_a_recurrent_layer_has_gradients_of_gradients():
    x = fluid.data("x", [None, 8], "float64", 1)
    x.stop_gradient = False
    hidden, _ = layers.dynamic_lstmp(x, 8, 3, dtype="float64")
    (slope,) = fluid.gradients(layers.reduce_sum(layers.sin(hidden)), x)
    penalty = layers.reduce_sum(layers.square(slope))
    (curvature,), executor = fluid.gradients(penalty, x), started()

    def at(fetch, rows):
        return np.array(executor.run(feed={"x": sequences(rows, [3, 1])}, fetch_list=[fetch], return_numpy=False)[0])

    rows = numbers(4, 8).astype("float64")
    support.assert_close(at(curvature, rows), support.differences(functools.partial(at, penalty), rows), 1e-6)


def test_flat_lstm_equals_the_layer():
    x, h, c = numbers(5, 2, 3), numbers(4, 2, 4, seed=1), numbers(4, 2, 4, seed=2)
    with fluid.dygraph.guard():
        layer = proa.nn.LSTM(3, 4, 2, "bidirect", time_major=True)
        outputs, last = layer(proa.to_tensor(x), (proa.to_tensor(h), proa.to_tensor(c)))
        parts = sorted(layer.parameters(), key=lambda param: -param.ndim)
        flat, expected = np.concatenate([p.numpy().ravel() for p in parts]), [y.numpy() for y in (outputs, *last)]
    first = fluid.initializer.NumpyArrayInitializer(flat)
    results = layers.lstm(*map(layers.assign, (x, h, c)), 5, 4, 2, is_bidirec=True, default_initializer=first)
    for got, wanted in zip(started().run(fetch_list=results), expected, strict=True):
        support.assert_close(got, wanted, 1e-5)


def test_samples_follow_the_logits():
    helper = layers.SampleEmbeddingHelper(lambda ids: ids, layers.zeros([4000], "int64"), 1, softmax_temperature=2.0)
    logits = layers.assign(np.tile(np.log(np.float32([1, 9])), (4000, 1)))
    assert started().run(fetch_list=[helper.sample(None, logits, None)])[0].mean() == pytest.approx(0.75, abs=0.04)


def tagger():
    x = layers.sequence_conv(layers.embedding(fluid.data("words", [None, 1], "int64", 1), [5, 2]), 8, act="tanh")
    both = [layers.dynamic_lstm(x, 8)[0], layers.dynamic_gru(layers.fc(x, 6), 2, is_reverse=True)]
    scores, tags = layers.fc(layers.concat(both, 1), 5), fluid.default_main_program().global_block().var("words")
    loss = layers.mean(layers.linear_chain_crf(scores, tags, "crf"))
    path = layers.crf_decoding(scores, fluid.ParamAttr("crf"))
    fluid.optimizer.SGD(0.01).minimize(loss)
    return [loss, path]


def classifier(encode):
    x = layers.embedding(fluid.data("words", [None, 1], "int64", 1), [5, 2])
    loss = layers.mean(layers.sequence_pool(encode(x), "max"))
    fluid.optimizer.SGD(0.01).minimize(loss)
    return [loss]


def stepped(x):
    rnn = layers.DynamicRNN()
    with rnn.block():
        word, state = rnn.step_input(x), rnn.memory(shape=[3])
        rnn.update_memory(state, new := layers.fc([word, state], 3, act="tanh"))
        rnn.output(new)
    return rnn()


MODELS = {
    "tagger": tagger,
    "convolution": lambda: classifier(lambda x: layers.batch_norm(layers.sequence_conv(x, 8))),
    "dynamic_rnn": lambda: classifier(stepped),
}


def batches(count):
    random = np.random.RandomState(0)
    for lengths in random.randint(1, 15, (count, 12)).tolist():
        yield {"words": sequences(random.randint(0, 5, (sum(lengths), 1)), lengths)}


def test_a_step_that_keeps_rows_apart_has_one_shape():
    dynamic_rnn(layers, Inputs(fluid))
    assert fluid.default_main_program().global_block().ops[-1].args[-1] is False


@pytest.mark.parametrize("name", MODELS)
def test_200_batches_share_few_plans(name, monkeypatch):
    fetches, executor, planned = MODELS[name](), started(), mock.Mock(side_effect=trie.plan)
    monkeypatch.setattr(type(trie), "plan", planned)
    for feed in batches(200):
        executor.run(feed=feed, fetch_list=fetches)
    assert 0 < planned.call_count <= 4


@pytest.mark.parametrize("name", ["tagger", "dynamic_rnn"])
def test_a_batch_of_empty_sequences_costs_nothing(name):
    loss = MODELS[name]()[0]
    feed = {"words": sequences(np.zeros((0, 1), "int64"), [0, 0])}
    assert started().run(feed=feed, fetch_list=[loss])[0].tolist() == [0]


def test_expanded_rows_have_no_lod():
    expanded = layers.sequence_expand(layers.assign(numbers(2, 3)), fluid.data("x", [None, 3], lod_level=1))
    ones = layers.fill_constant_batch_size_like(expanded, [-1, 1], "float32", 1)
    feed = {"x": sequences(numbers(5, 3), [2, 3])}
    got = started().run(feed=feed, fetch_list=[expanded, ones], return_numpy=False)
    assert (got[0].lod(), got[1].shape()) == ([], [5, 1])


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda x: layers.sequence_pad(x, layers.zeros([1], "float32"), 2), "maxlen is 2, but a sequence has 3"),
        (lambda x: layers.sequence_reshape(x, 4), "do not fill rows of 4"),
        (lambda x: layers.lod_reset(x, target_lod=[0, 9]), "neither offsets nor lengths"),
        (lambda x: layers.sequence_expand_as(x, x), "5 entries to repeat, but y has 2"),
        (lambda x: layers.dynamic_gru(x, 2), "rows of 6"),
        (lambda x: layers.dynamic_gru(x, 1, h_0=layers.zeros([3, 1], "float32")), r"h_0 must have the shape \[2, 1\]"),
        (lambda x: layers.sequence_reverse(layers.zeros([3, 1], "float32")), "has no LoD"),
        (lambda x: layers.crf_decoding(x, fluid.ParamAttr("absent")), "no parameter 'absent'"),
    ],
)
def test_errors(build, message):
    with pytest.raises(ValueError, match=message):
        results = build(fluid.data("x", [None, 3], lod_level=1))
        started().run(feed={"x": sequences(numbers(5, 3), [2, 3])}, fetch_list=results)


@pytest.mark.parametrize("kind", [layers.GRUCell, layers.LSTMCell])
def test_cells_in_dygraph_loop_as_they_sweep(kind):
    with fluid.dygraph.guard():
        plain, own = kind(2), type("Own", (kind,), {})(2)
        vars(own).update(vars(plain))
        x, lengths = proa.to_tensor(numbers(3, 4, 5)), proa.to_tensor([4, 1, 2])
        results = [layers.utils.flatten(layers.rnn(cell, x, None, lengths, is_reverse=True)) for cell in (plain, own)]
        for swept, looped in zip(*results, strict=True):
            support.assert_close(swept.numpy(), looped.numpy(), 1e-5)


SAVED = """
    conv lstm_activations lstmp gru_reverse basic_lstm crf pad own_cell dynamic_rnn dynamic_rnn_mixing if_else teacher
    greedy beams
"""


@pytest.mark.parametrize("name", SAVED.split())
def test_saved_for_inference(name, tmp_path):
    inputs = Inputs(fluid)
    results, executor = layers.utils.flatten((TRAINED | FIXED)[name](layers, inputs)), started()
    fluid.io.save_inference_model(str(tmp_path), list(inputs.feed), results, executor)
    program, _, fetches = fluid.io.load_inference_model(str(tmp_path), executor)
    for got, wanted in zip(executor.run(program, inputs.feed, fetches), executor.run(None, inputs.feed, results)):
        np.testing.assert_array_equal(got, wanted)
