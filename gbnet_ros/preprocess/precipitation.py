"""Returns from falling snow, rain and dust.

A dynamic-radius outlier filter (DROR) with three guards. It runs only when lone returns show that
there is weather. It spares whatever stops many rays, as a bush does, and returns that line up, as
those of a pole, a wire or a fence do.
"""

import numpy as np
from scipy import ndimage

from gbnet_ros.geometry.polar import sector
from gbnet_ros.geometry.thinning import thin
from gbnet_ros.utils.arrays import Floats, Ints, Mask, kernel

_VOXEL_M = 0.25
_SIDE, _LAYERS = 128, 32  # 16 m each way, and up to 5 m: a flake gives no echo from much farther
_FLOOR_M = -2.0  # the grid's bottom, in the levelled frame

# There is weather if this many returns are nearly alone within 0.6 m, and 1.1 m up and down. A twig
# has its tree that near, and a sparse wall or pole its next beam.
_LONE_COMPANY, _LONE_LAYERS, _MIN_LONE = 4, 4, 75

# A return is on a surface if this many others lie within a few times the scan's own spacing.
_NEIGHBOURS, _SPACINGS = 3, 1.5
_SPACING_SAMPLE = 512
_MIN_RADIUS_M = 0.05  # range noise

# Foliage scatters returns too, but it stops a larger share of the rays within a metre.
_MAX_OPACITY, _MIN_RAYS = 0.25, 12
_ELEVATIONS, _BEARINGS, _SHELLS, _SHELL_M = 64, 128, 48, 0.5
_MIN_HEIGHT_M = 0.4  # lower returns may be grass, or the top of something small
_MIN_FLAKE_HEIGHT_M = 0.18  # but in weather, low flakes would gather into low obstacles

# A return lines up if an upright slab through it holds more neighbours than chance would put there.
_SLAB_HALF_WIDTH_M, _SLAB_RADIUS_M, _SLAB_HALF_HEIGHT_M = 0.03, 0.5, 1.0
_SLAB_SHARE = 4 * _SLAB_HALF_WIDTH_M / (np.pi * _SLAB_RADIUS_M)
_SLAB_DEVIATIONS, _MIN_IN_SLAB = 4.5, 3
_SLAB_ANGLES = np.arange(32) * np.pi / 32


def find_precipitation(points: Floats, heights: Floats, standing: Mask, eye: Floats) -> Ints:
    """Return the rows of the levelled, `standing` points that are airborne particles."""
    if _count_lone(points, heights, standing) < _MIN_LONE:
        return np.zeros(0, np.int64)
    rows, starts = _sort_into_voxels(points)
    near, standing = points.take(rows, axis=0), standing[rows]
    ranges = np.linalg.norm(near - eye, axis=1)
    sample = thin(near, _SPACING_SAMPLE)
    spacing = np.median(_neighbour_distances(near, starts, sample) / ranges[sample])
    radii = (_SPACINGS * spacing * ranges).clip(_MIN_RADIUS_M).astype(np.float32)

    loose = standing & (heights[rows] > _MIN_FLAKE_HEIGHT_M) & (radii <= _VOXEL_M)
    loose &= _opacity(points - eye, rows[standing], rows) < _MAX_OPACITY
    loose &= ~_has_neighbours(near, starts, loose, radii)
    return rows[loose & ~_lines_up(near, starts, loose, standing)]


def _opacity(rays: Floats, standing: Ints, rows: Ints) -> Floats:
    """Return the share of the rays near each of `rows` that something at its range stops."""
    cells, shape = _spherical_cells(rays), (_ELEVATIONS, _BEARINGS, _SHELLS)
    ends = np.bincount(cells[standing], minlength=np.prod(shape)).reshape(shape).astype(np.float32)
    returns = np.bincount(cells // _SHELLS, minlength=_ELEVATIONS * _BEARINGS).reshape(shape[:2])
    # Rays into the sky give no return, so the fullest direction nearby tells how many there were.
    fired = ndimage.maximum_filter1d(returns, _BEARINGS // 8, axis=1, mode="wrap")
    ends[..., 1:] += ends[..., :-1].copy()
    opacity = ends / np.maximum(fired, _MIN_RAYS, dtype=np.float32)[..., None]
    opacity[..., :-1] = np.maximum(opacity[..., :-1], opacity[..., 1:])
    return opacity.take(cells[rows])


def warm_up() -> None:
    """Compile or load the loops that only weather needs, so that the first flakes are on time."""
    points = np.random.default_rng(0).uniform((-14, -14, 1), (14, 14, 4), (500, 3))
    points = points.astype(np.float32)
    find_precipitation(points, points[:, 2].copy(), np.ones(len(points), bool), points[0] * 0)


@kernel
def _spherical_cells(rays: Floats) -> Ints:
    cells = np.empty(len(rays), np.int32)
    for i in range(len(rays)):
        x, y, z = rays[i, 0], rays[i, 1], rays[i, 2]
        distance = np.sqrt(x * x + y * y + z * z) + np.float32(1e-3)
        elevation = np.int32((z / distance + 1) * (_ELEVATIONS / 2))
        shell = min(int(distance / _SHELL_M), _SHELLS - 1)
        cells[i] = (elevation * _BEARINGS + sector(x, y, _BEARINGS)) * _SHELLS + shell
    return cells


@kernel
def _voxel(point: Floats) -> int:
    """Number a point's voxel, column by column. It is 0 off the grid, whose rim stays empty."""
    u = np.int32(point[0] * np.float32(1 / _VOXEL_M) + np.float32(_SIDE // 2))
    v = np.int32(point[1] * np.float32(1 / _VOXEL_M) + np.float32(_SIDE // 2))
    w = np.int32((point[2] - np.float32(_FLOOR_M)) * np.float32(1 / _VOXEL_M))
    inside = (
        (min(u, v) >= 2)
        & (max(u, v) < _SIDE - 2)
        & (w >= _LONE_LAYERS)
        & (w < _LAYERS - _LONE_LAYERS)
    )
    return int(((u * _SIDE + v) * _LAYERS + w) * inside)


@kernel
def _count_lone(points: Floats, heights: Floats, standing: Mask) -> int:
    """Count the voxels whose returns are nearly alone in mid-air."""
    counts, voxels = np.zeros(_SIDE * _SIDE * _LAYERS, np.uint8), np.empty(len(points), np.uint32)
    for i in range(len(points)):
        voxels[i] = _voxel(points[i]) * (standing[i] & (heights[i] > _MIN_HEIGHT_M))
    filled = 0
    for voxel in voxels:
        if voxel and counts[voxel] <= _LONE_COMPANY:
            voxels[filled] = voxel
            filled += counts[voxel] == 0
            counts[voxel] += 1
    lone = 0
    for voxel in voxels[:filled]:
        company = column = 0
        while column < 25 and max(company, counts[voxel]) <= _LONE_COMPANY:
            at = voxel + ((column // 5 - 2) * _SIDE + column % 5 - 2) * _LAYERS
            for layer in range(-_LONE_LAYERS, _LONE_LAYERS + 1):
                company += counts[at + layer]
            column += 1
        lone += 0 < company <= _LONE_COMPANY
    return lone


@kernel
def _sort_into_voxels(points: Floats) -> tuple[Ints, Ints]:
    """Return the rows on the grid, and where each voxel's begin among them."""
    voxels = np.empty(len(points), np.int32)
    starts = np.zeros(_SIDE * _SIDE * _LAYERS + 1, np.int32)
    for i in range(len(points)):
        voxels[i] = _voxel(points[i])
        starts[voxels[i]] += voxels[i] > 0
    for voxel in range(1, len(starts)):
        starts[voxel] += starts[voxel - 1]
    rows = np.empty(starts[-1], np.int64)
    for i in range(len(points)):
        if voxels[i]:
            starts[voxels[i]] -= 1
            rows[starts[voxels[i]]] = i
    return rows, starts


@kernel
def _column(starts: Ints, voxel: int, du: int, dv: int, layers: int) -> tuple[int, int]:
    """Return the span of sorted points in a nearby column, within `layers` of the voxel."""
    layer = voxel % _LAYERS
    foot = voxel - layer + (du * _SIDE + dv) * _LAYERS
    return starts[foot + max(layer - layers, 0)], starts[foot + min(layer + layers + 1, _LAYERS)]


@kernel
def _square_distance(a: Floats, b: Floats) -> float:
    return float((a[0] - b[0]) ** 2 + (a[1] - b[1]) ** 2 + (a[2] - b[2]) ** 2)


@kernel
def _neighbour_distances(points: Floats, starts: Ints, rows: Ints) -> Floats:
    """Return the distance from each of `rows` to the last of its nearest few, up to a voxel."""
    nearest = np.full((len(rows), _NEIGHBOURS + 1), _VOXEL_M**2)
    for k in range(len(rows)):
        point, own = points[rows[k]], nearest[k]
        for column in range(9):
            for j in range(*_column(starts, _voxel(point), column // 3 - 1, column % 3 - 1, 1)):
                square = _square_distance(point, points[j])
                for rank in range(len(own) if square < own[-1] else 0):
                    square, own[rank] = max(square, own[rank]), min(square, own[rank])
    return np.sqrt(nearest[:, -1])


@kernel
def _has_neighbours(points: Floats, starts: Ints, asked: Mask, radii: Floats) -> Mask:
    answers = np.zeros(len(points), np.bool_)
    for i in np.flatnonzero(asked):
        found, voxel, limit = -1, _voxel(points[i]), radii[i] ** 2  # It will find itself.
        for column in (4, 1, 3, 5, 7, 0, 2, 6, 8):  # its own first, where most searches end
            first, end = _column(starts, voxel, column // 3 - 1, column % 3 - 1, 1)
            while first < end and found < _NEIGHBOURS:
                found += _square_distance(points[i], points[first]) < limit
                first += 1
        answers[i] = found >= _NEIGHBOURS
    return answers


@kernel
def _lines_up(points: Floats, starts: Ints, asked: Mask, counted: Mask) -> Mask:
    cos, sin = np.cos(_SLAB_ANGLES).astype(np.float32), np.sin(_SLAB_ANGLES).astype(np.float32)
    answers, in_slab = np.zeros(len(points), np.bool_), np.empty(len(cos), np.int32)
    layers = int(_SLAB_HALF_HEIGHT_M / _VOXEL_M)
    for i in np.flatnonzero(asked):
        voxel, around, in_slab[:] = _voxel(points[i]), -1, -1  # The point itself does not count.
        for column in range(25):
            for j in range(*_column(starts, voxel, column // 5 - 2, column % 5 - 2, layers)):
                x, y = points[j, 0] - points[i, 0], points[j, 1] - points[i, 1]
                if counted[j] and x * x + y * y < _SLAB_RADIUS_M**2:
                    around += 1
                    for a in range(len(cos)):
                        in_slab[a] += abs(cos[a] * x + sin[a] * y) < np.float32(_SLAB_HALF_WIDTH_M)
        chance = _SLAB_SHARE * around
        answers[i] = in_slab.max() >= max(
            _MIN_IN_SLAB, chance + _SLAB_DEVIATIONS * np.sqrt(chance) + 1
        )
    return answers
