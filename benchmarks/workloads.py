"""The training steps that every framework is timed on, and how they are timed.

A step is forward, backward and the optimizer's update, in float32, on data already in memory.
"""

import json
import os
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
    "mobilenet_v2": ((8, 3, 224, 224), None, (8,), 10),
    "unet": ((4, 3, 128, 128), None, (4 * 128 * 128,), 4),
    "gru_loop": ((32, 40, 64), None, (32,), 10),
    "changing_length": ((16, None), 2_000, (16,), 10),
    "changing_length_small": ((16, None), 2_000, (16,), 10),
}
RESNET50_STAGES = [(64, 3, 1), (128, 4, 2), (256, 6, 2), (512, 3, 2)]  # width, blocks, stride
# expansion, width, blocks, stride
MOBILENET_STAGES = [
    (1, 16, 1, 1),
    (6, 24, 2, 2),
    (6, 32, 3, 2),
    (6, 64, 4, 2),
    (6, 96, 3, 1),
    (6, 160, 3, 2),
    (6, 320, 1, 1),
]
UNET_WIDTHS = [32, 64, 128, 256]
BATCHES = 4
# For the None in a shape: every length from 32 to 223 once, in an order whose every stretch has about the same median.
LENGTHS = [32 + step * 73 % 192 for step in range(192)]
FIXED_STEPS = {"changing_length": 23, "changing_length_small": 43}  # Their steps differ, so all must take the same.


def batches(name):
    shape, vocabulary, label_shape, classes = WORKLOADS[name]
    if batch := int(os.environ.get("BENCHMARK_BATCH", 0)):
        shape, label_shape = (batch, *shape[1:]), (label_shape[0] // shape[0] * batch,)
    rng = np.random.default_rng(0)
    sizes = [[length if n is None else n for n in shape] for length in LENGTHS] if None in shape else [shape] * BATCHES
    for shape in sizes:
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
        losses.append(float(step(*data[len(times) % len(data)])))
        times.append(time.perf_counter() - start)

    for _ in range(3):
        run()
    deadline = time.perf_counter() + seconds
    while len(times) < FIXED_STEPS.get(name, 7) or (name not in FIXED_STEPS and time.perf_counter() < deadline):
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
