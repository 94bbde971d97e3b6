import numpy as np
import pytest
from helpers import rotation, transform

from gbnet_ros.cloud import Cloud
from gbnet_ros.config import Config
from gbnet_ros.geometry.transforms import Transforms
from gbnet_ros.preprocess.sensor_pose import locate_sensor
from gbnet_ros.preprocess.street import Street

S = 10**9
OPTICAL = np.array([[0, 0, 1], [-1, 0, 0], [0, -1, 0]], float)


@pytest.mark.parametrize("seed", range(10))
def test_any_two_frames_of_a_random_tree(seed):
    rng, tree, poses = np.random.default_rng(seed), Transforms(), [np.eye(4)]
    for child in range(1, 8):
        parent, step = rng.integers(child), np.eye(4)
        step[:3, :3], step[:3, 3] = rotation(*rng.uniform(-180, 180, 3)), rng.normal(0, 3, 3)
        tree.add(
            transform(f"/f{parent}", f"f{child}", S, step[:3, 3], step[:3, :3]), static=child % 2
        )
        poses.append(poses[parent] @ step)
    a, b = rng.integers(8, size=2)
    assert tree.lookup(f"f{a}", f"f{b}", S) == pytest.approx(np.linalg.inv(poses[a]) @ poses[b])
    assert tree.lookup("elsewhere", "f1", S) is None


def test_motion_is_interpolated_and_extrapolated_only_a_little():
    tree = Transforms()
    tree.add(transform("odom", "base", S, (0, 0, 0), rotation(yaw=170)), static=False)
    tree.add(transform("odom", "base", 2 * S, (2, 0, 0), rotation(yaw=-170)), static=False)
    half = tree.lookup("odom", "base", 3 * S // 2)
    assert half[:3, :3] == pytest.approx(rotation(yaw=180))
    assert half[0, 3] == pytest.approx(1)
    assert tree.lookup("odom", "base", 21 * S // 10)[0, 3] == pytest.approx(2.2)
    assert tree.lookup("odom", "base", 3 * S) is None


def test_a_looping_bag_clears_moving_transforms():
    tree = Transforms()
    for stamp_ns in (100 * S, S):
        tree.add(transform("odom", "base", stamp_ns), static=False)
    assert tree.lookup("odom", "base", 100 * S) is None
    assert tree.lookup("odom", "base", S) is not None


def test_cycles_and_broken_rotations_are_harmless():
    tree, broken = Transforms(), transform("a", "c")
    broken.transforms[0].transform.rotation.w = 0.0
    for message in (transform("a", "b"), transform("b", "a"), broken):
        tree.add(message, static=True)
    assert tree.chain("a") == ["a", "b"]
    assert tree.lookup("a", "c", 0) is None


def test_up_comes_from_the_robots_frames_the_drivers_or_the_name():
    tree, cloud = Transforms(), Cloud(np.zeros((0, 3)), "cam_optical_frame")

    def up():
        pose = locate_sensor(cloud, tree, Config(), Street(), 0)
        return pose.up.round(6).tolist(), pose.up_is_known

    assert up() == ([0, -1, 0], False)
    tree.add(transform("cam_link", cloud.frame_id, matrix=OPTICAL), static=True)
    assert up() == ([0, -1, 0], False)
    tree.add(transform("robot/base_link", "cam_link", matrix=rotation(roll=180)), static=True)
    assert up() == ([0, 1, 0], True)
    assert (
        "frames.fixed"
        in locate_sensor(cloud, tree, Config(frames={"fixed": "odom"}), Street(), 0).warnings[0]
    )
