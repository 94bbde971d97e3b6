import numpy as np
import pytest

from gbnet_ros.cloud import Cloud
from gbnet_ros.geometry.boxes import contains
from gbnet_ros.io.files import read_cloud
from gbnet_training.simulation.lidar import Lidar, World
from gbnet_training.simulation.road_users import car
from gbnet_training.simulation.solids import Thing, block
from gbnet_training.simulation.street import drive, random_lidar

MARGIN_M = 0.051


def assert_boxes_hold_their_points(result):
    points = result.level.levelled(result.cloud.xyz)
    assert set(np.unique(result.instances)) == {0, *(found.id for found in result.objects)}
    assert len(result.objects) > 10
    for found, box in zip(result.objects, result.boxes(levelled=True), strict=True):
        assert contains(box[None], points[result.instances == found.id], MARGIN_M).all(), found


@pytest.mark.parametrize("seed", range(3))
def test_every_box_holds_its_points_along_a_simulated_drive(pipeline, seed):
    lidar = random_lidar(np.random.default_rng(seed))
    for n, (_, scan) in enumerate(drive(300 + seed, 4, lidar)):
        assert_boxes_hold_their_points(pipeline.process(Cloud(scan.xyz, stamp_ns=n * 10**8)))


@pytest.mark.parametrize(
    "name", ["kitti_000008.bin", "nuscenes_lidar_top.pcd.bin", "velodyne_hdl32_padded.pcd"]
)
def test_every_box_holds_its_points_in_a_real_scan(pipeline, shared, name):
    assert_boxes_hold_their_points(pipeline.process(read_cloud(shared / "data/clouds" / name)))


@pytest.mark.parametrize("along_m", np.linspace(-2.5, 2.5, 6))
def test_a_child_close_to_a_parked_car_is_in_a_box(pipeline, along_m):
    parked = car(np.random.default_rng(1)).place(12, 4)
    child = Thing("child", [block((0, 0, 0.55), (0.3, 0.25, 1.1))])
    child.place(12 + along_m, 4 - parked.size[1] / 2 - 0.3)
    ground = Thing("ground", [block((0, 0, -0.5), (200, 200, 1))])
    scan = World([child, parked, ground]).scan(Lidar(), 0, 0, 0, 0)
    result = pipeline.process(Cloud(scan.xyz))
    own = scan.xyz[(scan.owners == 0) & (scan.xyz[:, 2] > -1.5)]
    assert contains(result.boxes(), own, MARGIN_M).any(0).all()
    (width,) = (found.size[1] for found in result.objects if found.name == "car")
    assert width < parked.size[1] + 0.35
