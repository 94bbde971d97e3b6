"""Obstacle points as voxels that are quick to crop. This is part of the bundle format.

Voxels make a near object look alike to a sparse sensor and a dense one, and bound a crop's time.
"""

from typing import NamedTuple

import numpy as np

from gbnet_ros.geometry.clusters import count_bits
from gbnet_ros.utils.arrays import Floats, Ints, Mask, kernel

CELL_M = 0.5  # about one person
REACH_M = 80.0  # along x and y. Farther off, a person gives a return or two.
SIDE = round(2 * REACH_M / CELL_M)
_COLUMNS = 5  # along a cell's side
_VOXEL_M = CELL_M / _COLUMNS
# Above any ground filter's band, so that its thickness does not matter, and up to a bus's roof.
HEIGHTS_M = (0.2, 4.2)
_MM = 1000  # Sums of whole millimetres do not depend on their order.
# Every road user has returns between these heights, and reaches at least the third.
_SEED_HEIGHTS_M, _MIN_TOP_M = (0.55, 1.6), 0.85
_MIN_SEED_VOXELS = 5  # in a cell and its eight neighbours
#: No seed is farther from its leader, whose crop therefore shows it.
LEADER_M = 0.75
_ONE = np.uint64(1)


class VoxelGrid(NamedTuple):
    """Voxels sorted by cell. Cell (i, j) holds rows `starts[i * SIDE + j]` up to the next start."""

    points: Floats  # [V, 3], the centroids, levelled
    heights: Floats  # [V], above the ground
    starts: Ints  # [SIDE * SIDE + 1]
    tops: Floats  # [SIDE * SIDE], the greatest height in each cell
    owners: Ints  # [M], the voxel of each point, or -1

    @classmethod
    def of(cls, points: Floats, heights: Floats, obstacles: Mask) -> "VoxelGrid":
        return cls(*_voxelise(points, heights, obstacles))

    def seeds(self) -> tuple[Floats, Ints]:
        """Return [S, 2], the middle of each cell's returns at the height of a torso, and leaders.

        The leaders are a Poisson-disc sample of the seeds, fullest first. Each seed names its own.
        """
        return _seeds(self.points, self.heights, self.starts, self.tops)


@kernel
def cell_index(metres: float) -> int:
    """Return the row or column of the grid, or the nearest to it."""
    return min(max(int((metres + REACH_M) / CELL_M), 0), SIDE - 1)


@kernel
def _voxelise(
    points: Floats, heights: Floats, obstacles: Mask
) -> tuple[Floats, Floats, Ints, Floats, Ints]:
    """A column of voxels is one word, so a voxel's row follows from counting bits."""
    rows = np.empty(len(points), np.uint32)
    count = 0
    for i in range(len(points)):
        rows[count] = i
        near = max(abs(points[i, 0]), abs(points[i, 1])) < REACH_M - CELL_M
        count += obstacles[i] & near & (heights[i] > HEIGHTS_M[0]) & (heights[i] < HEIGHTS_M[1])
    cells, columns = np.empty(count, np.uint32), np.empty(count, np.uint32)
    slots = np.zeros(SIDE * SIDE, np.uint32)
    for n in range(count):
        u = np.uint32((points[rows[n], 0] + REACH_M) * (1 / _VOXEL_M))
        v = np.uint32((points[rows[n], 1] + REACH_M) * (1 / _VOXEL_M))
        cells[n] = u // _COLUMNS * SIDE + v // _COLUMNS
        columns[n] = u % _COLUMNS * _COLUMNS + v % _COLUMNS
        slots[cells[n]] = 1
    occupied = np.flatnonzero(slots)
    for slot in range(len(occupied)):
        slots[occupied[slot]] = slot * _COLUMNS**2
    words, bits = np.zeros(len(occupied) * _COLUMNS**2, np.uint64), np.empty(count, np.uint64)
    for n in range(count):
        columns[n] += slots[cells[n]]
        bits[n] = _ONE << np.uint64(heights[rows[n]] * (1 / _VOXEL_M))
        words[columns[n]] |= bits[n]
    firsts = np.zeros(len(words) + 1, np.int32)
    for column in range(len(words)):
        firsts[column + 1] = firsts[column] + count_bits(words[column])

    owners, sums = np.full(len(points), -1, np.int32), np.zeros((firsts[-1], 5), np.int64)
    for n in range(count):
        i = rows[n]
        voxel = np.uint32(firsts[columns[n]] + count_bits(words[columns[n]] & (bits[n] - _ONE)))
        owners[i] = voxel
        for axis in range(3):
            sums[voxel, axis] += int(points[i, axis] * _MM)
        sums[voxel, 3] += int(heights[i] * _MM)
        sums[voxel, 4] += 1

    centroids, above = np.empty((len(sums), 3), np.float32), np.empty(len(sums), np.float32)
    starts, tops = np.empty(SIDE * SIDE + 1, np.int32), np.zeros(SIDE * SIDE, np.float32)
    done = 0
    for slot, cell in enumerate(occupied):
        first, end = firsts[slot * _COLUMNS**2], firsts[(slot + 1) * _COLUMNS**2]
        starts[done : cell + 1], done = first, int(cell) + 1
        for row in range(first, end):
            scale = 1 / (_MM * sums[row, 4])
            for axis in range(3):
                centroids[row, axis] = sums[row, axis] * scale
            above[row] = sums[row, 3] * scale
            tops[cell] = max(tops[cell], above[row])
    starts[done:] = len(sums)
    return centroids, above, starts, tops, owners


@kernel
def _seeds(points: Floats, heights: Floats, starts: Ints, tops: Floats) -> tuple[Floats, Ints]:
    seeds, count = np.empty((len(points), 2)), 0
    cells, sizes = np.empty(len(points), np.int32), np.empty(len(points), np.int32)
    seed_at = np.full(SIDE * SIDE, -1, np.int32)
    for cell in range(2 * SIDE + 2, SIDE * (SIDE - 2) - 2):
        if tops[cell] < _SEED_HEIGHTS_M[0]:
            continue
        top, around = 0.0, 0
        for middle in (cell - SIDE, cell, cell + SIDE):
            top = max(top, tops[middle - 1], tops[middle], tops[middle + 1])
            around += starts[middle + 2] - starts[middle - 1]
        x, y, own = 0.0, 0.0, 0
        for row in range(starts[cell], starts[cell + 1]):
            if _SEED_HEIGHTS_M[0] < heights[row] < _SEED_HEIGHTS_M[1]:
                x, y, own = x + points[row, 0], y + points[row, 1], own + 1
        if own and top > _MIN_TOP_M and around >= _MIN_SEED_VOXELS:
            seeds[count, 0], seeds[count, 1] = x / own, y / own
            cells[count], sizes[count], seed_at[cell] = cell, own, count
            count += 1
    leaders = np.full(count, -1)
    for seed in np.argsort(-sizes[:count], kind="mergesort"):
        for i in range(-2, 3 if leaders[seed] < 0 else -2):
            for j in range(-2, 3):
                other = seed_at[cells[seed] + i * SIDE + j]
                if other >= 0 and leaders[other] < 0:
                    x, y = seeds[other, 0] - seeds[seed, 0], seeds[other, 1] - seeds[seed, 1]
                    leaders[other] = seed if x * x + y * y < LEADER_M**2 else -1
    return seeds[:count], leaders
