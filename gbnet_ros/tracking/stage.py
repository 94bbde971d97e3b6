"""The pipeline's tracking stage: it tracks over the ground, and answers in the levelled frame."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from gbnet_ros.cloud import Cloud
from gbnet_ros.detection.candidates import Candidates, ClassMap, Instances
from gbnet_ros.geometry.boxes import turn
from gbnet_ros.geometry.transforms import Transforms
from gbnet_ros.preprocess.frame import PreprocessedFrame
from gbnet_ros.preprocess.sensor_pose import SensorPose
from gbnet_ros.segmentation.feet import attach_feet
from gbnet_ros.segmentation.remainders import enclose, split_remainders
from gbnet_ros.tracking.evidence import Evidence
from gbnet_ros.tracking.frame_time import FrameTime
from gbnet_ros.tracking.free_space import FREE
from gbnet_ros.tracking.motion import stillness
from gbnet_ros.tracking.odometry import Odometry, find_odometry, levelled_pose
from gbnet_ros.tracking.registration import invert
from gbnet_ros.tracking.state import MOVING, UNDECIDED, Tracks, join
from gbnet_ros.tracking.tracker import MAX_FRAME_S, Tracker, twist_at
from gbnet_ros.tracking.views import History, View
from gbnet_ros.utils.arrays import Floats, Ints, Mask, kernel


@dataclass(frozen=True)
class Tracked:
    """One row for each object, levelled. Velocities are [K, 2], and NaN until they are known."""

    ids: Ints
    classes: Ints
    scores: Floats
    boxes: Floats  # [K, 7]
    velocities: Floats  # relative to the sensor, or to `frames.fixed`
    ground_velocities: Floats
    moving: Mask  # False too while `ground_velocities` is not known
    variances: Floats  # [K, 2], of the centre and of the velocity, along the worst horizontal axis
    hidden: "Tracked | None" = None  # road users that this cloud does not show
    warnings: tuple[str, ...] = ()


class TrackingStage:
    """Serves one sequence."""

    def __init__(self, class_map: ClassMap) -> None:
        self._class_map, self._tracker, self._time = class_map, Tracker(class_map), FrameTime()
        self._history, self._odometry = History(), Odometry()
        self._frame_id: str | None = None
        self._pose: Floats = np.zeros(3)  # of the levelled frame, in the frame of the tracks

    def update(
        self,
        cloud: Cloud,
        pose: SensorPose,
        frame: PreprocessedFrame,
        instances: Instances,
        transforms: Transforms,
    ) -> tuple[Instances, Tracked]:
        """Return the objects again with their tracks, whose boxes hold their points."""
        config, scale, step_s = frame.config, frame.environment.scale, self._advance(cloud, frame)
        view, evidence = None, None
        warnings: tuple[str, ...] = ()
        if config.tracking.enabled:
            view = View.of(frame, instances, self._time.now_ns / 1e9)
            source, matrix = find_odometry(cloud, pose, transforms, config.frames.fixed)
            if matrix is not None:
                view.odometry = source, levelled_pose(matrix, frame.level, scale)
            evidence = self._locate(view, step_s)
            warnings = self._warnings(source, view, config.frames.fixed)
        candidates = self._over_ground(instances.candidates, scale)
        now_ns, sensor_xy = self._time.now_ns, self._pose[:2]
        tracks = self._tracker.update(candidates, now_ns, sensor_xy, config, evidence)
        if view:
            view.ids, view.stillness = tracks["id"].copy(), stillness(tracks)
            self._history.add(view)

        # A track's box is smoothed, and its name may not be this frame's.
        boxes = self._levelled(tracks, scale)
        instances, rows = split_remainders(frame, instances, boxes, self._class_map)
        if len(split := np.flatnonzero(rows >= len(tracks))):
            remainders = self._over_ground(instances.candidates.take(split), scale)
            rows[split] = len(tracks) + np.arange(len(split))
            tracks = join(tracks, self._tracker.adopt(remainders, config))
        tracks = join(tracks.take(rows), self._hidden(view) if view else tracks[:0])
        columns = self._answer(tracks, pose, frame)
        tracked = Tracked(*(values[: len(rows)] for values in columns))
        hidden = Tracked(*(values[len(rows) :] for values in columns))
        is_amodal = self._class_map.amodal[tracked.classes]
        instances = attach_feet(frame, instances, tracked.boxes, is_amodal)
        boxes = enclose(frame, instances, tracked.boxes)
        return instances, replace(tracked, boxes=boxes, hidden=hidden, warnings=warnings)

    def _advance(self, cloud: Cloud, frame: PreprocessedFrame) -> float:
        """Return the time since the last cloud, and forget what this one does not follow from."""
        before_ns, is_enabled = self._time.now_ns, frame.config.tracking.enabled
        self._time.advance(cloud)
        step_s, is_other = (self._time.now_ns - before_ns) / 1e9, cloud.frame_id != self._frame_id
        if not is_enabled:
            self._tracker.reset()
        elif is_other:
            self._tracker.forget()
        if is_other or not is_enabled or not 0 <= step_s <= MAX_FRAME_S:
            self._history, self._odometry, self._pose = History(), Odometry(), np.zeros(3)
        self._frame_id = cloud.frame_id
        return step_s

    def _locate(self, view: View, step_s: float) -> Evidence | None:
        """Find the sensor's motion, and return what the view can then be compared with."""
        odometry, earlier = self._odometry, self._history.before(view.time_s)
        if not earlier:
            return None
        was_known, assumed = odometry.is_known, odometry.twist
        odometry.advance(earlier[-1], view, step_s)
        self._pose = view.pose
        if odometry.is_known and not was_known:
            more = odometry.twist - assumed
            self._tracker.add_velocity(
                np.append(turn(more[:2], view.pose[2]), more[2]), view.pose[:2]
            )
            earlier = self._history.restart_at(earlier[-1])
        return Evidence(view, earlier, is_grounded=odometry.is_known)

    def _warnings(self, source: str, view: View, fixed: str) -> tuple[str, ...]:
        if source and not view.odometry and not fixed:  # `locate_sensor` speaks for a fixed frame.
            return (
                f"no odometry from '{source}' at the cloud's stamp, so motion is judged from the "
                "scene alone: keep publishing it, on the sensor's clock",
            )
        if self._odometry.disputes_tf:
            return (
                f"the odometry from '{source}' disagrees with the scene, so motion is judged from "
                "the scene: check its stamps, the sensor's mount, and that this frame stands still",
            )
        return ()

    def _hidden(self, view: View) -> Tracks:
        """A road user is not hidden where rays pass through: it has gone."""
        tracks = self._tracker.hidden()
        verdicts = view.image.look(tracks["box"][:, :3].copy(), invert(self._pose))
        return tracks.take(np.flatnonzero(verdicts != FREE))

    def _over_ground(self, candidates: Candidates, scale: float) -> Candidates:
        visible, amodal = (
            _moved(np.ascontiguousarray(boxes, float), scale, self._pose)
            for boxes in (candidates.visible_boxes, candidates.amodal_boxes)
        )
        return replace(candidates, visible_boxes=visible, amodal_boxes=amodal)

    def _levelled(self, tracks: Tracks, scale: float) -> Floats:
        back = invert(self._pose) / (scale, scale, 1)
        return _moved(tracks["box"].copy(), 1 / scale, back)

    def _answer(
        self, tracks: Tracks, pose: SensorPose, frame: PreprocessedFrame
    ) -> tuple[Any, ...]:
        """Return the arrays of a `Tracked`."""
        scale, odometry = frame.environment.scale, self._odometry
        boxes, is_timed = (
            self._levelled(tracks, scale),
            (tracks["hits"] > 1) & self._time.is_measured,
        )
        is_decided = is_timed & (tracks["motion"] != UNDECIDED) & odometry.is_known
        moving = is_decided & (tracks["motion"] == MOVING)
        # Until it is decided, only what has an amodal box gets the benefit of the doubt.
        has_speed = moving | (tracks["amodal"] & ~is_decided) | (not odometry.is_known)
        filtered = turn(tracks["velocity"], -self._pose[2]) / scale
        velocities = over_ground = np.where(has_speed[:, None], filtered, 0.0)
        is_fixed = pose.to_fixed is not None
        if not (odometry.is_known and (is_fixed or frame.config.frames.fixed)):
            velocities = over_ground - twist_at(odometry.twist, boxes[:, :2] * scale) / scale
            is_timed &= not is_fixed
        covariance = tracks["covariance"]
        variances = [
            np.where(
                tracks["amodal"] | (tracks["misses"] > 0), _worst(covariance, 0), tracks["noise"]
            ),
            np.where(is_timed, _worst(covariance, 2), np.nan),
        ]
        return (
            tracks["id"],
            tracks["class"],
            tracks["score"],
            boxes,
            np.where(is_timed[:, None], velocities, np.nan),
            np.where(is_decided[:, None], over_ground, np.nan),
            moving,
            np.column_stack(variances) / scale**2,
        )


def _worst(covariance: Floats, at: int) -> Floats:
    """Return the larger eigenvalue of the 2 x 2 block that starts `at` the diagonal."""
    xx, xy, yy = covariance[:, at, at], covariance[:, at, at + 1], covariance[:, at + 1, at + 1]
    return (xx + yy) / 2 + np.hypot((xx - yy) / 2, xy)


@kernel
def _moved(boxes: Floats, scale: float, pose: Floats) -> Floats:
    """Scale boxes [K, 7], and then apply a pose."""
    result, cos, sin = boxes * scale, np.cos(pose[2]), np.sin(pose[2])
    for b in range(len(boxes)):
        x, y = result[b, 0], result[b, 1]
        result[b, 0], result[b, 1] = cos * x - sin * y + pose[0], sin * x + cos * y + pose[1]
        result[b, 6] = (boxes[b, 6] + pose[2] + np.pi) % (2 * np.pi) - np.pi
    return result
