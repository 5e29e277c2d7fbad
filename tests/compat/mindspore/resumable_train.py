"""A `Model.train` with every source of state. As a script: CHECKPOINT [SIGNAL STEP], to be sent that signal there."""

import os
import random
import signal
import sys
import time

import numpy as np

import proa.compat.mindspore as ms
from proa.compat.mindspore import dataset, nn, ops, train
from proa.compat.mindspore.dataset import vision

IMAGES = (np.arange(24 * 27).reshape(24, 3, 3, 3) ** 2 % 251).astype(np.uint8)
LABELS = np.arange(24, dtype=np.int32) % 3


def noisy(image):
    return (image.reshape(-1) / 255 + np.random.normal(size=12) / 9 + random.random() / 9).astype(np.float32)


def stream():
    for index in np.random.permutation(24):
        yield IMAGES[index] + np.uint8(np.random.randint(4)), LABELS[index]


class Drawing(dataset.Sampler):
    def __iter__(self):
        return iter(np.random.permutation(24).tolist())


def pipeline(source, workers=1):
    rows = {
        "table": lambda: dataset.NumpySlicesDataset((IMAGES, LABELS)),
        "sampler": lambda: dataset.NumpySlicesDataset((IMAGES, LABELS), sampler=Drawing()),
        "stream": lambda: dataset.GeneratorDataset(stream, ["image", "label"]).shuffle(5),
    }[source]()
    transforms = [vision.RandomCrop(2), vision.RandomHorizontalFlip(), noisy]
    return rows.map(transforms, num_parallel_workers=workers).batch(4)


def prebatched():
    """Rows that are batches already, so that one job makes many."""
    images, labels = np.tile(IMAGES[:, :2, :2], (3, 1, 1, 1)).reshape(18, 4, 12), np.tile(LABELS, 3).reshape(18, 4)
    return dataset.NumpySlicesDataset((images, labels)).map(lambda rows: np.stack([noisy(row) for row in rows]))


class Net(nn.Cell):
    def __init__(self, width):
        super().__init__()
        self.body = nn.SequentialCell(nn.Dense(12, width), nn.BatchNorm1d(width), nn.Dropout(p=0.3), nn.Dense(width, 3))
        self.noise = ops.StandardNormal(seed=5)

    def construct(self, x):
        return self.body(x + (self.noise(x.shape) + ops.rand(x.shape, seed=7)).astype(x.dtype) / 9)


class Journal(train.Callback):
    """Keeps all that it hears, and calls `action` on the `count`-th `event` of this process."""

    def __init__(self, event=None, count=0, action=None):
        self.event, self.count, self.action, self.lines = event, count, action, []
        self.total, self.seen, self.draws, self.last_step = ms.Tensor(0.0), np.zeros(3), True, None

    def state_dict(self):
        return {"lines": self.lines, "total": self.total, "seen": self.seen}

    def set_state_dict(self, state):
        vars(self).update(state)

    def _hear(self, event, state, *more):
        self.lines.append((event, state.cur_epoch_num, state.cur_step_num, self.draws and np.random.rand(), *more))
        self.count -= event == self.event
        if event == self.event and self.count == 0:
            self.action()

    def on_train_epoch_begin(self, run):
        self._hear("begin", run.original_args())

    def on_train_step_end(self, run):
        state = run.original_args()
        self.total = self.total + state.net_outputs[0]
        np.add.at(self.seen, state.train_dataset_element[1].asnumpy(), 1)
        if state.cur_step_num == 7:
            state.network.body[1].set_train(False)
        if state.cur_step_num == self.last_step:
            run.request_stop()
        self._hear("train", state, state.train_dataset_element[1].tolist(), repr(state.net_outputs))

    def on_eval_step_end(self, run):
        self._hear("eval", run.original_args())

    def on_train_epoch_end(self, run):
        state = run.original_args()
        self._hear("end", state, repr(state.get("eval_results")), state.train_dataset_element[1].tolist())


def run(
    checkpoint, journal, *, entropy=1, seed=None, source="table", workers=1, epochs=3, width=8, optimizer="Adam",
    watched=False, last_step=None, validates=True, more=(), **options,
):  # fmt: skip
    """Everything that the run ends with, as bytes and text. `entropy` stands for what differs in another process."""
    ms.set_seed(seed or 0), np.random.seed(entropy), random.seed(entropy), ms.manual_seed(entropy)
    if seed is None:
        ms._seed._seed, dataset.config._state.seed, dataset._engine.Walk.unseeded = None, None, 100 * entropy
    net, history, scaler = Net(width), train.History(), ms.DynamicLossScaleManager(2.0**17, 2, 3)
    rate = 0.05 if watched else nn.ExponentialDecayLR(0.05, 0.7, 4)
    optimizer = getattr(nn, optimizer)(net.trainable_params(), rate, *[0.9] * (optimizer == "Momentum"))
    loss = nn.SoftmaxCrossEntropyWithLogits(sparse=True, reduction="mean")
    model = ms.Model(net, loss, optimizer, {"acc"}, amp_level="O2", loss_scale_manager=scaler)
    watchers = [
        train.ReduceLROnPlateau(factor=0.5, patience=1, min_delta=9),
        train.EarlyStopping(patience=2, min_delta=9, restore_best_weights=True),
    ]
    journal.draws, journal.last_step = source != "stream", last_step
    data = prebatched() if source == "prebatched" else pipeline(source, workers)
    options |= {"callbacks": [journal, history, *watchers * watched, *more], "checkpoint": checkpoint}
    if validates:
        model.fit(epochs, data, pipeline("stream" if source == "stream" else "table").take(2), **options)
    else:
        model.train(epochs, data, **options)
    return {
        "tensors": [each.asnumpy().tobytes() for each in [*model.train_network.get_parameters(), journal.total]],
        "rest": repr((vars(scaler), journal.seen, ms.get_rng_state().tolist(), random.random(), np.random.rand())),
        "history": history.history,
        "journal": journal.lines,
    }


def _signal_the_job():
    os.killpg(0, getattr(signal, sys.argv[2]))
    time.sleep(0.1)  # The workers are dead before the next batch is asked for.


if __name__ == "__main__":
    journal = Journal("train", int(sys.argv[3]), _signal_the_job) if sys.argv[2:] else Journal()
    run(sys.argv[1], journal, workers=2, checkpoint_freq=4)
