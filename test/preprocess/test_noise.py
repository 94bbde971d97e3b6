import numpy as np
import pytest

from gbnet_ros.cloud import Cloud
from gbnet_ros.config import load_config
from gbnet_ros.datasets.semantickitti import read_labels
from gbnet_ros.io.files import read_cloud
from gbnet_ros.preprocess.misses import find_misses
from gbnet_training.simulation.lidar import Lidar, World
from gbnet_training.simulation.road_users import pedestrian
from gbnet_training.simulation.solids import Material, Thing, ball, block, rod
from gbnet_training.simulation.street import drive
from gbnet_training.simulation.weather import add_precipitation

GROUND = Thing("ground", [block((0, 0, -0.5), (200, 200, 1))])
WALLS = Thing("building", [block((0, y, 4), (90, 1, 8)) for y in (-25, 25)])
LIDARS = {"64 beams": Lidar(), "16 beams": Lidar(16, 1800, -15, 15, 1.2)}


def snowy(xyz, share=0.08):
    return add_precipitation(xyz, np.random.default_rng(0), share)


@pytest.mark.parametrize("lidar", LIDARS.values(), ids=LIDARS)
def test_falling_snow_is_noise_and_road_users_keep_their_points(pipeline, lidar):
    world, scan = next(drive(210, 1, lidar))
    xyz, flakes = snowy(scan.xyz)
    result = pipeline.process(Cloud(xyz))
    road_users = np.isin([thing.name for thing in world.things], ("car", "pedestrian"))
    noise = result.is_labelled("noise")
    assert np.mean(result.instances[flakes] > 0) < 0.1
    assert noise[road_users[scan.owners] & ~flakes].mean() < 0.02
    assert not result.instances[noise].any()
    assert not result.obstacles[noise].any()


@pytest.mark.parametrize("lidar", LIDARS.values(), ids=LIDARS)
def test_thin_and_sparse_things_outlast_the_snow(pipeline, lidar):
    things = [
        Thing("pole", [rod((7, 3, 0), (7, 3, 3), 0.018)]),
        Thing("fence", [block((0, -6, 0.9), (10, 0.01, 1.8), Material(stops=0.12))]),
        Thing("wire", [block((-5, 0, 1.2 - 5 * np.tan(np.radians(1))), (0.02, 4, 0.04))]),
        Thing("bush", [ball((-6, 7, 0.8), (2, 2, 1.6), Material(depth_m=0.4))]),
        pedestrian(np.random.default_rng(0)).place(40, 3),
    ]
    scan = World([*things, GROUND, WALLS]).scan(lidar, 0, 0, 0, 0)
    xyz, flakes = snowy(scan.xyz)
    noise = pipeline.process(Cloud(xyz)).is_labelled("noise")
    assert noise[flakes].mean() > 0.6
    for number, thing in enumerate(things):
        assert noise[(scan.owners == number) & ~flakes].mean() < 0.2, thing.name


def test_a_clear_day_has_no_airborne_noise(pipeline, scan):
    result = pipeline.process(Cloud(scan))
    assert not result.is_labelled("noise")[result.level.levelled(scan)[:, 2] > 0.4].any()


def test_the_snow_filter_can_be_turned_off(pipeline, simulated):
    pipeline.configure(load_config(overrides={"noise.precipitation": False}))
    xyz, flakes = snowy(simulated[1].xyz)
    assert pipeline.process(Cloud(xyz)).obstacles[flakes].mean() > 0.8


def test_real_snow(pipeline, unpacked):
    in_objects, lost = [], []
    for path in sorted(unpacked("wads").glob("wads/sequences/*/velodyne/*.bin")):
        pipeline.reset()
        result, (ids, _) = pipeline.process(read_cloud(path)), read_labels(path)
        in_objects += list(result.instances[ids == 110] > 0)
        lost += list(result.is_labelled("noise")[np.isin(ids, (10, 30))])
    assert np.mean(in_objects) <= 0.1
    assert np.mean(lost) <= 0.05


def rays(lidar):
    elevations = np.radians(np.linspace(lidar.lowest_deg, lidar.highest_deg, lidar.beams))
    a, e = np.meshgrid(
        np.arange(lidar.columns) * 2 * np.pi / lidar.columns, elevations, indexing="ij"
    )
    return np.stack([np.cos(e) * np.cos(a), np.cos(e) * np.sin(a), np.sin(e)], -1).reshape(-1, 3)


@pytest.mark.parametrize(("range_m", "noise_m"), [(8, 0), (30, 0), (100, 0), (30, 0.015)])
def test_rays_that_hit_nothing_are_noise_and_make_no_object(pipeline, range_m, noise_m):
    lidar = Lidar(16, 900, -15, 15, 0.8, range_m=0.9 * range_m)
    person = pedestrian(np.random.default_rng(0)).place(4, 1)
    scan = World([person, GROUND]).scan(lidar, 0, 0, 0, 0)
    xyz = rays(lidar) * np.random.default_rng(0).normal(range_m, noise_m, (16 * 900, 1))
    xyz[scan.rays] = scan.xyz
    result = pipeline.process(Cloud(xyz))
    assert len(result.objects) == 1
    assert not np.delete(result.obstacles, scan.rays).any()
    assert not result.is_labelled("noise")[scan.rays].any()


@pytest.mark.parametrize("radius_m", [3, 15])
def test_a_round_room_is_no_shell_of_misses(radius_m):
    ways = rays(LIDARS["16 beams"])
    ranges = np.random.default_rng(0).normal(radius_m / np.hypot(*ways[:, :2].T), 0.01)
    assert not len(find_misses((ways * ranges[:, None]).astype(np.float32)))


def test_the_far_end_of_a_tunnel_is_no_shell_of_misses():
    ways = rays(Lidar(128, 2048, -22, 22))
    ranges = 1 / np.abs(ways / (25, 1.5, 1.5)).max(1)
    ranges += np.random.default_rng(0).normal(0, 0.01, len(ranges))
    assert not len(find_misses((ways * ranges[:, None]).astype(np.float32)))


def test_every_return_is_accounted_for(pipeline, scan):
    result = pipeline.process(Cloud(scan))
    kinds = result.obstacles, result.is_labelled("ground"), result.is_labelled("noise")
    assert (np.sum(kinds, axis=0) == (np.linalg.norm(scan, axis=1) <= 100)).all()
    assert not result.is_labelled("unlabeled")[result.obstacles].any()
