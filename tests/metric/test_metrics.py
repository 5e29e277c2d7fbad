import numpy as np
import pytest

import proa
from proa import metric


def hits_by_sorting(scores, labels, k):
    order = np.argsort(-np.nan_to_num(scores, nan=1e30, posinf=1e20), -1, kind="stable")
    return (order[..., :k] == labels[..., None]).astype("float32")


def scores_and_labels(shape):
    # Few distinct values make many ties; labels include some that are no class.
    values = np.array([-np.inf, -1, 0, 0, 0.5, 2, np.inf, np.nan], "float32")
    return np.random.choice(values, shape), np.random.randint(-1, shape[-1] + 1, shape[:-1])


@pytest.mark.parametrize(
    ("shape", "k", "dtype"),
    [((200, 7), 1, "float32"), ((200, 19), 5, "float32"), ((9, 11, 4), 2, "float64"), ((50, 3), 5, "bfloat16")],
)
@pytest.mark.parametrize("as_column", [False, True])
def test_hits_are_those_of_a_stable_sort(shape, k, dtype, as_column):
    scores, labels = scores_and_labels(shape)
    given = proa.to_tensor(labels[..., None] if as_column else labels)
    hits = metric.Accuracy((1, k)).compute(proa.to_tensor(scores, dtype, stop_gradient=False), given)
    assert hits.stop_gradient and hits.dtype == proa.float32
    np.testing.assert_array_equal(hits.numpy(), hits_by_sorting(scores, labels, k))


def test_one_hot_labels():
    scores, labels = np.random.rand(30, 5).astype("float32"), np.random.randint(5, size=30)
    hits = metric.Accuracy().compute(proa.to_tensor(scores), proa.to_tensor(np.eye(5)[labels]))
    np.testing.assert_array_equal(hits.numpy(), hits_by_sorting(scores, labels, 1))


def test_accuracy_weighs_batches_by_size():
    accuracy = metric.Accuracy((1, 2), "a")
    assert (accuracy.name(), metric.Accuracy().name(), accuracy.accumulate()) == (["a_top1", "a_top2"], ["acc"], [0, 0])
    assert accuracy.update(np.array([[1.0, 0], [0, 1], [0, 0], [0, 1]])) == [0.25, 0.75]
    assert accuracy.update(proa.to_tensor([[1.0, 0]])) == [1, 1]
    assert accuracy.accumulate() == [0.4, 0.8]
    accuracy.reset()
    assert accuracy.accumulate() == [0, 0]


@pytest.mark.parametrize(("k", "dtype"), [(1, "int64"), (3, "int32")])
def test_accuracy_function(k, dtype):
    scores, labels = scores_and_labels((64, 6))
    correct, total = proa.zeros([], "int32"), proa.zeros([], "int32")
    share = metric.accuracy(proa.to_tensor(scores), proa.to_tensor(labels[:, None], dtype), k, correct, total)
    expected = hits_by_sorting(scores, labels, k).sum()
    assert (share.shape, share.dtype) == ([], proa.float32)
    assert (float(share), int(correct), int(total)) == (expected / 64, expected, 64)


@pytest.mark.parametrize(("kind", "expected"), [(metric.Precision, 3 / 5), (metric.Recall, 2 / 4)])
def test_precision_and_recall(kind, expected):
    measure = kind()
    assert measure.accumulate() == 0
    measure.update(np.array([0.9, 0.5, 0.2, 0.7]), np.array([[1], [1], [1], [0]]))
    measure.update(proa.to_tensor([[0.6], [0.1], [0.8]], "bfloat16"), proa.to_tensor([1, 0, 0]))
    assert (measure.name(), measure.accumulate()) == (kind.__name__.lower(), expected)
    measure.reset()
    assert measure.accumulate() == 0


def test_auc_is_the_share_of_well_ordered_pairs():
    labels = np.random.randint(2, size=300)
    p = (np.random.randint(13, size=300) + 4 * labels) / 16
    auc = metric.Auc()
    for part in np.split(np.arange(300), 3):
        auc.update(np.stack([1 - p, p], 1)[part], labels[part, None])
    difference = p[labels == 1][:, None] - p[labels == 0]
    assert auc.accumulate() == pytest.approx((np.sign(difference).mean() + 1) / 2)
    auc.reset()
    auc.update(np.array([[0.5, 0.5]]), np.array([1]))
    assert auc.accumulate() == 0


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: metric.Accuracy(5), "topk must be a list"),
        (lambda: metric.Accuracy().compute(proa.ones([4, 3]), proa.ones([5])), r"\[5\] do not fit .* \[4, 3\]"),
        (lambda: metric.accuracy(proa.ones([4, 3]), proa.ones([4, 1]), k=4), "k=4 is out of range"),
        (lambda: metric.Precision().update([1], np.ones(1)), "preds must be a tensor or a NumPy array"),
        (lambda: metric.Recall().update(np.ones((4, 2)), np.ones(4)), r"got \[4, 2\] and \[4\]"),
        (lambda: metric.Auc().update(np.ones(4), np.ones(2)), r"\[N, 2\]"),
        (lambda: metric.Auc().update(np.array([[0, -0.5]]), np.ones(1)), "-0.5 is out of range"),
        (lambda: metric.Auc().update(np.array([[0, np.nan]]), np.ones(1)), "nan is out of range"),
        (lambda: metric.Auc("PR"), "curve"),
    ],
)
def test_bad_input(call, message):
    with pytest.raises(ValueError, match=message):
        call()
