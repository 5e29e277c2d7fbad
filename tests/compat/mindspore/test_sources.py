"""Annotated sources, TFRecord, and the transforms of boxes, batches and text."""

import gzip
import random
import zlib
from pathlib import Path

import numpy as np
import pytest
import recorded
from compat.mindspore import source_cases

import proa.compat.mindspore.dataset as ds
from proa._lib.files.errors import FormatError
from proa.compat.mindspore.dataset import text, vision


@pytest.fixture(autouse=True)
def _files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    source_cases.write_files()


@pytest.mark.parametrize("case", source_cases.CASES)
def test_it_gives_what_mindspore_does(case):
    recorded.check(source_cases.outcome(ds, case), recorded.read(source_cases.__file__)[case])


@pytest.mark.parametrize("case", [case for case in source_cases.CASES if "plain" in case])
def test_lists_saved_on_windows_read_the_same(case):
    for path in Path().rglob("*"):
        if path.suffix in (".txt", ".xml", ".json", ".manifest"):
            path.write_bytes(b"\xef\xbb\xbf" + path.read_bytes().replace(b"\n", b"\r\n") + b"\r\n")
    recorded.check(source_cases.outcome(ds, case), recorded.read(source_cases.__file__)[case])


def numbers(path, **options):
    rows = ds.TFRecordDataset(path, None, ["n"], shuffle=False, **options).create_tuple_iterator(output_numpy=True)
    return [row[0].item() for row in rows]


@pytest.mark.parametrize(("kind", "compress"), [("GZIP", gzip.compress), ("ZLIB", zlib.compress)])
def test_compressed_records(kind, compress):
    Path("packed").write_bytes(compress(source_cases.tf_records(range(3))))
    assert numbers("packed", compression_type=kind) == [0, 1, 2]
    with pytest.raises(FormatError, match="compression_type"):
        numbers("packed")


def test_every_damaged_record_is_an_error_that_names_the_file():
    whole, rng = source_cases.tf_records(range(3)), random.Random(0)
    for turn in range(120):
        data, place = bytearray(whole), rng.randrange(1, len(whole))
        data[place] ^= rng.randrange(1, 256)
        Path("bad.tf").write_bytes(whole[:place] if turn % 4 == 0 and place % (len(whole) // 3) else data)
        with pytest.raises(FormatError, match=r"bad\.tf"):
            numbers("bad.tf")


@pytest.mark.parametrize(
    "mix", [vision.MixUpBatch(), vision.CutMixBatch(vision.ImageBatchFormat.NHWC), vision.MixUp(4, 1.0)]
)
def test_labels_are_mixed_as_their_images_are(mix):
    images = np.broadcast_to(np.eye(4, dtype="float32")[:, None, None], (4, 9, 9, 4))
    mixed, labels = zip(*(mix(images, np.eye(4)) for _ in range(10)))
    np.testing.assert_allclose(np.mean(mixed, (2, 3)), labels, atol=1e-5)
    assert np.min(np.max(labels, -1)) < 1


@pytest.mark.parametrize("policy", [vision.AutoAugment(), vision.RandAugment(), vision.TrivialAugmentWide()])
def test_a_policy_changes_images_and_repeats_with_its_seed(policy):
    image, runs = np.random.default_rng(0).integers(0, 200, (12, 9, 3), "uint8"), []
    for _ in range(2):
        ds.config.set_seed(3)
        runs.append(np.array([policy(image) for _ in range(30)]))
    np.testing.assert_array_equal(*runs)
    assert (runs[0].dtype, runs[0].shape) == (image.dtype, (30, 12, 9, 3))
    assert len(np.unique(runs[0], axis=0)) > 10


@pytest.mark.parametrize("channels", [1, 3, 4, 6])
def test_bytes_are_resized_as_floats_are(channels):
    rng = np.random.default_rng(channels)
    for rows, columns, *size in rng.integers(1, 40, (30, 4)).tolist():
        image = rng.integers(0, 256, (rows, columns + 2, channels), "uint8")[::-1, 1:-1]
        np.testing.assert_allclose(vision.Resize(size)(image), vision.Resize(size)(image.astype("f")), atol=1)


def test_workers_give_the_batches_of_one_process():
    images, runs = np.random.default_rng(0).integers(0, 256, (9, 120, 130, 3), "uint8"), []
    for workers in 1, 2:
        ds.config.set_seed(1)
        source = ds.NumpySlicesDataset({"image": images, "other": images}, shuffle=False)
        steps = [vision.RandomResizedCrop(110), vision.Rescale(2, 1), vision.Normalize([1, 2, 3], [4, 5, 6])]
        mapped = source.map(steps, "image", num_parallel_workers=workers).map(vision.HWC2CHW(), "image")
        mapped = mapped.map(vision.Rescale(2, 0), "other").map(lambda x: x + 1, "other")
        runs.append(list(mapped.batch(4).repeat(2).create_tuple_iterator(num_epochs=1, output_numpy=True)))
    np.testing.assert_equal(*runs)
    assert runs[1][2][0].shape == (1, 3, 110, 110)


def test_a_vocabulary_as_people_save_it():
    Path("vocab").write_bytes("\ufeffthe \r\n \r\ncafé\r\n\r\n  \r\n".encode())
    assert text.Vocab.from_file("vocab").vocab() == {"the": 0, " ": 1, "café": 2}
