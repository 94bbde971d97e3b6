"""What an object's own points say of its motion: space seen free, and registration."""

from dataclasses import dataclass

import numpy as np

from gbnet_ros.geometry.boxes import yaw_matrix
from gbnet_ros.tracking.free_space import FREE, OCCUPIED
from gbnet_ros.tracking.registration import compose, invert
from gbnet_ros.tracking.shifts import measure_shifts
from gbnet_ros.tracking.views import View
from gbnet_ros.utils.arrays import Floats, Ints, Mask, kernel

_MIN_FREE, _MIN_FREE_SHARE = 2, 0.08  # probes that lie in free space, of those that were seen
_PLAIN_FREE, _PLAIN_FREE_SHARE = 8, 0.6
_ALL_SHARE = 0.95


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

    def is_upright(self) -> Mask:
        """Tell which objects have a pillar. A lone ring on a kerb or a crown follows the sensor."""
        view = self._view
        return np.bincount(view.pillars.owners + 1, minlength=len(view.moments) + 1)[1:] > 0

    def occupancy(self, ids: Ints) -> Occupancy:
        """Take the id of each of the view's objects."""
        view, oldest = self._view, self._earlier[0]
        verdicts = oldest.image.look(view.probes, compose(invert(oldest.pose), view.pose))
        entered = np.bincount(3 * view.probe_owners + verdicts, minlength=3 * len(ids))
        # What is all where it was has left no place. The rest is sought where it was longest ago.
        is_where_it_was = entered[OCCUPIED::3] >= _ALL_SHARE * entered.reshape(-1, 3).sum(1)
        left, wanted = np.zeros_like(entered), np.where(is_where_it_was, -1, ids)
        for before in self._earlier:
            probes, owners = _claim(before.probes, before.probe_owners, before.ids, wanted)
            verdicts = view.image.look(probes, compose(invert(view.pose), before.pose))
            left += np.bincount(3 * owners + verdicts, minlength=len(left))
        counts = np.stack([entered, left]).reshape(2, -1, 3)
        free, occupied = counts[..., FREE], counts[..., OCCUPIED]
        displaced = (free >= _MIN_FREE) & (free >= _MIN_FREE_SHARE * (free + occupied))
        plainly = (free >= _PLAIN_FREE) & (free >= _PLAIN_FREE_SHARE * (free + occupied))
        return Occupancy(
            displaced.max(0), plainly.max(0), (occupied / counts.sum(-1).clip(1)).max(0)
        )

    def velocities(self, rows: Ints, ids: Ints, expected: Floats) -> tuple[Floats, Floats]:
        """Measure the velocities [R, 2] of the objects at `rows`, in the frame of the tracks.

        Also return their information matrices [R, 2, 2], which are zero where nothing is known.
        """
        view, before = self._view, self._earlier[-1]
        age_s, old = view.time_s - before.time_s, _find(before.ids, ids)
        velocities, information = np.zeros((len(rows), 2)), np.zeros((len(rows), 2, 2))
        if len(seen := np.flatnonzero(old >= 0)):
            axes = yaw_matrix(before.pose[2])[:2, :2]
            ways = expected[seen] @ axes * age_s
            shifts, sure = measure_shifts(before, view, old[seen], rows[seen], ways)
            velocities[seen] = shifts @ axes.T / age_s
            information[seen] = axes @ sure @ axes.T * age_s**2
        return velocities, information


@kernel
def _find(ids: Ints, wanted: Ints) -> Ints:
    """Return where each of `wanted` stands among `ids`, or -1. Negative ids are passed over."""
    size = 2 * len(ids) + 1
    heads, links, rows = np.full(size, -1), np.full(len(ids), -1), np.full(len(wanted), -1)
    for row in range(len(ids)):
        if ids[row] >= 0:
            links[row], heads[ids[row] % size] = heads[ids[row] % size], row
    for n in range(len(wanted)):
        row = heads[wanted[n] % size]
        while row >= 0 and ids[row] != wanted[n]:
            row = links[row]
        rows[n] = row
    return rows


@kernel
def _claim(probes: Floats, owners: Ints, ids: Ints, wanted: Ints) -> tuple[Floats, Ints]:
    """Return the probes of the `wanted` ids, and each one's row in it. Strike those ids out."""
    rows = _find(wanted, ids)
    chosen, claimants, count = np.empty_like(probes), np.empty_like(owners), 0
    for p in range(len(probes)):
        row = rows[owners[p]]
        if row >= 0:
            for axis in range(3):
                chosen[count, axis] = probes[p, axis]
            claimants[count], wanted[row], count = row, -1, count + 1
    return chosen[:count], claimants[:count]
