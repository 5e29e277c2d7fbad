"""Runs of `Model` and its callbacks, whose results `fit_cases.json` holds. Paddle 3.3.1 writes that."""

import contextlib
import copy
import functools
import io
import re

import numpy as np
import recorded

if __name__ == "__main__":
    import paddle
else:
    import proa as paddle

nn, callbacks = paddle.nn, paddle.callbacks
X, Y = np.ones((2, 4), "float32"), np.array([[0], [1]])
LOSSES = [5, 4, 4, 3.99995, 4.5, 3, 3, 3, 3, 3]


class Waves(paddle.io.Dataset):
    def __init__(self, size):
        self.size = size

    def __len__(self):
        return self.size

    def __getitem__(self, i):
        return np.sin(np.arange(4) * 1.7 + i * i).astype("float32"), np.array([i % 3])


def make(rate=None, **changes):
    """A prepared model, always with the same weights. Keywords replace the arguments of `prepare`."""
    net = nn.Linear(4, 3)
    net.weight.set_value(np.cos(np.arange(12)).reshape(4, 3).astype("float32"))
    model = paddle.Model(net)
    rate = rate or paddle.optimizer.lr.ExponentialDecay(0.5, 0.9)
    usual = {"loss": nn.CrossEntropyLoss(), "metrics": paddle.metric.Accuracy((1, 2))}
    model.prepare(paddle.optimizer.Momentum(rate, parameters=model.parameters()), **usual | changes)
    return model


def spy():
    """A callback, and the list of the (event, arguments) that it hears."""
    heard = []

    def listener(event):
        return lambda self, *args: heard.append((event[3:], copy.deepcopy(args)))

    events = {event: listener(event) for event in dir(callbacks.Callback) if event.startswith("on_")}
    return type("Spy", (callbacks.Callback,), events)(), heard


def events_of_fit():
    model, (callback, heard) = make(), spy()
    model.fit(Waves(10), Waves(5), batch_size=(4, 3), epochs=3, eval_freq=2, verbose=0, callbacks=callback)
    # Before a first batch Paddle shows the logs of whatever ran last in the process, and proa shows none.
    heard = [(event, (0,) if event.endswith("batch_begin") and args[0] == 0 else args) for event, args in heard]
    return heard, callback.model is model, callback.params, model.evaluate(Waves(7), 2, verbose=0, num_iters=3)


def events_of_predict():
    """It comes first, since Paddle would add the logs of an earlier run."""
    model, (callback, heard) = make(loss=None, metrics=None), spy()
    return model.predict(Waves(5), 2, verbose=0, callbacks=[callback]), heard


def single_batches():
    model = make()
    found = [model.train_batch([X], [Y]), model.eval_batch(paddle.to_tensor(X), [Y]), model.predict_batch([X])]
    return [*found, make(metrics=None).train_batch([X], [Y]), make(loss=None).eval_batch([X], [Y])]


def printed(verbose=2):
    """The lines after the first, without their timings."""
    with contextlib.redirect_stdout(io.StringIO()) as text:
        make().fit(Waves(10), Waves(5), (4, 3), log_freq=2, verbose=verbose)
    costs = r" - avg_reader_cost: \S+ sec - avg_batch_cost: \S+ sec - ips: \S+ samples/sec" * (verbose == 3)
    return re.sub(costs + r" - \d+[mu]?s/step", "", text.getvalue()).split("\n")[1:]


def fitted(options):
    model = make()
    model.fit(Waves(10), batch_size=4, epochs=2, verbose=0, **eval(f"dict({options})"))
    return model.parameters(), model._optimizer.get_lr()


def evaluated(call):
    """After each evaluation, whether training is to stop, and the rate."""
    model, callback, found = make(8.0), eval(f"callbacks.{call}"), []
    model.stop_training = False
    callback.set_model(model)
    callback.on_train_begin()
    for loss in LOSSES:
        callback.on_eval_end({"loss": [loss], "acc": loss})
        found.append((model.stop_training, model._optimizer.get_lr()))
    return found


FITS = [
    "",
    "num_workers=2",
    "accumulate_grad_batches=2",
    "num_iters=5",
    "drop_last=True, shuffle=False",
    "callbacks=callbacks.LRScheduler(False, True)",
]
CALLBACKS = [
    "EarlyStopping(save_best_model=False)",
    "EarlyStopping(patience=2, save_best_model=False)",
    "EarlyStopping(patience=2, min_delta=0.1, save_best_model=False)",
    "EarlyStopping(patience=3, baseline=3.5, save_best_model=False)",
    "EarlyStopping('acc', patience=4, save_best_model=False)",
    "ReduceLROnPlateau(factor=0.5, patience=2)",
    "ReduceLROnPlateau(factor=0.5, patience=1, cooldown=2, min_lr=0.8)",
    "ReduceLROnPlateau(factor=0.5, patience=2, mode='max', min_delta=0)",
]
CASES = {
    **{case.__name__: case for case in (events_of_predict, events_of_fit, single_batches, printed)},
    **{f"fit({options})": functools.partial(fitted, options) for options in FITS},
    **{call: functools.partial(evaluated, call) for call in CALLBACKS},
}

if __name__ == "__main__":
    results = {}
    for name, case in CASES.items():
        np.random.seed(0)  # as before each test: it decides the order of the samples
        results[name] = case()
    recorded.write(__file__, results)
