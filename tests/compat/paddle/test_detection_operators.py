"""The internal operators for detection, which take names and values in turn."""

import numpy as np
import pytest
from support import tensor

import proa
import proa.compat.paddle._legacy_C_ops as operators
from proa.vision import ops

BOXES = np.float32([[0, 0, 10, 10], [1, 0, 11, 10], [20, 20, 40, 40]])  # The first two overlap by 9 / 11.
SCORES = np.float32([[0.5, 0.75, 0.625], [0.875, 0.25, 0.0625]])


def _flat(**settings):
    return [each for pair in settings.items() for each in pair]


@pytest.mark.parametrize(
    ("settings", "kept"),
    [
        ({}, [(0, 1), (0, 2), (1, 0)]),
        ({"background_label": 0}, [(1, 0)]),
        ({"keep_top_k": 2}, [(0, 1), (1, 0)]),
        ({"nms_top_k": 1}, [(0, 1), (1, 0)]),
        ({"nms_threshold": 0.9}, [(0, 1), (0, 2), (0, 0), (1, 0), (1, 1)]),
        ({"score_threshold": 0.9}, []),
    ],
)
def test_multiclass_nms(settings, kept):
    flat = _flat(**{"score_threshold": 0.1, "nms_top_k": -1, "keep_top_k": -1, "background_label": -1, **settings})
    rows, index, counts = operators.multiclass_nms3(tensor([BOXES] * 2), tensor([SCORES] * 2), None, *flat)
    assert rows.tolist() == [[label, SCORES[label, box], *BOXES[box]] for label, box in kept] * 2
    assert index.tolist() == [[start + box] for start in (0, 3) for _, box in kept]
    assert counts.tolist() == [len(kept)] * 2

    by_class = tensor(np.stack([BOXES] * 2, 1)), tensor(SCORES.T)
    _, index, _ = operators.multiclass_nms3(*by_class, proa.to_tensor([3]), *flat)
    assert index.tolist() == [[2 * box + label] for label, box in sorted(kept)]
    with pytest.raises(ValueError, match="rois_num counts 2"):
        operators.multiclass_nms3(*by_class, proa.to_tensor([2]), *flat)


def test_the_others_are_the_public_functions_with_older_defaults():
    boxes, image, spread = tensor(BOXES), proa.ones([1, 3, 2, 2]), [0.1, 0.1, 0.2, 0.2]
    limits = {"score_threshold": 0.1, "post_threshold": 0.1, "nms_top_k": 3, "keep_top_k": 3}
    levels = {"min_level": 2, "max_level": 3, "refer_level": 3, "refer_scale": 11}
    scored = boxes[None], tensor(SCORES[None])
    proposing = image[:, :, :1, :1], proa.zeros([1, 12, 1, 1]), proa.to_tensor([[30.0, 30]]), boxes, boxes
    pairs = [
        (operators.prior_box(image, image, "min_sizes", [1.0], "aspect_ratios", [2.0], "step_w", 3, "step_h", 1)[0],
         ops.prior_box(image, image, [1.0], None, [2.0], flip=True, clip=True, steps=[3, 1])[0]),
        (operators.box_coder(boxes, None, boxes, "variance", spread), ops.box_coder(boxes, spread, boxes)),
        (operators.matrix_nms(*scored, *_flat(**limits))[2], ops.matrix_nms(*scored, **limits)[1]),
        (operators.distribute_fpn_proposals(boxes, None, 2, 2, *_flat(**levels))[0][1], boxes),
        (operators.generate_proposals_v2(*proposing, "post_nms_topN", 2)[0],
         ops.generate_proposals(*proposing, post_nms_top_n=2, pixel_offset=True)[0]),
    ]  # fmt: skip
    for actual, expected in pairs:
        assert actual.tolist() == expected.tolist()
    with pytest.raises(TypeError, match="names and values in turn"):
        operators.box_coder(boxes, None, boxes, "axis")
