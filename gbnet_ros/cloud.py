"""A point cloud, as every source hands it to the pipeline."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gbnet_ros.errors import InputError
from gbnet_ros.utils.arrays import Floats

#: Larger clouds are refused before anything is allocated for them.
MAX_POINTS = 10_000_000
#: A cloud that falls into more clusters is noise, and is refused.
MAX_OBJECTS = 10_000
_FLOAT32_REACH_M = 2000.0


@dataclass(frozen=True)
class Cloud:
    """Points [N, 3] in metres, in the source's order. Missing returns may be NaN, inf or zero."""

    xyz: Floats
    frame_id: str = "lidar"
    stamp_ns: int = 0
    rows: int = 1  # above 1 for an organised cloud
    decode_ms: float = 0.0  # what it took to get here from raw bytes
    arrival_ns: int = 0  # when it arrived or was recorded; times a sensor whose stamps stand still


def check_size(source: object, count: int) -> None:
    if count > MAX_POINTS:
        raise InputError(
            f"{source} has {count:,} points: thin or split it to {MAX_POINTS:,} or fewer"
        )


def compact(xyz: NDArray[Any]) -> Floats:
    """Return float32, unless the points lie so far out, as in a map, that it would blur them."""
    if xyz.dtype.itemsize == 8:
        some = np.abs(xyz[:: len(xyz) // 997 + 1]).max(1)
        some = some[np.isfinite(some) & (some > 0)]
        if len(some) and np.median(some) > _FLOAT32_REACH_M:
            return xyz.astype(np.float64, copy=False)
    with np.errstate(over="ignore", invalid="ignore"):
        return xyz.astype(np.float32, copy=False)
