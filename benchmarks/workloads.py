"""The training steps that every framework is timed on, and how they are timed.

A step is forward, backward and the optimizer's update, in float32, on data already in memory.
"""

import json
import resource
import statistics
import sys
import time

import numpy as np

# name: (input shape, vocabulary or None for float input, label shape, classes)
WORKLOADS = {
    "tiny": ((2, 13), None, (2,), 3),
    "mlp": ((128, 784), None, (128,), 10),
    "lenet": ((32, 1, 32, 32), None, (32,), 10),
    "mnist_cnn": ((64, 1, 28, 28), None, (64,), 10),
    "resnet50": ((8, 3, 224, 224), None, (8,), 10),
    "bow": ((128, 64), 100_000, (128,), 2),
    "lstm_lm": ((20, 20), 10_000, (400,), 10_000),
    "transformer": ((16, 128), 2_000, (2048,), 2_000),
}
RESNET50_STAGES = [(64, 3, 1), (128, 4, 2), (256, 6, 2), (512, 3, 2)]  # width, blocks, stride
BATCHES = 4


def batches(name):
    shape, vocabulary, label_shape, classes = WORKLOADS[name]
    rng = np.random.default_rng(0)
    for _ in range(BATCHES):
        x = rng.integers(vocabulary, size=shape) if vocabulary else rng.standard_normal(shape, np.float32)
        yield x, rng.integers(classes, size=label_shape)


def main(make_step):
    """Time `make_step(name, mode)`, which returns a step function and its batches; print JSON."""
    name, mode = sys.argv[1:3]
    seconds = float(sys.argv[3]) if len(sys.argv) > 3 else 2.0
    step, data = make_step(name, mode)
    times, losses = [], []

    def run():
        start = time.perf_counter()
        losses.append(float(step(*data[len(times) % BATCHES])))
        times.append(time.perf_counter() - start)

    for _ in range(3):
        run()
    deadline = time.perf_counter() + seconds
    while len(times) < 7 or time.perf_counter() < deadline:
        run()
    if not np.isfinite(losses).all() or losses[BATCHES] == losses[0]:
        sys.exit(f"{name} is not training: {losses[:8]}")
    print(
        json.dumps(
            {
                "step_ms": statistics.median(times[3:]) * 1e3,
                "warmup_s": sum(times[:3]),
                "peak_mb": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024,
            }
        )
    )
