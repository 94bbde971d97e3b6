"""Deskewing: each return is moved to where it lay at the frame's stamp, by TF's poses."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from gbnet_ros.assembly.scans import sample_rows
from gbnet_ros.cloud import Cloud
from gbnet_ros.geometry.transforms import Transforms
from gbnet_ros.utils.arrays import Floats, kernel

# Just under a thousandfold, so that only one unit fits. A Livox at 2 Hz has the longest sweep.
_MIN_SWEEP_S, _MAX_SWEEP_S = 6e-4, 0.55
_UNITS_S = (1.0, 1e-3, 1e-6, 1e-9)
_COARSEST_TICK_S = 0.01  # float32 cannot hold seconds since 1970
_KNOT_STEP_S = 0.025  # At 1 rad/s, straight lines between such poses err by 8 mm at 100 m.
_MAX_KNOTS = 32
_STILL = 1e-6  # in metres and radians
_NO_TIMES = np.zeros(0, np.float32)


def seconds_after_stamp(cloud: Cloud) -> Floats | None:
    """Return the points' times [N] from the cloud's stamp, or None if it has none that make sense.

    Drivers count from the stamp, from 1970 or from the sensor's start, in units from seconds to
    nanoseconds. Integers are nanoseconds; for floats, the length of a sweep tells the unit.
    """
    if cloud.point_times is None:
        return None
    raw, rows = cloud.point_times, sample_rows(len(cloud.xyz))
    some, xyz = raw[np.unravel_index(rows, raw.shape)], cloud.xyz[rows]
    some = some[np.isfinite(some) & np.isfinite(xyz).all(1) & xyz.any(1)]
    if not len(some) or (unit_s := _unit_s(some)) is None:
        return None
    first, stamp = float(some.min()), cloud.stamp_ns / 1e9 / unit_s
    # Of the two epochs that can be known, the nearer. Times on another clock start at the stamp.
    epoch = min(0.0, stamp, key=lambda known: abs(first - known))
    epoch = epoch if abs(first - epoch) * unit_s <= _MAX_SWEEP_S else first
    with np.errstate(over="ignore", invalid="ignore"):
        return ((raw.astype(np.float64) - epoch) * unit_s).astype(np.float32).reshape(-1)


def _unit_s(times: NDArray[Any]) -> float | None:
    span = float(times.max()) - float(times.min())
    is_float = times.dtype.kind == "f"
    tick = float(np.spacing(np.abs(times).max())) if is_float else 1.0
    for unit_s in _UNITS_S if is_float else _UNITS_S[-1:]:
        if _MIN_SWEEP_S < span * unit_s <= _MAX_SWEEP_S and tick * unit_s < _COARSEST_TICK_S:
            return unit_s
    return None


def world_frame(transforms: Transforms, frame_id: str, fixed: str) -> str | None:
    """Return the frame in which to follow a sensor, or None if TF does not show it moving.

    Odometry comes first, because it never jumps (REP 105).
    """
    chain = transforms.chain(frame_id)
    odometry = [name for name in chain if name.rpartition("/")[2] == "odom"]
    joined = [fixed] if fixed and transforms.are_joined(fixed, frame_id) else []
    world = [*odometry, *joined, chain[-1]][0]
    return world if transforms.can_move(world, frame_id) else None


def deskew(cloud: Cloud, times_s: Floats, transforms: Transforms, world: str) -> Floats | None:
    """Return the points as at the cloud's stamp, or None if TF lacks the poses at `times_s` [N]."""
    rows = sample_rows(len(times_s))
    some, xyz = times_s[rows], cloud.xyz[rows]
    some = some[np.isfinite(some) & np.isfinite(xyz).all(1) & xyz.any(1)]
    if not some.any():
        return cloud.xyz
    first_s = float(some.min())
    last_s = max(float(some.max()), first_s + _MIN_SWEEP_S)
    count = min(int(np.ceil((last_s - first_s) / _KNOT_STEP_S)) + 1, _MAX_KNOTS)
    poses = []
    for time_s in (0.0, *np.linspace(first_s, last_s, count).tolist()):
        pose = transforms.lookup(world, cloud.frame_id, cloud.stamp_ns + round(time_s * 1e9))
        if pose is None:
            return None
        poses.append(pose)
    knots = np.linalg.solve(poses[0], np.array(poses[1:]))
    if np.abs(knots - np.eye(4)).max() < _STILL:
        return cloud.xyz
    return _moved(cloud.xyz, knots, times_s, first_s, (count - 1) / (last_s - first_s))


def transformed(xyz: Floats, matrix: Floats) -> Floats:
    """Apply a 4 x 4 transform to [N, 3]. Missing returns that were zero become NaN."""
    return _moved(xyz, np.array([matrix, matrix]), _NO_TIMES, 0.0, 0.0)


def warm_up() -> None:
    """Compile or load the loop, so that the first frame that needs it is on time."""
    transformed(np.ones((1, 3), np.float32), np.eye(4))


def _moved(xyz: Floats, knots: Floats, times_s: Floats, first_s: float, rate_hz: float) -> Floats:
    xyz = np.require(xyz, np.result_type(xyz, np.float32), ["C", "A", "W"])
    rows = np.ascontiguousarray(knots[:, :3].reshape(-1, 12), xyz.dtype)
    return _interpolate(xyz, rows[:-1], np.diff(rows, axis=0), times_s, first_s, rate_hz)


@kernel
def _interpolate(
    xyz: Floats, knots: Floats, steps: Floats, times_s: Floats, first_s: float, rate_hz: float
) -> Floats:
    """Apply to each point the matrix [12] that lies at its time between evenly spaced knots."""
    result, last = np.empty_like(xyz), len(knots) - 1
    for i in range(len(xyz)):
        x, y, z = xyz[i, 0], xyz[i, 1], xyz[i, 2]
        if x == 0 and y == 0 and z == 0:
            x = np.float32(np.nan)
        place = (times_s[i] - first_s) * rate_hz if len(times_s) else 0.0
        # The knots span a sample's times, so a point may lie just outside. Farther is a bad time.
        place = min(place, last + 2.0) if place > -1 else -1.0
        k = min(int(place), last) if place > 0 else 0
        share = np.float32(place - k)
        for axis in range(3):
            j = 4 * axis
            start = knots[k, j] * x + knots[k, j + 1] * y + knots[k, j + 2] * z + knots[k, j + 3]
            step = steps[k, j] * x + steps[k, j + 1] * y + steps[k, j + 2] * z + steps[k, j + 3]
            result[i, axis] = start + share * step
    return result
