"""sensor_msgs/PointCloud2 to and from NumPy, whatever its layout."""

import time
from contextlib import suppress
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gbnet_ros.cloud import Cloud, check_size, compact
from gbnet_ros.errors import InputError
from gbnet_ros.geometry.transforms import stamp_ns
from gbnet_ros.io.types import msg, time_of
from gbnet_ros.utils.arrays import Floats

_DATATYPES = {1: "i1", 2: "u1", 3: "i2", 4: "u2", 5: "i4", 6: "u4", 7: "f4", 8: "f8"}
_CODES = {np.dtype(kind): code for code, kind in _DATATYPES.items()}
# The names used by Ouster; Velodyne; Hesai, RoboSense and Livox; Autoware; and Livox's CustomMsg.
_TIME_FIELDS = ("t", "time", "timestamp", "time_stamp", "offset_time")
_REMEDY = "check the driver that publishes it"


def decode(message: Any, started: float | None = None) -> Cloud:
    """Read x, y and z by name. `started` is the `perf_counter` at which the bytes were raw."""
    started = started or time.perf_counter()
    rows, columns = int(message.height), int(message.width)
    check_size("the cloud", rows * columns)
    xyz: Floats = np.empty((0, 3), np.float32)
    if rows * columns:
        axes = [field(message, name) for name in "xyz"]
        if integers := [
            name for name, axis in zip("xyz", axes, strict=True) if axis.dtype.kind != "f"
        ]:
            raise InputError(
                f"field '{integers[0]}' holds integers, of no known unit: publish metres as floats"
            )
        image = np.empty((rows, columns, 3), f"f{max(axis.itemsize for axis in axes)}")
        for number, axis in enumerate(axes):
            image[..., number] = axis
        xyz = compact(image.reshape(-1, 3))
    elapsed_ms = (time.perf_counter() - started) * 1e3
    return Cloud(
        xyz,
        message.header.frame_id,
        stamp_ns(message.header),
        rows if len(xyz) else 1,
        elapsed_ms,
        point_times=_point_times(message) if len(xyz) else None,
    )


def _point_times(message: Any) -> NDArray[Any] | None:
    names = {own.name for own in message.fields}
    for name in _TIME_FIELDS:
        if name in names:
            with suppress(InputError):  # The points are of use without their times.
                return field(message, name)
    return None


def header_of(cloud: Cloud) -> Any:
    return msg.Header(time_of(cloud.stamp_ns), cloud.frame_id)


def encode(cloud: Cloud, **more: NDArray[Any]) -> Any:
    """Return the cloud's points in its own order and shape, with the fields in `more`."""
    columns = dict(zip("xyz", compact(cloud.xyz).T, strict=True)) | more
    layout = np.dtype([(name, values.dtype) for name, values in columns.items()], align=True)
    records = np.zeros(len(cloud.xyz), layout)
    for name, values in columns.items():
        records[name] = values
    assert layout.fields is not None
    width = len(records) // cloud.rows
    return msg.PointCloud2(
        header=header_of(cloud),
        height=cloud.rows,
        width=width,
        fields=[
            msg.PointField(name, own[1], _CODES[own[0]], 1) for name, own in layout.fields.items()
        ],
        is_bigendian=False,
        point_step=layout.itemsize,
        row_step=layout.itemsize * width,
        data=records.view(np.uint8),
        is_dense=bool(np.isfinite(cloud.xyz).all()),
    )


def field(message: Any, name: str) -> NDArray[Any]:
    """Return a view [height, width] of one field of a cloud that has points."""
    rows, columns, step = int(message.height), int(message.width), int(message.point_step)
    data = np.frombuffer(message.data, np.uint8)
    # Drivers that filter a cloud often leave row_step at 0, or at what it was before.
    packed = rows == 1 or len(data) == rows * columns * step
    row_step = columns * step if packed else int(message.row_step)
    if row_step < columns * step or len(data) < (rows - 1) * row_step + columns * step:
        raise InputError(
            f"the cloud's {len(data)} bytes do not hold {rows} x {columns} points of {step} "
            f"bytes: {_REMEDY}"
        )
    found = next((own for own in message.fields if own.name == name), None)
    if found is None:
        names = ", ".join(repr(own.name) for own in message.fields[:12]) or "none"
        raise InputError(f"the cloud has no field '{name}' (its fields: {names}): {_REMEDY}")
    if found.datatype not in _DATATYPES:
        raise InputError(f"field '{name}' has the unknown datatype {found.datatype}: {_REMEDY}")
    kind = np.dtype(_DATATYPES[found.datatype]).newbyteorder(">" if message.is_bigendian else "<")
    if found.offset + kind.itemsize > step:
        raise InputError(f"field '{name}' ends past the point's {step} bytes: {_REMEDY}")
    return np.ndarray((rows, columns), kind, data, int(found.offset), (row_step, step))
