"""Sampling and detection, whose results and gradients `detection_cases.json` holds. Paddle 3.3.1 writes that."""

import operator

import numpy as np
import recorded

_rng = np.random.RandomState(0)


def normal(*shape):
    return _rng.standard_normal(shape).astype("float32")


def uniform(*shape):
    return _rng.random_sample(shape).astype("float32")


def boxes(count, size, shift=0):
    corner = uniform(count, 2) * size * 0.7 + shift
    return np.hstack([corner, corner + (uniform(count, 2) * 0.6 + 0.01) * size])


def call(function, *arguments, trained=0, **options):
    """The first `trained` tensors get gradients."""
    owner = "nn.functional" if "grid" in function else "vision.ops"
    return f"{owner}.{function}", arguments, options, trained


_COUNTS = np.array([3, 0, 4], "int32")
_REGIONS = normal(3, 2, 9, 11), boxes(7, 28, -4), _COUNTS, (2, 3), 0.5
_SIZES = np.array([[30, 40], [25, 20]], "int32")
_TRUTH = np.array([[[0.2, 0.3, 0.3, 0.6], [0.8, 0.6, 0.7, 0.5]], [[0.5, 0.9, 0.2, 0.25], [0, 0, 0, 0]]], "float32")
_YOLO = normal(2, 16, 6, 6), _TRUTH, np.array([[0, 2], [1, 0]], "int32"), [10, 13, 16, 30, 33, 23], [1, 2], 3, 0.4, 8
_SCORED = boxes(40, 9).reshape(2, 20, 4), uniform(2, 3, 20), 0.2, 0.15, 12, 15
_ANCHORED = uniform(2, 3, 4, 5), normal(2, 12, 4, 5), _SIZES.astype("float32"), boxes(60, 30), uniform(60, 4)
_MAPS = normal(1, 3, 3, 4), normal(1, 3, 9, 14)

CASES = {
    **{
        f"grid {mode} {padding} {len(size)}-D": call(
            "grid_sample", normal(2, 2, *size), normal(2, *out, len(out)), mode, padding, aligned, trained=2
        )
        for mode in ("bilinear", "nearest")
        for padding in ("zeros", "border", "reflection")
        for size, out, aligned in (((5, 6), (3, 4), mode == "nearest"), ((3, 4, 5), (2, 3, 4), mode != "nearest"))
    },
    "affine 2-D": call("affine_grid", normal(2, 2, 3), [2, 1, 4, 5], trained=1),
    "affine 3-D": call("affine_grid", normal(2, 3, 4), [2, 1, 3, 4, 5], False, trained=1),
    "align adaptive": call("roi_align", _REGIONS[0], _REGIONS[1] + np.float32([0, 0, 2, 2]), *_REGIONS[2:], trained=1),
    "align narrow": call("roi_align", *_REGIONS),  # Paddle's gradient is wrong for a box less than a pixel wide.
    "align fixed": call("roi_align", *_REGIONS, 2, False, trained=1),
    "roi_pool": call("roi_pool", *_REGIONS, trained=1),
    "psroi_pool": call("psroi_pool", normal(3, 12, 6, 7), *_REGIONS[1:4], 0.3, trained=1),
    "deform at rest": call(
        "deform_conv2d", normal(2, 4, 5, 6), normal(2, 18, 5, 6) * 0, normal(6, 4, 3, 3), normal(6), 1, 1, trained=4
    ),
    "deform grouped": call(
        "deform_conv2d", normal(2, 8, 7, 6), normal(2, 48, 4, 4), normal(8, 4, 3, 2), None, [2, 1], [1, 0], [1, 2], 4,
        2, uniform(2, 24, 4, 4), trained=4,
    ),
    "yolo_box": call("yolo_box", normal(2, 16, 4, 5), _SIZES, [10, 13, 16, 30], 3, 0.4, 8),
    "yolo aware": call("yolo_box", normal(2, 18, 4, 4), _SIZES, [9, 7, 6, 8], 3, 0.4, 8, False, None, 1.2, True, 0.3),
    "yolo_loss": call("yolo_loss", *_YOLO, trained=1),
    "yolo_loss mixed": call("yolo_loss", *_YOLO, uniform(2, 2), False, scale_x_y=1.2, trained=1),
    "priors": call("prior_box", *_MAPS, [2.0, 4.0], [5.0, 9.0], [2.0, 1.0, 3.0], flip=True, clip=True),
    "priors ordered": call("prior_box", *_MAPS, [2.0], [5.0], [2.0], steps=[2, 3], min_max_aspect_ratios_order=True),
    "encode": call("box_coder", boxes(5, 9), uniform(5, 4) + 0.1, boxes(3, 9), box_normalized=False),
    "decode": call("box_coder", boxes(5, 9), [0.1, 0.2, 0.3, 0.4], normal(3, 5, 4), "decode_center_size"),
    "decode by row": call("box_coder", boxes(5, 9), uniform(5, 4), normal(5, 3, 4), "decode_center_size", False, 1),
    "nms": call("nms", boxes(50, 9), 0.2),
    "nms by category": call("nms", boxes(50, 9), 0.2, uniform(50), _rng.randint(0, 4, 50), [0, 1, 3], 12),
    "matrix_nms": call("matrix_nms", *_SCORED),
    "matrix_nms gaussian": call("matrix_nms", *_SCORED, True, 2.0, -1, False, True),
    "proposals": call("generate_proposals", *_ANCHORED, 40, 12, 0.7, 4.0, 0.9, True, True),
    "no proposals": call("generate_proposals", *_ANCHORED, min_size=100.0, return_rois_num=True),
    "levels": call("distribute_fpn_proposals", boxes(7, 600), 2, 5, 4, 224, True, _COUNTS),
}  # fmt: skip


def flat(results):
    if isinstance(results, list | tuple):
        return [tensor for each in results for tensor in flat(each)]
    return [] if results is None else [results]


def _noise(shape):
    return np.random.RandomState(1).standard_normal(shape).astype("float32")


def outcome(framework, name):
    """The results, and then the gradients."""
    path, arguments, options, trained = CASES[name]
    arguments = [framework.to_tensor(each) if isinstance(each, np.ndarray) else each for each in arguments]
    leaves = [each for each in arguments if isinstance(each, framework.Tensor)][:trained]
    for each in leaves:
        each.stop_gradient = False
    results = flat(operator.attrgetter(path)(framework)(*arguments, **options))
    if trained:
        (results[0] * framework.to_tensor(_noise(results[0].shape))).sum().backward()
    return results + [each.grad for each in leaves]


if __name__ == "__main__":
    import paddle

    recorded.write(__file__, {name: outcome(paddle, name) for name in CASES})
