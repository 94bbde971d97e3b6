"""Objects followed from cloud to cloud: ids, velocities, steady boxes and steady names."""

from dataclasses import dataclass

import numpy as np

from gbnet_ros.config import Config
from gbnet_ros.detection.candidates import Candidates, ClassMap
from gbnet_ros.geometry.boxes import longest_first, turn, wrap
from gbnet_ros.tracking.association import associate
from gbnet_ros.tracking.filter import correct, observe, predict
from gbnet_ros.tracking.motion import flow_at, scene_flow
from gbnet_ros.tracking.state import Tracks, empty_tracks
from gbnet_ros.utils.arrays import Floats, Ints

_BIRTH_SPEED_M_S = 8.0  # the deviation about the scene flow; twice that while the flow is unknown
# A box has no front, until it has moved through the scene this fast for this many frames.
_HEADING_SPEED_M_S, _HEADING_HITS = 1.5, 3
# With a slow sensor, a track outlives `tracking.max_gap_s` by this many frames of this length.
_GRACE_FRAMES, _MAX_FRAME_S = 2, 2


@dataclass(frozen=True)
class Tracked:
    """One row for each object of this cloud, in the order of its candidates."""

    ids: Ints
    classes: Ints
    scores: Floats
    boxes: Floats  # [K, 7]
    velocities: Floats  # [K, 2]; NaN until an object has been seen twice


class Tracker:
    """Multi-object tracking by detection, in any frame whose z is up, at a street's scale.

    Only what the current cloud shows is returned; a hidden object keeps its id for a while.
    """

    def __init__(self, class_map: ClassMap) -> None:
        self._class_map = class_map
        self.reset()

    def reset(self) -> None:
        """Begin a new sequence, whose ids count from 1."""
        self.forget()
        self._time_ns = 0
        self._next_id = 1

    def forget(self) -> None:
        """End all tracks. Their ids are not used again."""
        self._tracks = empty_tracks(0, len(self._class_map.names))
        self._flow: Floats = np.zeros(3)

    def update(
        self, candidates: Candidates, time_ns: int, sensor_xy: Floats, config: Config
    ) -> Tracked:
        if time_ns < self._time_ns:
            self.reset()
        step_s, self._time_ns = (time_ns - self._time_ns) / 1e9, time_ns
        class_map, min_score = self._class_map, config.objects.min_score
        old = self._survivors(step_s, config.tracking.max_gap_s)
        predict(old, step_s, sensor_xy, self._flow[2])
        new = observe(candidates, class_map, min_score)
        new["variance"][:, 2] = (_BIRTH_SPEED_M_S * (1 if len(self._tracks) else 2)) ** 2
        rows, columns = associate(old, new, candidates)
        matched = candidates.take(columns)
        new[columns] = correct(old[rows], new[columns], matched, class_map, min_score)

        born = new["hits"] == 1
        self._flow = scene_flow(new[~born], sensor_xy)
        flow = flow_at(self._flow, new["box"][:, :2] - sensor_xy)
        new["id"][born], new["velocity"][born] = self._new_ids(int(born.sum())), flow[born]
        backwards = turn(new["velocity"] - flow, -new["box"][:, 6])[:, 0] < -_HEADING_SPEED_M_S
        flipped = backwards & (new["hits"] > _HEADING_HITS)
        new["box"][:, 6] = wrap(new["box"][:, 6] + np.pi * flipped, 2 * np.pi)
        self._tracks = np.concatenate([new, np.delete(old, rows)])

        classes, scores = class_map.decide(new["class_probs"], new["box_quality"], min_score)
        velocities = np.where(born[:, None], np.nan, new["velocity"])
        return Tracked(new["id"], classes, scores, new["box"], velocities)

    def with_untracked(self, tracked: Tracked, candidates: Candidates, rows: Ints) -> Tracked:
        """Return `rows` of `tracked`. Those past its end are `unknown` objects, for this frame."""
        new = rows >= len(tracked.ids)
        if not new.any():
            return tracked
        old = np.where(new, 0, rows)
        ids, classes, scores = tracked.ids[old], tracked.classes[old], tracked.scores[old]
        boxes, velocities = tracked.boxes[old], tracked.velocities[old]
        ids[new] = self._new_ids(int(new.sum()))
        boxes[new] = longest_first(candidates.visible_boxes[new])
        classes[new], scores[new], velocities[new] = self._class_map.unknown.argmax(), 1, np.nan
        return Tracked(ids, classes, scores, boxes, velocities)

    def _new_ids(self, count: int) -> Ints:
        self._next_id += count
        return np.arange(self._next_id - count, self._next_id)

    def _survivors(self, step_s: float, max_gap_s: float) -> Tracks:
        tracks = self._tracks
        tracks["unseen_s"] += step_s
        tracks["misses"] += 1
        in_grace = (tracks["misses"] <= _GRACE_FRAMES) & (step_s <= _MAX_FRAME_S)
        # What was seen once and not again was more likely a flicker than a hidden object.
        return tracks[in_grace | ((tracks["unseen_s"] <= max_gap_s) & (tracks["hits"] > 1))]
