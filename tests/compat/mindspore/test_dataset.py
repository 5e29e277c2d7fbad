import os
import struct

import numpy as np
import pytest
import recorded
from compat.mindspore import dataset_cases
from PIL import Image

import proa.compat.mindspore as ms
import proa.compat.mindspore.dataset as ds
from proa.compat.mindspore.dataset import transforms as T
from proa.compat.mindspore.dataset import vision as V


@pytest.fixture(autouse=True)
def _seeded(monkeypatch):
    monkeypatch.setattr(os, "cpu_count", lambda: 3)
    monkeypatch.setattr(ds.config, "_state", type(ds.config._state)(seed=None, global_seed=None, workers=1))
    ds.config.set_seed(1)


def numbers(size=10, **options):
    return ds.NumpySlicesDataset(list(range(size)), "n", **{"shuffle": False} | options)


def sampled(sampler):
    return numbers(shuffle=None, sampler=sampler)


def rows(dataset):
    return [[value.tolist() for value in row] for row in dataset.create_tuple_iterator(output_numpy=True)]


def first_column(dataset):
    return [row[0] for row in rows(dataset)]


def ragged():
    return ds.GeneratorDataset([np.arange(1, size + 1) for size in (1, 4, 2, 5)], "x", shuffle=False)


class Backwards(ds.Sampler):
    def __iter__(self):
        return iter(range(self.dataset_size - 1, 6, -1))


ORDERS = {
    "a shard is filled up": (lambda: numbers(num_shards=3, shard_id=1), [1, 4, 7, 0]),
    "a shard's limit": (lambda: numbers(num_shards=3, shard_id=1, num_samples=2), [1, 4]),
    "offset": (lambda: sampled(ds.DistributedSampler(3, 0, False, offset=1)), [2, 5, 8]),
    "sequential": (lambda: sampled(ds.SequentialSampler(7, 2)), [7, 8]),
    "indices": (lambda: sampled([3, 1, 1]), [3, 1, 1]),
    "weights": (lambda: sampled(ds.WeightedRandomSampler([0, 0, 1], 2)), [2, 2]),
    "a sampler of one's own": (lambda: sampled(Backwards()), [9, 8, 7]),
    "batches span repeats": (lambda: numbers(3).repeat(2).batch(2), [[0, 1], [2, 0], [1, 2]]),
    "drop_remainder": (lambda: numbers(5).batch(2, True), [[0, 1], [2, 3]]),
    "growing batches": (lambda: numbers(6).batch(lambda info: info.get_batch_num() + 1), [[0], [1, 2], [3, 4, 5]]),
    "skip and take": (lambda: numbers().skip(2).take(3), [2, 3, 4]),
    "take from for ever": (lambda: numbers(2).repeat().take(5), [0, 1, 0, 1, 0]),
    "filter": (lambda: numbers().filter(lambda n: n % 4 == 1), [1, 5, 9]),
    "concat": (lambda: (numbers(2) + numbers(3).map(lambda n: n + 5)).batch(3), [[0, 1, 5], [6, 7]]),
    "split": (lambda: numbers().split([0.35, 0.35, 0.3], False)[1], [3, 4, 5, 6]),
    "flat_map": (lambda: numbers(3).skip(1).flat_map(numbers), [0, 0, 1]),
    "a generator": (lambda: ds.GeneratorDataset(lambda: iter(range(9)), "n", num_samples=3), [0, 1, 2]),
    "a generator object": (lambda: ds.GeneratorDataset((n for n in range(2)), "n").repeat(2), [0, 1, 0, 1]),
    "padding": (lambda: ragged().take(2).padded_batch(2, pad_info={"x": ([3], -1)}), [[[1, -1, -1], [1, 2, 3]]]),
    "buckets": (
        lambda: ragged().bucket_batch_by_length("x", [3], [2, 2], pad_info={"x": ([None], 0)}),
        [[[1, 0], [1, 2]], [[1, 2, 3, 4, 0], [1, 2, 3, 4, 5]]],
    ),
}


@pytest.mark.parametrize("name", ORDERS)
def test_rows_and_their_number(name):
    make, expected = ORDERS[name]
    assert first_column(make()) == expected
    assert make().get_dataset_size() == len(expected)


@pytest.mark.parametrize("change", dataset_cases.CHANGES)
def test_columns(change):
    recorded.check(dataset_cases.rows(ds, change), recorded.read(dataset_cases.__file__)[change])


def test_the_column_order_of_old_releases():
    rows = dataset_cases.rows(ds, "d.map(lambda c, b: c - b, ['c', 'b'], 'z', column_order=['a', 'z'])")
    assert rows == [[("a", 1), ("z", 2)], [("a", 2), ("z", 2)]]


def test_each_epoch_has_a_new_order_and_the_seed_repeats_them():
    def epochs():
        iterator = numbers(20, shuffle=None).shuffle(4).create_tuple_iterator(num_epochs=2)
        return [[int(n) for (n,) in iterator] for _ in range(2)], iterator

    (first, second), spent = epochs()
    assert first != second and sorted(first) == sorted(second) == list(range(20))
    assert epochs()[0] == [first, second]
    with pytest.raises(RuntimeError, match="num_epochs=2"):
        next(spent)
    ms.set_seed(int(ms.get_seed() or 1) + 1)
    assert epochs()[0][0] != first


def test_shuffled_shards_and_splits_share_no_row():
    shards = [numbers(12, shuffle=True, num_shards=3, shard_id=shard) for shard in range(3)]
    for parts in shards, numbers(12, shuffle=True).split([8, 4]):
        iterators = [part.create_tuple_iterator() for part in parts]
        epochs = [[[int(n) for (n,) in iterator] for iterator in iterators] for _ in range(2)]
        assert epochs[0] != epochs[1]
        assert all(sorted(np.concatenate(epoch)) == list(range(12)) for epoch in epochs)
    assert sorted(epochs[0][1]) == sorted(epochs[1][1])


class Noise:
    def __len__(self):
        return 12

    def __getitem__(self, index):
        return np.random.randint(256, size=(6, 6, 3), dtype=np.uint8), np.uint16(np.random.randint(2**16))


def test_workers_change_nothing():
    def run(source, mapping):
        np.random.seed(0)
        dataset = ds.GeneratorDataset(Noise(), ["image", "id"], num_parallel_workers=source)
        steps = [V.RandomCrop(4, 1), V.RandomColorAdjust(0.3), lambda image: image + np.random.rand(), V.HWC2CHW()]
        dataset = dataset.map(steps, "image", num_parallel_workers=mapping).batch(4).repeat(2)
        assert next(dataset.create_tuple_iterator(output_numpy=True))[1].dtype == np.uint16
        return rows(dataset), np.random.rand()

    alone = run(1, 1)
    assert len({number for _, ids in alone[0] for number in ids}) == 24
    assert run(2, 3) == run(1, 2) == run(2, 1) == alone


def test_only_code_that_asks_for_workers_runs_in_them():
    dataset = numbers(4).map(lambda n: os.getpid(), num_parallel_workers=2)
    dataset = dataset.map(lambda pid: (pid, os.getpid()), "n", ["there", "here"]).batch(1)
    there, here = map(set, np.array(rows(dataset))[..., 0].T)
    assert len(there) == 2 and here == {os.getpid()} and not here & there


@pytest.mark.parametrize("workers", [1, 2])
@pytest.mark.parametrize(("raised", "seen"), [(ValueError, ValueError), (StopIteration, RuntimeError)])
def test_an_exception_reaches_the_loop(workers, raised, seen):
    class Failing(Noise):
        def __getitem__(self, index):
            if index == 3:
                raise raised("x")
            return index

    with pytest.raises(seen):
        rows(ds.GeneratorDataset(Failing(), "n", num_parallel_workers=workers).batch(2))


def test_functions_cannot_spoil_the_source():
    def buffered():
        row = np.zeros(1)
        for row[0] in range(2):
            yield row

    data = np.zeros((2, 1))
    assert first_column(ds.NumpySlicesDataset(data).map(lambda x: x.__iadd__(1)).repeat(2)) == [[1]] * 4
    assert first_column(ds.GeneratorDataset(buffered, "x").batch(2)) == [[[0], [1]]]


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: numbers().map(abs, "m"), "no column 'm'"),
        (lambda: numbers().map(lambda n: (n, n)), "gave 2 values"),
        (lambda: ragged().batch(2), "different shapes"),
        (lambda: numbers().zip(numbers()), "different names"),
        (lambda: numbers() + ragged(), "same columns"),
        (lambda: numbers(num_shards=2), "both num_shards and shard_id"),
        (lambda: numbers().map(T.OneHot(5)), r"\[5\] is outside"),
        (lambda: ragged().map(V.Resize(2)), "Apply Decode first"),
    ],
)
def test_mistakes_are_named(make, message):
    with pytest.raises((RuntimeError, ValueError), match=message):
        rows(make())


def test_mnist_and_cifar(tmp_path):
    pixels = np.random.randint(256, size=(3, 3072), dtype=np.uint8)
    for prefix, label in ("train", 7), ("t10k", 2):
        header = struct.pack(">4I", 0x803, 1, 28, 28)
        (tmp_path / f"{prefix}-images-idx3-ubyte").write_bytes(header + pixels[0, :784].tobytes())
        (tmp_path / f"{prefix}-labels-idx1-ubyte").write_bytes(struct.pack(">2IB", 0x801, 1, label))
    mnist = ds.MnistDataset(tmp_path, shuffle=False)
    assert [label for _, label in rows(mnist)] == [2, 7]
    assert (mnist.output_shapes(), mnist.output_types()) == ([[28, 28, 1], []], [np.uint8, np.uint32])
    np.hstack([np.uint8([[4], [5], [4]]), pixels]).tofile(tmp_path / "data_batch_1.bin")
    image, label = rows(ds.Cifar10Dataset(tmp_path, "train", sampler=ds.PKSampler(1)))[1]
    assert label == 5 and image[1][2] == pixels[1, 34::1024].tolist()
    (tmp_path / "test_batch.bin").write_bytes(bytes(100))
    with pytest.raises(RuntimeError, match=r"test_batch\.bin is cut short"):
        rows(ds.Cifar10Dataset(tmp_path, "test"))


def test_image_folder(tmp_path):
    for level, name in enumerate(["dog", "cat"]):
        (tmp_path / name).mkdir()
        (tmp_path / name / ".DS_Store").touch()
        Image.new("L", (1, 1), level).save(tmp_path / name / "a.png")
    expected = [[[[[1, 1, 1]]], 0], [[[[0, 0, 0]]], 1]]
    folder = ds.ImageFolderDataset(tmp_path, shuffle=False).map(V.Decode())
    assert rows(folder) == expected and folder.get_class_indexing() == {"cat": 0, "dog": 1}
    (tmp_path / "dog" / "b.png").write_text("no image")
    with pytest.raises(RuntimeError, match=r"b\.png"):
        rows(ds.ImageFolderDataset(tmp_path, decode=True))


CLEAN = 'id,x,name\n1,2.5,"a,b"\n2,-1,é\n'


def read_csv(folder, data):
    (folder / "t.csv").write_bytes(data if isinstance(data, bytes) else data.encode())
    return ds.CSVDataset(folder / "t.csv", column_defaults=[0, 0.0, ""], shuffle=False)


@pytest.mark.parametrize(
    "text",
    [CLEAN, "\ufeff" + CLEAN, CLEAN.replace("\n", "\r\n"), CLEAN.replace("\n", "\r"), "\n" + CLEAN + "\n,,\n \n"],
)
def test_a_csv_as_people_save_it(tmp_path, text):
    dataset = read_csv(tmp_path, text)
    assert dataset.get_col_names() == ["id", "x", "name"] and rows(dataset) == [[1, 2.5, "a,b"], [2, -1, "é"]]
    assert dataset.output_types()[:2] == [np.int32, np.float32] and next(iter(dataset))[2].asnumpy() == "a,b"


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (CLEAN.replace(",", ";"), "field_delim=';'"),
        (CLEAN.encode("utf-16"), "UTF-8"),
        (CLEAN + "3,4\n", "line 4: it has 2 fields"),
        (CLEAN + "3,,x\n", "line 4: '' in the column 'x'"),
        (CLEAN.encode("utf-16-le").replace(b"\xe9", b"e"), "UTF-16"),
        (CLEAN + "1_000,4,x\n", "'1_000' in the column 'id'"),
        (CLEAN + "1e3,4,x\n", "'1e3' in the column 'id'"),
        (CLEAN + "3,1e50,x\n", "'1e50' in the column 'x'"),
        (CLEAN + '3,4,"x\n', "line 4: unexpected end"),
    ],
)
def test_a_bad_csv_names_the_cause(tmp_path, data, message):
    with pytest.raises(RuntimeError, match=message):
        rows(read_csv(tmp_path, data))


IMAGE = (np.arange(24, dtype=np.uint8).reshape(2, 4, 3) ** 2).astype(np.uint8)
TRANSFORMS = [
    (V.Resize((1, 2), V.Inter.NEAREST), IMAGE[:1, ::2]),
    (V.Resize(1), np.floor(IMAGE.reshape(1, 2, 2, 2, 3).mean((1, 3)) + 0.5)),
    (V.Rescale(0.5, 1), IMAGE / 2 + 1),
    (V.Normalize([1, 2, 3], [2, 4, 8]), (IMAGE - [1.0, 2, 3]) / [2, 4, 8]),
    (T.Compose([V.ToPIL(), V.ToTensor(), V.py_transforms.Normalize([1], [2])]), (IMAGE.T.swapaxes(1, 2) / 255 - 1) / 2),
    (V.CenterCrop((1, 1)), IMAGE[:1, 1:2]),
    (V.Pad((1, 0), 7), np.pad(IMAGE, [(0, 0), (1, 1), (0, 0)], constant_values=7)),
    (V.RandomHorizontalFlip(1), IMAGE[:, ::-1]),
    (V.RandomResizedCrop((2, 4), (1, 1), (2, 2)), IMAGE),
    (V.Rotate(90, expand=True), np.rot90(IMAGE)),
    (V.RandomAffine((180, 180)), IMAGE[::-1, ::-1]),
    (V.RandomColorAdjust((0, 0)), IMAGE * 0),
    (V.Posterize(3), IMAGE & 0xE0),
    (V.Solarize(100), np.where(IMAGE >= 100, 255 - IMAGE, IMAGE)),
    (V.RandomSelectSubpolicy([[(V.Invert(), 1), (V.VerticalFlip(), 0)]]), 255 - IMAGE),
    (V.CutOut(9), IMAGE * 0),
    (T.Slice(1, [0, 2]), IMAGE[1:, ::2]),
    (T.PadEnd([1, None, 4], 5), np.pad(IMAGE[:1], [(0, 0), (0, 0), (0, 1)], constant_values=5)),
    (T.Mask(T.Relational.GT, 9), IMAGE > 9),
]


@pytest.mark.parametrize(("transform", "expected"), TRANSFORMS, ids=lambda each: type(each).__name__)
def test_transforms_alone_and_in_a_pipeline(transform, expected):
    np.testing.assert_allclose(transform(IMAGE), expected, atol=1e-6)
    (batch,) = first_column(ds.NumpySlicesDataset(np.array([IMAGE] * 2)).map(transform).batch(2))
    assert batch == [transform(IMAGE).tolist()] * 2


def test_several_columns_are_transformed_alike():
    image, mask = T.Compose([V.RandomCrop(3), V.RandomHorizontalFlip()])(*[np.arange(400).reshape(20, 20)] * 2)
    assert image.shape == (3, 3) and (image == mask).all()


@pytest.mark.parametrize("size", dataset_cases.SIZES, ids=str)
def test_resize_gives_the_pixels_of_mindspore_2_10(size):
    recorded.check(dataset_cases.resized(ds, size), recorded.read(dataset_cases.__file__)[f"Resize({size})"])


def _composed_types():
    image, to_tensor, to_pil = np.ones((4, 4, 3), "uint8"), ds.vision.ToTensor(), ds.vision.ToPIL()
    own, old, native = ds.transforms, ds.transforms.py_transforms, ds.transforms.c_transforms
    results = [
        old.Compose([to_tensor])(image),
        own.Compose([to_tensor])(to_pil(image)),
        own.Compose([to_pil])(image),
        own.Compose([to_pil, to_tensor])(image),
        native.Compose([to_tensor])(to_pil(image)),
        old.RandomApply([to_tensor], 1.0)(image),
    ]
    rows = ds.NumpySlicesDataset(image[None], ["x"]).map(old.Compose([old.Compose([to_tensor])]))
    assert rows.output_shapes() == [[3, 4, 4]]
    return [isinstance(each, tuple) for each in results]


def test_compose_gives_a_lone_result_as_it_is():
    assert not any(_composed_types())


def test_compose_gave_tuples_in_2_0(release_2_0):
    assert _composed_types() == [True, True, True, False, False, False]  # as MindSpore 2.0.0 does


def test_a_dataset_keeps_its_arguments():
    source = ds.GeneratorDataset([(1,), (2,), (3,)], ["a"], num_shards=2, shard_id=1)
    mapped = source.map(abs, "a")
    batched = mapped.batch(2, True)
    assert (source.source_len, source.num_shards, source.shard_id, source.num_parallel_workers) == (3, 2, 1, 1)
    assert (len(mapped.operations), mapped.input_columns, mapped.output_columns) == (1, ["a"], ["a"])
    assert (batched.batch_size, batched.drop_remainder, batched.per_batch_map) == (2, True, None)
    assert (batched.repeat(3).count, batched.repeat().count) == (3, -1)
