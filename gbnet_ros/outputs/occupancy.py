"""From classified returns to occupancy: each marks its cell, and a polar sweep fills the gaps.

Lengths are in cells, with the origin at the grid's corner and z above the ground plane.
"""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from gbnet_ros.geometry.polar import sector
from gbnet_ros.utils.arrays import Floats, Ints, kernel

#: What a return, or a cell, says. Where several meet, the highest holds.
NOTHING, GROUND, MASKED, EDGE, OBSTACLE = range(5)  # An edge is a drop or a kerb.

_SECTORS = 360  # Each gets a return from every ring of a sensor with 512 columns or more.
_BATCH = 1024  # points, whose indices stay in the fastest cache
_SMALL_GAP = 3  # cells, which even a dense sensor leaves here and there
_MAX_BEAM_ANGLE = np.radians(7)  # The lowest beams of some LiDARs are 6 degrees apart.
_MISSING_RING = 1.9  # A gap twice as wide as those before and after it has swallowed a beam.
_UNSEEN_SLOPE = 0.02  # Ground may bend by this much between rings, as a road's camber does.
_ON_THE_FACE = 2  # bins: range noise spreads a kerb's face over two
_EVEN_STRETCH = 4  # cells on either side of a kerb, which tell it from a tuft or a stone


class Limits(NamedTuple):
    gap: float  # the widest that is filled
    step: float  # the highest that the robot takes
    slope: float
    drop: float
    brink: float  # how much of the doubtful ground before a drop is marked with it
    is_planar: bool  # a 2D scan, which shows no ground


class _View(NamedTuple):
    """One sensor's returns in polar bins [sector, range]."""

    seen: Ints  # the highest kind
    lows: Floats  # the lowest z
    beyond: Floats  # [sector]: the range of the nearest return out of the grid, in the last bin
    taken: Ints
    counts: Ints


def add_view(
    cells: Ints, points: Floats, kinds: Ints, matrix: Floats, eye: Floats, limits: Limits
) -> None:
    """Enter one sensor's points [N, 3] in the square `cells`.

    `matrix` [3, 4] takes the points to the grid, in which the sensor is at `eye`.
    """
    bins, places = _polar_places(len(cells))
    u, v = round(eye[0]), round(eye[1])
    seen = np.zeros((_SECTORS, bins), np.uint8)
    lows, beyond = (np.full(shape, np.inf, np.float32) for shape in (seen.shape, _SECTORS))
    _mark(cells, points, kinds, matrix.astype(np.float32), u, v, seen, lows, beyond)
    filled = _sweep(_View(seen, lows, beyond, *_list_bins(seen)), float(eye[2]), limits)
    _draw(cells, filled.ravel(), places, u - len(cells) // 2, v - len(cells) // 2)


@lru_cache(2)
def _polar_places(width: int) -> tuple[int, Ints]:
    """Return the number of range bins, and each cell's polar bin for a sensor in the middle."""
    bins = int(width / np.sqrt(2)) + 3
    return bins, _places(width, bins)


@kernel
def _places(width: int, bins: int) -> Ints:
    places = np.empty((width, width), np.uint32)
    for j in range(width):
        for i in range(width):
            x, y = np.float32(i + 0.5 - width // 2), np.float32(j + 0.5 - width // 2)
            places[j, i] = sector(x, y, _SECTORS) * bins + int(np.sqrt(x * x + y * y))
    return places


@kernel
def _mark(
    cells: Ints,
    points: Floats,
    kinds: Ints,
    matrix: Floats,
    u: int,
    v: int,
    seen: Ints,
    lows: Floats,
    beyond: Floats,
) -> None:
    """Enter each return in its cell and its polar bin."""
    square, polar, low, up = cells.ravel(), seen.ravel(), lows.ravel(), matrix[2, 2]
    at, places = np.empty(_BATCH, np.uint32), np.empty(_BATCH, np.uint32)
    ranges, bins = np.empty(_BATCH, np.float32), seen.shape[1]
    last, outside = np.float32(bins - 1), np.uint32(cells.size)
    for start in range(0, len(points), _BATCH):
        flat, own = points[start : start + _BATCH].ravel(), kinds[start : start + _BATCH]
        _locate(flat, matrix, len(cells), bins, u, v, at, places, ranges)
        for i in range(len(own)):
            kind, place, z = own[i], places[i], up * flat[3 * i + 2]
            if kind == NOTHING:
                continue
            if at[i] < outside:
                square[at[i]] = max(square[at[i]], kind)
            if ranges[i] < last:
                low[place], polar[place] = min(low[place], z), max(polar[place], kind)
            elif ranges[i] < beyond[place // np.uint32(bins)]:
                polar[place], low[place], beyond[place // np.uint32(bins)] = kind, z, ranges[i]


@kernel
def _locate(
    flat: Floats,
    matrix: Floats,
    width: int,
    bins: int,
    u: int,
    v: int,
    at: Ints,
    places: Ints,
    ranges: Floats,
) -> None:
    """Write each point's cell, polar bin and range. On its own, this loop vectorises."""
    (a, b, c, d), (e, f, g, h) = matrix[0], matrix[1]
    side, last, zero = np.float32(width), np.float32(bins - 1), np.float32(0)
    for i in range(len(flat) // 3):
        x, y, z = flat[3 * i], flat[3 * i + 1], flat[3 * i + 2]
        x, y = a * x + b * y + c * z + d, e * x + f * y + g * z + h
        inside = (x >= zero) & (x < side) & (y >= zero) & (y < side)
        row, column = np.int32(y if inside else side), np.int32(x if inside else zero)
        at[i] = row * np.int32(width) + column
        x, y = x - np.float32(u), y - np.float32(v)
        reach = ranges[i] = np.sqrt(x * x + y * y)
        places[i] = sector(x, y, _SECTORS) * np.int32(bins) + np.int32(min(reach, last))


@kernel
def _sweep(view: _View, eye: float, limits: Limits) -> Ints:
    """Return what each polar bin is taken for, also where it holds no return."""
    filled = np.zeros_like(view.seen)
    if limits.is_planar:
        _clear_rays(view, filled)
    else:
        _fill_gaps(view, eye, limits, filled)
        _mark_kerbs(view, limits, filled)
    return filled


@kernel
def _clear_rays(view: _View, filled: Ints) -> None:
    """A 2D scan shows the way clear up to its returns, and between neighbouring rays."""
    ends = np.where(view.counts > 0, view.taken[:, 0], 0)
    for s in range(_SECTORS):
        filled[s, : ends[s] or min(ends[s - 1], ends[(s + 1) % _SECTORS])] = GROUND


@kernel
def _list_bins(seen: Ints) -> tuple[Ints, Ints]:
    """Return each sector's bins that hold a return, outwards, and their number."""
    taken, counts = np.empty(seen.shape, np.uint16), np.zeros(_SECTORS, np.int64)
    for s in range(_SECTORS):
        count = np.uint32(0)
        for b in range(seen.shape[1]):
            taken[s, count] = b
            count += np.uint32(seen[s, b] != NOTHING)
        counts[s] = count
    return taken, counts


@kernel
def _fill_gaps(view: _View, eye: float, limits: Limits, filled: Ints) -> None:
    """Walk each sector outwards, filling in the ground between rings and the void over drops."""
    seen, lows, beyond, taken, counts = view
    spacing = _ring_spacing(seen, taken, counts, limits.gap)
    for s in range(_SECTORS):
        before, was, ground_at, ground_z, descent = -1, NOTHING, 0.0, 0.0, 0.0
        for k in range(counts[s]):
            b = int(np.int64(taken[s, k]))
            kind, z = int(np.int64(seen[s, b])), lows[s, b]
            reach = b + 0.5 if b < seen.shape[1] - 1 else beyond[s]
            run = reach - ground_at
            fall = ground_z - z - (descent + _UNSEEN_SLOPE) * run
            if kind == OBSTACLE and was in (NOTHING, GROUND, EDGE) and fall > limits.drop:
                kind = EDGE  # It stands in a drop, or is its far side.
            if kind == EDGE:
                # From where the ray sank under the last ground's level, there is surely none.
                void = reach * (eye - ground_z) / (eye - z) if z < ground_z < eye else reach
                first = before + 1 if was == EDGE else int(min(void - limits.brink, b))
                filled[s, max(before + 1, first) : b + 1] = EDGE
            elif was == GROUND and kind != MASKED and b > before + 1:
                is_climb = kind == GROUND and z - ground_z > limits.step + limits.slope * run
                is_level = fall <= min(limits.step, limits.drop / 2) and not is_climb
                if is_level and run <= limits.gap and _is_next_ring(before, b, eye, spacing):
                    filled[s, before + 1 : b] = GROUND
            if kind == GROUND:
                # A running mean, in which short gaps, whose slopes are mostly noise, count little.
                descent += (ground_z - z - descent * run) / (run + 2 * _SMALL_GAP)
                descent = min(max(descent, 0.0), limits.slope)
                filled[s, b], ground_at, ground_z = GROUND, reach, z
            before, was = b, kind


@kernel
def _mark_kerbs(view: _View, limits: Limits, filled: Ints) -> None:
    """Mark each step between two even stretches of ground."""
    seen, lows, _, taken, counts = view
    at, z = np.empty(seen.shape[1], np.int64), np.empty(seen.shape[1], np.float32)
    for s in range(_SECTORS):
        count = 0
        for b in taken[s, : counts[s]]:
            at[count], z[count] = b, lows[s, b]
            count += seen[s, b] == GROUND and b < seen.shape[1] - 1
        for i in range(count - 2):
            for j in range(i + 1, min(i + 2 + _ON_THE_FACE, count - 1)):
                rise = z[j] - z[i]
                if abs(rise) > limits.step and _is_step(at[:count], z, i, j, limits):
                    foot = i
                    while abs(z[foot + 1] - z[i]) < abs(rise) / 3:
                        foot += 1
                    for b in range(at[foot] + 1, at[j]):
                        filled[s, b] = NOTHING if filled[s, b] == GROUND else filled[s, b]
                    # Two bins deep, so that the line has no holes once it is laid over the cells.
                    edge = at[foot + 1] if rise > 0 else at[foot]
                    filled[s, edge : edge + 2] = EDGE
                    break


@kernel
def _is_step(at: Ints, z: Floats, i: int, j: int, limits: Limits) -> bool:
    """Tell whether the ground is even up to `i` and from `j` on, and no ramp joins the two."""
    rise, run, first, last = z[j] - z[i], at[j] - at[i], i, j
    while first > 0 and at[i] - at[first] < _EVEN_STRETCH:
        first -= 1
    while last < len(at) - 1 and at[last] - at[j] < _EVEN_STRETCH:
        last += 1
    ramp = 0.0
    for near, far in ((first, i), (j, last)):
        length = max(at[far] - at[near], 1)
        ramp = max(ramp, np.sign(rise) * (z[far] - z[near]) / length)
        if np.ptp(z[near : far + 1]) > abs(rise) / 3 + _UNSEEN_SLOPE * length:
            return False
    return bool(run <= limits.gap and abs(rise) - (ramp + _UNSEEN_SLOPE) * run > limits.step)


@kernel
def _ring_spacing(seen: Ints, taken: Ints, counts: Ints, widest: float) -> Floats:
    """Return the mean gap between ground returns across each range bin, in inverse range.

    On level ground that measure is the same between all evenly spaced beams.
    """
    bins = seen.shape[1]
    sums, numbers = np.zeros(bins), np.zeros(bins)
    inverse = 1 / (np.arange(bins) + 0.5)
    for s in range(_SECTORS):
        for k in range(1, counts[s]):
            near, far = taken[s, k - 1], taken[s, k]
            if seen[s, near] == GROUND and seen[s, far] == GROUND and far - near <= widest:
                sums[near] += inverse[near] - inverse[far]
                sums[far] -= inverse[near] - inverse[far]
                numbers[near] += 1
                numbers[far] -= 1
    covering = np.cumsum(numbers)
    return np.where(covering > 0, np.cumsum(sums) / covering, 0.0)


@kernel
def _is_next_ring(near: int, far: int, eye: float, spacing: Floats) -> bool:
    """Tell a gap that no beam points at from one that sent no echo, as a hole or water does."""
    if far - near <= _SMALL_GAP:
        return True
    gap, product = far - near, (near + 0.5) * (far + 0.5)
    usual = max(
        spacing[max(near - _SMALL_GAP, 0)], spacing[min(far + _SMALL_GAP, len(spacing) - 1)]
    )
    is_usual = usual == 0 or gap / product <= _MISSING_RING * usual
    return bool(is_usual and eye * gap / (product + eye * eye) <= _MAX_BEAM_ANGLE)


@kernel
def _draw(cells: Ints, filled: Ints, places: Ints, right: int, up: int) -> None:
    """Lay the polar bins over the cells, for a sensor that is `right` and `up` of the middle."""
    width = len(cells)
    first, end = max(right, 0), min(width + right, width)
    for j in range(max(up, 0), min(width + up, width)):
        row, sources = cells[j, first:end], places[j - up, first - right : end - right]
        for i in range(end - first):
            row[i] = max(row[i], filled[sources[i]])
