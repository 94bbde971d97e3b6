"""Connected groups of points above the ground."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gbnet_ros.utils.arrays import Floats, Ints, kernel

_ONE = np.uint64(1)
_TOP_LAYER = 60  # with the two that it reaches up, a 64-bit word is full
_WIDENING_M = 25.0  # the range at which a voxel's footprint has doubled
_LAYER_M = 0.12  # a voxel's height at the sensor
_LAYER_PER_M = 0.008  # three layers bridge the 2 degrees between a 16-beam sensor's rings


@dataclass(frozen=True)
class Clusters:
    """Points grouped by cluster: cluster c is rows `starts[c]:starts[c + 1]`."""

    points: Floats  # [M, 3], levelled
    heights: Floats  # [M], above the ground
    rows: Ints  # [M], where each point stands among those that were clustered
    starts: Ints  # [C + 1]
    parents: Ints  # [C]: the cluster that a split proposal repeats a part of; for any other, itself

    def __len__(self) -> int:
        return len(self.starts) - 1

    @property
    def counts(self) -> Ints:
        return np.diff(self.starts)

    def spread(self, values: NDArray[Any]) -> NDArray[Any]:
        """Give each point its cluster's value."""
        return np.repeat(values, self.counts)

    def regroup(self, ids: Ints, min_points: int = 1) -> tuple["Clusters", Ints]:
        """Group these points anew by `ids` [M], and return each new cluster's id as well."""
        new = Clusters.group(self.points, self.heights, ids.astype(np.int32), min_points)
        return replace(new, rows=self.rows[new.rows]), ids[new.rows[new.starts[:-1]]]

    @classmethod
    def group(cls, points: Floats, heights: Floats, ids: Ints, min_points: int) -> "Clusters":
        """Group points by id, leaving out id -1 and groups under `min_points`."""
        points, heights, rows, starts = _group(points, heights, ids, min_points)
        return cls(points, heights, rows, starts, np.arange(len(starts) - 1))


@kernel
def connect(points: Floats, heights: Floats, rows: Ints, cell_m: float) -> Ints:
    """Give the points at `rows` an id [N] that is shared by those that touch; others get -1.

    Points touch when their voxels do. Voxels are `cell_m` wide at the sensor and grow with range,
    as the gaps between returns do. A column of voxels is one 64-bit word, so a tree's crown stays
    apart from the car beneath it at nearly the cost of a flat grid.
    """
    u, v = np.empty(len(rows), np.int32), np.empty(len(rows), np.int32)
    layers = np.empty(len(rows), np.uint8)
    x, y, z = np.empty((3, len(rows)), np.float32)
    for i in range(len(rows)):
        row = np.uint32(rows[i])
        x[i], y[i], z[i] = points[row, 0], points[row, 1], heights[row]
    reach = np.int32(0)
    for i in range(len(rows)):
        distance = np.sqrt(x[i] * x[i] + y[i] * y[i])
        size = np.float32(cell_m) * np.sqrt(np.float32(1) + distance / np.float32(_WIDENING_M))
        u[i], v[i] = np.int32(np.floor(x[i] / size)), np.int32(np.floor(y[i] / size))
        thickness = np.float32(_LAYER_M) + np.float32(_LAYER_PER_M) * distance
        layers[i] = np.int32(min(z[i] / thickness, np.float32(_TOP_LAYER)))
        reach = max(reach, abs(u[i]), abs(v[i]))

    side = 2 * reach + 3
    column_at = np.zeros(side * side, np.uint32)  # 0: empty
    places = np.empty(len(rows) + 1, np.uint32)
    filled = np.zeros(len(rows) + 1, np.uint64)
    columns = np.empty(len(rows), np.uint32)
    count = 0
    for i in range(len(rows)):
        place = np.uint32((u[i] + reach + 1) * side + v[i] + reach + 1)
        if column_at[place] == 0:
            count += 1
            column_at[place], places[count] = count, place
        columns[i] = column_at[place]
        filled[columns[i]] |= np.uint64(7) << np.uint64(layers[i])  # reaches two layers up

    # Each unbroken run of bits in a column is one node of the graph.
    first_node = np.zeros(count + 2, np.int32)
    for c in range(1, count + 1):
        first_node[c + 1] = first_node[c] + count_bits(_run_starts(filled[c]))
    parent = np.arange(first_node[-1], dtype=np.int32)
    for c in range(1, count + 1):
        for step in (1, side - 1, side, side + 1):
            other = column_at[places[c] + step]
            contacts = _run_starts(filled[c] & filled[other])
            while contacts:
                up_to = contacts ^ (contacts - _ONE)
                a = root(parent, first_node[c] + _run_at(filled[c], up_to))
                b = root(parent, first_node[other] + _run_at(filled[other], up_to))
                parent[max(a, b)] = min(a, b)
                contacts &= ~up_to
    for node in range(len(parent)):
        parent[node] = parent[parent[node]]

    ids = np.full(len(points), -1, np.int32)
    for i in range(len(rows)):
        up_to = (np.uint64(2) << np.uint64(layers[i])) - _ONE
        node = first_node[columns[i]] + _run_at(filled[columns[i]], up_to)
        ids[np.uint32(rows[i])] = parent[np.uint32(node)]
    return ids


@kernel
def _run_starts(bits: np.uint64) -> np.uint64:
    return bits & ~(bits << _ONE)


@kernel
def _run_at(bits: np.uint64, up_to: np.uint64) -> int:
    """Number, from 0, the run that holds the highest bit of the mask `up_to`."""
    return count_bits(_run_starts(bits) & up_to) - 1


@kernel
def count_bits(bits: np.uint64) -> int:
    count = 0
    while bits:  # LLVM makes this one instruction.
        bits &= bits - _ONE
        count += 1
    return count


@kernel
def root(parent: Ints, node: int) -> int:
    while parent[node] != node:
        parent[node] = parent[parent[node]]
        node = parent[node]
    return node


@kernel
def _group(
    points: Floats, heights: Floats, ids: Ints, min_points: int
) -> tuple[Floats, Floats, Ints, Ints]:
    last = -1
    for group in ids:
        last = max(last, group)
    counts = np.zeros(last + 1, np.int32)
    for group in ids:
        if group >= 0:
            counts[np.uint32(group)] += 1
    starts = np.zeros(last + 2, np.int64)
    cursor = np.full(last + 1, -1, np.int32)
    kept = 0
    for group in range(last + 1):
        if counts[group] >= min_points:
            cursor[group] = starts[kept]
            starts[kept + 1] = starts[kept] + counts[group]
            kept += 1
    rows = np.empty(starts[kept], np.int32)
    grouped = np.empty((starts[kept], 3), np.float32)
    grouped_heights = np.empty(starts[kept], np.float32)
    for i in range(len(ids)):
        if ids[i] >= 0 and cursor[np.uint32(ids[i])] >= 0:
            at = np.uint32(cursor[np.uint32(ids[i])])
            cursor[np.uint32(ids[i])] += 1
            rows[at], grouped_heights[at] = i, heights[i]
            for axis in range(3):
                grouped[at, axis] = points[i, axis]
    return grouped, grouped_heights, rows, starts[: kept + 1]
