"""Functions of boxes."""

import numpy as np

from tests.nnp.table.row import Row, uniform

REGIONS = np.array(
    [[1, 0.3, 1.2, 5.1, 9.9], [0, -4, -3, 2.2, 5], [1, 3, 2, 3.5, 30], [0, 40, 0, 50, 4]]
)
BOXES, SCORES = uniform(0, 1, 2, 12, 4), uniform(0, 1, 2, 3, 12)


def aligned(**fields):
    return Row("RoiAlign", (2, 3, 6, 7), REGIONS, output_size=(2, 3), grads=[0], **fields)


def onnx(most, **fields):
    return Row(
        "ONNXNonMaxSuppression", BOXES, SCORES, grads=(), max_output_boxes_per_class=most, **fields
    )


ROWS = [
    aligned(spatial_scale=(0.5, 1), sampling_ratio=-1),
    aligned(spatial_scale=(1, 0.7), sampling_ratio=2),
    Row("NmsDetection2d", uniform(0, 1, 2, 14, 8), thresh=0.2, nms=0.15),
    Row("NmsDetection2d", uniform(0, 1, 2, 14, 8), thresh=0.1, nms=0.15, nms_per_class=True),
    onnx(20, iou_threshold=0.1, score_threshold=0.3),
    onnx(3, iou_threshold=0.2, center_point_box=1),
    onnx(0),
]
