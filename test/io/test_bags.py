"""Bags in every storage, whole and cut short, as independent writers make them."""

import json
import os
import resource
import signal
import subprocess
import time

import numpy as np
import pytest
from helpers import BIN, cuboid, gbnet, packed_cloud, refusal
from mcap.reader import make_reader
from mcap.writer import CompressionType
from mcap.writer import Writer as McapWriter
from rosbags import rosbag1, rosbag2
from rosbags.typesys import Stores, get_typestore

from gbnet_ros.errors import InputError
from gbnet_ros.io.recordings import open_recordings
from gbnet_ros.io.types import CLOUD, STORE, serialise

FRAMES = 12
CLOUDS = [packed_cloud(cuboid((1, 1, 1), (9, 9, 9), 9000, n), stamp_ns=n) for n in range(FRAMES)]
NOETIC = get_typestore(Stores.ROS1_NOETIC)


def as_ros1(cloud):
    header = NOETIC.types["std_msgs/msg/Header"](0, cloud.header.stamp, cloud.header.frame_id)
    fields = {name: getattr(cloud, name) for name, _ in NOETIC.fielddefs[CLOUD][1]}
    return bytes(NOETIC.serialize_ros1(NOETIC.types[CLOUD](**fields | {"header": header}), CLOUD))


def ros2_bag(path, storage, mode="NONE", clouds=CLOUDS):
    bag = rosbag2.Writer(path, version=8, storage_plugin=rosbag2.StoragePlugin[storage])
    bag.set_compression(rosbag2.CompressionMode[mode], rosbag2.CompressionFormat.ZSTD)
    with bag:
        topic = bag.add_connection("/points", CLOUD, typestore=STORE)
        for cloud in clouds:
            bag.write(topic, cloud.header.stamp.nanosec, serialise(cloud))
    return next(p for p in path.iterdir() if p.name != "metadata.yaml")


def ros1_bag(path, method=None):
    bag = rosbag1.Writer(path.with_suffix(".bag"))
    if method:
        bag.set_compression(bag.CompressionFormat[method])
    with bag:
        topic = bag.add_connection("/points", CLOUD, typestore=NOETIC)
        for number, cloud in enumerate(CLOUDS):
            bag.write(topic, number, as_ros1(cloud))
    return path.with_suffix(".bag")


def ros1_mcap(path):
    with path.with_suffix(".mcap").open("wb") as file:
        bag = McapWriter(file, compression=CompressionType.LZ4)
        bag.start("ros1")
        topic = bag.register_channel(
            "/points", "ros1", bag.register_schema("sensor_msgs/PointCloud2", "ros1msg", b"")
        )
        for number, cloud in enumerate(CLOUDS):
            bag.add_message(topic, number, as_ros1(cloud), number)
        bag.finish()
    return path.with_suffix(".mcap")


WRITERS = {
    "mcap": lambda path: ros2_bag(path, "MCAP"),
    "mcap, zstd chunks": lambda path: ros2_bag(path, "MCAP", "STORAGE"),
    "mcap, zstd file": lambda path: ros2_bag(path, "MCAP", "FILE"),
    "sqlite": lambda path: ros2_bag(path, "SQLITE3"),
    "sqlite, zstd messages": lambda path: ros2_bag(path, "SQLITE3", "MESSAGE"),
    "sqlite, zstd file": lambda path: ros2_bag(path, "SQLITE3", "FILE"),
    "ros 1": ros1_bag,
    "ros 1, lz4": lambda path: ros1_bag(path, "LZ4"),
    "ros 1, bz2": lambda path: ros1_bag(path, "BZ2"),
    "ros 1 in mcap": ros1_mcap,
}
every_kind = pytest.mark.parametrize("kind", WRITERS)


def stamps(path):
    (recording,) = open_recordings([path])
    found = [frame.cloud().stamp_ns for frame in recording.events()]
    assert len(found) == recording.count
    return found, recording.warnings


@every_kind
def test_a_whole_bag_reads_as_a_folder_and_as_a_bare_file(tmp_path, kind):
    file = WRITERS[kind](tmp_path / "bag")
    assert stamps(file.parent) == (list(range(FRAMES)), ())
    assert stamps(file) == (list(range(FRAMES)), ())


@every_kind
@pytest.mark.parametrize("has_metadata", [False, True])
def test_a_bag_that_is_cut_short_gives_its_frames_and_says_so(tmp_path, kind, has_metadata):
    file = WRITERS[kind](tmp_path / "bag")
    file.write_bytes(file.read_bytes()[: file.stat().st_size * 8 // 10])
    if not has_metadata:
        (file.parent / "metadata.yaml").unlink(missing_ok=True)
    found, warnings = stamps(file.parent)
    assert found == list(range(len(found)))
    assert len(found) >= (7 if "," in kind else 9 - ("ros 1 in" in kind))
    assert "cut short" in warnings[0]


@pytest.mark.parametrize("kind", [kind for kind in WRITERS if "mcap" in kind])
def test_an_mcap_cut_anywhere_gives_whole_messages_or_a_refusal(tmp_path, kind):
    file = WRITERS[kind](tmp_path / "bag")
    content, counts = file.read_bytes(), []
    for size in np.geomspace(20, len(content) * 0.99, 12).astype(int):
        file.write_bytes(content[:size])
        try:
            found, warnings = stamps(file)
        except InputError as error:
            found, warnings = [], [str(error)]
        assert found == list(range(len(found)))
        assert "cut short" in warnings[0]
        counts.append(len(found))
    assert counts == sorted(counts)
    assert counts[-1] >= FRAMES - 2


def test_the_files_of_a_split_bag_come_in_order(tmp_path):
    (tmp_path / "bag").mkdir()
    for number, cloud in enumerate(CLOUDS):
        ros2_bag(tmp_path / f"bag_{number}", "MCAP", clouds=[cloud]).rename(
            tmp_path / f"bag/bag_{number}.mcap"
        )
    assert stamps(tmp_path / "bag") == (list(range(FRAMES)), ())


@pytest.mark.parametrize("name", ["a.mcap", "a.db3", "a.bag"])
@pytest.mark.parametrize(
    "content",
    [
        b"",
        b"not a bag at all",
        b"\x89MCAP0\r\n\x01" + b"\xff" * 50,
        b"#ROSBAG V2.0\n" + b"\xff" * 50,
        b"SQLite format 3\0" + bytes(99),
    ],
    ids=["empty", "text", "huge mcap record", "huge ros 1 record", "stump"],
)
def test_what_holds_no_message_is_refused_by_name(tmp_path, name, content):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(InputError, match=rf"{name} \(it is (empty|not an MCAP|cut short)"):
        open_recordings([tmp_path / name])


def whole_frames(out):
    """Return the number of frames in a result folder, all of whose files must open."""
    lines = [json.loads(line) for line in (out / "detections.jsonl").read_text().splitlines()]
    with (out / "bag/bag.mcap").open("rb") as file:
        assert len(list(make_reader(file).iter_messages("/gbnet/detections"))) == len(lines)
    assert (out / "bag/metadata.yaml").is_file()
    assert (out / "preview.png").read_bytes().endswith(b"IEND\xaeB`\x82")
    return len(lines)


def test_a_run_that_runs_out_of_room_leaves_whole_files(drive_bag, tmp_path):
    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (15 * 10**6,) * 2)

    assert "no space" in refusal(gbnet("run", drive_bag, "--out", tmp_path, preexec_fn=limit))
    assert 1 <= whole_frames(tmp_path) < 8


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupted_run_leaves_whole_files(drive_bag, tmp_path, number):
    run = subprocess.Popen(
        [BIN / "gbnet", "run", *[drive_bag] * 50, "--out", tmp_path], stderr=subprocess.PIPE
    )
    while run.poll() is None and not any(tmp_path.rglob("bag")):
        time.sleep(0.02)
    run.send_signal(number)
    assert b"Traceback" not in run.communicate(timeout=60)[1]
    assert run.returncode != 0
    assert 1 <= whole_frames(tmp_path) < 400


@pytest.mark.parametrize("command", ["run", "eval"])
def test_a_bag_ten_times_as_long_runs_in_the_same_memory(tmp_path, scan, command):
    peaks_kb = []
    for frames in (20, 200):
        clouds = (packed_cloud(scan[n % 4 :: 4], stamp_ns=n * 10**6) for n in range(frames))
        bag, out = (
            ros2_bag(tmp_path / f"bag{frames}", "MCAP", clouds=clouds),
            tmp_path / f"out{frames}",
        )
        run = subprocess.Popen([BIN / "gbnet", command, bag, "--out", out])
        _, status, usage = os.wait4(run.pid, 0)
        assert status == 0
        peaks_kb.append(usage.ru_maxrss)
    assert np.diff(peaks_kb) < 25_000
