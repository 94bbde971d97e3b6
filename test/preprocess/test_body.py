import numpy as np
import pytest
from helpers import centres, cuboid, floor

from gbnet_ros.cloud import Cloud
from gbnet_ros.io.files import read_cloud
from gbnet_training.simulation.lidar import Lidar, World
from gbnet_training.simulation.road_users import pedestrian
from gbnet_training.simulation.solids import Thing, block

LIDAR = Lidar(32, 720)
GROUND = Thing("ground", [block((0, 0, -0.5), (200, 200, 1))])
POSTS = [
    Thing("pole", [block((0, 0, 1.5), (0.3, 0.3, 3))]).place(x, y)
    for x in range(-12, 30, 6)
    for y in (-7, 8)
]


def part(centre, size, speed_m_s=0.0):
    return Thing("part", [block(centre, size)], speed_m_s=speed_m_s)


def shares_in_objects(pipeline, things, speed_m_s, frames, scenery=POSTS):
    """Drive along x, and give for each frame the share of the things' returns in objects."""
    world, shares = World([*things, GROUND, *scenery]), []
    for n in range(frames):
        scan = world.scan(LIDAR, speed_m_s * n / 10, 0, n / 10, n)
        result = pipeline.process(Cloud(scan.xyz, stamp_ns=n * 10**8))
        own = scan.owners < len(things)
        assert own.sum() > 20
        shares.append(np.mean(result.instances[own] > 0))
    return shares


@pytest.mark.parametrize("count", [1, 3, 12])
def test_people_close_around_a_roof_lidar_are_obstacles(pipeline, count):
    rng = np.random.default_rng(count)
    people = [
        pedestrian(rng).place(1.3 * np.cos(bearing), 1.3 * np.sin(bearing), 0, bearing)
        for bearing in np.arange(count) * 2 * np.pi / count
    ]
    assert min(shares_in_objects(pipeline, people, 0, 3)) > 0.95


def test_a_person_who_leans_over_the_roof_is_an_obstacle_and_the_roof_is_not(pipeline):
    roof = cuboid((-1, -0.6, -0.34), (0.8, 0.6, -0.3))
    person = cuboid((0, 0.6, -0.6), (0.4, 0.9, 0))
    result = pipeline.process(Cloud(np.vstack([roof, person, floor()])))
    assert np.mean(result.instances[:1500] > 0) < 0.1
    assert (result.instances[1500:3000] > 0).all()


def test_a_real_cars_roof_is_its_body_from_the_first_scan(pipeline, shared):
    cloud = read_cloud(shared / "data/clouds/nuscenes_lidar_top.pcd.bin")
    x, y, z = cloud.xyz.T
    roof = (
        (np.abs(x) < 0.7) & (np.abs(y) < 1.1) & (np.abs(z + 0.35) < 0.15) & (np.hypot(x, y) > 0.4)
    )
    assert np.mean(pipeline.process(cloud).instances[roof] > 0) < 0.25


def test_a_part_that_rides_along_is_an_obstacle_until_the_world_has_gone_by(pipeline):
    shares = shares_in_objects(pipeline, [part((1.5, 0, 1.1), (0.8, 1.2, 0.2), 6)], 6, 26)
    assert min(shares[:8]) > 0.95
    assert max(shares[-3:]) < 0.05


def test_passing_traffic_does_not_make_a_body_of_what_stands_by_a_parked_robot(pipeline):
    traffic = [part((x, y, 0.8), (4, 1.7, 1.5), 8) for x in range(-30, 10, 8) for y in (-4, 4)]
    beside = part((1.5, 0, 1.2), (0.4, 0.5, 0.5))
    assert min(shares_in_objects(pipeline, [beside], 0, 24, POSTS + traffic)) > 0.95


def test_a_rail_that_the_robot_follows_stays_an_obstacle(pipeline):
    shares = shares_in_objects(pipeline, [part((0, 1.5, 1.2), (150, 0.1, 0.2))], 6, 26)
    assert min(shares) > 0.9


def test_the_car_that_carries_the_sensor_is_no_road_user(pipeline, unpacked):
    name = "nuscenes_as_semantickitti"
    for path in sorted(unpacked("nuscenes").glob(f"{name}/sequences/*/velodyne/*.bin"))[::4]:
        pipeline.reset()
        result = pipeline.process(read_cloud(path))
        assert np.linalg.norm(centres(result)[:, :2], axis=1).min(initial=9) > 2
