"""Registration of pillars in the plane: ICP (iterative closest point), and a correlative search.

A pose is (x, y, yaw), and takes points from one frame to another.
"""

import math
from typing import NamedTuple

import numpy as np

from gbnet_ros.tracking.pillars import AROUND, REACH_M, Pillars, index_cell
from gbnet_ros.utils.arrays import Floats, Ints, kernel

#: In `Sample.targets`, a group that may match any pillar.
ANY = -2
_SEARCH_CELL_M, _SEARCH_HALF_WIDTH_M, _SEARCH_STEP_RAD = 0.3, 45.0, 0.015
_SEARCH_BIAS = 0.02  # of the best score, at the window's edge: among equals, the nearest wins


class Sample(NamedTuple):
    """Groups of an earlier cloud's pillars: group g is rows `starts[g]:starts[g + 1]`."""

    xy: Floats
    information: Floats
    starts: Ints
    targets: Ints  # [G], the object whose pillars each group may match


class Fit(NamedTuple):
    """The normal equations for a step (x, y, yaw) in each group's own frame."""

    hessians: Floats  # [G, 3, 3]
    gradients: Floats  # [G, 3]
    weights: Floats  # for each pillar, from 0 with no match to 1 with an exact one


def compose(outer: Floats, inner: Floats) -> Floats:
    """Return the pose that applies `inner` and then `outer`."""
    cos, sin, (x, y, yaw) = math.cos(outer[2]), math.sin(outer[2]), inner.tolist()
    return outer + (cos * x - sin * y, sin * x + cos * y, yaw)


def invert(pose: Floats) -> Floats:
    x, y, yaw = pose.tolist()
    cos, sin = math.cos(yaw), math.sin(yaw)
    return np.array([-cos * x - sin * y, sin * x - cos * y, -yaw])


def fit(sample: Sample, poses: Floats, pillars: Pillars, tolerance_m: float) -> Fit:
    """Match each group, moved by its pose [G, 3], to its nearest pillars: one step of ICP."""
    target = pillars.xy, pillars.owners, pillars.heads, pillars.links
    return Fit(*_fit(*sample, poses, *target, tolerance_m))


def search(xy: Floats, guess: Floats, pillars: Pillars, reach_m: float, turn_rad: float) -> Floats:
    """Return the pose near `guess` that puts the most of `xy` on a pillar."""
    cells, turns = (int(v) + 1 for v in (reach_m / _SEARCH_CELL_M, turn_rad / _SEARCH_STEP_RAD))
    shifts, yaws = np.arange(-cells, cells + 1), np.arange(-turns, turns + 1)
    poses = np.array([compose(np.array([0, 0, yaw * _SEARCH_STEP_RAD]), guess) for yaw in yaws])
    scores = _correlate(xy, poses, pillars.xy, cells)
    away = abs(yaws)[:, None, None] / turns + np.hypot(shifts[:, None], shifts) / cells
    turn, u, v = np.unravel_index(np.argmax((scores + 1) * (1 - _SEARCH_BIAS * away)), scores.shape)
    return np.asarray(poses[turn] + (shifts[u] * _SEARCH_CELL_M, shifts[v] * _SEARCH_CELL_M, 0))


@kernel
def _fit(
    source: Floats,
    information: Floats,
    starts: Ints,
    targets: Ints,
    poses: Floats,
    xy: Floats,
    owners: Ints,
    heads: Ints,
    links: Ints,
    tolerance_m: float,
) -> tuple[Floats, Floats, Floats]:
    hessians, gradients = np.zeros((len(poses), 3, 3)), np.zeros((len(poses), 3))
    weights = np.zeros(len(source))
    for g in range(len(poses)):
        cos, sin, h = np.cos(poses[g, 2]), np.sin(poses[g, 2]), hessians[g]
        for i in range(starts[g], starts[g + 1]):
            px, py = source[i, 0], source[i, 1]
            x, y = cos * px - sin * py + poses[g, 0], sin * px + cos * py + poses[g, 1]
            cell, best, nearest = index_cell(x, y), REACH_M**2, -1
            if cell < 0:
                continue
            for step in AROUND:
                p = heads[cell + step]
                while p >= 0:
                    square = (xy[p, 0] - x) ** 2 + (xy[p, 1] - y) ** 2
                    if square < best and (targets[g] == ANY or targets[g] == owners[p]):
                        best, nearest = square, p
                    p = links[p]
            if nearest < 0:
                continue
            dx, dy = xy[nearest, 0] - x, xy[nearest, 1] - y
            ex, ey = cos * dx + sin * dy, cos * dy - sin * dx
            a, b, c = information[i, 0], information[i, 1], information[i, 2]
            error = (a * ex * ex + 2 * b * ex * ey + c * ey * ey) / (max(a, c) + 1e-12)
            weights[i] = w = 1 / (1 + error / tolerance_m**2) ** 2  # Geman-McClure
            a, b, c = w * a, w * b, w * c
            turn_x, turn_y = b * px - a * py, c * px - b * py
            h[0, 0], h[0, 1], h[1, 1] = h[0, 0] + a, h[0, 1] + b, h[1, 1] + c
            h[0, 2], h[1, 2] = h[0, 2] + turn_x, h[1, 2] + turn_y
            h[2, 2] += turn_y * px - turn_x * py
            gradients[g, 0] += a * ex + b * ey
            gradients[g, 1] += b * ex + c * ey
            gradients[g, 2] += turn_x * ex + turn_y * ey
        h[1, 0], h[2, 0], h[2, 1] = h[0, 1], h[0, 2], h[1, 2]
    return hessians, gradients, weights


@kernel
def _correlate(source: Floats, poses: Floats, xy: Floats, cells: int) -> Ints:
    """Return [poses, shifts in x, shifts in y]: how many of `source` then lie by a pillar."""
    half, window = int(_SEARCH_HALF_WIDTH_M / _SEARCH_CELL_M), 2 * cells + 1
    grid = np.zeros((2 * half + window + 1, 2 * half + window + 1), np.int16)
    for p in range(len(xy)):
        if max(abs(xy[p, 0]), abs(xy[p, 1])) < _SEARCH_HALF_WIDTH_M - _SEARCH_CELL_M:
            u = int(xy[p, 0] / _SEARCH_CELL_M + half - 0.5) + cells
            v = int(xy[p, 1] / _SEARCH_CELL_M + half - 0.5) + cells
            grid[u, v] = grid[u + 1, v] = grid[u, v + 1] = grid[u + 1, v + 1] = 1
    scores = np.zeros((len(poses), window, window), np.int16)
    for k in range(len(poses)):
        cos, sin = np.cos(poses[k, 2]), np.sin(poses[k, 2])
        for i in range(len(source)):
            x = cos * source[i, 0] - sin * source[i, 1] + poses[k, 0]
            y = sin * source[i, 0] + cos * source[i, 1] + poses[k, 1]
            if max(abs(x), abs(y)) < _SEARCH_HALF_WIDTH_M:
                u, v = int(x / _SEARCH_CELL_M + half), int(y / _SEARCH_CELL_M + half)
                for du in range(window):
                    row, under = scores[k, du], grid[u + du, v : v + window]
                    for dv in range(window):
                        row[dv] += under[dv]
    return scores
