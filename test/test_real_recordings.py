"""Every public recording, with only its preset named. The expectations are model-labelled."""

from functools import cache
from typing import NamedTuple

import numpy as np
import pytest

from gbnet_ros.config import load_config
from gbnet_ros.geometry.boxes import contains
from gbnet_ros.io.recordings import open_recordings
from gbnet_ros.pipeline import Pipeline
from gbnet_ros.replay import replay
from gbnet_ros.result import GROUND

#: The preset, and the sensor's height where the preview shows the ground.
RECORDINGS = {
    "d435_sim_db3": ("tabletop", 0.12),
    "kinect_moveit.bag": ("tabletop", 0.54),
    "lidar_step26_mcap": ("lidar", 0.99),
    "ouster_os1_ros1profile.mcap": ("lidar", 0.75),
    "ouster_os1_ros2": ("lidar", 0.75),
    "ros_numpy_step15.bag": ("lidar", None),
    "snark_one_point_ros2": ("lidar", None),
    "hesai_at128.pcd": ("lidar", None),
    "hesai_p64_ring_f64time.pcd": ("lidar", 2.09),
    "hesai_qt_u8intensity_i32time.pcd": ("lidar", 1.88),
    "kitti_000008.bin": ("lidar", 1.77),
    "laser_room_scan1.pcd": ("lidar", 1.26),
    "livox.pcd": ("lidar", 1.78),
    "nuscenes_lidar_top.pcd.bin": ("lidar", 1.82),
    "organised_1024x64_ascii.pcd": ("lidar", 1.79),
    "ouster_os1_64_rellis.ply": ("lidar", 1.27),
    "rgbd_room_organised.pcd": ("rgbd", 0.83),
    "rgbd_tabletop_milk_organised.pcd": ("tabletop", 0.47),
    "robosense_helios16p_ascii.pcd": ("lidar", None),
    "side_lidar_tilted.pcd": ("lidar", 1.68),
    "table_ros_industrial.pcd": ("tabletop", -0.03),
    "velodyne_hdl32_padded.pcd": ("lidar", 2.07),
    "velodyne_vlp16_padded.pcd": ("lidar", 0.86),
}


class Landmark(NamedTuple):
    """Something solid that the first frame's preview shows."""

    recording: str
    what: str
    spot: tuple[float, float, float]  # on its surface, well clear of the ground; the cloud's frame
    name: str | None = None  # where its class is beyond doubt
    longest_m: float = np.inf  # A longer box has swallowed its surroundings.


LANDMARKS = [
    Landmark("d435_sim_db3", "column", (0.04, -0.28, 0.72), longest_m=0.7),
    Landmark("kinect_moveit.bag", "cylinder", (-0.06, 0.13, 0.92), longest_m=0.2),
    Landmark("lidar_step26_mcap", "wall ahead", (3.2, 0.36, 0.33)),
    Landmark("lidar_step26_mcap", "car", (-10, 9.01, -0.93), "car", 6),
    Landmark("ouster_os1_ros1profile.mcap", "partition", (2.25, 1.95, 0.36)),
    Landmark("ouster_os1_ros2", "partition", (2.25, 1.95, 0.36)),
    Landmark("hesai_at128.pcd", "furniture", (3.25, 0.2, 0.17), longest_m=5),
    Landmark("hesai_at128.pcd", "wall", (6.92, -1.99, 1.3)),
    Landmark("hesai_p64_ring_f64time.pcd", "hedge", (-9, 8.57, -0.77)),
    Landmark("hesai_p64_ring_f64time.pcd", "roadside tree", (27.68, -7.6, 0), "vegetation"),
    Landmark("hesai_qt_u8intensity_i32time.pcd", "facade", (14.58, 28.09, -6.11), "building"),
    Landmark("kitti_000008.bin", "nearest car", (2.89, 2.33, -0.7), "car", 6),
    Landmark("kitti_000008.bin", "car behind it", (6.96, 1.12, -0.67), "car", 6),
    Landmark("kitti_000008.bin", "car on the right", (5.18, -3.37, -0.97), "car", 6),
    Landmark("kitti_000008.bin", "car ahead", (13.25, -0.99, -0.55), "car", 6),
    Landmark("laser_room_scan1.pcd", "furniture", (3.8, 1.88, -0.33), longest_m=3),
    Landmark("livox.pcd", "wall behind", (-3.78, -1.16, 0.97), "building"),
    Landmark("nuscenes_lidar_top.pcd.bin", "truck's side", (-3.24, 13.41, 0.33), "truck", 13),
    Landmark("nuscenes_lidar_top.pcd.bin", "truck's end", (-3.98, 10.45, 0.81), longest_m=13),
    Landmark("organised_1024x64_ascii.pcd", "tree", (2.02, 14.23, 3.39), "vegetation"),
    Landmark("organised_1024x64_ascii.pcd", "long vehicle", (21.26, 10.37, -0.01), longest_m=13),
    Landmark("ouster_os1_64_rellis.ply", "person", (-10.41, -2.04, 0.2), "pedestrian", 2.2),
    Landmark("ouster_os1_64_rellis.ply", "tree", (-1.06, 18.53, 2.39), "vegetation"),
    Landmark("rgbd_room_organised.pcd", "shelves", (0.71, 0.18, 1.97), longest_m=2),
    Landmark("rgbd_tabletop_milk_organised.pcd", "carton", (-0.04, 0.15, -0.75), longest_m=0.33),
    Landmark("rgbd_tabletop_milk_organised.pcd", "tall bottle", (0.16, 0.1, -0.67), longest_m=0.33),
    Landmark("rgbd_tabletop_milk_organised.pcd", "bottle", (-0.22, 0.04, -0.63), longest_m=0.3),
    Landmark("robosense_helios16p_ascii.pcd", "furniture", (0.43, -3.94, -0.18), longest_m=3),
    Landmark("side_lidar_tilted.pcd", "mast", (-5.73, 8.3, -1.98)),
    Landmark("side_lidar_tilted.pcd", "small tree", (5.96, 1.28, 6.21), longest_m=5),
    Landmark("table_ros_industrial.pcd", "cube", (-0.14, -0.05, 0.2), longest_m=0.25),
    Landmark("table_ros_industrial.pcd", "tall box", (0.28, 0.07, 0.25), longest_m=0.35),
    Landmark("velodyne_hdl32_padded.pcd", "car", (19.36, 10.98, -1.56), "car", 6),
    Landmark("velodyne_hdl32_padded.pcd", "facade", (-5.1, -14.06, 1.4), "building"),
    Landmark("velodyne_vlp16_padded.pcd", "person", (7.89, -1.11, 0.42), "pedestrian", 2.2),
    Landmark("velodyne_vlp16_padded.pcd", "corner of a building", (-2.55, -3.76, 0.88)),
]
#: Test patterns that show no scene, with their points in a frame.
PATTERNS = {"ros_numpy_step15.bag": 100, "snark_one_point_ros2": 1}
#: Rooms, and an empty hall.
WITHOUT_VEHICLES = (
    *("hesai_at128.pcd", "laser_room_scan1.pcd", "livox.pcd"),
    *("ouster_os1_ros2", "robosense_helios16p_ascii.pcd"),
)
#: How far around a spot the returns are still those of the same thing.
REACH_M = {"lidar": 0.25, "rgbd": 0.08, "tabletop": 0.025}


@pytest.fixture(scope="module")
def results_of(shared):
    pipeline_for = cache(lambda preset: Pipeline(load_config(preset)))

    @cache
    def run(name):
        (recording,) = open_recordings(list(shared.glob(f"data/*/{name}")))
        results = [result for _, result in replay(pipeline_for(RECORDINGS[name][0]), recording)]
        assert len(results) == recording.count
        return results

    return run


def test_none_is_left_out(shared):
    present = {p.name for kind in ("bags", "clouds") for p in (shared / "data" / kind).iterdir()}
    assert present == set(RECORDINGS) == {*PATTERNS, *(mark.recording for mark in LANDMARKS)}


@pytest.mark.parametrize("name", RECORDINGS)
def test_every_point_is_labelled_and_every_box_is_finite(results_of, name):
    for result in results_of(name):
        assert len(result.labels) == len(result.cloud.xyz)
        assert np.isfinite(result.boxes()).all()


@pytest.mark.parametrize("name", [name for name, row in RECORDINGS.items() if row[1] is not None])
def test_the_ground_is_found_at_its_height(results_of, name):
    first = results_of(name)[0]
    assert first.level.height_m == pytest.approx(RECORDINGS[name][1], abs=0.15)
    ground = first.level.levelled(first.cloud.xyz[first.labels == GROUND])
    assert np.median(np.abs(ground[:, 2])) < 0.15


@pytest.mark.parametrize("mark", LANDMARKS, ids=lambda mark: f"{mark.recording}: {mark.what}")
def test_a_landmark_is_a_published_object(results_of, mark):
    first, reach_m = results_of(mark.recording)[0], REACH_M[RECORDINGS[mark.recording][0]]
    owners = first.instances[np.linalg.norm(first.cloud.xyz - mark.spot, axis=1) < reach_m]
    assert np.mean(owners > 0) > 0.8
    row = [found.id for found in first.objects].index(np.bincount(owners[owners > 0]).argmax())
    box = first.boxes(levelled=True)[[row]]
    assert contains(box, first.level.levelled(np.array([mark.spot])), reach_m).all()
    assert box[0, 3:6].max() < mark.longest_m
    assert mark.name in (None, first.objects[row].name)


@pytest.mark.parametrize("name", WITHOUT_VEHICLES)
def test_no_vehicle_is_seen_where_there_is_none(results_of, name):
    assert not {"car", "truck"} & {o.name for result in results_of(name) for o in result.objects}


@pytest.mark.parametrize(("name", "points"), PATTERNS.items())
def test_a_test_pattern_is_read_whole_and_nothing_in_it_is_named(results_of, name, points):
    for result in results_of(name):
        assert len(result.cloud.xyz) == points
        assert {found.name for found in result.objects} <= {"unknown"}
