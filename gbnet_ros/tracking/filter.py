"""A constant-velocity Kalman filter for a box's centre, and running means for shape and class."""

import numpy as np

from gbnet_ros.detection.candidates import Candidates, ClassMap
from gbnet_ros.geometry.boxes import longest_first, wrap
from gbnet_ros.tracking.state import Tracks, empty_tracks
from gbnet_ros.utils.arrays import Floats, Mask

# Process noise.
_ACCELERATION = 4.0  # m/s2
_TURN_ACCELERATION = 0.15  # rad/s2 of the sensor, which swings far objects
# Measurement noise: a centre's deviation in metres, and per metre of length at full and no trust.
_CENTRE_M, _TRUSTED_SHARE, _UNTRUSTED_SHARE = 0.1, 0.02, 0.16
_VISIBLE_TRUST = 0.2  # a visible box changes with the view
_MIN_SHAPE_WEIGHT = 0.02
_EXTENT_OFFSET_M = 0.5  # keeps noise from dominating a small object's logarithm

_CLASS_MEMORY, _SHAPE_MEMORY = 0.8, 0.85  # the weight that the past keeps at each frame
_MAX_SMOOTHED_M = 2  # a longer wall or hedge is its points, so its box follows them exactly
_SQUARISH = 1.4  # length over width
# Objects turn and roads climb, so heading and height follow more closely than size does.
_QUICKNESS, _MIN_HEIGHT_SHARE = 2.5, 0.5


def observe(candidates: Candidates, class_map: ClassMap, min_score: float) -> Tracks:
    """Return the tracks that these objects would begin, as yet with no id and no velocity."""
    new = empty_tracks(len(candidates), len(class_map.names))
    new["class_probs"], new["box_quality"] = candidates.class_probs, candidates.box_quality
    new["hits"], new["class_weight"] = 1, candidates.class_probs.max(1) ** 2
    size = candidates.visible_boxes[:, 3:6]
    extent = np.column_stack([np.hypot(size[:, 0], size[:, 1]), size[:, 2]])
    new["extent"] = np.log(extent + _EXTENT_OFFSET_M)
    new["amodal"] = _is_amodal(new, class_map, min_score)
    new["box"], new["variance"][:, 0], new["shape_weight"] = _measure(
        candidates, new["amodal"], class_map
    )
    return new


def predict(tracks: Tracks, step_s: float, sensor_xy: Floats, turn_rate: float) -> None:
    offsets = tracks["box"][:, :2] - sensor_xy
    tracks["box"][:, :2] += step_s * tracks["velocity"]
    tracks["box"][:, 6] += step_s * turn_rate
    push = _ACCELERATION**2 + _TURN_ACCELERATION**2 * (offsets**2).sum(1)
    pp, pv, vv = tracks["variance"].T
    tracks["variance"] = np.column_stack(
        [
            pp + 2 * step_s * pv + step_s**2 * vv + push * step_s**4 / 4,
            pv + step_s * vv + push * step_s**3 / 2,
            vv + push * step_s**2,
        ]
    )


def correct(
    old: Tracks, new: Tracks, candidates: Candidates, class_map: ClassMap, min_score: float
) -> Tracks:
    """Return the predicted tracks `old`, updated row by row with the observations `new`."""
    new["id"], new["hits"] = old["id"], old["hits"] + 1
    weight = _CLASS_MEMORY * old["class_weight"] + new["class_weight"]
    share, probs, quality = new["class_weight"] / weight, old["class_probs"], old["box_quality"]
    new["class_probs"] = probs + share[:, None] * (new["class_probs"] - probs)
    new["box_quality"] = quality + share * (new["box_quality"] - quality)
    new["class_weight"], new["amodal"] = weight, _is_amodal(new, class_map, min_score)
    measured, noise, worth = _measure(candidates, new["amodal"], class_map)

    # When the name changes, so does the kind of box, and that jump is not motion.
    change = new["amodal"].astype(int) - old["amodal"]
    jump = (candidates.amodal_boxes - candidates.visible_boxes)[:, :2] * change[:, None]
    predicted = old["box"][:, :2] + jump
    pp, pv, vv = old["variance"].T
    gain, velocity_gain = pp / (pp + noise), pv / (pp + noise)
    innovation = measured[:, :2] - predicted
    new["velocity"] = old["velocity"] + velocity_gain[:, None] * innovation
    new["variance"] = np.column_stack([(1 - gain) * pp, (1 - gain) * pv, vv - velocity_gain * pv])

    afresh = (change != 0) | (~new["amodal"] & (measured[:, 3] > _MAX_SMOOTHED_M))
    memory = np.where(afresh, 0, _SHAPE_MEMORY * old["shape_weight"])
    new["box"], new["shape_weight"] = _blend(old["box"], memory, measured, worth)
    new["box"][:, :2] = np.where(
        new["amodal"][:, None], predicted + gain[:, None] * innovation, measured[:, :2]
    )
    return new


def _is_amodal(tracks: Tracks, class_map: ClassMap, min_score: float) -> Mask:
    classes, _ = class_map.decide(tracks["class_probs"], tracks["box_quality"], min_score)
    return class_map.amodal[classes]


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
