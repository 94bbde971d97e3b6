"""Truth and answers brought into one time base and one upright frame."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.spatial.transform import Rotation

from gbnet_ros.datasets.truth import Objects
from gbnet_ros.errors import InputError
from gbnet_ros.geometry.level import Level
from gbnet_ros.utils.arrays import Floats, Ints

_TOLERANCE_PERIODS = 0.3  # Under a half, so that a stamp is never near two frames.
_USUAL_PERIOD_NS = 10**8  # A LiDAR's 10 Hz, where no topic has two stamps to measure from.


class Times(NamedTuple):
    """When each of a topic's messages was stamped, and when it was recorded."""

    topic: str
    stamps_ns: Ints
    recorded_ns: Ints


def pair_frames(frames: Times, labels: Times) -> tuple[Ints, str | None]:
    """Return each frame's label message, or -1; and a warning if the stamps alone did not do.

    Messages are paired by nearest stamp, less any shift that is measured between those recorded
    together. If the stamps are unrelated, equally many messages are paired in order.
    """
    in_order, topics = np.arange(len(frames.stamps_ns)), f"{labels.topic} and {frames.topic}"
    if np.array_equal(frames.stamps_ns, labels.stamps_ns):
        return in_order, None
    period_ns = min(_period_ns(frames), _period_ns(labels))
    within_ns = _TOLERANCE_PERIODS * (period_ns if period_ns < np.inf else _USUAL_PERIOD_NS)
    pairs = _nearest(frames.stamps_ns, labels.stamps_ns, within_ns)
    half = min(len(in_order), len(labels.stamps_ns)) / 2

    together = _nearest(frames.recorded_ns, labels.recorded_ns, within_ns)
    if len(shifts := (labels.stamps_ns[together] - frames.stamps_ns)[together >= 0]) >= half:
        shift_ns = np.sort(shifts)[len(shifts) // 2]
        shifted = _nearest(frames.stamps_ns + shift_ns, labels.stamps_ns, within_ns)
        if (shifted >= 0).sum() > max((pairs >= 0).sum(), half):
            return shifted, (
                f"the stamps of {labels.topic} are shifted by {shift_ns / 1e9:+.3f} s from those "
                f"of {frames.topic}: they were paired with that taken off"
            )

    paired, equally_many = pairs >= 0, len(in_order) == len(labels.stamps_ns)
    apart = f"the first are {(labels.stamps_ns[0] - frames.stamps_ns[0]) / 1e9:+.3f} s apart"
    if paired.sum() < half:
        problem = f"the stamps of {topics} do not match ({apart})"
        if not equally_many:
            raise InputError(f"{problem}: give each message its cloud's stamp")
        return in_order, f"{problem}: being as many, they were paired in order"
    is_inexact = (labels.stamps_ns[pairs] != frames.stamps_ns)[paired].any()
    if equally_many and is_inexact and (pairs != in_order)[paired].all():
        raise InputError(
            f"{topics} pair one way by stamp and another in order ({apart}), so one is shifted or "
            "starts late: give each message its cloud's stamp"
        )
    return pairs, None


def _period_ns(times: Times) -> float:
    steps = np.diff(np.unique(times.stamps_ns))
    return float(np.median(steps.astype(float))) if len(steps) else np.inf


def unpaired(pairs: Ints, count: int) -> Ints:
    """Return the numbers, below `count`, of the messages that `pair_frames` gave to no frame."""
    return np.setdiff1d(np.arange(count), pairs)


def _nearest(ours: Ints, theirs: Ints, within_ns: float) -> Ints:
    """Pair each time with the nearest of `theirs`, in rising order, so both can be streamed."""
    order = np.argsort(theirs, kind="stable")
    after = np.searchsorted(theirs[order], ours)
    either = order[np.clip([after - 1, after], 0, len(order) - 1)]
    gaps = np.abs(theirs[either] - ours)
    found = np.where(gaps.min(0) <= within_ns, either[gaps.argmin(0), np.arange(len(ours))], -1)
    return np.where(found > np.maximum.accumulate(np.append(-1, found))[:-1], found, -1)


def moved(objects: Objects, matrix: Floats) -> Objects:
    """Apply a 4 x 4 transform."""
    poses = objects.poses.copy()
    if len(poses):
        poses[:, :3] = poses[:, :3] @ matrix[:3, :3].T + matrix[:3, 3]
        poses[:, 6:] = (
            Rotation.from_matrix(matrix[:3, :3]) * Rotation.from_quat(poses[:, 6:])
        ).as_quat()
    return replace(objects, poses=poses)


def common_level(ours: Objects, truth: Objects) -> Level:
    """Return a frame in which the true boxes stand upright. Ours say which of its axes is up."""
    up = np.array([0.0, 0, 1])
    if len(ours.poses):
        up = _axes(ours)[0, :, 2]
    if len(truth.poses):
        axes = _axes(truth)[0]
        leaning = up @ axes if len(ours.poses) else np.eye(3)[2]
        up = axes[:, np.abs(leaning).argmax()] * np.sign(leaning[np.abs(leaning).argmax()])
    return Level(up, 0.0)


def upright(objects: Objects, level: Level) -> Floats:
    """Return [K, 7] in the levelled frame. A box's height is along its most upright axis."""
    if not len(objects.poses):
        return np.zeros((0, 7))
    axes, rows = level.rotation @ _axes(objects), np.arange(len(objects.poses))[:, None]
    order = (np.abs(axes[:, 2]).argmax(1)[:, None] + (1, 2, 0)) % 3
    ahead = axes[rows[:, 0], :, order[:, 0]]
    return np.column_stack(
        [
            level.levelled(objects.poses[:, :3]),
            objects.poses[rows, 3 + order],
            np.arctan2(ahead[:, 1], ahead[:, 0]),
        ]
    )


def _axes(objects: Objects) -> Floats:
    return Rotation.from_quat(objects.poses[:, 6:]).as_matrix()
