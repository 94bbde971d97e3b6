"""Rays that hit nothing, which simulators and some drivers report at their greatest range."""

import numpy as np

from gbnet_ros.utils.arrays import Floats, Ints, kernel

# No real surface puts this many of a scan's farthest returns at one range, to float32's precision.
_MIN_MISSES, _EXACT_SHARE = 20, 2e-6
_EXACT_MAJORITY = 0.9  # The others near that range are then real.
# A simulator may add its range noise to them. They are then a thin shell, with little just inside,
_SHELL_M, _MIN_CONTRAST = 0.2, 10
# larger than any round room,
_MIN_RADIUS_M = 10.0
# and wider and higher than a flat wall's patch or one beam's ring at that range could be.
_MIN_BEARINGS, _BEARING_STEP = 12, np.radians(5)
_MIN_ELEVATIONS, _ELEVATION_STEP = 3, np.radians(1)


def find_misses(points: Floats) -> Ints:
    """Return the rows of `points` [N, 3], about the sensor, that lie on a shell of misses."""
    rows, ranges = _outermost(points, 2 * _SHELL_M)
    if len(rows) < _MIN_MISSES:
        return rows[:0]
    farthest = ranges.max()
    in_shell = ranges > farthest - _SHELL_M
    is_thin = in_shell.sum() >= max(_MIN_MISSES, _MIN_CONTRAST * (~in_shell).sum())
    exact = rows[ranges >= farthest * (1 - _EXACT_SHARE)]
    if len(exact) > max(_MIN_MISSES, _EXACT_MAJORITY * in_shell.sum()):
        return exact
    if is_thin and farthest > _MIN_RADIUS_M and _is_spherical(points[rows[in_shell]], farthest):
        return rows[in_shell]
    return exact if len(exact) >= _MIN_MISSES else rows[:0]


def _is_spherical(points: Floats, radius_m: float) -> bool:
    bearings = np.arctan2(points[:, 1], points[:, 0]) // _BEARING_STEP
    elevations = np.arcsin((points[:, 2] / radius_m).clip(-1, 1)) // _ELEVATION_STEP
    return (
        len(np.unique(bearings)) >= _MIN_BEARINGS and len(np.unique(elevations)) >= _MIN_ELEVATIONS
    )


@kernel
def _outermost(points: Floats, depth_m: float) -> tuple[Ints, Floats]:
    """Return the rows and ranges of the points within `depth_m` of the farthest."""
    flat, squares = points.ravel(), np.empty(len(points), np.float32)
    for i in range(len(points)):
        squares[i] = flat[3 * i] ** 2 + flat[3 * i + 1] ** 2 + flat[3 * i + 2] ** 2
    # Positive floats sort as their bits do, and a maximum of integers vectorises.
    most = np.zeros(1, np.int32)
    most[0] = squares.view(np.int32).max() if len(points) else 0
    least = max(np.sqrt(most.view(np.float32)[0]) - depth_m, 0.0)
    rows = np.flatnonzero(squares >= np.float32(least**2))
    return rows, np.sqrt(squares[rows])
