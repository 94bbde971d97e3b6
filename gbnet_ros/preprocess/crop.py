"""The returns that settings leave out: by range, beyond a box, and inside the robot's own box."""

import numpy as np

from gbnet_ros.cloud import Sensors
from gbnet_ros.config import CropConfig
from gbnet_ros.utils.arrays import Floats, Ints, Mask, kernel


def in_range(
    xyz: Floats, config: CropConfig, sensors: Sensors | None = None
) -> tuple[Floats, Ints]:
    """Return a float32 copy of the returns in range of their sensor, and their rows in `xyz`."""
    xyz = np.require(xyz, np.float32, ["C", "A", "W"])
    if sensors is None or sensors.is_at_origin:
        return _in_range(xyz, config.min_range_m, config.max_range_m)
    rows = np.concatenate(
        [
            in_range(xyz[run] - origin.astype(np.float32), config)[1] + np.int32(run.start)
            for origin, run in sensors.runs()
        ]
    )
    return xyz.take(rows, axis=0), rows


def crop(points: Floats, chosen: Mask, config: CropConfig) -> Mask:
    """Tell which of the `chosen` points are inside the crop box and outside the body box."""
    box, body = (np.array(extent, np.float32) for extent in (config.box_m, config.body_m))
    return _crop(points, chosen, box, body)


@kernel
def _in_range(xyz: Floats, near_m: float, far_m: float) -> tuple[Floats, Ints]:
    points = np.empty((len(xyz), 3), np.float32)
    rows = np.empty(len(xyz), np.int32)
    near, far = np.float32(near_m**2), np.float32(far_m**2)
    kept = np.uint32(0)
    for i in range(len(xyz)):
        x, y, z = xyz[i, 0], xyz[i, 1], xyz[i, 2]
        points[kept, 0], points[kept, 1], points[kept, 2], rows[kept] = x, y, z, i
        square = x * x + y * y + z * z
        kept = np.uint32(kept + ((square > near) & (square <= far)))  # false for NaN and zero
    return points[:kept], rows[:kept]


@kernel
def _crop(points: Floats, chosen: Mask, box: Floats, body: Floats) -> Mask:
    kept, flat = np.empty(len(points), np.bool_), points.ravel()
    (x0, x1, y0, y1, z0, z1), (u0, u1, v0, v1, w0, w1) = box, body
    for i in range(len(points)):
        x, y, z = flat[3 * i], flat[3 * i + 1], flat[3 * i + 2]
        inside = (x0 <= x) & (x <= x1) & (y0 <= y) & (y <= y1) & (z0 <= z) & (z <= z1)
        own = (u0 < x) & (x < u1) & (v0 < y) & (y < v1) & (w0 < z) & (z < w1)
        kept[i] = chosen[i] & inside & ~own
    return kept
