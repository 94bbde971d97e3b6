"""Preprocessing: range filter, levelling, ground, noise, crop and self-filter."""

from dataclasses import replace

import numpy as np

from gbnet_ros.cloud import Cloud, Sensors
from gbnet_ros.config import Config
from gbnet_ros.geometry.level import BASE_FRAME_M, Z_UP, Level
from gbnet_ros.preprocess.body import BodyFilter
from gbnet_ros.preprocess.crop import crop, in_range
from gbnet_ros.preprocess.environment import Environment, LevelEstimate, UpPrior
from gbnet_ros.preprocess.frame import Ground, LevelledCloud, PreprocessedFrame
from gbnet_ros.preprocess.misses import find_misses
from gbnet_ros.preprocess.planar import scan_plane_normal
from gbnet_ros.preprocess.plane_sample import take_sample
from gbnet_ros.preprocess.precipitation import find_precipitation
from gbnet_ros.preprocess.room import Room
from gbnet_ros.preprocess.sensor_pose import SensorPose
from gbnet_ros.preprocess.street import Street
from gbnet_ros.preprocess.tabletop import Tabletop
from gbnet_ros.utils.arrays import Floats, Ints, Mask, kernel
from gbnet_ros.utils.timing import StageTimer

#: The values of the setting `scene`.
ENVIRONMENTS: dict[str, Environment] = {"street": Street(), "room": Room(), "tabletop": Tabletop()}
_SAME_SEQUENCE_NS = 5 * 10**9  # after a longer pause, the sensor may have been moved


def preprocess(xyz: Floats, config: Config, up: Floats = Z_UP) -> PreprocessedFrame:
    """Preprocess a lone cloud [N, 3], with no transforms and no past."""
    return Preprocessor().run(Cloud(xyz), SensorPose(up), config, StageTimer())


class Preprocessor:
    """Serves one sequence. It remembers the sensor's level, and the robot's body."""

    def __init__(self) -> None:
        self._frame_id, self._stamp_ns = "", 0
        self._level: Level | None = None
        self._body = BodyFilter()

    def run(
        self, cloud: Cloud, pose: SensorPose, config: Config, timer: StageTimer
    ) -> PreprocessedFrame:
        environment = ENVIRONMENTS[config.scene]
        self._forget_other_sensors(cloud)
        xyz = cloud.xyz - pose.origin if pose.origin.any() else cloud.xyz
        prior = UpPrior(pose.up, pose.up_is_known, self._level, pose.height_m, pose.min_height_m)
        levelled = level_cloud(xyz, config, prior, cloud.sensors, cloud.measured_xyz)
        if levelled.level.found:
            self._level = levelled.level
        levelled = replace(levelled, level=replace(levelled.level, origin=pose.origin))
        timer.lap("level")

        points = levelled.points
        ground = (
            Ground(points[:, 2].copy(), np.zeros(len(points), bool))
            if levelled.is_planar
            else environment.find_ground(levelled, config)
        )
        carried = _as_measured(cloud, levelled)
        obstacles = crop(carried, ~ground.mask, config.crop)
        noise = _find_noise(levelled, ground, obstacles, config)
        obstacles[noise] = False
        if config.crop.find_body and environment.surrounds_sensor:
            obstacles[self._body.find(carried, obstacles, levelled.level)] = False
        timer.lap("ground")
        return PreprocessedFrame(
            **vars(levelled),
            ground=ground,
            noise=noise,
            obstacles=obstacles,
            config=config,
            environment=environment,
        )

    def observe_tracks(self, frame: PreprocessedFrame, ids: Ints, boxes: Floats) -> None:
        """Learn from the frame's tracked, levelled boxes [K, 7] how far the world has gone by."""
        if frame.config.tracking.enabled:
            self._body.follow(frame.points, frame.obstacles, frame.level, ids, boxes)

    def _forget_other_sensors(self, cloud: Cloud) -> None:
        if cloud.frame_id != self._frame_id:
            self._level, self._body = None, BodyFilter()
        if abs(cloud.stamp_ns - self._stamp_ns) > _SAME_SEQUENCE_NS:
            self._level = None
        self._frame_id, self._stamp_ns = cloud.frame_id, cloud.stamp_ns


def level_cloud(
    xyz: Floats,
    config: Config,
    prior: UpPrior | None = None,
    sensors: Sensors | None = None,
    measured: Floats | None = None,
) -> LevelledCloud:
    """Drop the missing and out-of-range returns of [N, 3], and level the rest.

    For a deskewed cloud, ranges are those of the points as `measured`.
    """
    prior, sensors = prior or UpPrior(Z_UP), sensors or Sensors()
    points, rows = in_range(xyz if measured is None else measured, config.crop, sensors)
    misses = rows[:0]
    if config.noise.misses and ENVIRONMENTS[config.scene].surrounds_sensor:
        missed = find_misses(points) if sensors.is_at_origin else _misses(points, rows, sensors)
        if len(missed):
            misses = rows[missed]
            points, rows = np.delete(points, missed, axis=0), np.delete(rows, missed)
    if measured is not None:
        points = xyz.take(rows, axis=0).astype(np.float32, copy=False)
    sample = take_sample(points)
    normal = scan_plane_normal(sample[:3].T.astype(np.float64), prior.up)
    estimate = (
        ENVIRONMENTS[config.scene].estimate_level(points, sample, prior)
        if normal is None
        else LevelEstimate(Level(normal, -float(np.mean(normal @ sample[:3])), found=False))
    )
    level, surfaces = estimate.level, estimate.surfaces
    points, rotation = surfaces.points if surfaces else points, level.rotation.astype(np.float32)
    _move(points, rotation, np.float32(level.height_m))
    if surfaces:
        _move(surfaces.normals, rotation, np.float32(0))
        if level.height_m < BASE_FRAME_M:  # They face the origin, which is not the sensor.
            away = np.einsum("vk,vk->v", surfaces.normals, points - level.eye) > 0
            surfaces.normals[away] *= -1
    return LevelledCloud(
        points=points,
        rows=rows,
        misses=misses,
        sensors=sensors,
        is_planar=normal is not None,
        **vars(estimate),
    )


def _as_measured(cloud: Cloud, levelled: LevelledCloud) -> Floats:
    """Return the levelled points without deskewing, which smears the robot's own body."""
    if cloud.measured_xyz is None or levelled.surfaces is not None:
        return levelled.points
    points = cloud.measured_xyz.take(levelled.rows, axis=0).astype(np.float32, copy=False)
    _move(points, levelled.level.rotation.astype(np.float32), np.float32(levelled.level.height_m))
    return points


def _misses(points: Floats, rows: Ints, sensors: Sensors) -> Ints:
    """Each sensor has a shell of misses of its own."""
    starts = np.searchsorted(rows, sensors.starts)
    runs = zip(
        np.split(points, starts[1:]), sensors.origins.astype(np.float32), starts, strict=True
    )
    return np.concatenate([find_misses(run - origin) + start for run, origin, start in runs])


def _find_noise(cloud: LevelledCloud, ground: Ground, obstacles: Mask, config: Config) -> Ints:
    noise = np.flatnonzero(() if ground.below is None else ground.below)
    # Voxels and a single scan line do not show whether a return is alone.
    if config.noise.precipitation and not cloud.is_planar and cloud.surfaces is None:
        # Each sensor's returns have a spacing of their own.
        starts = np.searchsorted(cloud.rows, cloud.sensors.starts)
        for eye, start, end in zip(cloud.eyes, starts, [*starts[1:], None], strict=True):
            own = slice(start, end)
            flakes = find_precipitation(cloud.points[own], ground.heights[own], obstacles[own], eye)
            noise = np.append(noise, start + flakes)
    return noise


@kernel
def _move(points: Floats, rotation: Floats, lift: np.float32) -> None:
    (a, b, c), (d, e, f), (g, h, k) = rotation[0], rotation[1], rotation[2]
    flat = points.reshape(-1)
    for i in range(len(points)):
        x, y, z = flat[3 * i], flat[3 * i + 1], flat[3 * i + 2]
        flat[3 * i] = a * x + b * y + c * z
        flat[3 * i + 1] = d * x + e * y + f * z
        flat[3 * i + 2] = g * x + h * y + k * z + lift
