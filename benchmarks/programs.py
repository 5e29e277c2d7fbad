"""A static program's step against the eager one: `proa run benchmarks/programs.py [WORKLOAD ...]`.

The two take turns, and each figure is a median. Both read the loss at every step. They are fed tensors that exist
already, and then NumPy arrays, which both must copy.
"""

import statistics
import sys
import time

import paddle
import paddle.nn.functional as F
import steps_paddle
import workloads


def static_step(name, x):
    paddle.seed(0)
    make_model, make_optimizer = steps_paddle.SETUPS[name]
    main, startup, executor = paddle.static.Program(), paddle.static.Program(), paddle.static.Executor()
    with paddle.pir_utils.IrGuard(), paddle.static.program_guard(main, startup):
        logits = make_model()(paddle.static.data("x", [None, *x.shape[1:]], x.dtype))
        loss = F.cross_entropy(logits, paddle.static.data("y", [None], "int64"))
        make_optimizer(None).minimize(loss)
    executor.run(startup)
    return lambda x, y: executor.run(main, {"x": x, "y": y}, [loss])[0]


def medians(steps, data, seconds=5.0):
    times, deadline = [[] for _ in steps], time.perf_counter() + seconds
    while time.perf_counter() < deadline:
        for step, own, switch in zip(steps, times, (paddle.disable_static, paddle.enable_static)):
            switch()
            for batch in data * 10:
                start = time.perf_counter()
                float(step(*batch))
                own.append(time.perf_counter() - start)
    paddle.disable_static()
    return [statistics.median(own) * 1e6 for own in times]


def compare(name):
    eager, tensors = steps_paddle.make_step(name, "eager")
    arrays = list(workloads.batches(name))
    static = static_step(name, arrays[0][0])
    for fed, step, data in (
        ("tensors", eager, tensors),
        ("arrays", lambda *batch: eager(*map(paddle.to_tensor, batch)), arrays),
    ):
        a, b = medians((step, static), data)
        print(f"{name:10} {fed:8} eager {a:8.1f} us   static {b:8.1f} us   ratio {b / a:.2f}")


if __name__ == "__main__":
    for name in sys.argv[1:] or ("tiny", "mlp", "mnist_cnn"):
        compare(name)
