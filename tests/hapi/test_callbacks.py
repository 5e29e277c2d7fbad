import io
import struct
import sys

import pytest
import recorded
from hapi import fit_cases
from pytest import approx

import proa
from proa import callbacks


def test_early_stopping_ends_fit_and_writes_nothing(make, data, capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    model = make()
    model.fit(data(4), data(4), 4, epochs=9, verbose=0, callbacks=callbacks.EarlyStopping(patience=2, min_delta=9))
    assert model._optimizer._learning_rate.last_epoch == 3
    assert capsys.readouterr().out == "Epoch 3: Early stopping.\n" and not list(tmp_path.iterdir())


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


@pytest.mark.parametrize("verbose", [1, 3])
def test_a_log_gets_plain_lines(verbose):
    assert fit_cases.printed(verbose) == recorded.read(fit_cases.__file__)["printed"]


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
    model, callback, (listener, heard) = make(), callbacks.VisualDL(tmp_path / "logs"), fit_cases.spy()
    model.fit(data(10), data(5), (4, 3), epochs=3, eval_freq=2, verbose=0, callbacks=[callback, listener])
    model.evaluate(data(7), 2, verbose=0, num_iters=3, callbacks=callback)
    curves = scalars(tmp_path / "logs")
    assert set(curves) == {f"{mode}/{name}" for mode in ("train", "eval") for name in ("loss", "acc_top1", "acc_top2")}
    losses = [arguments[1]["loss"][0] for event, arguments in heard if event == "train_batch_end"]
    assert curves["train/loss"] == list(zip(range(1, 10), map(approx, losses), strict=True))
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
