"""The ground surface on simulated scans, given their true level."""

import runpy

import numpy as np
import pytest
from helpers import ROOT
from scipy.spatial.transform import Rotation

from gbnet_ros.cloud import Cloud
from gbnet_ros.config import GroundConfig
from gbnet_ros.datasets import semantickitti
from gbnet_ros.preprocess.ground import segment_ground
from gbnet_training.simulation.rigs import PATTERNS, Rig
from gbnet_training.simulation.road_users import car, pedestrian
from gbnet_training.simulation.scoring import score_ground
from gbnet_training.simulation.solids import Thing, block, hull
from gbnet_training.simulation.sweep import scan, trial
from gbnet_training.simulation.terrain import Profile, Surface, Terrain
from gbnet_training.simulation.worlds import Place

FLOOR, RAISED, SUNKEN, STEEP = Surface.FLOOR, Surface.RAISED, Surface.SUNKEN, Surface.STEEP


def beside(*knots):
    """Ground with these (y, z, surface) knots to the left of the sensor."""
    return Terrain((Profile.of(np.pi / 2, [(-50, 0, FLOOR), *knots]),))


KERB = beside((3, 0, FLOOR), (3.01, 0.14, FLOOR))
RAMP_UP = beside((5, 0, FLOOR), (25, 2.4, FLOOR))
RAMP_DOWN = beside((5, 0, FLOOR), (25, -2, FLOOR))
EMBANKMENT = beside((3, 0, STEEP), (9, -4, SUNKEN))
DOCK = beside((5, 0, STEEP), (5.01, -0.6, SUNKEN))
CUTTING = beside((5, 0, STEEP), (6.2, 1.2, RAISED))
DITCH = beside((3, 0, STEEP), (4.5, -1, SUNKEN), (5, -1, STEEP), (6.5, 0, RAISED))


def box(length, width, height):
    size = (length, width, height)
    return Thing("box", [block((0, 0, height / 2), size)], size)


def look(terrain=None, things=(), sensor="64 beams, low", height_m=1.8, grass_m=0.0):
    """Scan things, given as (thing, x, y), that stand on the terrain."""
    place = Place(terrain or Terrain(), (0, 0, 0, 0), [], grass_m)
    place.things += [place.stand(thing, x, y) for thing, x, y in things]
    return scan(place, Rig(sensor, PATTERNS[sensor], "level", height_m, np.eye(3), 0.01, 0))


def ground_of(seen, **settings):
    return segment_ground(seen.levelled, seen.height_m, GroundConfig(**settings))


def within(seen, range_m):
    return np.linalg.norm(seen.xyz, axis=1) < range_m


@pytest.mark.parametrize("sensor", ["64 beams, low", "16 beams", "scattered 120x25"])
@pytest.mark.parametrize("terrain", [KERB, RAMP_UP, RAMP_DOWN, EMBANKMENT, DOCK, DITCH])
def test_ground_may_fall_and_rise_again(terrain, sensor):
    seen = look(terrain, sensor=sensor)
    ground = ground_of(seen)
    assert ground.mask[seen.surfaces == FLOOR].mean() > 0.98
    assert ground.mask[seen.surfaces != STEEP].mean() > 0.97


def test_the_sparse_rings_on_a_far_hill_are_no_steps():
    seen = look(beside((18, 0, FLOOR), (80, 6.5, FLOOR)), sensor="16 beams")
    on_hill = (seen.levelled[:, 2] > 0.5) & (seen.levelled[:, 2] < 3)
    assert ground_of(seen).mask[on_hill].mean() > 0.8


def test_a_steep_bank_is_an_obstacle_and_the_field_on_it_is_ground():
    seen = look(CUTTING, height_m=2.6)
    ground = ground_of(seen)
    assert ground.mask[(seen.surfaces == STEEP) & (seen.levelled[:, 2] > 0.4)].mean() < 0.2
    assert ground.mask[seen.surfaces == RAISED].mean() > 0.9


def test_a_roof_is_no_terrace():
    seen = look(things=[(box(12, 2.5, 3), 14, 5)], sensor="128 beams, wide", height_m=6)
    assert not ground_of(seen).mask[seen.heights > 0.3].any()


@pytest.mark.parametrize(("terrain", "y"), [(EMBANKMENT, 22), (RAMP_UP, 14), (DITCH, 10)])
def test_heights_count_from_the_ground_under_a_thing(terrain, y):
    seen = look(terrain, [(car(np.random.default_rng(0)), 3, y)])
    ground, own = ground_of(seen), seen.owners == 0
    assert own.sum() > 50
    assert np.abs(ground.heights - seen.heights)[own].mean() < 0.1
    assert not ground.below[own].any()


@pytest.mark.parametrize(("terrain", "x", "y"), [(None, 5, 0), (None, 9, 4), (RAMP_UP, 1, 9)])
def test_a_10_cm_obstacle_is_found_on_smooth_ground(terrain, x, y):
    seen = look(terrain, [(box(0.5, 0.5, 0.1), x, y)])
    ground = ground_of(seen)
    assert ground.mask[seen.owners == 0].mean() < 0.6
    assert ground.mask[seen.owners < 0].mean() > 0.995


def test_the_band_follows_the_roughness_within_its_settings():
    seen = look(grass_m=0.15)
    assert ground_of(seen).mask.mean() > 0.97
    assert ground_of(seen, max_thickness_m=0.04, max_step_m=0.04).mask.mean() < 0.85
    crate = look(things=[(box(0.5, 0.5, 0.25), 6, 0)])
    assert ground_of(crate, thickness_m=0.3).mask.all()


def test_the_steepest_slope_and_highest_step_are_settings():
    ramp, kerb = look(RAMP_UP), look(beside((4, 0, FLOOR), (4.01, 0.35, RAISED), (6, 0.35, STEEP)))
    high = ramp.levelled[:, 2] > 1
    assert (
        ground_of(ramp).mask[high].mean()
        > 0.9
        > 0.5
        > ground_of(ramp, max_slope=0).mask[high].mean()
    )
    face = (kerb.levelled[:, 2] > 0.2) & (kerb.levelled[:, 2] < 0.3)
    assert (
        ground_of(kerb).mask[face].mean() < 0.5 < ground_of(kerb, max_step_m=0.4).mask[face].mean()
    )


@pytest.mark.parametrize("level_error_m", [-0.1, 0, 0.1])
def test_a_crate_at_the_edge_of_the_blind_zone_is_not_the_first_ground(level_error_m):
    seen = look(things=[(box(0.6, 0.6, 0.3), 3.4, 0)])
    points = seen.levelled + np.float32([0, 0, level_error_m])
    mask = segment_ground(points, seen.height_m, GroundConfig()).mask
    assert not mask[seen.owners == 0].any()
    assert mask[seen.owners < 0].mean() > 0.99


def test_a_level_that_is_two_degrees_off_does_no_harm():
    seen = look(KERB, [(box(0.5, 0.5, 0.25), x, 0) for x in (-7, 7)])
    points = Rotation.from_euler("y", 2, degrees=True).apply(seen.levelled).astype(np.float32)
    mask = segment_ground(np.ascontiguousarray(points), seen.height_m, GroundConfig()).mask
    assert mask[seen.owners < 0].mean() > 0.99
    assert mask[seen.owners >= 0].mean() < 0.4


@pytest.mark.parametrize("sensor", ["64 beams, low", "16 beams"])
def test_late_returns_are_below_the_ground_and_leave_it_alone(sensor):
    seen, rng = (
        look(things=[(car(np.random.default_rng(0)), 9, 3)], sensor=sensor),
        np.random.default_rng(1),
    )
    late = (seen.owners < 0) & (rng.random(len(seen.xyz)) < 0.03)
    points = seen.levelled
    points[late] = seen.xyz[late] * rng.uniform(1.15, 1.5, (late.sum(), 1)) + (0, 0, seen.height_m)
    dry, wet = ground_of(seen), segment_ground(points, seen.height_m, GroundConfig())
    assert wet.below[late].mean() > 0.9
    assert (wet.heights[wet.below] <= -0.15).all()
    assert (wet.mask == dry.mask)[~late].mean() > 0.995
    assert np.abs(wet.heights - dry.heights)[seen.owners == 0].mean() < 0.02


@pytest.mark.parametrize("world", ["corridor", "room"])
@pytest.mark.parametrize("sensor", ["Mid-360", "16 beams"])
def test_a_sparse_floor_is_ground_and_walls_are_not(world, sensor):
    seen = [trial(seed, world=world, sensor=sensor, mount="level") for seed in range(3)]
    mask = np.concatenate([ground_of(one).mask for one in seen])
    assert mask[np.concatenate([one.surfaces == FLOOR for one in seen])].mean() > 0.98
    assert mask[np.concatenate([one.heights > 0.25 for one in seen])].mean() < 0.002


@pytest.mark.parametrize("terrain", [EMBANKMENT, DOCK])
def test_ground_beyond_a_step_down_is_a_drop(terrain):
    seen = look(terrain)
    drops = ground_of(seen).drops
    assert drops[(seen.surfaces == SUNKEN) & within(seen, 25)].mean() > 0.9
    assert not drops[seen.surfaces == FLOOR].any()
    assert not ground_of(seen, drop_m=5).drops.any()


def test_a_ditch_is_a_drop_and_the_field_beyond_it_is_not():
    seen = look(DITCH)
    drops = ground_of(seen).drops
    assert drops[(seen.levelled[:, 2] < -0.4) & within(seen, 12)].mean() > 0.7
    assert not drops[seen.surfaces == RAISED].any()


def test_a_ramp_or_a_kerb_is_no_drop_unless_the_robot_cannot_take_it():
    ramp, kerb = look(RAMP_DOWN), look(beside((6, 0, FLOOR), (6.01, -0.15, SUNKEN)))
    assert ground_of(ramp).drops[within(ramp, 20)].mean() < 0.005
    assert not ground_of(kerb).drops.any()
    road = (kerb.surfaces == SUNKEN) & (np.abs(kerb.xyz[:, 0]) < 6)
    assert ground_of(kerb, drop_m=0.08).drops[road].mean() > 0.8


def test_the_order_of_points_does_not_matter():
    seen = trial(6)
    order = np.random.default_rng(0).permutation(len(seen.xyz))
    first, second = (
        ground_of(seen),
        segment_ground(seen.levelled[order], seen.height_m, GroundConfig()),
    )
    assert np.array_equal(first.heights[order], second.heights)
    assert np.array_equal(first.mask[order], second.mask)
    assert np.array_equal(first.drops[order], second.drops)


@pytest.mark.parametrize("count", [0, 1, 7, 5000])
@pytest.mark.parametrize("reach_m", [0, 0.01, 170])
def test_any_cloud_gets_finite_heights(count, reach_m):
    points = np.random.default_rng(count).uniform(-reach_m, reach_m, (count, 3)).astype(np.float32)
    ground = segment_ground(points, 1.0, GroundConfig())
    assert np.isfinite(ground.heights).all()
    assert ground.drops.shape == (count,)
    assert not (ground.mask & ground.below).any()


def test_few_obstacles_of_the_sweep_are_ground():
    scores = [
        score_ground(seen, np.flatnonzero(ground_of(seen).mask)) for seen in map(trial, range(36))
    ]
    assert sum(len(score.lost) for score in scores) <= 0.03 * sum(s.obstacles for s in scores)
    assert sum(not score.right for score in scores) <= 1


def test_small_cones_are_one_object_each(pipeline):
    rim = [(x, y, 0) for x in (-0.1, 0.1) for y in (-0.1, 0.1)]
    spots = [(x, y) for x in (4, 8, 11) for y in (-2, 2)]
    cones = [(Thing("cone", [hull([*rim, (0, 0, 0.33)])]), x, y) for x, y in spots]
    seen = look(things=cones, sensor="raster 120x25", height_m=0.6)
    result = pipeline.process(Cloud(seen.xyz))
    assert len(result.objects) == len(set(result.instances[seen.owners >= 0]) - {0}) == len(spots)


def test_an_empty_road_with_a_ditch_has_no_road_users_and_shows_its_drop(pipeline):
    seen = look(DITCH, sensor="64 beams")
    result = pipeline.process(Cloud(seen.xyz))
    assert not result.instances[seen.surfaces == FLOOR].any()
    assert not {found.name for found in result.objects} & result.legend.salient
    assert result.drops.any()
    assert not result.drops[seen.surfaces == FLOOR].any()


def test_a_person_gets_their_feet_and_a_kerb_joins_nothing(pipeline):
    people = [(pedestrian(np.random.default_rng(x)), x, 3.3) for x in (5, 7)]
    seen = look(KERB, people)
    result = pipeline.process(Cloud(seen.xyz))
    assert max(max(found.size[:2]) for found in result.objects) < 1
    for number in range(2):
        ids = result.instances[(seen.owners == number) & (seen.heights > 0.1)]
        assert (ids == ids.max()).mean() > 0.98
    assert np.mean(result.instances[(seen.heights > 0.1) & (seen.heights < 0.17)] > 0) > 0.8


def test_a_half_seen_person_is_no_part_of_the_wall_behind(pipeline):
    things = [(box(0.3, 0.45, 1.8), 3, 0), (box(0.2, 12, 3), 3.5, 0)]
    seen = look(things=things, height_m=1.0)
    ids = pipeline.process(Cloud(seen.xyz)).instances
    person, wall = (np.bincount(ids[seen.owners == number]).argmax() for number in range(2))
    assert 0 != person != wall


def test_obstacles_cast_into_real_scans_are_found(pipeline, unpacked):
    benchmark = runpy.run_path(str(ROOT / "benchmarks/obstacles.py"))
    sequences = semantickitti.scans(unpacked("semantickitti") / "semantickitti")
    paths = sequences[semantickitti.VALIDATION_SEQUENCE]
    lost = benchmark["lost"](pipeline, paths, rounds=2, peer=False)["all"][:, 0]
    assert len(lost) > 80
    assert lost.mean() <= 0.03
