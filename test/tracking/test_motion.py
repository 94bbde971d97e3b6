"""Moving or standing, through the whole pipeline, in simulated scenes."""

from dataclasses import replace

import numpy as np
import pytest
from helpers import transform
from scipy.spatial.transform import Rotation

from gbnet_ros.config import load_config
from gbnet_ros.pipeline import Pipeline
from gbnet_training.simulation import road_users
from gbnet_training.simulation.lidar import Lidar, World
from gbnet_training.simulation.manoeuvres import manoeuvre
from gbnet_training.simulation.solids import Thing, block

LIDAR = Lidar(32, 1024, -20, 10, 1.5)
GROUND = Thing("ground", [block((0, 0, -1), (400, 400, 2))])
TO_OPTICAL = Rotation.from_euler("zx", (90, 120), degrees=True).as_matrix()  # 30 degrees down


def box(x, y, size, speed_m_s=0.0, yaw=0.0):
    solids = [block((0, 0, size[2] / 2), size)]
    return Thing("unknown", solids, size, speed_m_s=speed_m_s).place(x, y, 0, yaw)


def user(make, x, y, speed_m_s=0.0, yaw=0.0):
    return replace(make(np.random.default_rng(3)), speed_m_s=speed_m_s).place(x, y, 0, yaw)


def yard():
    walls = [box(x, y, (9, 3, 4), yaw=x / 50) for x in (-14, 0, 14) for y in (-13, 14)]
    posts = [box(x, y, (0.25, 0.25, 3)) for x, y in ((-9, 8), (3, -9), (12, 9))]
    return [GROUND, *walls, *posts, user(road_users.car, -3, -4), user(road_users.car, 6, -4)]


def run(pipeline, things, frames=12, *, odometry=lambda n, pose: pose, lidar=LIDAR, **how):
    """Yield each moment, its result, and the largest object on each thing."""
    for n, moment in enumerate(manoeuvre(World(things), lidar, frames, **{"waiting": 0} | how)):
        if odometry and (pose := odometry(n, moment.to_odom)) is not None:
            told = transform("odom", "lidar", moment.cloud.stamp_ns, pose[:3, 3], pose[:3, :3])
            pipeline.transforms.add(told, static=False)
        result = pipeline.process(moment.cloud)
        yield moment, result, objects_on(result, moment.owners)


def objects_on(result, owners):
    by_id, owned = {o.id: o for o in result.objects}, result.instances > 0
    return {
        thing: by_id[np.bincount(result.instances[owned & (owners == thing)]).argmax()]
        for thing in np.unique(owners[owned]).tolist()
    }


def assert_only_mover(result, found, velocity, within_m_s=0.4):
    assert [o.id for o in result.objects if o.moving] == [found.id]
    assert found.ground_velocity == pytest.approx(velocity, abs=within_m_s)
    assert {o.ground_velocity for o in result.objects if o.moving is False} <= {(0, 0, 0)}


@pytest.mark.parametrize("odometry", [lambda n, pose: pose, None], ids=["TF", "no TF"])
def test_only_the_driven_car_moves(pipeline, odometry):
    things = [*yard(), user(road_users.car, 16, 4, 6, np.pi)]
    for moment, result, on in list(run(pipeline, things, odometry=odometry))[5:]:
        car, parked = on[len(things) - 1], on[len(things) - 2]
        assert_only_mover(result, car, moment.velocities[-1], 0.8)
        assert parked.moving is False
        assert parked.velocity[0] < -7  # It still passes the sensor.
        assert 0 < car.velocity_variance < 1
        assert 0 < car.position_variance < 0.3
        assert not result.warnings


@pytest.mark.parametrize("yaw", [0, 1, np.pi / 2, np.pi])
def test_a_person_who_sets_off_is_moving_within_half_a_second(pipeline, yaw):
    things = [*yard(), user(road_users.pedestrian, 9, 4, 1.3, yaw)]
    for moment, _, on in list(run(pipeline, things, 18, odometry=None, speed_m_s=2, waiting=1))[3:]:
        if not 0 < moment.walked_s[-1] < 0.5:
            assert on[len(things) - 1].moving == (moment.walked_s[-1] > 0)


@pytest.mark.parametrize("fixed", ["", "odom"])
def test_tracks_outlast_odometry_that_comes_and_goes(pipeline, fixed):
    pipeline.configure(load_config(overrides={"frames.fixed": fixed}))
    things = [*yard(), user(road_users.pedestrian, 4, 4, 1.3)]
    seen = list(run(pipeline, things, 16, odometry=lambda n, pose: None if 5 < n < 12 else pose))
    assert len({on[len(things) - 1].id for _, _, on in seen}) == 1
    for moment, result, on in seen[6:]:
        assert_only_mover(result, on[len(things) - 1], moment.velocities[-1])
        assert {o.velocity == (0, 0, 0) for o in result.objects if o.moving is False} == {
            bool(fixed)
        }
    assert "'odom'" in seen[10][1].warnings[0]
    assert not seen[-1][1].warnings


def test_odometry_that_the_scene_belies_is_named_and_overruled(pipeline):
    *_, (_, result, _) = run(pipeline, yard(), odometry=lambda n, pose: np.eye(4))
    assert "'odom' disagrees with the scene" in result.warnings[0]
    assert not any(o.moving for o in result.objects)


@pytest.mark.parametrize("walls", [[], [box(0, y, (300, 0.2, 3)) for y in (-2, 2)]], ids=len)
@pytest.mark.parametrize("has_tf", [True, False])
def test_an_open_field_and_a_bare_corridor_need_odometry(pipeline, walls, has_tf):
    things = [GROUND, *walls, user(road_users.pedestrian, 6, 0.8, 1.3, np.pi)]
    odometry = (lambda n, pose: pose) if has_tf else None
    *_, (moment, result, on) = run(pipeline, things, odometry=odometry, speed_m_s=1, yaw_rad=0)
    assert on[len(things) - 1].velocity[0] == pytest.approx(-2.4, abs=0.3)
    if has_tf:
        assert_only_mover(result, on[len(things) - 1], moment.velocities[-1])
    else:
        assert {(o.moving, o.ground_velocity) for o in result.objects} == {(None, None)}


def test_a_corridor_with_pilasters_does_not(pipeline):
    walls = [box(0, y, (300, 0.2, 3)) for y in (-2, 2)]
    walls += [box(x, y, (0.5, 0.6, 3)) for x in range(-20, 20, 7) for y in (-1.8, 1.8)]
    things = [GROUND, *walls, user(road_users.pedestrian, 6, 0.5, 1.3, np.pi)]
    *_, (moment, result, on) = run(pipeline, things, odometry=None, speed_m_s=1)
    assert_only_mover(result, on[len(things) - 1], moment.velocities[-1])


def test_a_person_behind_a_pillar_is_carried_on(pipeline):
    things = [*yard(), box(5, 0, (0.3, 0.55, 3)), user(road_users.pedestrian, 10, -1.9, 1.5, 1.571)]
    seen = list(run(pipeline, things, 24, speed_m_s=0, yaw_rad=0))
    person, carried = seen[5][2][len(things) - 1], 0
    for n, (_, result, on) in enumerate(seen[5:], 5):
        assert not {o.id for o in result.hidden} & {o.id for o in result.objects}
        if len(things) - 1 not in on:
            (ghost,) = result.hidden
            assert (ghost.id, ghost.name, ghost.moving) == (person.id, "pedestrian", True)
            assert ghost.center[:2] == pytest.approx((10, -1.68 + 0.15 * n), abs=0.4)
            carried += 1
    assert carried >= 3
    assert seen[-1][2][len(things) - 1].id == person.id


@pytest.mark.parametrize(
    ("preset", "shrinkage", "height_m"), [("rgbd", 2, 2.4), ("tabletop", 10, 5)]
)
def test_a_moving_depth_camera_tells_what_moves(preset, shrinkage, height_m):
    standing = [(7, 2.5, 0.3), (7.5, -3, 1), (10.5, 3.5, 0.6), (11, -1, 0)]
    things = [GROUND, *(box(x, y, (1, 1.2, 1.4), yaw=yaw) for x, y, yaw in standing)]
    things.append(box(6, -1.2, (0.7, 0.7, 1), 1.4, np.pi / 2))
    pipeline, camera = Pipeline(load_config(preset)), Lidar(140, 1100, -55, -5, height_m, 0.008, 14)
    for moment in manoeuvre(World(things), camera, 9, speed_m_s=0.8, yaw_rad=0.1):
        ahead = moment.cloud.xyz[:, 0] > 1.3 * np.abs(moment.cloud.xyz[:, 1])
        xyz = (moment.cloud.xyz[ahead] @ TO_OPTICAL.T / shrinkage).astype(np.float32)
        result = pipeline.process(replace(moment.cloud, xyz=xyz, frame_id="camera_optical_frame"))
    mover = objects_on(result, moment.owners[ahead])[len(things) - 1]
    assert_only_mover(
        result, mover, TO_OPTICAL @ moment.velocities[-1] / shrinkage, 0.3 / shrinkage
    )
