"""One node, many clouds: what it publishes, and what it survives."""

from contextlib import closing
from dataclasses import replace

import numpy as np
import pytest
from diagnostic_msgs.msg import DiagnosticStatus
from helpers import (
    centres,
    cuboid,
    floor,
    packed_cloud,
    rotation,
    run_lines,
    share_found,
    transform,
)
from rcl_interfaces.srv import DescribeParameters
from ros.rig import Rig
from visualization_msgs.msg import Marker

from gbnet_ros.cloud import Cloud
from gbnet_ros.config import Config
from gbnet_ros.io.types import TF, msg
from gbnet_ros.outputs.messages import OUTPUTS
from gbnet_ros.outputs.palette import colour
from gbnet_ros.ros.process import latched
from gbnet_ros.utils.settings import fields

LAYOUT = np.dtype(
    [("xyz", "<f4", 3), ("rgb", "<u4"), ("label", "<u4"), ("instance", "<u4"), ("part", "<u4")]
)
OPTICAL = np.array([[0, -1, 0], [0, 0, -1], [1, 0, 0]], float)


def serve():
    with closing(Rig()) as rig:
        rig.start_node()
        rig.listen(*OUTPUTS)
        rig.points = rig.publisher()
        yield rig


@pytest.fixture(scope="module")
def node(ros):
    yield from serve()


@pytest.fixture(scope="module")
def remounted(ros):
    """For clouds in a frame of their own. A frame that came back would be a second sensor."""
    yield from serve()


def fresh(node, cloud):
    """Ask with no tracks left over, by going back in time."""
    node.ask(node.points, packed_cloud(np.zeros((0, 3)), frame_id=cloud.header.frame_id), 9 * 10**9)
    return node.ask(node.points, cloud, 0)


def objects(answer, name=None):
    found = [
        (d.results[0].hypothesis.class_id, d.bbox.center.position)
        for d in answer["detections"].detections
    ]
    return np.array([(p.x, p.y, p.z) for known, p in found if name in (None, known)]).reshape(-1, 3)


def test_the_node_finds_the_same_cars_as_gbnet_run(remounted, scan, scan_file, tmp_path):
    (line,) = run_lines(scan_file, out=tmp_path)
    answer = fresh(remounted, packed_cloud(scan, frame_id="velodyne"))
    expected = [found["center"] for found in line["objects"] if found["class"] == "car"]
    assert len(expected) >= 4
    assert objects(answer, "car").tolist() == expected
    assert all(
        len(d.results) == 1 and d.header.frame_id == "velodyne"
        for d in answer["detections"].detections
    )


def test_outputs_carry_the_header_whatever_its_epoch_and_tracks_their_velocity(node, scan):
    first = fresh(node, packed_cloud(scan))
    for step in range(1, 5):
        answer = node.ask(node.points, packed_cloud(scan - (0.5 * step, 0, 0)), step * 10**8)
    for name in ("detections", "labeled_points", "tracks"):
        assert (answer[name].header.frame_id, answer[name].header.stamp.nanosec) == (
            "lidar",
            4 * 10**8,
        )
    assert first["tracks"].joint_names == []
    assert set(answer["tracks"].joint_names) <= {d.id for d in answer["detections"].detections}
    assert np.median([twist.linear.x for twist in answer["tracks"].twist]) == pytest.approx(
        -5, abs=0.3
    )
    namespaces = {marker.ns for marker in answer["markers"].markers}
    assert {"boxes", "names", "scenery"} < namespaces
    assert "velocities" not in namespaces  # It is the sensor that moves.
    assert node.ask(node.points, packed_cloud(scan), 0)["tracks"].joint_names == []


@pytest.mark.parametrize(
    "layout",
    [
        {"step": 15},
        {"step": 17, "offsets": (1, 5, 9)},
        {"step": 22, "offsets": (8, 0, 4), "kind": ">f4"},
        {"step": 26, "offsets": (2, 10, 18), "kind": "<f8"},
        {"step": 48, "rows": 10, "row_padding": 13},
    ],
    ids=str,
)
def test_any_layout_gives_the_same_objects_and_aligned_labels(node, pipeline, scan, layout):
    xyz = scan[: len(scan) // 20 * 20 : 2].copy()
    xyz[::7], xyz[1::50], xyz[2::50] = np.nan, np.inf, 0
    cloud = packed_cloud(xyz, **layout)
    cloud.fields.append(msg.PointField("intensity", cloud.point_step - 1, 2, 1))
    answer, expected = fresh(node, cloud), pipeline.process(Cloud(xyz))
    points = np.frombuffer(answer["labeled_points"].data, LAYOUT)
    assert objects(answer).tolist() == [list(found.center) for found in expected.objects]
    assert (answer["labeled_points"].height, answer["labeled_points"].width) == (
        cloud.height,
        cloud.width,
    )
    assert np.array_equal(points["xyz"], xyz, equal_nan=True)
    assert np.array_equal(points["label"], expected.labels)
    assert np.array_equal(points["instance"], expected.instances)


def test_a_colour_that_looks_like_nan_hides_no_point(node, scan):
    cloud = packed_cloud(scan)
    plain = objects(fresh(node, cloud))
    cloud.fields.append(msg.PointField("rgb", 12, 7, 1))
    assert np.array_equal(objects(fresh(node, cloud)), plain)


def test_label_names_are_latched_and_match_the_colours(node, scan):
    points = np.frombuffer(fresh(node, packed_cloud(scan))["labeled_points"].data, LAYOUT)
    node.listen("label_info", "part_info", qos=latched())
    node.until(lambda: node.heard["label_info"] and node.heard["part_info"])
    ids = {entry.class_name: entry.class_id for entry in node.heard["label_info"][-1].class_map}
    assert set(ids) > {
        "ground",
        "car",
        "truck",
        "pedestrian",
        "cyclist",
        "pole",
        "vegetation",
        "building",
        "unknown",
    }
    assert set(points["rgb"][points["label"] == ids["car"]]) == {
        int.from_bytes(bytes(colour("car")), "big")
    }


def test_sensor_msgs_py_reads_the_labelled_cloud(node, scan):
    reader = pytest.importorskip("sensor_msgs_py.point_cloud2")
    cloud = fresh(node, packed_cloud(scan))["labeled_points"]
    assert np.array_equal(
        reader.read_points(cloud, ["label"])["label"], np.frombuffer(cloud.data, LAYOUT)["label"]
    )


def test_markers_are_unique_lasting_and_cleared_after_an_empty_frame(node, scan):
    drawn = fresh(node, packed_cloud(scan))["markers"].markers
    assert len({(marker.ns, marker.id) for marker in drawn}) == len(drawn) > 20
    assert all(
        m.header.frame_id == "lidar" and m.lifetime.sec == m.lifetime.nanosec == 0 for m in drawn
    )
    answer = node.ask(node.points, packed_cloud(np.full((50, 3), np.nan)))
    (wipe,) = answer["markers"].markers
    assert (wipe.action, wipe.ns, wipe.header.frame_id) == (Marker.DELETEALL, "", "lidar")
    assert drawn[0].action == Marker.DELETEALL
    assert answer["detections"].detections == []


def test_malformed_clouds_are_reported_once_and_end_nothing(node, scan):
    good = packed_cloud(scan[:100])
    for change in [{"fields": []}] * 20 + [{"width": 10**9}, {"point_step": 3}, {"height": 7}]:
        node.send(node.points, replace(good, **change))
        node.pause(0.02)
    status, _ = node.status(lambda _, values: int(values["refused"]) > 0)
    assert status.level == DiagnosticStatus.ERROR
    node.until(lambda: "check the driver" in node.node.log)
    assert node.node.log.count("check the driver") <= 2
    assert "Traceback" not in node.node.log
    assert len(objects(fresh(node, packed_cloud(scan)), "car")) >= 4


@pytest.mark.parametrize(
    ("matrix", "frame_id"),
    [
        (rotation(pitch=20), "tilted"),
        (rotation(roll=180), "inverted"),
        (OPTICAL, "camera_optical_frame"),
    ],
)
def test_any_mount_keeps_the_cars_with_no_transform(remounted, pipeline, scan, matrix, frame_id):
    cars = objects(fresh(remounted, packed_cloud(scan @ matrix.T, frame_id=frame_id)), "car")
    assert share_found(centres(pipeline.process(Cloud(scan))), cars @ matrix) >= 0.8


def test_a_static_transform_levels_the_cloud(remounted):
    room = (
        np.vstack([floor(1.0, 6), floor(-2.0, 6), cuboid((2, 2, -1), (3, 3, 0))])
        @ rotation(roll=180).T
    )
    remounted.send(
        remounted.publisher(TF, "/tf_static", latched()),
        transform("base_link", "hung", matrix=rotation(roll=180)),
    )
    remounted.pause(0.5)
    fresh(remounted, packed_cloud(room, frame_id="hung"))
    _, values = remounted.status(lambda _, values: values["frame_id"] == "hung")
    assert float(values["sensor_height_m"]) == pytest.approx(1, abs=0.02)


def test_settings_change_at_run_time(node, scan):
    for name, value in (
        ("crop.max_range_m", 20),
        ("objects.classes", ["car"]),
        ("objects.min_score", 0.6),
    ):
        assert node.set(name, value).successful
    answer = fresh(node, packed_cloud(scan))
    for name, value in (
        ("crop.max_range_m", 100.0),
        ("objects.classes", []),
        ("objects.min_score", Config().objects.min_score),
    ):
        assert node.set(name, value).successful
    assert len(objects(answer, "car")) == len(objects(answer)) > 0
    assert np.linalg.norm(objects(answer), axis=1).max() < 23
    assert min(d.results[0].hypothesis.score for d in answer["detections"].detections) >= 0.6


@pytest.mark.parametrize(
    ("name", "value", "reason"),
    [
        ("objects.min_score", 7.0, "range"),
        ("objects.min_score", "high", "valid number"),
        ("objects.classes", ["cat"], "did you mean 'car'"),
        ("crop.box_m", [0.0, 1.0], "crop.box_m"),
        ("backend", "onnxruntime", "cannot change"),
        ("preset", "other", "read-only"),
    ],
)
def test_a_bad_value_is_refused_with_the_reason(node, name, value, reason):
    result = node.set(name, value)
    assert not result.successful
    assert reason in result.reason


def test_parameters_are_described(node):
    described = node.call(
        DescribeParameters, "describe_parameters", names=[key for key, _ in fields(Config)]
    ).descriptors
    assert all(entry.description for entry in described)
    assert (
        next(e for e in described if e.name == "objects.min_score").floating_point_range[0].to_value
        == 1
    )


def test_diagnostics_name_the_backend_the_stages_and_what_was_skipped(node, scan):
    fresh(node, packed_cloud(scan))
    _, values = node.status()
    assert values["backend"] in ("onnxruntime", "tensorrt")
    assert float(values["total_ms"]) >= float(values["network_ms"]) >= 0
    assert int(values["points_cropped_or_isolated"]) > 0
