import numpy as np
import pytest
from helpers import centres, cuboid, floor, rotation, share_found, transform
from scipy.spatial.transform import Rotation

from gbnet_ros.cloud import Cloud
from gbnet_ros.config import load_config
from gbnet_ros.errors import ConfigError, InputError, ModelError
from gbnet_ros.geometry.boxes import contains
from gbnet_ros.geometry.overlap import iou_bev
from gbnet_ros.io import pointcloud2
from gbnet_ros.io.recordings import open_recordings
from gbnet_ros.io.types import CLOUD, deserialise
from gbnet_ros.outputs import messages
from gbnet_ros.pipeline import Pipeline
from gbnet_ros.replay import replay
from gbnet_ros.result import GROUND
from gbnet_training.simulation.lidar import Lidar, World
from gbnet_training.simulation.plan import Plan
from gbnet_training.simulation.road_users import pedestrian
from gbnet_training.simulation.street import drive


def alone(pipeline, xyz, **options):
    pipeline.reset()
    return pipeline.process(Cloud(xyz, **options))


def near_cars(world, scan, within_m):
    seen = np.bincount(scan.owners, minlength=len(world.things)) > 60
    is_car = np.array([thing.name == "car" for thing in world.things])
    return scan.boxes[is_car & seen & (np.hypot(*scan.boxes[:, :2].T) < within_m)]


@pytest.mark.parametrize(
    "lidar",
    [Lidar(), Lidar(16, 1800, -15, 15, 1.8), Lidar(32, 1024, -16, 15, 0.3)],
    ids=["64 beams", "16 beams", "low mount"],
)
def test_cars_get_their_whole_boxes(pipeline, lidar):
    ious = []
    for seed in range(201, 205):
        world, scan = next(drive(seed, 1, lidar))
        result = alone(pipeline, scan.xyz)
        found = result.boxes()[[o.name == "car" for o in result.objects]]
        ious += iou_bev(near_cars(world, scan, 25), found).max(1, initial=0).tolist()
    assert len(ious) >= 10
    assert np.mean(np.array(ious) > 0.5) >= 0.75


@pytest.mark.parametrize("angles", [(0, 20, 0), (20, 0, 0), (180, 0, 0), (0, 0, 130)])
def test_a_tilted_inverted_or_turned_scan_keeps_its_cars(pipeline, scan, angles):
    matrix = rotation(*angles)
    assert (
        share_found(
            centres(alone(pipeline, scan)), centres(alone(pipeline, scan @ matrix.T)) @ matrix
        )
        >= 0.8
    )


def test_boxes_tilt_with_the_ground_in_the_clouds_own_frame(pipeline, scan):
    matrix = rotation(30, -15, 50)
    upright, tilted = alone(pipeline, scan), alone(pipeline, scan @ matrix.T)
    before = max((o for o in upright.objects if o.name == "car"), key=lambda o: o.score)
    after = min(tilted.objects, key=lambda o: np.linalg.norm(o.center - matrix @ before.center))
    axes = [Rotation.from_quat(found.orientation).as_matrix() for found in (before, after)]
    assert np.abs(np.diag((matrix @ axes[0]).T @ axes[1])) == pytest.approx(1, abs=0.01)


def test_a_shuffled_scan_gives_the_same_objects(pipeline, scan):
    order = np.random.default_rng(0).permutation(len(scan))
    before, after = alone(pipeline, scan), alone(pipeline, scan[order])
    assert before.objects == after.objects
    assert np.array_equal(before.labels[order], after.labels)
    assert np.array_equal(before.instances[order], after.instances)


def test_missing_returns_change_nothing_and_keep_their_places(pipeline, scan):
    holes = np.tile([[np.nan] * 3, [np.inf, 0, 1], [0, 0, 0], [1e38, 1e38, 0]], (500, 1))
    clean, result = alone(pipeline, scan), alone(pipeline, np.vstack([holes, scan]))
    assert result.objects == clean.objects
    assert not result.labels[:2000].any()
    assert np.array_equal(result.labels[2000:], clean.labels)
    assert result.skipped["points_missing_or_out_of_range"] >= 2000


def test_point_labels_agree_with_the_objects(pipeline, scan):
    result = alone(pipeline, scan)
    assert set(np.unique(result.instances)) == {0, *(o.id for o in result.objects)}
    for found, box in zip(result.objects, result.boxes(), strict=True):
        own = result.instances == found.id
        labels = {result.legend.labels[label] for label in result.labels[own]}
        is_salient = found.name in result.legend.salient
        assert labels == {found.name} if is_salient else not labels & result.legend.salient
        assert contains(box[None], scan[own], 0.6).mean() > 0.5


@pytest.mark.parametrize(
    "xyz",
    [
        np.zeros((0, 3)),
        np.full((99, 3), np.nan),
        np.ones((1, 3)),
        np.ones((5000, 3)),
        np.linspace((1, 1, 1), (9, 9, 9), 900),
        floor(),
    ],
    ids=["empty", "NaN", "one point", "copies", "line", "floor"],
)
def test_clouds_with_nothing_in_them_name_no_road_user(pipeline, xyz):
    for _ in range(2):
        result = pipeline.process(Cloud(xyz))
    assert len(result.labels) == len(xyz)
    assert not {o.name for o in result.objects} & result.legend.salient


def test_a_cloud_in_millimetres_is_named_as_such(pipeline, scan):
    assert "millimetres" in alone(pipeline, scan * 1000).warnings[0]


@pytest.mark.parametrize("shift", [(4e5, 5e6, 300), (-900, 200, 10), (45, -30, 1.7)])
def test_a_scan_in_a_maps_frame_keeps_its_cars_and_their_precision(pipeline, scan, shift):
    near, far = alone(pipeline, scan), alone(pipeline, scan + shift)
    assert share_found(centres(near, min_score=0.8), centres(far) - shift, 0.35) >= 0.8
    assert np.mean((near.labels == GROUND) == (far.labels == GROUND)) > 0.95
    assert not far.warnings
    sent = pointcloud2.decode(deserialise(messages.labeled_points(far), CLOUD))
    assert np.abs(sent.xyz - far.cloud.xyz).max() < 1e-4


def test_a_cloud_of_noise_that_falls_into_too_many_objects_is_refused(pipeline):
    specks = np.mgrid[-60:60:1.5, -60:60:1.5, 0:8:3].reshape(3, -1).T.repeat(5, axis=0)
    with pytest.raises(InputError, match="over the limit of 10,000"):
        alone(pipeline, np.vstack([floor(count=200_000, reach_m=60), specks]))


def test_people_shoulder_to_shoulder_are_told_apart(pipeline):
    found = 0
    for seed in range(10):
        rng = np.random.default_rng(seed)
        plan, x = Plan(rng, (1, 1)), rng.uniform(6, 14)
        plan.things += [pedestrian(rng).place(x, y, 0, np.pi * (seed % 2)) for y in (-0.29, 0.29)]
        found += (
            len(
                centres(
                    alone(pipeline, World(plan.things).scan(Lidar(), 0, 0, 0, seed).xyz),
                    "pedestrian",
                )
            )
            == 2
        )
    assert found >= 7


def test_up_stands_while_the_ground_is_out_of_view(pipeline, scan):
    first = alone(pipeline, scan @ rotation(roll=180).T)
    blind = pipeline.process(Cloud(np.random.default_rng(0).normal(0, 5, (5000, 3))))
    assert np.array_equal(blind.level.up, first.level.up)
    assert "no ground plane" in blind.warnings[0]


def test_a_huge_obstacle_is_published(pipeline):
    result = alone(pipeline, np.vstack([floor(), cuboid((-40, 8, -1.5), (40, 9, 9), 150_000)]))
    assert max(o.size[0] for o in result.objects) > 79


def test_objects_over_the_budget_are_unknown_and_counted(pipeline, scan):
    pipeline.configure(load_config(overrides={"objects.max_named": 10}))
    result = alone(pipeline, scan)
    assert len(result.objects) > 50
    assert {o.name for o in result.objects[15:]} == {"unknown"}
    assert result.skipped["clusters_over_budget"] > 40


def test_the_first_stage_spares_work_and_loses_no_car(pipeline, scan, monkeypatch):
    backend, batches = pipeline._detector.backend, []
    run = backend.run
    monkeypatch.setattr(
        backend, "run", lambda inputs: batches.append(len(inputs["points"])) or run(inputs)
    )
    monkeypatch.setattr(pipeline._detector, "_road_users", None)  # It would box the cars anew.
    screened = alone(pipeline, scan)
    pipeline.configure(load_config(overrides={"objects.screen": False}))
    assert share_found(centres(alone(pipeline, scan), min_score=0.6), centres(screened), 0.01) == 1
    assert batches[0] < 0.7 * batches[1]


def test_the_class_filter(pipeline, scan):
    pipeline.configure(load_config(overrides={"objects.classes": ["car"]}))
    result = alone(pipeline, scan)
    assert {o.name for o in result.objects} == {"car"}
    assert set(np.unique(result.instances)) == {0, *(o.id for o in result.objects)}
    with pytest.raises(ConfigError, match="did you mean 'pedestrian'"):
        pipeline.configure(load_config(overrides={"objects.classes": ["pedestrain"]}))


def test_a_transform_settles_which_plane_is_the_ground(pipeline):
    room = np.vstack([floor(1.0, 6), floor(-2.0, 6)]) @ rotation(roll=180).T
    assert alone(pipeline, room).level.height_m == pytest.approx(2, abs=0.02)
    pipeline.transforms.add(transform("base_link", "lidar", matrix=rotation(roll=180)), static=True)
    assert alone(pipeline, room).level.height_m == pytest.approx(1, abs=0.02)


@pytest.mark.parametrize(("fixed", "speed"), [("", -8), ("odom", 0)])
def test_poles_stand_still_in_the_fixed_frame_and_pass_by_without_one(
    pipeline, drive_bag, fixed, speed
):
    pipeline.configure(load_config(overrides={"frames.fixed": fixed}))
    *_, (_, last) = replay(pipeline, open_recordings([drive_bag])[0])
    velocities = [o.velocity for o in last.objects if o.name == "pole" and o.velocity]
    assert np.median(velocities, axis=0) == pytest.approx([speed, 0, 0], abs=0.3)
    assert not last.warnings


@pytest.mark.parametrize("bundle", ["parts_gbnet", "parts_pae"])
def test_cars_and_only_cars_get_car_parts_with_wheels_lowest(scan, bundle):
    result = Pipeline(load_config(overrides={"part_model": bundle})).process(Cloud(scan))
    parts, is_car = (
        np.array(result.legend.parts)[result.parts],
        result.labels == result.legend.labels.index("car"),
    )
    assert np.array_equal(np.char.startswith(parts, "car/"), is_car)
    assert np.array_equal(parts == "none", ~is_car)
    heights = {
        name: np.median(scan[parts == f"car/{name}", 2]) for name in ("wheel", "body", "roof")
    }
    assert heights["wheel"] < heights["body"] < heights["roof"]


@pytest.mark.parametrize(
    ("key", "value", "cause"),
    [("model", "parts_pae", "to a classifier"), ("part_model", "lidar", "to a part bundle")],
)
def test_a_bundle_of_the_wrong_task_is_refused(key, value, cause):
    with pytest.raises(ModelError, match=cause):
        Pipeline(load_config(overrides={key: value}))
