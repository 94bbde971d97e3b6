"""Returns just over the ground: the feet of tall things, and low things of their own.

The networks were trained on clusters that begin at `NETWORK_FLOOR_M`, and kerbs and grass would
join tall things below it. So tall things are clustered without their feet, and get them back later.
"""

import numpy as np

from gbnet_ros.config import ClusterConfig
from gbnet_ros.geometry.clusters import connect
from gbnet_ros.utils.arrays import Floats, Ints, kernel

NETWORK_FLOOR_M = 0.18
#: No road user is this low, so such a cluster may grow downwards.
_SHORT_M = 0.5
#: A foot has a return of its object this near in plan: at the sensor, and for each metre of range.
_REACH_M, _REACH_PER_M = 0.3, 0.006
#: That return is at most one ring of a 16-beam sensor above `_SHORT_M`.
_RING_PER_M = 0.035
_CELL_M = 0.2
_CELLS = 256  # The grid wraps, and the distance tells a neighbour from a return 51 m away.
#: What is lower than this is a manhole cover or a leaf: at the sensor, and for each metre of range.
_MIN_TOP_M, _MIN_TOP_PER_M = 0.07, 0.002
#: A return that is not this much higher again is half the evidence of one that is.
_CLEAR_M = 0.04
#: What is low and longer than this is a verge or the foot of a bank, which touches many things.
_MAX_LENGTH_M = 3.0


def connect_standing(points: Floats, heights: Floats, rows: Ints, config: ClusterConfig) -> Ints:
    """Give the points at `rows` a cluster id [N]. Feet, kerbs and all other points get -1."""
    high, low = _split(heights, rows)
    ids = connect(points, heights, high, config.cell_m)
    tall, short = _split_clusters(heights, high, ids, config.min_points)
    anchors = find_anchors(points, heights, tall, points.take(low, axis=0))
    rest = np.append(short, low[anchors < 0])
    groups = connect(points, heights, rest, config.cell_m)
    _adopt(points, heights, rest, groups, ids, config.min_points)
    return ids


@kernel
def _split(heights: Floats, rows: Ints) -> tuple[Ints, Ints]:
    """Return the `rows` above the networks' floor, and the others."""
    high, low, count = np.empty_like(rows), np.empty_like(rows), 0
    for i in range(len(rows)):
        high[count] = low[i - count] = rows[i]
        count += heights[rows[i]] > np.float32(NETWORK_FLOOR_M)
    return high[:count], low[: len(rows) - count]


@kernel
def _split_clusters(heights: Floats, rows: Ints, ids: Ints, min_points: int) -> tuple[Ints, Ints]:
    """Return the `rows` in tall clusters, and the short ones among the others."""
    counts, is_tall = np.zeros(len(rows), np.int32), np.zeros(len(rows), np.bool_)
    for row in rows:
        counts[ids[row]] += 1
        if heights[row] >= np.float32(_SHORT_M):
            is_tall[ids[row]] = True
    tall, short, talls, shorts = np.empty_like(rows), np.empty_like(rows), 0, 0
    for row in rows:
        if is_tall[ids[row]] and counts[ids[row]] >= min_points:
            tall[talls], talls = row, talls + 1
        elif heights[row] < np.float32(_SHORT_M):
            short[shorts], shorts = row, shorts + 1
    return tall[:talls], short[:shorts]


@kernel
def find_anchors(points: Floats, heights: Floats, tall: Ints, low: Floats) -> Ints:
    """Return, for each of the points `low` [L, 3], the nearest of the rows `tall`
    that stands over it, or -1.
    """
    lowest = np.full((_CELLS, _CELLS), -1, np.int32)
    for row in tall:
        x, y, height = points[row, 0], points[row, 1], heights[row]
        if height < np.float32(_SHORT_M) + np.float32(_RING_PER_M) * np.sqrt(x * x + y * y):
            u, v = _cell(x), _cell(y)
            if lowest[u, v] < 0 or height < heights[lowest[u, v]]:
                lowest[u, v] = row
    anchors = np.full(len(low), -1, np.int32)
    for i in range(len(low)):
        x, y = low[i, 0], low[i, 1]
        nearest = (_REACH_M + _REACH_PER_M * np.sqrt(x * x + y * y)) ** 2
        u, v = _cell(x), _cell(y)
        for du in range(-2, 3):
            for dv in range(-2, 3):
                row = lowest[(u + du) & (_CELLS - 1), (v + dv) & (_CELLS - 1)]
                if row >= 0:
                    square = (points[row, 0] - x) ** 2 + (points[row, 1] - y) ** 2
                    if square < nearest:
                        nearest, anchors[i] = square, row
    return anchors


@kernel
def _cell(metres: np.float32) -> int:
    return int(np.floor(metres * np.float32(1 / _CELL_M))) & (_CELLS - 1)


@kernel
def _adopt(
    points: Floats, heights: Floats, rows: Ints, groups: Ints, ids: Ints, min_points: int
) -> None:
    """Give a new id to each group of the `rows` that is high and compact enough for an object."""
    bounds = np.full((len(rows), 5), -np.inf, np.float32)
    counts = np.zeros(len(rows), np.int32)
    for row in rows:
        x, y, own = points[row, 0], points[row, 1], bounds[groups[row]]
        over = heights[row] - _MIN_TOP_M - _MIN_TOP_PER_M * np.sqrt(x * x + y * y)
        counts[groups[row]] += 2 if over > _CLEAR_M or heights[row] > NETWORK_FLOOR_M else 1
        own[0], own[1], own[2] = max(own[0], x), max(own[1], -x), max(own[2], y)
        own[3], own[4] = max(own[3], -y), max(own[4], over)
    first = ids.max() + 1 if len(rows) else 0
    for row in rows:
        own = bounds[groups[row]]
        is_compact = np.hypot(own[0] + own[1], own[2] + own[3]) < _MAX_LENGTH_M
        if own[4] > 0 and is_compact and counts[groups[row]] >= 2 * min_points:
            ids[row] = first + groups[row]
