"""Recurrent layers against NumPy, one sequence at a time, and their gradients against finite differences."""

import numpy as np
import pytest

import proa as paddle
from proa import nn

LENGTHS = [4, 1, 3]


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def numpy_step(cell, x, h, c):
    a = x @ cell.weight_ih.numpy().T + cell.bias_ih.numpy()
    b = h @ cell.weight_hh.numpy().T + cell.bias_hh.numpy()
    if isinstance(cell, nn.SimpleRNNCell):
        return np.tanh(a + b) if cell.activation == "tanh" else np.maximum(a + b, 0), c
    if isinstance(cell, nn.GRUCell):
        (reset, keep, _), n = np.split(sigmoid(a + b), 3), cell.hidden_size
        return keep * h + (1 - keep) * np.tanh(a[-n:] + reset * b[-n:]), c
    i, f, g, o = np.split(a + b, 4)
    c = sigmoid(f) * c + sigmoid(i) * np.tanh(g)
    h = sigmoid(o) * np.tanh(c)
    return h @ cell.weight_ho.numpy() if cell.proj_size else h, c


def numpy_sequence(model, x, first_h, first_c):
    last = []
    for layer in model:
        outputs = []
        for cell, order in zip(layer.children(), (1, -1)):
            h, c, steps = first_h[len(last)], first_c[len(last)], []
            for row in x[::order]:
                h, c = numpy_step(cell, row, h, c)
                steps.append(h)
            outputs.append(steps[::order])
            last.append((h, c))
        x = np.concatenate(outputs, 1)
    return x, *map(np.array, zip(*last))


CASES = [
    (nn.SimpleRNN, {}, None),
    (nn.SimpleRNN, {"activation": "relu", "time_major": True, "bias_ih_attr": False}, LENGTHS),
    (nn.GRU, {"direction": "bidirect"}, LENGTHS),
    (nn.LSTM, {"num_layers": 2}, None),
    (nn.LSTM, {"num_layers": 2, "direction": "bidirectional"}, LENGTHS),
    (nn.LSTM, {"direction": "bidirect", "proj_size": 2}, LENGTHS),
]


@pytest.mark.parametrize("kind, options, lengths", CASES)
def test_values_and_gradients(kind, options, lengths):
    paddle.seed(0)
    rng, model = np.random.default_rng(0), kind(2, 5, **options)
    model.to(dtype="float64")
    count, perm = model.num_layers * model.num_directions, (1, 0, 2) if model.time_major else (0, 1, 2)
    arrays = [rng.normal(size=s) for s in [(3, 4, 2), (count, 3, options.get("proj_size", 5)), (count, 3, 5)]]
    x, h, c = inputs = [paddle.to_tensor(array, stop_gradient=False) for array in arrays]

    def run():
        out, last = model(x.transpose(perm), (h, c) if kind is nn.LSTM else h, lengths and paddle.to_tensor(lengths))
        return [out.transpose(perm), *(last if kind is nn.LSTM else [last])]

    out, *last = (result.numpy() for result in run())
    for row, length in enumerate(lengths or [4] * 3):
        expected, *states = numpy_sequence(model, arrays[0][row, :length], arrays[1][:, row], arrays[2][:, row])
        np.testing.assert_allclose(out[row], np.pad(expected, [(0, 4 - length), (0, 0)]), atol=1e-12)
        for found, state in zip(last, states):
            np.testing.assert_allclose(found[:, row], state, atol=1e-12)

    sum(result.square().sum() for result in run()).backward()
    for tensor in inputs[: 1 + len(last)] + [param for param in model.parameters() if param.trainable]:
        origin, direction, losses = tensor.numpy(), rng.normal(size=tensor.shape), []
        for shift in (1e-6, -1e-6, 0):
            tensor.set_value(origin + shift * direction)
            losses.append(sum(np.square(result.numpy()).sum() for result in run()))
        assert (tensor.grad.numpy() * direction).sum() == pytest.approx((losses[0] - losses[1]) / 2e-6, abs=1e-6)


@pytest.mark.parametrize("kind", [nn.SimpleRNNCell, nn.GRUCell, nn.LSTMCell])
def test_a_wrapped_cell_matches_calling_it(kind):
    paddle.seed(0)
    cell, x, states, outputs = kind(2, 3), paddle.randn([2, 3, 2]), None, []
    for t in (2, 1, 0):
        output, states = cell(x[:, t], states)
        outputs.insert(0, output.numpy())
    for lengths in (None, paddle.to_tensor([3, 3])):
        found, _ = nn.RNN(cell, is_reverse=True)(x, sequence_length=lengths)
        np.testing.assert_allclose(found.numpy(), np.stack(outputs, 1), atol=1e-6)


def test_a_users_cell_with_nested_data():
    class Total(nn.RNNCellBase):
        state_shape = ([1],)

        def forward(self, inputs, states, gain):
            total = states[0] + gain * inputs["a"] - inputs["b"]
            return {"total": total}, (total,)

    inputs = {"a": paddle.ones([2, 3, 1]) * 2, "b": paddle.ones([2, 3, 1])}
    outputs, ((forward,), (backward,)) = nn.BiRNN(Total(), Total())(inputs, None, paddle.to_tensor([3, 2]), gain=2)
    assert outputs["total"].numpy()[0].tolist() == [[3, 9], [6, 6], [9, 3]]
    assert forward.numpy().tolist() == backward.numpy().tolist() == [[9], [6]]


def test_parameters_have_both_of_paddles_names():
    model, names = nn.GRU(2, 3, direction="bidirect"), ["weight_ih", "weight_hh", "bias_ih", "bias_hh"]
    flat = [f"{name}_l0{suffix}" for suffix in ("", "_reverse") for name in names]
    assert list(model.state_dict()) == flat + [f"0.cell_{way}.{name}" for way in ("fw", "bw") for name in names]
    assert [param.shape for param in model.parameters()] == [[9, 2], [9, 3], [9], [9]] * 2
    model.weight_hh_l0_reverse = replacement = paddle.create_parameter([9, 3], "float32")
    assert model[0].cell_bw.weight_hh is replacement


def test_dropout_acts_between_layers_in_training():
    paddle.seed(0)
    model, x = nn.GRU(2, 3, 2, dropout=1.0), paddle.randn([2, 3, 2])
    cut_off, _ = model[1](paddle.zeros([2, 3, 3]))
    np.testing.assert_allclose(model(x)[0].numpy(), cut_off.numpy(), atol=1e-6)
    model.eval()
    np.testing.assert_allclose(model(x)[0].numpy(), model[1](model[0](x)[0])[0].numpy(), atol=1e-6)


@pytest.mark.parametrize(
    "call, text",
    [
        (lambda: nn.LSTM(2, 3, direction="backward"), "direction"),
        (lambda: nn.LSTM(2, 3, proj_size=3), "proj_size"),
        (lambda: nn.LSTM(2, 3)(paddle.ones([1, 4, 5])), r"LSTM: expected inputs \[batch, steps, 2\]"),
        (lambda: nn.LSTM(2, 3)(paddle.ones([1, 0, 2])), "at least one step"),
        (lambda: nn.LSTM(2, 3)(paddle.ones([1, 4, 2]), paddle.ones([1, 1, 3])), "expected states"),
        (lambda: nn.GRU(2, 3)(paddle.ones([1, 4, 2]), None, paddle.to_tensor([5])), "sequence_length 5"),
        (lambda: nn.GRU(2, 3)(paddle.ones([1, 4, 2], "float64")), "one dtype"),
        (lambda: nn.GRUCell(2, 3)(paddle.ones([4, 2]), paddle.ones([1, 3])), "GRUCell: expected states"),
    ],
)
def test_bad_input(call, text):
    with pytest.raises(ValueError, match=text):
        call()
