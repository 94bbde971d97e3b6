"""A constant-velocity Kalman filter for a box's centre, and a running mean for its shape."""

import numpy as np

from gbnet_ros.detection.candidates import Candidates, ClassMap
from gbnet_ros.geometry.boxes import longest_first, wrap
from gbnet_ros.tracking.names import name_new, rename
from gbnet_ros.tracking.state import STANDING, Tracks, empty_tracks
from gbnet_ros.utils.arrays import Floats, kernel

#: What a measurement is of: where that starts in the state.
CENTRE, VELOCITY = 0, 2
_BIRTH_SPEED_M_S = 10.0  # the deviation of a new track's velocity
# Process noise.
_ACCELERATION = 4.0  # m/s2
_TURN_ACCELERATION = 0.15  # rad/s2 of the sensor, which swings far objects
# Measurement noise: a centre's deviation in metres, and per metre of length at full and no trust.
_CENTRE_M, _TRUSTED_SHARE, _UNTRUSTED_SHARE = 0.1, 0.02, 0.16
_VISIBLE_TRUST = 0.2  # a visible box changes with the view
_MIN_SHAPE_WEIGHT = 0.02
_EXTENT_OFFSET_M = 0.5  # keeps noise from dominating a small object's logarithm

_SHAPE_MEMORY = 0.85  # the weight that the past keeps at each frame
_MAX_SMOOTHED_M = 2  # a longer wall or hedge is its points, so its box follows them exactly
_SQUARISH = 1.4  # length over width
# Objects turn and roads climb, so heading and height follow more closely than size does.
_QUICKNESS, _MIN_HEIGHT_SHARE = 2.5, 0.5


def observe(candidates: Candidates, class_map: ClassMap, min_score: float) -> Tracks:
    """Return the tracks that these objects would begin, as yet with no id and no velocity."""
    new = empty_tracks(len(candidates), len(class_map.names))
    new["class_probs"], new["box_quality"] = candidates.class_probs, candidates.box_quality
    name_new(new, class_map, min_score)
    size = candidates.visible_boxes[:, 3:6]
    extent = np.column_stack([np.hypot(size[:, 0], size[:, 1]), size[:, 2]])
    new["hits"], new["extent"] = 1, np.log(extent + _EXTENT_OFFSET_M)
    new["box"], new["noise"], new["shape_weight"] = _measure(candidates, new["amodal"], class_map)
    new["covariance"][:, 0, 0] = new["covariance"][:, 1, 1] = new["noise"]
    new["covariance"][:, 2, 2] = new["covariance"][:, 3, 3] = _BIRTH_SPEED_M_S**2
    return new


def predict(tracks: Tracks, step_s: float, pivot_xy: Floats | None) -> None:
    """`pivot_xy` is the place of a sensor whose own turning is not known."""
    push = np.full(len(tracks), _ACCELERATION**2)
    if pivot_xy is not None:
        push += _TURN_ACCELERATION**2 * ((tracks["box"][:, :2] - pivot_xy) ** 2).sum(1)
    tracks["box"][:, :2] += step_s * tracks["velocity"] * (tracks["motion"] != STANDING)[:, None]
    _spread(tracks["covariance"], push, step_s)


def correct(
    old: Tracks, new: Tracks, candidates: Candidates, class_map: ClassMap, min_score: float
) -> Tracks:
    """Return the predicted tracks `old`, updated row by row with the observations `new`."""
    for key in ("id", "velocity", "covariance", "motion", "evidence_s"):
        new[key] = old[key]
    new["hits"] = old["hits"] + 1
    rename(old, new, class_map, min_score)
    measured, new["noise"], worth = _measure(candidates, new["amodal"], class_map)

    # When the name changes, so does the kind of box, and that jump is not motion.
    change = new["amodal"].astype(int) - old["amodal"]
    jump = (candidates.amodal_boxes - candidates.visible_boxes)[:, :2] * change[:, None]
    afresh = (change != 0) | (~new["amodal"] & (measured[:, 3] > _MAX_SMOOTHED_M))
    memory = np.where(afresh, 0, _SHAPE_MEMORY * old["shape_weight"])
    new["box"], new["shape_weight"] = _blend(old["box"], memory, measured, worth)
    new["box"][:, :2] = old["box"][:, :2] + jump
    fuse(new, CENTRE, measured[:, :2].copy(), np.eye(2) / new["noise"][:, None, None])
    new["box"][:, :2] = np.where(new["amodal"][:, None], new["box"][:, :2], measured[:, :2])
    return new


def fuse(tracks: Tracks, what: int, measured: Floats, information: Floats) -> None:
    """Update with a `CENTRE` or `VELOCITY` [K, 2] each, and its inverse covariance [K, 2, 2].

    A velocity moves only an amodal box: a visible one stays on its points.
    """
    state = np.hstack([tracks["box"][:, :2], tracks["velocity"]])
    covariance = tracks["covariance"].copy()
    _fuse(state, covariance, what, measured, information)
    follows = tracks["amodal"] | (what == CENTRE)
    tracks["box"][:, :2] = np.where(follows[:, None], state[:, :2], tracks["box"][:, :2])
    tracks["velocity"], tracks["covariance"] = state[:, 2:], covariance


@kernel
def _spread(covariance: Floats, push: Floats, step_s: float) -> None:
    """P = F P F' + Q, for white acceleration with the variance `push`."""
    for k in range(len(push)):
        p = covariance[k]
        for i in range(2):
            for j in range(4):
                p[i, j] += step_s * p[i + 2, j]
        for i in range(2):
            for j in range(4):
                p[j, i] += step_s * p[j, i + 2]
        for i in range(2):
            p[i, i] += push[k] * step_s**4 / 4
            p[i, i + 2] += push[k] * step_s**3 / 2
            p[i + 2, i] += push[k] * step_s**3 / 2
            p[i + 2, i + 2] += push[k] * step_s**2


@kernel
def _fuse(
    state: Floats, covariance: Floats, at: int, measured: Floats, information: Floats
) -> None:
    """The gain is P H' (I + W H P H')^-1 W, which allows an information W that is singular."""
    gain, rows = np.empty((4, 2)), np.empty((2, 4))
    for k in range(len(state)):
        p, wx, wxy, wy = (
            covariance[k],
            information[k, 0, 0],
            information[k, 0, 1],
            information[k, 1, 1],
        )
        px, pxy, py = p[at, at], p[at, at + 1], p[at + 1, at + 1]
        a, b = 1 + wx * px + wxy * pxy, wx * pxy + wxy * py
        c, d = wxy * px + wy * pxy, 1 + wxy * pxy + wy * py
        share = 1 / (a * d - b * c)
        sx, sxy, sy = (
            (d * wx - b * wxy) * share,
            (d * wxy - b * wy) * share,
            (a * wy - c * wxy) * share,
        )
        ex, ey = measured[k, 0] - state[k, at], measured[k, 1] - state[k, at + 1]
        for i in range(4):
            rows[0, i], rows[1, i] = p[at, i], p[at + 1, i]
            gain[i, 0] = rows[0, i] * sx + rows[1, i] * sxy
            gain[i, 1] = rows[0, i] * sxy + rows[1, i] * sy
            state[k, i] += gain[i, 0] * ex + gain[i, 1] * ey
        for i in range(4):
            for j in range(i + 1):
                p[i, j] = p[j, i] = p[i, j] - gain[i, 0] * rows[0, j] - gain[i, 1] * rows[1, j]


def _measure(
    candidates: Candidates, amodal: np.ndarray, class_map: ClassMap
) -> tuple[Floats, Floats, Floats]:
    """Return amodal or visible boxes, their centres' variance, and their shapes' weight."""
    boxes = np.where(amodal[:, None], candidates.amodal_boxes, candidates.visible_boxes)
    boxes = longest_first(boxes)
    trust = candidates.box_quality * (candidates.class_probs @ class_map.amodal)
    trust = np.where(amodal, trust, _VISIBLE_TRUST)
    deviation_m = _CENTRE_M + boxes[:, 3] * (_TRUSTED_SHARE + _UNTRUSTED_SHARE * (1 - trust))
    return boxes, deviation_m**2, _MIN_SHAPE_WEIGHT + trust**2


def _blend(old: Floats, memory: Floats, new: Floats, worth: Floats) -> tuple[Floats, Floats]:
    """Move the size and heading of `old` towards `new`, and return the weight behind the result."""
    across = np.abs(wrap(new[:, 6] - old[:, 6], np.pi)) > np.pi / 4
    # A squarish box turned by a right angle is the same box. Of two long ones, the heavier wins.
    squarish = new[:, 3] < _SQUARISH * new[:, 4]
    swap, dispute = across & squarish, across & ~squarish
    new = np.where(swap[:, None], new[:, [0, 1, 2, 4, 3, 5, 6]] + np.eye(7)[6] * np.pi / 2, new)
    share = np.where(dispute, worth > memory, worth / (memory + worth))
    boxes = old + share[:, None] * (new - old)
    quick = 1 - (1 - share) ** _QUICKNESS
    boxes[:, 2] = old[:, 2] + np.maximum(quick, _MIN_HEIGHT_SHARE) * (new[:, 2] - old[:, 2])
    boxes[:, 6] = old[:, 6] + quick * wrap(new[:, 6] - old[:, 6], np.pi)
    boxes[:, 3:5] = np.where(
        (boxes[:, 4] > boxes[:, 3])[:, None], boxes[:, 3:5].max(1, keepdims=True), boxes[:, 3:5]
    )
    return boxes, np.where(dispute, np.abs(memory - worth), memory + worth)
