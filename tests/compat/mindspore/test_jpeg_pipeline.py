"""The short cuts of image pipelines give what Pillow and NumPy do."""

import gc
import io

import numpy as np
import pytest
from PIL import Image

from proa._lib.data import jpeg
from proa.compat.mindspore import dataset
from proa.compat.mindspore.dataset import vision

PIXELS = np.random.default_rng(0).integers(0, 256, (53, 37, 3), "uint8")


def encoded(mode="RGB", format="JPEG", **options):
    Image.fromarray(PIXELS).convert(mode).save(file := io.BytesIO(), format, **options)
    return file.getvalue()


def by_pillow(data):
    return np.asarray(Image.open(io.BytesIO(data)).convert("RGB"))


@pytest.mark.parametrize(
    "options", [{"subsampling": 0}, {"subsampling": 1}, {}, {"progressive": True}, {"restart_marker_blocks": 2}]
)
def test_every_part_of_a_jpeg_has_the_pixels_of_the_whole(options):
    data = encoded(comment=b"\xff\xc0", **options)
    whole, file = by_pillow(data), jpeg.ordinary(data)
    np.testing.assert_array_equal(vision.Decode()(data), whole)
    for bottom in range(1, 54):
        np.testing.assert_array_equal(
            file.part(bottom // 3, 2, bottom - bottom // 3, 33), whole[bottom // 3 : bottom, 2:35]
        )


@pytest.mark.parametrize("kind", [{}, {"mode": "L"}, {"mode": "CMYK"}, {"format": "PNG"}])
def test_cropping_while_decoding_is_cropping_afterwards(kind):
    data = encoded(**kind)
    for seed in range(5):
        np.random.seed(seed)
        expected = vision.RandomResizedCrop(16)(by_pillow(data))
        np.random.seed(seed)
        np.testing.assert_array_equal(vision.RandomCropDecodeResize(16)(np.frombuffer(data, "uint8")), expected)


@pytest.mark.parametrize("operation", [vision.Decode(), vision.RandomCropDecodeResize(4, (0.01, 0.02))])
def test_a_damaged_file_is_an_error_wherever_the_crop_lies(operation):
    data = encoded()
    twice_begun = data[:-60] + b"\xff\xd8" + data[-58:]
    for damaged in data[:-60], data[:300], data[:20], data.replace(b"\xff\xdb", b"\xff\xfe"), twice_begun:
        for seed in range(5):
            np.random.seed(seed)
            with pytest.raises(RuntimeError, match="not a whole image file"):
                operation(damaged)


def test_pillows_limit_on_size_holds(monkeypatch):
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", 100)
    with pytest.raises(RuntimeError, match="decompression bomb"):
        vision.Decode()(encoded())


@pytest.mark.parametrize("image", [PIXELS, PIXELS[::-2, 3:8], PIXELS[:1, ::3, ::-1]])
@pytest.mark.parametrize("factor", [0, 0.63, 1, 1.7])
def test_colours_and_flips_in_one_pass(image, factor):
    grey = image @ np.array([[0.299], [0.587], [0.114]])
    kinds = (vision.AdjustBrightness, 0), (vision.AdjustContrast, grey.mean()), (vision.AdjustSaturation, grey)
    for kind, neutral in kinds:
        exact = (image * float(factor) + neutral * (1 - factor)).clip(0, 255)
        assert abs(kind(factor)(image) - exact).max() < 0.5001
    np.testing.assert_array_equal(vision.HorizontalFlip()(image), image[:, ::-1])


MEAN, STD = np.array([120, 110, 100], "f"), np.array([58, 57, 3], "f")


@pytest.mark.parametrize("as_arrays", [False, True])
@pytest.mark.parametrize(
    ("last", "expected"),
    [
        ([vision.Normalize(MEAN, STD), vision.HWC2CHW()], lambda x: ((x - MEAN) / STD).transpose(2, 0, 1)),
        (
            [vision.ToTensor(), vision.Normalize(MEAN, STD, False)],
            lambda x: ((x / 255 - MEAN) / STD).transpose(2, 0, 1),
        ),
        ([vision.Normalize(MEAN, STD)], lambda x: (x - MEAN) / STD),
    ],
)
def test_batches_from_workers_keep_their_values(tmp_path, last, expected, as_arrays):
    (tmp_path / "class").mkdir()
    files = [encoded(quality=20 + 7 * number) for number in range(10)]
    for number, data in enumerate(files):
        (tmp_path / "class" / f"{number}.jpg").write_bytes(data)
    rows = dataset.ImageFolderDataset(str(tmp_path), shuffle=False)
    batches = rows.map([vision.Decode(), *last], "image", num_parallel_workers=2).batch(2)
    # Only views are kept, while later batches ask for memory.
    kept = [row[0][:] for row in batches.create_tuple_iterator(num_epochs=1, output_numpy=as_arrays)]
    gc.collect()
    assert not as_arrays or type(kept[0]) is np.ndarray
    found = np.concatenate([batch if as_arrays else batch.asnumpy() for batch in kept])
    np.testing.assert_array_equal(found, [expected(by_pillow(data).astype("f")) for data in files])
