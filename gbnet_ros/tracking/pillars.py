"""Obstacles seen from above, as pillars: the mean of the returns in each cell of a fine grid.

A ring of returns on a roof or on the road travels with the sensor, and would hold a registration
back. Upright surfaces do not, so only pillars with returns at several heights are kept.
"""

from dataclasses import dataclass

import numpy as np

from gbnet_ros.detection.candidates import Instances
from gbnet_ros.preprocess.frame import PreprocessedFrame
from gbnet_ros.utils.arrays import Floats, Ints, Mask, kernel

#: The side of the cells that index the pillars, and so how far a neighbour is sure to be found.
REACH_M = 0.6
#: The deviation of a pillar from its surface.
NOISE_M = 0.03
_CELL_M, _HALF_WIDTH_M = 0.2, 60.0
_CELLS, _INDEX_CELLS = int(2 * _HALF_WIDTH_M / _CELL_M), int(2 * _HALF_WIDTH_M / REACH_M) + 3
_MAX_HEIGHT_M = 2.1  # under ceilings and the crowns of trees, whatever the scale
_MIN_RISE_M = 0.12
_UNOWNED_RISES = 3  # what no object owns must be a wall, and not the feet of a walker
_COMPACT_M = 0.09  # the deviation of neighbours that are one post
_LINE_RATIO = 0.2  # of the variances across and along a surface
_MIN_POST_WIDTH_M = 0.04  # a narrower one may be one column of returns on a grazed wall
_LEAN = 0.05  # an error of the level widens such a column by this share of its height


@dataclass(frozen=True)
class Pillars:
    """In the levelled frame, at a street's scale."""

    xy: Floats  # [P, 2]
    owners: Ints  # [P], the object that each belongs to, or -1, as for a room's walls
    widths: Floats  # [P], across the line of sight
    #: Linked lists: the first pillar in each cell of the index, and the next after each; or -1.
    heads: Ints
    links: Ints

    @classmethod
    def of(cls, frame: PreprocessedFrame, instances: Instances) -> "Pillars":
        clusters = instances.clusters
        owners = _owners(len(frame.points), clusters.rows, clusters.starts, instances.owners)
        rise_m = 0.0 if frame.is_planar else _MIN_RISE_M
        heights, scale = frame.ground.heights, np.float32(frame.environment.scale)
        xy, owners, widths = _pillars(frame.points, heights, frame.obstacles, owners, scale, rise_m)
        return cls(xy, owners, widths, *_index(xy))

    def information(self, rows: Ints) -> Floats:
        """Return [R, 3], xx xy yy: how firmly each pillar fixes a shift. A wall's is 1 across."""
        return _information(self.xy, self.owners, self.widths, self.heads, self.links, rows)


@kernel
def index_cell(x: float, y: float) -> int:
    """Return the cell of the index that holds a place, or -1 if that is out of reach."""
    if not max(abs(x), abs(y)) < _HALF_WIDTH_M:
        return -1
    u, v = int((x + _HALF_WIDTH_M) / REACH_M) + 1, int((y + _HALF_WIDTH_M) / REACH_M) + 1
    return u * _INDEX_CELLS + v


#: What takes a cell of the index to itself and its eight neighbours.
AROUND = tuple(u * _INDEX_CELLS + v for u in (-1, 0, 1) for v in (-1, 0, 1))


@kernel
def _owners(count: int, rows: Ints, starts: Ints, of_clusters: Ints) -> Ints:
    owners = np.full(count, -1, np.int32)
    for c in range(len(of_clusters)):
        for i in range(np.uint32(starts[c]), np.uint32(starts[c + 1])):
            owners[np.uint32(rows[i])] = of_clusters[c]
    return owners


@kernel
def _pillars(
    points: Floats, heights: Floats, obstacles: Mask, owners: Ints, scale: np.float32, rise_m: float
) -> tuple[Floats, Ints, Floats]:
    rows, count = np.empty(len(points), np.uint32), 0
    for i in range(len(points)):
        rows[count] = i
        count += obstacles[i] & (heights[i] < _MAX_HEIGHT_M)
    numbers, found = np.zeros(_CELLS * _CELLS, np.uint16), 0
    # The first return's x and y; the sums of x, y and 1; the limits of z and of the offset across.
    sums = np.empty((min(count, 2**16 - 1) + 1, 9), np.float32)
    sources = np.empty(len(sums), np.int32)
    limit, per_cell = np.float32(_HALF_WIDTH_M - _CELL_M), np.float32(1 / _CELL_M)
    half = np.float32(_CELLS / 2)
    for i in rows[:count]:
        x, y, z = scale * points[i, 0], scale * points[i, 1], scale * points[i, 2]
        if max(abs(x), abs(y)) >= limit:
            continue
        cell = np.uint32(np.int32(x * per_cell + half) * _CELLS + np.int32(y * per_cell + half))
        n = numbers[cell]
        if n:
            sources[n] = max(sources[n], owners[i])
            across = x * sums[n, 1] - y * sums[n, 0]
            sums[n, 2], sums[n, 3], sums[n, 4] = sums[n, 2] + x, sums[n, 3] + y, sums[n, 4] + 1
            sums[n, 5], sums[n, 6] = min(sums[n, 5], z), max(sums[n, 6], z)
            sums[n, 7], sums[n, 8] = min(sums[n, 7], across), max(sums[n, 8], across)
        elif found < len(sums) - 1:
            found += 1
            numbers[cell], sources[found] = found, owners[i]
            sums[found, 0] = sums[found, 2] = x
            sums[found, 1] = sums[found, 3] = y
            sums[found, 5] = sums[found, 6] = z
            sums[found, 4], sums[found, 7], sums[found, 8] = 1, 0, 0
    xy, kept_owners, widths = np.empty((found, 2)), np.empty(found, np.int64), np.empty(found)
    kept = 0
    for n in range(1, found + 1):
        xy[kept, 0], xy[kept, 1] = sums[n, 2] / sums[n, 4], sums[n, 3] / sums[n, 4]
        distance = np.sqrt(sums[n, 0] ** 2 + sums[n, 1] ** 2) + 1e-6
        width, rise = (sums[n, 8] - sums[n, 7]) / distance, sums[n, 6] - sums[n, 5]
        kept_owners[kept], widths[kept] = sources[n], width - _LEAN * rise
        kept += rise >= rise_m * (1 if sources[n] >= 0 else _UNOWNED_RISES)
    return xy[:kept], kept_owners[:kept], widths[:kept]


@kernel
def _index(xy: Floats) -> tuple[Ints, Ints]:
    heads, links = np.full(_INDEX_CELLS**2, -1, np.int32), np.empty(len(xy), np.int32)
    for p in range(len(xy)):
        cell = index_cell(xy[p, 0], xy[p, 1])
        links[p], heads[cell] = heads[cell], p
    return heads, links


@kernel
def _information(
    xy: Floats, owners: Ints, widths: Floats, heads: Ints, links: Ints, rows: Ints
) -> Floats:
    """Invert the covariance of each pillar's neighbours. A surface says nothing along itself."""
    result, noise = np.empty((len(rows), 3)), NOISE_M**2
    for r in range(len(rows)):
        x, y = xy[rows[r], 0], xy[rows[r], 1]
        cell, n, sx, sy, xx, xy_, yy = index_cell(x, y), 0, 0.0, 0.0, 0.0, 0.0, 0.0
        for step in AROUND:
            p = heads[cell + step]
            while p >= 0:
                dx, dy = xy[p, 0] - x, xy[p, 1] - y
                if dx * dx + dy * dy < REACH_M**2 and owners[p] == owners[rows[r]]:
                    n, sx, sy = n + 1, sx + dx, sy + dy
                    xx, xy_, yy = xx + dx * dx, xy_ + dx * dy, yy + dy * dy
                p = links[p]
        xx, xy_, yy = xx / n - (sx / n) ** 2, xy_ / n - sx * sy / n**2, yy / n - (sy / n) ** 2
        gap = np.sqrt((xx - yy) ** 2 / 4 + xy_**2) + 1e-12
        most, least = (xx + yy) / 2 + gap, (xx + yy) / 2 - gap
        cos2, sin2 = (xx - yy) / 2 / gap, xy_ / gap  # of twice the angle of the longest axis
        along, across = noise / (most + noise), noise / (least + noise)
        if most < _COMPACT_M**2:
            if widths[rows[r]] < _MIN_POST_WIDTH_M:
                square = x * x + y * y + 1e-12
                along, cos2, sin2 = 0.0, (x * x - y * y) / square, 2 * x * y / square
        elif least < _LINE_RATIO * most:
            along = 0.0
        mean, swing = (along + across) / 2, (along - across) / 2
        result[r, 0], result[r, 2] = mean + swing * cos2, mean - swing * cos2
        result[r, 1] = swing * sin2
    return result
