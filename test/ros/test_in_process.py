"""The real node on real DDS, in the test's process, where faults can be planted and leaks seen."""

import gc
import threading
import time
import weakref

import numpy as np
import pytest
from diagnostic_msgs.msg import DiagnosticStatus
from helpers import cuboid, floor, packed_cloud
from lifecycle_msgs.srv import GetState
from rclpy.parameter import Parameter

from gbnet_ros.io.types import msg, time_of
from gbnet_ros.ros import health, session
from gbnet_ros.ros import node as node_module

FLOOR, POST = floor(reach_m=6, count=2000), cuboid((3, 1, -1.5), (3.4, 1.4, 0), 300)
CLOCK = "rosgraph_msgs/msg/Clock"


@pytest.fixture
def node(rig, monkeypatch):
    """An unconfigured node that the rig spins, with a quicker pulse than a robot needs."""
    monkeypatch.setattr(node_module, "REPORT_PERIOD_S", 0.05)
    monkeypatch.setattr(health, "_WINDOW_S", 0.5)
    monkeypatch.setattr(health, "_SILENCE_S", 0.5)
    node = node_module.GbnetNode(namespace=rig.namespace)
    rig.executor.add_node(node)
    yield node
    rig.executor.remove_node(node)
    node.release()
    node.destroy_node()


def start(rig, *transitions):
    for label in transitions or ("configure", "activate"):
        assert rig.change_state(label)


@pytest.mark.parametrize(
    ("before", "label", "owner", "name"),
    [
        ((), "configure", node_module, "Pipeline"),
        (("configure",), "activate", session, "Intake"),
        (("configure", "activate"), "deactivate", node_module.GbnetNode, "destroy_subscription"),
        (("configure",), "cleanup", node_module.GbnetNode, "destroy_publisher"),
        (("configure", "activate"), "shutdown", node_module.GbnetNode, "destroy_subscription"),
    ],
)
def test_an_exception_in_a_transition_is_logged_and_in_the_diagnostics(
    rig, node, monkeypatch, capfd, before, label, owner, name
):
    def once(*_, **__):
        patch.undo()
        raise TypeError("planted")

    for step in before:
        start(rig, step)
    with monkeypatch.context() as patch:
        patch.setattr(owner, name, once)
        assert not rig.change_state(label)
    status, _ = rig.status(lambda status, _: status.level == DiagnosticStatus.ERROR)
    assert f"cannot {label} (TypeError: planted)" in status.message
    assert 'raise TypeError("planted")' in capfd.readouterr().err
    assert rig.call(GetState, "get_state").current_state.label == "unconfigured"
    assert "gbnet_worker" not in [thread.name for thread in threading.enumerate()]
    start(rig, "configure")
    rig.status(lambda status, _: status.level == DiagnosticStatus.OK)


def test_cleanup_frees_the_models_and_their_threads(rig, node):
    gc.collect()
    threads, pipelines = set(threading.enumerate()), []
    for _ in range(2):
        start(rig)
        pipelines.append(weakref.ref(node._pipeline))
        start(rig, "deactivate", "cleanup")
    assert [pipeline() for pipeline in pipelines] == [None, None]
    for thread in set(threading.enumerate()) - threads:
        thread.join(5)
        assert not thread.is_alive()


def test_a_blind_sensor_is_an_error_until_it_sees_again(rig, node):
    start(rig)
    rig.listen("detections")
    points, street = rig.publisher(), packed_cloud(np.vstack([FLOOR, POST]))
    for xyz, cause in (
        (np.full((500, 3), np.nan), "NaN or zero"),
        (cuboid((0, 0, 0), (0.02, 0.02, 0.02)), "crop.min_range_m"),
        (np.zeros((0, 3)), "empty"),
    ):
        assert rig.ask(points, packed_cloud(xyz))["detections"].detections == []
        status, _ = rig.status(lambda status, _, cause=cause: cause in status.message)
        assert status.level == DiagnosticStatus.ERROR
    rig.heard["status"].clear()
    rig.until(
        lambda: (
            rig.ask(points, street)
            and any(status.message == "running" for status, _ in rig.heard["status"])
        )
    )


def speed_of_a_walker(rig, now_s):
    """Send a post that walks at 1 m/s by `now_s`, which also paces it. Every stamp is zero."""
    rig.listen("tracks")
    points, speeds = rig.publisher(), []
    for step in range(30):
        cloud = packed_cloud(np.vstack([FLOOR, POST + (0, -now_s(step), 0)]))
        speeds += [-twist.linear.y for twist in rig.ask(points, cloud, 0)["tracks"].twist]
    return np.median(speeds[-10:])


def test_stamps_that_stand_still_at_20_hz_give_the_right_speed(rig, node):
    start(rig)
    started = []

    def now_s(step):
        started.append(time.monotonic())
        time.sleep(max(0, started[0] + step / 20 - time.monotonic()))
        return time.monotonic() - started[0]

    assert speed_of_a_walker(rig, now_s) == pytest.approx(1, abs=0.15)


def test_in_a_fast_replay_they_are_timed_by_sim_time(rig, node):
    node.set_parameters([Parameter("use_sim_time", value=True)])
    start(rig)
    clock = rig.publisher(CLOCK, "/clock")

    def now_s(step):
        now_ns = 10**9 + step * 50_000_000
        rig.send(clock, msg.Clock(time_of(now_ns)))
        rig.until(lambda: node.get_clock().now().nanoseconds == now_ns)
        return step / 20

    assert speed_of_a_walker(rig, now_s) == pytest.approx(1, abs=0.05)


def test_silence_is_no_fault_until_a_replay_has_begun(rig, node):
    node.set_parameters([Parameter("use_sim_time", value=True)])
    start(rig)
    rig.pause(1)
    assert rig.status()[0].message == "waiting for clouds"
    rig.send(rig.publisher(CLOCK, "/clock"), msg.Clock(time_of(10**9)))
    status, _ = rig.status(lambda status, _: status.level == DiagnosticStatus.WARN)
    assert "no clouds" in status.message


def test_a_replay_that_never_begins_is_reported(rig, node, monkeypatch):
    monkeypatch.setattr(session, "_REPLAY_START_S", 0.2)
    node.set_parameters([Parameter("use_sim_time", value=True)])
    start(rig)
    status, _ = rig.status(lambda status, _: status.level == DiagnosticStatus.WARN)
    assert "no clouds" in status.message
