"""How many threads there are, and that the pool outlasts sleep, other callers and fork."""

import os
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import support

from proa._engine.backends.cpu import host
from proa._engine.core.primitives.matmul import matmul
from proa._engine.core.tensor import read
from proa._engine.ir import cgroup
from proa._engine.ir.settings import SettingError

_PRODUCT = """
import os, signal
import numpy as np
from proa._engine.core.primitives.matmul import matmul
from proa._engine.core.tensor import from_array, read

def product():
    x = from_array(np.ones((300, 300), np.float32))
    return matmul(x, x)

def new_threads():
    before = len(os.listdir("/proc/self/task"))
    assert (read(product()) == 300).all()
    return len(os.listdir("/proc/self/task")) - before
"""

_FORK = """
def fork_and_compute(generations):
    pending = product()
    if (child := os.fork()) == 0:
        signal.alarm(60)
        print(new_threads(), (read(pending) == 300).all(), flush=True)
        if generations > 1:
            fork_and_compute(generations - 1)
        os._exit(0)
    assert os.waitpid(child, 0)[1] == 0

print(new_threads(), flush=True)
fork_and_compute(2)
print(new_threads())
"""

needs_linux = pytest.mark.skipif(not os.path.isdir("/proc/self/task"), reason="it counts threads in /proc")


@pytest.fixture
def count_with(monkeypatch):
    def count(**variables):
        for name in ("PROA_THREADS", "OMP_NUM_THREADS"):
            monkeypatch.delenv(name, raising=False)
        for name, value in variables.items():
            monkeypatch.setenv(name, value)
        return host.thread_count.__wrapped__()

    return count


@pytest.mark.parametrize(
    ("variables", "expected"),
    [
        ({"PROA_THREADS": "3"}, 3),
        ({"PROA_THREADS": " 5 ", "OMP_NUM_THREADS": "7"}, 5),
        ({"PROA_THREADS": "", "OMP_NUM_THREADS": "7"}, 7),
        ({"OMP_NUM_THREADS": "6,2"}, 6),
        ({"OMP_NUM_THREADS": "100000"}, host.MAX_THREADS),
    ],
    ids=str,
)
def test_count_from_the_environment(count_with, variables, expected):
    assert count_with(**variables) == expected


@pytest.mark.parametrize("text", ["0", "-1", "two", "1.5", "100000"])
def test_bad_count_is_refused(count_with, text):
    with pytest.raises(SettingError, match=f"PROA_THREADS='{text}'"):
        count_with(PROA_THREADS=text)


@pytest.mark.parametrize("text", ["0", "-1", "two", ""])
def test_count_that_openmp_would_ignore_is_ignored(count_with, text):
    assert count_with(OMP_NUM_THREADS=text) == count_with()


@pytest.mark.parametrize(("quota", "expected"), [("max 100000", 8), ("250000 100000", 3), ("2000000 100000", 8)])
def test_count_from_affinity_and_quota(count_with, monkeypatch, tmp_path, quota, expected):
    (tmp_path / "cpu.max").write_text(quota + "\n")
    monkeypatch.setattr(cgroup, "_folders", lambda controller: [tmp_path])
    monkeypatch.setattr(os, "sched_getaffinity", lambda process: set(range(8)), raising=False)
    assert count_with() == expected


@needs_linux
def test_one_usable_core_starts_no_worker():
    code = _PRODUCT + "os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])\nprint(new_threads())"
    assert support.output_of(support.start_python(code, PROA_THREADS=None, OMP_NUM_THREADS=None)) == "0\n"


@needs_linux
def test_each_forked_process_starts_its_own_pool():
    process = support.start_python(_PRODUCT + _FORK, PROA_THREADS=3, OPENBLAS_NUM_THREADS=1)
    assert support.output_of(process).splitlines() == ["2", "2 True", "2 True", "0"]


def is_product_right(number):
    x = support.tensor(np.full((200, 200), number, np.float32))
    return (read(matmul(x, x)) == 200 * number**2).all()


def test_results_are_right_as_workers_fall_asleep():
    with support.backend("cpu"), support.threads(3):
        for number in range(40):
            assert is_product_right(number)
            time.sleep(number / 10_000)


def test_python_threads_share_the_pool():
    with support.backend("cpu"), support.threads(2), ThreadPoolExecutor(4) as callers:
        assert all(callers.map(is_product_right, range(100)))
