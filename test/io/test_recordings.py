import numpy as np
import pytest
from helpers import cuboid, packed_cloud, transform, write_bag

from gbnet_ros.errors import InputError
from gbnet_ros.io.recordings import TransformEvent, open_recordings

XYZ = cuboid((-9, -9, -2), (9, 9, 2), 200)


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


def test_a_cloud_carries_its_time_of_recording(tmp_path):
    clouds = [("/points", n * 10**7, packed_cloud(XYZ, stamp_ns=7)) for n in (5, 10)]
    for name in ("a.npy", "b.npy"):
        np.save(tmp_path / name, XYZ)
    bag, files = open_recordings([write_bag(tmp_path / "bag", *clouds), tmp_path], rate_hz=20)
    assert [frame.cloud().arrival_ns for frame in bag.events()] == [5 * 10**7, 10**8]
    assert [frame.cloud().arrival_ns for frame in files.events()] == [0, 5 * 10**7]
