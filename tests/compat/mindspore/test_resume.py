import functools
import multiprocessing
import os
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import support
from compat.mindspore import resumable_train
from compat.mindspore.resumable_train import Journal, run

import proa
import proa.compat.mindspore as ms
from proa.compat.mindspore import nn, train

SETUPS = {
    "plain": {},
    "seeded": {"seed": 3, "optimizer": "Momentum", "validates": False},
    "workers": {"workers": 2},
    "sampler": {"source": "sampler"},
    "stream": {"source": "stream", "workers": 2},
    "prebatched": {"source": "prebatched", "epochs": 2},
    "sink": {"dataset_sink_mode": True, "sink_size": 4, "epochs": 4},
    "watched": {"watched": True, "epochs": 9},
    "stopped": {"last_step": 8},
    "late": {"initial_epoch": 2, "epochs": 4},
}
pytestmark = pytest.mark.usefixtures("usual_ctrl_c")
ctrl_c = functools.partial(signal.raise_signal, signal.SIGINT)


@functools.cache
def unbroken(setup):
    return run(None, Journal(), **SETUPS[setup])


def interrupt(path, *where, **options):
    with pytest.raises(KeyboardInterrupt):
        run(path, Journal(*where, ctrl_c), **options)


@pytest.mark.parametrize(
    ("setup", "event", "count"),
    [(setup, "train", 8) for setup in SETUPS]
    + [("plain", "train", 6), ("plain", "end", 1), ("plain", "begin", 2), ("plain", "eval", 3), ("stream", "eval", 3)]
    + [("prebatched", "train", 16), ("prebatched", "train", 17), ("sink", "train", 6), ("sink", "eval", 1)],
)
def test_ctrl_c_anywhere_and_a_resume_give_the_same_bits(tmp_path, setup, event, count):
    interrupt(tmp_path / "run", event, count, **SETUPS[setup])
    assert run(tmp_path / "run", Journal(), entropy=2, **SETUPS[setup]) == unbroken(setup)


def test_a_run_that_is_interrupted_after_every_step(tmp_path):
    for _ in range(8):
        interrupt(tmp_path / "run", "train", 1, **SETUPS["sink"])
    assert run(tmp_path / "run", Journal(), entropy=2, **SETUPS["sink"]) == unbroken("sink")


@pytest.mark.filterwarnings("ignore:This program asks")
def test_a_sunk_epoch_is_entered_in_the_middle(tmp_path):
    ms.set_context(mode=ms.GRAPH_MODE, device_target="Ascend")
    options = {"dataset_sink_mode": True, "sink_size": 7}
    interrupt(tmp_path / "run", "begin", 2, **options)
    assert proa.load(tmp_path / "run")["position"]["step"] == 1
    result = run(tmp_path / "run", Journal(), entropy=2, **options)
    assert result == run(None, Journal(), **options)
    assert [line[2] for line in result["journal"] if line[0] == "train"] == [7, 14, 21]


@support.not_on_windows("signals for a group of processes")
@pytest.mark.parametrize(("name", "status", "kept"), [("SIGKILL", -9, 8), ("SIGTERM", 143, 9)])
def test_a_job_that_is_killed_in_mid_epoch(tmp_path, name, status, kept):
    command = [sys.executable, resumable_train.__file__, tmp_path / "run", name, "9"]
    assert subprocess.run(command, start_new_session=True, timeout=300).returncode == status
    assert proa.load(tmp_path / "run")["position"]["iteration"] == kept
    assert run(tmp_path / "run", Journal(), entropy=2, workers=2) == unbroken("workers")


@support.needs_fork
@pytest.mark.skipif(os.cpu_count() < 2, reason="One core runs no workers.")
def test_a_signal_that_reaches_the_workers_first(tmp_path):
    def end_workers():
        for worker in set(multiprocessing.active_children()) - others:
            worker.terminate()
            worker.join()

    others = set(multiprocessing.active_children())
    with pytest.raises(RuntimeError, match="killed by SIGTERM"):
        run(tmp_path / "run", Journal("train", 7, end_workers), workers=2)
    assert proa.load(tmp_path / "run")["position"]["iteration"] >= 7
    assert run(tmp_path / "run", Journal(), entropy=2, workers=2) == unbroken("workers")


def test_a_finished_run_stays_finished_or_goes_on_for_more_epochs(tmp_path):
    first = run(tmp_path / "run", Journal(), epochs=2)
    assert run(tmp_path / "run", Journal(), entropy=2, epochs=2) == first
    assert run(tmp_path / "run", Journal(), entropy=2) == unbroken("plain")


def test_monitors_and_saved_files_go_on_as_in_one_run(tmp_path, capsys):
    def callbacks(folder="files"):
        config = train.CheckpointConfig(5, keep_checkpoint_max=2)
        return [train.LossMonitor(5), train.ModelCheckpoint("net", tmp_path / folder, config)]

    interrupt(tmp_path / "run", "train", 8, more=callbacks(), validates=False)
    run(tmp_path / "run", Journal(), more=callbacks(), validates=False)
    lines = [line.partition(",")[0] for line in capsys.readouterr().out.splitlines()]
    resuming = f"Resuming from {tmp_path / 'run'} after 8 batches."
    assert lines == ["epoch: 1 step: 5", resuming, "epoch: 2 step: 4", "epoch: 3 step: 3"]
    assert sorted(os.listdir(tmp_path / "files")) == ["net-3_3.ckpt", "net-3_6.ckpt"]
    run(tmp_path / "run", Journal(), more=callbacks("branch"), validates=False, epochs=5)
    assert sorted(os.listdir(tmp_path / "files")) == ["net-3_3.ckpt", "net-3_6.ckpt"]


@pytest.mark.skipif(np.__version__ < "2", reason="The order that NumPy's seed gave the file is that of NumPy 2.")
def test_a_checkpoint_of_version_1_resumes(tmp_path):
    # It is what `resumable_train.py PATH SIGKILL 9` leaves, in a session of its own, and is never written again.
    (tmp_path / "run").write_bytes((Path(__file__).parent / "samples/proa1_train.state").read_bytes())
    journal, expected = run(tmp_path / "run", Journal(), entropy=2)["journal"], unbroken("plain")["journal"]
    # The file has this CPU's arithmetic only from step 9 on, so its events, random numbers and labels are compared.
    assert [line[:4] for line in journal] == [line[:4] for line in expected]
    assert [line[4] for line in journal if "train" in line] == [line[4] for line in expected if "train" in line]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"width": 6}, r".*body.0.weight was float32\[8, 12\] and is now float32\[6, 12\]"),
        ({"dataset_sink_mode": True, "sink_size": 6}, "sink_size was None and is now 6"),
        ({"source": "stream"}, "pipeline was"),
        ({"seed": 4}, "seed was None and is now 4"),
        ({"more": [train.LossMonitor(0)]}, "callbacks was"),
    ],
)
def test_another_run_is_refused_and_the_file_kept(tmp_path, change, message):
    interrupt(tmp_path / "run", "train", 1)
    before = (tmp_path / "run").read_bytes()
    with pytest.raises(ValueError, match=f"Cannot resume from .*run: {message}"):
        run(tmp_path / "run", Journal(), **change)
    assert (tmp_path / "run").read_bytes() == before


def test_bad_checkpoints_are_found_before_training(tmp_path):
    net, journal = nn.Dense(12, 3), Journal()
    model = ms.Model(net, nn.CrossEntropyLoss(), nn.SGD(net.trainable_params()))
    before, journal.lines = net.weight.tolist(), [object()]
    ms.save_checkpoint(net, tmp_path / "net.ckpt")
    for options, error, message in [
        ({"checkpoint": tmp_path / "net.ckpt"}, ValueError, "not a checkpoint of Model.train"),
        ({"checkpoint": tmp_path / "net.ckpt/run"}, OSError, "Cannot write"),
        ({"checkpoint": tmp_path / "run", "callbacks": journal}, TypeError, "state of the callbacks"),
        ({"checkpoint": tmp_path / "run", "train_dataset": [(1, 2)]}, TypeError, "got list"),
        ({"checkpoint": tmp_path / "run", "checkpoint_freq": 0}, ValueError, "checkpoint_freq must be"),
        ({"checkpoint_freq": 2}, ValueError, "needs checkpoint"),
    ]:
        with pytest.raises(error, match=message):
            model.train(1, **{"train_dataset": resumable_train.pipeline("table")} | options)
    assert (net.weight.tolist(), os.listdir(tmp_path)) == (before, ["net.ckpt"])
