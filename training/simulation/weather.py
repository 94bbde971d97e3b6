"""Falling snow, rain and dust, cast into any scan along its own rays."""

import numpy as np
from numpy.random import Generator

from gbnet_ros.utils.arrays import Floats, Mask

_NEAREST_M = 1.0


def add_precipitation(
    xyz: Floats, rng: Generator, share: float, mean_range_m: float = 7.0
) -> tuple[Floats, Mask]:
    """End about `share` of the rays [N, 3] early, on a flake, and tell which.

    Near the sensor the beam is too narrow to meet one, and far away the echo is too weak, so the
    ranges follow a gamma distribution. Gusts make some directions denser than others.
    """
    ranges, bearings = np.linalg.norm(xyz, axis=1), np.arctan2(xyz[:, 1], xyz[:, 0])
    gusts = np.exp(sum(0.6 * np.sin(k * bearings + rng.uniform(0, 2 * np.pi)) for k in (1, 2, 5)))
    flakes = _NEAREST_M + rng.gamma(5, (mean_range_m - _NEAREST_M) / 5, len(xyz))
    hit = (rng.random(len(xyz)) < share * gusts / gusts.mean()) & (flakes < ranges - 0.3)
    return (xyz * np.where(hit, flakes / ranges.clip(1e-6), 1)[:, None]).astype(np.float32), hit
