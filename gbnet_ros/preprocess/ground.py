"""The height of every point above the ground beneath it, which may slope and step."""

import numpy as np

from gbnet_ros.geometry.polar import sector
from gbnet_ros.utils.arrays import Floats, Ints, kernel

_SECTORS = 160
_RINGS_PER_ROOT_M = 12.0
_FLAT_CELL_M = 0.25
# Behind an obstacle the ground may climb at the full slope this far, and then only drift.
_STEEP_RUN_M = 1.5
_DRIFT = 0.017
_FOOT_M = 0.08
_DROP_M = 0.25


def heights_above_ground(points: Floats, max_slope: float, max_step_m: float) -> Floats:
    """Return [N] heights in metres for levelled points [N, 3], whose ground starts near z = 0.

    The ground is followed outwards from the sensor over a polar grid. A cell's lowest point counts
    as ground only if it continues the ground found so far, which leaves out roofs, tables and
    reflections under the road.
    """
    cells = _polar_cells(points)
    low, high = _cell_extremes(points, cells)
    surface = _follow_ground(low, high, max_slope, max_step_m)
    return _subtract(points, cells, surface.ravel())


@kernel
def _polar_cells(points: Floats) -> Ints:
    flat = points.ravel()
    cells = np.empty(len(points), np.int32)
    for i in range(len(points)):
        x, y = flat[3 * i], flat[3 * i + 1]
        ring = np.int32(np.float32(_RINGS_PER_ROOT_M) * np.sqrt(np.sqrt(x * x + y * y)))
        cells[i] = ring * _SECTORS + sector(x, y, _SECTORS)
    return cells


@kernel
def _cell_extremes(points: Floats, cells: Ints) -> tuple[Floats, Floats]:
    last = 0
    for cell in cells:
        last = max(last, cell)
    rings = last // _SECTORS + 1
    low = np.full(rings * _SECTORS, np.inf, np.float32)
    high = np.full(rings * _SECTORS, -np.inf, np.float32)
    for i in range(len(points)):
        cell = np.uint32(cells[i])
        low[cell] = min(low[cell], points[i, 2])
        high[cell] = max(high[cell], points[i, 2])
    return low.reshape(rings, _SECTORS), high.reshape(rings, _SECTORS)


@kernel
def _follow_ground(low: Floats, high: Floats, max_slope: float, max_step_m: float) -> Floats:
    surface = np.empty_like(low)
    level = np.zeros(_SECTORS)  # the nearest ground found so far,
    gap = np.full(_SECTORS, 1.0)  # and how far away that is
    for ring in range(len(low)):
        radius = ((ring + 0.5) / _RINGS_PER_ROOT_M) ** 2
        depth = (2 * ring + 1) / _RINGS_PER_ROOT_M**2
        width = 2 * np.pi * radius / _SECTORS
        for s in range(_SECTORS):
            gap[s] += depth
            rise = low[ring, s] - level[s]
            if high[ring, s] - low[ring, s] < _FLAT_CELL_M:
                allowed = max_step_m + max_slope * min(gap[s], _STEEP_RUN_M) + _DRIFT * gap[s]
            else:  # Something stands here, and its lowest point may not be its foot.
                allowed = _FOOT_M + _DRIFT * gap[s]
            if -(_DROP_M + max_slope * gap[s]) < rise < allowed:
                level[s], gap[s] = low[ring, s], 0.0
        # Around the ring, both ways: fill from nearer ground, and flatten what stands out.
        for direction in (1, -1):
            before = 0
            for step in range(1, _SECTORS + _SECTORS // 4):
                s = step % _SECTORS if direction > 0 else _SECTORS - 1 - (step - 1) % _SECTORS
                if gap[before] + width < gap[s]:
                    level[s], gap[s] = level[before], gap[before] + width
                elif gap[before] <= gap[s] + depth:
                    level[s] = min(level[s], level[before] + max_step_m + 1.5 * max_slope * width)
                before = s
        for s in range(_SECTORS):
            surface[ring, s] = level[s]
    return surface


@kernel
def _subtract(points: Floats, cells: Ints, surface: Floats) -> Floats:
    heights = np.empty(len(points), np.float32)
    for i in range(len(points)):
        heights[i] = points[i, 2] - surface[np.uint32(cells[i])]
    return heights
