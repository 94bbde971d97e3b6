"""The package as colcon installs it, and as `ros2 launch` starts it."""

import os
import shutil
import subprocess
import sys
from xml.etree import ElementTree

import numpy as np
import pytest
import yaml
from helpers import BIN, ROOT, cuboid, packed_cloud

from gbnet_ros.geometry.transforms import Transforms
from gbnet_ros.io.types import TF
from gbnet_ros.outputs.messages import OUTPUTS
from gbnet_ros.ros.process import latched, message_class


@pytest.fixture(scope="module", params=[[], ["--symlink-install"]], ids=["copied", "symlinked"])
def sourced(request, tmp_path_factory):
    """Build a workspace; return a function that makes a command run with it sourced."""
    workspace = tmp_path_factory.mktemp("workspace")
    junk = shutil.ignore_patterns(".*", "*.egg-info", "build", "out", "runs", "data", "test")
    shutil.copytree(ROOT, workspace / "src/gbnet_ros", ignore=junk)
    subprocess.run(
        [sys.executable, "-m", "colcon", "build", *request.param], cwd=workspace, check=True
    )
    return lambda *command: [
        "bash",
        "-c",
        'cd "$0" && source install/setup.bash && exec "$@"',
        workspace,
        *command,
    ]


@pytest.fixture
def stand_in_rviz(tmp_path):
    """An environment whose `rviz2` prints its layout and arguments."""
    (tmp_path / "rviz2").write_text('#!/bin/sh\ncat "$2"\necho "rviz2 $*"\nexec sleep 60\n')
    (tmp_path / "rviz2").chmod(0o755)
    return os.environ | {"PATH": f"{tmp_path}{os.pathsep}{os.environ['PATH']}"}


def test_colcon_installs_programs_that_run_in_the_venv(sourced):
    where = (
        "import gbnet_ros.utils.resources as r, gbnet_training as t;"
        "print(r.share('models'), t.__file__)"
    )
    models, training = subprocess.check_output(
        sourced(sys.executable, "-c", where), text=True
    ).split()
    assert "workspace" in models
    assert "workspace" in training
    for program in ("install/gbnet_ros/lib/gbnet_ros/gbnet", "gbnet"):
        assert "run" in subprocess.check_output(
            sourced(program, "--help"), text=True, env=os.environ | {"PATH": "/usr/bin:/bin"}
        )
    node = subprocess.run(
        sourced("install/gbnet_ros/lib/gbnet_ros/gbnet_node", "--ros-args", "-p", "model:=nowhere"),
        capture_output=True,
        text=True,
        check=False,
        env=os.environ | {"PATH": "/usr/bin:/bin"},
    )
    assert "or one of lidar" in node.stderr


def test_ros2_launch_replays_a_bag_with_sim_time_and_opens_rviz(
    sourced, rig, drive_bag, stand_in_rviz
):
    pytest.importorskip("launch_ros")
    from rcl_interfaces.srv import GetParameters

    rig.listen("detections", matched=False)
    arguments = (
        f"bag:={drive_bag}",
        f"namespace:={rig.namespace}",
        "rviz:=true",
        "backend:=onnxruntime",
    )
    launch = rig.start(
        sourced("ros2", "launch", "gbnet_ros", "gbnet.launch.py", *arguments), env=stand_in_rviz
    )
    rig.until(lambda: len(rig.heard["detections"]) > 8 and "-f simulated_lidar" in launch.log)
    assert rig.heard["detections"][0].header.stamp.nanosec == 0
    assert rig.call(GetParameters, "get_parameters", names=["use_sim_time"]).values[0].bool_value
    assert "no clouds" not in launch.log
    assert launch.stop() == 0
    assert "Traceback" not in launch.log


def test_rviz_opens_in_the_sensors_frame(rig, stand_in_rviz):
    rig.start_node()
    viewer = rig.start(
        [BIN / "gbnet", "rviz", "--ros-args", "-r", f"__ns:={rig.namespace}"], env=stand_in_rviz
    )
    publisher = rig.publisher()
    rig.until(
        lambda: (
            rig.send(publisher, packed_cloud(np.ones((9, 3)), frame_id="os_sensor"))
            or "rviz2 -d" in viewer.log
        )
    )
    assert f".rviz -f os_sensor --ros-args -r __ns:={rig.namespace}" in viewer.log


def test_rviz_stands_an_optical_frame_upright_and_moves_in(rig, stand_in_rviz):
    rig.start_node("preset:=tabletop")
    viewer = rig.start(
        [BIN / "gbnet", "rviz", "--ros-args", "-r", f"__ns:={rig.namespace}"], env=stand_in_rviz
    )
    heard, publisher = Transforms(), rig.publisher()
    rig.peer.create_subscription(
        message_class(TF), "/tf_static", lambda m: heard.add(m, static=True), latched(9)
    )
    table, face = (
        cuboid((-0.3, 0.3, 0.4), (0.3, 0.301, 1), 30_000),
        cuboid((0, 0.2, 0.7), (0.1, 0.3, 0.701)),
    )
    cloud = packed_cloud(np.vstack([table, face]), frame_id="optical")
    rig.until(
        lambda: rig.send(publisher, cloud) or rig.pause(0.2) or "-f optical_upright" in viewer.log
    )
    rig.until(lambda: heard.lookup("optical_upright", "optical", 0) is not None)
    assert heard.lookup("optical_upright", "optical", 0)[2, :3] == pytest.approx(
        [0, -1, 0], abs=0.01
    )
    assert "Distance: 1." in viewer.log
    assert viewer.stop() == 0


def test_the_rviz_layout_says_that_both_docks_are_shown():
    window = yaml.safe_load((ROOT / "config/gbnet.rviz").read_text())["Window Geometry"]
    assert (window["Hide Left Dock"], window["Hide Right Dock"]) == (False, False)


def test_rosdep_brings_the_plugin_that_plays_our_bags():
    needed = ElementTree.parse(ROOT / "package.xml").findall("exec_depend")
    assert "rosbag2_storage_mcap" in [key.text for key in needed]


def test_the_rviz_layout_uses_stock_displays_on_our_topics():
    displays = yaml.safe_load((ROOT / "config/gbnet.rviz").read_text())["Visualization Manager"][
        "Displays"
    ]
    assert all(display["Class"].startswith("rviz_default_plugins/") for display in displays)
    topics = {
        display["Topic"]["Value"].removeprefix("gbnet/")
        for display in displays
        if "Topic" in display
    }
    assert topics == {"grid", "markers", "labeled_points"} <= set(OUTPUTS)
