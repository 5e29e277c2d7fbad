"""Operations for detection. A box is (left, top, right, bottom) unless its function says otherwise."""

from proa.vision.ops._boxes import box_coder, prior_box
from proa.vision.ops._deformable import deform_conv2d
from proa.vision.ops._files import decode_jpeg, read_file
from proa.vision.ops._layers import ConvNormActivation, DeformConv2D, PSRoIPool, RoIAlign, RoIPool
from proa.vision.ops._regions import psroi_pool, roi_align, roi_pool
from proa.vision.ops._selection import distribute_fpn_proposals, generate_proposals, matrix_nms, nms
from proa.vision.ops._yolo import yolo_box, yolo_loss

__all__ = [
    "roi_align", "roi_pool", "psroi_pool", "deform_conv2d", "nms", "matrix_nms", "generate_proposals",
    "distribute_fpn_proposals", "yolo_box", "yolo_loss", "prior_box", "box_coder", "read_file", "decode_jpeg",
    "RoIAlign", "RoIPool", "PSRoIPool", "DeformConv2D", "ConvNormActivation",
]  # fmt: skip
