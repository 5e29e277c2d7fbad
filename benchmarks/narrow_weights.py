"""The time of one generated token with 16-bit weights, against float32, in turn.

proa run benchmarks/narrow_weights.py
"""

import statistics
import time

import loops
import paddle


def generator(dtype):
    paddle.set_default_dtype(dtype)
    step = loops.generate()
    paddle.set_default_dtype("float32")
    return step


def timed(step, count=10):
    start = time.perf_counter()
    for _ in range(count):
        step()
    return (time.perf_counter() - start) / count


if __name__ == "__main__":
    steps = {dtype: generator(dtype) for dtype in ("float32", "bfloat16", "float16")}
    rounds = [{dtype: timed(step) for dtype, step in steps.items()} for _ in range(20)][5:]
    print("| Weights | ms a token | Against float32 |\n|---|---|---|")
    for dtype in steps:
        ratio = statistics.median(one[dtype] / one["float32"] for one in rounds)
        print(f"| {dtype} | {statistics.median(one[dtype] for one in rounds) * 1e3:.2f} | {ratio:.2f} |")
