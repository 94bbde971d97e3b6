import numpy as np
import pytest
from helpers import cuboid, floor, rotation

from gbnet_ros.config import Config
from gbnet_ros.io.files import read_cloud
from gbnet_ros.preprocess.preprocessor import level_cloud
from gbnet_training.simulation.hall import hall
from gbnet_training.simulation.lidar import Lidar


@pytest.mark.parametrize(
    "angles", [(0, 0, 0), (0, 20, 0), (-45, 0, 70), (180, 0, 0), (170, 10, 200)]
)
def test_up_and_height_are_found_at_any_mount(simulated, angles):
    matrix = rotation(*angles)
    level = level_cloud(simulated[1].xyz @ matrix.T, Config()).level
    assert level.up @ matrix[:, 2] > np.cos(np.radians(1))
    assert level.height_m == pytest.approx(1.73, abs=0.08)
    assert level.rotation @ level.rotation.T == pytest.approx(np.eye(3), abs=1e-6)
    assert np.linalg.det(level.rotation) == pytest.approx(1)


@pytest.mark.parametrize("height_m", [0.0, 0.3, 6.0])
def test_low_and_high_mounts_and_base_frames(height_m):
    xyz = np.vstack([floor(0), cuboid((3, 3, 0.2), (4, 4, 1.5), 4000)]) - (0, 0, height_m)
    level = level_cloud(xyz, Config()).level
    assert level.up[2] > 0.999
    assert level.height_m == pytest.approx(height_m, abs=0.02)


def test_a_denser_ceiling_and_wall_are_not_the_ground():
    ceiling, wall = floor(-1.5, 5, 30_000), cuboid((5, -5, -1), (5.02, 5, 1.5), 20_000)
    level = level_cloud(np.vstack([floor(1.0, 5, 10_000), ceiling, wall]), Config()).level
    assert level.up[2] > 0.999
    assert level.height_m == pytest.approx(1.0, abs=0.03)


def test_a_cloud_with_no_plane_keeps_the_expected_up():
    level = level_cloud(np.random.default_rng(0).normal(0, 5, (5000, 3)), Config()).level
    assert not level.found
    assert level.up.tolist() == [0, 0, 1]


@pytest.mark.parametrize(
    ("name", "height_m"),
    [("side_lidar_tilted", 1.68), ("laser_room_scan1", 1.26), ("velodyne_vlp16_padded", 0.86)],
)
def test_real_mounts(shared, name, height_m):
    level = level_cloud(read_cloud(shared / f"data/clouds/{name}.pcd").xyz, Config()).level
    assert level.height_m == pytest.approx(height_m, abs=0.1)


def test_a_lidar_among_walls_and_furniture_still_finds_up():
    right, matrix = 0, rotation(6, -8, 40)
    for seed in range(20):
        lidar = Lidar(32, 1024, -16, 15, 0.5 + seed / 20)
        xyz = hall(np.random.default_rng(seed)).scan(lidar, 0, 0, 0, seed).xyz
        level = level_cloud(xyz @ matrix.T, Config()).level
        at_floor = not level.found or abs(level.height_m - lidar.height_m) < 0.1
        right += level.up @ matrix[:, 2] > 0.998 and at_floor
    assert right >= 17
