import colorsys
import random
import subprocess
import sys

import numpy as np
import pytest
from PIL import Image, ImageEnhance

import proa
from proa._engine.core.recorder import state
from proa.vision import transforms as T

ROW, COLUMN = np.mgrid[:12, :18]
PIXELS = np.stack([127 + 120 * np.sin(COLUMN / 3) * np.cos(ROW / 4), COLUMN * 14, ROW * 20], -1).astype(np.uint8)
PICTURE = Image.fromarray(PIXELS)
CORNERS = [[0, 0], [18, 0], [18, 12], [0, 12]]
KINDS = {
    "pil": PICTURE.copy,
    "array": PIXELS.copy,
    "tensor": lambda: T.to_tensor(PIXELS),
    "recorded": lambda: proa.to_tensor(T.to_tensor(PIXELS), stop_gradient=False),
}
every_kind = pytest.mark.parametrize("kind", KINDS)


def levels(image):
    """[H, W, C] from 0 to 255."""
    return image.numpy().transpose(1, 2, 0) * 255 if isinstance(image, proa.Tensor) else np.asarray(image, float)


def padded(mode):
    return np.pad(PIXELS, [(2, 4), (1, 3), (0, 0)], mode)


def erased():
    result = PIXELS.copy()
    result[1:4, 2:6] = 0
    return result


def hue_turned(share):
    hsv = [colorsys.rgb_to_hsv(*pixel) for pixel in PIXELS.reshape(-1, 3).astype(float)]
    return np.reshape([colorsys.hsv_to_rgb((h + share) % 1, s, v) for h, s, v in hsv], PIXELS.shape)


CASES = {  # the call, what it must give, and within how many levels
    "hflip": (T.hflip, PIXELS[:, ::-1], 0),
    "vflip": (T.vflip, PIXELS[::-1], 0),
    "crop": (lambda x: T.crop(x, 1, 2, 3, 4), PIXELS[1:4, 2:6], 0),
    "center_crop": (T.CenterCrop((4, 6)), PIXELS[4:8, 6:12], 0),
    "center_crop-larger": (T.CenterCrop(16), np.pad(PIXELS, [(2, 2), (0, 0), (0, 0)])[:, 1:17], 0),
    **{f"pad-{m}": (T.Pad((1, 2, 3, 4), 0, m), padded(m), 0) for m in ("constant", "edge", "reflect", "symmetric")},
    "erase": (lambda x: T.erase(x, 1, 2, 3, 4, 0), erased(), 0),
    "resize-nearest": (T.Resize(24, "nearest"), PIXELS.repeat(2, 0).repeat(2, 1), 0),
    "resize-up": (T.Resize((30, 40)), PICTURE.resize((40, 30), Image.BILINEAR), 1.5),
    "rotate-right-angle": (lambda x: T.rotate(x, 90, expand=True), np.rot90(PIXELS), 0),
    "rotate": (lambda x: T.rotate(x, 25, "bilinear", True), PICTURE.rotate(25, Image.BILINEAR, True), 1.5),
    "affine-turn": (lambda x: T.affine(x, 25, (0, 0), 1, 0, center=(4, 3)), PICTURE.rotate(-25, center=(4, 3)), 0),
    "affine-shift": (lambda x: T.affine(x, 0, (1, 2), 1, 0), padded("constant")[:12, :18], 0),
    "affine-scale": (lambda x: T.affine(x, 0, (0, 0), 3, 0), PIXELS[4:8, 6:12].repeat(3, 0).repeat(3, 1), 0),
    "perspective": (lambda x: T.perspective(x, CORNERS, CORNERS[::-1]), PIXELS[::-1], 0),
    "grayscale": (T.Grayscale(3), PICTURE.convert("L").convert("RGB"), 1),
    "brightness": (lambda x: T.adjust_brightness(x, 1.5), np.minimum(PIXELS * 1.5, 255), 1),
    "contrast": (lambda x: T.adjust_contrast(x, 1.5), ImageEnhance.Contrast(PICTURE).enhance(1.5), 1.5),
    "saturation": (lambda x: T.adjust_saturation(x, 0.4), ImageEnhance.Color(PICTURE).enhance(0.4), 1.5),
    "hue": (lambda x: T.adjust_hue(x, -0.2), hue_turned(-0.2), 8),  # Pillow keeps hues in 8 bits
}


@every_kind
@pytest.mark.parametrize("case", CASES)
def test_every_kind_of_image_gives_the_same_picture(case, kind):
    transform, expected, tolerance = CASES[case]
    image = KINDS[kind]()
    result = transform(image)
    assert type(result) is type(image)
    assert getattr(result, "dtype", None) == getattr(image, "dtype", None)
    assert getattr(result, "stop_gradient", True) == (kind != "recorded")
    np.testing.assert_allclose(levels(result), levels(expected), atol=tolerance + 1e-3)
    np.testing.assert_allclose(levels(image), PIXELS, atol=1e-3)


@pytest.mark.parametrize("case", CASES)
def test_grey_images_and_batches_keep_their_rank(case):
    transform, tensor = CASES[case][0], T.to_tensor(PIXELS)
    assert transform(PIXELS[..., 0]).ndim == 2 + (case == "grayscale")
    assert transform(PIXELS[..., :1]).ndim == 3
    assert transform(PICTURE.convert("L")).size == transform(PICTURE).size
    batch = proa.to_tensor(np.stack([tensor.numpy() / 2, tensor.numpy()]))
    np.testing.assert_allclose(transform(batch).numpy()[1], transform(tensor).numpy(), atol=1e-6)


def test_resizing_arrays():
    ramp = np.arange(8, dtype="float32")[None] ** 2
    np.testing.assert_allclose(T.resize(ramp, (1, 2)), [[2.5, 30.5]])
    np.testing.assert_allclose(T.resize(ramp, (1, 2), "area"), [[3.5, 31.5]])
    weights = np.array([-3, 19, 19, -3]) / 32  # Keys's kernel at half a pixel
    np.testing.assert_allclose(T.resize(ramp, (1, 2), "bicubic")[0], ramp.reshape(2, 4) @ weights)
    assert T.resize(np.full((5, 7), 255, "uint8"), 11, "lanczos").tolist() == [[255] * 15] * 11


def test_shear_and_projection_move_points_where_they_say():
    dot = np.zeros((21, 21))
    dot[14, 10] = 1
    assert np.argwhere(T.affine(dot, 0, (0, 0), 1, 45)).tolist() == [[14, 6]]
    start, end = [[0, 0], [21, 0], [10.5, 14.5], [0, 21]], [[1, 0], [20, 2], [12.5, 13.5], [0, 20]]
    assert T.perspective(dot, start, end, "bilinear")[13, 12] == pytest.approx(1)


def test_to_tensor_and_normalize():
    expected = ((PIXELS / 255 - [0.1, 0.2, 0.3]) / [1, 2, 4]).transpose(2, 0, 1)
    pipeline = T.Compose([T.ToTensor(), T.Normalize([0.1, 0.2, 0.3], [1, 2, 4])])
    np.testing.assert_allclose(pipeline(PICTURE).numpy(), expected, atol=1e-6)
    array = T.Normalize(127.5, 127.5, "HWC", to_rgb=True)(PICTURE)
    assert array.dtype == np.float32
    np.testing.assert_allclose(array, PIXELS[..., ::-1] / 127.5 - 1, atol=1e-6)
    assert T.Normalize([1], [2])(PICTURE.convert("L")).shape == T.Transpose()(PIXELS[..., 0]).shape == (1, 12, 18)
    assert T.to_tensor(np.full((1, 1), 40000, "uint16")).tolist() == [[[40000]]]
    assert T.to_tensor(np.full((1, 1, 2), 7.0), "HWC").tolist() == [[[7, 7]]]


def test_a_computed_tensor_records_no_op_and_a_pending_one_is_not_read():
    pipeline = T.Compose([T.RandomResizedCrop(8), T.ColorJitter(0.4, 0.4, 0.4, 0.1), T.Normalize(0.5, 0.5)])
    pending = T.to_tensor(PIXELS) * 1
    before = state.recorder.step
    random.seed(0)
    direct = pipeline(T.to_tensor(PIXELS))
    assert state.recorder.step is before
    random.seed(0)
    recorded = pipeline(pending)
    assert pending._value.data is state.recorder
    np.testing.assert_array_equal(recorded.numpy(), direct.numpy())


def test_gradients_flow_through():
    image = proa.to_tensor(np.ones((1, 4, 4), "float32"), stop_gradient=False)
    T.normalize(T.resize(T.hflip(image), 2), [0], [2]).sum().backward()
    np.testing.assert_allclose(image.grad.numpy(), np.full((1, 4, 4), 1 / 8))


RANDOM = [
    T.RandomHorizontalFlip(),
    T.RandomVerticalFlip(),
    T.RandomCrop((14, 10), padding=(1, 0), pad_if_needed=True),
    T.RandomResizedCrop(8),
    T.RandomRotation(30),
    T.RandomAffine(10, (0.2, 0.1), (0.8, 1.2), (-5, 5, -5, 5)),
    T.RandomPerspective(),
    T.RandomErasing(value="random"),
    T.RandomErasing(value=(0, 1, 0)),
    T.ColorJitter(0.4, (0.5, 1.5), 0.4, 0.1),
]


@pytest.mark.parametrize("kind", ["pil", "array", "tensor"])
@pytest.mark.parametrize("transform", RANDOM, ids=lambda transform: type(transform).__name__)
def test_random_transforms_vary_and_repeat_under_a_seed(transform, kind):
    def run():
        random.seed(1)
        return np.stack([levels(transform(KINDS[kind]())) for _ in range(8)])

    assert len(np.unique(run(), axis=0)) > 1
    np.testing.assert_array_equal(run(), run())


def test_random_rectangles_keep_to_their_ranges():
    random.seed(0)
    grid = np.arange(12).reshape(3, 4)
    assert {T.RandomCrop(2)(grid)[0, 0] for _ in range(99)} == {0, 1, 2, 4, 5, 6}
    hole = T.RandomErasing(1, (0.08, 0.08), (2, 2))(np.ones((100, 100))) == 0
    assert (hole.any(1).sum(), hole.any(0).sum()) == (40, 20)
    assert T.RandomResizedCrop(1, (1, 1), (1, 1))(np.arange(9.0)[None]).item() == 4  # nothing fits: the middle


@pytest.mark.parametrize("kind", ["pil", "array", "tensor"])
def test_erasing_in_place(kind):
    image = KINDS[kind]()
    assert T.erase(image, 1, 2, 3, 4, 0, inplace=True) is image
    np.testing.assert_allclose(levels(image), erased(), atol=1e-3)


@pytest.mark.parametrize("mode", ["constant", "reflect"])
def test_padding_keeps_a_palette(mode):
    picture = PICTURE.quantize(16)
    inside = np.asarray(T.pad(picture, 1, 0, mode).convert("RGB"))[1:-1, 1:-1]
    np.testing.assert_array_equal(inside, picture.convert("RGB"))


def test_a_subclass_transforms_several_fields_with_one_draw():
    class Shift(T.BaseTransform):
        def _get_params(self, inputs):
            return len(inputs)

        def _apply_image(self, image):
            return image + self.params

        def _apply_boxes(self, boxes):
            return boxes - self.params

    assert Shift(("image", "boxes"))((10, 20, "label")) == (13, 17, "label")


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: T.hflip("cat.png"), "hflip: expected a PIL image.*str"),
        (lambda: T.to_tensor(np.ones(784)), r"shape \[784\]"),
        (lambda: T.normalize(PIXELS, [1, 2, 3], [1, 1, 1]), r"\[12, 18, 3\] in data_format 'CHW'"),
        (lambda: T.normalize(PIXELS, 0, 0), "std must not be zero"),
        (lambda: T.Resize(0), "positive"),
        (lambda: T.resize(PIXELS, 4, "hamming"), "hamming"),
        (lambda: T.pad(PIXELS, (1, 2, 3)), "1, 2 or 4"),
        (lambda: T.pad(PIXELS, 1, (1, 2)), "3 channels"),
        (lambda: T.crop(PIXELS, -1, 0, 2, 2), "12x18"),
        (lambda: T.RandomCrop(13)(PIXELS), "pad_if_needed"),
        (lambda: T.adjust_hue(PIXELS, 0.6), "0.6"),
        (lambda: T.adjust_contrast(PIXELS.T, 1), "1 or 3 channels"),
        (lambda: T.ColorJitter(brightness=-1), "range"),
        (lambda: T.RandomHorizontalFlip(2), "prob"),
        (lambda: T.perspective(PIXELS, CORNERS, [[0, 0]] * 4), "in line"),
        (lambda: T.Resize(4, keys=("image", "mask")), "mask"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises((TypeError, ValueError, NotImplementedError), match=message):
        call()


def test_arrays_need_no_pillow_and_files_say_that_they_do():
    program = """
import sys; sys.modules["PIL"] = None
import numpy, proa
T = proa.vision.transforms
print(T.Compose([T.Resize(4), T.RandomRotation(9), T.ColorJitter(hue=0.1), T.ToTensor()])(numpy.ones((8, 8, 3))).shape)
proa.vision.image_load("cat.png")
"""
    result = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert result.stdout == "[3, 4, 4]\n"
    assert "pip install '/path/to/proa[vision]'" in result.stderr.splitlines()[-1]


def test_a_subclass_chooses_where_to_crop():
    class Corner(proa.vision.transforms.RandomCrop):
        def _get_param(self, img, output_size):
            return 1, 2, *super()._get_param(img, output_size)[2:]

    image = np.arange(20, dtype="uint8").reshape(4, 5, 1)
    np.testing.assert_array_equal(Corner(2)(image), image[1:3, 2:4])
