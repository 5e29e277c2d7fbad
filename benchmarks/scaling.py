"""Times one rank against two, each on one thread, and estimates the efficiency on many machines, in Markdown.

    proa run benchmarks/scaling.py [WORKLOAD] [--steps N] [--rounds N]

Each rank has the workload's whole batch. A row shows medians over the rounds. Run it on two idle cores.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import time

import paddle
import paddle.distributed as dist
import steps_paddle
import workloads

from proa.distributed import _wire

WARM_UP = 3
GIGABITS = (1, 10, 100)
ROUND_TRIP = 100e-6  # seconds, assumed for each of a bucket's three rounds of messages
BUCKET = 25 * 2**20


def measure(name, steps):
    """On each rank. The first prints the seconds of a step, and the bytes that it sends."""
    paddle.seed(0)
    make_model, make_optimizer = steps_paddle.SETUPS[name]
    model = paddle.DataParallel(make_model())
    optimizer = make_optimizer(model.parameters())
    data = [(paddle.to_tensor(x), paddle.to_tensor(y)) for x, y in workloads.batches(name)]

    def sent():
        return _wire.current.sent_bytes if _wire.current else 0

    for step in range(WARM_UP + steps):
        if step == WARM_UP:
            dist.barrier()
            start, before = time.perf_counter(), sent()
        x, y = data[step % len(data)]
        paddle.nn.functional.cross_entropy(model(x), y).backward()
        optimizer.step()
        optimizer.clear_grad()
    if dist.get_rank() == 0:
        print(json.dumps([(time.perf_counter() - start) / steps, (sent() - before) / steps]))


def job(ranks, options):
    command = [sys.executable, "-m", "proa", "launch", "-n", str(ranks), __file__, options.workload, "--as-rank"]
    environment = os.environ | {"PROA_THREADS": "1", "OMP_NUM_THREADS": "1"}
    printed = subprocess.check_output([*command, "--steps", str(options.steps)], env=environment, text=True)
    return json.loads(printed.splitlines()[-1])


def efficiency(alone, paired, gradient_bytes, machines, gigabits):
    """A rank sends 2 (n - 1) / n times its gradients, which at n = 2 is once. None of it overlaps with computing."""
    share = 2 * (machines - 1) / machines
    copying = max(paired - alone, 0) * share
    network = share * gradient_bytes * 8 / (gigabits * 1e9) + 3 * ROUND_TRIP * -(-gradient_bytes // BUCKET)
    return alone / (alone + copying + network)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workload", nargs="?", default="resnet50", choices=workloads.WORKLOADS)
    parser.add_argument("--steps", type=int, default=8)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--as-rank", action="store_true", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.as_rank:
        return measure(options.workload, options.steps)
    rounds = [(job(1, options), job(2, options)) for _ in range(options.rounds)]
    (alone, _), (paired, traffic) = ([statistics.median(column) for column in zip(*runs)] for runs in zip(*rounds))
    batch = workloads.WORKLOADS[options.workload][0][0]
    print(
        "| Ranks | Step, ms | Samples/s | Against one | Sent by each rank in a step, MB |\n|---:|---:|---:|---:|---:|"
    )
    for ranks, step, sent in (1, alone, 0), (2, paired, traffic):
        gain = ranks * alone / step
        print(f"| {ranks} | {1e3 * step:.1f} | {ranks * batch / step:.1f} | {gain:.2f} | {sent / 1e6:.1f} |")
    print(f"\n| Estimated efficiency | {' | '.join(f'{speed} Gbit/s' for speed in GIGABITS)} |\n|---|---:|---:|---:|")
    for machines in 8, 64:
        cells = [f"{efficiency(alone, paired, traffic, machines, speed):.0%}" for speed in GIGABITS]
        print(f"| {machines} machines | {' | '.join(cells)} |")


if __name__ == "__main__":
    main()
