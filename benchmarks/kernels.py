"""Times single kernels, packing and padding included, as a share of the FMA peak measured beside them.

    python benchmarks/kernels.py [TEXT]     # only the rows whose name contains TEXT

Rates count the arithmetic of the direct algorithm, so a Winograd convolution can pass 100%.
"""

import statistics
import sys
import time

import proa
from proa._engine.backends.cpu.peak import measure_gflops
from proa._engine.core.primitives.convolution import conv, conv_input_grad, conv_weight_grad
from proa._engine.core.primitives.elementwise import copy
from proa._engine.ir.geometry import Geometry
from proa._engine.ir.spec import channels_last, filter_order

BATCH, ROUNDS = 8, 9
MATMULS = [(1024, 1024, 1024), (2048, 2048, 2048), (2048, 256, 1024), (400, 200, 10_000)]
# ResNet-50's 1x1 and 3x3 convolutions: (in, out, image size, taps, stride, how many the network has).
CONVOLUTIONS = [
    (64, 64, 56, 1, 1, 1), (64, 64, 56, 3, 1, 3), (64, 256, 56, 1, 1, 4), (256, 64, 56, 1, 1, 2),
    (256, 128, 56, 1, 1, 1), (128, 128, 56, 3, 2, 1), (256, 512, 56, 1, 2, 1),
    (128, 512, 28, 1, 1, 4), (512, 128, 28, 1, 1, 3), (128, 128, 28, 3, 1, 3),
    (512, 256, 28, 1, 1, 1), (256, 256, 28, 3, 2, 1), (512, 1024, 28, 1, 2, 1),
    (256, 1024, 14, 1, 1, 6), (1024, 256, 14, 1, 1, 5), (256, 256, 14, 3, 1, 5),
    (1024, 512, 14, 1, 1, 1), (512, 512, 14, 3, 2, 1), (1024, 2048, 14, 1, 2, 1),
    (512, 2048, 7, 1, 1, 3), (2048, 512, 7, 1, 1, 2), (512, 512, 7, 3, 1, 2),
]  # fmt: skip


def matmul_case(m, k, n):
    x, w, y = proa.randn([m, k]), proa.randn([k, n]), proa.randn([m, n])
    runs = [lambda: x @ w, lambda: proa.matmul(y, w, transpose_y=True), lambda: proa.matmul(x, y, transpose_x=True)]
    return 2 * m * k * n, runs


def convolution_case(c_in, c_out, size, taps, stride):
    geometry = Geometry((stride,) * 2, ((taps // 2,) * 2,) * 2, (1, 1))
    x = copy(proa.randn([BATCH, c_in, size, size]), order=channels_last(4))
    w = copy(proa.randn([c_out, c_in, taps, taps]), order=filter_order(4))
    y = conv(x, w, geometry=geometry)
    return 2 * y.size * c_in * taps * taps, [
        lambda: conv(x, w, geometry=geometry),
        lambda: conv_input_grad(y, w, geometry=geometry, size=(size, size)),
        lambda: conv_weight_grad(x, y, geometry=geometry, size=(taps, taps)),
    ]


def seconds(run):
    start = time.perf_counter()
    result = run()
    proa.device.synchronize()
    del result
    return time.perf_counter() - start


def measure(flops, runs):
    """The peak in GFLOP/s and each run's share of it. The clock drifts, so they take turns, each at its best."""
    proa.device.synchronize()
    for run in runs * 2:
        seconds(run)
    rounds = [
        (measure_gflops(0.02), [flops / min(map(seconds, [run] * 4)) / 1e9 for run in runs]) for _ in range(ROUNDS)
    ]
    shares = [statistics.median(rates[index] / peak for peak, rates in rounds) for index in range(len(runs))]
    return statistics.median(peak for peak, _ in rounds), shares


def main():
    wanted = sys.argv[1] if len(sys.argv) > 1 else ""
    cases = [("matmul {} x {} x {}".format(*sizes), matmul_case, sizes, 0) for sizes in MATMULS]
    name = "{3}x{3}, {0} to {1}, {2} pixels, stride {4}"
    cases += [(name.format(*sizes), convolution_case, sizes, count) for *sizes, count in CONVOLUTIONS]
    print("| Share of peak | Peak, GFLOP/s | Forward | Input gradient | Weight gradient |\n|---|---|---|---|---|")
    work, spent = 0, [0, 0, 0]
    for name, make, sizes, count in cases:
        if wanted in name:
            flops, runs = make(*sizes)
            peak, shares = measure(flops, runs)
            print(f"| {name} | {peak:.0f} | {' | '.join(f'{share:.0%}' for share in shares)} |", flush=True)
            work += count * flops
            spent = [total + count * flops / share for total, share in zip(spent, shares)]
    if work:
        print(f"| The convolutions, weighted as in ResNet-50 | | {' | '.join(f'{work / t:.0%}' for t in spent)} |")


if __name__ == "__main__":
    main()
