from unittest import mock

import numpy as np
import pytest
import recorded
from hapi import fit_cases
from hapi.fit_cases import X, Y, spy
from pytest import approx
from support import assert_same_bits

import proa
from proa import callbacks, nn
from proa._engine.ir import profile
from proa.io import DataLoader, IterableDataset

RECORDED = recorded.read(fit_cases.__file__)


def weights(model):
    return np.concatenate([parameter.numpy().ravel() for parameter in model.parameters()])


@pytest.mark.parametrize("name", fit_cases.CASES)
def test_as_in_paddle(name):
    recorded.check(fit_cases.CASES[name](), RECORDED[name])


def test_a_single_input_or_label_needs_no_list(make):
    assert make().eval_batch(X, Y) == make().eval_batch([X], [Y])


def test_predict_needs_no_preparation_and_stacks_its_batches(make, data):
    model = proa.Model(make().network)
    (parts,) = model.predict(data(5), 2, verbose=0)
    assert_same_bits(model.predict(data(5), 2, stack_outputs=True, verbose=0)[0], np.concatenate(parts))


def test_fit_gives_the_bits_of_a_bare_loop(data):
    def setup():
        proa.seed(3)
        net = nn.Sequential(nn.Linear(4, 8), nn.BatchNorm1D(8), nn.Dropout(0.3), nn.Linear(8, 3))
        return net, proa.optimizer.Adam(0.01, parameters=net.parameters())

    loader, (net, optimizer) = DataLoader(data(12), batch_size=4), setup()
    for x, y in [*loader, *loader]:
        nn.functional.cross_entropy(net(x), y).backward()
        optimizer.step()
        optimizer.clear_grad()
    other, optimizer = setup()
    model = proa.Model(other)
    model.prepare(optimizer, nn.CrossEntropyLoss(), proa.metric.Accuracy())
    model.fit(loader, loader, epochs=2, verbose=0)
    assert_same_bits(weights(model), weights(net))


@pytest.mark.parametrize("group", [1, 2])
@pytest.mark.parametrize("amp_configs", [None, "O1", "O2"])
def test_a_batch_is_one_plan(make, data, amp_configs, group):
    model = make(amp_configs=amp_configs)
    batches = list(DataLoader(data(16), batch_size=4))
    model.fit(batches, verbose=0, accumulate_grad_batches=group)
    with mock.patch.object(profile, "active", profile.Profile()) as recorded:
        model.fit(batches, batches[:3], verbose=0, accumulate_grad_batches=group)
    assert recorded.cuts.total() == 4 + 3
    assert not [work for work in recorded.calls if "sort" in work.name]


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
@pytest.mark.parametrize("level", ["O1", "O2"])
def test_mixed_precision_is_real_and_close(make, data, level, dtype):
    exact, model = make(), make(amp_configs={"level": level, "dtype": dtype, "init_loss_scaling": 128.0})
    for each in exact, model:
        each.fit(data(10), data(5), batch_size=4, epochs=2, verbose=0)
    assert model.network.weight.dtype == getattr(proa, dtype if level == "O2" else "float32")
    (expected,), (found,) = exact.predict_batch(X), model.predict_batch(X)
    assert found.dtype == np.float32 and 0 < abs(found - expected).max() < 0.05


def test_an_overflowing_batch_is_skipped(make):
    model = make(amp_configs={"init_loss_scaling": 2.0**30})
    before = weights(model)
    (loss,), _ = model.train_batch(X, Y)
    assert loss == approx(make().train_batch(X, Y)[0][0], 1e-2)
    assert float(model._scaler.state_dict()["scale"].item()) == 2.0**29
    assert_same_bits(weights(model), before)


def test_a_stream_ends_its_last_group_with_an_update(make, data):
    class Stream(IterableDataset):
        def __iter__(self):
            return ({"label": y, "image": x} for x, y in map(data(10).__getitem__, range(10)))

    streamed, indexed = make(0.5), make(0.5)
    for model, source in (streamed, Stream()), (indexed, data(10)):
        model.fit(source, batch_size=4, epochs=2, shuffle=False, verbose=0, accumulate_grad_batches=2)
    assert_same_bits(weights(streamed), weights(indexed))


def test_num_iters_counts_only_training_and_only_once(make, data):
    model = make()
    for options, expected in ({"num_iters": 7}, 7), ({"epochs": 2}, 6):
        callback, heard = spy()
        model.fit(data(10), data(10), 4, verbose=0, callbacks=callback, **options)
        assert [event for event, _ in heard].count("train_batch_end") == expected


def test_several_inputs_outputs_and_losses():
    class Pair(nn.Layer):
        def __init__(self):
            super().__init__()
            self.w = self.create_parameter([], default_initializer=nn.initializer.Constant(1))

        def forward(self, a, b, unused=None):
            return self.w * a, self.w * b

    spec = proa.static.InputSpec([None])
    model = proa.Model(Pair(), [spec, spec], spec)
    model.prepare(proa.optimizer.SGD(0.1, model.parameters()), lambda a, b, y: [(a * y).sum(), b.sum()])
    a, b, y = np.float32([[1, 2], [3, 4], [5, 6]])
    batches = [((a, b), y), (a[:1], b[:1], y[:1])]
    assert model.evaluate(batches[:1], verbose=0) == {"loss": [17, 7]}
    assert [part.tolist() for part in model.predict(batches, stack_outputs=True, verbose=0)] == [[1, 2, 1], [3, 4, 3]]
    model.fit(batches[:1], verbose=0)
    assert float(model.network.w) == approx(1 - 0.1 * 24)


def test_a_users_metric_receives_arrays(make, data):
    class Rows(proa.metric.Metric):
        def reset(self):
            self.seen = []

        def update(self, output, label):
            self.seen.append((type(output), output.shape, label.shape))

        def accumulate(self):
            return len(self.seen), self.seen[-1]

        def name(self):
            return "count", "last"

    model = make(loss=None, metrics=Rows())
    assert model.evaluate(data(5), 3, verbose=0) == {"count": 2, "last": (np.ndarray, (2, 3), (2, 1))}


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda m, d: proa.Model(m.network).fit(d), RuntimeError, "call prepare"),
        (lambda m, d: m.fit(), TypeError, "train_data must be a Dataset"),
        (lambda m, d: m.fit(X, Y), TypeError, "TensorDataset"),
        (lambda m, d: m.fit(d, batch_size=8, drop_last=True), ValueError, "no batches"),
        (lambda m, d: m.fit(d, []), ValueError, "eval_data.* no batches"),
        (lambda m, d: m.fit(iter([])), ValueError, "in epoch 1, train_data gave no batches"),
        (lambda m, d: m.fit(d, num_iters=0), ValueError, "num_iters must be a positive integer"),
        (lambda m, d: m.fit(d, eval_freq=0), ValueError, "eval_freq"),
        (lambda m, d: m.fit(d, batch_size=(1, 2, 3)), ValueError, "one size or two"),
        (lambda m, d: m.fit(d, callbacks=[callbacks.EarlyStopping]), TypeError, "instances of Callback"),
        (lambda m, d: m.fit([(X, Y + 2)]), IndexError, r"3 is out of range \[0, 3\)"),
        (lambda m, d: m.prepare(loss=nn.CrossEntropyLoss), TypeError, "instance of Layer"),
        (lambda m, d: m.prepare(metrics=["acc"]), TypeError, "instances of Metric"),
        (lambda m, d: m.prepare(amp_configs="O3"), ValueError, "'O3'"),
        (lambda m, d: m.prepare(amp_configs={"use_fp16_guard": True}), ValueError, "use_fp16_guard"),
    ],
)
def test_bad_input_is_refused_before_any_update(make, data, call, error, message):
    model = make()
    before = weights(model)
    with pytest.raises(error, match=message):
        call(model, data(5))
    assert_same_bits(weights(model), before)
