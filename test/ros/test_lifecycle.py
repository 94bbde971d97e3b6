"""Starting, being managed, and stopping."""

import signal
from contextlib import closing

import numpy as np
import pytest
from helpers import BIN, packed_cloud
from rcl_interfaces.srv import GetParameters
from ros.rig import Rig


def test_a_manager_can_take_the_node_round_twice(rig, scan):
    rig.start_node("autostart:=false", "model:=nowhere", ready="")
    assert not rig.change_state("configure")
    assert "nowhere" in rig.status()[0].message
    assert rig.set("model", "lidar").successful
    rig.listen("detections", matched=False)
    for _ in range(2):
        assert rig.change_state("configure")
        rig.until(lambda: rig.peer.count_subscribers(f"{rig.namespace}/points") == 0)
        assert rig.change_state("activate")
        assert rig.ask(rig.publisher(), packed_cloud(scan[::4]))["detections"].detections
        assert rig.change_state("deactivate")
        assert rig.change_state("cleanup")


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_stops_a_busy_node_quietly(rig, scan, number):
    node = rig.start_node()
    publisher = rig.publisher()
    for _ in range(3):
        rig.send(publisher, packed_cloud(scan))
    node.popen.send_signal(number)
    assert node.stop(number) == 0
    assert "Traceback" not in node.log


def test_a_signal_during_start_up_is_quiet(rig):
    node = rig.start([BIN / "gbnet_node"])
    rig.pause(1.0)
    assert node.stop() == 0
    assert "Traceback" not in node.log


@pytest.mark.parametrize(
    ("parameter", "cause"),
    [
        ("model:=nowhere", "no model bundle"),
        ("crop.max_rnage_m:=5", "crop.max_range_m"),
        ("objects.min_score:=9.0", "less than or equal to 1"),
    ],
)
def test_a_bad_start_is_one_line(rig, parameter, cause):
    node = rig.start_node(parameter)
    assert node.popen.wait() == 1
    assert cause in node.log.splitlines()[-1]
    assert "Traceback" not in node.log


def test_a_whole_number_serves_a_float_in_a_file_saved_on_windows(rig, tmp_path):
    (tmp_path / "p.yaml").write_bytes(
        "gbnet:\r\n  ros__parameters:\r\n    crop:\r\n      max_range_m: 50\r\n".encode("utf-8-sig")
    )
    rig.start_node(f"params_file:={tmp_path / 'p.yaml'}", "crop.min_range_m:=1")
    values = rig.call(
        GetParameters, "get_parameters", names=["crop.max_range_m", "crop.min_range_m"]
    ).values
    assert [value.double_value for value in values] == [50, 1]


def test_two_sensors_in_two_namespaces_do_not_mix(rig, scan):
    with closing(Rig()) as other:
        for side in (rig, other):
            side.start_node()
            side.listen("detections")
        full = rig.ask(rig.publisher(), packed_cloud(scan, frame_id="left"))["detections"]
        empty = other.ask(other.publisher(), packed_cloud(np.zeros((0, 3)), frame_id="right"))[
            "detections"
        ]
    assert (full.header.frame_id, empty.header.frame_id) == ("left", "right")
    assert len(full.detections) > len(empty.detections) == 0
    assert len(rig.heard["detections"]) == 1
