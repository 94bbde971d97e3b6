"""Upright boxes, as rows of (x, y, z, length, width, height, yaw) about their centres."""

import numpy as np
from numpy.typing import ArrayLike

from gbnet_ros.utils.arrays import Floats, Ints, Mask, kernel

_CORNERS = np.array([[1, 1], [-1, 1], [-1, -1], [1, -1]]) / 2


def turn(xy: Floats, yaw: Floats | float) -> Floats:
    """Rotate vectors [..., 2] anticlockwise by `yaw` [...]."""
    cos, sin = np.cos(yaw), np.sin(yaw)
    x, y = xy[..., 0], xy[..., 1]
    return np.stack([cos * x - sin * y, sin * x + cos * y], axis=-1)


def yaw_matrix(yaw: float) -> Floats:
    cos, sin = np.cos(yaw), np.sin(yaw)
    return np.array([[cos, -sin, 0], [sin, cos, 0], [0, 0, 1]])


def move_boxes(boxes: Floats, matrix: Floats, shift: ArrayLike) -> Floats:
    """Apply a rotation or mirroring that leaves z nearly up, and then a shift."""
    ahead = np.column_stack([np.cos(boxes[:, 6]), np.sin(boxes[:, 6])]) @ matrix[:2, :2].T
    centres = boxes[:, :3] @ matrix.T + np.asarray(shift)
    return np.column_stack([centres, boxes[:, 3:6], np.arctan2(ahead[:, 1], ahead[:, 0])])


def scaled(boxes: Floats, factor: float) -> Floats:
    return boxes * (*[factor] * 6, 1)


def grown(visible: Floats, size: tuple[float, float, float]) -> Floats:
    """Grow boxes, whose x axes point away from the sensor, backwards and downwards to `size`."""
    length, width, height = size
    least = np.where(visible[:, 3:4] > visible[:, 4:5], size, (width, length, height))
    more = (least - visible[:, 3:6]).clip(0)
    shift = np.column_stack([turn(more[:, :2] * (0.5, 0), visible[:, 6]), -more[:, 2] / 2])
    return np.column_stack([visible[:, :3] + shift, visible[:, 3:6] + more, visible[:, 6]])


def stand_on_plane(boxes: Floats, within_m: float) -> Floats:
    """Extend to z = 0 the boxes that nearly reach it, whose feet were taken for the plane."""
    bottoms, result = boxes[:, 2] - boxes[:, 5] / 2, boxes.copy()
    result[:, [2, 5]] += np.where(bottoms < within_m, bottoms, 0)[:, None] * (-0.5, 1)
    return result


def longest_first(boxes: Floats) -> Floats:
    """Return the same boxes with length at least width, and yaw within a quarter turn of 0."""
    wide = boxes[:, 4] > boxes[:, 3]
    result = np.where(wide[:, None], boxes[:, [0, 1, 2, 4, 3, 5, 6]], boxes)
    result[:, 6] = wrap(boxes[:, 6] + wide * np.pi / 2, np.pi)
    return result


def wrap(angles: Floats, period: float) -> Floats:
    """Bring angles within half a period of 0."""
    return (angles + period / 2) % period - period / 2


def footprints(boxes: Floats) -> Floats:
    """Return the four corners visible from above, [B, 4, 2]."""
    return turn(boxes[:, None, 3:5] * _CORNERS, boxes[:, None, 6]) + boxes[:, None, :2]


def corners(boxes: Floats) -> Floats:
    """Return the bottom four corners and then the top four, [B, 8, 3]."""
    z = boxes[:, None, 2] + boxes[:, None, 5] * np.repeat([-0.5, 0.5], 4)
    return np.dstack([np.tile(footprints(boxes), (1, 2, 1)), z])


def contains(boxes: Floats, points: Floats, margin_m: float = 0.0) -> Mask:
    """Return [B, N]: which of the points [N, 3] lie in which box."""
    points = np.require(points, np.result_type(points, np.float32), ["C", "A", "W"])
    boxes, everything = np.array(boxes, np.float64, order="C"), np.array([0, len(points)])
    inside = np.empty((len(boxes), len(points)), bool)
    for b in range(len(boxes)):
        inside[b] = distance_outside(boxes[b : b + 1], points, everything) <= margin_m
    return inside


def extend_boxes(boxes: Floats, beyond: Floats) -> Floats:
    """Move each face outwards by `beyond` [B, 2, 3]: the low and the high end of each axis."""
    shift = (beyond[:, 1] - beyond[:, 0]) / 2
    shift[:, :2] = turn(shift[:, :2], boxes[:, 6])
    return boxes + np.column_stack([shift, beyond.sum(1), np.zeros(len(boxes))])


@kernel
def box_distance(point: Floats, box: Floats, cos: float, sin: float) -> float:
    """Return how far past the box's farthest face a point lies; negative inside.

    `cos` and `sin` are those of the box's yaw.
    """
    x, y, z = _in_box_frame(point, box, cos, sin)
    return max(abs(x) - box[3] / 2, abs(y) - box[4] / 2, abs(z) - box[5] / 2)


@kernel
def distance_outside(boxes: Floats, points: Floats, starts: Ints) -> Floats:
    """Return [N]: the `box_distance` of each of `points[starts[b]:starts[b + 1]]` to box b."""
    distances = np.empty(len(points))
    for b in range(len(boxes)):
        box, cos, sin = boxes[b], np.cos(boxes[b, 6]), np.sin(boxes[b, 6])
        for i in range(np.uint32(starts[b]), np.uint32(starts[b + 1])):
            distances[i] = box_distance(points[i], box, cos, sin)
    return distances


@kernel
def overhangs(boxes: Floats, points: Floats, starts: Ints) -> Floats:
    """Return [B, 2, 3]: how far each box's group of points reaches past each of its faces."""
    beyond = np.empty((len(boxes), 2, 3))
    for b in range(len(boxes)):
        box, cos, sin = boxes[b], np.cos(boxes[b, 6]), np.sin(boxes[b, 6])
        x0 = y0 = z0 = np.inf
        x1 = y1 = z1 = -np.inf
        for i in range(np.uint32(starts[b]), np.uint32(starts[b + 1])):
            x, y, z = _in_box_frame(points[i], box, cos, sin)
            x0, y0, z0 = min(x0, x), min(y0, y), min(z0, z)
            x1, y1, z1 = max(x1, x), max(y1, y), max(z1, z)
        for k, (low, high) in enumerate(((x0, x1), (y0, y1), (z0, z1))):
            beyond[b, 0, k], beyond[b, 1, k] = -low - box[3 + k] / 2, high - box[3 + k] / 2
    return beyond


@kernel
def _in_box_frame(point: Floats, box: Floats, cos: float, sin: float) -> tuple[float, float, float]:
    x, y = point[0] - box[0], point[1] - box[1]
    return cos * x + sin * y, cos * y - sin * x, point[2] - box[2]
