import numpy as np
import pytest
import recorded
import sampler_cases

import proa
from proa import io
from proa._lib.workers.collate import default_collate_fn

RECORDED = recorded.read(sampler_cases.__file__)


class Count(io.IterableDataset):
    def __init__(self, *bounds):
        self.bounds = bounds

    def __iter__(self):
        return iter(range(*self.bounds))


def test_batch_groups_a_reader_anew_at_each_call():
    reader = proa.batch(lambda: range(5), batch_size=2)
    assert list(reader()) == list(reader()) == [[0, 1], [2, 3], [4]]
    assert list(proa.batch(lambda: range(5), 2, drop_last=True)()) == [[0, 1], [2, 3]]


def test_datasets_combine():
    assert list(io.ComposeDataset([[(1, 2), (3, 4)], "ab", [[5], [6]]])) == [(1, 2, "a", 5), (3, 4, "b", 6)]
    joined = io.ConcatDataset(["ab", "", "cde"])
    assert (list(joined), len(joined), joined[-1], joined[-5]) == (list("abcde"), 5, "e", "a")
    assert list(io.ChainDataset([Count(2), Count(5, 7)])) == [0, 1, 5, 6]
    assert list(io.Subset("abcd", proa.to_tensor([3, 0]))) == ["d", "a"]


def test_tensor_dataset_gives_rows_of_the_kind_that_it_holds():
    images, labels = proa.arange(6).reshape([3, 2]), np.array([7, 8, 9])
    dataset = io.TensorDataset([images, labels, images[:, 0]])
    image, label, first = dataset[-1]
    assert (len(dataset), image.tolist(), label, first.shape) == (3, [4, 5], 9, [])
    assert isinstance(image, proa.Tensor)


@pytest.mark.parametrize(("lengths", "sizes"), [([3, 8], [3, 8]), ([0.3, 0.3, 0.4], [4, 3, 4]), ([1, 0], [11, 0])])
def test_random_split_is_a_partition_that_follows_the_generator(lengths, sizes):
    def split(seed):
        return [list(part) for part in io.random_split(range(11), lengths, proa.Generator().manual_seed(seed))]

    assert [len(part) for part in split(1)] == sizes
    assert sorted(index for part in split(1) for index in part) == list(range(11))
    assert split(1) == split(1) != split(2)


def test_random_samplers():
    assert set(io.RandomSampler(range(3), replacement=True, num_samples=50)) == {0, 1, 2}
    assert len(set(io.RandomSampler(range(11), num_samples=4))) == 4
    assert list(io.RandomSampler(range(3), generator=iter([2, 2, 1, 0]))) == [2, 2, 1]
    first, second = (list(io.RandomSampler(range(9), generator=proa.Generator().manual_seed(3))) for _ in range(2))
    assert first == second != sorted(first) == list(range(9))
    assert sorted(io.SubsetRandomSampler([9, 5, 7])) == [5, 7, 9]
    drawn = list(io.WeightedRandomSampler(proa.to_tensor([1.0, 0.0, 3.0]), 4000))
    np.testing.assert_allclose(np.bincount(drawn) / 4000, [0.25, 0, 0.75], atol=0.03)
    assert sorted(io.WeightedRandomSampler([1, 0, 99], 2, replacement=False)) == [0, 2]


@pytest.mark.parametrize("call", sampler_cases.CALLS)
def test_two_epochs_have_paddles_order(call):
    assert sampler_cases.epochs(call) == RECORDED[call]


def test_distributed_shuffle_follows_the_epoch(monkeypatch):
    for name, value in {"PMI_SIZE": "3", "PMI_RANK": "1", "PMI_FD": "9"}.items():
        monkeypatch.setenv(name, value)
    sampler = io.DistributedBatchSampler(range(11), 2, shuffle=True)
    _, *epochs = RECORDED["DistributedBatchSampler(range(11), 2, 3, 1, shuffle=True)"]
    assert [list(sampler), list(sampler)] == epochs
    sampler.set_epoch(0)
    assert list(sampler) == epochs[0]


def test_collation_keeps_structure_and_dtypes():
    sample = {"a": (np.zeros(3, "float32"), 1, 1.5, True, np.int32(1)), "name": "x", "t": proa.ones([2], "bfloat16")}
    batch = default_collate_fn([sample, sample])
    assert [field.dtype.name for field in batch["a"]] == ["float32", "int64", "float64", "bool", "int32"]
    assert (batch["a"][0].shape, batch["name"]) == ((2, 3), ["x", "x"])
    assert (batch["t"].dtype, batch["t"].tolist()) == (proa.bfloat16, [[1, 1], [1, 1]])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: default_collate_fn([(1, np.ones(2)), (1, np.ones(3))]), r"sample\[1\] is of shape \[2\].*\[3\] in"),
        (lambda: default_collate_fn([[1, 2], [1]]), "a list of 2 .* a list of 1"),
        (lambda: default_collate_fn([{"a": 1}, {"a": 1, "b": 2}]), r"keys \['a', 'b'\]"),
        (lambda: default_collate_fn([1, None]), "None in sample 1"),
        (lambda: default_collate_fn([1, "2"]), "a str in sample 1"),
        (lambda: default_collate_fn([{"a": None}]), r"sample\['a'\] is None"),
        (lambda: io.TensorDataset([np.ones(2), np.ones(3)]), r"\[\[2\], \[3\]\]"),
        (lambda: io.TensorDataset(np.ones((2, 2))), "a list of tensors"),
        (lambda: io.ComposeDataset(["a", "bc"]), r"\[1, 2\]"),
        (lambda: io.ConcatDataset([Count(1)]), "ChainDataset"),
        (lambda: io.ChainDataset([[1]]), "ConcatDataset"),
        (lambda: io.random_split(range(5), [2, 2]), "sum to 5"),
        (lambda: io.random_split(range(5), [6, -1]), "negative"),
        (lambda: io.RandomSampler(range(3), num_samples=4), "replacement=True"),
        (lambda: io.WeightedRandomSampler([1, -1], 1), "finite weights"),
        (lambda: io.WeightedRandomSampler([1, 0], 2, False), "2 weights must be above 0"),
        (lambda: io.BatchSampler(), "either"),
        (lambda: io.BatchSampler(sampler=[1], shuffle=True), "shuffle"),
        (lambda: io.DistributedBatchSampler(range(3), 1, 2, 2), "rank 2"),
        (lambda: io.DataLoader(range(3), batch_size=0), "batch_size"),
        (lambda: io.DataLoader(range(3), num_workers=-1), "num_workers"),
        (lambda: io.DataLoader(range(3), batch_sampler=[[0]], shuffle=True), "batch_sampler"),
        (lambda: io.DataLoader(range(3), batch_size=None, shuffle=True), "shuffle"),
        (lambda: io.DataLoader(Count(3), shuffle=True), "shuffle"),
        (lambda: io.DataLoader(iter([1])), "IterableDataset"),
        (lambda: len(io.DataLoader(Count(3))), "not known"),
        (lambda: proa.batch([1], 2), "function"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises((TypeError, ValueError), match=message):
        call()
