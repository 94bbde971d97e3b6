"""Fixed-size point sets for the networks, picked and ordered by geometry alone."""

import numpy as np

from gbnet_ros.geometry.thinning import thin
from gbnet_ros.utils.arrays import Floats, Ints, kernel

_CANDIDATES_PER_PICK = 4  # A group is thinned first, so that its size does not set the time.


@kernel
def farthest_points(points: Floats, starts: Ints, count: int) -> Ints:
    """Return [C, count] rows of the float32 `points` [M, 3] for the groups that `starts` bounds.

    The first pick is a group's lowest point, and each next one lies farthest from those before.
    A group with too few points repeats its picks.
    """
    picks = np.empty((len(starts) - 1, count), np.int64)
    for c in range(len(picks)):
        group = points[starts[c] : starts[c + 1]]
        candidates = thin(group, max(_CANDIDATES_PER_PICK * count, 64))
        if len(candidates) == 0:  # Copies of one point are all kept or all dropped.
            candidates = np.zeros(1, np.int64)
        size = len(candidates)
        x, y, z = np.empty(size, np.float32), np.empty(size, np.float32), np.empty(size, np.float32)
        for i in range(size):
            x[i], y[i], z[i] = group[candidates[i]]
        gaps = np.full(size, np.inf, np.float32)
        # Positive floats sort as their bits do, and a maximum of integers vectorises.
        order = gaps.view(np.int32)
        pick = np.int64(np.argmin(z))
        for slot in range(min(count, size)):
            picks[c, slot] = starts[c] + candidates[pick]
            px, py, pz = x[pick], y[pick], z[pick]
            for i in range(size):
                dx, dy, dz = x[i] - px, y[i] - py, z[i] - pz
                gaps[i] = min(gaps[i], dx * dx + dy * dy + dz * dz)
            best = np.int64(0)
            for i in range(size):
                best = max(best, np.int64(order[i]) << 32 | i)
            pick = best & 0xFFFFFFFF
        for slot in range(size, count):
            picks[c, slot] = picks[c, slot - size]
    return picks


@kernel
def nearest_picks(points: Floats, starts: Ints, picks: Ints) -> Ints:
    """Return [M]: for each point, the slot of the nearest of its own group's picks."""
    slots = np.zeros(len(points), np.int32)
    for c in range(len(picks)):
        group, own = points[starts[c] : starts[c + 1]], slots[starts[c] : starts[c + 1]]
        x, y, z = group[:, 0].copy(), group[:, 1].copy(), group[:, 2].copy()
        gaps = np.full(len(group), np.inf, np.float32)
        for slot in range(picks.shape[1]):
            px, py, pz = points[picks[c, slot]]
            for i in range(len(group)):
                dx, dy, dz = x[i] - px, y[i] - py, z[i] - pz
                gap = dx * dx + dy * dy + dz * dz
                own[i] = slot if gap < gaps[i] else own[i]
                gaps[i] = min(gaps[i], gap)
    return slots


def to_unit_sphere(points: Floats) -> Floats:
    """Centre each set [B, N, 3] on its mean, and scale its farthest point to 1."""
    centred = points - points.mean(1, keepdims=True)
    radius = np.sqrt(np.einsum("bnk,bnk->bn", centred, centred).max(1, initial=1e-12))
    return np.asarray(centred / radius[:, None, None], np.float32)
