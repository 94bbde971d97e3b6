"""A polar grid over a levelled cloud, and the lowest layer of returns in each of its cells."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gbnet_ros.geometry.polar import sector
from gbnet_ros.utils.arrays import Floats, Ints, kernel

SECTORS = 160
#: Cells are 0.33 m deep at 4 m and 1 m deep at 36 m: they grow as the gaps between returns do.
_RINGS_PER_ROOT_M = 12.0
#: In a cell whose returns span more than this, something stands.
UPRIGHT_M = 0.25
#: Range noise and a cell's slope keep the returns of one surface within this of each other.
_LAYER_MM = 50
#: What is further above a cell's lowest layer is a crown or a ceiling, and does not stand on it.
_OVERHEAD_MM = 1200
#: Strays that are skipped in the search for a layer, at most. It bounds the time for one cell.
_MAX_STRAYS = 8
# A point is one integer: z, x and y in millimetres, 20 bits each, which spans 524 m either way.
# It moves in one store, compares by height, and sums to the same in any order.
_BITS = 20
_FIELD, _ZERO = (1 << _BITS) - 1, 1 << _BITS - 1
_Z = 2 * _BITS
_ABOVE_ALL = 1 << 62

Records = NDArray[np.void]
_CELL = np.dtype(
    [
        ("x", np.float32),  # the centroid of the lowest layer,
        ("y", np.float32),
        ("z", np.float32),
        ("range", np.float32),  # its horizontal distance from the sensor,
        ("support", np.int32),  # and the number of its returns: 0 in an empty cell
        ("top", np.float32),  # z of the highest return that is not overhead
    ]
)


class PolarGrid(NamedTuple):
    """Cell c is `ring * SECTORS + sector`, and holds `packed[starts[c]:starts[c + 1]]`."""

    cell_of: Ints  # [N], for the points in their first order
    packed: Ints  # [N], sorted by cell
    starts: Ints
    cells: Records
    ahead: Ints  # [cells + SECTORS]: the first cell with returns from here outwards, or -1


def polar_grid(points: Floats) -> PolarGrid:
    """Sort levelled points [N, 3] into cells."""
    cell_of = np.empty(len(points), np.uint16)
    _locate(points.ravel(), cell_of)
    count = (int(cell_of.max(initial=0)) // SECTORS + 1) * SECTORS
    grid = PolarGrid(
        cell_of,
        np.empty(len(points), np.int64),
        np.zeros(count + 2, np.uint32),
        np.zeros(count, _CELL),
        np.full(count + SECTORS, -1, np.int32),
    )
    _fill(points.ravel(), *grid)
    return grid


@kernel
def ring_radius(ring: float) -> float:
    """Return the distance in metres to a ring's inner edge; `ring + 0.5` gives its middle."""
    return (ring / _RINGS_PER_ROOT_M) ** 2


@kernel
def is_flat(cell: np.void) -> bool:
    return bool(cell["top"] - cell["z"] < UPRIGHT_M)


@kernel
def find_layer(packed: Ints, first: int, end: int, floor_m: float, cell: np.void) -> None:
    """Describe in `cell` the lowest layer above `floor_m` among `packed[first:end]`.

    A return under the road is alone at its depth, so a layer needs company: the more returns a
    cell has, the more. Where no layer has enough, the lowest return stands.
    """
    count = int(end) - int(first)
    needed = 1 if count < 4 else 2 if count < 12 else 3 + count // 64
    floor = int(max(floor_m * 1e3 + _ZERO, 0.0)) << _Z
    cell["support"] = 0
    for attempt in range(_MAX_STRAYS + 1):
        low = _ABOVE_ALL
        for i in range(first, end):
            low = min(low, packed[i] if packed[i] >= floor else _ABOVE_ALL)
        if low == _ABOVE_ALL:
            return
        x = y = z = support = top = 0
        for i in range(first, end):
            point = packed[i]
            is_in = (point >= low) & (point < low + (_LAYER_MM << _Z))
            own = point if is_in else 0
            x, y, z = x + (own >> _BITS & _FIELD), y + (own & _FIELD), z + (own >> _Z)
            support += is_in
            top = max(top, point if point < low + (_OVERHEAD_MM << _Z) else 0)
        if attempt == 0 or support >= needed:
            scale, zero_m = 1e-3 / support, 1e-3 * _ZERO
            cell["x"], cell["y"] = x * scale - zero_m, y * scale - zero_m
            cell["z"], cell["top"] = z * scale - zero_m, (top >> _Z) * 1e-3 - zero_m
            cell["range"], cell["support"] = np.sqrt(cell["x"] ** 2 + cell["y"] ** 2), support
        if support >= needed:
            return
        floor = low + 1


@kernel
def _locate(flat: Floats, cell_of: Ints) -> None:
    for i in range(len(cell_of)):
        x, y = flat[3 * i], flat[3 * i + 1]
        ring = np.int32(np.float32(_RINGS_PER_ROOT_M) * np.sqrt(np.sqrt(x * x + y * y)))
        cell_of[i] = ring * SECTORS + sector(x, y, SECTORS)


@kernel
def _millimetres(metres: np.float32) -> int:
    return int(metres * np.float32(1e3) + np.float32(_ZERO + 0.5))


@kernel
def _fill(
    flat: Floats, cell_of: Ints, packed: Ints, starts: Ints, cells: Records, ahead: Ints
) -> None:
    counts, cursors = starts[2:], starts[1:]
    for cell in cell_of:
        counts[cell] += 1
    for c in range(1, len(counts)):
        counts[c] += counts[c - 1]
    for i in range(len(cell_of)):
        x, y, z = flat[3 * i], flat[3 * i + 1], flat[3 * i + 2]
        at = cursors[cell_of[i]]
        cursors[cell_of[i]] = at + 1
        packed[at] = _millimetres(z) << _Z | _millimetres(x) << _BITS | _millimetres(y)
    for c in range(len(cells) - 1, -1, -1):
        ahead[c] = ahead[c + SECTORS]
        if starts[c + 1] > starts[c]:
            find_layer(packed, starts[c], starts[c + 1], -np.inf, cells[c])
            ahead[c] = c
