"""Objects followed from cloud to cloud: ids, velocities, steady boxes and steady names."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_matrix
from scipy.sparse.csgraph import min_weight_full_bipartite_matching
from scipy.spatial import KDTree

from gbnet_ros.arrays import Floats, Ints
from gbnet_ros.config import Config
from gbnet_ros.geometry.boxes import longest_first, turn, wrap
from gbnet_ros.recognition import Evidence, Vocabulary

Tracks = NDArray[np.void]
_CANDIDATES = 6
_GATE = 12.0  # squared standard deviations
_NEW_TRACK_COST = 7.0
_ACCELERATION = 4.0  # m/s2
_TURN_ACCELERATION = 0.15  # rad/s2 of the sensor, which swings far objects
_BIRTH_SPEED = 8.0  # m/s, about the scene's own motion
_CLASS_MEMORY = 0.8


@dataclass(frozen=True)
class Tracked:
    """One row for each object of this cloud, in the order of its evidence."""

    ids: Ints
    classes: Ints
    scores: Floats
    boxes: Floats  # [K, 7]
    velocities: Floats  # [K, 2]; NaN until an object has been seen twice


class Tracker:
    """A constant-velocity Kalman filter for each object, in any frame whose z is up.

    Only what the current cloud shows is returned; a hidden object keeps its id for a while.
    """

    def __init__(self, vocabulary: Vocabulary) -> None:
        self._vocabulary = vocabulary
        self._layout = np.dtype(
            [
                ("id", np.int64),
                ("box", float, 7),
                ("velocity", float, 2),
                ("variance", float, 3),  # of position, between the two, of velocity; for each axis
                ("chances", float, (len(vocabulary.names),)),
                ("fit", float),
                ("class_weight", float),
                ("shape_weight", float),
                ("extent", float, 2),  # logarithms of the seen width and height
                ("boxed", bool),
                ("hits", np.int64),
                ("misses", np.int64),
                ("unseen_s", float),
            ],
            align=True,
        )
        self.reset()

    def reset(self) -> None:
        """Begin a new sequence, whose ids count from 1."""
        self.forget()
        self._stamp_ns = 0
        self._next_id = 1

    def forget(self) -> None:
        """End all tracks. Their ids are not used again."""
        self._tracks: Tracks = np.zeros(0, self._layout)
        self._flow: Floats = np.zeros(3)

    def update(
        self, evidence: Evidence, stamp_ns: int, sensor_xy: Floats, config: Config
    ) -> Tracked:
        if stamp_ns < self._stamp_ns:
            self.reset()
        step_s = (stamp_ns - self._stamp_ns) / 1e9
        self._stamp_ns = stamp_ns
        old = self._predict(step_s, sensor_xy, config.tracking.max_gap_s)
        new = self._observe(evidence, config.objects.min_score)
        rows, columns = self._associate(old, new, evidence)
        new[columns] = self._correct(
            old[rows], new[columns], evidence.take(columns), config.objects.min_score
        )
        self._flow = _scene_flow(new[new["hits"] > 1], sensor_xy)

        born = new["hits"] == 1
        new["id"][born] = self._new_ids(int(born.sum()))
        flow = _flow_at(self._flow, new["box"][:, :2] - sensor_xy)
        new["velocity"][born] = flow[born]
        # A box has no front, until it moves through the scene.
        backwards = turn(new["velocity"] - flow, -new["box"][:, 6])[:, 0] < -1.5
        new["box"][:, 6] = wrap(
            new["box"][:, 6] + np.pi * (backwards & (new["hits"] > 3)), 2 * np.pi
        )
        self._tracks = np.concatenate([new, np.delete(old, rows)])
        classes, scores = self._vocabulary.name(
            new["chances"], new["fit"], config.objects.min_score
        )
        return Tracked(
            new["id"], classes, scores, new["box"], np.where(born[:, None], np.nan, new["velocity"])
        )

    def with_untracked(self, tracked: Tracked, evidence: Evidence, rows: Ints) -> Tracked:
        """Return `rows` of `tracked`. Those past its end are `unknown` objects, for this frame."""
        new = rows >= len(tracked.ids)
        if not new.any():
            return tracked
        old = np.where(new, 0, rows)
        ids, classes, scores = tracked.ids[old], tracked.classes[old], tracked.scores[old]
        boxes, velocities = tracked.boxes[old], tracked.velocities[old]
        ids[new], boxes[new] = self._new_ids(int(new.sum())), longest_first(evidence.seen[new])
        classes[new], scores[new], velocities[new] = self._vocabulary.unknown.argmax(), 1, np.nan
        return Tracked(ids, classes, scores, boxes, velocities)

    def _new_ids(self, count: int) -> Ints:
        self._next_id += count
        return np.arange(self._next_id - count, self._next_id)

    def _predict(self, step_s: float, sensor_xy: Floats, max_gap_s: float) -> Tracks:
        tracks = self._tracks
        tracks["unseen_s"] += step_s
        tracks["misses"] += 1
        slow_sensor = (tracks["misses"] <= 2) & (step_s <= 2)
        # What was seen once and not again was more likely a flicker than a hidden object.
        tracks = tracks[slow_sensor | ((tracks["unseen_s"] <= max_gap_s) & (tracks["hits"] > 1))]
        offsets = tracks["box"][:, :2] - sensor_xy
        tracks["box"][:, :2] += step_s * tracks["velocity"]
        tracks["box"][:, 6] += step_s * self._flow[2]
        push = _ACCELERATION**2 + _TURN_ACCELERATION**2 * (offsets**2).sum(1)
        pp, pv, vv = tracks["variance"].T
        tracks["variance"] = np.column_stack(
            [
                pp + 2 * step_s * pv + step_s**2 * vv + push * step_s**4 / 4,
                pv + step_s * vv + push * step_s**3 / 2,
                vv + push * step_s**2,
            ]
        )
        return tracks

    def _observe(self, evidence: Evidence, min_score: float) -> Tracks:
        """Return the tracks that these objects would begin."""
        new = np.zeros(len(evidence.fit), self._layout)
        new["chances"], new["fit"], new["hits"] = evidence.chances, evidence.fit, 1
        new["class_weight"] = evidence.chances.max(1) ** 2
        new["extent"] = np.log(
            np.column_stack([np.hypot(*evidence.seen[:, 3:5].T), evidence.seen[:, 5]]) + 0.5
        )
        new["boxed"] = self._vocabulary.boxed[
            self._vocabulary.name(evidence.chances, evidence.fit, min_score)[0]
        ]
        new["box"], new["variance"][:, 0], new["shape_weight"] = self._measure(
            evidence, new["boxed"]
        )
        new["variance"][:, 2] = (_BIRTH_SPEED if len(self._tracks) else 2 * _BIRTH_SPEED) ** 2
        return new

    def _measure(self, evidence: Evidence, boxed: np.ndarray) -> tuple[Floats, Floats, Floats]:
        """Return whole or seen boxes, their centres' variance, and their shapes' worth."""
        boxes = longest_first(np.where(boxed[:, None], evidence.whole, evidence.seen))
        trust = np.where(boxed, evidence.fit * (evidence.chances @ self._vocabulary.boxed), 0.2)
        return boxes, (0.1 + boxes[:, 3] * (0.02 + 0.16 * (1 - trust))) ** 2, 0.02 + trust**2

    def _associate(self, old: Tracks, new: Tracks, evidence: Evidence) -> tuple[Ints, Ints]:
        """Pair tracks with objects at least cost. Each track considers only its nearest few."""
        if not len(old) or not len(new):
            return np.zeros(0, int), np.zeros(0, int)
        count = min(_CANDIDATES, len(new))
        _, near = KDTree(new["box"][:, :2]).query(old["box"][:, :2], k=range(1, count + 1))
        # The object may have been named differently: try its whole and its seen centre.
        centres = np.stack([new["box"][:, :2], evidence.seen[:, :2], evidence.whole[:, :2]])
        kind = np.where(old["boxed"], 2, 1)[:, None]
        apart = np.minimum(
            *(((centres[k, near] - old["box"][:, None, :2]) ** 2).sum(-1) for k in (0, kind))
        )
        variance = old["variance"][:, :1] + new["variance"][:, 0][near]
        alike = np.sqrt(old["chances"][:, None] * new["chances"][near]).sum(-1)
        cost = (
            apart / variance / 2
            + np.log(variance) / 2
            - 1.5 * np.log(alike + 0.02)
            + 2.5 * np.abs(old["extent"][:, None] - new["extent"][near]).sum(-1)
            - 0.15 * old["hits"][:, None].clip(max=8)
            + 0.2 * (old["misses"][:, None] - 1)
        )
        cost[apart > _GATE * variance] = 2 * _NEW_TRACK_COST
        # Each track also has a column of its own, which means unseen. Weights must be above 0.
        weights = np.column_stack([cost, np.full(len(old), _NEW_TRACK_COST)]) + 20
        columns = np.column_stack([near, len(new) + np.arange(len(old))])
        graph = csr_matrix(
            (weights.ravel(), columns.ravel(), np.arange(len(old) + 1) * (count + 1))
        )
        rows, matches = min_weight_full_bipartite_matching(graph)
        return rows[matches < len(new)], matches[matches < len(new)]

    def _correct(self, old: Tracks, new: Tracks, evidence: Evidence, min_score: float) -> Tracks:
        new["id"], new["hits"] = old["id"], old["hits"] + 1
        weight = _CLASS_MEMORY * old["class_weight"] + new["class_weight"]
        share = new["class_weight"] / weight
        new["chances"] = old["chances"] + share[:, None] * (new["chances"] - old["chances"])
        new["fit"], new["class_weight"] = old["fit"] + share * (new["fit"] - old["fit"]), weight
        new["boxed"] = self._vocabulary.boxed[
            self._vocabulary.name(new["chances"], new["fit"], min_score)[0]
        ]
        measured, noise, worth = self._measure(evidence, new["boxed"])

        # When the name changes, so does the kind of box, and that jump is not motion.
        renamed = new["boxed"] != old["boxed"]
        jump = (evidence.whole - evidence.seen)[:, :2] * (new["boxed"].astype(int) - old["boxed"])[
            :, None
        ]
        predicted = old["box"][:, :2] + jump
        pp, pv, vv = old["variance"].T
        gain, velocity_gain = pp / (pp + noise), pv / (pp + noise)
        surprise = measured[:, :2] - predicted
        new["velocity"] = old["velocity"] + velocity_gain[:, None] * surprise
        new["variance"] = np.column_stack(
            [(1 - gain) * pp, (1 - gain) * pv, vv - velocity_gain * pv]
        )

        # A long wall or hedge is its points, so its box follows them exactly.
        memory = np.where(
            renamed | (~new["boxed"] & (measured[:, 3] > 2)), 0, 0.85 * old["shape_weight"]
        )
        new["box"], new["shape_weight"] = _blend(old["box"], memory, measured, worth)
        new["box"][:, :2] = np.where(
            new["boxed"][:, None], predicted + gain[:, None] * surprise, measured[:, :2]
        )
        return new


def _blend(old: Floats, memory: Floats, new: Floats, worth: Floats) -> tuple[Floats, Floats]:
    """Move the size and heading of `old` towards `new`, and return the weight behind the result."""
    across = np.abs(wrap(new[:, 6] - old[:, 6], np.pi)) > np.pi / 4
    # A squarish box turned by a right angle is the same box. Of two long ones, the heavier wins.
    squarish = new[:, 3] < 1.4 * new[:, 4]
    swap, dispute = across & squarish, across & ~squarish
    new = np.where(swap[:, None], new[:, [0, 1, 2, 4, 3, 5, 6]] + np.eye(7)[6] * np.pi / 2, new)
    share = np.where(dispute, worth > memory, worth / (memory + worth))
    boxes = old + share[:, None] * (new - old)
    # Objects turn and roads climb, so heading and height above the road follow more closely.
    quick = 1 - (1 - share) ** 2.5
    boxes[:, 2] = old[:, 2] + np.maximum(quick, 0.5) * (new[:, 2] - old[:, 2])
    boxes[:, 6] = old[:, 6] + quick * wrap(new[:, 6] - old[:, 6], np.pi)
    boxes[:, 3:5] = np.where(
        (boxes[:, 4] > boxes[:, 3])[:, None], boxes[:, 3:5].max(1, keepdims=True), boxes[:, 3:5]
    )
    return boxes, np.where(dispute, np.abs(memory - worth), memory + worth)


def _scene_flow(tracks: Tracks, sensor_xy: Floats) -> Floats:
    """Return the motion that most tracks share: m/s along x and y, and rad/s about the sensor.

    Most things stand still, so this is the sensor's own motion, reversed. New tracks start with it.
    """
    if len(tracks) < 5:
        return np.zeros(3)
    offsets, velocities = tracks["box"][:, :2] - sensor_xy, tracks["velocity"]
    design = np.stack([_flow_at(unit, offsets) for unit in np.eye(3)], axis=-1)
    flow = np.append(np.median(velocities, axis=0), 0)
    for scale in (4.0, 2.0, 1.0):
        weights = (
            1
            / (tracks["variance"][:, 2] + scale**2 + ((velocities - design @ flow) ** 2).sum(1))
            ** 2
        )
        rows = (design * weights[:, None, None]).reshape(-1, 3).T
        flow = np.linalg.solve(
            rows @ design.reshape(-1, 3) + 1e-9 * np.eye(3), rows @ velocities.ravel()
        )
    return flow


def _flow_at(flow: Floats, offsets: Floats) -> Floats:
    return flow[:2] + flow[2] * offsets[:, ::-1] * (-1, 1)
