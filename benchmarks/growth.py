"""How time and memory grow with the work: `proa run benchmarks/growth.py`.

Each figure comes from a fresh process. Linux only, as it reads /proc.
"""

import multiprocessing
import statistics
import time
from pathlib import Path

import numpy as np
import paddle
import paddle.nn.functional as F
import steps_paddle
from paddle import nn


def megabytes(field):
    (line,) = (line for line in Path("/proc/self/status").read_text().splitlines() if line.startswith(field))
    return int(line.split()[1]) / 1024


def trainer(model):
    optimizer = paddle.optimizer.Adam(1e-4, parameters=model.parameters())

    def step(x):
        logits = model(paddle.to_tensor(x))
        loss = F.cross_entropy(logits, paddle.to_tensor(np.zeros(logits.shape[0], np.int64)))
        loss.backward()
        optimizer.step()
        optimizer.clear_grad()
        return float(loss)

    return step


def convolutions(batch=8, depth=4):
    blocks = [nn.Sequential(steps_paddle.conv_bn(32 if i else 3, 32, 3), nn.ReLU()) for i in range(depth)]
    model = nn.Sequential(*blocks, nn.AdaptiveAvgPool2D(1), nn.Flatten(), nn.Linear(32, 10))
    return model, np.random.randn(batch, 3, 64, 64).astype(np.float32), batch * (depth - 1 + 3 / 32)


def lstm(length):
    return steps_paddle.LstmLm(), np.random.randint(10_000, size=(20, length)), length


def gru_loop(length):
    return steps_paddle.GruLoop(), np.random.randn(32, length, 64).astype(np.float32), length


def attention(length):
    return steps_paddle.Classifier(256, 2), np.random.randint(2_000, size=(4, length)), length * (6 * 256 + length)


SIZES = {
    "CNN, batch 8 to 80": (convolutions, "batch", 8),
    "CNN, depth 4 to 40": (convolutions, "depth", 4),
    "LSTM, length 20 to 200": (lstm, "length", 20),
    "GRU loop, length 40 to 400": (gru_loop, "length", 40),
    "Transformer, length 128 to 1280": (attention, "length", 128),
}


def at_size(name, factor):
    """Multiply-adds in any unit, seconds a step, and megabytes beyond those of the idle process."""
    make, argument, size = SIZES[name]
    paddle.randn([4]).numpy()
    idle = megabytes("VmRSS")
    model, x, work = make(**{argument: size * factor})
    step, times = trainer(model), []
    for _ in range(8):
        start = time.perf_counter()
        step(x)
        times.append(time.perf_counter() - start)
    return work, statistics.median(times[3:]), megabytes("VmHWM") - idle


def apart(function, *arguments):
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        return pool.apply(function, arguments)


if __name__ == "__main__":
    print("| Ten times the size | Arithmetic | Time | Memory |\n|---|---|---|---|")
    for name in SIZES:
        ratios = [large / small for small, large in zip(apart(at_size, name, 1), apart(at_size, name, 10))]
        print(f"| {name} | {' | '.join(f'{ratio:.1f}' for ratio in ratios)} |", flush=True)
