"""Training on XLA's CPU client, and the choice of device. A GPU is stood in for by that client."""

import os
import warnings

import numpy as np
import pytest
import support

pytest.importorskip("jax")

import jax

import proa
import proa.nn.functional as F
from proa import nn
from proa._engine.backends.xla import devices as xla
from proa._engine.backends.xla import plan
from proa._engine.core import devices
from proa._lib import places as _places


@pytest.fixture(autouse=True)
def _back_on_the_host(monkeypatch):
    monkeypatch.setattr(_places, "_has_warned", False)
    yield
    devices.use("cpu")


@pytest.fixture
def one_gpu(monkeypatch):
    monkeypatch.setattr(xla, "count", lambda: 1)
    monkeypatch.setattr(xla, "opened", {0: jax.local_devices(backend="cpu")[0]})


class Net(nn.Layer):
    def __init__(self):
        super().__init__()
        self.image = nn.Sequential(nn.Conv2D(2, 4, 3), nn.BatchNorm2D(4), nn.ReLU(), nn.MaxPool2D(2), nn.Flatten())
        self.embed, self.lstm, self.head = nn.Embedding(9, 5), nn.LSTM(5, 4), nn.Linear(20, 3)

    def forward(self, image, words):
        text = self.lstm(self.embed(words))[0][:, -1]
        return self.head(F.dropout(proa.concat([self.image(image), text], 1), 0.25))


def trainer():
    proa.seed(1)
    net, rng = Net(), np.random.default_rng(0)
    optimizer = proa.optimizer.Momentum(0.1, parameters=net.parameters(), grad_clip=nn.ClipGradByGlobalNorm(1.0))

    def step(shift=None):
        batch = rng.standard_normal((4, 2, 6, 6), np.float32), rng.integers(9, size=(4, 3)), rng.integers(3, size=4)
        image, words, labels = map(proa.to_tensor, batch)
        loss = F.cross_entropy(net(image, words), labels if shift is None else labels + shift)
        loss.backward()
        optimizer.step()
        optimizer.clear_grad()
        return loss

    return net, step


def weights(net):
    return np.concatenate([value.numpy().ravel() for value in net.state_dict().values()])


def test_training_follows_the_cpu_through_changes_of_device():
    with support.backend("reference"):
        net, step = trainer()
        expected = [float(step()) for _ in range(6)], weights(net)
    net, step = trainer()
    losses = []
    for device in [support.XLA] * 3 + ["cpu", "cpu", support.XLA]:  # The CPU overwrites what it has fetched.
        proa.set_device(device)
        losses.append(step())
    np.testing.assert_allclose(list(map(float, losses)), expected[0], 1e-4)
    np.testing.assert_allclose(weights(net), expected[1], 1e-3, 1e-5)


@pytest.fixture
def plans(monkeypatch):
    made, make_plan = [], plan.make_plan
    monkeypatch.setattr(plan, "make_plan", lambda *args, **kwargs: made.append(make_plan(*args, **kwargs)) or made[-1])
    return made


def test_a_repeated_step_is_one_executable_that_keeps_its_state_on_the_device(plans):
    proa.set_device(support.XLA)
    layer, x = nn.Linear(3, 2), proa.to_tensor(np.ones((4, 3), np.float32))
    optimizer, kept = proa.optimizer.Adam(0.1, parameters=layer.parameters()), []
    for index in range(6):
        optimizer.set_lr(0.1 / (1 + index))
        before = index and layer.weight._value.data.on_device
        kept.append(loss := layer(x).square().mean())
        loss.backward()
        optimizer.step()
        optimizer.clear_grad()
    assert len(plans) == 1 and len(plans[0].stages) == 1
    assert before.is_deleted() and layer.weight._value.data.on_device is not None
    assert list(map(float, kept)) == sorted(map(float, kept), reverse=True)


def mixed_steps(layers, count):
    proa.seed(2)
    net = nn.Sequential(*[nn.Linear(4, 4) for _ in range(layers)], nn.BatchNorm1D(4))
    optimizer = proa.optimizer.Momentum(0.1, parameters=net.parameters())
    proa.amp.decorate(net, optimizer, "O2")
    scaler = proa.amp.GradScaler(init_loss_scaling=2.0**20, decr_ratio=2.0**-12)
    x, y = (proa.to_tensor(array) for array in np.random.default_rng(0).standard_normal((2, 8, 4), np.float32))
    for _ in range(count):
        with proa.amp.auto_cast(level="O2"):
            loss = F.mse_loss(net(x), y)
        scaler.scale(loss).backward()
        scaler.step(optimizer)
        scaler.update()
        optimizer.clear_grad()
    return net, scaler


def test_mixed_precision_is_compiled_once_and_skips_a_step_that_overflows(plans):
    with support.backend("reference"):
        expected = weights(mixed_steps(8, 2)[0])
    proa.set_device(support.XLA)
    net, scaler = mixed_steps(8, 2)
    assert len(plans) == 1 and scaler.state_dict()["scale"] == 256
    np.testing.assert_allclose(weights(net), expected, atol=0.02)


def test_the_overflow_check_is_not_repeated_for_each_parameter(plans):
    def comparisons(layers):
        mixed_steps(layers, 1)
        [stage] = plans[-1].stages
        arrays = [[np.zeros(plan._stored_shape(v), v.spec.dtype.numpy) for v in g] for g in (stage.donated, stage.kept)]
        with jax.enable_x64(True):
            words = [np.zeros(len(places), dtype) for places, dtype in plans[-1].numbers]
            return stage.function.lower(*arrays, words).compile().as_text().count(" compare(")

    proa.set_device(support.XLA)
    assert comparisons(16) < 2.1 * comparisons(8)


def test_a_mindspore_step_is_compiled_once(plans):
    from proa.compat import mindspore as ms

    proa.set_device(support.XLA)
    net = ms.nn.SequentialCell(ms.nn.Dense(3, 4), ms.nn.BatchNorm1d(4))
    step = ms.nn.TrainOneStepCell(ms.nn.WithLossCell(net, ms.nn.MSELoss()), ms.nn.Adam(net.trainable_params(), 0.1))
    x, y = ms.Tensor(np.eye(3, dtype=np.float32)), ms.Tensor(np.ones((3, 4), np.float32))
    losses = [float(step.set_train()(x, y)) for _ in range(3)]
    assert len(plans) == 1 and losses[2] < losses[0]


def test_weights_start_with_the_bits_of_the_cpu(plans):
    def start():
        proa.seed(3)
        return weights(Net())

    expected = start()
    proa.set_device(support.XLA)
    np.testing.assert_array_equal(start(), expected)
    assert not plans


def test_the_device_sees_what_setting_up_wrote_on_the_host():
    proa.set_device(support.XLA)
    x = proa.to_tensor(np.ones(100, np.float32))
    for total in (100, 200, 400, 800):
        x = x.abs() if total == 400 else x  # Once it starts on the device.
        assert float(x.sum()) == total
        with devices.setting_up():
            x.scale_(2)


def test_an_initializer_that_raises_leaves_the_device_in_use():
    proa.set_device(support.XLA)
    with pytest.raises(NotImplementedError):
        nn.Linear(2, 2, nn.initializer.Initializer())
    assert proa.get_device() == support.XLA


def test_a_bad_label_leaves_the_weights_whole():
    proa.set_device(support.XLA)
    layer, x = nn.Linear(3, 2), proa.ones([4, 3])
    optimizer, before = proa.optimizer.SGD(0.1, parameters=layer.parameters()), layer.weight.numpy()
    with pytest.raises(IndexError, match=r"label 2 is out of range \[0, 2\).*test_xla_training.py"):
        F.cross_entropy(layer(x), layer(x).argmax(1) * 0 + proa.arange(4)).backward()
        optimizer.step()
        optimizer.clear_grad()
    np.testing.assert_array_equal(layer.weight.numpy(), before)


def test_half_precision_really_overflows():
    proa.set_device(support.XLA)
    assert np.isinf(float((proa.to_tensor(300.0).astype("float16") ** 2).astype("float32") / 2))


def test_an_op_without_a_rule_runs_on_the_host_in_between():
    proa.set_device(support.XLA)
    matrix = np.array([[2.0, 1.0], [1.0, 3.0]])
    found = proa.linalg.eigvals(proa.to_tensor(matrix).t() * 2).real().sort() + 1
    np.testing.assert_allclose(found.numpy(), 2 * np.linalg.eigvalsh(matrix) + 1)


def test_a_checkpoint_from_the_device_loads_on_the_host(tmp_path):
    proa.set_device(support.XLA)
    layer = nn.Conv2D(2, 3, 2)
    proa.save(layer.state_dict(), tmp_path / "conv.pdparams")
    proa.set_device("cpu")
    np.testing.assert_array_equal(proa.load(tmp_path / "conv.pdparams")["weight"].numpy(), layer.weight.numpy())


@support.needs_fork
@pytest.mark.filterwarnings("ignore:os.fork")
def test_a_forked_child_computes_on_the_host_and_cannot_read_the_device():
    proa.set_device(support.XLA)
    on_device = proa.ones([3]).exp()
    if not (child := os.fork()):
        try:
            with pytest.raises(RuntimeError, match="forked process"):
                on_device.numpy()
            os._exit(int(proa.to_tensor([3, 4]).sum()))
        finally:
            os._exit(1)
    assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == 7


def test_a_gpu_is_used_when_asked_for(one_gpu):
    assert proa.is_compiled_with_cuda() and proa.device.cuda.device_count() == 1 and proa.get_device() == "cpu"
    with warnings.catch_warnings(action="error"):
        x = proa.to_tensor([1.0, 2.0], stop_gradient=False).cuda()
    assert proa.get_device() == "gpu:0" and (x * 2).place == proa.CUDAPlace(0)
    on_host = (x * 2).cpu()
    assert on_host.place.is_cpu_place() and on_host.cuda().place.is_gpu_place() and on_host.tolist() == [2, 4]
    assert proa.grad(on_host.sum(), x)[0].tolist() == [2, 2]
    state, first = proa.get_cuda_rng_state(), proa.rand([3]).tolist()
    proa.set_cuda_rng_state(state)
    assert len(state) == 1 and proa.rand([3]).tolist() == first
    assert proa.set_device("cpu") == proa.CPUPlace()


@pytest.mark.parametrize("device", ["npu", "gpu:3"])
def test_an_absent_device_runs_on_the_best_one_present(one_gpu, device):
    with pytest.warns(UserWarning, match="runs on gpu:0"):
        assert proa.set_device(device) == proa.CUDAPlace(0)


def test_a_gpu_without_the_extra_gets_the_install_command(monkeypatch):
    monkeypatch.setattr(xla, "has_plug_in", lambda: False)
    monkeypatch.setattr(xla, "has_gpu_hardware", lambda: True)
    with pytest.warns(UserWarning, match=r"pip install .*proa\[cuda\]"):
        assert proa.set_device("gpu") == proa.CPUPlace()


def test_the_device_of_the_command_line_holds():
    code = "import proa; proa.set_device('cpu'); print(proa.get_device(), int(proa.arange(4).sum()))"
    assert support.output_of(support.start_python(code, PROA_DEVICE="xla:cpu")) == "xla:cpu 6\n"


def test_complex_gradients_follow_the_host():
    def gradient():
        x = proa.to_tensor(np.random.default_rng(0).standard_normal((2, 4, 6)), stop_gradient=False)
        spectrum = proa.fft.rfft2(x)[:, :2] * (1 + 2j)
        proa.fft.irfft2(spectrum.transpose([0, 2, 1]) @ spectrum.conj().sinh(), [4, 6]).abs().sum().backward()
        return x.grad.numpy()

    with support.backend("reference"):
        expected = gradient()
    proa.set_device(support.XLA)
    np.testing.assert_allclose(gradient(), expected, 1e-9)
