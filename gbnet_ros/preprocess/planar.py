"""A 2D laser scan, which cuts through obstacles and shows no ground."""

import numpy as np

from gbnet_ros.utils.arrays import Floats

_MIN_POINTS = 3
_THICKNESS_M = 0.01  # a 2D scan has its noise along the rays, so it is flatter than any floor
_MAX_RANGE_JUMP = 0.1


def scan_plane_normal(sample: Floats, expected_up: Floats) -> Floats | None:
    """Return the normal of the plane that holds a 2D scan's points [N, 3]; None for other clouds.

    A bare floor is a plane too, but it has many ranges at each bearing, and a 2D scan has one.
    """
    if len(sample) < _MIN_POINTS:
        return None
    spread = sample - sample.mean(0)
    # The small prior decides for a straight wall, which lies in many planes.
    prior = _THICKNESS_M**2 * np.outer(expected_up, expected_up)
    normal, *axes = np.linalg.eigh(spread.T @ spread / len(sample) - prior)[1].T
    if np.abs(spread @ normal).max() > _THICKNESS_M:
        return None
    x, y = (sample @ axis for axis in axes)
    ranges = np.hypot(x, y)[np.argsort(np.arctan2(y, x))]
    if np.median(np.abs(np.diff(ranges)) / (ranges[1:] + _THICKNESS_M)) > _MAX_RANGE_JUMP:
        return None
    return normal if normal @ expected_up >= 0 else -normal
