"""Self-filtering: returns from the robot's own body, known by evidence that no person can give.

There are two kinds. A level sheet that surrounds the sensor is a roof or a deck. And what stays
fixed to the sensor while the world goes by is carried along. All else is an obstacle.
"""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from gbnet_ros.geometry.level import Level
from gbnet_ros.geometry.neighbours import has_neighbour
from gbnet_ros.utils.arrays import Floats, Ints, Mask, kernel

# Robots scale with their sensor's height: a car's bonnet ends 1.5 heights from its roof LiDAR.
_REACH_HEIGHTS, _MAX_REACH_M = 1.6, 4.0
# What reaches lower may stand on the ground, and what reaches higher may stand beside the robot.
_LOWEST_HEIGHTS, _HIGHEST_HEIGHTS = 0.4, 1.05
_CELL_M = 0.1
_MAX_SHEET_RISE_M = 0.15  # across three cells: a curved roof passes, a chest or a head does not
_MAX_SHEET_GAP = np.radians(120)
_NEIGHBOURS = np.ones((3, 3), bool)

_FIXED_M = 0.04  # above a LiDAR's range noise, and below the sway of a walking person
_VOXEL_M = 0.025
_MEMORY = 0.8
_MIN_PRESENCE = 0.7  # two misses in a row end a candidate
_MIN_BODY_PRESENCE = 0.05  # a learned part may be hidden for 13 frames
_STRIDE_M, _STRIDES = 1.0, 8
_MIN_LANDMARKS, _MOVED_SHARE = 5, 0.75  # passing traffic does not move three quarters of a scene
_RAIL_M = 0.2  # how far a wall or a rail may stray from a straight line
_RAIL_REACH_M = 20.0


@dataclass(frozen=True)
class _Nearby:
    """The standing returns close to the sensor, on a bird's-eye grid."""

    rows: Ints
    cells: tuple[Ints, Ints]
    low: Floats  # of each cell and its eight neighbours
    high: Floats

    @classmethod
    def of(cls, points: Floats, standing: Mask, reach_m: float) -> "_Nearby":
        rows, u, v, low, high = _grid(points, standing, reach_m)
        if len(rows):
            low, high = ndimage.minimum_filter(low, 3), ndimage.maximum_filter(high, 3)
        return cls(rows, (u, v), low, high)


class BodyFilter:
    """Call `find` for each frame, and then `follow` with the objects that were tracked in it."""

    def __init__(self) -> None:
        self._spots: Floats = np.zeros((0, 3))  # candidates, in the sensor's own frame
        self._presence: Floats = np.zeros(0)
        self._strides: Ints = np.zeros(0, int)
        self._landmarks: dict[int, Floats] = {}

    def find(self, points: Floats, standing: Mask, level: Level) -> Ints:
        """Return the rows of the levelled `points` that are the body, of those `standing`."""
        height_m = level.height_m
        if height_m <= _CELL_M:
            return np.zeros(0, np.int64)
        near = _Nearby.of(points, standing, _reach_m(level))
        carried = (near.low[near.cells] > _LOWEST_HEIGHTS * height_m) & (
            near.high[near.cells] < _HIGHEST_HEIGHTS * height_m
        )
        body = _surrounding_sheet(near, carried)
        others = carried & ~body
        body[others] = self._match((points[near.rows[others]] - (0, 0, height_m)) @ level.rotation)
        return near.rows[body]

    def follow(
        self, points: Floats, standing: Mask, level: Level, ids: Ints, centres: Floats
    ) -> None:
        """Count a stride for each candidate whenever the tracked objects have gone by one."""
        if not len(self._spots):
            self._landmarks = {}
            return
        now = dict(zip(ids.tolist(), centres[:, :2], strict=True))
        shifts = np.array([now[i] - then for i, then in self._landmarks.items() if i in now])
        if len(shifts) >= _MIN_LANDMARKS:
            way = np.median(shifts, axis=0)
            way /= max(float(np.linalg.norm(way)), 1e-6)
            if np.mean(shifts @ way > _STRIDE_M) < _MOVED_SHARE:
                return
            self._strides += 1
            # Most candidates are passing things, and are gone before their second stride.
            rows = np.flatnonzero((self._strides > 1) & (self._strides <= _STRIDES))
            if len(rows):
                spots = self._spots[rows] @ level.rotation.T + (0, 0, level.height_m)
                along = _runs_along(spots, points.compress(standing, 0), way, _reach_m(level))
                self._strides[rows[along]] = 0
        self._landmarks = now

    def _match(self, xyz: Floats) -> Mask:
        """Update the candidates with this frame's returns, and tell which lie on learned ones."""
        keys = np.floor(xyz / _VOXEL_M).astype(np.int64) @ (1 << 40, 1 << 20, 1)
        _, voxels, counts = np.unique(keys, return_inverse=True, return_counts=True)
        spots = np.column_stack([np.bincount(voxels, axis) / counts for axis in xyz.T])
        self._presence += (1 - _MEMORY) * (
            has_neighbour(self._spots, spots, _FIXED_M) - self._presence
        )
        learned = self._strides >= _STRIDES
        body = has_neighbour(spots, self._spots[learned], _FIXED_M)

        kept = self._presence > np.where(learned, _MIN_BODY_PRESENCE, _MIN_PRESENCE)
        new = spots[~has_neighbour(spots, self._spots[kept], _VOXEL_M)]
        self._spots = np.vstack([self._spots[kept], new])
        self._presence = np.append(self._presence[kept], np.ones(len(new)))
        self._strides = np.append(self._strides[kept], np.zeros(len(new), int))
        return body[voxels]


def _reach_m(level: Level) -> float:
    return min(_REACH_HEIGHTS * level.height_m, _MAX_REACH_M)


def _surrounding_sheet(near: _Nearby, carried: Mask) -> Mask:
    """Tell which nearby returns make one connected, level surface on all sides of the sensor."""
    level = carried & (near.high[near.cells] - near.low[near.cells] < _MAX_SHEET_RISE_M)
    body = np.zeros(len(level), bool)
    if not level.any():
        return body
    grid = np.zeros(near.low.shape, bool)
    grid[near.cells[0][level], near.cells[1][level]] = True
    labels, count = ndimage.label(grid, _NEIGHBOURS)
    for sheet in range(1, count + 1):
        u, v = (cells + 0.5 - len(grid) / 2 for cells in np.nonzero(labels == sheet))
        bearings = np.sort(np.arctan2(v, u))
        if np.diff(bearings, append=bearings[0] + 2 * np.pi).max() < _MAX_SHEET_GAP:
            body |= labels[near.cells] == sheet
    return body


def _runs_along(spots: Floats, points: Floats, way: Floats, reach_m: float) -> Mask:
    """Tell which spots continue along the `way` travelled: a parallel wall looks fixed too."""
    across = np.array([[-way[1], 0, 0], [way[0], 0, 0], [0, 0, 1]])
    distances, section = np.hypot(points[:, 0], points[:, 1]), points @ across
    beyond = (distances > reach_m) & (distances < _RAIL_REACH_M) & (np.abs(section[:, 0]) < reach_m)
    return has_neighbour(spots @ across, section[beyond], _RAIL_M)


@kernel
def _grid(
    points: Floats, standing: Mask, reach_m: float
) -> tuple[Ints, Ints, Ints, Floats, Floats]:
    """Return the standing rows within reach, their cells, and each cell's lowest and highest z."""
    half = int(reach_m / _CELL_M) + 1
    low = np.full((2 * half, 2 * half), np.inf, np.float32)
    high = -low
    rows, count = np.empty(len(points), np.int64), 0
    for i in range(len(points)):
        rows[count] = i
        count += standing[i] & (points[i, 0] ** 2 + points[i, 1] ** 2 < reach_m**2)
    u, v = np.empty(count, np.int64), np.empty(count, np.int64)
    for k in range(count):
        x, y, z = points[rows[k]]
        u[k], v[k] = int(x / _CELL_M + half), int(y / _CELL_M + half)
        low[u[k], v[k]], high[u[k], v[k]] = min(low[u[k], v[k]], z), max(high[u[k], v[k]], z)
    return rows[:count], u, v, low, high
