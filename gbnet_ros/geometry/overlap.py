"""How much upright boxes overlap, and the suppression of doubles."""

import numpy as np

from gbnet_ros.utils.arrays import Floats, Ints, kernel


def iou_bev(first: Floats, second: Floats) -> Floats:
    """Return the bird's-eye intersection over union, [A, B]."""
    return _ious(_rows(first), _rows(second), False)


def iou_3d(first: Floats, second: Floats) -> Floats:
    return _ious(_rows(first), _rows(second), True)


def suppress(boxes: Floats, classes: Ints, alike_iou: float, other_iou: float) -> Ints:
    """Oriented NMS on boxes in falling order of score: return the box that each one yields to.

    A box that is kept yields to itself. The two limits are for the same class and for another.
    """
    return _suppress(_rows(boxes), classes.astype(np.int64), alike_iou, other_iou)


def _rows(boxes: Floats) -> Floats:
    return np.require(boxes, np.float64, ["C", "A", "W"])


@kernel
def _ious(first: Floats, second: Floats, solid: bool) -> Floats:
    ious, scratch = np.empty((len(first), len(second))), np.empty((2, 16, 2))
    for i in range(len(first)):
        for j in range(len(second)):
            ious[i, j] = _iou(first[i], second[j], solid, scratch)
    return ious


@kernel
def _suppress(boxes: Floats, classes: Ints, alike_iou: float, other_iou: float) -> Ints:
    leaders, scratch = np.arange(len(boxes)), np.empty((2, 16, 2))
    for i in range(len(boxes)):
        for j in range(i + 1, len(boxes) if leaders[i] == i else 0):
            limit = alike_iou if classes[i] == classes[j] else other_iou
            if leaders[j] == j and _iou(boxes[i], boxes[j], True, scratch) > limit:
                leaders[j] = i
    return leaders


@kernel
def _iou(a: Floats, b: Floats, solid: bool, scratch: Floats) -> float:
    dx, dy = a[0] - b[0], a[1] - b[1]
    if not 2 * (dx * dx + dy * dy) < a[3] ** 2 + a[4] ** 2 + b[3] ** 2 + b[4] ** 2:
        return 0.0
    shared, first, second = _shared_area(a, b, scratch), a[3] * a[4], b[3] * b[4]
    if solid:
        shared *= max(0.0, min(a[5], b[5], (a[5] + b[5]) / 2 - abs(a[2] - b[2])))
        first, second = first * a[5], second * b[5]
    return min(1.0, shared / max(first + second - shared, 1e-12))


@kernel
def _shared_area(a: Floats, b: Floats, scratch: Floats) -> float:
    """Cut a's footprint by b's four sides, in b's frame."""
    dx, dy, cos, sin = a[0] - b[0], a[1] - b[1], np.cos(b[6]), np.sin(b[6])
    x, y = cos * dx + sin * dy, cos * dy - sin * dx
    cos, sin = np.cos(a[6] - b[6]), np.sin(a[6] - b[6])
    old, new = scratch[0], scratch[1]
    for corner, (u, v) in enumerate(((0.5, 0.5), (-0.5, 0.5), (-0.5, -0.5), (0.5, -0.5))):
        old[corner, 0] = x + cos * u * a[3] - sin * v * a[4]
        old[corner, 1] = y + sin * u * a[3] + cos * v * a[4]
    count = 4
    for axis, sign in ((0, 1.0), (0, -1.0), (1, 1.0), (1, -1.0)):
        kept = 0
        for i in range(count):
            j = (i + 1) % count
            here, there = (
                b[3 + axis] / 2 - sign * old[i, axis],
                b[3 + axis] / 2 - sign * old[j, axis],
            )
            if here >= 0:
                new[kept, 0], new[kept, 1] = old[i, 0], old[i, 1]
                kept += 1
            if here * there < 0:
                for k in range(2):
                    new[kept, k] = old[i, k] + (old[j, k] - old[i, k]) * here / (here - there)
                kept += 1
        old, new, count = new, old, kept
    twice = 0.0
    for i in range(count):
        twice += old[i, 0] * old[(i + 1) % count, 1] - old[i, 1] * old[(i + 1) % count, 0]
    return abs(twice) / 2
