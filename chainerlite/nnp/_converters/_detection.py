"""Functions of boxes. The boxes are read on the host, and get no gradient."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from chainerlite import functions as F
from chainerlite._autograd import Variable
from chainerlite._kernels.regions import Region, Side, aligned_side
from chainerlite.backend._arrays import Array, Shape, to_host
from chainerlite.functions._poolings.regions import Bins, ReadRegions
from chainerlite.nnp._call import Call
from chainerlite.nnp._converters._settings import sizes
from chainerlite.nnp._errors import NnpError
from chainerlite.nnp._limits import expect_room
from chainerlite.nnp._registry import converter


@dataclasses.dataclass(frozen=True)
class _AlignedBins(Bins):
    """nnabla's boxes are (image, x, y, x, y), and start half a pixel earlier."""

    sampling_ratio: int = 0
    size_limit: int = 0

    def regions(self, rois: np.ndarray, images: np.ndarray | None = None) -> list[Region]:
        corners = rois[:, [[2, 1], [4, 3]]] * np.array(self.scale, np.float32) - 0.5
        found, last = [], self.shape[0] - 1
        for box, (image, pair) in enumerate(zip(rois[:, 0], corners, strict=True)):
            if not (0 <= image < last + 1 and np.isfinite(pair).all()):
                raise NnpError(f"needs finite boxes in images 0 to {last}, got {rois[box]}")
            rows, columns = map(self._side, (0, 1), *pair)
            if rows and columns:
                found.append(Region(box, int(image), rows, columns))
        return found

    def _side(self, axis: int, start: Any, end: Any) -> Side | None:
        bins, size = self.outsize[axis], self.shape[2 + axis]
        step = (end - start) / np.float32(bins)
        samples = self.sampling_ratio if self.sampling_ratio > 0 else math.ceil(step)
        if samples < 1:  # a box with no area gives 0, where nnabla divides 0 by 0
            return None
        expect_room((bins, samples, size), self.size_limit)
        return aligned_side(float(start), float(end - start), bins, size, True, samples)


@converter("RoiAlign")
def roi_align(
    x: Variable,
    boxes: Variable,
    *,
    output_size: Shape,
    spatial_scale: Sequence[float],
    sampling_ratio: int,
    channel_last: bool,
    call: Call,
) -> Variable:
    if x.ndim != 4 or boxes.shape[1:] != (5,):
        raise NnpError("needs x with 4 axes, and boxes of shape (count, 5)")
    if len(output_size) != 2 or len(spatial_scale) != 2:
        got = f"{output_size} and {spatial_scale}"
        raise NnpError(f"output_size and spatial_scale must each be (y, x), got {got}")
    x = F.moveaxis(x, -1, 1) if channel_last else x
    shape = call.shape((len(boxes), x.shape[1], *sizes("output_size", output_size, 2, 1)))
    cut = "RoiAlign", x.shape, shape[2:], tuple(spatial_scale), True
    y = ReadRegions(_AlignedBins(*cut, None, sampling_ratio, call._size_limit), 1)(x, boxes)
    return F.moveaxis(y, 1, -1) if channel_last else y


def _from_centres(boxes: np.ndarray) -> np.ndarray:
    """Turns centre and size into the two lowest coordinates, the two highest, and the area."""
    centre, size = boxes[..., :2], boxes[..., 2:4]
    area = size.prod(-1, keepdims=True)
    return np.concatenate([centre - size / 2, centre + size / 2, area], -1)


def _from_corners(boxes: np.ndarray) -> np.ndarray:
    """Does the same for any two opposite corners."""
    low, high = (f(boxes[..., :2], boxes[..., 2:]) for f in (np.minimum, np.maximum))
    return np.concatenate([low, high, (high - low).prod(-1, keepdims=True)], -1)


def _overlaps(box: np.ndarray, others: np.ndarray, limit: float) -> np.ndarray:
    """Says for which of the others the intersection over the union exceeds the limit."""
    sides = np.minimum(box[2:4], others[:, 2:4]) - np.maximum(box[:2], others[:, :2])
    shared = sides.clip(0).prod(1)
    return shared / np.where(shared > 0, box[4] + others[:, 4] - shared, 1) > limit


def _best_first(scores: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    (candidates,) = wanted.nonzero()
    return candidates[np.argsort(-scores[candidates], kind="stable")]


def _survivors(boxes: np.ndarray, order: np.ndarray, limit: float, most: int) -> list[int]:
    """Takes boxes in that order, leaving out each that overlaps one already taken."""
    taken: list[int] = []
    while len(order) and len(taken) < most:
        taken.append(order[0])
        order = order[1:][~_overlaps(boxes[order[0]], boxes[order[1:]], limit)]
    return taken


@converter("NmsDetection2d")
def nms_detection_2d(
    x: Variable, *, thresh: float, nms: float, nms_per_class: bool, call: Call
) -> Array:
    if x.ndim != 3 or x.shape[2] < 6:
        raise NnpError("needs x of shape (batch, boxes, 5 + classes)")
    y = to_host(x.array).copy()
    objectness, scores = y[..., 4:5], y[..., 5:]
    objectness[objectness < thresh] = 0
    scores *= objectness
    scores[scores < thresh] = 0
    for rows, boxes in zip(y, _from_centres(y), strict=True):
        if nms_per_class:
            for column in rows.T[5:]:
                order = _best_first(column, column != 0)
                column[np.setdiff1d(order, _survivors(boxes, order, nms, len(order)))] = 0
        else:  # here even a suppressed box suppresses others
            order = _best_first(rows[:, 4], rows[:, 4] != 0)
            ranked = boxes[order]
            lost = [i for n, i in enumerate(order) if _overlaps(ranked[n], ranked[:n], nms).any()]
            rows[lost, 4:] = 0
    return call.device.send(y)


@converter("ONNXNonMaxSuppression")
def onnx_non_max_suppression(
    boxes: Variable,
    scores: Variable,
    *,
    center_point_box: int,
    max_output_boxes_per_class: int,
    iou_threshold: float,
    score_threshold: float,
    call: Call,
) -> Array:
    if scores.ndim != 3 or boxes.shape != (len(scores), scores.shape[2], 4):
        raise NnpError("needs boxes (batch, count, 4) and scores (batch, classes, count)")
    if center_point_box not in (0, 1):
        raise NnpError(f"center_point_box must be 0 or 1, got {center_point_box}")
    if (most := max_output_boxes_per_class) < 0:
        raise NnpError(f"max_output_boxes_per_class must be 0 or more, got {most}")
    outlines = (_from_centres if center_point_box else _from_corners)(to_host(boxes.array))
    values, found = to_host(scores.array), []
    for image, label in np.ndindex(scores.shape[:2]):
        order = _best_first(values[image, label], values[image, label] >= score_threshold)
        found += [
            (image, label, i) for i in _survivors(outlines[image], order, iou_threshold, most)
        ]
    return call.device.send(np.array(found, boxes.dtype).reshape(len(found), 3))
