"""What is published in `frames.fixed`, for Autoware and for MoveIt."""

from dataclasses import replace

import numpy as np
import pytest
from helpers import rotation, transform
from outputs.scenes import CUP, TABLE, ground, look_at_table, points_of, scan, slab
from scipy.spatial.transform import Rotation

from gbnet_ros.cloud import Cloud
from gbnet_ros.config import load_config
from gbnet_ros.io.pointcloud2 import decode
from gbnet_ros.io.types import COLLISION_OBJECT, STORE, TRACKED_OBJECTS, deserialise, serialise
from gbnet_ros.outputs.autoware import tracked_objects
from gbnet_ros.outputs.messages import OUTPUTS
from gbnet_ros.outputs.moveit import PlanningScene
from gbnet_ros.outputs.output_frame import quaternion
from gbnet_ros.pipeline import Pipeline
from gbnet_ros.result import Detection

TURN, SHIFT = rotation(roll=4, pitch=20, yaw=70), np.array([100, -50, 1.0])
ADD, REMOVE = 0, 1


def xyz(vector):
    return np.array([vector.x, vector.y, vector.z])


def matrix(q):
    return Rotation.from_quat([q.x, q.y, q.z, q.w]).as_matrix()


def read(name, result):
    return deserialise(OUTPUTS[name].serialise(result), OUTPUTS[name].kind)


def user(number, name, yaw=90, **fields):
    turn = tuple(Rotation.from_euler("z", yaw, degrees=True).as_quat())
    fields = {"velocity": (1, 2, 0), "position_variance": 0.04, "velocity_variance": 0.25} | fields
    return Detection(number, name, 0.75, (5.0, 1.0, 0.0), (4.0, 2.0, 1.5), turn, **fields)


@pytest.fixture
def result(pipeline):
    points = scan([ground(), slab((4, 5), (0, 1), (0, 1))], (0, 0, 1))
    points[0] = 0
    car = user(7, "car", moving=True, ground_velocity=(0.0, 3.0, 0.0))
    return replace(pipeline.process(Cloud(points, "lidar", 5)), objects=[car])


# Computed from the definitions in autoware_msgs 1.1.0 to 1.12.0, and moveit_msgs 2.1.0 to 2.6.0.
@pytest.mark.parametrize(
    ("kind", "digest"),
    [
        (TRACKED_OBJECTS, "3559bd4e62ce8a4d96e32720c02bbe656cc090bb2b3f3f91f52a7c3ab095417a"),
        (COLLISION_OBJECT, "74b0acd6d56be032bf4f764b2c2633f50588b5fb2bd71e97206c59052747cf7e"),
    ],
)
def test_definitions_equal_upstreams(kind, digest):
    assert STORE.hash_rihs01(kind) == f"RIHS01_{digest}"


def test_quaternions_are_scipys():
    turns = [*Rotation.random(50, 0).as_matrix(), np.eye(3), rotation(roll=180), rotation(yaw=180)]
    assert Rotation.from_quat(list(map(quaternion, turns))).as_matrix() == pytest.approx(
        np.array(turns), abs=1e-9
    )


def test_every_topic_can_be_in_the_fixed_frame(result):
    to_fixed = np.eye(4)
    to_fixed[:3, :3], to_fixed[:3, 3] = TURN, SHIFT
    config = load_config(overrides={"frames.fixed": "odom", "frames.publish_fixed": True})
    fixed = replace(result, config=config, to_fixed=to_fixed)
    for name in OUTPUTS:
        message = read(name, fixed)
        header = (message.markers[1] if name == "markers" else message).header
        assert (header.frame_id, header.stamp.nanosec) == ("odom", 5)
    box, centre = read("detections", fixed).detections[0].bbox.center, TURN @ (5, 1, 0) + SHIFT
    assert xyz(box.position) == pytest.approx(centre)
    assert matrix(box.orientation) == pytest.approx(TURN @ rotation(yaw=90))
    assert xyz(read("markers", fixed).markers[1].pose.position) == pytest.approx(centre)
    assert xyz(read("tracks", fixed).twist[0].linear) == pytest.approx(TURN @ (1, 2, 0))
    assert points_of(fixed) == pytest.approx(points_of(result) @ TURN.T + SHIFT, abs=1e-4)
    points = decode(read("labeled_points", fixed)).xyz
    assert np.isnan(points[0]).all()
    assert np.abs(points[1:] - (result.cloud.xyz[1:] @ TURN.T + SHIFT)).max() < 1e-4
    (car,) = deserialise(tracked_objects(fixed), TRACKED_OBJECTS).objects
    assert xyz(car.kinematics.twist_with_covariance.twist.linear) == pytest.approx((3, 0, 0))


def test_without_its_transform_a_result_stays_in_the_clouds_frame(pipeline, result):
    pipeline.configure(
        load_config(overrides={"frames.fixed": "odom", "frames.publish_fixed": True})
    )
    assert read("grid", pipeline.process(result.cloud)).header.frame_id == "lidar"
    pipeline.transforms.add(transform("odom", "lidar", shift=SHIFT + 0.03), static=True)
    origin = read("grid", pipeline.process(result.cloud)).info.origin
    assert xyz(origin.position) == pytest.approx((80, -70, 0.03), abs=0.01)


def test_detections_have_covariances(result):
    covariance = read("detections", result).detections[0].results[0].pose.covariance.reshape(6, 6)
    assert np.diag(covariance)[[0, 1, 5]] == pytest.approx((0.04, 0.04, 0.005), rel=0.01)
    assert np.linalg.eigvalsh(covariance).min() > 0


@pytest.mark.parametrize("frame_id", ["", "abc", "lidar"])
def test_autoware_gets_road_users_movers_and_the_hidden(result, frame_id):
    objects = [
        *result.objects,
        user(8, "truck", moving=False, ground_velocity=(0.0, 0.0, 0.0)),
        user(9, "pole", moving=False),
        user(10, "unknown", moving=True, ground_velocity=(2.0, 0.0, 0.0)),
        user(11, "cyclist", velocity=None, velocity_variance=None),
    ]
    result = replace(result, objects=objects, hidden=(user(12, "pedestrian"),))
    raw = tracked_objects(replace(result, cloud=replace(result.cloud, frame_id=frame_id)))
    message = deserialise(raw, TRACKED_OBJECTS)
    assert serialise(message) == raw
    assert [
        (
            *(o.object_id.uuid[0], o.classification[0].label, o.existence_probability),
            *(o.kinematics.is_stationary, o.kinematics.orientation_availability),
            *xyz(o.kinematics.twist_with_covariance.twist.linear).round(6)[:2],
            o.kinematics.twist_with_covariance.covariance[7],
        )
        for o in message.objects
    ] == [
        (7, 1, 1, False, 2, 3, 0, 0.25),
        (8, 2, 1, True, 1, 0, 0, 0.25),
        (10, 0, 1, False, 1, 0, -2, 0.25),
        (11, 6, 1, False, 1, 0, 0, 100),
        (12, 7, 0.5, False, 1, 0, 0, 100),
    ]
    assert xyz(message.objects[0].shape.dimensions).tolist() == [4, 2, 1.5]


@pytest.fixture(scope="module")
def table():
    """The result for a table with a cup, and the camera's pose."""
    points, eye, turn = look_at_table([TABLE, CUP])
    pipeline = Pipeline(load_config("tabletop", overrides={"model": ""}))
    return pipeline.process(Cloud(points, "camera_optical_frame")), eye, turn


def changes(scene, result, now_s):
    sent = [deserialise(raw, COLLISION_OBJECT) for raw in scene.update(result, now_s)]
    return [(message.id, message.operation) for message in sent]


def test_moveit_gets_the_objects_and_a_slab_for_the_table(table):
    result, eye, turn = table
    support, cup = (deserialise(r, COLLISION_OBJECT) for r in PlanningScene("a").update(result, 0))
    assert turn @ xyz(cup.pose.position) + eye == pytest.approx(CUP.position, abs=0.015)
    assert cup.primitives[0].dimensions == pytest.approx(CUP.size, abs=0.02)
    length, width, height = support.primitives[0].dimensions
    top = turn @ xyz(support.pose.position) + eye + (0, 0, height / 2)
    assert top == pytest.approx((*TABLE.position[:2], 0), abs=0.015)
    assert sorted((length, width)) == pytest.approx(TABLE.size[:2], abs=0.03)


def test_moveit_hears_of_changes_and_loses_nothing_to_a_glance(table):
    result, scene = table[0], PlanningScene("a")
    (cup,) = result.objects
    name, gone = f"a_{cup.id}", replace(result, objects=[])
    moved = replace(result, objects=[cup._replace(center=tuple(np.add(cup.center, 0.01)))])
    assert changes(scene, result, 0) == [("a_support", ADD), (name, ADD)]
    assert changes(scene, result, 0.1) == []
    assert changes(scene, moved, 0.2) == [(name, ADD)]
    assert [changes(scene, gone, now_s) for now_s in (0.3, 0.4, 0.5)] == [[]] * 3
    assert changes(scene, replace(gone, error="blind"), 5) == []
    assert changes(scene, gone, 5.1) == [("a_support", ADD), (name, REMOVE)]
    assert [deserialise(raw, COLLISION_OBJECT).id for raw in scene.clear()] == ["a_support"]
