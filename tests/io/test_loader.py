import errno
import itertools
import multiprocessing
import os
import pickle
import random
import signal
import subprocess
import sys
import threading
import time
import traceback
from pathlib import Path

import numpy as np
import pytest

import proa
from proa import io, nn
from proa._engine.core.recorder import state

needs_memfd = pytest.mark.skipif(not hasattr(os, "memfd_create"), reason="this Python has no unnamed shared memory")
with_and_without_workers = pytest.mark.parametrize("workers", [0, 2])


class Made(io.Dataset):
    def __init__(self, make, size=8):
        self.make, self.size = make, size

    def __getitem__(self, index):
        return self.make(index)

    def __len__(self):
        return self.size


class Shards(io.IterableDataset):
    """Worker 0 has more than worker 1."""

    def __iter__(self):
        info = io.get_worker_info()
        for number in range(10) if info is None else [range(7), range(7, 10)][info.id]:
            yield number, random.getrandbits(30)


def seed_all(seed):
    np.random.seed(seed)
    random.seed(seed)
    proa.seed(seed)


def noisy(index):
    return index, np.random.randint(2**31), random.getrandbits(31), proa.randint(2**31, shape=[])


def rows(batches):
    return [row for batch in batches for row in zip(*(field.tolist() for field in batch))]


def shared_memory():
    descriptors = Path("/proc/self/fd").iterdir() if sys.platform == "linux" else []
    return [path for path in descriptors if "proa-batch" in os.path.realpath(path)]


@pytest.fixture(autouse=True)
def _nothing_is_left():
    yield
    assert not multiprocessing.active_children()
    assert not shared_memory()


@pytest.mark.parametrize(
    "options", [{}, {"num_workers": 3}, {"num_workers": 2, "use_shared_memory": False, "prefetch_factor": 1}], ids=str
)
def test_batches_arrive_whole_and_in_order(options):
    def make(index):
        time.sleep(0.02 * (index == 0))
        image = np.arange(6000, dtype=">f4").reshape(2, -1).T + index
        return {"x": (image, proa.full([3000], index, "bfloat16") * 2), "name": f"n{index}", "text": np.array(["a"])}

    batches = list(io.DataLoader(Made(make, 23), batch_size=2, **options))
    assert [name for batch in batches for name in batch["name"]] == [f"n{index}" for index in range(23)]
    images, doubles = (proa.concat([batch["x"][field] for batch in batches]) for field in range(2))
    np.testing.assert_array_equal(images.numpy(), [make(index)["x"][0] for index in range(23)])
    assert (doubles.dtype, doubles[:, -1].tolist()) == (proa.bfloat16, list(range(0, 46, 2)))
    assert batches[0]["text"].tolist() == [["a"], ["a"]]


@with_and_without_workers
def test_ways_of_batching(workers):
    def load(**options):
        loader = io.DataLoader(np.arange(5)[:, None], num_workers=workers, **options)
        batches = list(loader())
        assert len(loader) == len(batches)
        return batches

    assert [batch.tolist() for batch in load(batch_size=2, drop_last=True)] == [[[0], [1]], [[2], [3]]]
    assert [batch.tolist() for batch in load(batch_sampler=[[4, 0], [2]])] == [[[4], [0]], [[2]]]
    assert [batch.tolist() for batch in load(batch_size=None)] == [[0], [1], [2], [3], [4]]
    ((total, *rest),) = load(batch_size=5, collate_fn=lambda samples: (sum(samples), None, 3))
    assert (type(total), total.tolist(), rest) == (proa.Tensor, [10], [None, 3])
    ((feed,),) = load(batch_size=5, feed_list=[proa.static.InputSpec([None, 1], name="x")], return_list=False)
    assert feed["x"].shape == [5, 1]
    assert list(io.DataLoader([], shuffle=True, num_workers=workers)) == []


def test_an_endless_sampler_is_read_lazily():
    loader = io.DataLoader(range(3), batch_sampler=itertools.cycle([[0, 1], [2]]), num_workers=2)
    assert [batch.tolist() for batch in itertools.islice(loader, 3)] == [[0, 1], [2], [0, 1]]


@pytest.mark.parametrize(
    ("workers", "drop_last", "expected"),
    [(0, True, [[0, 1, 2, 3], [4, 5, 6, 7]]), (2, False, [[0, 1, 2, 3], [7, 8, 9], [4, 5, 6]])],
)
def test_streams(workers, drop_last, expected):
    loader = io.DataLoader(Shards(), batch_size=4, drop_last=drop_last, num_workers=workers, persistent_workers=True)
    assert [[batch[0].tolist() for batch in loader] for _ in range(2)] == [expected, expected]


@pytest.mark.parametrize("persistent", [False, True])
def test_random_streams_differ_by_worker_and_epoch_and_repeat_under_a_seed(persistent):
    def run(workers, delay):
        def make(index):
            time.sleep(delay * (index % 2))
            return noisy(index)

        seed_all(1)
        loader = io.DataLoader(Made(make), num_workers=workers, persistent_workers=persistent)
        return np.array(rows(loader) + rows(loader))[:, 1:]

    values = run(2, 0)
    assert len(np.unique(values)) == 3 * 16
    np.testing.assert_array_equal(run(2, 0.01), values)
    np.testing.assert_array_equal(run(3, 0), values)


def test_the_shuffle_is_the_same_with_and_without_workers():
    def run(workers):
        np.random.seed(0)
        loader = io.DataLoader(range(11), batch_size=11, shuffle=True, num_workers=workers)
        return [batch.tolist() for _ in range(2) for batch in loader]

    assert run(0) == run(2)
    assert run(0)[0] != run(0)[1]


def test_a_generator_seeded_by_worker_init_fn_is_left_alone():
    loader = io.DataLoader(Made(noisy), num_workers=2, worker_init_fn=lambda worker: np.random.seed(40 + worker))
    assert [row[1] for row in rows(loader)[1::2]] == np.random.RandomState(41).randint(2**31, size=4).tolist()


@pytest.mark.skipif(sys.platform != "linux", reason="counts threads in /proc")
def test_workers_know_who_they_are_and_compute_on_one_thread():
    def make(index):
        info, threads = io.get_worker_info(), len(os.listdir("/proc/self/task"))
        (proa.ones([256, 256]) @ proa.ones([256, 256])).numpy()
        return info.id, info.num_workers, len(info.dataset), len(os.listdir("/proc/self/task")) - threads

    (proa.ones([256, 256]) @ proa.ones([256, 256])).numpy()
    assert rows(io.DataLoader(Made(make, 2), num_workers=2)) == [(0, 2, 2, 0), (1, 2, 2, 0)]
    assert io.get_worker_info() is None


def test_workers_run_ahead_by_prefetch_factor():
    made = multiprocessing.get_context("spawn").Semaphore(0)
    batches = iter(io.DataLoader(Made(lambda index: made.release() or index, 50), num_workers=2, prefetch_factor=3))
    assert all(made.acquire(timeout=30) for _ in range(6))
    del batches
    assert not made.acquire(block=False)


def test_persistent_workers_serve_every_epoch_even_after_a_break():
    dataset = Made(lambda index: (np.full(2000, index), os.getpid()), 12)
    loader = io.DataLoader(dataset, num_workers=2, persistent_workers=True)
    pids = {row[1] for row in rows(itertools.islice(loader, 3))}
    again = rows(loader)
    assert [row[0] for row in again] == [[index] * 2000 for index in range(12)]
    assert {row[1] for row in again} == pids
    assert all(a[0].tolist() == b[0].tolist() for a, b in zip(loader, loader))


@with_and_without_workers
@pytest.mark.parametrize("kind", ["tensors", "subset", "ops"])
def test_loading_neither_cuts_nor_joins_the_pending_step(workers, kind):
    data = proa.arange(8.0).reshape([4, 2])
    tensors = io.TensorDataset([data])
    dataset = {"tensors": tensors, "subset": io.Subset(tensors, range(4)), "ops": Made(lambda i: [data[i] * 1], 4)}
    loss = nn.Linear(2, 2)(data).sum()
    before = state.recorder.step
    batches = list(io.DataLoader(dataset[kind], batch_size=2, num_workers=workers))
    assert state.recorder.step is before
    assert loss._value.data is state.recorder
    assert rows(batches) == [([0, 1],), ([2, 3],), ([4, 5],), ([6, 7],)]


@with_and_without_workers
def test_auto_cast_does_not_reach_the_dataset(workers):
    with proa.amp.auto_cast(dtype="bfloat16"):
        (batch,) = io.DataLoader(Made(lambda index: proa.eye(2) @ proa.eye(2), 1), num_workers=workers)
    assert batch.dtype is proa.float32


@with_and_without_workers
def test_a_loader_feeds_a_static_program(workers):
    proa.enable_static()
    try:
        with proa.static.program_guard(program := proa.static.Program()):
            x = proa.static.data("x", [None, 2])
            total = x.sum()
            (dataset,) = io.random_split(Made(lambda index: proa.full([2], index) * 2, 4), [4])
            loader = io.DataLoader(dataset, [x], return_list=False, batch_size=4, num_workers=workers)
            assert [proa.static.Executor().run(program, feed, [total]) for feed in loader()] == [[24]]
    finally:
        proa.disable_static()


def test_another_thread_can_run_the_workers():
    seen = []
    thread = threading.Thread(target=lambda: seen.extend(map(int, io.DataLoader(range(4), num_workers=2))))
    thread.start()
    thread.join()
    assert seen == [0, 1, 2, 3]


def test_a_worker_can_read_a_tensor_that_is_still_pending():
    data = proa.arange(4) * 3
    assert rows(io.DataLoader(Made(lambda index: [data[index]], 4), num_workers=2)) == [(0,), (3,), (6,), (9,)]


def test_a_subclass_of_tensor_dataset_keeps_its_own_getitem():
    class Doubled(io.TensorDataset):
        def __getitem__(self, index):
            return [2 * self.tensors[0][index]]

    assert rows(io.DataLoader(Doubled([np.arange(2)]), batch_size=2)) == [(0,), (2,)]


def awkward_error():
    class Local(KeyError):
        def __init__(self, path, line):
            super().__init__(f"{path}:{line}")
            self.line, self.lock = line, threading.Lock()

    return Local("a.txt", 3)


@with_and_without_workers
@pytest.mark.parametrize(
    "error", [ValueError("x"), IndexError(), FileNotFoundError(2, "gone", "a.png"), SystemExit(3), awkward_error()],
    ids=lambda error: type(error).__name__,
)  # fmt: skip
def test_an_exception_reaches_the_loop_with_its_type_and_traceback(workers, error):
    def fails_at_three(index):
        if index == 3:
            raise error
        return index

    seen, batches = [], iter(io.DataLoader(Made(fails_at_three), num_workers=workers, persistent_workers=True))
    with pytest.raises(type(error)) as caught:
        seen.extend(map(int, batches))
    assert (seen, type(caught.value), str(caught.value)) == ([0, 1, 2], type(error), str(error))
    assert getattr(caught.value, "line", None) == getattr(error, "line", None)
    assert "in fails_at_three" in "".join(traceback.format_exception(caught.value))
    assert not multiprocessing.active_children()
    with pytest.raises(RuntimeError, match="ended in an error"):
        next(batches)


KILLED = "code 9" if sys.platform == "win32" else "SIGKILL"


@pytest.mark.parametrize(
    ("make", "options", "error", "message"),
    [
        (lambda index: next(iter(())), {"num_workers": 0}, RuntimeError, "StopIteration"),
        (lambda index: next(iter(())), {}, RuntimeError, "StopIteration"),
        (int, {"worker_init_fn": lambda worker: 1 / 0}, ZeroDivisionError, "division"),
        (int, {"collate_fn": lambda samples: threading.Lock()}, TypeError, "pickle"),
        (lambda index: os._exit(5), {}, RuntimeError, "exited with code 5"),
        (lambda index: time.sleep(600), {"timeout": 0.1}, TimeoutError, "worker 0 .* timeout=0.1"),
        (lambda i: os.kill(os.getpid(), 9) if i else time.sleep(600), {}, RuntimeError, f"worker 1 .* {KILLED}"),
    ],
    ids=["stop", "stop-in-worker", "init", "unpicklable", "exit", "timeout", "killed-while-another-hangs"],
)
def test_failures_are_errors(make, options, error, message):
    with pytest.raises(error, match=message):
        list(io.DataLoader(Made(make), **{"num_workers": 2} | options))


def test_break_ends_the_workers():
    loader = io.DataLoader(range(100), num_workers=2)
    for _ in loader:
        assert (len(multiprocessing.active_children()), len(shared_memory())) == (2, 4 * hasattr(os, "memfd_create"))
        break
    assert not multiprocessing.active_children()
    assert not shared_memory()


@needs_memfd
@pytest.mark.parametrize("call", ["pwrite", "memfd_create"])
def test_batches_take_the_pipe_when_shared_memory_is_full(monkeypatch, call):
    def full(*args):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(os, call, full)
    data = np.random.rand(6, 100_000)
    np.testing.assert_array_equal(proa.concat(list(io.DataLoader(data, batch_size=2, num_workers=2))).numpy(), data)


HANGING = """
import os, time
from proa import io

class Slow:
    def __len__(self): return 4
    def __getitem__(self, index):
        os.write(1, b"%d\\n" % os.getpid())
        time.sleep(600)

list(io.DataLoader(Slow(), num_workers=2))
"""


@pytest.mark.parametrize("ctrl_c", [True, False], ids=["ctrl-c", "parent-killed"])
def test_no_worker_outlives_the_program(ctrl_c):
    if ctrl_c and sys.platform == "win32":
        pytest.skip("Windows cannot send Ctrl-C to one group of processes")
    program = "import signal; signal.signal(signal.SIGINT, signal.default_int_handler)" + HANGING
    with subprocess.Popen(
        [sys.executable, "-c", program], stdout=subprocess.PIPE, stderr=subprocess.PIPE, start_new_session=True
    ) as process:
        assert len({int(process.stdout.readline()) for _ in range(2)}) == 2
        if ctrl_c:
            os.killpg(process.pid, signal.SIGINT)
        else:
            process.kill()
        _, errors = process.communicate(timeout=30)  # The pipes close only when the workers have ended too.
    assert errors.count(b"Traceback") == errors.count(b"KeyboardInterrupt") == ctrl_c


RESUMABLE = {
    "shuffled": lambda: {"dataset": Made(noisy, 9), "batch_size": 2, "shuffle": True},
    "in-order": lambda: {"dataset": Made(noisy, 9), "batch_size": 2, "persistent_workers": True},
    "own-seeds": lambda: {"dataset": Made(noisy, 9), "batch_size": 2, "worker_init_fn": random.seed},
    "stream": lambda: {"dataset": Shards(), "batch_size": 3},
    "distributed": lambda: {
        "dataset": Made(noisy, 18),
        "batch_sampler": io.DistributedBatchSampler(range(18), 2, 2, 1, shuffle=True),
    },
}


@with_and_without_workers
@pytest.mark.parametrize("kind", RESUMABLE)
def test_a_resumed_run_gives_the_same_batches(workers, kind):
    def train(loader, first_epoch):
        seen, saves = [], []
        for epoch in range(first_epoch, 3):
            for batch in loader:
                seen.append((rows([batch]), np.random.rand(), proa.get_rng_state()))
                saves.append(pickle.dumps((epoch, len(seen), loader.state_dict(), proa.get_rng_state())))
            saves.append(pickle.dumps((epoch + 1, len(seen), loader.state_dict(), proa.get_rng_state())))
        return seen, saves

    seed_all(0)
    unbroken, saves = train(io.DataLoader(**RESUMABLE[kind](), num_workers=workers), 0)
    for save in saves[3:8]:
        epoch, done, position, generator = pickle.loads(save)
        seed_all(99)
        loader = io.DataLoader(**RESUMABLE[kind](), num_workers=workers)
        loader.set_state_dict(position)
        proa.set_rng_state(generator)
        assert train(loader, epoch)[0] == unbroken[done:]


def test_a_state_that_does_not_fit_is_refused():
    loader = io.DataLoader(range(6), batch_sampler=[[0, 1], [2, 3]])
    next(iter(loader))
    with pytest.raises(ValueError, match=r"'samples': 6.*'samples': 7"):
        io.DataLoader(range(7), batch_sampler=[[0, 1]]).set_state_dict(loader.state_dict())
    other = io.DataLoader(range(6), batch_sampler=[[2, 3], [0, 1]], num_workers=0)
    other.set_state_dict(loader.state_dict())
    with pytest.raises(RuntimeError, match="cannot resume after batch 1"):
        iter(other)
