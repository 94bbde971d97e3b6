"""Objects followed from cloud to cloud: ids, velocities, steady boxes and steady names."""

import numpy as np
from scipy.spatial.distance import cdist

from gbnet_ros.config import Config
from gbnet_ros.detection.candidates import Candidates, ClassMap
from gbnet_ros.geometry.boxes import turn, wrap
from gbnet_ros.tracking.association import associate
from gbnet_ros.tracking.evidence import Evidence
from gbnet_ros.tracking.filter import correct, observe, predict
from gbnet_ros.tracking.motion import measure_motion
from gbnet_ros.tracking.state import MOVING, STANDING, Tracks, empty_tracks, join
from gbnet_ros.utils.arrays import Floats

_ROAD_USERS = ("car", "truck", "pedestrian", "cyclist", "person")
# A box has no front, until it has moved through the scene this fast for this many frames.
_HEADING_SPEED_M_S, _HEADING_HITS = 1.5, 3
# With a slow sensor, a track outlives `tracking.max_gap_s` by this many frames of this length.
_GRACE_FRAMES, MAX_FRAME_S = 2, 2
_MIN_HIDDEN_HITS = 4  # what was seen less often is not carried on
_REMAINDER_M = 0.6  # how far the centre of a split-off part strays between clouds


class Tracker:
    """Multi-object tracking by detection, in a still frame whose z is up, at a street's scale.

    Only what the current cloud shows is returned; a hidden object keeps its id for a while.
    """

    def __init__(self, class_map: ClassMap) -> None:
        self._class_map = class_map
        self._is_road_user = np.isin(class_map.names, _ROAD_USERS)
        self.reset()

    def reset(self) -> None:
        """Begin a new sequence, whose ids count from 1."""
        self.forget()
        self._time_ns = 0
        self._next_id = 1

    def forget(self) -> None:
        """End all tracks. Their ids are not used again."""
        self._seen = self._unseen = empty_tracks(0, len(self._class_map.names))

    def update(
        self,
        candidates: Candidates,
        time_ns: int,
        sensor_xy: Floats,
        config: Config,
        evidence: Evidence | None = None,
    ) -> Tracks:
        """Return the track of each candidate. With no `evidence`, there are only the boxes."""
        if time_ns < self._time_ns:
            self.reset()
        step_s, self._time_ns = (time_ns - self._time_ns) / 1e9, time_ns
        class_map, min_score = self._class_map, config.objects.min_score
        old = self._survivors(step_s, config.tracking.max_gap_s)
        predict(old, step_s, None if evidence and evidence.is_grounded else sensor_xy)
        new = observe(candidates, class_map, min_score)
        rows, columns = associate(old, new, candidates)
        matched, expected = old.take(rows), np.zeros((len(new), 2))
        expected[columns] = matched["velocity"]
        found = candidates.take(columns)
        new.put(columns, correct(matched, new.take(columns), found, class_map, min_score))
        self._number(new)
        if evidence and len(new):
            measure_motion(new, expected, evidence, step_s)

        backwards = turn(new["velocity"], -new["box"][:, 6])[:, 0] < -_HEADING_SPEED_M_S
        flipped = backwards & (new["hits"] > _HEADING_HITS) & (new["motion"] != STANDING)
        new["box"][:, 6] = wrap(new["box"][:, 6] + np.pi * flipped, 2 * np.pi)
        self._seen, self._unseen = new, old.take(np.delete(np.arange(len(old)), rows))
        return new

    def adopt(self, remainders: Candidates, config: Config) -> Tracks:
        """Return tracks for parts that were split off this cloud's objects after `update`.

        Each goes on with the nearest nameless track that was left over, if that is mutual.
        """
        new, old = observe(remainders, self._class_map, config.objects.min_score), self._unseen
        if len(old):
            apart = cdist(new["box"][:, :2], old["box"][:, :2])
            apart[:, ~self._class_map.unknown[old["class"]]] = np.inf
            rows = apart.argmin(1)
            mutual = apart.argmin(0)[rows] == np.arange(len(new))
            columns = np.flatnonzero(mutual & (apart.min(1) < _REMAINDER_M))
            for key in ("id", "velocity", "covariance", "motion", "evidence_s"):
                new[key][columns] = old[key][rows[columns]]
            new["hits"][columns] += old["hits"][rows[columns]]
            self._unseen = old.take(np.delete(np.arange(len(old)), rows[columns]))
        self._number(new)
        self._seen = join(self._seen, new)
        return new

    def hidden(self) -> Tracks:
        """Return the road users and movers that this cloud does not show, as predicted."""
        old, seen = self._unseen, self._seen
        matters = self._is_road_user[old["class"]] | (old["motion"] == MOVING)
        old = old.take(np.flatnonzero(matters & (old["hits"] >= _MIN_HIDDEN_HITS)))
        if not len(old):
            return old
        # One that overlaps a road user so far is that road user, under a new id.
        taken = seen["box"][self._is_road_user[seen["class"]]]
        near = (
            cdist(old["box"][:, :2], taken[:, :2]) < np.maximum(taken[:, 4], old["box"][:, 4:5]) / 2
        )
        return old.take(np.flatnonzero(~near.any(1)))

    def add_velocity(self, twist: Floats, sensor_xy: Floats) -> None:
        """Mend the velocities, when the sensor proves to have `twist` more than was assumed."""
        for tracks in (self._seen, self._unseen):
            more = twist_at(twist, tracks["box"][:, :2] - sensor_xy)
            tracks["velocity"] += more * (tracks["hits"] > 1)[:, None]

    def _number(self, tracks: Tracks) -> None:
        born = np.flatnonzero(tracks["hits"] == 1)
        tracks["id"][born] = self._next_id + np.arange(len(born))
        self._next_id += len(born)

    def _survivors(self, step_s: float, max_gap_s: float) -> Tracks:
        tracks = join(self._seen, self._unseen)
        tracks["unseen_s"] += step_s
        tracks["misses"] += 1
        in_grace = (tracks["misses"] <= _GRACE_FRAMES) & (step_s <= MAX_FRAME_S)
        # What was seen once and not again was more likely a flicker than a hidden object.
        alive = in_grace | ((tracks["unseen_s"] <= max_gap_s) & (tracks["hits"] > 1))
        return tracks.take(np.flatnonzero(alive))


def twist_at(twist: Floats, offsets: Floats) -> Floats:
    """Return the velocity [K, 2] of places at `offsets` on a body with `twist` (x, y, yaw)."""
    return twist[:2] + twist[2] * offsets[:, ::-1] * (-1, 1)
