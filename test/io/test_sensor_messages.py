"""Depth images, compressed clouds and Livox's messages, alone and in bags."""

import gzip
import tracemalloc
from contextlib import suppress
from dataclasses import replace

import numpy as np
import pytest
from helpers import cuboid, packed_cloud, write_bag
from rosbags import rosbag1, rosbag2
from rosbags.typesys import Stores, get_types_from_msg, get_typestore
from sensor_rigs import camera_info, compressed, depth_image, room_depth

from gbnet_ros.errors import InputError
from gbnet_ros.io import depth_images, livox, pointcloud2
from gbnet_ros.io.compressed import decompress
from gbnet_ros.io.recordings import open_recordings
from gbnet_ros.io.types import msg, time_of

XYZ = cuboid((-9, -9, -2), (9, 9, 2), 200)
DEPTH_M, INFO = room_depth(), camera_info(120, 160, 130)


def clouds(path, topic=None):
    return [frame.cloud() for frame in open_recordings([path], topic)[0].events()]


def project(xyz, model, d):
    """OpenCV's lens models, forwards."""
    x, y = (xyz[:, :2] / xyz[:, 2:]).astype(float).T
    r2 = x * x + y * y
    if model == "equidistant":
        angle = np.arctan(np.sqrt(r2))
        gain = angle * (1 + sum(k * angle ** (2 * n + 2) for n, k in enumerate(d))) / np.sqrt(r2)
        return x * gain, y * gain
    k1, k2, p1, p2, k3, k4, k5, k6 = [*d, 0, 0, 0][:8]
    gain = (1 + k1 * r2 + k2 * r2**2 + k3 * r2**3) / (1 + k4 * r2 + k5 * r2**2 + k6 * r2**3)
    return (
        x * gain + 2 * p1 * x * y + p2 * (r2 + 2 * x * x),
        y * gain + p1 * (r2 + 2 * y * y) + 2 * p2 * x * y,
    )


@pytest.mark.parametrize("encoding", ["16UC1", "32FC1"])
@pytest.mark.parametrize(("order", "padding"), [("<", 0), (">", 6)])
def test_a_depth_image_becomes_an_organised_cloud(encoding, order, padding):
    depth_m = DEPTH_M.copy()
    depth_m[0, :3] = (0, np.inf, np.nan) if encoding == "32FC1" else 0
    image = depth_image(depth_m, encoding, order=order, padding=padding, stamp_ns=7)
    cloud = depth_images.to_cloud(image, INFO, "/depth/image_raw")
    assert (cloud.rows, cloud.frame_id, cloud.stamp_ns) == (120, "optical", 7)
    assert np.isnan(cloud.xyz[:3]).all()
    assert cloud.xyz[3:, 2] == pytest.approx(depth_m.ravel()[3:], abs=1e-3)
    assert cloud.xyz[-160:-140, 1] == pytest.approx(1, abs=1e-3)  # the floor


@pytest.mark.parametrize(
    ("model", "d"),
    [
        ("plumb_bob", (-0.25, 0.08, 0.002, -0.001, 0.01)),
        ("rational_polynomial", (5.2, 3.4, 1e-4, -1e-4, 0.17, 5.5, 5.1, 0.93)),
        ("equidistant", (-0.01, 0.04, -0.04, 0.007)),
    ],
)
def test_distorted_pixels_project_back_onto_themselves(model, d):
    info, image = camera_info(120, 160, 130, model, d), depth_image(DEPTH_M, "32FC1")
    x, y = project(depth_images.to_cloud(image, info, "/depth/image_raw").xyz, model, d)
    rows, columns = np.indices((120, 160)).reshape(2, -1)
    assert np.hypot(x * 130 + 79.5 - columns, y * 130 + 59.5 - rows).max() < 0.01
    rectified = depth_images.to_cloud(image, info, "/depth/image_rect_raw")
    assert np.array_equal(rectified.xyz, depth_images.to_cloud(image, INFO, "/image_raw").xyz)


def test_binning_and_a_region_of_interest_are_allowed_for():
    whole = depth_images.to_cloud(depth_image(DEPTH_M), INFO, "/d").xyz.reshape(120, 160, 3)
    binned = replace(camera_info(240, 320, 260), binning_x=2, binning_y=2)
    assert np.allclose(
        depth_images.to_cloud(depth_image(DEPTH_M), binned, "/d").xyz, whole.reshape(-1, 3)
    )
    cut = replace(INFO, roi=msg.RegionOfInterest(30, 20, 50, 40, False))
    part = depth_images.to_cloud(depth_image(DEPTH_M[20:70, 30:70]), cut, "/d").xyz
    assert np.allclose(part, whole[20:70, 30:70].reshape(-1, 3))


@pytest.mark.parametrize(
    ("image", "info", "cause"),
    [
        ({"encoding": "rgb8"}, INFO, "name a depth topic"),
        ({"height": 121}, INFO, "bytes do not hold"),
        ({"height": 10**5, "width": 10**5}, INFO, "thin or split"),
        ({}, camera_info(120, 160, 0), "calibrate the camera"),
        ({}, camera_info(90, 160, 130), "CameraInfo is for 160 x 90"),
        ({}, camera_info(120, 160, 130, "mei", (0.1,)), "rectify"),
    ],
)
def test_a_bad_image_or_calibration_is_refused_with_its_cause(image, info, cause):
    with pytest.raises(InputError, match=cause):
        depth_images.to_cloud(replace(depth_image(DEPTH_M), **image), info, "/depth")


def test_a_bag_offers_its_depth_images_but_not_its_colour_ones(tmp_path):
    image = depth_image(DEPTH_M)
    bag = write_bag(
        tmp_path / "bag",
        ("/color/image_raw", 1, replace(image, encoding="rgb8")),
        ("/color/camera_info", 1, camera_info(120, 160, 99, frame_id="colour")),
        ("/depth/image_raw", 1, image),
        ("/depth_info", 2, INFO),  # after its image, and not beside it
    )
    (cloud,) = clouds(bag)
    assert np.array_equal(cloud.xyz, depth_images.to_cloud(image, INFO, "/d").xyz)
    with pytest.raises(InputError, match="'rgb8' images"):
        clouds(bag, "/color/image_raw")
    with pytest.raises(InputError, match="record /depth/camera_info"):
        clouds(write_bag(tmp_path / "bare", ("/depth/image_raw", 1, image)))


@pytest.mark.parametrize("codec", ["zstd", "zlib"])
def test_a_compressed_topic_is_read_whatever_other_codecs_were_recorded(tmp_path, codec):
    packed = compressed(packed_cloud(XYZ, rows=4, row_padding=8), codec)
    draco = ("/points/draco", 1, replace(packed, format="draco"))
    (cloud,) = clouds(write_bag(tmp_path / "bag", draco, (f"/points/{codec}", 1, packed)))
    assert (cloud.xyz.tolist(), cloud.rows) == (XYZ.tolist(), 4)
    with pytest.raises(InputError, match=r"/points/draco is compressed with 'draco'.*republish"):
        clouds(write_bag(tmp_path / "draco", draco))


def test_zlib_may_have_a_gzip_header():
    plain = packed_cloud(XYZ)
    data = np.frombuffer(gzip.compress(plain.data.tobytes()), np.uint8)
    message = replace(compressed(plain, "zlib"), compressed_data=data)
    assert np.array_equal(decompress(message, "/points/zlib").data, plain.data)


@pytest.mark.parametrize("codec", ["zstd", "zlib"])
def test_no_more_is_inflated_than_a_cloud_declares(codec):
    small = packed_cloud(XYZ)
    swollen = compressed(replace(small, data=np.zeros(2 * 10**7, np.uint8)), codec)
    tracemalloc.start()
    with pytest.raises(InputError, match="does not end within the 3,200 bytes"):
        decompress(swollen, "/points")
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 10**6
    good = compressed(small, codec)
    for change, cause in (
        ({"row_step": 2**31}, "claims"),
        ({"compressed_data": good.compressed_data[:-9]}, "does not end"),
        ({"compressed_data": good.compressed_data[9:]}, "damaged"),
    ):
        with pytest.raises(InputError, match=cause):
            decompress(replace(good, **change), "/points")


def test_a_sensor_of_another_kind_is_not_passed_over_in_silence(tmp_path):
    plain = packed_cloud(XYZ)
    topics = {"/front": plain, "/front/zstd": compressed(plain), "/rear/zstd": compressed(plain)}
    bag = write_bag(tmp_path / "bag", *((name, 1, message) for name, message in topics.items()))
    (warning,) = open_recordings([bag])[0].warnings
    assert warning.startswith("/rear/zstd may be another sensor")
    assert open_recordings([bag], ["rear/zstd, /front"])[0].topics == ["/rear/zstd", "/front"]


def custom_msg(package, frame_id, count):
    """Serialise a CustomMsg with rosbags, which knows nothing of our reader."""
    is_ros1 = package == "livox_ros_driver"
    store = get_typestore(Stores.ROS1_NOETIC if is_ros1 else Stores.ROS2_HUMBLE)
    point, kind = f"{package}/msg/CustomPoint", f"{package}/msg/CustomMsg"
    for name, fields in (
        (
            point,
            "uint32 offset_time;float32 x;float32 y;float32 z;"
            "uint8 reflectivity;uint8 tag;uint8 line",
        ),
        (
            kind,
            "std_msgs/Header header;uint64 timebase;uint32 point_num;uint8 lidar_id;"
            "uint8[3] rsvd;CustomPoint[] points",
        ),
    ):
        store.register(get_types_from_msg(fields.replace(";", "\n"), name))
    header = store.types["std_msgs/msg/Header"](*[3] * is_ros1, time_of(5 * 10**9 + 6), frame_id)
    points = [store.types[point](1000 * n, *xyz, 9, 0, 1) for n, xyz in enumerate(XYZ[:count])]
    message = store.types[kind](header, 5, count, 0, np.zeros(3, np.uint8), points)
    return (
        store,
        kind,
        bytes((store.serialize_ros1 if is_ros1 else store.serialize_cdr)(message, kind)),
    )


@pytest.mark.parametrize("package", ["livox_ros_driver", "livox_ros_driver2"])
def test_livox_bags_are_read_with_their_times(tmp_path, package):
    is_ros1 = package == "livox_ros_driver"
    path = tmp_path / ("a.bag" if is_ros1 else "bag")
    cases = [("livox_frame", 200), ("", 1), ("l", 0), ("livox", 7)]
    with rosbag1.Writer(path) if is_ros1 else rosbag2.Writer(path, version=8) as bag:
        messages = [custom_msg(package, *case) for case in cases]
        topic = bag.add_connection("/livox/lidar", messages[0][1], typestore=messages[0][0])
        for number, (_, _, raw) in enumerate(messages):
            bag.write(topic, number + 1, raw)
    read = clouds(path)
    for cloud, (frame_id, count) in zip(read, cases, strict=True):
        assert (cloud.frame_id, cloud.stamp_ns) == (frame_id, 5 * 10**9 + 6)
        assert np.array_equal(cloud.xyz, XYZ[:count])
    assert read[0].point_times.ravel().tolist() == list(range(0, 200_000, 1000))


def test_a_damaged_livox_message_is_refused_and_never_crashes():
    raw, rng = custom_msg("livox_ros_driver2", "livox_frame", 5)[2], np.random.default_rng(0)
    for length in range(len(raw)):
        with pytest.raises(InputError, match="damaged"):
            livox.to_pointcloud2(raw[:length], ros1=False)
    for _ in range(300):
        damaged = bytearray(raw)
        damaged[rng.integers(56)] = rng.integers(256)
        with suppress(InputError):
            assert len(pointcloud2.decode(livox.to_pointcloud2(damaged, ros1=False)).xyz) == 5
