import numpy as np
import pytest
from helpers import cuboid, floor, rotation, transform
from scipy.spatial.transform import Rotation
from sensor_rigs import with_times

from gbnet_ros.assembly.assembler import FrameAssembler
from gbnet_ros.assembly.deskew import seconds_after_stamp
from gbnet_ros.assembly.scans import Message
from gbnet_ros.config import load_config
from gbnet_ros.io import pointcloud2

STAMP_S = 1_700_000_000
SPEED_M_S, YAW_RATE = 20.0, 0.5
POSES_S = np.arange(-0.1, 0.2, 0.02)
CRATE = cuboid((-12, -1, -1.5), (-11, 1, 0))  # across the seam
WORLD = np.vstack([floor(), CRATE])
TIMES_S = (np.arctan2(WORLD[:, 1], WORLD[:, 0]).astype(float) + np.pi) / (2 * np.pi) * 0.1
#: Each driver's field, and its values for times from the stamp.
DRIVERS = {
    "ouster": ("t", lambda t: (t * 1e9).astype("u4")),
    "velodyne": ("time", lambda t: t.astype("f4")),
    "hesai": ("timestamp", lambda t: t + STAMP_S),
    "livox": ("timestamp", lambda t: (t + STAMP_S) * 1e9),
    "milliseconds": ("time", lambda t: (t * 1e3).astype("f4")),
    "own clock": ("timestamp", lambda t: t + 4321),
}


def cloud_of(xyz, name, values):
    return pointcloud2.decode(with_times(xyz, name, values, stamp_ns=STAMP_S * 10**9))


@pytest.mark.parametrize("driver", DRIVERS)
def test_each_drivers_times_are_understood(driver):
    name, values = DRIVERS[driver]
    assert (
        np.abs(seconds_after_stamp(cloud_of(WORLD, name, values(TIMES_S))) - TIMES_S).max() < 3e-4
    )


@pytest.mark.parametrize("driver", ["velodyne", "hesai"])
def test_a_stamp_may_be_that_of_the_sweeps_end(driver):
    name, values = DRIVERS[driver]
    xyz, times = WORLD.copy(), values(TIMES_S - 0.1)
    xyz[::7], times[::7] = np.nan, 0  # Missing returns have no time.
    found = seconds_after_stamp(cloud_of(xyz, name, times))
    assert np.abs(found - (TIMES_S - 0.1))[np.isfinite(xyz[:, 0])].max() < 1e-5


@pytest.mark.parametrize(
    "times",
    [
        TIMES_S * 0,
        TIMES_S * np.nan,
        (TIMES_S * 640 + STAMP_S + 32).astype("f4"),
        (TIMES_S * 4e10).astype("u4"),
    ],
)
def test_times_that_cannot_be_a_sweeps_are_not_used(times):
    assert seconds_after_stamp(cloud_of(WORLD, "time", times)) is None


def skewed(xyz, times_s):
    """Return standing points as a driving, turning sensor measures them."""
    turns = Rotation.from_rotvec(np.outer(-YAW_RATE * times_s, (0, 0, 1)))
    return turns.apply(xyz - np.outer(times_s, (SPEED_M_S, 0, 0)))


def answer(pipeline, cloud, poses_s=POSES_S):
    for t in poses_s:
        at_ns, turn = STAMP_S * 10**9 + round(t * 1e9), rotation(yaw=np.degrees(YAW_RATE * t))
        pose = transform("odom", "lidar", at_ns, (SPEED_M_S * t, 0, 1.7), turn)
        pipeline.transforms.add(pose, static=False)
    assembler = FrameAssembler(pipeline, ["/points"])
    (group,) = assembler.add(Message("/points", cloud))
    return assembler.process(group)


def test_a_sweep_is_as_at_its_stamp_and_labels_stay_with_their_points(pipeline):
    xyz = skewed(WORLD, TIMES_S)
    xyz[:50] = 0
    assert np.abs(xyz - WORLD)[50:].max() > 1.9
    result = answer(pipeline, cloud_of(xyz, "t", (TIMES_S * 1e9).astype("u4")))
    assert np.abs(result.cloud.xyz - WORLD)[50:].max() < 0.005
    assert (result.warnings, result.labels[:50].any()) == ((), False)
    (crate,) = result.objects
    assert np.mean(result.instances[-len(CRATE) :] == crate.id) > 0.95


def test_what_the_robot_carries_is_not_smeared_into_an_obstacle(pipeline):
    pipeline.configure(load_config(overrides={"crop.body_m": [0.5, 1.5, -0.5, 0.5, 0, 1.6]}))
    bonnet, mast = cuboid((0.6, -0.4, -1), (1.4, 0.4, -0.3)), cuboid((0, 0.1, 0), (0.1, 0.2, 0.1))
    xyz = np.vstack([skewed(WORLD, TIMES_S), bonnet, mast])
    times_s = np.append(TIMES_S, np.full(len(bonnet) + len(mast), 0.05))
    result = answer(pipeline, cloud_of(xyz, "time", times_s))
    assert [round(found.center[0] + 11.5) for found in result.objects] == [0]


def test_a_sweep_is_left_alone_without_poses_or_if_asked(pipeline):
    cloud = cloud_of(WORLD, "time", TIMES_S)
    result = answer(pipeline, cloud, poses_s=())
    assert (result.cloud.xyz is cloud.xyz, result.warnings) == (True, ())
    result = answer(pipeline, cloud, poses_s=(-5.1, -5))
    assert result.cloud.xyz is cloud.xyz
    assert "no transform from 'lidar' to 'odom' during the sweep" in result.warnings[0]
    pipeline.configure(load_config(overrides={"frames.deskew": False}))
    assert answer(pipeline, cloud).cloud.xyz is cloud.xyz
