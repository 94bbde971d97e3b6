"""A point cloud, as every source hands it to the pipeline."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gbnet_ros.errors import InputError
from gbnet_ros.utils.arrays import Floats, Ints

#: Larger clouds are refused before anything is allocated for them.
MAX_POINTS = 10_000_000
#: A cloud that falls into more clusters is noise, and is refused.
MAX_OBJECTS = 10_000
_FLOAT32_REACH_M = 2000.0


@dataclass(frozen=True)
class Sensors:
    """Where a cloud's returns were measured from: by default, by one sensor at the origin.

    Each sensor's returns are one run of the cloud's rows.
    """

    origins: Floats = field(default_factory=lambda: np.zeros((1, 3)))  # [S, 3], cloud's frame
    starts: Ints = field(default_factory=lambda: np.zeros(1, np.int64))  # [S], first rows

    @property
    def is_at_origin(self) -> bool:
        return not self.origins.any()

    def of(self, rows: Ints) -> Ints:
        """Return the number of the sensor that measured each of the cloud's `rows`."""
        return np.searchsorted(self.starts, rows, side="right") - 1

    def runs(self) -> Iterator[tuple[Floats, slice]]:
        """Yield each sensor's origin [3] with the rows of its returns."""
        ends = [*self.starts[1:], None]
        return zip(self.origins, map(slice, self.starts, ends), strict=True)


@dataclass(frozen=True)
class Cloud:
    """Points [N, 3] in metres, in the source's order. Missing returns may be NaN, inf or zero."""

    xyz: Floats
    frame_id: str = "lidar"
    stamp_ns: int = 0
    rows: int = 1  # above 1 for an organised cloud
    decode_ms: float = 0.0  # what it took to get here from raw bytes
    arrival_ns: int = 0  # when it arrived or was recorded; times a sensor whose stamps stand still
    sensors: Sensors = field(default_factory=Sensors)
    warnings: tuple[str, ...] = ()  # from its assembly, such as that a sensor is missing
    error: str = ""  # why some sensor's returns are not in it, though that sensor sends them
    point_times: NDArray[Any] | None = None  # N values, in the driver's own unit and epoch
    #: [N, 3] before deskewing, if it was done. What the robot carries stands still only in these.
    measured_xyz: Floats | None = None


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
