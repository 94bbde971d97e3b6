"""Bearings for polar grids."""

import numpy as np

from gbnet_ros.utils.arrays import kernel


@kernel
def sector(x: np.float32, y: np.float32, count: int) -> np.int32:
    """Number a direction anticlockwise from x, in `count` nearly equal steps, without atan2."""
    turn = np.float32(1) - x / (abs(x) + abs(y) + np.float32(1e-9))
    turn = turn if y >= 0 else np.float32(4) - turn
    return np.int32(min(turn * np.float32(count / 4), np.float32(count - 1)))
