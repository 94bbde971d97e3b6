"""Several sensors, depth images and compressed clouds through the real node."""

import pytest
from diagnostic_msgs.msg import DiagnosticStatus
from helpers import BIN, packed_cloud, write_bag
from sensor_rigs import (
    camera_info,
    cloud_entry,
    compressed,
    depth_image,
    mounts,
    room_depth,
    view,
    yard,
)

from gbnet_ros.io.compressed import COMPRESSED
from gbnet_ros.io.depth_images import CAMERA_INFO, IMAGE
from gbnet_ros.io.types import TF
from gbnet_ros.ros.process import latched, message_class

WORLD = yard()


def ids_on_the_left(message):
    return [
        (d.id, d.bbox.center.position.x) for d in message.detections if d.bbox.center.position.y > 3
    ]


def test_two_lidars_give_one_id_and_the_loss_of_one_is_an_error(rig):
    rig.start_node("topics:=[front, rear]")
    rig.listen("detections")
    rig.send(rig.publisher(TF, "/tf_static", latched()), mounts())
    publishers = {name: rig.publisher(topic=name) for name in ("front", "rear")}
    heard, messages = rig.heard["detections"], {}

    def send(frame, *names):
        for name in names:
            messages[name] = cloud_entry(WORLD, name, frame / 10)[2]
            rig.send(publishers[name], messages[name])

    def is_answered():
        stamp = messages["rear"].header.stamp
        return any(
            (m.header.stamp.sec, m.header.stamp.nanosec) == (stamp.sec, stamp.nanosec)
            for m in heard
        )

    for frame in range(17):
        send(frame, "front", "rear")
        rig.until(is_answered)
    ids, places = zip(*(found for m in heard for found in ids_on_the_left(m)), strict=True)
    assert (len(ids), len(set(ids))) == (17, 1)
    assert places[0] > 2.5  # Only the front LiDAR sees there,
    assert places[-1] < -4.5  # and only the rear one there.
    _, values = rig.status(
        lambda status, _: status.message == "running" or "no clouds" in status.message
    )
    assert (values["sensors"], values["incomplete"]) == ("2", "0")

    for frame in (17, 18, 19):
        send(frame, "rear")
    rig.until(is_answered)
    assert (heard[-1].header.frame_id, ids_on_the_left(heard[-1])[0][0]) == ("front", ids[0])
    status, _ = rig.status(lambda status, _: status.level == DiagnosticStatus.ERROR)
    assert f"no clouds from 'front' on {rig.namespace}/front" in status.message


def test_two_publishers_on_one_topic_are_merged_or_their_trouble_is_named(rig):
    rig.start_node()
    rig.listen("detections")
    publishers, frames = [rig.publisher(), rig.publisher()], iter(range(10**6))

    def reports(names, wanted):
        def is_reported():
            frame = next(frames)
            for publisher, name in zip(publishers, names, strict=True):
                rig.send(
                    publisher,
                    packed_cloud(views[name], frame_id=name, stamp_ns=(frame + 1) * 10**8),
                )
            rig.pause(0.2)
            return any(wanted(*entry) for entry in rig.heard["status"][-1:])

        rig.until(is_reported)

    views = {name: view(WORLD, name, 0) for name in ("front", "rear")}
    reports(["front", "front"], lambda status, _: "share a frame id" in status.message)
    reports(
        views,
        lambda s, _: s.level == DiagnosticStatus.ERROR and "no transform from 'rear'" in s.message,
    )
    rig.send(rig.publisher(TF, "/tf_static", latched()), mounts())
    reports(views, lambda _, values: values["sensors"] == "2")
    assert len(rig.heard["detections"][-1].detections) == 3


def test_depth_images_are_heard_with_their_camera_info(rig):
    rig.start_node("preset:=rgbd", "topics:=depth/image_rect_raw")
    rig.listen("labeled_points")
    images, image = rig.publisher(IMAGE, "depth/image_rect_raw"), depth_image(room_depth())
    rig.until(
        lambda: (
            rig.send(images, image)
            or rig.pause(0.2)
            or any("no CameraInfo" in status.message for status, _ in rig.heard["status"])
        )
    )
    rig.send(rig.publisher(CAMERA_INFO, "depth/camera_info"), camera_info(120, 160, 130))
    rig.until(lambda: rig.heard["labeled_points"])
    assert [(m.height, m.width) for m in rig.heard["labeled_points"]] == [(120, 160)]
    _, values = rig.status(lambda _, values: "sensor_height_m" in values)
    assert float(values["sensor_height_m"]) == pytest.approx(1, abs=0.03)


def test_a_compressed_topic_is_heard_where_its_type_is_installed(rig):
    pytest.importorskip("point_cloud_interfaces.msg")
    rig.start_node("topics:=points/zstd")
    rig.listen("detections")
    publisher, cloud = (
        rig.publisher(COMPRESSED, "points/zstd"),
        packed_cloud(view(WORLD, "front", 0)),
    )
    assert len(rig.ask(publisher, compressed(cloud))["detections"].detections) == 2
    rig.send(publisher, compressed(cloud, "draco"))
    rig.status(lambda status, _: "republish" in status.message)


def test_play_sends_each_sensor_to_its_own_topic_as_pointcloud2(rig, tmp_path):
    bag = write_bag(
        tmp_path / "bag",
        cloud_entry(WORLD, "front", 0),
        ("/depth/camera_info", 10**9, camera_info(120, 160, 130)),
        ("/depth/image_raw", 10**9, depth_image(room_depth())),
    )
    for name in "ab":
        kind = message_class("sensor_msgs/msg/PointCloud2")
        rig.peer.create_subscription(kind, name, rig.heard[name].append, 10)
    to = f"{rig.namespace}/a,{rig.namespace}/b"
    rig.start(
        [
            BIN / "gbnet",
            "play",
            bag,
            "--topic",
            "front",
            "--topic",
            "depth/image_raw",
            "--to",
            to,
            "--loop",
        ]
    )
    rig.until(lambda: rig.heard["a"] and rig.heard["b"])
    assert [rig.heard[name][0].header.frame_id for name in "ab"] == ["front", "optical"]
