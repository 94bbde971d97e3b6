"""What TF, a frame's name and a few points say of how the sensor lies in the world."""

from dataclasses import dataclass, field

import numpy as np

from gbnet_ros.cloud import Cloud
from gbnet_ros.config import Config, FrameConfig
from gbnet_ros.geometry.level import Z_UP
from gbnet_ros.geometry.thinning import thin
from gbnet_ros.geometry.transforms import Transforms
from gbnet_ros.preprocess.environment import Environment
from gbnet_ros.utils.arrays import Floats

_BASE_FRAMES = ("base_footprint", "base_link")  # REP 120 and REP 105
_UPRIGHT_FRAMES = (*_BASE_FRAMES, "odom", "map")
_SAMPLE = 997  # a prime, so that the stride does not keep to one beam or one image column
_MIN_SAMPLE = 100
_MAX_COORDINATE_M = 1e9

# A depth camera sees at most 63 degrees off its axis, and a LiDAR sees much more.
_MAX_VIEW_TANGENT, _IN_VIEW_SHARE = 2, 0.98

# A scan in a map's frame lies off the origin by this many median radii and metres,
_OFF_CENTRE_RADII, _OFF_CENTRE_M = 2.5, 8
# and thins outwards, unlike a cropped view of something far.
_TAIL_QUANTILE, _TAIL_RADII, _MIN_TAIL_M = 0.97, 3, 6
_MEAN_SHIFT_SAMPLE, _MEAN_SHIFT_RADII_M = 8000, (16, 12, 9, 7, 7)
_FLOOR_QUANTILE = 0.1
_ROOF_HEIGHT_M, _HEIGHT_SCALING = 1.75, 0.4  # 1.3 m for a room, and 0.7 m over a table


@dataclass(frozen=True)
class SensorPose:
    up: Floats  # in the cloud's frame
    up_is_known: bool = False  # or else only expected
    to_fixed: Floats | None = None  # 4 x 4, into the frame to track in
    warnings: tuple[str, ...] = ()
    origin: Floats = field(default_factory=lambda: np.zeros(3))  # the sensor, in the cloud's frame
    upright: tuple[str, Floats] | None = None  # the TF frame that gave up, and the 4 x 4 into it
    height_m: float | None = None  # over base_footprint, which is on the ground
    min_height_m: float = -np.inf  # over base_link, which is on or above it


def locate_sensor(
    cloud: Cloud, transforms: Transforms, config: Config, environment: Environment, wait_s: float
) -> SensorPose:
    """Wait up to `wait_s` for the transforms that the settings ask for."""
    sample = _valid(cloud.xyz[:: len(cloud.xyz) // _SAMPLE + 1])
    pose = _orient(cloud, sample, transforms, config.frames, wait_s)
    if not _is_in_map_frame(sample, config.crop.max_range_m, environment):
        return pose
    # Such a frame stands still, and has z up.
    origin = _find_sensor(_valid(cloud.xyz), environment.scale)
    to_fixed = np.eye(4) if pose.to_fixed is None else pose.to_fixed
    return SensorPose(Z_UP, False, to_fixed, pose.warnings, origin)


def _valid(xyz: Floats) -> Floats:
    return xyz[(np.abs(xyz) < _MAX_COORDINATE_M).all(1) & xyz.any(1)]


def _orient(
    cloud: Cloud, sample: Floats, transforms: Transforms, config: FrameConfig, wait_s: float
) -> SensorPose:
    def lookup(frame: str, wait_s: float = 0.0) -> Floats | None:
        return transforms.lookup(frame, cloud.frame_id, cloud.stamp_ns, wait_s) if frame else None

    to_fixed, to_level = lookup(config.fixed, wait_s), lookup(config.level, wait_s)
    warnings = tuple(
        f"no transform from '{cloud.frame_id}' to '{frame}' at the cloud's stamp: publish it, "
        f"or clear frames.{key}"
        for key, frame, found in (
            ("fixed", config.fixed, to_fixed),
            ("level", config.level, to_level),
        )
        if frame and found is None
    )
    chain = transforms.chain(cloud.frame_id)
    # The ancestors' names count with a robot's prefix too, as in robot1/base_link.
    upright = [f for name in _UPRIGHT_FRAMES for f in chain[1:] if f.rpartition("/")[2] == name]
    # base_footprint may be base_link's parent or its child.
    base = next((f for f in chain if f.rpartition("/")[2] in _BASE_FRAMES), "")
    footprint, link = (base and "".join(base.rpartition("/")[:2]) + name for name in _BASE_FRAMES)
    for frame in (config.level, *upright, footprint, config.fixed):
        if (matrix := lookup(frame)) is not None:
            to_footprint, to_link = lookup(footprint), lookup(link)
            return SensorPose(
                *(matrix[2, :3], True, to_fixed, warnings),
                upright=(frame, matrix),
                height_m=None if to_footprint is None else float(to_footprint[2, 3]),
                min_height_m=-np.inf if to_link is None else float(to_link[2, 3]),
            )
    # A driver's own tree says how the sensor is built, but not how it is mounted.
    to_root = lookup(chain[-1])
    rotation, root = (
        (np.eye(3), cloud.frame_id) if to_root is None else (to_root[:3, :3], chain[-1])
    )
    depth_sign = 1 if "optical" in root else _depth_sign(sample) if len(chain) == 1 else 0
    up = -depth_sign * rotation[1] if depth_sign else rotation[2]
    return SensorPose(up, False, to_fixed, warnings)


def _depth_sign(sample: Floats) -> int:
    """Tell a camera's frame by its points, since files and some drivers give no name.

    Return 1 if all lie along z, as in an optical frame; -1 if along -z, as in OpenGL's; else 0.
    """
    if len(sample) < _MIN_SAMPLE:
        return 0
    sideways = np.abs(sample[:, :2]).max(1) / _MAX_VIEW_TANGENT
    return sum(s for s in (1, -1) if np.mean(sideways < s * sample[:, 2]) > _IN_VIEW_SHARE)


def _is_in_map_frame(sample: Floats, max_range_m: float, environment: Environment) -> bool:
    """Tell a scan that is of an ordinary size, and has the origin outside it."""
    if len(sample) < _MIN_SAMPLE:
        return False
    middle = np.median(sample, axis=0)
    distance = np.linalg.norm(middle)
    radius, tail = np.quantile(np.linalg.norm(sample - middle, axis=1), (0.5, _TAIL_QUANTILE))
    off_centre = (
        environment.surrounds_sensor
        and distance > _OFF_CENTRE_RADII * radius + _OFF_CENTRE_M
        and tail > _TAIL_RADII * radius > _MIN_TAIL_M
    )
    return bool(radius < max_range_m and (off_centre or distance > max_range_m))


def _find_sensor(xyz: Floats, scale: float) -> Floats:
    """Mean shift finds where returns crowd. They do not show the height, so it is assumed."""
    middle = np.median(xyz, axis=0).astype(float)
    near = (xyz - middle).astype(np.float32)
    near, centre = near[thin(near, _MEAN_SHIFT_SAMPLE)], np.zeros(2)
    for radius_m in _MEAN_SHIFT_RADII_M:
        weights = np.exp(-((near[:, :2] - centre) ** 2).sum(1) / radius_m**2) + 1e-12
        centre = weights @ near[:, :2] / weights.sum()
    floor = np.quantile(near[weights >= np.median(weights), 2], _FLOOR_QUANTILE)
    return middle + (*centre, floor + _ROOF_HEIGHT_M / scale**_HEIGHT_SCALING)
