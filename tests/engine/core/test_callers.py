"""Threads that compute side by side, and runs that go on behind the program, give the serial answers."""

import os
import threading
from concurrent.futures import ThreadPoolExecutor
from unittest import mock

import numpy as np
import pytest
import support

import proa
from proa import nn
from proa._engine.backends.cpu import flight, host, plan
from proa._engine.core import recorder
from proa._engine.ir import buffer


@pytest.fixture(autouse=True, params=[2, 5])
def _threads(request):
    with support.backend("cpu"), support.threads(request.param):
        yield


def network(seed):
    rng = np.random.default_rng(seed)
    net = nn.Sequential(nn.Linear(96, 256), nn.Tanh(), nn.Linear(256, 96))
    for parameter in net.parameters():
        parameter.set_value(rng.standard_normal(parameter.shape, np.float32) / 16)
    return net


def train(seed, looks=lambda net, step: None):
    net, rng, seen = network(seed), np.random.default_rng(seed), []
    optimizer = proa.optimizer.Adam(parameters=net.parameters())
    for step in range(24):
        x = proa.to_tensor(rng.standard_normal((int(rng.integers(100, 140)), 96), np.float32))
        (loss := (net(x) - x).square().mean()).backward()
        optimizer.step()
        optimizer.clear_grad()
        seen.append(looks(net, step))
        seen.append(float(loss) if step % 2 else None)
    return seen, [parameter.numpy().tobytes() for parameter in net.parameters()]


@pytest.mark.usefixtures("both_ways_of_recording")
def test_whatever_is_read_during_a_flight_is_whole():
    def looks(net, step):
        flights.append(buffer.flight is not None)
        weight = net.parameters()[step % 4]
        return [weight.numpy().tobytes(), float(weight.sum()), None][step % 3]

    flights = []
    with mock.patch.object(flight, "is_allowed", False):
        serial = train(0, looks)
    assert not any(flights)
    assert train(0, looks) == serial
    assert sum(flights) > 12


def test_synchronize_and_a_fresh_block_of_memory_wait_for_the_flight():
    def looks(net, step):
        was_flying = buffer.flight is not None
        recorder.synchronize() if step % 2 else buffer.Buffer((100 + 30 * step) << 20)
        return was_flying, buffer.flight is not None

    seen = train(1, looks)[0][::2]
    assert (True, False) in seen[::2] and (True, False) in seen[1::2] and not any(after for _, after in seen[1::2])


def test_threads_train_side_by_side():
    with ThreadPoolExecutor(4) as callers:
        together = list(callers.map(train, range(8)))
    assert together == list(map(train, range(8)))


def test_a_run_does_not_hold_the_lock():
    meeting, run = threading.Barrier(2, timeout=60), plan._Run.run

    def meet_and_run(self):
        if not self.is_done:
            meeting.wait()
        run(self)

    with mock.patch.object(plan._Run, "run", meet_and_run), ThreadPoolExecutor(2) as callers:
        assert list(callers.map(lambda n: float(proa.to_tensor([n, n]).sum()), (1.0, 2.0))) == [2, 4]


def test_threads_read_a_value_that_another_is_computing():
    net, x = network(2), proa.ones([400, 96])
    expected = net(x).numpy()
    with ThreadPoolExecutor(3) as readers, proa.no_grad():
        for _ in range(60):
            y = net(x)
            others = [readers.submit(y.numpy) for _ in range(3)]
            assert all((found == expected).all() for found in [y.numpy(), *(other.result() for other in others)])


_STRESS = """
import os, signal, threading, time
import numpy as np
import proa

proa.seed(0)
frozen, net = [proa.nn.Sequential(proa.nn.Linear(96, 256), proa.nn.Tanh(), proa.nn.Linear(256, 96)) for _ in range(2)]
xs = [proa.randn([rows, 96]) for rows in (64, 100, 130)]
start = {name: tensor.numpy() for name, tensor in net.state_dict().items()}

def predict(x):
    with proa.no_grad():
        return frozen(x).numpy().tobytes()

def step():
    (net(xs[2]) - xs[2]).square().mean().backward()
    optimizer.step()
    optimizer.clear_grad()

optimizer, states = proa.optimizer.SGD(0.1, net.parameters()), []
for _ in range(200):
    states.append(net[0].weight.numpy().tobytes())
    step()
net.set_state_dict(start)
answers, wrong, is_over = list(map(predict, xs)), [], threading.Event()

def caller(index):
    while not is_over.wait(0.002 * index):
        if predict(xs[index]) != answers[index]:
            wrong.append(index)

def interrupt(*_):
    if is_armed:
        raise KeyboardInterrupt

signal.signal(signal.SIGALRM, interrupt)
callers = [threading.Thread(target=caller, args=(index,), daemon=True) for index in range(3)]
done = interrupted = 0
for turn, delay in enumerate(np.random.default_rng(0).uniform(1e-5, 1.5e-3, 180)):
    if turn == 90:
        for thread in callers:
            thread.start()
    try:
        is_armed = True
        signal.setitimer(signal.ITIMER_REAL, delay)
        step()
        is_armed = False
    except KeyboardInterrupt:
        is_armed, interrupted = False, interrupted + 1
        optimizer.clear_grad()
    if turn % 15 == 7:
        if (child := os.fork()) == 0:
            os._exit(predict(xs[0]) != answers[0] or net[0].weight.numpy().tobytes() not in states[done : done + 2])
        assert os.waitpid(child, 0)[1] == 0
    done += states[done : done + 2].index(net[0].weight.numpy().tobytes())
is_over.set()
for thread in callers:
    thread.join()
step()  # It is still running at the exit.
print(wrong, interrupted > 0, done > 0)
"""


@pytest.mark.skipif(not hasattr(os, "fork"), reason="it forks")
def test_callers_fork_and_ctrl_c_together():
    process = support.start_python(_STRESS, PROA_THREADS=host.thread_count(), PYTHONWARNINGS="ignore")
    assert support.output_of(process) == "[] True True\n"
