"""The sensor's own motion: from TF where there is odometry, and from registering the scene."""

import math
from typing import NamedTuple

import numpy as np

from gbnet_ros.cloud import Cloud
from gbnet_ros.geometry.level import Level
from gbnet_ros.geometry.transforms import Transforms
from gbnet_ros.preprocess.sensor_pose import SensorPose
from gbnet_ros.tracking.registration import ANY, Sample, compose, fit, invert, search
from gbnet_ros.tracking.views import View
from gbnet_ros.utils.arrays import Floats, Ints, Mask, kernel

_STILL_FRAMES = ("odom", "map", "world")  # their names' first word, as in odom_combined
_LANDMARKS = 400
_TOLERANCES_M = (0.4, 0.2, 0.1, 0.07)  # one for each step of ICP, so that movers drop out
_SETTLED_M = 0.04  # after a step so small, only the last is left
_LEVER_M = 10.0  # puts a turn on the scale of a shift
# A direction is observed if this many pillars face it, and this share of those facing the best.
_MIN_FACING, _MIN_FACING_SHARE = 0.5, 0.02
_KEPT_FACING_SHARE = 0.008  # once it has been; the noise of bare walls comes to 0.003
# So that one mover cannot fix a direction, a thing with this deviation counts as this many.
_SMALL_M, _SMALL_PILLARS = 0.7, 4
# What agrees is the scene, and not one mover, if it spreads further than a car, or is this many.
_MIN_SPREAD_M, _MIN_OBJECTS = 1.8, 3
_CORRECTING_SPREAD_M = 1.0  # whatever the scale: less may be a conveyor's load, and TF is right
_GOOD_AGREEMENT, _BETTER = 0.55, 1.1  # a share of the landmarks; and what a search must gain
_MAX_SPEED_M_S, _MAX_SHIFT_M, _MAX_TURN_RAD_S, _MAX_TURN_RAD = 35.0, 9.0, 1.2, 0.3
# A jump of the level by this much smears upright surfaces; by this much, it is another plane.
_MISLEVELLED_RAD, _OTHER_PLANE_RAD = math.radians(2), math.radians(15)
_MIN_AGE_S = 0.005  # a burst of clouds gives no speed
_SEARCH_PERIOD_S = 0.5  # while the motion stays unknown
_SLIP_M_S, _OVERRULING = 0.4, 1.2  # a larger correction of TF must gain this much agreement
_DISPUTE_M_S, _DISPUTE_S = 1.5, 0.25  # TF is reported when it is off by this much for this long


class _Landmarks(NamedTuple):
    sample: Sample
    owners: Ints


class _Match(NamedTuple):
    step: Floats  # from the earlier levelled frame to this one
    agreement: float = 0.0
    spread_m: float = 0.0
    is_scene: bool = False
    is_complete: bool = False  # as it is not along a bare corridor


def find_odometry(
    cloud: Cloud, pose: SensorPose, transforms: Transforms, fixed: str
) -> tuple[str, Floats | None]:
    """Return the name of a frame that stands still, or "", and the 4 x 4 matrix into it."""
    if pose.to_fixed is not None:
        return fixed or cloud.frame_id, pose.to_fixed
    for frame in transforms.chain(cloud.frame_id):
        if frame.rpartition("/")[2].partition("_")[0] in _STILL_FRAMES:
            return frame, transforms.lookup(frame, cloud.frame_id, cloud.stamp_ns)
    return "", None


def levelled_pose(matrix: Floats, level: Level, scale: float) -> Floats:
    """Turn a 4 x 4 matrix from the cloud's frame into one from the sensor, levelled."""
    result = np.eye(4)
    result[:3, :3] = matrix[:3, :3] @ level.rotation.T
    result[:3, 3] = scale * (matrix[:3, :3] @ level.origin + matrix[:3, 3])
    return result


class Odometry:
    """Serves one sequence. Where the motion cannot be told, it is taken to go on as it was."""

    def __init__(self) -> None:
        self.twist: Floats = np.zeros(3)  # m/s along the levelled x and y, and rad/s
        self.is_known = False
        self._searched_s, self._disputed_s = -np.inf, 0.0

    @property
    def disputes_tf(self) -> bool:
        return self._disputed_s > _DISPUTE_S

    def advance(self, before: View, view: View, step_s: float) -> None:
        """Set the pose of `view`, which came `step_s` after the last cloud, from that `before`."""
        age_s, told = view.time_s - before.time_s, _told_step(before, view)
        guess = invert(self.twist * age_s) if told is None or self._disputed_s else told
        tilt_rad = _tilt_rad(before, view)
        if tilt_rad > _OTHER_PLANE_RAD:
            view.pose, self.is_known = compose(before.pose, invert(guess)), False
            return
        # With TF to go by, a vehicle that is not known to be parked has no say.
        trust = before.stillness if told is None else np.floor(before.stillness)
        landmarks = _landmarks(before, trust)
        match = self._match(landmarks, view, guess, age_s, is_told=told is not None)
        if told is None:
            step, self.is_known = match.step if match.is_scene else guess, match.is_complete
            self._disputed_s = 0.0
        else:
            error_m_s = np.linalg.norm((match.step - told) * (1, 1, _LEVER_M)) / age_s
            corrects = match.spread_m > max(_MIN_SPREAD_M, _CORRECTING_SPREAD_M * view.scale)
            corrects &= tilt_rad < _MISLEVELLED_RAD
            if corrects and error_m_s > _SLIP_M_S:
                own = fit(landmarks.sample, told[None], view.pillars, _TOLERANCES_M[-1])
                corrects = match.agreement > _OVERRULING * own.weights.mean()
            step, self.is_known = match.step if corrects else told, True
            self._disputed_s = (self._disputed_s + step_s) * (corrects and error_m_s > _DISPUTE_M_S)
        moved = invert(step)
        view.pose, self.twist = compose(before.pose, moved), moved / max(age_s, _MIN_AGE_S)

    def _match(
        self, landmarks: _Landmarks, view: View, guess: Floats, age_s: float, *, is_told: bool
    ) -> _Match:
        if not len(landmarks.owners) or not len(view.pillars.xy):
            return _Match(guess)
        share = _KEPT_FACING_SHARE if self.is_known and not is_told else _MIN_FACING_SHARE
        match = _register(landmarks, guess, view, share)
        is_sure = (is_told or (self.is_known and match.is_complete)) and (
            match.agreement > _GOOD_AGREEMENT
        )
        is_new_doubt = self.is_known and not is_told
        if is_sure or not (is_new_doubt or view.time_s - self._searched_s >= _SEARCH_PERIOD_S):
            return match
        self._searched_s = view.time_s
        reach_m = min(_MAX_SPEED_M_S * age_s, _MAX_SHIFT_M)
        turn_rad = min(_MAX_TURN_RAD_S * age_s, _MAX_TURN_RAD)
        start = search(landmarks.sample.xy, guess, view.pillars, reach_m, turn_rad)
        found = _register(landmarks, start, view, share)
        gain = _BETTER if is_told or self.is_known else 1
        return found if found.is_complete and found.agreement > gain * match.agreement else match


def _landmarks(view: View, trust: Floats) -> _Landmarks:
    """Sample the pillars of a view, each weighted by the `trust` [K] in its object."""
    pillars = view.pillars
    counts = np.bincount(pillars.owners + 1, minlength=len(trust) + 1)[1:]
    is_small = view.moments[:, 3] + view.moments[:, 5] < _SMALL_M**2
    trust = np.where(is_small, trust * _SMALL_PILLARS / counts.clip(_SMALL_PILLARS), trust)
    weights = np.append(trust, 1)[pillars.owners]
    rows = np.flatnonzero(weights)
    count = min(len(rows), _LANDMARKS)
    rows = rows[np.arange(count) * len(rows) // max(count, 1)]
    information = pillars.information(rows) * weights[rows, None]
    sample = Sample(pillars.xy[rows], information, np.array([0, count]), np.array([ANY]))
    return _Landmarks(sample, pillars.owners[rows])


def _tilt_rad(before: View, view: View) -> float:
    """Return the angle between two views' levels: in TF's frame, or else in the sensor's."""
    first, second = before.up, view.up
    if before.odometry and view.odometry:
        first, second = before.odometry[1][:3, 2], view.odometry[1][:3, 2]
    return math.acos(max(min(float(first @ second), 1), -1))


def _told_step(before: View, view: View) -> Floats | None:
    if not before.odometry or not view.odometry or before.odometry[0] != view.odometry[0]:
        return None
    step = np.linalg.solve(view.odometry[1], before.odometry[1])
    return np.array([step[0, 3], step[1, 3], math.atan2(step[1, 0], step[0, 0])])


def _register(landmarks: _Landmarks, step: Floats, view: View, share: float) -> _Match:
    """Run ICP from `step`, which stays as it is in any direction that the scene does not fix."""
    sample, owners = landmarks
    # Steps are shifts, and a turn about the landmarks' middle that moves them about as far.
    x, y, spread_m = _middle(sample.xy, np.ones(len(owners), bool))
    turn = 1 / (spread_m + 1)
    basis = np.array([[1, 0, y * turn], [0, 1, -x * turn], [0, 0, turn]])
    is_settled = False
    for tolerance_m in _TOLERANCES_M:
        if is_settled and tolerance_m > _TOLERANCES_M[-1]:
            continue
        found = fit(sample, step[None], view.pillars, tolerance_m)
        facing, axes = np.linalg.eigh(basis.T @ found.hessians[0] @ basis)
        observed = facing > max(_MIN_FACING, share * facing[1])
        axes = basis @ axes[:, observed]
        moves = found.gradients[0] @ axes / facing[observed]
        step, is_settled = compose(step, axes @ moves), moves @ moves < _SETTLED_M**2
    agreeing = found.weights > 0.5
    if not agreeing.any():
        return _Match(step)
    spread_m = _middle(sample.xy, agreeing)[2]
    is_scene = spread_m > _MIN_SPREAD_M or len(set(owners[agreeing].tolist())) >= _MIN_OBJECTS
    agreement = float(found.weights.mean())
    is_scene &= agreement > _GOOD_AGREEMENT / 2
    return _Match(step, agreement, spread_m * is_scene, is_scene, is_scene and all(observed))


@kernel
def _middle(xy: Floats, chosen: Mask) -> tuple[float, float, float]:
    """Return the mean of the `chosen` places, and their root mean square distance from it."""
    n = x = y = squares = 0.0
    for p in np.flatnonzero(chosen):
        n, x, y, squares = (
            n + 1,
            x + xy[p, 0],
            y + xy[p, 1],
            squares + xy[p, 0] ** 2 + xy[p, 1] ** 2,
        )
    return x / n, y / n, np.sqrt(abs(squares / n - (x / n) ** 2 - (y / n) ** 2))
