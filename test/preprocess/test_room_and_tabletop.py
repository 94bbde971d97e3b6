"""The `rgbd` and `tabletop` presets, on scenes of blocks that a depth camera looks at."""

import numpy as np
import pytest
from helpers import rotation, transform

from gbnet_ros.cloud import Cloud
from gbnet_ros.config import load_config
from gbnet_ros.errors import ConfigError, ModelError
from gbnet_ros.geometry.overlap import iou_3d
from gbnet_ros.geometry.surfaces import find_surfaces
from gbnet_ros.pipeline import Pipeline
from gbnet_ros.result import GROUND
from gbnet_training.simulation import furniture
from gbnet_training.simulation.road_users import pedestrian
from gbnet_training.simulation.solids import Thing, block, rod

OPTICAL = np.array([[0.0, 0, 1], [-1, 0, 0], [0, -1, 0]])
FLOOR = Thing("floor", [block((0, 0, -0.5), (20, 20, 1))])
WALL = Thing("wall", [block((4.05, 0, 1.5), (0.1, 20, 3))])
TABLE = Thing(
    "table", [block((0.6, 0, -0.02), (0.9, 1.2, 0.04)), block((0, 0, -1.25), (20, 20, 1))]
)


def photograph(things, eye, pitch, roll=0, noise_m=0.001, columns=320):
    """Return an organised optical cloud, the thing at each pixel, and the camera's rotation."""
    matrix = rotation(roll, pitch) @ OPTICAL
    v, u = np.mgrid[: columns * 3 // 4, :columns].reshape(2, -1)
    pixels = np.column_stack(
        [(u - u.mean()) / (0.82 * columns), (v - v.mean()) / (0.82 * columns), 0 * u + 1]
    )
    depths, owners = np.full(len(u), np.inf), np.zeros(len(u), int)
    for number, thing in enumerate(things):
        for solid in (s for s in thing.solids if len(s.planes)):
            planes = solid.moved(rotation(yaw=np.degrees(thing.yaw)), thing.position).planes
            closing = planes[:, :3] @ matrix @ pixels.T + 1e-12
            crossing = -(planes[:, 3:] + planes[:, :3] @ np.reshape(eye, (3, 1))) / closing
            enter = np.where(closing < 0, crossing, 0).max(0)
            hit = (enter > 0) & (
                enter < np.minimum(np.where(closing > 0, crossing, np.inf).min(0), depths)
            )
            depths[hit], owners[hit] = enter[hit], number
    depths = np.where(
        depths < 9, depths + np.random.default_rng(0).normal(0, noise_m, len(u)), np.nan
    )
    return (
        Cloud(np.float32(pixels * depths[:, None]), "camera_optical_frame", rows=v.max() + 1),
        owners,
        matrix,
    )


def process(pipeline, cloud):
    pipeline.reset()
    return pipeline.process(cloud)


@pytest.fixture(scope="module")
def rgbd():
    return Pipeline(load_config("rgbd"))


@pytest.fixture(scope="module")
def tabletop():
    return Pipeline(load_config("tabletop"))


@pytest.fixture(scope="module")
def room():
    rng = np.random.default_rng(3)
    sofa, chair = furniture.sofa(rng), furniture.chair(rng)
    return [
        FLOOR,
        WALL,
        sofa.place(3.98 - sofa.size[0] / 2, 0.5, 0, np.pi),
        chair.place(2.6, -0.9, 0, 2.2),
    ]


def named(result):
    return sorted(o.name for o in result.objects if o.name != "unknown")


@pytest.mark.parametrize(("height", "pitch", "roll"), [(1.4, 18, 0), (0.4, 0, 0), (2.2, 35, 8)])
def test_a_room_gives_floor_walls_and_named_boxes(rgbd, room, height, pitch, roll):
    cloud, owners, matrix = photograph(room, (0, 0, height), pitch, roll)
    result = process(rgbd, cloud)
    assert result.level.up @ matrix[2] > 0.9995
    assert result.level.height_m == pytest.approx(height, abs=0.03)
    assert (named(result), result.warnings) == (["chair", "sofa"], ())
    for number, thing in enumerate(room):
        assert (
            result.is_labelled(thing.name)[(owners == number) & np.isfinite(cloud.xyz[:, 0])].mean()
            > 0.8
        )
    sofa = next(o for o in result.objects if o.name == "sofa")
    assert matrix @ sofa.center + (0, 0, height) == pytest.approx(room[2].box[:3], abs=0.2)


def test_a_flat_shuffled_cloud_with_no_frame_name_gives_the_same(rgbd, room):
    cloud = photograph(room, (0, 0, 1.4), 18)[0]
    order = np.random.default_rng(0).permutation(np.flatnonzero(np.isfinite(cloud.xyz[:, 0])))
    before, after = process(rgbd, cloud), process(rgbd, Cloud(cloud.xyz[order]))
    assert before.objects == after.objects
    assert np.array_equal(before.labels[order], after.labels)


def test_a_camera_on_its_side_needs_only_a_transform(room):
    cloud, _, matrix = photograph(room, (0, 0, 1.2), 15, roll=90)
    pipeline = Pipeline(load_config("rgbd"))
    pipeline.transforms.add(transform("base_link", cloud.frame_id, matrix=matrix), static=True)
    result = pipeline.process(cloud)
    assert result.level.up @ matrix[2] > 0.9995
    assert "sofa" in named(result)


def test_boxes_and_ids_hold_still_while_the_camera_moves(rgbd, room):
    rgbd.reset()
    sofas = []
    for step in range(8):
        cloud = photograph(
            room, (0.03 * step, 0.02 * step, 1.4), 18 + step / 2, noise_m=0.01, columns=200
        )[0]
        result = rgbd.process(Cloud(cloud.xyz, cloud.frame_id, step * 10**8))
        sofas += [o for o in result.objects if o.name == "sofa"]
    assert [o.id for o in sofas] == [sofas[0].id] * 8
    assert np.abs(np.diff([o.size for o in sofas], axis=0)).max() < 0.1


def test_a_view_of_a_wall_is_not_taken_for_a_floor(rgbd):
    cloud, _, matrix = photograph([FLOOR, WALL], (2.8, 0, 1.4), 0)
    result = process(rgbd, cloud)
    assert result.level.up @ matrix[2] > 0.99
    assert "no floor in view" in result.warnings[0]
    assert (result.labels == GROUND).mean() < 0.05
    assert not named(result)


def test_one_setting_chooses_clusters(room):
    result = Pipeline(load_config("rgbd", overrides={"detector": "clusters"})).process(
        photograph(room, (0, 0, 1.4), 18)[0]
    )
    assert named(result) == ["chair", "sofa"]


@pytest.mark.parametrize(
    ("preset", "settings", "error", "cause"),
    [
        ("lidar", {"detector": "votes"}, ModelError, "not made for a street"),
        ("lidar", {"detector": "vote"}, ConfigError, "choose from clusters, votes"),
        ("lidar", {"scene_model": "rooms_scene"}, ModelError, "not made for a street"),
        ("rgbd", {"vote_model": "lidar"}, ModelError, "to a vote detector"),
    ],
)
def test_a_model_for_another_scene_is_refused(preset, settings, error, cause):
    with pytest.raises(error, match=cause):
        Pipeline(load_config(preset, overrides=settings))


def carton(size, x, y, z=0.0, yaw=0.0):
    return Thing("", [block((0, 0, size[2] / 2), size)], size).place(x, y, z, yaw)


@pytest.fixture(scope="module")
def groceries():
    """A carton on another, a can against them, and a carton apart."""
    can = Thing("", [rod((0, 0, 0), (0, 0, 0.16), 0.04)], (0.08, 0.08, 0.16)).place(0.6, -0.138)
    return [
        TABLE,
        carton((0.2, 0.2, 0.07), 0.6, 0),
        carton((0.08, 0.1, 0.09), 0.6, 0.01, 0.07, 0.5),
        can,
        carton((0.06, 0.1, 0.12), 0.55, 0.22, 0, 0.4),
    ]


@pytest.mark.parametrize(("pitch", "roll"), [(20, 0), (45, 0), (45, 90), (50, 180), (88, 30)])
def test_touching_objects_are_told_apart_at_any_camera_angle(tabletop, groceries, pitch, roll):
    eye = (0.6 - 0.8 * np.cos(np.radians(pitch)), 0, 0.8 * np.sin(np.radians(pitch)) + 0.05)
    cloud, owners, matrix = photograph(groceries, eye, pitch, roll)
    result = process(tabletop, cloud)
    assert result.level.up @ matrix[2] > 0.9995
    assert result.level.height_m == pytest.approx(eye[2], abs=0.004)
    assert [o.name for o in result.objects] == ["unknown"] * 4
    for number in range(1, 5):
        ours = result.instances == np.bincount(result.instances[owners == number]).argmax()
        assert (ours & (owners == number)).sum() / (ours | (owners == number)).sum() > 0.7


def test_a_tabletop_box_reaches_the_table(tabletop, groceries):
    result = process(tabletop, photograph([TABLE, groceries[4]], (0, 0, 0.5), 40)[0])
    (box,) = result.boxes(levelled=True)
    assert (
        iou_3d(np.array([[0, 0, *box[2:6], 0]]), np.array([[0, 0, 0.06, 0.1, 0.06, 0.12, 0]])) > 0.8
    )


def test_a_view_with_no_plane_says_so(tabletop):
    result = process(
        tabletop, Cloud(np.random.default_rng(0).normal((0, 0, 0.8), 0.05, (20_000, 3)), "optical")
    )
    assert "no supporting plane" in result.warnings[0]
    assert result.level.up == pytest.approx([0, -1, 0])


@pytest.mark.parametrize("preset", ["rgbd", "tabletop"])
def test_millimetres_are_named_and_empty_clouds_pass(request, preset, room):
    pipeline, xyz = (
        request.getfixturevalue(preset),
        photograph(room, (0, 0, 1.4), 18, columns=80)[0].xyz,
    )
    assert "millimetres" in process(pipeline, Cloud(xyz * 1000)).warnings[0]
    for xyz in (
        np.zeros((0, 3)),
        np.full((9, 3), np.nan),
        np.ones((500, 3)),
        np.linspace((0, 0, 0.4), (0, 1, 2), 900),
    ):
        result = process(pipeline, Cloud(xyz))
        assert (len(result.labels), named(result)) == (len(xyz), [])


@pytest.mark.parametrize("seed", range(5))
def test_voxels_hold_their_points_and_normals_face_the_sensor(seed):
    rng = np.random.default_rng(seed)
    matrix = rotation(*rng.uniform(-180, 180, 3))
    points = np.float32(rng.uniform((-1, -1, -1.5), (1, 1, -1.499), (20_000, 3)) @ matrix.T)
    surfaces = find_surfaces(points, 0.03)
    assert np.linalg.norm(surfaces.points[surfaces.owners] - points, axis=1).max() < 0.09
    assert np.quantile(surfaces.normals @ matrix[:, 2], 0.01) > 0.999
    assert len(np.unique(surfaces.links, axis=0)) == len(surfaces.links) > 3 * len(surfaces.points)


def from_above(things):
    return photograph([FLOOR, *things], (0, 0, 3.1), 90, 20, noise_m=0.005, columns=200)


def test_a_camera_that_looks_straight_down_finds_the_floor_by_who_stands_on_it(rgbd):
    person = pedestrian(np.random.default_rng(0)).place(0.1, 0.25)
    rgbd.reset()
    assert "transform" in rgbd.process(from_above([])[0]).warnings[0]
    for things in ([person], []):
        cloud, owners, matrix = from_above(things)
        result = rgbd.process(cloud)
        assert result.level.up @ matrix[2] > 0.9995
        assert result.level.height_m == pytest.approx(3.1, abs=0.02)
        assert result.is_labelled("floor")[owners == 0].mean() > 0.95


@pytest.mark.parametrize("kind", ["person", "table", "lamp"])
def test_a_wall_behind_things_is_not_a_floor_from_above(rgbd, kind):
    thing = {
        "person": pedestrian(np.random.default_rng(0)),
        "table": Thing("", [block((0, 0, 0.7), (0.1, 0.6, 1.4)), block((0, 0, 1.7), (0.2,) * 3)]),
        "lamp": Thing("", [block((0, 0, 2.5), (0.05, 0.05, 1)), block((0, 0, 1.9), (0.3,) * 3)]),
    }[kind]
    cloud = photograph([FLOOR, WALL, thing.place(2.7, 0)], (1.4, 0, 1.6), 0, columns=200)[0]
    assert not process(rgbd, cloud).is_labelled("floor").any()


def test_base_footprint_tells_a_table_top_from_the_floor():
    top = Thing("table", [block((1, 0, 0.72), (3, 3, 0.04))])
    cloud, _, matrix = photograph([FLOOR, top], (0, 0, 1.4), 50, columns=120)
    pipeline = Pipeline(load_config("rgbd", overrides={"detector": "clusters"}))
    mount = transform("base_footprint", cloud.frame_id, shift=(0, 0, 1.4), matrix=matrix)
    pipeline.transforms.add(mount, static=True)
    result = pipeline.process(cloud)
    assert result.level.height_m == pytest.approx(1.4)
    assert not result.warnings
