"""Times `Model.fit` against bare loops on the same network and data in memory, and prints a Markdown table.

    proa run benchmarks/fit.py [WORKLOAD] [--batches N] [--rounds N]

The contenders take turns, one epoch each; a row shows medians over the rounds. Run it on an idle machine.
"""

import argparse
import contextlib
import io
import time

import numpy as np
import paddle
import steps_paddle
import workloads


class Arrays(paddle.io.Dataset):
    """A dataset as users write them, which gives one sample at a time."""

    def __init__(self, x, y):
        self.x, self.y = x, y

    def __len__(self):
        return len(self.x)

    def __getitem__(self, index):
        return self.x[index], self.y[index]


def contenders(name, count):
    """Functions that each train for one epoch of `count` batches."""
    step, tensors = steps_paddle.make_step(name, "eager")
    ready = [tensors[i % len(tensors)] for i in range(count)]
    x, y = (np.concatenate([batch[field].numpy() for batch in ready]) for field in (0, 1))
    size = len(x) // count
    loader = paddle.io.DataLoader(Arrays(x, y), batch_size=size, shuffle=True)

    def loop(batches):
        for batch in batches:
            float(step(*batch))

    make_network, make_optimizer = steps_paddle.SETUPS[name]
    model = paddle.Model(make_network())
    model.prepare(make_optimizer(model.parameters()), paddle.nn.CrossEntropyLoss(), paddle.metric.Accuracy((1, 2)))
    whole = paddle.io.TensorDataset([paddle.to_tensor(x), paddle.to_tensor(y)])
    return {
        "bare loop over ready tensors": lambda: loop(ready),
        "bare loop over a DataLoader": lambda: loop(loader),
        "fit on ready tensors": lambda: model.fit(ready),
        "fit on a TensorDataset": lambda: model.fit(whole, batch_size=size),
        "fit on a Dataset of arrays": lambda: model.fit(Arrays(x, y), batch_size=size),
    }


def main():
    names = [name for name, (x, _, y, _) in workloads.WORKLOADS.items() if x[0] == y[0] and None not in x]
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("workload", nargs="?", default="mnist_cnn", choices=names)
    parser.add_argument("--batches", type=int, default=25)
    parser.add_argument("--rounds", type=int, default=30)
    args = parser.parse_args()

    epochs = contenders(args.workload, args.batches)
    times = {title: [] for title in epochs}
    with contextlib.redirect_stdout(io.StringIO()):
        for _ in range(args.rounds + 1):
            for title, epoch in epochs.items():
                start = time.perf_counter()
                epoch()
                times[title].append((time.perf_counter() - start) / args.batches * 1e3)
    rounds = np.array(list(times.values()))[:, 1:]  # The first round compiles.
    print(f"| {args.workload} | ms per batch | against the first row |\n|---|---|---|")
    for title, taken in zip(times, rounds):
        print(f"| {title} | {np.median(taken):.3f} | {np.median(taken / rounds[0]):.2f} |")


if __name__ == "__main__":
    main()
