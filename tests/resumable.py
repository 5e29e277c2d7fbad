"""A run with every source of state. As a script: CHECKPOINT RESULT [SIGNAL BATCH], to be sent that signal there."""

import os
import random
import signal
import sys
import time

import numpy as np

import proa
from proa import nn


class Noisy(proa.io.Dataset):
    def __len__(self):
        return 24

    def __getitem__(self, i):
        x = np.sin(np.arange(4) * 1.7 + i * i) + np.random.normal(size=4) * 0.1 + random.random() * 0.1
        return x.astype("float32"), np.array([i % 3])


class Stream(proa.io.IterableDataset):
    def __iter__(self):
        return ((np.cos(np.arange(4) + i, dtype="float32"), np.array([i % 3])) for i in range(20))


class Journal(proa.callbacks.Callback):
    """Keeps all the logs, and calls `action` on the `count`-th `event` of this process."""

    def __init__(self, event=None, count=0, action=None):
        self.event, self.count, self.action, self.lines = event, count, action, []

    def state_dict(self):
        return {"lines": self.lines}

    def set_state_dict(self, state):
        self.lines = state["lines"]

    def _hear(self, event, logs):
        self.lines.append((event, repr(logs), float(np.random.rand())))
        self.count -= event == self.event
        if event == self.event and self.count == 0:
            self.action()

    def on_epoch_begin(self, epoch, logs=None):
        self._hear("begin", epoch)

    def on_train_batch_end(self, step, logs=None):
        self._hear("train", logs)

    def on_epoch_end(self, epoch, logs=None):
        self._hear("end", logs)

    def on_eval_batch_end(self, step, logs=None):
        self._hear("eval", logs)


def run(checkpoint, journal, *, seed=1, data="loader", workers=0, level="O1", plateau=False, width=8, **options):
    """Everything that the run ends with, as bytes and text."""
    proa.seed(seed), np.random.seed(seed), random.seed(seed)
    net = nn.Sequential(nn.Linear(4, width), nn.BatchNorm1D(width), nn.Dropout(0.3), nn.Linear(width, 3))
    rate = 0.05 if plateau else proa.optimizer.lr.LinearWarmup(proa.optimizer.lr.StepDecay(0.05, 4, 0.7), 3, 0, 0.05)
    model, optimizer = proa.Model(net), proa.optimizer.AdamW(rate, parameters=net.parameters())
    amp = {"level": level, "init_loss_scaling": 2.0**17, "incr_every_n_steps": 3}
    model.prepare(optimizer, nn.CrossEntropyLoss(), proa.metric.Accuracy(), amp)
    train = {
        "loader": lambda: proa.io.DataLoader(Noisy(), batch_size=4, shuffle=True, num_workers=workers),
        "dataset": Noisy,
        "stream": Stream,
        "list": lambda: list(proa.io.DataLoader(Stream(), batch_size=4)),
    }[data]()
    watchers = [
        proa.callbacks.ReduceLROnPlateau(factor=0.5, patience=1, min_delta=9, verbose=0),
        proa.callbacks.EarlyStopping(patience=2, min_delta=9, verbose=0),
    ]
    options = {"epochs": 3, "verbose": 0, "callbacks": [journal, *watchers * plateau], "num_workers": workers} | options
    model.fit(train, Noisy(), (4, 12), checkpoint=checkpoint, **options)
    slots = [value for value in optimizer.state_dict().values() if isinstance(value, proa.Tensor)]
    return {
        "tensors": [tensor.numpy().tobytes() for tensor in [*net.state_dict().values(), *slots]],
        "rest": repr((optimizer.get_lr(), model._scaler.state_dict(), proa.get_rng_state(), random.random())),
        "journal": journal.lines,
    }


def _signal_the_job():
    os.killpg(0, getattr(signal, sys.argv[3]))
    time.sleep(0.1)  # The workers are dead before the next batch is asked for.


if __name__ == "__main__":
    journal = Journal("train", int(sys.argv[4]), _signal_the_job) if sys.argv[3:] else Journal()
    proa.save(run(sys.argv[1], journal, workers=2, checkpoint_freq=4), sys.argv[2])
