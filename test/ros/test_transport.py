"""QoS, silence, overload, loss and transforms that come late."""

import os
import sys

import numpy as np
import pytest
from helpers import BIN, ROOT, cuboid, floor, packed_cloud, run_lines, transform
from rclpy.qos import qos_profile_sensor_data

from gbnet_ros.io.types import CLOUD, TF, serialise
from gbnet_ros.ros.process import latched, message_class

SMALL = np.vstack([floor(reach_m=6, count=2000), cuboid((3, 1, -1.5), (3.4, 1.4, 0), 300)])
FLOOD = """
import sys, time, numpy, rclpy
from rclpy.qos import qos_profile_sensor_data
from sensor_msgs.msg import PointCloud2
rclpy.init()
node = rclpy.create_node("driver")
publisher = node.create_publisher(PointCloud2, sys.argv[1], qos_profile_sensor_data)
clouds = [open(path, "rb").read() for path in sys.argv[2:]]
while not publisher.get_subscription_count():
    time.sleep(0.05)
time.sleep(1)
for number in range(40):
    publisher.publish(clouds[number % len(clouds)])
    time.sleep(0.05)
print("sent", flush=True)
time.sleep(60)
"""


def test_each_late_publisher_is_matched_in_turn(rig):
    rig.start_node()
    rig.listen("detections")
    for qos, reliability in (
        (qos_profile_sensor_data, "best_effort"),
        (10, "reliable"),
        (latched(), "reliable"),
    ):
        publisher = rig.peer.create_publisher(message_class(CLOUD), "points", qos)
        rig.pause(0.5)
        rig.status(lambda _, values, wanted=reliability: values.get("reliability") == wanted)
        assert rig.ask(publisher, packed_cloud(SMALL))["detections"].detections
        rig.peer.destroy_publisher(publisher)


def test_silence_is_explained_with_the_topics_that_exist(rig):
    rig.peer.create_publisher(message_class(CLOUD), "/ouster/points", 1)
    rig.start_node()
    status, _ = rig.status(lambda status, _: "no clouds" in status.message)
    assert "set topic:= to one of /ouster/points" in status.message
    rig.until(lambda: "/ouster/points" in rig.node.log)


def test_a_livox_custom_topic_names_the_drivers_setting(rig):
    custom = pytest.importorskip("gbnet_test_msgs.msg").CustomMsg
    rig.peer.create_publisher(custom, "/livox/lidar", 1)
    rig.start_node()
    status, _ = rig.status(lambda status, _: "no clouds" in status.message)
    assert "/livox/lidar has Livox CustomMsg: set `xfer_format: 0`" in status.message


def test_a_burst_is_answered_newest_first_and_drops_are_counted(rig, scan):
    rig.start_node()
    rig.listen("detections")
    publisher = rig.publisher(qos=50)
    for raw in [serialise(packed_cloud(scan[::8], step=12, stamp_ns=n)) for n in range(1, 41)]:
        publisher.publish(raw)
    rig.until(lambda: any(m.header.stamp.nanosec == 40 for m in rig.heard["detections"]))
    _, values = rig.status(
        lambda _, values: int(values["processed"]) == len(rig.heard["detections"])
    )
    assert int(values["dropped"]) > 0
    assert int(values["dropped"]) + int(values["processed"]) == int(values["received"])


@pytest.mark.parametrize("with_profile", [False, True])
def test_large_best_effort_clouds_are_reported_lost_or_saved_by_the_profile(
    rig, tmp_path, with_profile
):
    (tmp_path / "small").write_bytes(serialise(packed_cloud(SMALL)))
    (tmp_path / "large").write_bytes(serialise(packed_cloud(SMALL, step=4000)))
    profile = {"FASTRTPS_DEFAULT_PROFILES_FILE": str(ROOT / "config/fastdds_large_clouds.xml")}
    environment = os.environ | (profile if with_profile else {})
    rig.start_node()
    driver = rig.start(
        [
            sys.executable,
            "-c",
            FLOOD,
            f"{rig.namespace}/points",
            tmp_path / "small",
            tmp_path / "large",
        ],
        env=environment,
    )
    rig.until(lambda: "sent" in driver.log)
    messages = [status.message for status, _ in rig.heard["status"]]
    status, values = rig.status()
    if with_profile:
        assert int(values["received"]) >= 36
    elif int(values["received"]) >= 36:
        pytest.skip("this machine's DDS loses no large clouds")
    else:
        assert any("fastdds_large_clouds.xml" in message for message in [*messages, status.message])


def test_a_missing_fixed_frame_is_named_and_used_once_it_comes(rig):
    rig.start_node("frames.fixed:=odom")
    rig.listen("detections", "tracks")
    points, transforms = rig.publisher(), rig.publisher(TF, "/tf")
    assert rig.ask(points, packed_cloud(SMALL), 0)["detections"].detections
    assert "to 'odom'" in rig.status(lambda status, _: "odom" in status.message)[0].message
    for step in range(1, 7):
        rig.send(transforms, transform("odom", "lidar", step * 10**8, (0.1 * step, 0, 1.7)))
        rig.pause(0.1)
        answer = rig.ask(points, packed_cloud(SMALL - (0.1 * step, 0, 0)), step * 10**8)
    assert answer["tracks"].twist[0].linear.x == pytest.approx(0, abs=0.1)


def test_a_played_bag_gives_what_gbnet_run_gives(rig, drive_bag, tmp_path):
    lines = run_lines(drive_bag, "--set", "frames.fixed=odom", out=tmp_path)
    rig.start_node("frames.fixed:=odom", "use_sim_time:=true", "autostart:=false", ready="")
    assert rig.change_state("configure")
    rig.listen("detections")
    player = rig.start(
        [
            BIN / "gbnet",
            "play",
            drive_bag,
            "--to",
            f"{rig.namespace}/points",
            "--speed",
            "0.15",
            "--clock",
        ]
    )
    rig.until(lambda: "waiting for a subscriber" in player.log)
    assert rig.change_state("activate")
    rig.until(lambda: len(rig.heard["detections"]) == len(lines))
    for line, message in zip(lines, rig.heard["detections"], strict=True):
        assert [(int(d.id), d.bbox.center.position.x) for d in message.detections] == [
            (found["id"], pytest.approx(found["center"][0], abs=1e-3)) for found in line["objects"]
        ]
    assert player.popen.wait(30) == 0


def test_play_from_an_offset_sends_static_transforms_and_the_clock(rig, drive_bag):
    for topic, kind, qos in (
        ("/tf_static", TF, latched()),
        ("/clock", "rosgraph_msgs/msg/Clock", 10),
        ("points", CLOUD, 10),
    ):
        rig.peer.create_subscription(message_class(kind), topic, rig.heard[topic].append, qos)
    rig.start(
        [
            BIN / "gbnet",
            "play",
            drive_bag,
            "--to",
            f"{rig.namespace}/points",
            "--offset",
            "0.6",
            "--clock",
            "--loop",
        ]
    )
    rig.until(lambda: len(rig.heard["points"]) >= 3 and rig.heard["/clock"])
    assert {cloud.header.stamp.nanosec // 10**8 for cloud in rig.heard["points"]} == {6, 7}
    assert "simulated_lidar" in [m.transforms[0].child_frame_id for m in rig.heard["/tf_static"]]
    assert rig.heard["/clock"][0].clock.sec == 1
