"""Mixed precision in programs, and the options of IPU programs that change results."""

import numpy as np
import pytest

import proa
from proa import nn, optimizer, static

pytestmark = pytest.mark.filterwarnings("ignore:Device")

ROWS = np.arange(1, 9, dtype="float32").reshape(8, 1)


def line(rate=0.5):
    """loss = mean(x * w) from w = 1, so each gradient is the mean of its batch."""
    layer = nn.Linear(1, 1, nn.initializer.Constant(1), False)
    loss = layer(static.data("x", [None, 1])).mean()
    return layer.weight, loss, optimizer.SGD(rate)


def test_decorate_gives_the_bits_of_the_eager_scaler(run):
    def network():
        proa.seed(2)
        return nn.Sequential(nn.Linear(1, 4), nn.Tanh(), nn.Linear(4, 1))

    loss = network()(static.data("x", [None, 1])).square().mean()
    opt = static.amp.decorate(optimizer.Adam(0.1), level="O1", init_loss_scaling=2.0**16)
    opt.minimize(loss)
    got = [run(loss, opt.get_loss_scaling(), x=ROWS) for _ in range(8)]

    proa.disable_static()
    model, scaler, expected = network(), proa.amp.GradScaler(), []
    opt = optimizer.Adam(0.1, parameters=model.parameters())
    for _ in range(8):
        with proa.amp.auto_cast():
            loss = model(proa.to_tensor(ROWS)).square().mean()
        scaler.scale(loss).backward()
        scaler.minimize(opt, loss)
        opt.clear_grad()
        expected.append([loss.numpy(), scaler.state_dict()["scale"]])
    assert got == expected
    assert got[0][0] == got[1][0] != got[-1][0] and got[0][1] == 2**15  # The first step overflowed.


def test_auto_cast_holds_for_the_calls_made_under_it(run):
    x = static.data("x", [None, 1])
    with proa.amp.auto_cast(dtype="float16"):
        low = x @ x.T
    full = x @ x.T
    assert low.dtype is proa.float16
    assert [array.dtype for array in run(low, full, x=ROWS)] == [np.float16, np.float32]


def compiled(loss, **options):
    strategy = static.IpuStrategy()
    strategy.set_options(options)
    return static.IpuCompiledProgram(ipu_strategy=strategy).compile(["x"], [loss]), strategy


ACCUMULATE = {"enable_gradient_accumulation": True, "accumulation_factor": 2}
SUMMED = {"accumulation_and_replication_reduction_type": 0}


@pytest.mark.parametrize(
    ("options", "losses", "weight"),
    [
        ({"micro_batch_size": 8}, 4.5, -1.25),
        ({"micro_batch_size": 4, "batches_per_step": 2}, [2.5, -0.25 * 6.5], -3.5),
        ({"micro_batch_size": 4, "batches_per_step": 2, "is_training": False}, [2.5, 6.5], 1),
        ({"micro_batch_size": 4, **ACCUMULATE}, [2.5, 6.5], -1.25),
        ({"micro_batch_size": 4, **ACCUMULATE, **SUMMED}, [2.5, 6.5], -3.5),
        ({"micro_batch_size": 2, "batches_per_step": 2, **ACCUMULATE}, [[1.5, 3.5], [-1.375, -1.875]], -3.5),
        ({"micro_batch_size": 4, "enable_replicated_graphs": True, "replicated_graph_count": 2}, [2.5, 6.5], -1.25),
    ],
)
def test_batching(options, losses, weight, run):
    w, loss, opt = line()
    opt.minimize(loss)
    program, _ = compiled(loss, **options)
    assert run(loss, program=program, x=ROWS)[0].tolist() == losses
    assert w.get_value().item() == weight
    with pytest.raises(ValueError, match="'x' must hold"):
        run(loss, program=program, x=ROWS[:7])


def test_float16(run):
    _, loss, _ = line()
    program, _ = compiled(loss, enable_fp16=True, is_training=False)
    assert run(loss, program=program, x=[[2049]]) == [2048] and run(loss, x=[[2049]]) == [2049]


def test_the_host_drives_the_rate(run):
    w, loss, opt = line(optimizer.lr.StepDecay(1.0, 1, 0.5))
    opt.minimize(loss)
    program, strategy = compiled(loss)
    assert program.org_program is static.default_main_program()
    program.lr_scheduler.step()
    run(program=program, x=[[1]])
    assert w.get_value().item() == 0.5
    strategy.set_options({"lr": 4})
    run(program=program, x=[[1]])
    assert w.get_value().item() == -3.5 and not strategy.need_compile


def test_refusals(monkeypatch):
    strategy = static.IpuStrategy()
    with pytest.raises(RuntimeError, match="num_ipus"):
        strategy.set_graph_config(enable_manual_shard=True)
    with pytest.raises(RuntimeError, match="enable_manual_shard"):
        strategy.set_pipelining_config(enable_pipelining=True)
    with pytest.raises(ValueError, match="'loss_scaling' is not supported"):
        strategy.set_options({"loss_scaling": 2})
    monkeypatch.setenv("PROA_STRICT_DEVICE", "1")
    for request in (static.IpuCompiledProgram, lambda: static.Executor(proa.IPUPlace())):
        with pytest.raises(ValueError, match="'ipu' is not available"):
            request()
