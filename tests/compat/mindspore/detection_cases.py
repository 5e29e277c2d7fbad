"""Operators on boxes and regions, whose results `detection_cases.json` holds. MindSpore 2.10 writes that."""

import numpy as np
import recorded

if __name__ == "__main__":
    import mindspore as ms
else:
    import proa.compat.mindspore as ms

ops = ms.ops
IMAGE = np.arange(16).reshape(1, 1, 4, 4)
ANCHORS, BOXES = [[0, 0, 10, 20], [4, 2, 9, 30]], [[1, 2, 8, 15], [3, 3, 12, 22]]
DELTAS = [[0.1, 0.2, 0.1, 0.1], [-0.3, 0.1, -0.2, 0.05]]
STANDARDISED = (0.1, 0.1, 0.0, 0.0), (0.5, 0.5, 2.0, 2.0)


def t(values):
    return ms.Tensor(np.array(values, "float32"))


CASES = {
    "uneven padding": lambda: ops.avg_pool2d(t(IMAGE), 2, 3, (0, 1, 0, 1)),
    "iou": lambda: ops.IOU()(t(ANCHORS), t(BOXES)),
    "encode": lambda: ops.BoundingBoxEncode(*STANDARDISED)(t(ANCHORS), t(BOXES)),
    "decode": lambda: ops.BoundingBoxDecode((25, 14), *STANDARDISED)(t(ANCHORS), t(DELTAS)),
    "valid": lambda: ops.CheckValid()(t(BOXES), t([10, 5, 2])),
    "suppression": lambda: ops.NMSWithMask(0.2)(t(np.c_[BOXES, [1, 2]])),
    "regions": lambda: ops.ROIAlign(1, 2, 0.5)(t(IMAGE), t([[0, 1, 1, 4, 5]])),
    "choice": lambda: ops.RandomChoiceWithMask(2)(t([[0, 2, 1], [1, 1, 0]]) == 2),
}

if __name__ == "__main__":
    recorded.write(__file__, {name: case() for name, case in CASES.items()})
