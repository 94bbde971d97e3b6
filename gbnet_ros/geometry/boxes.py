"""Upright boxes, as rows of (x, y, z, length, width, height, yaw) about their centres."""

import numpy as np
import shapely
from numpy.typing import ArrayLike

from gbnet_ros.arrays import Floats, Mask

_CORNERS = np.array([[1, 1], [-1, 1], [-1, -1], [1, -1]]) / 2


def turn(xy: Floats, yaw: Floats | float) -> Floats:
    """Rotate vectors [..., 2] anticlockwise by `yaw` [...]."""
    cos, sin = np.cos(yaw), np.sin(yaw)
    x, y = xy[..., 0], xy[..., 1]
    return np.stack([cos * x - sin * y, sin * x + cos * y], axis=-1)


def move_boxes(boxes: Floats, matrix: Floats, shift: ArrayLike) -> Floats:
    """Apply a rotation or mirroring that leaves z nearly up, and then a shift."""
    ahead = np.column_stack([np.cos(boxes[:, 6]), np.sin(boxes[:, 6])]) @ matrix[:2, :2].T
    centres = boxes[:, :3] @ matrix.T + np.asarray(shift)
    return np.column_stack([centres, boxes[:, 3:6], np.arctan2(ahead[:, 1], ahead[:, 0])])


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
    """Return the four corners seen from above, [B, 4, 2]."""
    return turn(boxes[:, None, 3:5] * _CORNERS, boxes[:, None, 6]) + boxes[:, None, :2]


def corners(boxes: Floats) -> Floats:
    """Return the bottom four corners and then the top four, [B, 8, 3]."""
    z = boxes[:, None, 2] + boxes[:, None, 5] * np.repeat([-0.5, 0.5], 4)
    return np.dstack([np.tile(footprints(boxes), (1, 2, 1)), z])


def contains(boxes: Floats, points: Floats, margin_m: float = 0.0) -> Mask:
    """Return [B, N]: which of the points [N, 3] lie in which box."""
    offsets = points - boxes[:, None, :3]
    half = boxes[:, None, 3:6] / 2 + margin_m
    flat = np.abs(turn(offsets[..., :2], -boxes[:, None, 6]))
    return np.asarray((flat <= half[..., :2]).all(-1) & (np.abs(offsets[..., 2]) <= half[..., 2]))


def iou_bev(first: Floats, second: Floats, pairs: Mask | bool = True) -> Floats:
    """Return the bird's-eye intersection over union, [A, B], of the chosen `pairs`."""
    radii = [np.hypot(boxes[:, 3], boxes[:, 4]) / 2 for boxes in (first, second)]
    apart = np.linalg.norm(first[:, None, :2] - second[:, :2], axis=-1)
    i, j = np.nonzero(pairs & (apart < radii[0][:, None] + radii[1]))
    a, b = first[i], second[j]
    polygons = shapely.polygons(footprints(a)), shapely.polygons(footprints(b))
    # Snapping to a grid keeps GEOS exact where edges nearly coincide.
    shared = shapely.area(shapely.intersection(*polygons, grid_size=1e-6))
    iou = np.zeros(apart.shape)
    iou[i, j] = shared / np.maximum(a[:, 3] * a[:, 4] + b[:, 3] * b[:, 4] - shared, 1e-12)
    return iou
