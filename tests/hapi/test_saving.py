import os

import numpy as np
import pytest

import proa
from proa import callbacks, nn


def bits(model):
    return [param.numpy().tobytes() for param in model.parameters()]


@pytest.mark.parametrize("amp", [None, {"level": "O2", "init_loss_scaling": 8.0, "incr_every_n_steps": 4}])
def test_training_goes_on_from_save_and_load(tmp_path, make, data, amp):
    first, second = make(amp_configs=amp), make(amp_configs=amp)
    first.fit(data(6), batch_size=2, verbose=0)
    first.save(tmp_path / "new/lr0.5")
    assert sorted(os.listdir(tmp_path / "new")) == ["lr0.5.pdopt", "lr0.5.pdparams"] + ["lr0.5.pdscaler"] * bool(amp)
    second.load(tmp_path / "new/lr0.5.pdparams")
    for model in first, second:
        model.fit(data(6), batch_size=2, verbose=0)
    assert bits(first) == bits(second)
    assert not amp or float(second._scaler.state_dict()["scale"][0]) == 16


def test_loaded_weights_replace_the_master_weights(tmp_path, make, data):
    fresh, used = (make(0.1, amp_configs={"level": "O2", "init_loss_scaling": 8.0}) for _ in range(2))
    fresh.save(tmp_path / "start")
    used.fit(data(6), batch_size=2, verbose=0)
    used.load(tmp_path / "start", reset_optimizer=True)
    used._optimizer.set_lr(0.0)
    used.fit(data(2), batch_size=2, verbose=0)
    assert bits(used) == bits(fresh)


def test_what_does_not_fit_changes_nothing(tmp_path, make, data):
    saved = make()
    saved.fit(data(4), verbose=0, save_dir=tmp_path)
    other = proa.Model(nn.Linear(4, 3))
    other.prepare(proa.optimizer.Adam(parameters=other.parameters()))
    before = bits(other)
    with pytest.raises(ValueError, match="not state of this optimizer"):
        other.load(tmp_path / "final")
    assert bits(other) == before
    other.load(tmp_path / "final", reset_optimizer=True)
    assert bits(other) == bits(saved)
    wider = proa.Model(nn.Linear(5, 3))
    with pytest.raises(ValueError, match=r"weight is \[4, 3\] in .*final.pdparams, not \[5, 3\]"):
        wider.load(tmp_path / "final")
    with pytest.warns(UserWarning, match="weight is"):
        wider.load(tmp_path / "final", skip_mismatch=True)
    assert bits(wider)[1] == bits(saved)[1]


def test_a_failed_save_leaves_the_whole_old_set(tmp_path, make, data):
    model = make()
    model.save(tmp_path / "m")
    before = (tmp_path / "m.pdparams").read_bytes()
    model.fit(data(2), verbose=0)
    (tmp_path / "m.pdopt").unlink()
    (tmp_path / "m.pdopt").mkdir()
    with pytest.raises(OSError, match=r"Cannot write .*m\.pdopt"):
        model.save(tmp_path / "m")
    assert (tmp_path / "m.pdparams").read_bytes() == before


def test_save_dir_keeps_epochs_and_the_best_model(tmp_path, make, data):
    class Scripted(callbacks.Callback):
        def on_eval_end(self, logs=None):
            history.append(bits(model))
            logs["loss"] = [[3.0, 1.0, 2.0, 2.0][len(history) - 1]]

    model, reader, history = make(), make(), []
    listeners = [Scripted(), callbacks.EarlyStopping(patience=2, verbose=0)]
    model.fit(data(4), data(2), epochs=9, verbose=0, save_dir=tmp_path, save_freq=2, callbacks=listeners)
    assert sorted(path.stem for path in tmp_path.glob("*.pdparams")) == ["0", "2", "best_model", "final"]
    for name, epoch in [("0", 0), ("2", 2), ("best_model", 1), ("final", 3)]:
        reader.load(tmp_path / name)
        assert bits(reader) == history[epoch]


def test_export_takes_its_shapes_from_the_latest_batch(tmp_path):
    model = proa.Model(nn.Sequential(nn.Linear(4, 3), nn.Dropout(0.5)))
    with pytest.raises(RuntimeError, match="needs the inputs' shapes"):
        model.save(tmp_path / "m", training=False)
    x = np.arange(20, dtype="float32").reshape(5, 4)
    model.predict_batch(x[:2])
    model.network.train()
    model.save(tmp_path / "m", training=False)
    assert model.network[1].training
    loaded = proa.jit.load(tmp_path / "m")
    loaded.eval()
    np.testing.assert_array_equal(loaded(proa.to_tensor(x)).numpy(), model.predict_batch(x)[0])
