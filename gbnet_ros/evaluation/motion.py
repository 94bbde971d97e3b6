"""False motion and velocity error, against true velocities over the ground."""

from array import array
from collections import defaultdict
from typing import Any

import numpy as np

from gbnet_ros.evaluation.boxes import FrameMatches
from gbnet_ros.geometry.boxes import contains
from gbnet_ros.result import UNKNOWN
from gbnet_ros.utils.arrays import Floats

_WITHIN_M = 30
_FALSE_M_S = 0.5  # a standing thing that is given more has false motion
# True velocities are differences of labelled boxes, so those between these two are not judged.
_STANDING_M_S, _MOVING_M_S = 0.3, 1.0
_CLEAR_M = 0.5  # scenery is this far from any labelled thing that can move
_VEHICLES = ("car", "truck")


class MotionScore:
    def __init__(self) -> None:
        #: For each kind of thing, a pair for each box: the speed given, or NaN, and the true one.
        self._speeds: dict[str, array] = defaultdict(lambda: array("d"))
        self._errors: dict[str, array] = defaultdict(lambda: array("d"))

    def add(self, matches: FrameMatches, velocities: Floats, true_velocities: Floats) -> None:
        """Take velocities [K, 3] for a frame's boxes, and for its true ones; NaN where unknown."""
        true_speeds, flat = np.linalg.norm(true_velocities, axis=1), (1, 1, 0)
        inert = (np.array(matches.truth_names, object) == UNKNOWN) & (true_speeds < _STANDING_M_S)
        footprints = matches.truth[~inert] * (*flat, 1, 1, 1, 1)
        scenery = contains(footprints, matches.boxes[:, :3] * flat, _CLEAR_M).sum(0) == 0
        for n in np.flatnonzero(np.hypot(*matches.boxes[:, :2].T) <= _WITHIN_M):
            found = matches.identities[n]
            name = matches.truth_names[found] if found >= 0 else ""
            if scenery[n]:
                self.add_one("scenery", velocities[n], np.zeros(3))
            elif name in (*_VEHICLES, "pedestrian", "cyclist"):
                self.add_one(name, velocities[n], true_velocities[found])

    def add_one(self, name: str, velocity: Floats, true_velocity: Floats) -> None:
        """Take one box, on a thing whose true class is `name`, or that is `scenery`."""
        kind, true_speed = "vehicle" if name in _VEHICLES else name, np.linalg.norm(true_velocity)
        if true_speed < _STANDING_M_S:
            kind = {"scenery": kind, "vehicle": "parked_vehicle"}.get(kind, f"standing_{kind}")
        elif true_speed > _MOVING_M_S:
            kind = f"moving_{kind}"
            self._errors[kind].append(np.linalg.norm(np.nan_to_num(velocity) - true_velocity))
        else:
            return
        self._speeds[kind].extend((np.linalg.norm(velocity), true_speed))

    def figures(self) -> dict[str, Any]:
        """A velocity that is unknown counts as zero, and in `undecided`."""
        motion = {}
        for kind, pairs in sorted(self._speeds.items()):
            given, true = np.reshape(pairs, (-1, 2)).T
            own = {"boxes": len(given), "undecided": float(np.isnan(given).mean())}
            given = np.nan_to_num(given)
            if errors := self._errors.get(kind):
                own["missed_motion"] = float(np.mean(given <= _FALSE_M_S))
                own["speed_error_m_s"] = float(np.median(np.abs(given - true)))
                own["velocity_error_m_s"] = float(np.median(errors))
            else:
                own["false_motion"] = float(np.mean(given > _FALSE_M_S))
            motion[kind] = own
        return {"motion": motion} if motion else {}
