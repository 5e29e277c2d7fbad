import contextlib

import numpy as np
import pytest
from support import assert_same_bits

import proa
from proa import nn, static


@contextlib.contextmanager
def static_mode():
    proa.enable_static()
    try:
        with static.program_guard(static.Program(), static.Program()), static.scope_guard(static.Scope()):
            yield
    finally:
        proa.disable_static()


class Net(nn.Layer):
    def __init__(self):
        super().__init__()
        slow = proa.ParamAttr(learning_rate=0.5, regularizer=proa.regularizer.L1Decay(0.01))
        self.conv, self.norm, self.gru = nn.Conv1D(2, 4, 2, padding=1), nn.BatchNorm1D(4), nn.GRU(3, 2)
        self.head = nn.Sequential(nn.Flatten(), nn.Dropout(0.2), nn.Linear(8, 3, slow))
        self.offset = proa.arange(3, dtype="float32") / 4
        self.conv.bias.trainable = False

    def forward(self, x):
        return self.head(self.gru(self.norm(self.conv(x.reshape([-1, 2, 2]))))[0]) + self.offset


def trained(data, parameters, amp_configs):
    proa.seed(5)
    net = Net()
    optimizer = proa.optimizer.AdamW(proa.optimizer.lr.StepDecay(0.05, 2), parameters=parameters(net))
    model = proa.Model(net, static.InputSpec([None, 4], name="x"), static.InputSpec([None, 1], "int64", "y"))
    loss = nn.CrossEntropyLoss(proa.to_tensor([1.0, 2.0, 3.0]))
    model.prepare(optimizer, loss, proa.metric.Accuracy(), amp_configs)
    model.fit(data(12), data(4), 4, epochs=2, verbose=0, accumulate_grad_batches=2)
    optimizer.set_state_dict(optimizer.state_dict())
    model.train_batch(np.ones((4, 4), "float32"), np.ones((4, 1), "int64"))
    state = [*net.state_dict().values(), *(v for v in optimizer.state_dict().values() if isinstance(v, proa.Tensor))]
    arrays = [*model.predict(data(4), 4, stack_outputs=True, verbose=0), *(tensor.numpy() for tensor in state)]
    return model.evaluate(data(4), 4, verbose=0), arrays


def grouped(net):
    return [{"params": net.head.parameters(), "learning_rate": 0.1}, {"params": net.gru.parameters()}]


@pytest.mark.parametrize(
    ("eager_parameters", "static_parameters", "amp_configs"),
    [
        (Net.parameters, lambda net: None, None),
        (grouped, grouped, None),
        (Net.parameters, Net.parameters, {"level": "O2", "dtype": "bfloat16"}),
    ],
)
def test_both_modes_give_the_same_bits(data, eager_parameters, static_parameters, amp_configs):
    result, arrays = trained(data, eager_parameters, amp_configs)
    with static_mode():
        static_result, static_arrays = trained(data, static_parameters, amp_configs)
        assert not proa.in_dynamic_mode()
    assert static_result == result
    for found, expected in zip(static_arrays, arrays, strict=True):
        assert_same_bits(found, expected)


def test_programs_and_the_scope_see_what_the_model_learns(data):
    x = np.ones((2, 4), "float32")
    with static_mode():
        net, fed = nn.Linear(4, 3), static.data("x", [None, 4])
        earlier, executor = net(fed), static.Executor()
        executor.run(static.default_startup_program())
        (before,) = executor.run(feed={"x": x}, fetch_list=[earlier])
        model = proa.Model(net)
        assert_same_bits(model.predict_batch(x)[0], before)
        model.prepare(proa.optimizer.SGD(0.5), nn.CrossEntropyLoss())
        model.fit(data(8), batch_size=4, verbose=0)
        proa.Model(nn.Linear(2, 2))
        (after,) = model.predict_batch(x)
        assert abs(after - before).max() > 0.01
        for found in executor.run(feed={"x": x}, fetch_list=[earlier, net(fed)]):
            assert_same_bits(found, after)
        assert_same_bits(np.array(static.global_scope().find_var(net.bias.name).get_tensor()), net.bias.numpy())


def test_reports_leave_the_program_alone():
    expected = proa.summary(Net(), (1, 4)), proa.flops(Net(), (1, 4))
    with static_mode():
        net = Net()
        text, parameters = str(static.default_main_program()), list(map(id, net.parameters()))
        assert (proa.summary(net, (1, 4)), proa.flops(net, (1, 4))) == expected
        assert (str(static.default_main_program()), list(map(id, net.parameters()))) == (text, parameters)
