"""Ground that lies beyond a step down which a robot cannot take."""

import numpy as np

from gbnet_ros.config import GroundConfig
from gbnet_ros.preprocess.ground_grid import SECTORS, PolarGrid, Records, is_flat
from gbnet_ros.preprocess.ground_rises import DRIFT
from gbnet_ros.utils.arrays import Floats, Ints, Mask, kernel

#: Level ground between two kerbs makes up for the first: this much for each cell, per metre.
_RECOVERY = 0.1
#: Ground that has been hidden for long may have strayed by twice the usual drift.
_HIDDEN_SLOPE = 2 * DRIFT
#: Across less than this, a kerb or range noise would look like a bank.
_MIN_WIDTH_M = 0.3


def find_drops(points: Floats, grid: PolarGrid, patches: Records, config: GroundConfig) -> Mask:
    """Tell which of the points that made `grid` lie `drop_m` under a brink on the way to them."""
    limits = np.full(len(patches), -np.inf, np.float32)
    seen = np.empty(len(patches) // SECTORS + 1, np.int32)
    _follow_brinks(grid.cells, patches, limits, seen, float(config.max_slope), float(config.drop_m))
    return points[:, 2] < limits.take(grid.cell_of)


@kernel
def _follow_brinks(
    cells: Records, patches: Records, limits: Floats, seen: Ints, slope: float, drop_m: float
) -> None:
    """Write into `limits` the z under which each cell's ground is a drop.

    A fall is a ramp as far as the ground before or after it slopes down too. The rest adds up,
    so a flight of stairs is a drop, and so is a fall that happens out of sight.
    """
    for s in range(SECTORS):
        count = 0
        for c in range(s, len(cells), SECTORS):
            seen[count] = c
            count += patches[c]["gap"] == 0
        z = reach = descent = fallen = brink = 0.0
        is_beyond = False
        for k in range(count):
            c = seen[k]
            cell, after = cells[c], cells[seen[min(k + 1, count - 1)]]
            run, end = cell["range"] - reach, seen[k + 1] if k + 1 < count else len(cells)
            if fallen <= 0 and not is_beyond:
                brink = z
            if is_beyond and cell["z"] > brink - drop_m / 2:
                is_beyond, fallen = False, 0.0
            elif not is_beyond:
                onward = (cell["z"] - after["z"]) / (after["range"] - cell["range"] + 0.05)
                ramp = max(descent, onward, 0.0)
                is_ramp = is_flat(cell) and ramp**2 + _across(cell, patches, c) ** 2 <= slope**2
                fallen += z - cell["z"] - (ramp * is_ramp + _HIDDEN_SLOPE) * run
                is_beyond = fallen > drop_m
                fallen = max(fallen - _RECOVERY * min(run, 1.0), 0.0)
            if is_beyond:
                limits[c:end:SECTORS] = brink - drop_m
            z, reach, descent = cell["z"], cell["range"], -patches[c]["trend"]


@kernel
def _across(cell: np.void, patches: Records, c: int) -> float:
    """A bank that is seen nearly along its length falls slowly with range, but steeply across."""
    first = c - c % SECTORS
    right, left = patches[first + (c - 1) % SECTORS], patches[first + (c + 1) % SECTORS]
    width = max(2 * np.pi * cell["range"] / SECTORS, _MIN_WIDTH_M)
    return float((left["level"] - right["level"]) / (2 * width))
