"""Truth and answers brought into one time base and one upright frame."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.spatial.transform import Rotation

from gbnet_ros.arrays import Floats, Ints
from gbnet_ros.errors import InputError
from gbnet_ros.evaluation.truth import Objects
from gbnet_ros.geometry.levelling import Level


class Times(NamedTuple):
    """When each of a topic's messages was stamped, and when it was recorded."""

    topic: str
    stamps_ns: Ints
    recorded_ns: Ints


def pair_frames(frames: Times, labels: Times) -> tuple[Ints, str | None]:
    """Return each frame's label message, or -1; and what was done about shifted stamps."""
    if np.array_equal(frames.stamps_ns, labels.stamps_ns):
        return np.arange(len(frames.stamps_ns)), None
    steps = np.diff(np.unique(frames.stamps_ns)), np.diff(np.unique(labels.stamps_ns))
    within_ns = 0.3 * min((np.median(own.astype(float)) for own in steps if len(own)), default=1e8)
    plain = _nearest(frames.stamps_ns, labels.stamps_ns, within_ns)
    # Messages that were recorded together belong together, whatever their stamps say.
    together = _nearest(frames.recorded_ns, labels.recorded_ns, within_ns)
    shifts = (labels.stamps_ns[together] - frames.stamps_ns)[together >= 0]
    fewer = min(len(frames.stamps_ns), len(labels.stamps_ns))
    exact = (plain >= 0).sum() >= fewer / 2 and np.array_equal(
        labels.stamps_ns[plain[plain >= 0]], frames.stamps_ns[plain >= 0]
    )
    candidates = [int(np.sort(shifts)[len(shifts) // 2])] if len(shifts) >= fewer / 2 else []
    if len(frames.stamps_ns) == len(labels.stamps_ns) and not exact:
        candidates.append(int(labels.stamps_ns[0] - frames.stamps_ns[0]))
    for shift_ns in candidates:
        shifted = _nearest(frames.stamps_ns + shift_ns, labels.stamps_ns, within_ns)
        if (shifted >= 0).sum() > max((plain >= 0).sum(), 0.9 * fewer - 1):
            return shifted, (
                f"the stamps of {labels.topic} are shifted by {shift_ns / 1e9:+.3f} s from those "
                f"of {frames.topic}: they were paired with that taken off"
            )
    if (plain >= 0).sum() < fewer / 2:
        if len(frames.stamps_ns) == len(labels.stamps_ns):
            return np.arange(fewer), (
                f"the stamps of {labels.topic} do not match those of {frames.topic}: being as "
                "many, they were paired in order"
            )
        apart_s = (labels.stamps_ns[0] - frames.stamps_ns[0]) / 1e9
        raise InputError(
            f"the stamps of {labels.topic} do not match those of {frames.topic} (the first are "
            f"{apart_s:+.3f} s apart): give each message its cloud's stamp"
        )
    return plain, None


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
