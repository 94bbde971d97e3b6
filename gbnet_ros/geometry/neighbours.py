"""Fixed-radius neighbour search by spatial hashing, for sets that change every frame."""

import numpy as np

from gbnet_ros.utils.arrays import Floats, Mask, kernel


def has_neighbour(points: Floats, others: Floats, radius_m: float) -> Mask:
    """Tell which of the `points` [N, 3] have one of the `others` [M, 3] within the radius."""
    points, others = (
        np.ascontiguousarray(p / (2 * radius_m), np.float64) for p in (points, others)
    )
    return _has_neighbour(points, others)


@kernel
def _slot(x: float, y: float, z: float, size: int) -> int:
    # The primes of Teschner et al. 2003.
    u, v, w = int(np.floor(x)), int(np.floor(y)), int(np.floor(z))
    return (u * 73856093 ^ v * 19349663 ^ w * 83492791) & (size - 1)


@kernel
def _has_neighbour(points: Floats, others: Floats) -> Mask:
    """Cells are 1 wide and the radius is a half, so a ball meets only those at its 8 corners."""
    size = 4 << int(np.log2(len(others) + 1))
    heads, links = np.full(size, -1, np.int32), np.empty(len(others), np.int32)
    for j in range(len(others)):
        slot = _slot(others[j, 0], others[j, 1], others[j, 2], size)
        links[j], heads[slot] = heads[slot], j
    found = np.zeros(len(points), np.bool_)
    for i in range(len(points)):
        x, y, z = points[i, 0], points[i, 1], points[i, 2]
        for k in range(8):
            j = heads[_slot(x + (k & 1) - 0.5, y + (k >> 1 & 1) - 0.5, z + (k >> 2) - 0.5, size)]
            while j >= 0 and not found[i]:
                dx, dy, dz = others[j, 0] - x, others[j, 1] - y, others[j, 2] - z
                found[i], j = dx * dx + dy * dy + dz * dz < 0.25, links[j]
    return found
