"""Random-looking subsets that depend on the points' coordinates alone, never on their order."""

import numpy as np

from gbnet_ros.utils.arrays import Floats, Ints, kernel


@kernel
def thin(points: Floats, count: int) -> Ints:
    """Return the indices of about `count` of the float32 points [N, 3], in a scrambled order."""
    bits = points.view(np.uint32)
    limit = np.uint64(min(1.0, count / max(len(points), 1)) * 2.0**32)
    keys = np.empty(len(points), np.uint64)
    kept = 0
    for i in range(len(points)):
        mixed = (
            np.uint64(bits[i, 0]) * np.uint64(0x9E3779B97F4A7C15)
            ^ np.uint64(bits[i, 1]) * np.uint64(0xC2B2AE3D27D4EB4F)
            ^ np.uint64(bits[i, 2]) * np.uint64(0xD6E8FEB86659FD93)
        ) >> np.uint64(32)
        keys[kept] = mixed << np.uint64(32) | np.uint64(i)
        kept += 1 if mixed < limit else 0
    return (np.sort(keys[:kept]) & np.uint64(0xFFFFFFFF)).astype(np.int64)
