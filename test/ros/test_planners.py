"""The planners' topics on real DDS, and a robot that drives by the grid."""

import importlib.util
import re
from contextlib import contextmanager

import numpy as np
import pytest
from geometry_msgs.msg import Quaternion
from helpers import ROOT, packed_cloud, transform
from outputs.scenes import CUP, TABLE, ground, look_at_table, scan, slab, values_at
from rclpy.parameter import Parameter
from rclpy.serialization import deserialize_message
from scipy.ndimage import distance_transform_edt
from scipy.sparse import diags
from scipy.sparse.csgraph import dijkstra

from gbnet_ros.cloud import Cloud
from gbnet_ros.io.types import COLLISION_OBJECT, TF, TRACKED_OBJECTS, deserialise, msg, serialise
from gbnet_ros.outputs import messages
from gbnet_ros.outputs.autoware import tracked_objects
from gbnet_ros.outputs.moveit import PlanningScene
from gbnet_ros.ros.foreign import _filled, adapter
from gbnet_ros.ros.node import GbnetNode
from gbnet_ros.ros.process import message_class
from gbnet_training.simulation.road_users import pedestrian

RADIUS_M, STEP_M, PERIOD_S, CELL_M = 0.3, 0.2, 0.2, 0.1
COURSE = (-1.0, 18.0), (-3.0, 3.0)
GOAL = np.array([17.0, 0.0])
# Each lies across the shortest way that the others leave.
HAZARDS = {
    "kerb": ((3.5, 5.5), (-0.6, 20)),
    "drop": ((8, 10), (-20, 0.6)),
    "box": ((12.4, 12.7), (0.6, 0.9)),
}


@contextmanager
def running(rig, **parameters):
    overrides = [Parameter(name, value=value) for name, value in parameters.items()]
    node = GbnetNode(namespace=rig.namespace, parameter_overrides=overrides)
    rig.executor.add_node(node)
    try:
        assert rig.change_state("configure")
        assert rig.change_state("activate")
        yield node
    finally:
        rig.executor.remove_node(node)
        node.release()
        node.destroy_node()


def hear(rig, name, kind):
    heard = []
    topic = rig.peer.create_subscription(message_class(kind), f"gbnet/{name}", heard.append, 50)
    rig.until(lambda: rig.peer.count_publishers(topic.topic_name))
    rig.pause(0.3)
    return heard


class Planner:
    """Dijkstra on the newest grid, with no memory. It takes unseen space at a higher cost."""

    def __init__(self):
        x, y = (np.arange(low + CELL_M / 2, high, CELL_M) for low, high in COURSE)
        self._shape = len(x), len(y)
        self._cells = np.stack(np.meshgrid(x, y, [0], indexing="ij"), -1).reshape(-1, 3)

    def step(self, grid, at):
        values = values_at(grid, self._cells)
        room = distance_transform_edt(values.reshape(self._shape) != 100).ravel() * CELL_M
        costs = 1 + 0.1 * (values < 0) + 20 * (0.9 - room).clip(0) + 1e4 * (room < RADIUS_M + 0.1)
        costs.reshape(self._shape)[:, [0, -1]] = 1e6
        width = self._shape[1]
        moves = {sign * k: 1 for sign in (1, -1) for k in (1, width)}
        moves |= {sign * (width + k): 2**0.5 for sign in (1, -1) for k in (1, -1)}
        graph = diags(list(map(float, moves.values())), list(moves), (len(costs),) * 2) @ diags(
            costs
        )
        here, goal = (np.abs(self._cells[:, :2] - p).sum(1).argmin() for p in (at, GOAL))
        onward = dijkstra(graph.tocsr(), indices=goal, return_predecessors=True)[1]
        for _ in range(3):
            here = here if here == goal else onward[here]
        way = self._cells[here, :2] - at
        return at + way * min(1, STEP_M / np.linalg.norm(way))


def distance(at, rectangle):
    low, high = np.array(rectangle).T
    return np.linalg.norm(at - at.clip(low, high))


def test_a_robot_that_drives_by_the_grid_alone_hits_nothing(rig):
    world = [ground(x=(-60, 8)), ground(x=(10, 60)), ground((8, 10), (0.6, 60)), ground(z=-1)]
    world += [slab(*HAZARDS["kerb"], (0, 0.12)), slab(*HAZARDS["box"], (0, 0.15))]
    person, planner, at = pedestrian(np.random.default_rng(0)), Planner(), np.zeros(2)
    nearest = dict.fromkeys([*HAZARDS, "person"], np.inf)
    walker = np.array([19.0, 0.0])
    with running(rig, params_file=str(ROOT / "config/nav2/gbnet.yaml")):
        rig.listen("grid")
        points, odometry = rig.publisher(), rig.publisher(TF, "/tf")
        for step in range(1, 160):
            stamp_ns, eye = int(step * PERIOD_S * 1e9), (*at, 0.6)
            # Once the robot is past the drop, the person walks towards it, through its goal.
            walker[0] -= 0.6 * PERIOD_S * (at[0] > 10)
            xyz = scan([*world, person.place(*walker, 0, np.pi)], eye, seed=step)
            rig.send(odometry, transform("odom", "lidar", stamp_ns, eye))
            rig.pause(0.01)
            grid = rig.ask(points, packed_cloud(xyz), stamp_ns)["grid"]
            if grid.header.frame_id == "odom":  # The robot waits if its odometry was late.
                at = planner.step(grid, at)
            gaps = {name: distance(at, rectangle) for name, rectangle in HAZARDS.items()}
            gaps["person"] = np.linalg.norm(at - walker) - 0.3
            nearest = {name: min(nearest[name], gap) for name, gap in gaps.items()}
            if np.linalg.norm(at - GOAL) < STEP_M:
                break
    assert np.linalg.norm(at - GOAL) < STEP_M, at
    assert min(nearest.values()) > RADIUS_M, nearest
    assert max(nearest.values()) < 1.5, nearest


def test_the_nav2_example_names_our_topics():
    named = re.findall(r"topic: /gbnet/(\w+)", (ROOT / "config/nav2/nav2_params.yaml").read_text())
    assert set(named) == {"grid", "obstacle_points"} <= set(messages.OUTPUTS)


def test_autoware_reads_the_objects_and_unheard_topics_are_not_built(rig, simulated):
    pytest.importorskip("autoware_perception_msgs")
    with running(rig) as node:
        built = []
        for name, output in messages.OUTPUTS.items():
            node._outputs._outputs[name] = output._replace(
                serialise=lambda result, n=name, o=output: built.append(n) or o.serialise(result)
            )
        rig.listen("detections")
        heard = hear(rig, "objects", TRACKED_OBJECTS)
        answer = rig.ask(rig.publisher(), packed_cloud(simulated[1].xyz))
        rig.until(lambda: heard)
    cars = [d for d in answer["detections"].detections if d.results[0].hypothesis.class_id == "car"]
    assert len(cars) > 0
    assert [(d.bbox.center, d.bbox.size) for d in cars] == [
        (o.kinematics.pose_with_covariance.pose, o.shape.dimensions)
        for o in heard[-1].objects
        if o.classification[0].label == 1
    ]
    assert set(built) == {"detections"}


def test_moveit_reads_the_table_and_is_left_with_nothing_of_ours(rig):
    pytest.importorskip("moveit_msgs")
    cloud = packed_cloud(look_at_table([TABLE, CUP])[0], frame_id="camera_optical_frame")
    with running(rig, preset="tabletop"):
        rig.listen("detections")
        heard = hear(rig, "collision_objects", COLLISION_OBJECT)
        (cup,) = rig.ask(rig.publisher(), cloud)["detections"].detections
        rig.until(lambda: len(heard) >= 2)
        assert rig.change_state("deactivate")
        assert rig.change_state("cleanup")
        rig.until(lambda: len(heard) >= 4)
    ids = [f"{rig.namespace[1:]}_gbnet_{name}" for name in ("support", cup.id)]
    assert [(m.id, m.operation) for m in heard] == [(i, op) for op in (b"\0", b"\1") for i in ids]
    assert (heard[1].pose, heard[1].header) == (cup.bbox.center, cup.header)


def test_the_node_runs_without_autoware_and_moveit(rig, monkeypatch):
    find = importlib.util.find_spec
    monkeypatch.setattr(
        importlib.util,
        "find_spec",
        lambda name, *more: None if name.startswith(("autoware", "moveit")) else find(name, *more),
    )
    with running(rig, preset="tabletop") as node:
        rig.listen("grid")
        cloud = packed_cloud(look_at_table([TABLE, CUP])[0], frame_id="camera_optical_frame")
        assert {-1, 0, 100} == set(rig.ask(rig.publisher(), cloud)["grid"].data)
        assert not [topic for topic in node.publishers if topic.topic_name.endswith("objects")]


def test_a_release_with_other_fields_is_filled_by_name():
    raw = serialise(msg.Vector3(1.0, 2.0, 3.0))
    assert adapter("geometry_msgs/msg/Vector3", Quaternion)(raw) == Quaternion(x=1.0, y=2.0, z=3.0)


@pytest.mark.parametrize("kind", [TRACKED_OBJECTS, COLLISION_OBJECT])
def test_the_known_releases_take_our_bytes_and_filling_gives_the_same(kind, pipeline, simulated):
    pytest.importorskip(kind.partition("/")[0])
    result, installed = pipeline.process(Cloud(simulated[1].xyz)), message_class(kind)
    raw = (
        tracked_objects(result)
        if kind == TRACKED_OBJECTS
        else PlanningScene("a").update(result, 0)[0]
    )
    assert adapter(kind, installed)(raw) is raw
    assert _filled(installed, deserialise(raw, kind)) == deserialize_message(raw, installed)
