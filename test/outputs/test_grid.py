"""The grid and the obstacle cloud, on ray-cast scans."""

from dataclasses import replace

import numpy as np
import pytest
from helpers import rotation, transform
from outputs.scenes import View, ground, patch, points_of, scan, slab, values_at

from gbnet_ros.cloud import Cloud, Sensors
from gbnet_ros.config import load_config
from gbnet_ros.errors import ConfigError
from gbnet_ros.io.types import GRID, deserialise
from gbnet_ros.outputs.grid import FREE, OCCUPIED, UNKNOWN, grid
from gbnet_ros.outputs.grid_memory import GridMemory
from gbnet_ros.pipeline import Pipeline
from gbnet_training.simulation.rigs import Pattern

EYE = (0, 0, 0.7)
DENSE = "64 beams"
CRATE = slab((4, 4.6), (-0.5, 0.5), (0, 1))
CAMERA = Pattern(150, 200, -25, 25, 70)


def configure(pipeline, **settings):
    pipeline.configure(load_config(overrides=settings))


def share(cells, value):
    return np.mean(cells == value)


@pytest.mark.parametrize("pattern", ["16 beams", "32 beams, low", DENSE])
def test_ground_is_free_between_the_rings_and_unknown_where_unseen(pipeline, pattern):
    view = View(pipeline, [ground(), CRATE], EYE, pattern)
    assert share(view.cells((-7, -3), (-2, 2)), FREE) > 0.99
    assert OCCUPIED in view.cells((3.95, 4.05), (-0.4, 0.4))
    assert share(view.cells((4.8, 15), (-0.4, 0.4)), UNKNOWN) == 1
    assert share(view.cells((-0.6, 0.6), (-0.6, 0.6)), UNKNOWN) == 1
    assert np.abs(view.obstacles - CRATE.position).max() < 0.6


@pytest.mark.parametrize("turn", [rotation(pitch=15, yaw=40), rotation(roll=180)])
@pytest.mark.parametrize("frame", ["lidar", "optical"])
def test_the_grid_is_level_on_any_mount(pipeline, turn, frame):
    view = View(pipeline, [ground(), CRATE], EYE, "128 beams, wide", turn, frame, up=True)
    assert OCCUPIED in view.cells((3.95, 4.05), (-0.4, 0.4))
    assert share(view.cells((1.5, 3.5), (-0.5, 0.5)), FREE) > 0.95


def test_a_tilted_sensors_grid_is_in_the_upright_frame_that_nav2_needs(pipeline):
    view = View(pipeline, [ground(), CRATE], EYE, DENSE, rotation(pitch=15), up=True)
    assert view.grid.header.frame_id == "base_link"
    assert view.grid.info.origin.orientation.w == 1


@pytest.mark.parametrize("depth_m", [1, 8])
@pytest.mark.parametrize("pattern", ["16 beams", DENSE])
def test_a_drop_is_occupied_from_its_edge_on(pipeline, pattern, depth_m):
    view = View(pipeline, [ground(x=(-60, 3.2)), ground(z=-depth_m)], EYE, pattern, up=True)
    assert FREE not in view.cells((3.4, 12), (-1, 1))
    assert share(view.cells((3.7, 8), (-1, 1)), OCCUPIED) > 0.95
    assert OCCUPIED not in view.cells((-8, 2.5), (-3, 3))


def test_ground_that_sends_no_echo_is_unknown(pipeline):
    xyz = scan([ground()], EYE, DENSE)
    xyz = xyz[~((np.abs(xyz[:, 0] - 4) < 0.7) & (np.abs(xyz[:, 1]) < 1))]
    message = deserialise(grid(pipeline.process(Cloud(xyz))), GRID)
    assert share(values_at(message, patch((3.5, 4.5), (-0.7, 0.7))), UNKNOWN) == 1


@pytest.mark.parametrize(("height_m", "is_marked"), [(0.04, False), (0.12, True), (-0.12, True)])
def test_a_kerb_is_occupied_unless_the_robot_can_take_it(pipeline, height_m, is_marked):
    view = View(pipeline, [ground(x=(-60, 3)), ground(x=(3, 60), z=height_m)], EYE, DENSE)
    lanes = [view.cells((2.5, 3.6), (y, y + 0.3)) for y in np.arange(-1.5, 1.5, 0.3)]
    assert {OCCUPIED in lane for lane in lanes} == {is_marked}


@pytest.mark.parametrize("grade", [0.1, -0.1])
@pytest.mark.parametrize("pattern", ["16 beams", DENSE])
def test_a_ramp_is_no_kerb_and_no_drop(pipeline, pattern, grade):
    ramp = slab((0, 30), (-60, 60), (-1, 0))
    ramp.solids = [s.moved(rotation(pitch=-np.degrees(grade)), (0, 0, 0)) for s in ramp.solids]
    ramp.place(*rotation(pitch=-np.degrees(grade)) @ ramp.position + (3, 0, 0))
    view = View(pipeline, [ground(x=(-60, 3)), ramp], EYE, pattern, up=True)
    assert share(view.cells((1, 9), (-2, 2)), OCCUPIED) < 0.01


def test_what_is_overhead_blocks_only_a_robot_that_is_tall_enough(pipeline):
    world = [ground(), slab((5, 9), (-20, 20), (2.3, 3))]
    view = View(pipeline, world, EYE, DENSE)
    assert share(view.cells((3, 7), (-2, 2)), FREE) == 1
    assert not len(view.obstacles[np.hypot(*view.obstacles[:, :2].T) < 20])
    configure(pipeline, **{"grid.robot_height_m": 2.5})
    assert OCCUPIED in View(pipeline, world, EYE, DENSE).cells((4.9, 5.1), (-1, 1))
    configure(pipeline)
    assert OCCUPIED in View(pipeline, world, (0, 0, 2.4), DENSE).cells((4.9, 5.1), (-1, 1))


@pytest.mark.parametrize(
    "setting",
    [{"objects.classes": ["truck"]}, {"clusters.min_points": 10_000}, {"objects.max_named": 1}],
    ids=str,
)
def test_no_filter_of_objects_hides_an_obstacle(pipeline, setting):
    world = [ground(), CRATE, slab((-6, -5.96), (2, 2.04), (0, 0.6))]
    plain = View(pipeline, world, EYE)
    configure(pipeline, **setting)
    pipeline.reset()
    view = View(pipeline, world, EYE)
    assert OCCUPIED in view.cells((-6.05, -5.9), (1.95, 2.1))
    assert np.array_equal(view.grid.data, plain.grid.data)
    assert np.array_equal(view.obstacles, plain.obstacles)


def test_a_cropped_obstacle_is_not_free(pipeline):
    configure(pipeline, **{"crop.box_m": [-30, 3, -30, 30, -5, 5]})
    view = View(pipeline, [ground(), CRATE], EYE, DENSE)
    assert share(view.cells((4, 4.5), (-0.4, 0.4)), UNKNOWN) == 1


@pytest.mark.parametrize("count", [0, 50_000])
def test_a_blind_sensor_knows_nothing(pipeline, count):
    xyz = np.full((count, 3), np.nan, np.float32)
    xyz[:20] = scan([ground()], EYE)[: min(count, 20)]
    result = pipeline.process(Cloud(xyz))
    assert result.error
    assert share(deserialise(grid(result), GRID).data, UNKNOWN) == 1


@pytest.mark.parametrize("rays", [360, 1440])
def test_a_2d_scan_is_free_up_to_its_returns(pipeline, rays):
    walls = [slab((6, 7), (-9, 9), (0, 2)), slab((-9, 9), (3, 4), (0, 2)), CRATE]
    view = View(pipeline, walls, EYE, Pattern(1, rays, 0, 0))
    assert share(view.cells((0.5, 3.7), (-0.5, 2.5)), FREE) > 0.98
    assert OCCUPIED in view.cells((3.95, 4.05), (-0.4, 0.4))
    assert share(view.cells((4.3, 9), (-0.3, 0.3)), UNKNOWN) == 1
    assert share(view.cells((-5, -1), (-5, -1)), UNKNOWN) == 1


def test_each_sensor_has_its_own_shadows(pipeline):
    eyes = np.array([EYE, (0, 3, 0.7)])
    own = [scan([ground(), CRATE], eye, DENSE) + (eye - EYE) for eye in eyes]
    sensors = Sensors(eyes - EYE, np.array([0, len(own[0])]))
    result = pipeline.process(Cloud(np.vstack(own).astype(np.float32), sensors=sensors))
    message = deserialise(grid(result), GRID)
    assert share(values_at(message, patch((6.5, 7), (-0.2, 0.2))), FREE) > 0.9
    assert share(values_at(message, patch((4.7, 4.9), (-0.4, 0))), UNKNOWN) == 1


def test_a_depth_camera_maps_a_room_without_its_ceiling():
    room = [ground(), slab((5, 6), (-5, 5), (0, 3)), slab((-5, 6), (-5, 5), (2.4, 3))]
    room.append(slab((3, 3.4), (0.5, 1), (0, 0.15)))
    pipeline = Pipeline(load_config("rgbd", overrides={"detector": "clusters", "scene_model": ""}))
    view = View(pipeline, room, (0, 0, 1), CAMERA, frame="optical")
    assert share(view.cells((2.4, 4.5), (-1, 0)), FREE) > 0.98
    assert OCCUPIED in view.cells((2.95, 3.05), (0.6, 0.9))
    assert share(view.cells((-3, 1.5), (-3, 3)), UNKNOWN) == 1
    assert 1.7 < view.obstacles[:, 2].max() < 2.05


class Drive:
    """Grids in `odom`, with a memory."""

    def __init__(self, pipeline, publish_fixed=True):
        configure(pipeline, **{"frames.fixed": "odom", "frames.publish_fixed": publish_fixed})
        self._pipeline, self._memory = pipeline, GridMemory()

    def at(self, world, x, stamp_s, yaw=0, moving=False):
        eye, turn, stamp_ns = np.array([x, 0, 0.7]), rotation(yaw=yaw), int(stamp_s * 1e9)
        self._pipeline.transforms.add(transform("odom", "lidar", stamp_ns, eye, turn), static=False)
        result = self._pipeline.process(Cloud(scan(world, eye, turn=turn), "lidar", stamp_ns))
        result = replace(
            result, objects=[o._replace(moving=moving, velocity=(0, 0, 0)) for o in result.objects]
        )
        message = deserialise(grid(result, self._memory), GRID)
        if message.header.frame_id == "odom":
            return lambda x, y: values_at(message, patch(x, y))
        return lambda x, y: values_at(message, (patch(x, y) - eye) @ turn)


@pytest.mark.parametrize("publish_fixed", [True, False])
@pytest.mark.parametrize(
    "world",
    [
        [ground(x=(-60, 3.5)), ground(z=-1)],
        [ground(), slab((3.5, 3.8), (-0.3, 0.3), (0, 0.15))],
    ],
    ids=["drop", "box"],
)
def test_a_hazard_in_the_blind_zone_is_remembered(pipeline, world, publish_fixed):
    drive = Drive(pipeline, publish_fixed)
    for step in range(7):
        cells = drive.at(world, 0.45 * step, 10 + step / 10, yaw=7 * step)
    assert OCCUPIED in cells((3.1, 3.8), (-0.2, 0.2))
    assert OCCUPIED not in drive.at(world, 2.7, 1)((3.1, 3.8), (-0.2, 0.2))  # A bag has looped.


def test_what_moves_or_is_seen_gone_is_not_remembered(pipeline):
    box, place = slab((3.5, 3.8), (-0.3, 0.3), (0, 0.3)), ((3.3, 3.9), (-0.3, 0.3))
    drive = Drive(pipeline)
    assert OCCUPIED in drive.at([ground(), box], 0, 1, moving=True)(*place)
    assert OCCUPIED not in drive.at([ground()], 2.7, 1.1)(*place)
    drive.at([ground(), box], 0, 1.2)
    drive.at([ground()], 0, 1.3)
    assert OCCUPIED not in drive.at([ground()], 2.7, 1.4)(*place)


def test_far_from_the_origin_the_obstacle_cloud_keeps_its_precision(pipeline):
    xyz, shift = scan([ground(), CRATE], EYE), (4e5, 5e6, 30)
    near = points_of(pipeline.process(Cloud(xyz)))
    configure(pipeline, **{"frames.fixed": "utm", "frames.publish_fixed": True})
    pipeline.transforms.add(transform("utm", "lidar", shift=shift), static=True)
    assert points_of(pipeline.process(Cloud(xyz))) - shift == pytest.approx(near, abs=1e-4)


@pytest.mark.parametrize(
    ("setting", "reason"),
    [({"grid.resolution_m": 0.002}, "at most 4,000"), ({"frames.publish_fixed": True}, "odom")],
)
def test_impossible_settings_are_refused(setting, reason):
    with pytest.raises(ConfigError, match=reason):
        load_config(overrides=setting)
