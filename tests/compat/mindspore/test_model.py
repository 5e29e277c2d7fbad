import os
import subprocess
import sys

import numpy as np
import pytest

import proa.compat.mindspore as ms
from proa.compat.mindspore import Tensor, nn, train
from proa.compat.mindspore.dataset import NumpySlicesDataset

X = np.arange(1, 7, dtype=np.float32).reshape(6, 1) / 4


def data():
    return NumpySlicesDataset((X, 2 * X), shuffle=False).batch(2)


def line(rate=0.1, **options):
    net = nn.Dense(1, 1, "zeros", has_bias=False)
    return net, ms.Model(net, nn.MSELoss(), nn.SGD(net.trainable_params(), rate), {"mae", "loss"}, **options)


def weight_after(steps):
    weight = 0.0
    for step in range(steps):
        weight -= 0.1 * 2 * (weight - 2) * np.mean(X.reshape(3, 2)[step % 3] ** 2)
    return weight


class Diary(train.Callback):
    def __init__(self):
        self.steps = []

    def step_end(self, run_context):
        state = run_context.original_args()
        self.steps.append((state.cur_epoch_num, state.cur_step_num, state.batch_num))


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"loss_scale_manager": ms.FixedLossScaleManager(8)},
        {"amp_level": "O2", "loss_scale_manager": ms.DynamicLossScaleManager(4)},
    ],
)
def test_train_eval_and_predict(options):
    (_, model), weight = line(**options), weight_after(6)
    model.train(2, data())
    tolerance = 1e-2 if "amp_level" in options else 1e-5
    expected = {"loss": np.mean((X * (weight - 2)) ** 2), "mae": np.mean(X * (2 - weight))}
    assert model.eval(data()) == pytest.approx(expected, rel=tolerance)
    assert model.predict(Tensor([[1.0]])).item() == pytest.approx(weight, rel=tolerance)


@pytest.mark.filterwarnings("ignore:This program asks")
@pytest.mark.parametrize(("target", "steps"), [("CPU", [1, 2, 3, 4]), ("Ascend", [2, 4])])
def test_sink_mode_runs_on_across_passes(target, steps):
    ms.set_context(mode=ms.GRAPH_MODE, device_target=target)
    net, model = line()
    model.train(2, data(), diary := Diary(), True, 2)
    assert diary.steps == [((step + 1) // 2, step, 2) for step in steps]
    assert net.weight.item() == pytest.approx(weight_after(4))


def test_fit_reports_and_saves(tmp_path, capsys):
    (_, model), history, diary = line(), train.History(), Diary()
    config = train.CheckpointConfig(2, keep_checkpoint_max=2, append_info=["step_num"])
    callbacks = [
        train.LossMonitor(3),
        train.TimeMonitor(),
        train.ModelCheckpoint("a", tmp_path, config),
        history,
        diary,
    ]
    model.fit(3, data(), data(), 2, callbacks)
    shown = capsys.readouterr().out
    assert shown.count("step: 3, loss is") == shown.count("Train epoch time") == 3 and len(diary.steps) == 9
    assert "Eval result: epoch 2, metrics: {'loss': 0." in shown and len(history.history["mae"]) == 1
    saved = ms.load_checkpoint(tmp_path / "a-3_2.ckpt")
    assert (saved["weight"].item(), saved["step_num"].item()) == pytest.approx((weight_after(8), 8))
    model.train(1, data(), train.ModelCheckpoint("a", tmp_path, train.CheckpointConfig(9)))
    assert sorted(os.listdir(tmp_path)) == ["a-3_2.ckpt", "a-3_3.ckpt", "a_1-1_3.ckpt"]


def test_training_mode_returns_after_an_evaluation_in_a_callback():
    (net, inner), modes = line(), []
    model = ms.Model(inner.train_network)
    net.register_forward_pre_hook(lambda cell, inputs: modes.append(cell.training))
    model.train(1, data(), train.LambdaCallback(on_train_step_end=lambda _: inner.predict(Tensor([[1.0]]))))
    assert modes == [True, False] * 3


def test_callbacks_steer():
    net, model = line()
    stopper = train.EarlyStopping("eval_loss", 100, 2, restore_best_weights=True)
    model.fit(9, data(), data(), callbacks=stopper)
    assert stopper.stopped_epoch == 3 and net.weight.item() == pytest.approx(weight_after(3))
    model.fit(3, data(), data(), callbacks=train.ReduceLROnPlateau("mae", 0.5, 1, min_delta=100))
    assert model._optimizer.learning_rate.item() == pytest.approx(0.025)
    model.train(1, data(), train.LearningRateScheduler(lambda rate, step: rate * step))
    assert model._optimizer.learning_rate.item() == pytest.approx(0.15)
    with pytest.raises(ValueError, match="the loss is inf"):
        line(1e30)[1].train(1, data(), train.LossMonitor(0))


def test_summaries_and_the_profile_are_written(tmp_path):
    pytest.importorskip("tensorboardX")
    profiler = ms.Profiler(output_path=tmp_path)
    line()[1].train(1, data(), train.SummaryCollector(tmp_path / "log", 1))
    profiler.analyse()
    assert next((tmp_path / "log").iterdir()).read_bytes().count(b"loss/auto") == 3
    assert "traceEvents" in (tmp_path / "profiler" / "trace.json").read_text()


SCORES, LABELS = np.array([[0.1, 0.7, 0.2], [0.6, 0.3, 0.1], [0.2, 0.5, 0.3], [0.1, 0.2, 0.7]]), np.array([1, 0, 2, 2])
MASKS = np.array([[1, 1, 0, 0], [1, 0, 0, 1]]), np.array([[1, 0, 1, 0], [1, 0, 0, 1]])
METRICS = [
    (train.Accuracy(), (SCORES, LABELS), 0.75),
    (train.Accuracy(), (SCORES, np.eye(3)[LABELS]), 0.75),
    (train.Accuracy("multilabel"), MASKS, 0.5),
    (train.Accuracy().set_indexes([2, 0]), (LABELS, None, SCORES), 0.75),
    (train.TopKCategoricalAccuracy(2), (SCORES, LABELS), 1),
    (train.Precision(), (SCORES, LABELS), [1, 0.5, 1]),
    (train.Recall(), (SCORES, LABELS), [1, 1, 0.5]),
    (train.Fbeta(2), (SCORES, LABELS), [1, 5 / 6, 5 / 9]),
    (train.MSE(), MASKS, 1),
    (train.Perplexity(0), (SCORES, LABELS), (0.7 * 0.3 * 0.7) ** (-1 / 3)),
    (train.ConfusionMatrix(3, "target"), (SCORES, LABELS), [[1, 0, 0], [0, 1, 0], [0, 0.5, 0.5]]),
    (train.ConfusionMatrixMetric(metric_name="f1 score"), MASKS, [0.75]),
    (train.ROC(), (SCORES[:, 1], LABELS), [[0, 0, 1 / 3, 2 / 3, 1], [0, 1, 1, 1, 1], [1.7, 0.7, 0.5, 0.3, 0.2]]),
    (train.BleuScore(2), ([list("abcd")], [[list("abdce")]]), np.exp(-0.25) / 3**0.5),
    (train.CosineSimilarity(), (MASKS[0],), [[0, 0.5], [0.5, 0]]),
    (train.MeanSurfaceDistance(), (*MASKS, 1), 0.25),
    (train.HausdorffDistance(), (*MASKS, 1), 1),
]


@pytest.mark.parametrize(("metric", "inputs", "expected"), METRICS, ids=lambda each: type(each).__name__)
def test_metrics(metric, inputs, expected):
    with pytest.raises(RuntimeError, match="at least one update"):
        metric.eval()
    metric.update(*inputs)
    metric.update(*inputs)
    np.testing.assert_allclose(metric.eval(), expected, atol=1e-12)


def test_the_state_of_random_ops_is_restored():
    ms.manual_seed(7)
    dropout = nn.Dropout(p=0.5).set_train()
    dropout(ones := Tensor(np.ones(64, np.float32)))
    state, first = ms.get_rng_state(), dropout(ones).tolist()
    assert dropout(ones).tolist() != first and ms.initial_seed() == 7
    ms.set_rng_state(state)
    assert dropout(ones).tolist() == first


PROGRAM = """
import os, sys
import numpy as np
import mindspore as ms
from mindspore import Tensor, nn, ops
from mindspore.communication import get_group_size, get_rank, init
from mindspore.dataset import NumpySlicesDataset

init()
size, rank = get_group_size(), get_rank()
assert int(os.getenv("RANK_SIZE", 1)) == size
ms.set_auto_parallel_context(parallel_mode="data_parallel", gradients_mean=True, device_num=size)
ms.set_auto_parallel_context(parameter_broadcast=True)
x = np.random.default_rng(0).standard_normal((16, 3), np.float32)
x[9] = 1e30  # which overflows on one rank
data = NumpySlicesDataset((x, x[:, :2]), shuffle=False, num_shards=size, shard_id=rank).batch(4 // size)
ms.set_seed(rank)
net = nn.Dense(3, 2)
optimizer = nn.Momentum(net.trainable_params(), 0.1, 0.9)
ms.Model(net, nn.MSELoss(), optimizer, loss_scale_manager=ms.DynamicLossScaleManager(8)).train(2, data)
own = Tensor([1.0, 2.0]) + rank
results = {
    "max": ops.AllReduce(ops.ReduceOp.MAX)(own), "gathered": ops.AllGather()(own), "share": ops.ReduceScatter()(own),
    "first": ops.Broadcast(0)((own,))[0], "gradient": ms.grad(lambda x: (ops.AllGather()(x) ** 2).sum())(own),
}
np.savez(f"{sys.argv[1]}/{size}-{rank}", weight=net.weight, **results)
"""


def test_two_ranks_equal_one_process_on_the_doubled_batch(tmp_path):
    pytest.importorskip("mpi4py")
    (tmp_path / "train.py").write_text(PROGRAM)
    for command in ["run"], ["launch", "-n", "2"]:
        arguments = [sys.executable, "-m", "proa", *command, tmp_path / "train.py", tmp_path]
        subprocess.run(arguments, check=True, timeout=120)
    alone, first, second = (dict(np.load(tmp_path / f"{name}.npz")) for name in ("1-0", "2-0", "2-1"))
    np.testing.assert_allclose(first["weight"], alone["weight"], atol=1e-6, equal_nan=False)
    assert (first["weight"] == second.pop("weight")).all()
    expected = {"max": [2, 3], "gathered": [1, 2, 2, 3], "share": [5], "first": [1, 2], "gradient": [8, 12]}
    assert {name: array.tolist() for name, array in second.items()} == expected
