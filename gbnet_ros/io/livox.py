"""The CustomMsg of Livox's drivers, in ROS 1 and ROS 2.

Its points are an array of messages, which a general deserialiser would build one by one. They have
a fixed size, so they are taken as a PointCloud2's data.
"""

import struct
from typing import Any

import numpy as np

from gbnet_ros.errors import InputError
from gbnet_ros.io.types import msg

_UINT8, _UINT32, _FLOAT32 = 2, 6, 7  # PointField's datatypes
_FIELDS = (
    *(("offset_time", 0, _UINT32), ("x", 4, _FLOAT32), ("y", 8, _FLOAT32), ("z", 12, _FLOAT32)),
    *(("reflectivity", 16, _UINT8), ("tag", 17, _UINT8), ("line", 18, _UINT8)),
)
_POINT_BYTES, _CDR_POINT_BYTES = 19, 20  # CDR aligns each point's first field.
_PREFIX_BYTES = 4  # ROS 1's sequence number, or CDR's encapsulation


def is_livox(kind: str) -> bool:
    """The drivers' packages differ in name, and all have this message."""
    return kind.endswith("/CustomMsg") and "livox" in kind.lower()


def to_pointcloud2(raw: bytes, *, ros1: bool) -> Any:
    damaged = InputError("a Livox CustomMsg is damaged: check its publisher")
    order = ">" if not ros1 and raw[:2] == b"\0\0" else "<"
    try:
        seconds, nanoseconds, length = struct.unpack_from(f"{order}iII", raw, _PREFIX_BYTES)
        at = _PREFIX_BYTES + 12
        frame_id = bytes(raw[at : at + length]).rstrip(b"\0").decode()
        at += length
        at += 0 if ros1 else -(at - _PREFIX_BYTES) % 8
        # timebase, point_num, lidar_id and three reserved bytes precede the array's length.
        (count,) = struct.unpack_from(f"{order}16xI", raw, at)
    except (struct.error, UnicodeDecodeError) as error:
        raise damaged from error
    step, points = _POINT_BYTES if ros1 else _CDR_POINT_BYTES, bytes(raw[at + 20 :])
    # In CDR the last point needs no padding, and the message may get some.
    if not _POINT_BYTES - step <= len(points) - count * step < 4:
        raise damaged
    return msg.PointCloud2(
        header=msg.Header(msg.Time(seconds, nanoseconds), frame_id),
        height=1,
        width=count,
        fields=[msg.PointField(*field, 1) for field in _FIELDS],
        is_bigendian=order == ">",
        point_step=step,
        row_step=count * step,
        data=np.frombuffer(points.ljust(count * step, b"\0"), np.uint8, count * step),
        is_dense=False,
    )
