"""What an object's own points say of its motion: space seen free, and registration."""

from dataclasses import dataclass

import numpy as np

from gbnet_ros.geometry.boxes import turn, wrap, yaw_matrix
from gbnet_ros.tracking.free_space import FREE, OCCUPIED
from gbnet_ros.tracking.pillars import NOISE_M
from gbnet_ros.tracking.registration import Sample, compose, fit, invert
from gbnet_ros.tracking.views import View
from gbnet_ros.utils.arrays import Floats, Ints, Mask, kernel

_MIN_FREE, _MIN_FREE_SHARE = 2, 0.08  # probes that lie in free space, of those that were seen
_PLAIN_FREE, _PLAIN_FREE_SHARE = 8, 0.6
# A centroid shifts with the sampling, by this share of the variance of the object's points,
_CENTROID_M, _CENTROID_SHARE = 0.02, 0.06
_PARALLAX_SHARE = 2.0  # by more for each square radian that the line of sight has turned,
_OCCLUSION_SHARE, _STEADY_AREA = 4.0, 0.1  # and for the square of the change in the area seen,
_GROWTH_SHARE = 3.0  # and, like a bar's that grows at one end, with the square of their growth.
_MIN_OUTLINE_M, _MIN_PILLARS, _MAX_PILLARS = 0.35, 4, 32  # a smaller object has only its centroid
_TOLERANCES_M = (0.3, 0.15, 0.08)  # one for each step of ICP
_OUTLINE_M = 0.02  # what no number of pillars averages out: a turn, or a new side in view


@dataclass(frozen=True)
class Occupancy:
    """For each object: whether its place was, or its old place is, seen to be empty."""

    displaced: Mask
    plainly: Mask  # so much of it that leaves or noise are not the cause
    occupied: Floats  # the share of its probes that both clouds have a return at


class Evidence:
    """Compares a view with `earlier` ones, oldest first. The last is the one to register."""

    def __init__(self, view: View, earlier: list[View], *, is_grounded: bool) -> None:
        self._view, self._earlier = view, earlier
        #: Whether the sensor's own motion is known, without which nothing is known to stand.
        self.is_grounded = is_grounded

    def occupancy(self, ids: Ints) -> Occupancy:
        """Take the id of each of the view's objects."""
        view, oldest = self._view, self._earlier[0]
        verdicts = oldest.image.look(view.probes, compose(invert(oldest.pose), view.pose))
        entered = np.bincount(3 * view.probe_owners + verdicts, minlength=3 * len(ids))
        left, wanted = np.zeros_like(entered), ids.copy()
        for before in self._earlier:  # Each track is looked for where it was longest ago.
            rows = before.rows_of(wanted)
            found = np.flatnonzero(rows >= 0)
            now = np.full(len(before.ids), -1)
            now[rows[found]], wanted[found] = found, -1
            owners = now[before.probe_owners]
            probes = before.probes.compress(owners >= 0, 0)
            verdicts = view.image.look(probes, compose(invert(view.pose), before.pose))
            left += np.bincount(3 * owners[owners >= 0] + verdicts, minlength=len(left))
        counts = np.stack([entered, left]).reshape(2, -1, 3)
        free, occupied = counts[..., FREE], counts[..., OCCUPIED]
        displaced = (free >= _MIN_FREE) & (free >= _MIN_FREE_SHARE * (free + occupied))
        plainly = (free >= _PLAIN_FREE) & (free >= _PLAIN_FREE_SHARE * (free + occupied))
        return Occupancy(
            displaced.any(0), plainly.any(0), (occupied / counts.sum(-1).clip(1)).max(0)
        )

    def velocities(self, rows: Ints, ids: Ints, expected: Floats) -> tuple[Floats, Floats]:
        """Measure the velocities [R, 2] of the objects at `rows`, in the frame of the tracks.

        Also return their information matrices [R, 2, 2], which are zero where nothing is known.
        """
        view, before = self._view, self._earlier[-1]
        age_s, old = view.time_s - before.time_s, before.rows_of(ids)
        velocities, information = np.zeros((len(rows), 2)), np.zeros((len(rows), 2, 2))
        if (seen := old >= 0).any():
            axes = yaw_matrix(before.pose[2])[:2, :2]
            shifts, sure = _shifts(
                before, view, old[seen], rows[seen], expected[seen] @ axes * age_s
            )
            velocities[seen] = shifts @ axes.T / age_s
            information[seen] = axes @ sure @ axes.T * age_s**2
        return velocities, information


def _shifts(
    before: View, view: View, old: Ints, new: Ints, expected: Floats
) -> tuple[Floats, Floats]:
    """Return how far each object went, in the axes of `before`, and the information on that."""
    back, then, now = (
        compose(invert(before.pose), view.pose),
        before.moments[old],
        view.moments[new],
    )
    shifts = turn(now[:, 1:3], back[2]) + back[:2] - then[:, 1:3]
    sizes = [np.sqrt(np.abs(m[:, 3] + m[:, 5])) for m in (then, now)]
    share = _CENTROID_SHARE + 1 / then[:, 0] + 1 / now[:, 0]
    areas = [m[:, 0] * (m[:, 1] ** 2 + m[:, 2] ** 2) + 1e-9 for m in (then, now)]
    share += _OCCLUSION_SHARE * (np.abs(np.log(areas[1] / areas[0])) - _STEADY_AREA).clip(0) ** 2
    bearings = [np.arctan2(m[:, 2], m[:, 1]) for m in (then, now)]
    share += _PARALLAX_SHARE * wrap(bearings[1] + back[2] - bearings[0], 2 * np.pi) ** 2
    floor = _CENTROID_M**2 + _GROWTH_SHARE * (sizes[1] - sizes[0]) ** 2
    spread = then[:, [3, 4, 4, 5]].reshape(-1, 2, 2)
    information = np.linalg.inv(spread * share[:, None, None] + floor[:, None, None] * np.eye(2))
    large = np.flatnonzero(sizes[0] > _MIN_OUTLINE_M)
    if len(large):
        starts = np.vstack([expected[large], shifts[large]])
        found, sure = _register(before, view, old[large], new[large], starts, invert(back))
        total = information[large] + sure
        pull = sure @ (found - shifts[large])[..., None]
        shifts[large] += np.linalg.solve(total, pull)[..., 0]
        information[large] = total
    return shifts, information


def _register(
    before: View, view: View, old: Ints, new: Ints, shifts: Floats, step: Floats
) -> tuple[Floats, Floats]:
    """Run ICP on G objects from two `shifts` [2 G, 2] each, and keep the one that fits better."""
    rows, starts = _choose(before.pillars.owners, old, len(before.ids))
    counts, axes = np.diff(starts), yaw_matrix(step[2])[:2, :2]
    xy, information = before.pillars.xy[rows], before.pillars.information(rows)
    twice = (np.concatenate([values, values]) for values in (xy, information))
    sample = Sample(*twice, np.append(starts, starts[1:] + len(rows)), np.append(new, new))
    poses = np.tile(step, (len(shifts), 1))
    for tolerance_m in _TOLERANCES_M:
        poses[:, :2] = step[:2] + shifts @ axes.T
        found = fit(sample, poses, view.pillars, tolerance_m)
        damped = found.hessians[:, :2, :2] + 0.1 * np.eye(2)
        shifts = shifts + np.linalg.solve(damped, found.gradients[:, :2, None])[..., 0]
    totals = np.diff(np.append(0, found.weights.cumsum())[sample.starts]).reshape(2, -1)
    best = np.arange(len(old)) + len(old) * (totals[1] > totals[0] + 1)
    agreement = totals.max(0) / counts.clip(1) * (counts >= _MIN_PILLARS)
    sure = found.hessians[best, :2, :2] * (agreement**2 / NOISE_M**2 / 2)[:, None, None]
    return shifts[best], np.linalg.solve(np.eye(2) + _OUTLINE_M**2 * sure, sure)


@kernel
def _choose(owners: Ints, wanted: Ints, count: int) -> tuple[Ints, Ints]:
    """Return evenly spread rows of each of the `wanted` owners, and where each one's begin."""
    totals, groups = np.zeros(count + 1, np.int64), np.full(count + 1, -1)
    for owner in owners:
        totals[owner] += 1
    starts = np.zeros(len(wanted) + 1, np.int64)
    for g in range(len(wanted)):
        groups[wanted[g]], starts[g + 1] = g, starts[g] + min(totals[wanted[g]], _MAX_PILLARS)
    rows, passed = np.empty(starts[-1], np.int64), np.zeros(len(wanted), np.int64)
    for p in range(len(owners)):
        g = groups[owners[p]]
        if g >= 0:
            rows[starts[g] + passed[g] * (starts[g + 1] - starts[g]) // totals[owners[p]]] = p
            passed[g] += 1
    return rows, starts
