"""Literal lines, rates and stopping points are those of Paddle 3.3.1."""

import io
import re
import struct
import sys

import pytest
from pytest import approx

import proa
from proa import callbacks

LOSSES = [5, 4, 4, 3.99995, 4.5, 3, 3, 3, 3, 3]


def after_each_evaluation(model, callback, look):
    callback.set_model(model)
    callback.on_train_begin()
    return [(callback.on_eval_end({"loss": [loss], "acc": loss}), look())[1] for loss in LOSSES]


@pytest.mark.parametrize(
    ("options", "index"),
    [
        ({}, 0),
        ({"patience": 2}, 7),
        ({"patience": 2, "min_delta": 0.1}, 3),
        ({"patience": 3, "baseline": 3.5}, 2),
        ({"patience": 4, "monitor": "acc"}, 4),
    ],
)
def test_early_stopping(make, options, index):
    model = make()
    assert (
        after_each_evaluation(model, callbacks.EarlyStopping(**options), lambda: model.stop_training).index(1) == index
    )


def test_early_stopping_ends_fit_and_writes_nothing(make, data, capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    model = make()
    model.fit(data(4), data(4), 4, epochs=9, verbose=0, callbacks=callbacks.EarlyStopping(patience=2, min_delta=9))
    assert model._optimizer._learning_rate.last_epoch == 3
    assert capsys.readouterr().out == "Epoch 3: Early stopping.\n" and not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("options", "rates"),
    [
        ({"patience": 2}, [8, 8, 8, 4, 4, 4, 4, 2, 2, 1]),
        ({"patience": 1, "cooldown": 2, "min_lr": 0.8}, [8, 8, 4, 4, 2, 2, 1, 1, 0.8, 0.8]),
        ({"patience": 2, "mode": "max", "min_delta": 0}, [8, 8, 4, 4, 2, 2, 1, 1, 0.5, 0.5]),
    ],
)
def test_reduce_on_plateau(make, options, rates):
    model, callback = make(8.0), callbacks.ReduceLROnPlateau(factor=0.5, **options)
    assert after_each_evaluation(model, callback, model._optimizer.get_lr) == rates


@pytest.mark.parametrize(
    ("callback", "evaluates", "message"),
    [
        (callbacks.EarlyStopping(), False, "without eval_data"),
        (callbacks.EarlyStopping("acc"), True, "monitor='acc' .* 'acc_top1'"),
        (callbacks.ReduceLROnPlateau(), True, "constant learning rate, got ExponentialDecay"),
    ],
)
def test_a_callback_without_effect_says_so(make, data, callback, evaluates, message):
    with pytest.warns(UserWarning, match=message):
        make().fit(data(4), data(4) if evaluates else None, 4, verbose=0, callbacks=callback)


def test_a_schedule_that_needs_a_metric_is_refused(make, data):
    with pytest.raises(TypeError, match="cannot step"):
        make(proa.optimizer.lr.ReduceOnPlateau(0.1)).fit(data(4), verbose=0)


@pytest.mark.parametrize("verbose", [1, 2, 3])
def test_a_log_gets_plain_lines(make, data, capsys, verbose):
    make().fit(data(10), data(5), (4, 3), log_freq=2, verbose=verbose)
    costs = r" - avg_reader_cost: \S+ sec - avg_batch_cost: \S+ sec - ips: \S+ samples/sec" * (verbose == 3)
    assert re.sub(costs + r" - \d+[mu]?s/step", "", capsys.readouterr().out).split("\n")[1:] == [
        "Epoch 1/1",
        "step 2/3 - loss: 1.1771 - acc_top1: 0.1250 - acc_top2: 0.5000",
        "step 3/3 - loss: 1.0467 - acc_top1: 0.2000 - acc_top2: 0.6000",
        "Eval begin...",
        "step 2/2 - loss: 1.0712 - acc_top1: 0.4000 - acc_top2: 0.4000",
        "Eval samples: 5",
        "",
    ]


class Terminal(io.StringIO):
    def isatty(self):
        return True


@pytest.mark.parametrize("is_interrupted", [False, True])
def test_the_bar_keeps_text_plain_and_gives_the_terminal_back(make, data, monkeypatch, is_interrupted):
    class Chatty(callbacks.Callback):
        def on_train_batch_end(self, step, logs=None):
            print("[red]x[/b] :smile: 12")
            print("[/no] newline", end="", flush=True)
            if is_interrupted:
                raise KeyboardInterrupt

    model, terminal = make(metrics=proa.metric.Accuracy(name="[/b]")), Terminal()
    for name, value in {"TERM": "xterm", "COLUMNS": "100"}.items():
        monkeypatch.setenv(name, value)
    monkeypatch.setattr(sys, "stdout", terminal)
    try:
        model.fit(data(10), batch_size=4, verbose=1, callbacks=Chatty())
    except KeyboardInterrupt:
        assert is_interrupted
    text = terminal.getvalue()
    assert sys.stdout is terminal and text.count("\x1b[?25l") == text.count("\x1b[?25h") == 1  # the cursor
    assert "[red]x[/b] :smile: 12\n" in text and "[/no] newline" in text and "[/b]: 0.2500" in text
    assert ("step 3/3" in text) != is_interrupted


def scalars(folder):
    from tensorboardX.proto.event_pb2 import Event

    curves = {}
    for path in sorted(folder.iterdir()):
        records = io.BytesIO(path.read_bytes())
        while header := records.read(12):  # A record is its length, a checksum, the event and another checksum.
            event = Event.FromString(records.read(struct.unpack("<QI", header)[0] + 4)[:-4])
            for value in event.summary.value:
                curves.setdefault(value.tag, []).append((event.step, value.simple_value))
    return curves


def test_tensorboard_events(make, data, tmp_path):
    model, callback = make(), callbacks.VisualDL(tmp_path / "logs")
    model.fit(data(10), data(5), (4, 3), epochs=3, eval_freq=2, verbose=0, callbacks=callback)
    model.evaluate(data(7), 2, verbose=0, num_iters=3, callbacks=callback)
    curves = scalars(tmp_path / "logs")
    assert set(curves) == {f"{mode}/{name}" for mode in ("train", "eval") for name in ("loss", "acc_top1", "acc_top2")}
    assert [step for step, _ in curves["train/loss"]] == list(range(1, 10))
    assert curves["train/loss"][-1] == (9, approx(0.59385, 1e-4))
    assert curves["eval/acc_top1"] == [(0, approx(0.4)), (2, approx(0.2)), (2, approx(1 / 3))]


def test_tensorboard_fails_before_training(make, data, tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    model = make()
    with pytest.raises(OSError, match="file"):
        model.fit(data(4), verbose=0, callbacks=callbacks.TensorBoard(tmp_path / "file" / "logs"))
    assert model._optimizer._learning_rate.last_epoch == 0
    monkeypatch.setitem(sys.modules, "tensorboardX", None)
    with pytest.raises(ImportError, match=r"proa\[logs\]"):
        callbacks.TensorBoard(tmp_path)
