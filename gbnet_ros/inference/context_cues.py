"""Cues about a cluster that come from the other clusters. They are part of the bundle format."""

import numpy as np

from gbnet_ros.geometry.polar import sector
from gbnet_ros.utils.arrays import Floats, Ints, kernel

_BEARINGS = 1024
_SKY_SECTORS = 16
_CELL_M = 1.0
_CELLS = 256
_OCCLUDER_M = (0.5, 1.7)  # the heights at which something hides a road user
_FREE_GAP_M = 6  # an end is wholly free when its neighbour is this much farther
_MAX_HEADROOM_M, _MAX_COVER_M = 1.5, 3.0


@kernel
def openness(points: Floats, heights: Floats, starts: Ints) -> Floats:
    """Return [C, 2]: -1 where something nearer hides a cluster's right or left end, 1 if free.

    This tells a whole small thing from the visible end of a large one, and on which side the
    rest of it lies.
    """
    flat = points.ravel()
    bins = np.empty(len(points), np.int32)
    distances = np.empty(len(points), np.float32)
    for i in range(len(points)):
        x, y = flat[3 * i], flat[3 * i + 1]
        bins[i] = sector(x, y, _BEARINGS)
        distances[i] = np.sqrt(x * x + y * y)
    nearest = np.full(_BEARINGS, np.inf, np.float32)
    for i in range(len(points)):
        if _OCCLUDER_M[0] < heights[i] < _OCCLUDER_M[1]:
            nearest[np.uint32(bins[i])] = min(nearest[np.uint32(bins[i])], distances[i])
    ends = np.empty((len(starts) - 1, 2))
    for c in range(len(ends)):
        own, ranges = bins[starts[c] : starts[c + 1]], distances[starts[c] : starts[c + 1]]
        right = left = 0
        closest = np.float32(np.inf)
        for i in range(len(own)):
            offset = ((own[i] - own[0] + _BEARINGS // 2) & (_BEARINGS - 1)) - _BEARINGS // 2
            right, left, closest = min(right, offset), max(left, offset), min(closest, ranges[i])
        for side, (edge, step) in enumerate(((own[0] + right, -1), (own[0] + left, 1))):
            beside = min(nearest[(edge + step) % _BEARINGS], nearest[(edge + 2 * step) % _BEARINGS])
            ends[c, side] = max(-1.0, min(1.0, (beside - closest) / _FREE_GAP_M))
    return ends


@kernel
def overhead(points: Floats, boxes: Floats, sensor_height_m: float) -> Floats:
    """Return [C, 2]: how far above each box the beams reach, and how far things rise there.

    A trunk may end only because the beams do, and stands under a crown; a desk is under a ceiling.
    """
    slopes = np.full(_SKY_SECTORS, -1, np.float32)
    tops = np.full((_CELLS, _CELLS), -1, np.float32)  # It wraps, far beyond most returns.
    for i in range(len(points)):
        x, y, z = points[i, 0], points[i, 1], points[i, 2]
        way = sector(x, y, _SKY_SECTORS)
        slopes[way] = max(
            slopes[way],
            (z - np.float32(sensor_height_m)) / np.sqrt(x * x + y * y + np.float32(0.1)),
        )
        u, v = _cell(x), _cell(y)
        tops[u, v] = max(tops[u, v], z)
    cues = np.empty((len(boxes), 2))
    for c in range(len(boxes)):
        x, y, top = np.float32(boxes[c, 0]), np.float32(boxes[c, 1]), boxes[c, 2] + boxes[c, 5] / 2
        way = sector(x, y, _SKY_SECTORS)
        slope = max(slopes[way - 1], slopes[way], slopes[(way + 1) % _SKY_SECTORS])
        cover = top
        for dx in (-_CELL_M, 0.0, _CELL_M):
            for dy in (-_CELL_M, 0.0, _CELL_M):
                cover = max(cover, tops[_cell(x + dx), _cell(y + dy)])
        cues[c, 0] = min(max(sensor_height_m + slope * np.hypot(x, y) - top, 0.0), _MAX_HEADROOM_M)
        cues[c, 1] = min(cover - top, _MAX_COVER_M) / 2
    return cues


@kernel
def _cell(metres: float | np.float32) -> int:
    return int(np.floor(metres / _CELL_M)) & (_CELLS - 1)
