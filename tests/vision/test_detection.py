"""Sampling and detection, against numbers from Paddle 3.3.1, closed forms and finite differences."""

import operator

import numpy as np
import pytest
import recorded
import support
from PIL import Image
from vision import detection_cases
from vision.detection_cases import CASES, flat, outcome

import proa
from proa import static
from proa.nn import functional as F
from proa.vision import ops

RECORDED = recorded.read(detection_cases.__file__)


def tensor(values, dtype="float32"):
    return proa.to_tensor(np.asarray(values, dtype))


@pytest.mark.parametrize("name", CASES)
def test_results_and_gradients_are_paddles(name):
    recorded.check(outcome(proa, name), RECORDED[name])


@pytest.mark.parametrize("name", ["align adaptive", "deform grouped", "yolo_loss", "nms by category", "levels"])
def test_a_static_program_gives_the_same_bits(name):
    path, arguments, options, _ = CASES[name]
    function = operator.attrgetter(path)(proa)
    feed = {f"x{at}": each for at, each in enumerate(arguments) if isinstance(each, np.ndarray)}

    def results(make):
        given = [make(f"x{at}") if f"x{at}" in feed else each for at, each in enumerate(arguments)]
        return flat(function(*given, **options))

    expected = [each.numpy() for each in results(lambda key: proa.to_tensor(feed[key]))]
    proa.enable_static()
    try:
        with static.program_guard(static.Program(), static.Program()):
            fetches = results(lambda key: static.data(key, [None, *feed[key].shape[1:]], feed[key].dtype.name))
            found = static.Executor().run(feed=feed, fetch_list=fetches)
    finally:
        proa.disable_static()
    for actual, wanted in zip(found, expected, strict=True):
        support.assert_same_bits(actual, wanted)


def test_a_narrow_region_gets_the_gradient_of_its_result():
    def aligned(x):
        return ops.roi_align(x, tensor([[1.2, 1.0, 1.6, 3.0]]), tensor([1], "int32"), 1)

    x = support.tensor(np.ones((1, 1, 4, 4), "float32"), leaf=True)
    aligned(x).backward()
    # The result is linear, so a channel that holds a single 1 gives that pixel's slope.
    slopes = aligned(tensor(np.eye(16).reshape(1, 16, 4, 4)))
    np.testing.assert_allclose(x.grad.numpy().ravel(), slopes.numpy().ravel(), atol=1e-6)


def test_the_identity_map_reproduces_an_image():
    image = tensor(np.arange(24).reshape(1, 2, 3, 4))
    for aligned in (True, False):
        grid = F.affine_grid(tensor([np.eye(2, 3)]), image.shape, aligned)
        np.testing.assert_allclose(F.grid_sample(image, grid, align_corners=aligned).numpy(), image.numpy(), atol=1e-5)


def test_positions_far_outside_read_zeros():
    grid = tensor([[[[1e30, 0], [0, -1e30], [np.inf, np.inf], [0, 0]]]])
    assert F.grid_sample(proa.ones([1, 1, 3, 3]), grid).numpy().ravel().tolist() == [0, 0, 0, 1]


@pytest.mark.parametrize("function", [ops.roi_align, ops.roi_pool, ops.psroi_pool])
def test_no_boxes_give_no_regions_and_a_gradient_of_zeros(function):
    x = proa.ones([1, 4, 5, 5])
    x.stop_gradient = False
    y = function(x, proa.zeros([0, 4]), tensor([0], "int32"), 2)
    y.sum().backward()
    assert y.shape == [0, 1 if function is ops.psroi_pool else 4, 2, 2]
    assert not x.grad.numpy().any()


def test_a_deformable_layer_at_rest_is_a_convolution():
    layer, x = ops.DeformConv2D(4, 6, 3, 2, 1, groups=2), proa.randn([2, 4, 7, 7])
    expected = F.conv2d(x, layer.weight, layer.bias, 2, 1, groups=2)
    np.testing.assert_allclose(layer(x, proa.zeros([2, 18, 4, 4])).numpy(), expected.numpy(), atol=1e-5)


def test_true_boxes_in_one_cell_both_add_to_the_gradient():
    truth, labels = tensor([[[0.3, 0.3, 0.4, 0.5], [0.32, 0.4, 0.5, 0.4]]], "float64"), tensor([[0, 1]], "int32")
    x = tensor(np.random.default_rng(0).normal(size=(1, 7, 2, 2)), "float64")

    def loss(x):
        return ops.yolo_loss(x, truth, labels, [8, 8], [0], 2, 0.7, 8)

    expected = support.differences(lambda at: float(loss(tensor(at, "float64"))), x.numpy())
    x.stop_gradient = False
    loss(x).backward()
    support.assert_close(x.grad.numpy(), expected, 1e-6)


def test_top_k_limits_nms_without_categories():
    apart = tensor([[n, 0, n + 1, 1] for n in range(4)])
    assert ops.nms(apart, scores=tensor([1, 4, 2, 3]), top_k=2).tolist() == [1, 3]


def test_a_jpeg_file_decodes(tmp_path):
    Image.new("RGB", (6, 4), (200, 100, 50)).save(path := tmp_path / "flat.jpg", quality=100)
    data = ops.read_file(str(path))
    assert data.numpy().tobytes() == path.read_bytes()
    np.testing.assert_allclose(ops.decode_jpeg(data).numpy().T, np.full((6, 4, 3), (200, 100, 50)), atol=2)
    assert ops.decode_jpeg(data, "gray").shape == [1, 4, 6]


def _aligned(box, count):
    return ops.roi_align(proa.ones([1, 1, 4, 4]), tensor([box] * 2), tensor([count], "int32"), 2).numpy()


@pytest.mark.parametrize(
    ("misuse", "says"),
    [
        (lambda: _aligned([0, 0, 2, 2], 1), "sum of boxes_num"),
        (lambda: _aligned([0, 0, 2, 2], 3), "count in boxes_num"),
        (lambda: _aligned([0, 0, np.nan, 2], 2), "box 0 has bins"),
        (lambda: F.grid_sample(proa.ones([1, 1, 2, 2]), proa.ones([2, 2, 2, 2])), "needs a grid"),
        (lambda: F.grid_sample(proa.ones([1, 1, 2, 2]), proa.ones([1, 2, 2, 2]), "bicubic"), "mode must be"),
        (lambda: ops.DeformConv2D(1, 1, 3)(proa.ones([1, 1, 4, 4]), proa.ones([1, 18, 4, 4])), "offset must have"),
        (lambda: ops.nms(proa.ones([2, 4]), 0.3, proa.ones([2]), proa.ones([2])), "needs categories"),
        (lambda: ops.decode_jpeg(tensor([1, 2], "uint8")), "not a whole JPEG"),
    ],
)
def test_bad_input_is_named(misuse, says):
    with pytest.raises((ValueError, IndexError), match=says):
        misuse()
