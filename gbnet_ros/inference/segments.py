"""Clusters cut into segments of 1 to 2 m, and the sums that describe each segment's shape.

This is part of the bundle format, and training uses it too. Coordinates are rounded so that sums
over points are exact, and so the same in any order of the points.
"""

from dataclasses import dataclass

import numpy as np

from gbnet_ros.geometry.clusters import Clusters
from gbnet_ros.utils.arrays import Floats, Ints, kernel

#: Columns of `Segments.sums`. The first ten are the points' moments: 1, x, y, z, xx, xy, xz, yy,
#: yz and zz. FITTED counts the voxels that hold enough points for a plane, and the next six are
#: sums over them. LINED counts the points in slices that hold enough for a line, and the next two
#: are sums over those points.
COUNT, X, Y, Z = range(4)
VOXELS, FITTED, THICKNESS, WIDTH, SMOOTH, UPRIGHT, LEVEL, FACING = range(10, 18)
LINED, ROUGH, STRAIGHT = range(18, 21)
SUMS = 21
_MOMENTS = 10
_STEPS_PER_M = 256.0  # 4 mm, well under a LiDAR's noise
_WIDENING_M = 20.0  # Cells grow with range: they are twice as wide at three times this.
_SPLIT = 3  # voxels along a cell's edge: small enough that a wall is flat in one, and a bush is not
_MIN_FITTED = 5  # Three points always lie in a plane, and four nearly do.
# A voxel is sliced 3 cm thin, so that a slice holds one scan line. On a wall, the line is
# straight to within the range noise, even where the beams' offsets make the wall look thick.
_SLICES, _MIN_LINED, _STRAIGHT_M = 12, 4, 0.015
_SMOOTH_M = 0.02  # a wall's thickness is the range noise
_FLOOR_M2 = 0.004**2  # Added to each variance, so that a line or a lone point has a shape too.

Symmetric = tuple[float, float, float, float, float, float]  # xx, xy, xz, yy, yz, zz


@dataclass(frozen=True)
class Segments:
    """S segments, in order of bearing. Each is the part of one cluster that lies in one cell."""

    owners: Ints  # the segment of each of the first clusters' points: all but split proposals
    sums: Floats  # [S, SUMS], which add up to those of any group of segments
    spans: Floats  # [S, 2], the lowest and the highest point's height above the ground
    clusters: Ints  # [S]
    columns: Ints  # [S], equal for segments that stand over each other
    layers: Ints  # [S], from 0 at the ground

    def __len__(self) -> int:
        return len(self.sums)


def cut_segments(clusters: Clusters, cell_m: float) -> Segments:
    """Cut with a grid whose cells are `cell_m` wide at the sensor."""
    whole = int(np.count_nonzero(clusters.parents == np.arange(len(clusters))))
    starts = clusters.starts[: whole + 1]
    points, heights = clusters.points[: starts[-1]], clusters.heights[: starts[-1]]
    owners, slots, keys = _assign(points, heights, starts, cell_m)
    sums, spans = _sum_up(points, heights, owners, slots, len(keys))
    order = np.lexsort((sums[:, Z], sums[:, X], np.arctan2(sums[:, Y], sums[:, X])))
    ranks = np.empty(len(order), np.int32)
    ranks[order] = np.arange(len(order))
    return Segments(ranks.take(owners), sums[order], spans[order], *keys[order].T.copy())


@kernel
def covariance(sums: Floats, row: int) -> Symmetric:
    share = 1 / sums[row, COUNT]
    x, y, z = sums[row, X] * share, sums[row, Y] * share, sums[row, Z] * share
    return (
        sums[row, 4] * share - x * x + _FLOOR_M2,
        sums[row, 5] * share - x * y,
        sums[row, 6] * share - x * z,
        sums[row, 7] * share - y * y + _FLOOR_M2,
        sums[row, 8] * share - y * z,
        sums[row, 9] * share - z * z + _FLOOR_M2,
    )


@kernel
def fit_plane(spread: Symmetric) -> tuple[float, float, Symmetric]:
    """Return a covariance's thickness and width, as deviations, and its normal's outer product.

    The adjugate gives all three with no eigensolver, exactly where the eigenvalues are far apart.
    """
    xx, xy, xz, yy, yz, zz = spread
    a, b, c = yy * zz - yz * yz, xz * yz - xy * zz, xy * yz - xz * yy
    d, e, f = xx * zz - xz * xz, xy * xz - xx * yz, xx * yy - xy * xy
    share = 1 / (a + d + f)
    thickness = np.sqrt(max((xx * a + xy * b + xz * c) * share, 0.0))
    width = np.sqrt((a + d + f) / (xx + yy + zz))
    return thickness, width, (a * share, b * share, c * share, d * share, e * share, f * share)


@kernel
def along(matrix: Symmetric, x: float, y: float, z: float) -> float:
    """Return the quadratic form: a variance, or a normal's squared share, along (x, y, z)."""
    xx, xy, xz, yy, yz, zz = matrix
    return max(xx * x * x + yy * y * y + zz * z * z + 2 * (xy * x * y + xz * x * z + yz * y * z), 0)


@kernel
def _assign(
    points: Floats, heights: Floats, starts: Ints, cell_m: float
) -> tuple[Ints, Ints, Ints]:
    """Return each point's segment and slice in it, and each segment's cluster, column and layer."""
    count, flat = len(points), points.reshape(-1)
    u, v, w = np.empty(count, np.int32), np.empty(count, np.int32), np.empty(count, np.int32)
    slots, reach, split = np.empty(count, np.uint16), np.int32(0), np.float32(_SPLIT)
    for i in range(count):
        x, y = flat[3 * i], flat[3 * i + 1]
        growth = np.sqrt(np.float32(1) + np.sqrt(x * x + y * y) / np.float32(_WIDENING_M))
        scale = np.float32(1) / (np.float32(cell_m) * growth)
        x, y, z = x * scale, y * scale, max(heights[i], np.float32(0)) * scale
        a, b, c = np.floor(x), np.floor(y), np.floor(z)
        u[i], v[i], w[i] = np.int32(a), np.int32(b), np.int32(c)
        slot = np.floor((x - a) * split) * split + np.floor((y - b) * split)
        slot = (slot * split * np.float32(_SLICES)) + np.floor(
            (z - c) * split * np.float32(_SLICES)
        )
        slots[i] = min(np.int32(slot), np.int32(_SPLIT**3 * _SLICES - 1))
        reach = max(reach, abs(u[i]), abs(v[i]))

    # Each column lists its segments, the newest first, so those of this cluster lead the list.
    side = 2 * reach + 1
    newest = np.full(side * side, -1, np.int32)
    owners, older = np.empty(count, np.int32), np.empty(count, np.int32)
    keys, made = np.empty((count, 3), np.int32), 0
    for cluster in range(len(starts) - 1):
        first = made
        for i in range(np.uint32(starts[cluster]), np.uint32(starts[cluster + 1])):
            column = np.uint32((u[i] + reach) * side + v[i] + reach)
            found = newest[column]
            while found >= first and keys[np.uint32(found), 2] != w[i]:
                found = older[np.uint32(found)]
            if found < first:
                found, older[made], newest[column] = made, newest[column], made
                keys[made, 0], keys[made, 1], keys[made, 2] = cluster, column, w[i]
                made += 1
            owners[i] = found
    return owners, slots, keys[:made]


@kernel
def _sum_up(
    points: Floats, heights: Floats, owners: Ints, slots: Ints, count: int
) -> tuple[Floats, Floats]:
    """Sort the points by voxel, by counting, and add up each voxel."""
    ends, spans = np.zeros(count * _SPLIT**3, np.uint32), np.empty((count, 2), np.float32)
    voxels = np.empty(len(points), np.uint32)
    for i in range(len(points)):
        voxels[i] = owners[i] * _SPLIT**3 + slots[i] // _SLICES
        ends[voxels[i]] += 1
    filled, used, total = np.empty(len(points) + 1, np.uint32), 0, np.uint32(0)
    for voxel in range(len(ends)):
        filled[used], used = voxel, used + (ends[voxel] > 0)
        ends[voxel], total = total, total + ends[voxel]
    order = np.empty(len(points), np.uint32)
    for i in range(len(points)):
        order[ends[voxels[i]]] = i
        ends[voxels[i]] += 1

    spans[:, 0], spans[:, 1] = np.inf, -np.inf
    sums, first = np.zeros((count, SUMS)), np.uint32(0)
    moments, slices = np.zeros((1, _MOMENTS)), np.zeros((_SLICES, 6))
    for voxel in filled[:used]:
        segment, last = voxel // _SPLIT**3, ends[voxel]
        low, high, lined = spans[segment, 0], spans[segment, 1], last - first >= _MIN_LINED
        sx = sy = sz = xx = xy = xz = yy = yz = zz = 0.0
        for at in range(first, last):
            i = order[at]
            x = np.rint(points[i, 0] * _STEPS_PER_M) / _STEPS_PER_M
            y = np.rint(points[i, 1] * _STEPS_PER_M) / _STEPS_PER_M
            z = np.rint(points[i, 2] * _STEPS_PER_M) / _STEPS_PER_M
            sx, sy, sz, xx, xy, xz = sx + x, sy + y, sz + z, xx + x * x, xy + x * y, xz + x * z
            yy, yz, zz = yy + y * y, yz + y * z, zz + z * z
            low, high = min(low, heights[i]), max(high, heights[i])
            if lined:
                for k, term in enumerate((1.0, x, y, x * x, x * y, y * y)):
                    slices[slots[i] % _SLICES, k] += term
        for k, term in enumerate((float(last - first), sx, sy, sz, xx, xy, xz, yy, yz, zz)):
            moments[0, k] = term
            sums[segment, k] += term
        sums[segment, VOXELS] += 1
        if lined:
            _add_lines(sums, segment, slices)
        if last - first >= _MIN_FITTED:
            _add_plane(sums, segment, moments)
        spans[segment, 0], spans[segment, 1], first = low, high, last
    return sums, spans


@kernel
def _add_plane(sums: Floats, segment: int, moments: Floats) -> None:
    spread, x, y = covariance(moments, 0), moments[0, X], moments[0, Y]
    thickness, width, normal = fit_plane(spread)
    sums[segment, FITTED] += 1
    sums[segment, THICKNESS] += thickness
    sums[segment, WIDTH] += width
    sums[segment, SMOOTH] += _SMOOTH_M**2 / (_SMOOTH_M**2 + thickness**2)
    sums[segment, UPRIGHT] += spread[5] / (spread[0] + spread[3] + spread[5])
    sums[segment, LEVEL] += normal[5]
    sums[segment, FACING] += along(normal, x, y, 0.0) / (x * x + y * y + _FLOOR_M2)


@kernel
def _add_lines(sums: Floats, segment: int, slices: Floats) -> None:
    """Fit a line, seen from above, to the moments of each slice; and clear them."""
    for s in range(_SLICES):
        count, x, y = slices[s, 0], slices[s, 1], slices[s, 2]
        if count >= _MIN_LINED:
            xx, yy = count * slices[s, 3] - x * x, count * slices[s, 5] - y * y
            xy = count * slices[s, 4] - x * y
            across = (xx + yy) / 2 - np.sqrt((xx - yy) ** 2 / 4 + xy * xy)
            variance = max(across, 0.0) / (count * (count - 2))
            sums[segment, LINED] += count
            sums[segment, ROUGH] += count * np.sqrt(variance)
            sums[segment, STRAIGHT] += count * _STRAIGHT_M**2 / (_STRAIGHT_M**2 + variance)
        for k in range(6):
            slices[s, k] = 0
