import functools
import multiprocessing
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
import resumable
import support
from resumable import Journal, run

import proa
from proa import nn

SETUPS = {
    "plain": {},
    "workers": {"workers": 2},
    "dataset": {"data": "dataset", "level": "O2"},
    "accumulating": {"accumulate_grad_batches": 4},
    "stream": {"data": "stream", "accumulate_grad_batches": 2},
    "list": {"data": "list"},
    "limited": {"num_iters": 8},
    "watched": {"plateau": True, "epochs": 9},
}
pytestmark = pytest.mark.usefixtures("usual_ctrl_c")
ctrl_c = functools.partial(signal.raise_signal, signal.SIGINT)


@functools.cache
def unbroken(setup):
    return run(None, Journal(), **SETUPS[setup])


@pytest.mark.parametrize("setup", SETUPS)
@pytest.mark.parametrize("where", [("train", 5), ("train", 6), ("train", 8), ("end", 1), ("eval", 3), ("begin", 2)])
def test_ctrl_c_anywhere_and_a_resume_give_the_same_bits(tmp_path, setup, where):
    with pytest.raises(KeyboardInterrupt):
        run(tmp_path / "run", Journal(*where, ctrl_c), **SETUPS[setup])
    assert signal.getsignal(signal.SIGINT) is signal.default_int_handler
    assert run(tmp_path / "run", Journal(), seed=2, **SETUPS[setup]) == unbroken(setup)


@support.not_on_windows("signals for a group of processes")
@pytest.mark.parametrize(("name", "status", "kept"), [("SIGKILL", -9, 8), ("SIGTERM", 143, 9)])
def test_a_job_that_is_killed_in_mid_epoch(tmp_path, name, status, kept):
    command = [sys.executable, resumable.__file__, tmp_path / "run", tmp_path / "result", name, "9"]
    assert subprocess.run(command, start_new_session=True, timeout=300).returncode == status
    assert proa.load(tmp_path / "run")["position"]["iteration"] == kept
    assert run(tmp_path / "run", Journal(), seed=2, workers=2) == unbroken("workers")


@pytest.mark.parametrize("where", [("train", 8), ("eval", 1)])
def test_a_signal_that_reaches_the_workers_first(tmp_path, where):
    def end_workers():
        for worker in set(multiprocessing.active_children()) - others:
            worker.terminate()
            worker.join()

    others = set(multiprocessing.active_children())
    with pytest.raises(RuntimeError, match="killed by SIGTERM"):
        run(tmp_path / "run", Journal(*where, end_workers), workers=2)
    assert proa.load(tmp_path / "run")["position"]["iteration"] == (8 if where[0] == "train" else 6)
    assert run(tmp_path / "run", Journal(), seed=2, workers=2) == unbroken("workers")


def test_a_second_ctrl_c_does_not_wait(tmp_path):
    with pytest.raises(KeyboardInterrupt):
        run(tmp_path / "run", Journal("train", 2, lambda: (ctrl_c(), time.sleep(0.3), ctrl_c())))
    assert proa.load(tmp_path / "run")["position"]["iteration"] == 0


@pytest.mark.parametrize("number", [signal.SIGTERM, *([signal.SIGBREAK] if sys.platform == "win32" else [])])
def test_a_handler_of_the_users_runs_after_the_save(tmp_path, number):
    seen = []
    before = signal.signal(number, lambda *_: seen.append(proa.load(tmp_path / "run")["position"]["step"]))
    try:
        result = run(tmp_path / "run", Journal("train", 2, lambda: signal.raise_signal(number)))
    finally:
        signal.signal(number, before)
    assert (seen, result) == ([2], unbroken("plain"))


def test_a_finished_run_stays_finished_or_goes_on_for_more_epochs(tmp_path):
    first = run(tmp_path / "run", Journal(), epochs=2)
    assert run(tmp_path / "run", Journal(), seed=2, epochs=2) == first
    assert run(tmp_path / "run", Journal(), seed=2) == unbroken("plain")
    run(tmp_path / "stopped", Journal(), **SETUPS["watched"])
    assert run(tmp_path / "stopped", Journal(), seed=2, **SETUPS["watched"]) == unbroken("watched")


def test_progress_counts_on_from_the_checkpoint(tmp_path, capsys):
    with pytest.raises(KeyboardInterrupt):
        run(tmp_path / "run", Journal("train", 4, ctrl_c))
    run(tmp_path / "run", Journal(), verbose=2, log_freq=1, epochs=1)
    lines = capsys.readouterr().out.splitlines()
    assert lines[1].endswith("after 4 batches.")
    assert [line[:9] for line in lines[2:5]] == ["Epoch 1/1", "step 5/6 ", "step 6/6 "]


def test_row_sparse_gradients_and_the_parameters_of_a_loss_resume(tmp_path):
    class Scaled(nn.Layer):
        def __init__(self):
            super().__init__()
            self.scale = self.create_parameter([1])

        def forward(self, y, label):
            return (y * self.scale - label).square().mean()

    def weights(seed, path, journal):
        proa.seed(seed)
        model, loss = proa.Model(nn.Embedding(9, 2, sparse=True)), Scaled()
        params = model.parameters() + loss.parameters()
        model.prepare(proa.optimizer.Adam(0.1, parameters=params, lazy_mode=True), loss)
        batches = [(np.array([i, 8 - i]), np.ones((2, 2), "float32")) for i in range(4)]
        model.fit(batches, epochs=2, verbose=0, accumulate_grad_batches=2, callbacks=journal, checkpoint=path)
        return [param.numpy().tobytes() for param in params]

    with pytest.raises(KeyboardInterrupt):
        weights(1, tmp_path / "run", Journal("train", 3, ctrl_c))
    assert weights(2, tmp_path / "run", Journal()) == weights(1, None, Journal())


def test_a_checkpoint_of_version_1_resumes(tmp_path):
    (tmp_path / "run").write_bytes((Path(__file__).parents[1] / "lib/files/samples/proa1_fit.ckpt").read_bytes())
    journal, expected = run(tmp_path / "run", Journal(), seed=2)["journal"], unbroken("plain")["journal"]
    # The file has this CPU's arithmetic only from batch 9 on, so its events and random numbers are compared.
    assert [line[::2] for line in journal] == [line[::2] for line in expected]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"width": 6}, r"0.weight was float32\[4, 8\] and is now float32\[4, 6\]"),
        ({"accumulate_grad_batches": 2}, "accumulate_grad_batches was 1 and is now 2"),
        ({"level": "O2"}, "precision was"),
        ({"workers": 1}, "loaders was"),
        ({"plateau": True}, "callbacks was"),
    ],
)
def test_another_run_is_refused_and_the_file_kept(tmp_path, change, message):
    run(tmp_path / "run", Journal(), epochs=1)
    before = (tmp_path / "run").read_bytes()
    with pytest.raises(ValueError, match=f"Cannot resume from .*run: {message}"):
        run(tmp_path / "run", Journal(), **change)
    assert (tmp_path / "run").read_bytes() == before


def test_bad_checkpoints_are_found_before_training(tmp_path, make, data):
    model, journal = make(), Journal()
    before = model.network.weight.numpy()
    proa.save(model.network.state_dict(), tmp_path / "weights")
    proa.save({"format": "proa.fit", "version": 2}, tmp_path / "newer")
    journal.lines = [object()]
    for options, error, message in [
        ({"checkpoint": tmp_path / "weights"}, ValueError, "not a checkpoint of Model.fit"),
        ({"checkpoint": tmp_path / "newer"}, ValueError, "version 2"),
        ({"checkpoint": tmp_path / "weights/run"}, OSError, "Cannot write .*weights/run"),
        ({"save_dir": tmp_path / "weights/run"}, OSError, "Cannot write in .*weights/run"),
        ({"checkpoint": tmp_path / "run", "callbacks": journal}, TypeError, "state of the callbacks"),
        ({"checkpoint": tmp_path / "run", "train_data": iter([1])}, TypeError, "got list_iterator"),
        ({"checkpoint_freq": 2}, ValueError, "needs checkpoint"),
    ]:
        with pytest.raises(error, match=message):
            model.fit(**{"train_data": data(4), "verbose": 0} | options)
    np.testing.assert_array_equal(model.network.weight.numpy(), before)
    assert sorted(os.listdir(tmp_path)) == ["newer", "weights"]
