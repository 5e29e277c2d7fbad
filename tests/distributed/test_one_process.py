import ctypes
import io
import platform
import sys
import weakref
from types import SimpleNamespace

import numpy as np
import pytest
import support
from distributed import collectives, jobs

import proa as paddle
import proa.distributed as dist
from proa import nn
from proa._engine import release as _release
from proa._engine.compiler.simplify import simplify
from proa._engine.core.recorder import state
from proa._engine.core.tracing import trace
from proa._lib.communication import wire
from proa._lib.communication.communicator import Communicator
from proa.distributed import _launcher, fleet
from proa.distributed.fleet.utils import recompute, recompute_sequential
from proa.nn._sync_norm import SyncBatchNorm


@pytest.fixture(autouse=True)
def _uncompiled():
    with support.backend("reference"):
        yield


@pytest.mark.parametrize("check", collectives.CHECKS)
def test_collectives_of_one_rank(check):
    check(0, 1)


def test_a_program_for_many_ranks_runs_alone_without_mpi():
    code = """
import sys, proa.compat
proa.compat.install()
import paddle, paddle.distributed.fleet.base.role_maker as roles
from paddle.distributed import fleet, ParallelEnv
from paddle.distributed.fleet.dataset import TreeIndex
from distributed import jobs
assert fleet.init(roles.PaddleCloudRoleMaker()) and paddle.distributed.init_parallel_env() is None
paddle.distributed.spawn(jobs.through_fleet)
print(ParallelEnv().nranks, fleet.worker_index(), fleet.is_worker(), fleet.is_server(), "mpi4py" in sys.modules,
      paddle.distributed.parallel.parallel_helper._is_parallel_ctx_initialized())
"""
    assert support.output_of(jobs.start("-c", code)) == "1 0 True False False False\n"


def test_the_compiler_neither_drops_nor_merges_collectives():
    def function(x):
        for label in "aab":
            Communicator((0, 1), 0).combine([x], "sum", label)
        return x

    graph = simplify(trace(function, [paddle.ones([2])._value.spec]), lambda op: False)
    assert [node.op.attrs["what"][0] for node in graph.nodes] == list("aab")


def set_option(name, value):
    return lambda: setattr(fleet.DistributedStrategy(), name, value)


@pytest.mark.parametrize(
    ("call", "error", "says"),
    [
        (set_option("sharding", True), NotImplementedError, "sharding"),
        (set_option("gradient_merge", True), NotImplementedError, "gradient_merge"),
        (set_option("hybrid_configs", {"mp_degree": 2}), NotImplementedError, "mp_degree"),
        (set_option("amp_configs", {"use_optimizer_fp16": True}), NotImplementedError, "use_optimizer_fp16"),
        (set_option("build_strategy", SimpleNamespace(sync_batch_norm=True)), NotImplementedError, "sync_batch_norm"),
        (lambda: paddle.DataParallel(nn.Tanh(), SimpleNamespace(nranks=2)), ValueError, "strategy is for 2"),
        (set_option("ampp", True), AttributeError, "ampp"),
        (fleet.run_server, NotImplementedError, "run_server.*parameter servers"),
        (lambda: fleet.UserDefinedRoleMaker(worker_num=2), ValueError, "worker_num"),
        (lambda: dist.broadcast(paddle.ones([1]), 1), ValueError, "rank 1 is not among"),
        (lambda: dist.all_reduce(paddle.ones([1], "int32"), dist.ReduceOp.AVG), Exception, "AVG"),
        (lambda: dist.send(paddle.ones([1]), 0), ValueError, "itself"),
        (lambda: dist.new_group([0, 1]), ValueError, "distinct ranks"),
        (lambda: dist.spawn(print, ips="a,b"), NotImplementedError, "ips"),
        (lambda: _launcher.main(["-n", "0", "train.py"]), SystemExit, "2"),
    ],
)
def test_refusals_name_their_cause(call, error, says):
    with pytest.raises(error, match=says):
        call()


@pytest.mark.parametrize("release", [(2, 6, 2), (3, 3, 1)])
def test_alltoall_takes_the_order_of_the_release(monkeypatch, release):
    monkeypatch.setattr(_release, "of", lambda framework: release)
    for call, pack in (dist.alltoall_single, lambda x: x), (dist.alltoall, lambda x: [x]):
        given, result = paddle.to_tensor([1.0, 2.0]), paddle.zeros([2])
        call(*map(pack, (given, result) if release[0] == 2 else (result, given)))
        assert given.tolist() == result.tolist() == [1, 2]
    dist.alltoall_single(in_tensor=given * 2, out_tensor=result)
    assert result.tolist() == [2, 4]


def test_data_parallel_has_the_state_of_its_layer():
    inner, other = nn.Linear(2, 2), nn.Linear(2, 2)
    model = paddle.DataParallel(inner)
    assert list(model.state_dict()) == ["weight", "bias"]
    model.set_state_dict(other.state_dict())
    assert inner.weight.tolist() == other.weight.tolist()


def test_conversion_keeps_parameters_and_settings():
    net = nn.Sequential(nn.BatchNorm(3, act="relu"), nn.Sequential(nn.BatchNorm1D(3, use_global_stats=True)))
    x, params = paddle.randn([4, 3]), net.parameters()
    expected = net(x).numpy()
    assert SyncBatchNorm.convert_sync_batchnorm(net) is net
    assert type(net[0]) is type(net[1][0]) is SyncBatchNorm
    assert list(map(id, net.parameters())) == list(map(id, params))
    support.assert_same_bits(net(x).numpy(), expected)


@pytest.mark.parametrize("through", [recompute, lambda net, x: recompute_sequential({"segments": 2}, net, x)])
@pytest.mark.parametrize("tracks_input", [False, True])
def test_recompute_gives_the_same_gradients_and_random_numbers(through, tracks_input):
    def run(apply):
        paddle.seed(1)
        net, x = nn.Sequential(nn.Linear(4, 8), nn.Dropout(), nn.Tanh(), nn.Linear(8, 2)), paddle.randn([5, 4])
        x.stop_gradient, calls = not tracks_input, []
        net[0].register_forward_pre_hook(lambda *_: calls.append(1))
        net[0].weight.register_hook(lambda grad: grad * 2)
        (apply(net, x) * paddle.rand([2])).sum().backward()
        return len(calls), [*(p.grad for p in net.parameters() + [x] * tracks_input), paddle.rand([3])]

    (once, expected), (twice, actual) = run(lambda net, x: net(x)), run(through)
    assert (once, twice) == (1, 2)
    for a, b in zip(actual, expected, strict=True):
        support.assert_same_bits(a.numpy(), b.numpy())


def test_recompute_reaches_what_a_closure_holds_and_has_second_derivatives():
    x = paddle.to_tensor(0.5, "float64", stop_gradient=False)
    outer = x * x
    (slope,) = paddle.grad(recompute(lambda y: y.sin() * outer, x), x, create_graph=True)
    assert float(slope) == pytest.approx(0.25 * np.cos(0.5) + np.sin(0.5))
    assert float(paddle.grad(slope, x)[0]) == pytest.approx(1.75 * np.sin(0.5) + 2 * np.cos(0.5))


def test_recompute_keeps_nothing_and_is_not_merged_with_the_first_run():
    class Marker:
        pass

    markers = []

    def function(x):
        hidden = x.sin()
        markers.append(weakref.ref(marker := Marker()))
        hidden._node.site = marker  # It lives as long as this part of the tape.
        return hidden.tanh()

    x = paddle.to_tensor([0.5, 1.0], stop_gradient=False)
    y = recompute(function, x)
    assert markers[0]() is None
    y.sum().backward()
    step = state.recorder.step
    graph = simplify(step.graph(state.recorder.ops, (True,) * step.slots), lambda op: False)
    assert [node.op.name for node in graph.nodes].count("sin") == 2


def test_slot_lines(monkeypatch, capsys):
    class Words(fleet.MultiSlotDataGenerator):
        def generate_sample(self, line):
            return lambda: iter([[("words", [int(word) for word in line.split()]), ("label", [0.5])], None])

    monkeypatch.setattr(sys, "stdin", io.StringIO("4 5 6\n7\n"))
    Words().run_from_stdin()
    assert capsys.readouterr().out == "3 4 5 6 1 0.5\n1 7 1 0.5\n"
    with pytest.raises(ValueError, match="'words' needs"):
        Words()._gen_str([("words", [])])


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="The option is glibc's.")
def test_mpi_starts_in_zeroed_memory():
    libc = ctypes.CDLL(None)
    libc.malloc.restype, libc.free.argtypes = ctypes.c_void_p, [ctypes.c_void_p]
    for _ in range(20):
        libc.free(ctypes.memset(libc.malloc(4096), 7, 4096))
        with wire._zeroed_allocations():
            block = libc.malloc(4096)
        assert ctypes.string_at(block, 4096) == bytes(4096)
        libc.free(block)


def test_windows_refuses_several_ranks(monkeypatch, capsys):
    monkeypatch.setattr(sys, "platform", "win32")
    assert _launcher.main(["-n", "2", "train.py"]) == 1
    assert "not supported on Windows" in capsys.readouterr().err
    with pytest.raises(NotImplementedError, match="several processes is not supported on Windows"):
        wire.connect()


def test_a_launch_of_one_rank_runs_the_program(project):
    project.write("main.py", "import paddle, sys; print(paddle.distributed.get_world_size(), sys.argv[1:]); exit(3)")
    result = project.run(project.proa, "launch", "-n", "1", "main.py", "a b")
    assert (result.returncode, result.stdout) == (3, "1 ['a b']\n")
