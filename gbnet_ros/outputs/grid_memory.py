"""Hazards that have passed out of the sensor's view, as a kerb does into its blind zone.

A costmap that mirrors the grid would otherwise see a drop's edge retreat as the robot nears it.
"""

import numpy as np

from gbnet_ros.outputs.occupancy import EDGE, NOTHING
from gbnet_ros.result import Result
from gbnet_ros.utils.arrays import Floats, Ints, Mask, kernel

_REACH = 0.25  # of the grid's side: 10 m in a street, which is past any blind zone


class GridMemory:
    """Keeps kerbs, drops' edges and low standing objects in `frames.fixed`, until seen again."""

    def __init__(self) -> None:
        self._points: Floats = np.empty((0, 3))
        self._frame_id, self._stamp_ns = "", 0

    def update(self, cells: Ints, result: Result, matrix: Floats, to_fixed: Floats) -> None:
        """Add what is remembered to `cells`.

        From the levelled frame, `matrix` [3, 4] leads to the cells, and `to_fixed` [4, 4] away.
        """
        frame_id, stamp_ns = result.config.frames.fixed, result.cloud.stamp_ns
        if frame_id != self._frame_id or stamp_ns < self._stamp_ns:
            self._points = self._points[:0]
        self._frame_id, self._stamp_ns = frame_id, stamp_ns

        reach = int(_REACH * len(cells))
        chosen = _outline(cells, reach)
        # A glimpse in one cloud may be noise. What a class filter hides is in doubt, and is kept.
        passing = {found.id for found in result.objects if found.moving or found.velocity is None}
        _add_low_objects(
            chosen,
            *(result.clusters.points, result.clusters.heights, result.clusters.starts),
            np.array([number not in passing for number in result.cluster_ids.tolist()], bool),
            float(result.frame.eyes[:, 2].min()),
            matrix,
        )
        to_cells = np.eye(4)
        to_cells[:3] = matrix @ np.linalg.inv(to_fixed)
        kept = _recall(cells, reach, self._points, to_cells, result.config.grid.resolution_m)
        self._points = np.concatenate([_centres(chosen, reach, np.linalg.inv(to_cells)), kept])


@kernel
def _add_low_objects(
    chosen: Mask,
    points: Floats,
    heights: Floats,
    starts: Ints,
    standing: Mask,
    sensor_m: float,
    matrix: Floats,
) -> None:
    """Choose the cells of the `standing` clusters that the sensor can look over."""
    (a, b, c, d), (e, f, g, h) = matrix[0], matrix[1]
    for k in range(len(standing)):
        top = starts[k]
        while standing[k] and top < starts[k + 1] and heights[top] < sensor_m:
            top += 1
        for row in range(starts[k], top if top == starts[k + 1] else 0):
            x, y, z = points[row, 0], points[row, 1], points[row, 2]
            x, y = a * x + b * y + c * z + d, e * x + f * y + g * z + h
            if 0 <= x < len(chosen) and 0 <= y < len(chosen):
                chosen[int(y), int(x)] = True


@kernel
def _outline(cells: Ints, reach: int) -> Mask:
    """Tell which of the near cells bound an edge. A drop's inside need not be remembered."""
    first, chosen = len(cells) // 2 - reach, np.zeros(cells.shape, np.bool_)
    for j in range(first, first + 2 * reach):
        below, above = cells[j - 1, first:], cells[j + 1, first:]
        row, target = cells[j, first - 1 :], chosen[j, first:]
        for i in range(2 * reach):
            target[i] = (row[i + 1] == EDGE) & (min(below[i], above[i], row[i], row[i + 2]) < EDGE)
    return chosen


@kernel
def _centres(chosen: Mask, reach: int, matrix: Floats) -> Floats:
    """Return the centres [K, 3] of the near `chosen` cells, moved by `matrix`."""
    first = len(chosen) // 2 - reach
    points, count = np.empty((4 * reach * reach, 3)), 0
    for j in range(first, first + 2 * reach):
        for i in range(first, first + 2 * reach):
            if chosen[np.uint32(j), np.uint32(i)]:
                for k in range(3):
                    points[count, k] = (
                        matrix[k, 0] * (i + 0.5) + matrix[k, 1] * (j + 0.5) + matrix[k, 3]
                    )
                count += 1
    return points[:count]


@kernel
def _recall(cells: Ints, reach: int, points: Floats, matrix: Floats, cell_m: float) -> Floats:
    """Mark the near `points` whose cells are unseen now, and return them.

    One is kept for each `cell_m` of their own frame, or a standing robot would gather ever more.
    """
    (a, b, c, d), (e, f, g, h), width = matrix[0], matrix[1], len(cells)
    kept, at = np.empty_like(points), np.empty((len(points), 2), np.int64)
    is_taken, count = np.zeros((width, width), np.bool_), 0
    for k in range(len(points)):
        x, y, z = points[k, 0], points[k, 1], points[k, 2]
        u, v = a * x + b * y + c * z + d, e * x + f * y + g * z + h
        if (
            max(abs(u - width // 2), abs(v - width // 2)) < reach
            and cells[int(v), int(u)] == NOTHING
        ):
            place = int(x // cell_m) % width, int(y // cell_m) % width
            kept[count], at[count, 0], at[count, 1] = points[k], int(v), int(u)
            count += not is_taken[place]
            is_taken[place] = True
    for k in range(count):
        cells[at[k, 0], at[k, 1]] = EDGE
    return kept[:count]
