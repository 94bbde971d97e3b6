"""Simulated sensors that send more than plain whole scans."""

import zlib

import numpy as np
from helpers import packed_cloud, rotation, transform

from gbnet_ros.io.compressed import COMPRESSED, zstd
from gbnet_ros.io.types import STORE, msg, time_of
from gbnet_training.simulation.lidar import Lidar, World
from gbnet_training.simulation.solids import Thing, block, rod

#: Two LiDARs on a robot's base_link: where each is, and where it faces, in degrees.
MOUNTS = {"front": ((1.0, 0.0, 1.6), 0), "rear": ((-1.0, 0.0, 1.2), 180)}
DRUM_SPEED_M_S = 5.0


def yard(start_x=4.0):
    """Level ground, a drum that passes on the left towards -x, and a post on either side."""
    ground = Thing("ground", [block((0, 0, -0.5), (120, 120, 1))])
    drum = Thing("drum", [rod((0, 0, 0), (0, 0, 2.2), 0.4)], speed_m_s=DRUM_SPEED_M_S)
    posts = [Thing("post", [rod((0, 0, 0), (0, 0, 2.2), 0.25)]).place(x, -4) for x in (-9, 9)]
    return World([ground, drum.place(start_x, 6, yaw=np.pi), *posts])


def view(world, name, time_s, half_angle_deg=105):
    """Return what one of MOUNTS sees of the world, in its own frame."""
    (x, y, z), yaw = MOUNTS[name]
    lidar = Lidar(beams=32, columns=720, height_m=z, range_m=30.0)
    xyz = world.scan(lidar, x, y, time_s, round(time_s * 1000)).xyz @ rotation(yaw=yaw)
    return xyz[np.degrees(np.abs(np.arctan2(xyz[:, 1], xyz[:, 0]))) <= half_angle_deg]


def mounts():
    each = (transform("base_link", n, 0, at, rotation(yaw=yaw)) for n, (at, yaw) in MOUNTS.items())
    return msg.TFMessage([message.transforms[0] for message in each])


def stamp_of(time_s):
    return 10**9 + round(time_s * 1e9)


def cloud_entry(world, name, time_s, topic=None):
    """Return a row for `write_bag`."""
    cloud = packed_cloud(view(world, name, time_s), frame_id=name, stamp_ns=stamp_of(time_s))
    return topic or f"/{name}", stamp_of(time_s), cloud


def with_times(xyz, name, times, **options):
    """Return a PointCloud2 with a field of times, of the type that `times` has."""
    cloud = packed_cloud(xyz, step=12 + times.itemsize, **options)
    np.ndarray(len(xyz), times.dtype, cloud.data, 12, cloud.point_step)[:] = times
    cloud.fields.append(
        msg.PointField(name, 12, {"u4": 6, "f4": 7, "f8": 8}[times.dtype.str[1:]], 1)
    )
    return cloud


def compressed(cloud, codec="zstd"):
    pack = zlib.compress if codec == "zlib" else zstd.compress
    layout = {n: getattr(cloud, n) for n, _ in STORE.fielddefs[cloud.__msgtype__][1] if n != "data"}
    data = np.frombuffer(pack(cloud.data.tobytes()), np.uint8)
    return STORE.types[COMPRESSED](**layout, compressed_data=data, format=codec)


def camera_info(rows, columns, focal, model="plumb_bob", d=(0, 0, 0, 0, 0), frame_id="optical"):
    k = np.array([[focal, 0, (columns - 1) / 2], [0, focal, (rows - 1) / 2], [0, 0, 1]])
    return msg.CameraInfo(
        *(msg.Header(time_of(0), frame_id), rows, columns, model, np.array(d, float)),
        *(k.ravel(), np.eye(3).ravel(), np.column_stack([k, np.zeros(3)]).ravel()),
        *(0, 0, msg.RegionOfInterest(0, 0, 0, 0, False)),
    )


def depth_image(depth_m, encoding="16UC1", *, order="<", padding=0, stamp_ns=0):
    values = (
        depth_m.astype(f"{order}f4")
        if encoding == "32FC1"
        else (depth_m * 1000).round().astype(f"{order}u2")
    )
    data = np.pad(values.view(np.uint8), ((0, 0), (0, padding)))
    header = msg.Header(time_of(stamp_ns), "optical")
    return msg.Image(header, *depth_m.shape, encoding, order == ">", data.shape[1], data.ravel())


def room_depth(rows=120, columns=160, focal=130):
    """A level camera 1 m above a floor sees a box 2 m away, and a wall at 4 m."""
    x, y = np.meshgrid(np.arange(columns) - (columns - 1) / 2, np.arange(rows) - (rows - 1) / 2)
    depth_m = np.minimum(4, focal / np.maximum(y, 1e-6))
    return np.where((np.abs(x) < 0.15 * focal) & (y > 0.2 * focal), np.minimum(depth_m, 2), depth_m)
