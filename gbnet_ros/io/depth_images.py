"""A depth Image and its CameraInfo, as an organised cloud in the camera's optical frame."""

from collections.abc import Collection
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from gbnet_ros.cloud import Cloud, check_size
from gbnet_ros.errors import InputError
from gbnet_ros.geometry.lenses import MODELS, undistort
from gbnet_ros.geometry.transforms import stamp_ns
from gbnet_ros.utils.arrays import Floats

IMAGE = "sensor_msgs/msg/Image"
CAMERA_INFO = "sensor_msgs/msg/CameraInfo"
#: Each encoding's type, and its unit in metres (REP 118).
_ENCODINGS = {"16UC1": ("u2", 1e-3), "mono16": ("u2", 1e-3), "32FC1": ("f4", 1.0)}
_ASPECT_TOLERANCE = 0.02  # Scaled sizes are rounded, and some drivers pad them to a multiple of 4.
_CACHED_CAMERAS = 8


class _Lens(NamedTuple):
    rows: int
    columns: int
    focal: tuple[float, float]  # in pixels, along x and y
    centre: tuple[float, float]
    model: str
    distortion: tuple[float, ...]


def is_depth(image: Any, topic: str) -> bool:
    """mono16 is also the encoding of infrared and thermal images."""
    return image.encoding in _ENCODINGS and (image.encoding != "mono16" or "depth" in topic)


def check_encoding(image: Any, topic: str) -> None:
    if image.encoding not in _ENCODINGS:
        raise InputError(
            f"{topic} has {image.encoding[:32]!r} images: name a depth topic, in 16UC1 or 32FC1"
        )


def info_topics(image_topic: str, available: Collection[str]) -> list[str]:
    """Return the CameraInfo topic beside an image's; if there is none, those that may serve."""
    beside = info_topic_beside(image_topic)
    return [beside] if beside in available else sorted(available)


def info_topic_beside(image_topic: str) -> str:
    namespace, slash, _ = image_topic.rpartition("/")
    return f"{namespace}{slash}camera_info"


def to_cloud(image: Any, info: Any, topic: str) -> Cloud:
    rows, columns, step = int(image.height), int(image.width), int(image.step)
    check_encoding(image, topic)
    check_size("the depth image", rows * columns)
    frame_id, at_ns = image.header.frame_id or info.header.frame_id, stamp_ns(image.header)
    if not rows * columns:
        return Cloud(np.empty((0, 3), np.float32), frame_id, at_ns)
    name, unit_m = _ENCODINGS[image.encoding]
    kind = np.dtype(name).newbyteorder(">" if image.is_bigendian else "<")
    data, row_bytes = np.frombuffer(image.data, np.uint8), columns * kind.itemsize
    step = row_bytes if len(data) == rows * row_bytes else step
    if step < row_bytes or len(data) < (rows - 1) * step + row_bytes:
        raise InputError(
            f"the depth image's {len(data)} bytes do not hold {rows} x {columns} pixels of "
            f"{image.encoding}: check the driver that publishes it"
        )
    xyz = np.empty((rows, columns, 3), np.float32)
    with np.errstate(over="ignore", invalid="ignore"):
        depth = np.ndarray((rows, columns), kind, data, 0, (step, kind.itemsize))
        depth_m = np.multiply(depth, unit_m, dtype=np.float32)
        depth_m[(depth_m <= 0) | np.isinf(depth_m)] = np.nan
        x, y = _rays(_lens(info, rows, columns, topic))
        xyz[..., 0], xyz[..., 1], xyz[..., 2] = x * depth_m, y * depth_m, depth_m
    return Cloud(xyz.reshape(-1, 3), frame_id, at_ns, rows)


def _lens(info: Any, rows: int, columns: int, topic: str) -> _Lens:
    # ROS 1 writes these fields in capitals.
    k, p, d = (np.asarray(getattr(info, n if hasattr(info, n) else n.upper())) for n in "kpd")
    # As in image_pipeline, a topic's name says whether its images are rectified.
    is_rectified = "rect" in topic.rpartition("/")[2].split("_")
    use_p = p[0] > 0 and (is_rectified or not k[0] > 0)
    fx, fy, cx, cy = (p[[0, 5, 2, 6]] if use_p else k[[0, 4, 2, 5]]).tolist()
    if not (np.isfinite([fx, fy, cx, cy, *d]).all() and fx > 0 and fy > 0):
        raise InputError(f"the CameraInfo of {topic} has no focal length: calibrate the camera")
    distortion = () if is_rectified or not d.any() else tuple(d.tolist())
    if distortion and (
        info.distortion_model not in MODELS or d[MODELS[info.distortion_model] :].any()
    ):
        raise InputError(
            f"the CameraInfo of {topic} has {len(d)} coefficients of the distortion model "
            f"{info.distortion_model[:32]!r}: rectify the images with image_proc"
        )

    # The calibration is of the whole sensor. The image may be a part of it, binned or scaled.
    roi = info.roi
    scale_x = columns / (roi.width or info.width or columns)
    scale_y = rows / (roi.height or info.height or rows)
    stretch = scale_x * (info.binning_x or 1) / (scale_y * (info.binning_y or 1))
    if abs(stretch - 1) > _ASPECT_TOLERANCE:
        raise InputError(
            f"the images on {topic} are {columns} x {rows}, and their CameraInfo is for "
            f"{info.width} x {info.height}: publish the depth camera's own"
        )
    centre = ((cx - roi.x_offset + 0.5) * scale_x - 0.5, (cy - roi.y_offset + 0.5) * scale_y - 0.5)
    return _Lens(
        rows, columns, (fx * scale_x, fy * scale_y), centre, info.distortion_model, distortion
    )


@lru_cache(_CACHED_CAMERAS)
def _rays(lens: _Lens) -> tuple[Floats, Floats]:
    """Return x and y at a depth of one metre, which broadcast to [rows, columns]."""
    x = (np.arange(lens.columns)[None] - lens.centre[0]) / lens.focal[0]
    y = (np.arange(lens.rows)[:, None] - lens.centre[1]) / lens.focal[1]
    if lens.distortion:
        x, y = undistort(x, y, lens.model, lens.distortion)
    return x.astype(np.float32), y.astype(np.float32)
