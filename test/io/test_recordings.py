import numpy as np
import pytest
from helpers import cuboid, packed_cloud, transform
from pypcd4 import Encoding, PointCloud
from rosbags.rosbag2 import Writer

from gbnet_ros.errors import InputError
from gbnet_ros.io.files import read_cloud
from gbnet_ros.io.recordings import TransformEvent, open_recordings
from gbnet_ros.io.types import STORE, serialise

XYZ = cuboid((-9, -9, -2), (9, 9, 2), 200)


def write_bag(path, *entries):
    with Writer(path, version=8) as bag:
        topics = {}
        for topic, time_ns, message in entries:
            if topic not in topics:
                topics[topic] = bag.add_connection(topic, message.__msgtype__, typestore=STORE)
            bag.write(topics[topic], time_ns, serialise(message))
    return path


@pytest.mark.parametrize("encoding", [Encoding.ASCII, Encoding.BINARY, Encoding.BINARY_COMPRESSED])
def test_pcd_is_read_whole_or_refused(tmp_path, encoding):
    path = tmp_path / "a.pcd"
    PointCloud.from_xyz_points(XYZ.round(1)).save(path, encoding)
    assert read_cloud(path).xyz == pytest.approx(XYZ.round(1), abs=1e-5)
    path.write_bytes(path.read_bytes()[:-120])
    with pytest.raises(InputError, match=r"a\.pcd"):
        read_cloud(path)


@pytest.mark.parametrize(
    "change",
    [
        lambda text: text.replace("\n", "\r\n"),
        lambda text: "\ufeff" + text,
        lambda text: text.replace("\n", " \n") + "\n\n",
        lambda text: text.replace(" ", "\t"),
    ],
    ids=["crlf", "bom", "trailing blanks", "tabs"],
)
def test_ascii_pcd_as_editors_save_it(tmp_path, change):
    path = tmp_path / "a.pcd"
    PointCloud.from_xyz_points(XYZ).save(path, Encoding.ASCII)
    path.write_bytes(change(path.read_text()).encode())
    assert read_cloud(path).xyz == pytest.approx(XYZ, abs=1e-5)


@pytest.mark.parametrize("content", [b"", b"\0" * 100, b"garbage\n" * 3])
@pytest.mark.parametrize("name", ["a.bin", "a.pcd"])
def test_empty_and_cut_files_are_refused(tmp_path, name, content):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(InputError, match=name):
        read_cloud(tmp_path / name)


def test_five_floats_a_point_are_not_misread_as_four(tmp_path):
    rings = np.arange(len(XYZ)) % 32
    for name in ("a.pcd.bin", "renamed.bin"):
        np.column_stack([XYZ, 3 * rings, rings]).astype("<f4").tofile(tmp_path / name)
        assert np.array_equal(read_cloud(tmp_path / name).xyz, XYZ)


def test_files_come_in_natural_order(tmp_path):
    for name in ("scan_10.bin", "scan_2.bin", "._scan_2.bin", "notes.txt"):
        np.ones((5, 4), "<f4").tofile(tmp_path / name)
    (recording,) = open_recordings([tmp_path], rate_hz=5)
    assert [(f.source, f.cloud().stamp_ns) for f in recording.events()] == [
        ("scan_2.bin", 0),
        ("scan_10.bin", 2 * 10**8),
    ]


def test_a_missing_or_ambiguous_topic_lists_the_right_ones(tmp_path):
    bag = write_bag(
        tmp_path / "bag", ("/left", 1, packed_cloud(XYZ)), ("/right", 1, packed_cloud(XYZ))
    )
    for topic in (None, "/points"):
        with pytest.raises(InputError, match="/left, /right: pass one as --topic"):
            open_recordings([bag], topic)
    assert open_recordings([bag], "left")[0].topic == "/left"


def test_replay_from_an_offset_still_gives_static_transforms(tmp_path):
    clouds = [("/points", n * 10**9, packed_cloud(XYZ, stamp_ns=n)) for n in range(4)]
    bag = write_bag(tmp_path / "bag", ("/tf_static", 0, transform("base_link", "lidar")), *clouds)
    first, *frames = open_recordings([bag])[0].events(offset_s=1.5)
    assert isinstance(first, TransformEvent)
    assert first.static
    assert [frame.cloud().stamp_ns for frame in frames] == [2, 3]


@pytest.mark.parametrize(
    "name",
    [
        "ouster_os1_ros2",
        "kinect_moveit.bag",
        "lidar_step26_mcap",
        "d435_sim_db3",
        "snark_one_point_ros2",
        "ros_numpy_step15.bag",
    ],
)
def test_real_bags_go_through_the_pipeline(shared, pipeline, name):
    (recording,) = open_recordings([shared / "data/bags" / name])
    frames = [event for event in recording.events() if not isinstance(event, TransformEvent)]
    assert len(frames) == recording.count
    message, result = frames[0].message(), pipeline.process(frames[0].cloud())
    assert len(result.labels) == message.width * message.height


def test_real_cloud_files_go_through_the_pipeline(shared, pipeline):
    (recording,) = open_recordings([shared / "data/clouds"])
    assert recording.count >= 15
    for frame in recording.events():
        result = pipeline.process(frame.cloud())
        assert result.objects or "table" in frame.source, frame.source
        assert np.isfinite(result.boxes()).all()
