"""Times one rank against two, each on one thread, and estimates the efficiency on many machines, in Markdown.

    proa run benchmarks/scaling.py [WORKLOAD] [--steps N] [--rounds N] [--hosts A,B]

Each rank has the workload's whole batch. A row shows medians over the rounds. Run it on two idle cores.
With `--hosts` it times one rank on each of those, with and without overlapping the exchange.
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

from proa._lib.communication import reducer, wire

WARM_UP = 3
GIGABITS = (1, 10, 100)
ROUND_TRIP = 100e-6  # seconds, assumed for each of a bucket's three rounds of messages


def measure(name, steps):
    """On each rank. The first prints the seconds of a step, and the bytes and buckets that it sends."""
    paddle.seed(0)
    make_model, make_optimizer = steps_paddle.SETUPS[name]
    model = paddle.DataParallel(make_model())
    optimizer = make_optimizer(model.parameters())
    data = [(paddle.to_tensor(x), paddle.to_tensor(y)) for x, y in workloads.batches(name)]

    def sent():
        return wire.current.sent_bytes if wire.current else 0

    for step in range(WARM_UP + steps):
        if step == WARM_UP:
            dist.barrier()
            start, before = time.perf_counter(), sent()
        x, y = data[step % len(data)]
        paddle.nn.functional.cross_entropy(model(x), y).backward()
        optimizer.step()
        optimizer.clear_grad()
    if dist.get_rank() == 0:
        seconds, trained = time.perf_counter() - start, [param for param in model.parameters() if param.trainable]
        buckets = reducer._buckets(trained, reducer.BUCKET_BYTES, reducer.LAST_BUCKET_BYTES)
        print(json.dumps([seconds / steps, (sent() - before) / steps, len(buckets)]))


def job(ranks, options, **variables):
    where = ["--hosts", options.hosts] if options.hosts else ["-n", str(ranks)]
    command = [sys.executable, "-m", "proa", "launch", *where, __file__, options.workload, "--as-rank"]
    environment = os.environ | {"PROA_THREADS": "1", "OMP_NUM_THREADS": "1"} | variables
    printed = subprocess.check_output([*command, "--steps", str(options.steps)], env=environment, text=True)
    return json.loads(printed.splitlines()[-1])


def efficiency(alone, paired, gradient_bytes, buckets, machines, gigabits):
    """A rank sends 2 (n - 1) / n times its gradients, which at n = 2 is once. Overlap is not counted on."""
    share = 2 * (machines - 1) / machines
    copying = max(paired - alone, 0) * share
    network = share * gradient_bytes * 8 / (gigabits * 1e9) + 3 * ROUND_TRIP * buckets
    return alone / (alone + copying + network)


def compare_overlap(options):
    rounds = [[job(2, options, PROA_OVERLAP=on)[0] for on in "01"] for _ in range(options.rounds)]
    cells = [f"{1e3 * statistics.median(times):.0f}" for times in zip(*rounds)]
    print(f"| Step without overlap, ms | With |\n|---:|---:|\n| {' | '.join(cells)} |")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workload", nargs="?", default="resnet50", choices=workloads.WORKLOADS)
    parser.add_argument("--steps", type=int, default=8)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--hosts", metavar="A,B")
    parser.add_argument("--as-rank", action="store_true", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.as_rank:
        return measure(options.workload, options.steps)
    if options.hosts:
        return compare_overlap(options)
    rounds = [(job(1, options), job(2, options)) for _ in range(options.rounds)]
    (alone, *_), (paired, traffic, buckets) = (map(statistics.median, zip(*runs)) for runs in zip(*rounds))
    batch = workloads.WORKLOADS[options.workload][0][0]
    print(
        "| Ranks | Step, ms | Samples/s | Against one | Sent by each rank in a step, MB |\n|---:|---:|---:|---:|---:|"
    )
    for ranks, step, sent in (1, alone, 0), (2, paired, traffic):
        gain = ranks * alone / step
        print(f"| {ranks} | {1e3 * step:.1f} | {ranks * batch / step:.1f} | {gain:.2f} | {sent / 1e6:.1f} |")
    print(f"\n| Estimated efficiency | {' | '.join(f'{speed} Gbit/s' for speed in GIGABITS)} |\n|---|---:|---:|---:|")
    for machines in 8, 64:
        cells = [f"{efficiency(alone, paired, traffic, buckets, machines, speed):.0%}" for speed in GIGABITS]
        print(f"| {machines} machines | {' | '.join(cells)} |")


if __name__ == "__main__":
    main()
