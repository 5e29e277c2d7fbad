"""An estimate of what more cores could give, from each launch's tasks and its time on one core.

    proa run benchmarks/many_cores.py [WORKLOAD ...]

The step is planned for the larger machine and run on one thread. A launch then takes as many rounds as its tasks need,
and a barrier if it is shared. Memory's bandwidth is taken to grow with the cores, so real machines will give less.
"""

import math
import os
import sys
import time
from unittest import mock

import steps_paddle

from proa._engine.backends.cpu import executor, host, plan, pool
from proa._engine.core import recorder
from proa._engine.core.trie import trie
from proa._engine.ir import profile

CORES = (2, 16, 64)
BARRIER = 2000  # nanoseconds, and a tenth of that more for each thread
STEPS = 4


def launches_of(name, cores):
    """The tasks and the nanoseconds of each launch of several steps, whose times are divided by their number."""
    launches = []

    def report(self, to):
        for place, _ in self.work:
            launches.append((self.words[place + executor.TASKS], self.words[place + executor.ELAPSED] / STEPS))
            self.words[place + executor.STARTED] = self.words[place + executor.ELAPSED] = 0

    alone = pool.of(1)
    with (
        mock.patch.dict(os.environ, PROA_THREADS=str(cores)),
        mock.patch.object(pool, "of", lambda threads: alone),
        mock.patch.object(profile, "active", profile.Profile()),
        mock.patch.object(plan.CpuPlan, "report", report),
    ):
        host.thread_count.cache_clear()
        trie.clear()
        step, data = steps_paddle.make_step(name, "eager")
        for _ in range(2):
            launches.clear()
            for batch in data[:STEPS]:
                float(step(*batch))
        recorder.synchronize()
    return launches


def python_of(name):
    """The nanoseconds of a step that are not its kernels'."""
    inside, run = [], plan._Run.run

    def timed(self):
        start = time.perf_counter_ns()
        run(self)
        inside.append(time.perf_counter_ns() - start)

    trie.clear()
    step, data = steps_paddle.make_step(name, "eager")
    with mock.patch.object(plan._Run, "run", timed), mock.patch.object(plan._Run, "start", timed):
        for _ in range(2):
            inside.clear()
            start = time.perf_counter_ns()
            for batch in data[:STEPS]:
                float(step(*batch))
    return (time.perf_counter_ns() - start - sum(inside)) / STEPS


def on_cores(tasks, nanoseconds, cores):
    threads = min(tasks, cores)
    if threads <= 1:
        return nanoseconds
    return nanoseconds * math.ceil(tasks / threads) / tasks + BARRIER * (1 + threads / 10) / STEPS


if __name__ == "__main__":
    print(f"| Times one core's speed | {' | '.join(f'{n} cores' for n in CORES)} | Unshared launches, on {CORES[-1]} |")
    print("|---" * (len(CORES) + 2) + "|")
    for name in sys.argv[1:] or ["mlp", "lenet", "mnist_cnn", "lstm_lm", "transformer", "resnet50"]:
        python, cells = python_of(name), []
        for cores in CORES:
            launches = launches_of(name, cores)
            total = python + sum(on_cores(*launch, cores) for launch in launches)
            cells.append(f"{(python + sum(nanoseconds for _, nanoseconds in launches)) / total:.1f}")
        serial = sum(nanoseconds for tasks, nanoseconds in launches if tasks <= 1)
        print(f"| {name} | {' | '.join(cells)} | {serial / total:.0%} |", flush=True)
