"""Up and the sensor's height, from the surface that carries it, TF and earlier clouds."""

import numpy as np
import pytest
from helpers import cuboid, floor, rotation, transform

from gbnet_ros.cloud import Cloud
from gbnet_ros.config import Config
from gbnet_ros.preprocess import levelling
from gbnet_ros.preprocess.preprocessor import level_cloud
from gbnet_training.simulation.rigs import PATTERNS, Rig
from gbnet_training.simulation.road_users import pedestrian
from gbnet_training.simulation.scoring import near_floor, up_error_deg
from gbnet_training.simulation.solids import Thing, block
from gbnet_training.simulation.sweep import scan, trial
from gbnet_training.simulation.terrain import Profile, Surface, Terrain
from gbnet_training.simulation.worlds import Place

PERSON = pedestrian(np.random.default_rng(1)).place(3.4, -0.1)


def look(place, sensor, height_m, seed=0, **angles):
    return scan(
        place, Rig(sensor, PATTERNS[sensor], "", height_m, rotation(**angles), 0.015, 0), seed
    )


def room(length, width, height=2.6, things=(PERSON,)):
    walls = [block((side * length / 2, 0, 2), (0.1, 99, 4)) for side in (-1, 1)]
    walls += [block((0, side * width / 2, 2), (99, 0.1, 4)) for side in (-1, 1)]
    ceiling = Thing("ceiling", [block((0, 0, height + 0.1), (99, 99, 0.2))])
    return Place(Terrain(), (0, 0, 0, 0), [Thing("wall", walls), ceiling, *things])


def road(*edge):
    """A road whose edges, on both sides, run through these distances and heights."""
    knots = [(-y, z, 0) for y, z in edge[::-1]] + [(y, z, 0) for y, z in edge]
    return Place(Terrain((Profile.of(np.pi / 2, knots),)), (0, 0, 0, 0), [PERSON])


def assert_is_right(scanned, xyz=None):
    level = level_cloud(scanned.xyz if xyz is None else xyz, Config()).level
    assert level.found
    assert up_error_deg(scanned, level.up) < 1
    assert level.height_m == pytest.approx(scanned.height_m, abs=0.06)


def without_floor(scanned):
    return scanned.xyz[scanned.heights > 0.35]


@pytest.mark.parametrize("width", [1.5, 2.4])
@pytest.mark.parametrize(
    ("sensor", "height_m"), [("16 beams", 0.45), ("16 beams", 1.1), ("64 beams", 1.3)]
)
def test_a_corridors_walls_are_not_its_floor(width, sensor, height_m):
    assert_is_right(look(room(50, width), sensor, height_m, yaw=25))


@pytest.mark.parametrize(("length", "height_m"), [(9, 0.4), (14, 0.65), (22, 1.0)])
def test_a_lidar_that_looks_up_finds_its_sparse_floor(length, height_m):
    scanned = look(room(length, 0.7 * length), "Mid-360", height_m)
    assert np.mean(scanned.surfaces == Surface.FLOOR) < 0.04
    assert_is_right(scanned)


@pytest.mark.parametrize("sensor", ["32 beams", "64 beams", "raster 120x25"])
@pytest.mark.parametrize(
    "edge",
    [
        [(3.2, 0), (9, -4)],
        [(3, 0), (3.1, -6)],
        [(3.5, 0), (8, 3)],
        [(3, 0), (4.5, -1), (5, -1), (6.5, 0)],
        pytest.param(
            [(3, 0), (4.5, -1), (5, -1), (6.5, 0.25)],
            marks=pytest.mark.xfail(reason="fields a step above a narrow road can pass for it"),
        ),
    ],
    ids=["embankment", "viaduct", "cutting", "ditches", "raised fields"],
)
def test_the_road_carries_the_sensor_however_large_the_fields(sensor, edge):
    assert_is_right(look(road(*edge), sensor, 2.2))


@pytest.mark.parametrize("world", ["street", "embankment", "corridor"])
def test_returns_under_the_road_and_misses_at_one_range_change_nothing(world):
    scanned, rng = trial(5, world=world, sensor="32 beams", mount="level"), np.random.default_rng(0)
    late = (scanned.surfaces == Surface.FLOOR) & (rng.random(len(scanned.xyz)) < 0.03)
    xyz = scanned.xyz * np.where(late, rng.uniform(1.1, 1.7, len(late)), 1)[:, None]
    sky = scanned.rig.pattern.rays(rng)
    misses = (
        45 * sky[(sky[:, 2] > 0) & (rng.random(len(sky)) < (0.02 if world == "corridor" else 1))]
    )
    assert_is_right(scanned, np.vstack([xyz, misses]))


def test_up_and_height_hold_across_the_sweep():
    wrong_up = wrong_height = 0
    for seed in range(2400, 2496):
        scanned = trial(seed)
        level = level_cloud(scanned.xyz, Config()).level
        wrong_up += up_error_deg(scanned, level.up) > 3
        wrong_height += (
            near_floor(scanned).sum() > 50 and abs(level.height_m - scanned.height_m) > 0.3
        )
    assert wrong_up <= 1
    assert wrong_height <= 2


@pytest.mark.parametrize("sensor", ["16 beams", "64 beams", "Mid-360"])
def test_a_room_with_no_floor_gets_none_and_a_warning(pipeline, sensor):
    scanned = look(room(9, 7), sensor, 0.9, pitch=7, roll=-4)
    # Through a window, the street shows a storey below.
    street = cuboid((12, 1, -3.9), (16, 3, -3.89), 60) @ rotation(-4, 7)
    result = pipeline.process(Cloud(np.vstack([without_floor(scanned), street])))
    assert up_error_deg(scanned, result.level.up) < 1.5
    assert not result.level.found
    assert not result.is_labelled("ground").any()
    assert "no ground plane" in result.warnings[0]


@pytest.mark.parametrize("is_parent", [True, False])
@pytest.mark.parametrize("robot", ["", "robot1/"])
def test_base_footprint_gives_the_height_of_an_unseen_floor(pipeline, robot, is_parent):
    link, footprint = f"{robot}base_link", f"{robot}base_footprint"
    frames, rise = ((footprint, link), 0.2) if is_parent else ((link, footprint), -0.2)
    pipeline.transforms.add(transform(*frames, shift=(0, 0, rise)), static=True)
    pipeline.transforms.add(transform(link, "lidar", shift=(0.1, 0, 0.7)), static=True)
    result = pipeline.process(Cloud(without_floor(look(room(9, 7), "16 beams", 0.9))))
    assert result.level.height_m == pytest.approx(0.9, abs=0.01)
    assert not result.warnings


@pytest.mark.parametrize(
    ("frame", "height_m"), [("base_footprint", 0), ("base_footprint", 2.6), ("base_link", 1.2)]
)
def test_ground_in_plain_view_outweighs_a_transforms_height(pipeline, simulated, frame, height_m):
    pipeline.transforms.add(transform(frame, "lidar", shift=(0, 0, height_m)), static=True)
    result = pipeline.process(Cloud(simulated[1].xyz))
    assert result.level.height_m == pytest.approx(1.73, abs=0.06)


def test_the_ground_is_not_above_base_link(pipeline):
    pipeline.transforms.add(transform("base_link", "lidar", shift=(0, 0, 1.1)), static=True)
    result = pipeline.process(Cloud(floor(0.4, 1.5, 8000)))  # a table, and nothing else
    assert result.level.height_m >= 1.1
    assert not result.is_labelled("ground").any()


def test_earlier_clouds_settle_which_of_two_planes_is_the_floor(pipeline):
    """A bare corridor looks the same either way up."""
    bare = look(room(50, 2.2, things=()), "64 beams", 1.4, roll=180)
    assert up_error_deg(bare, pipeline.process(Cloud(bare.xyz)).level.up) > 170
    pipeline.reset()
    outside = look(road((9, 0)), "64 beams", 1.4, roll=180)
    for stamp, scanned in enumerate([outside, outside, bare, bare]):
        level = pipeline.process(Cloud(scanned.xyz, stamp_ns=stamp * 10**8)).level
        assert up_error_deg(scanned, level.up) < 1


def test_a_remembered_height_gives_way_to_the_ground_in_view(pipeline):
    for stamp, height_m in enumerate([0.6, 0.6, 1.9, 1.0]):
        xyz = look(road((9, 0)), "32 beams", height_m).xyz
        level = pipeline.process(Cloud(xyz, stamp_ns=stamp * 10**8)).level
        assert level.height_m == pytest.approx(height_m, abs=0.03)


def test_a_remembered_floor_goes_once_rays_pass_through_it(pipeline):
    pipeline.process(Cloud(look(room(14, 12), "32 beams", 0.5).xyz))
    level = pipeline.process(Cloud(without_floor(look(room(9, 7), "32 beams", 0.5)))).level
    assert level.remembered
    result = pipeline.process(Cloud(without_floor(look(room(9, 7), "32 beams", 1.7))))
    assert not result.is_labelled("ground").any()


def test_a_doubtful_ground_is_announced(pipeline, monkeypatch):
    monkeypatch.setattr(levelling, "rank_planes", lambda features: np.full(len(features), 3.0))
    result = pipeline.process(Cloud(look(road((3, 0), (9, -4)), "64 beams", 2).xyz))
    assert "in doubt" in result.warnings[0]
