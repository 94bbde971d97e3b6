"""Drives in which the sensor weaves and sways, traffic changes speed, and people set off."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy.spatial.transform import Rotation

from gbnet_ros.cloud import Cloud
from gbnet_ros.utils.arrays import Floats, Ints

from .lidar import Lidar, World

_SET_OFF_S = 0.3  # from standing to full pace
_SURGE, _SURGE_RAD_S = 0.2, 1.0  # a vehicle's speed swings by this share
_WEAVE_M, _SWAY_RAD = 0.3, 0.005


@dataclass(frozen=True)
class Moment:
    """One cloud and the truth about it."""

    cloud: Cloud
    to_odom: Floats  # 4 x 4
    owners: Ints  # [N], the thing that each return came from
    velocities: Floats  # [things, 3], over the ground, in the cloud's axes
    walked_s: Floats  # [things], since each set off; infinite for those that were never waiting


def manoeuvre(
    world: World,
    lidar: Lidar,
    frames: int,
    *,
    speed_m_s: float = 8.0,
    yaw_rad: float = 0.2,
    rate_hz: float = 10.0,
    waiting: float = 0.5,
    seed: int = 0,
) -> Iterator[Moment]:
    """Drive along x through the origin, turning `yaw_rad` each way.

    A share `waiting` of the walkers stand at first.
    """
    rng, duration_s = np.random.default_rng(seed), frames / rate_hz
    walks = np.array([thing.name == "pedestrian" for thing in world.things])
    waits = walks & (rng.random(len(walks)) < waiting)
    start_s = np.where(waits, rng.uniform(0.3, 0.7, len(walks)) * duration_s, -np.inf)
    phases = rng.uniform(0, 2 * np.pi, len(walks))
    full = np.array([thing.velocity for thing in world.things])

    def clocks(time_s: float) -> Floats:
        """Return how long each thing would have taken to get here at its full pace."""
        since = (time_s - np.where(waits, start_s, -_SET_OFF_S)).clip(0)
        walked = np.where(since < _SET_OFF_S, since**2 / 2 / _SET_OFF_S, since - _SET_OFF_S / 2)
        surge = _SURGE / _SURGE_RAD_S * np.sin(_SURGE_RAD_S * time_s + phases)
        return np.where(walks, walked, time_s + surge)[:, None]

    for number in range(frames):
        t = number / rate_hz
        x = speed_m_s * (t - duration_s / 2 + _SURGE * np.sin(t))
        y, sway = _WEAVE_M * np.sin(x / 6), _SWAY_RAD * np.sin([7 * t, 5 * t]) * (speed_m_s > 0)
        to_odom = np.eye(4)
        to_odom[:3, :3] = Rotation.from_euler("xyz", [*sway, yaw_rad * np.sin(1.5 * t)]).as_matrix()
        to_odom[:3, 3] = x, y, lidar.height_m
        scan = world.scan(lidar, x, y, clocks(t), seed + number)  # type: ignore[arg-type]
        xyz = (scan.xyz @ to_odom[:3, :3]).astype(np.float32)
        velocities = full * (clocks(t + 1e-4) - clocks(t)) / 1e-4 @ to_odom[:3, :3]
        cloud = Cloud(xyz, stamp_ns=10**9 + round(t * 1e9))
        yield Moment(cloud, to_odom, scan.owners, velocities, t - start_s)
