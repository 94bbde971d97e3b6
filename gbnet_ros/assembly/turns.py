"""Joins the messages of a LiDAR that sends each turn in parts, as simulators and some drivers do.

A narrow sensor covers the same bearings each time, and is passed straight on. One that sends parts
covers other bearings in each message, and sweeps them as fast as a LiDAR turns.
"""

from typing import NamedTuple

import numpy as np

from gbnet_ros.assembly.scans import Message, Scan, sample_rows, step_ns
from gbnet_ros.utils.arrays import Floats, Mask

_BEARINGS = np.linspace(-np.pi, np.pi, 720, endpoint=False)
_MAX_GAP = np.radians(10)  # Sampled returns that are nearer than this cover what lies between.
_WHOLE_SHARE = 0.95
_MOVED_SHARE = 0.6  # of the bearings that could have changed, from one message to the next
_MIN_TURNS_PER_S = 3  # Spinning LiDARs turn at 5 to 20 Hz; nothing in a scene goes by that fast.
_MAX_TURN_NS = 10**9 // _MIN_TURNS_PER_S
_MAX_PARTS = 2000  # A 128-beam LiDAR sends up to 1,800 packets in a turn.
_REPEATS = 3  # After this many messages in a row with the same bearings, they are whole scans.


class _Part(NamedTuple):
    message: Message
    covered: Mask  # for each of _BEARINGS


class TurnJoiner:
    """Serves one sensor."""

    def __init__(self) -> None:
        self._last: _Part | None = None
        self._held: list[_Part] = []
        self._covered = np.zeros(len(_BEARINGS), bool)  # by those held
        self._turn_before: list[_Part] = []
        self._repeats = _REPEATS

    def add(self, message: Message) -> list[Scan]:
        """Return the scans that this message completes."""
        part = _Part(message, _coverage(message.cloud.xyz))
        last, self._last = self._last, part
        if last and step_ns(last.message.cloud, message.cloud) < 0:  # A bag has looped.
            self._release()
            self._turn_before, last = [], None
        in_parts = self._repeats < _REPEATS
        if part.covered.mean() > _WHOLE_SHARE:
            self._repeats = _REPEATS
        elif last and _has_swept_on(last, part):
            self._repeats = 0
            if not in_parts:  # That one went out alone, but it began this turn.
                self._hold(last)
        elif part.covered.any():
            self._repeats += 1
        if self._repeats >= _REPEATS:
            scans, self._turn_before = self.flush(), []
            return [*scans, Scan((message,))]

        scans = self.flush() if self._begins_another_turn(part) else []
        self._hold(part)
        return scans + self.flush() if _is_whole(self._covered, part) else scans

    def flush(self) -> list[Scan]:
        """Close the turn. Where a part is lacking, that of the turn before stands in."""
        stale = [part for part in self._turn_before if _is_new(part.covered, self._covered)]
        if not self._held:
            return []
        self._turn_before = self._release()
        scan = Scan(tuple(part.message for part in stale + self._turn_before))
        warning = f"a part of a turn of {scan.name} did not come: the turn before stands in for it"
        return [Scan(scan.parts, (warning,)) if stale else scan]

    def _begins_another_turn(self, part: _Part) -> bool:
        if not self._held:
            return False
        age_ns = step_ns(self._held[0].message.cloud, part.message.cloud)
        if age_ns > _MAX_TURN_NS or len(self._held) >= _MAX_PARTS:
            return True
        is_of_use = _is_new(part.covered, self._covered) or not part.covered.any()
        return not (is_of_use or _is_whole(self._covered | part.covered, part))

    def _hold(self, part: _Part) -> None:
        self._held.append(part)
        self._covered |= part.covered

    def _release(self) -> list[_Part]:
        held, self._held, self._covered = self._held, [], np.zeros(len(_BEARINGS), bool)
        return held


def _coverage(xyz: Floats) -> Mask:
    x, y = xyz.take(sample_rows(len(xyz)), axis=0)[:, :2].T
    valid = np.isfinite(x) & np.isfinite(y) & ((x != 0) | (y != 0))
    bearings = np.sort(np.arctan2(y[valid], x[valid]))
    if not len(bearings):
        return np.zeros(len(_BEARINGS), bool)
    gaps = np.diff(np.concatenate([bearings[-1:] - 2 * np.pi, bearings, bearings[:1] + 2 * np.pi]))
    return np.asarray(gaps[np.searchsorted(bearings, _BEARINGS)] < _MAX_GAP)


def _has_swept_on(last: _Part, part: _Part) -> bool:
    """Tell whether the bearings have moved on as those of a turning LiDAR do."""
    before, now = last.covered, part.covered
    moved = min(np.mean(now & ~before), np.mean(before & ~now))
    width = max(before.mean(), now.mean())
    step_s = step_ns(last.message.cloud, part.message.cloud) / 1e9
    return bool(
        width <= _WHOLE_SHARE
        and moved > _MOVED_SHARE * min(before.mean(), now.mean(), 1 - width)
        and width >= _MIN_TURNS_PER_S * step_s
    )


def _is_new(covered: Mask, held: Mask) -> bool:
    return bool(2 * np.count_nonzero(covered & ~held) > np.count_nonzero(covered))


def _is_whole(covered: Mask, part: _Part) -> bool:
    """Tell whether no room is left in the turn for another part like this one."""
    places = np.flatnonzero(covered)
    gaps = np.diff(places, append=places[:1] + len(covered)) - 1
    room = gaps.max() / len(covered) if len(gaps) else 1
    return bool(room < min(1 - _WHOLE_SHARE, part.covered.mean() / 2))
