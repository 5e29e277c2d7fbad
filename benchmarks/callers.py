"""How much more several threads predict than one, each with a clone of one predictor.

PROA_THREADS=1 proa run benchmarks/callers.py [THREADS]
"""

import statistics
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import paddle
from both import Block


class Encoder(paddle.nn.Layer):
    def __init__(self):
        super().__init__()
        self.blocks = paddle.nn.LayerList([Block(256, 4) for _ in range(4)])

    def forward(self, x):
        for block in self.blocks:
            x = block(x)[0]
        return x


MODELS = {
    "resnet18": (paddle.vision.models.resnet18, [1, 3, 224, 224]),
    "mobilenet_v2": (paddle.vision.models.mobilenet_v2, [1, 3, 224, 224]),
    "encoder": (Encoder, [1, 128, 256]),
}


def rate(predictors, x, seconds=0.5):
    """Predictions a second, of all together."""

    def serve(predictor):
        count, start = 0, time.perf_counter()
        while time.perf_counter() - start < seconds:
            predictor.get_input_handle("x").copy_from_cpu(x)
            predictor.run()
            count += 1
        return count / (time.perf_counter() - start)

    with ThreadPoolExecutor(len(predictors)) as threads:
        return sum(threads.map(serve, predictors))


def main(count):
    print(f"| Predictions a second | 1 thread | {count} threads | Ratio |\n|---|---|---|---|")
    for name, (make, shape) in MODELS.items():
        with tempfile.TemporaryDirectory() as folder:
            (model := make()).eval()
            paddle.jit.save(model, f"{folder}/model", [paddle.static.InputSpec(shape, name="x")])
            first = paddle.inference.create_predictor(
                paddle.inference.Config(f"{folder}/model.json", f"{folder}/model.pdiparams")
            )
            clones, x = [first.clone() for _ in range(count)], np.ones(shape, "float32")
        for _ in range(3):
            rate(clones, x)
        rounds = [(rate(clones[:1], x), rate(clones, x)) for _ in range(7)]
        alone, together = map(statistics.median, zip(*rounds))
        print(f"| {name} | {alone:.1f} | {together:.1f} | {statistics.median(b / a for a, b in rounds):.2f} |")


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 2)
