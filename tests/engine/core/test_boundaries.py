"""Whatever fails, and wherever Ctrl-C comes, training in each dialect is left at a step boundary and can be saved."""

import contextlib
import io
import itertools
from unittest import mock

import numpy as np
import pytest
import support
from injection import at_event, interrupt

import proa
import proa.nn.functional as F
from proa import nn
from proa._engine import backends
from proa._engine.core import recorder
from proa._engine.core.trie import trie
from proa._lib.programs import hooks

X = np.random.default_rng(0).standard_normal((5, 4), np.float32)
Y = np.array([0, 1, 2, 1, 0])


class Eager:
    """Each label is shifted by a number that comes out of the network, so that only the plan can check it."""

    owns_the_step = False

    def __init__(self):
        proa.seed(0)
        self.net = nn.Sequential(nn.Linear(4, 6), nn.BatchNorm1D(6), nn.Linear(6, 3))
        self.optimizer = proa.optimizer.Adam(0.1, parameters=self.net.parameters())
        self.total, self.count = proa.zeros([]), proa.zeros([])

    def step(self, labels=Y):
        scores = self.net(proa.to_tensor(X))
        loss = F.cross_entropy(scores, proa.to_tensor(labels) + scores.argmax(1) * 0)
        self.tally(loss.detach())
        loss.backward()
        self.update()
        self.net.clear_gradients()
        proa.device.synchronize()

    def tally(self, loss):
        self.total += loss
        self.count.add_(loss * 0 + 1)

    def update(self):
        self.optimizer.step()

    def tensors(self):
        return [*self.net.state_dict().values(), *self.optimizer.state_dict().values(), self.total, self.count]


class ByHand(Eager):
    def update(self):
        first, *others, last = [param for param in self.net.parameters() if param.trainable]
        last.data.subtract_(0.1 * last.grad)
        with proa.no_grad():
            first.set_value(first * 0.99 - 0.1 * first.grad)
            for param in others:
                param[:] = param - 0.1 * param.grad


class Untallied(Eager):
    def tally(self, loss):
        pass


class Fluid:
    owns_the_step = True

    def __init__(self):
        hooks.borrowed("layers")  # A plain import would set the mode and the release for other tests too.
        from proa.compat import fluid

        self.main, startup, self.scope = fluid.Program(), fluid.Program(), fluid.Scope()
        startup.random_seed = 1
        proa.enable_static()
        try:
            with fluid.program_guard(self.main, startup), fluid.unique_name.guard():
                layers = fluid.layers
                scores = layers.fc(layers.batch_norm(layers.fc(fluid.data("x", [None, 4]), 6)), 3)
                labels = fluid.data("y", [None], "int64") + layers.argmax(scores, 1) * 0
                loss = layers.mean(layers.softmax_with_cross_entropy(scores, layers.unsqueeze(labels, 1)))
                fluid.optimizer.Momentum(0.1, 0.9).minimize(loss)
        finally:
            proa.disable_static()
        self.executor = fluid.Executor()
        self.executor.run(startup, scope=self.scope)

    def step(self, labels=Y):
        self.executor.run(self.main, {"x": X, "y": labels}, scope=self.scope)

    def tensors(self):
        found = [self.scope.find_var(var.name) for var in self.main.list_vars() if var.persistable]
        return [proa.to_tensor(np.array(var.get_tensor())) for var in found if var is not None]


class MindSpore:
    owns_the_step = True

    def __init__(self):
        from proa.compat import mindspore as ms

        class Loss(ms.nn.Cell):
            def construct(self, scores, labels):
                return ms.ops.cross_entropy(scores, labels + scores.argmax(1).astype(labels.dtype) * 0)

        np.random.seed(0)
        net = ms.nn.SequentialCell(ms.nn.Dense(4, 6), ms.nn.BatchNorm1d(6), ms.nn.Dense(6, 3))
        self.cell = ms.nn.TrainOneStepCell(ms.nn.WithLossCell(net, Loss()), ms.nn.Adam(net.trainable_params(), 0.1))
        self.cell.set_train()
        self.ms = ms

    def step(self, labels=Y):
        self.cell(self.ms.Tensor(X), self.ms.Tensor(labels)).asnumpy()

    def tensors(self):
        return [parameter._leaf for parameter in self.cell.get_parameters()]


def saved(program):
    proa.save(program.tensors(), file := io.BytesIO())
    file.seek(0)
    return proa.load(file, return_numpy=True)


def boundaries(kind, count):
    program = kind()
    return [program.step() or saved(program) for _ in range(count)]


def same(first, second, rtol=0):
    return all(np.allclose(a, b, rtol=rtol, atol=rtol) for a, b in zip(first, second, strict=True))


@pytest.fixture(params=["cpu", "xla:cpu"])
def rtol(request):
    """On XLA the last bits depend on how a step is cut."""
    if request.param != "cpu":
        pytest.importorskip("jax")
    with support.backend(request.param):
        yield 0 if request.param == "cpu" else 1e-3


@contextlib.contextmanager
def failing(stage):
    """The next plan cannot be made, or cannot run, and nor can any other with a product in it."""
    make_plan = backends.make_plan

    def faulty(graph, spare, *, whole):
        plan = make_plan(graph, spare, whole=whole)
        if any(spec.shape == (5, 3) for node in graph.nodes for spec in node.op.outputs):
            if stage == "compiling":
                raise RuntimeError("injected")
            return mock.Mock(nbytes=0, prepare=mock.Mock(side_effect=MemoryError("injected")))
        return plan

    trie.clear()
    with mock.patch.object(backends, "make_plan", faulty):
        yield
    trie.clear()


@pytest.mark.parametrize("kind", [Eager, ByHand, Fluid, MindSpore])
def test_failures_at_random_steps(kind, rtol):
    expected, program = boundaries(kind, 4), kind()
    program.step()
    for done, fault in enumerate(
        np.random.default_rng(len(kind.__name__)).permutation(["label", "compiling", "running"])
    ):
        with (
            contextlib.nullcontext() if fault == "label" else failing(fault),
            pytest.raises(Exception, match=r"injected|7 is out of range"),
        ):
            program.step(Y * 7 % 14 if fault == "label" else Y)
        assert same(saved(program), expected[done], rtol), fault
        program.step()
    assert same(saved(program), expected[-1], rtol)


@pytest.mark.parametrize("reads_the_loss", [False, True])
def test_a_graph_that_fails_after_an_update_by_hand(reads_the_loss):
    """With no check to end it at `backward`, the failing graph holds this update and the one before."""

    def state(fails):
        program = ByHand()
        for rows in (4, 5)[: 1 + fails]:
            with failing("running"), contextlib.suppress(MemoryError):
                loss = program.net(proa.to_tensor(X[:rows])).square().mean()
                program.tally(loss.detach())
                loss.backward()
                program.update()
                program.net.clear_gradients()
                if reads_the_loss or rows == 5:
                    float(loss)
        return saved(program)

    assert same(state(True), state(False))


@pytest.mark.parametrize("kind", [Untallied, Fluid, MindSpore])
@pytest.mark.usefixtures("both_ways_of_recording")
def test_ctrl_c_at_random_points(kind, rtol):
    expected, program = boundaries(kind, 36), kind()
    counts = []
    for _ in range(8):
        with at_event(-1, None, events := itertools.count()):
            program.step()
        counts.append(next(events))
        saved(program)
    count = min(counts)  # A step that plans or compiles has far more events.
    # Two whole steps settle the plans. Some of the last events come after the update.
    points = [5, 20, *np.random.default_rng(0).permutation(count)[:20], -1, -1, *range(count - 10, count - 2, 2)]
    done, outcomes = 7, []
    for point in points:
        with contextlib.suppress(KeyboardInterrupt), at_event(point, interrupt):
            program.step()
        recorder.synchronize()
        state = saved(program)
        matches = [same(state, boundary, rtol) for boundary in expected[done : done + 2]]
        if not any(matches) and not kind.owns_the_step:
            # It came between two calls of proa. As on the original, the statistics alone have moved, and together.
            assert same(state[4:6], expected[done + 1][4:6], rtol), point
            for tensor, array in zip(program.tensors()[4:6], expected[done][4:6]):
                tensor.set_value(array)
            matches[0] = same(saved(program), expected[done], rtol)
        assert any(matches), point
        outcomes.append(matches.index(True))
        done += outcomes[-1]
        if not kind.owns_the_step:
            program.net.clear_gradients()
    assert 0 in outcomes and 1 in outcomes[-4:]


@support.not_on_windows("limit on the address space")
def test_the_device_runs_out_of_memory():
    pytest.importorskip("jax")
    code = """if True:
    import resource, numpy as np, proa

    proa.set_device("xla:cpu")
    net = proa.nn.Linear(4, 4)
    optimizer = proa.optimizer.Adam(0.01, parameters=net.parameters())

    def step(rows):
        h = net(proa.to_tensor(np.full((rows, 4), 0.1, "float32")))
        (h @ h.T).tanh().mean().backward()
        optimizer.step()
        optimizer.clear_grad()
        return net.weight.numpy()

    step(8)
    used = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
    step(13000)
    resource.setrlimit(resource.RLIMIT_AS, (used + (400 << 20), -1))
    for rows in 13000, 40000:  # a plan that has run before, and a new one
        before = step(8)
        try:
            step(rows)
        except RuntimeError as error:
            print("RESOURCE_EXHAUSTED" in str(error), (net.weight.numpy() == before).all(), (step(8) != before).any())
    """
    # Otherwise each thread that happens to allocate reserves 64 MB of the limited address space.
    assert support.output_of(support.start_python(code, MALLOC_ARENA_MAX="1")) == "True True True\n" * 2


def test_ctrl_c_leaves_no_gradient_for_the_next_step():
    expected = boundaries(MindSpore, 6)
    for point in itertools.count(0, 3):
        program = MindSpore()
        for _ in range(4):
            program.step()
        with contextlib.suppress(KeyboardInterrupt), at_event(point, interrupt) as fired:
            program.step()
        if not fired:
            break
        program.step()
        assert any(same(saved(program), boundary) for boundary in expected[4:]), point
