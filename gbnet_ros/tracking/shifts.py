"""How far an object went between two views: by its centroid and, if it is large, by ICP."""

import numpy as np

from gbnet_ros.geometry.boxes import yaw_matrix
from gbnet_ros.tracking.pillars import NOISE_M
from gbnet_ros.tracking.registration import Sample, compose, fit, invert
from gbnet_ros.tracking.views import View
from gbnet_ros.utils.arrays import Floats, Ints, kernel

# A centroid strays, with no motion, by these shares of the variance of the object's points:
_SAMPLING_SHARE = 0.06  # always;
_PARALLAX_SHARE = 2.0  # for each square radian that the line of sight has turned;
_OCCLUSION_SHARE, _STEADY_AREA = 4.0, 0.1  # and for the square of the change in the area seen.
_CENTROID_M = 0.02
_GROWTH_SHARE = 3.0  # A bar that grows at one end moves its centroid root 3 times its deviation.

_MIN_OUTLINE_M, _MIN_PILLARS, _MAX_PILLARS = 0.35, 4, 32  # a smaller object has only its centroid
_TOLERANCES_M = (0.3, 0.15, 0.08)  # one for each step of ICP
_DAMPING = 0.1  # in pillars: holds ICP still along a flat side
_OUTLINE_M = 0.02  # what no number of pillars averages out: a turn, or a new side in view


def measure_shifts(
    before: View, view: View, old: Ints, new: Ints, expected: Floats
) -> tuple[Floats, Floats]:
    """Return how far the objects at the rows `old` went, to be those at `new`.

    The shifts [G, 2] are in the axes of `before`, and have information matrices [G, 2, 2].
    """
    back, then = compose(invert(before.pose), view.pose), before.moments[old]
    shifts, information = _by_centroids(then, view.moments[new], back)
    large = np.flatnonzero(then[:, 3] + then[:, 5] > _MIN_OUTLINE_M**2)
    if len(large):
        starts = np.concatenate([expected[large], shifts[large]])
        found, sure = _by_outlines(before, view, old[large], new[large], starts, invert(back))
        information[large] = total = information[large] + sure
        shifts[large] += (_inverse(total, 0.0) @ sure @ (found - shifts[large])[..., None])[..., 0]
    return shifts, information


def _by_outlines(
    before: View, view: View, old: Ints, new: Ints, shifts: Floats, step: Floats
) -> tuple[Floats, Floats]:
    """Run ICP on G objects from two `shifts` [2 G, 2] each, and keep the one that fits better."""
    rows, starts = _choose(before.pillars.owners, old, len(before.ids))
    counts, axes = starts[1:] - starts[:-1], yaw_matrix(step[2])[:2, :2]
    xy, information = before.pillars.xy[rows], before.pillars.information(rows)
    twice = (xy, xy), (information, information), (starts, starts[1:] + len(rows)), (new, new)
    sample, poses = Sample._make(map(np.concatenate, twice)), np.full((len(shifts), 3), step[2])
    for tolerance_m in _TOLERANCES_M:
        poses[:, :2] = step[:2] + shifts @ axes.T
        found = fit(sample, poses, view.pillars, tolerance_m)
        hessians = found.hessians[:, :2, :2].copy()
        shifts += (_inverse(hessians, _DAMPING) @ found.gradients[:, :2, None])[..., 0]
    sums = np.append(0, found.weights.cumsum())[sample.starts]
    totals = (sums[1:] - sums[:-1]).reshape(2, -1)
    best = np.arange(len(old)) + len(old) * (totals[1] > totals[0] + 1)
    agreement = totals.max(0) / np.maximum(counts, 1) * (counts >= _MIN_PILLARS)
    sure = hessians[best] * (agreement**2 / NOISE_M**2 / 2)[:, None, None]
    return shifts[best], _inverse(_OUTLINE_M**2 * sure, 1.0) @ sure


@kernel
def _inverse(matrices: Floats, damping: float) -> Floats:
    """Invert symmetric matrices [G, 2, 2], with `damping` added to their diagonals."""
    result = np.empty_like(matrices)
    for g in range(len(matrices)):
        a, b, c = matrices[g, 0, 0] + damping, matrices[g, 0, 1], matrices[g, 1, 1] + damping
        share = 1 / (a * c - b * b)
        result[g, 0, 0], result[g, 1, 1] = c * share, a * share
        result[g, 0, 1] = result[g, 1, 0] = -b * share
    return result


@kernel
def _by_centroids(then: Floats, now: Floats, back: Floats) -> tuple[Floats, Floats]:
    """Take the objects' moments in two views, and the pose that leads `back` to the first."""
    shifts, spread = np.empty((len(then), 2)), np.empty((len(then), 2, 2))
    cos, sin = np.cos(back[2]), np.sin(back[2])
    for g in range(len(then)):
        count, x, y, xx, xy, yy = then[g]
        u, v = cos * now[g, 1] - sin * now[g, 2], sin * now[g, 1] + cos * now[g, 2]
        shifts[g, 0], shifts[g, 1] = u + back[0] - x, v + back[1] - y
        area = (now[g, 0] * (u * u + v * v) + 1e-9) / (count * (x * x + y * y) + 1e-9)
        share = _SAMPLING_SHARE + 1 / count + 1 / now[g, 0]
        share += _PARALLAX_SHARE * np.arctan2(x * v - y * u, x * u + y * v) ** 2
        share += _OCCLUSION_SHARE * max(abs(np.log(area)) - _STEADY_AREA, 0.0) ** 2
        growth = np.sqrt(abs(now[g, 3] + now[g, 5])) - np.sqrt(abs(xx + yy))
        floor = _CENTROID_M**2 + _GROWTH_SHARE * growth**2
        spread[g, 0, 0], spread[g, 1, 1] = share * xx + floor, share * yy + floor
        spread[g, 0, 1] = spread[g, 1, 0] = share * xy
    return shifts, _inverse(spread, 0.0)


@kernel
def _choose(owners: Ints, wanted: Ints, count: int) -> tuple[Ints, Ints]:
    """Return evenly spread rows of each of the `wanted` owners, and where each one's begin."""
    totals, groups = np.zeros(count + 1, np.int64), np.full(count + 1, -1)
    for owner in owners:
        totals[owner] += 1
    starts = np.zeros(len(wanted) + 1, np.int64)
    for g in range(len(wanted)):
        groups[wanted[g]], starts[g + 1] = g, starts[g] + min(totals[wanted[g]], _MAX_PILLARS)
    rows, passed = np.empty(starts[-1], np.int64), np.zeros(len(wanted), np.int64)
    for p in range(len(owners)):
        g = groups[owners[p]]
        if g >= 0:
            rows[starts[g] + passed[g] * (starts[g + 1] - starts[g]) // totals[owners[p]]] = p
            passed[g] += 1
    return rows, starts
