"""Every figure about boxes, gathered frame by frame."""

from array import array
from collections import Counter, defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any

import numpy as np

from gbnet_ros.datasets.truth import UNLABELLED, Objects, Truth
from gbnet_ros.evaluation.alignment import common_level, upright
from gbnet_ros.evaluation.detection import (
    FALSE,
    IGNORED,
    OVERLAPS,
    Comparison,
    calibration_error,
    precisions,
)
from gbnet_ros.evaluation.points import nested
from gbnet_ros.evaluation.tracking import TrackScore
from gbnet_ros.geometry.boxes import contains
from gbnet_ros.geometry.level import Level
from gbnet_ros.geometry.overlap import iou_bev
from gbnet_ros.result import UNKNOWN
from gbnet_ros.utils.arrays import Floats, Ints, Mask

MISSED, NOTHING = "(missed)", "(nothing)"
# The looser of the two sets of limits in use on KITTI; 0.25 is also SUN RGB-D's.
_VEHICLE_IOU = {"car": 0.5, "truck": 0.5}
_OTHER_IOU = 0.25
_STREET_RANGES_M, _ROOM_RANGES_M = (0, 15, 30, 50, np.inf), (0, 2, 4, np.inf)
_ROOM_REACH_M = 10  # Truth beyond a depth camera's range gets the street's bands.


@dataclass(frozen=True)
class FrameMatches:
    """One frame's boxes, upright in `level`, and how they match in bird's-eye view."""

    level: Level
    boxes: Floats
    names: tuple[str, ...]
    outcomes: Ints  # for each box: the true object that it finds, or FALSE, or IGNORED
    truth: Floats
    truth_names: tuple[str, ...]
    missed: Mask
    identities: Ints  # as `outcomes`, but whatever each box was called


@dataclass
class _Class:
    #: For each overlap, three numbers a box: its score, whether it hit, and its range.
    rows: dict[str, array] = field(default_factory=lambda: defaultdict(lambda: array("d")))
    truth_ranges: array = field(default_factory=lambda: array("d"))
    tracks: TrackScore = field(default_factory=TrackScore)


class BoxScore:
    def __init__(self, min_ious: Mapping[str, float]) -> None:
        self._min_ious = _VEHICLE_IOU | dict(min_ious)
        self._classes: dict[str, _Class] = defaultdict(_Class)
        self._confusion: Counter[tuple[str, str]] = Counter()
        #: The classes that the truth labels, so far.
        self.labelled: set[str] = set()

    def add(self, ours: Objects, truth: Truth) -> FrameMatches:
        theirs, coverage, level = truth.objects, truth.coverage, common_level(ours, truth.objects)
        boxes, true_boxes = upright(ours, level), upright(theirs, level)
        names, true_names = np.array(ours.names, object), np.array(theirs.names, object)
        judged = contains(true_boxes[true_names == UNLABELLED], boxes[:, :3]).sum(0) == 0
        if coverage.view:
            judged &= coverage.view.labels_places(upright(ours, Level(np.eye(3)[2], 0.0)))
        real = (true_names != UNLABELLED) & (true_names != UNKNOWN)
        required, trackable = (
            real & ~np.isin(np.arange(len(real)), listed)
            for listed in (coverage.optional, coverage.untracked)
        )
        self.labelled |= {*coverage.classes, *true_names[required]}
        ranges, true_ranges = (np.hypot(b[:, 0], b[:, 1]) for b in (boxes, true_boxes))

        outcomes = np.full(len(boxes), IGNORED)
        for name in {*ours.names, *theirs.names} - {UNKNOWN, UNLABELLED}:
            d, t = np.flatnonzero(names == name), np.flatnonzero(true_names == name)
            own, min_iou = self._classes[name], self._min_iou(name)
            frame = Comparison(boxes[d], ours.scores[d], judged[d], true_boxes[t], required[t])
            own.truth_ranges.extend(true_ranges[t[required[t]]])
            for kind, overlap in reversed(OVERLAPS.items()):
                found = np.append(t, (IGNORED, FALSE))[frame.match(min_iou, overlap)]
                at = np.where(found >= 0, np.append(true_ranges, (0, 0))[found], ranges[d])
                own.rows[kind].extend(
                    np.column_stack([frame.scores, found >= 0, at])[found != IGNORED].ravel()
                )
            outcomes[d] = found
            t_ids, d_ids = np.array(theirs.ids, object)[t], np.array(ours.ids, object)[d]
            if all(t_ids):
                ious = iou_bev(frame.truth, frame.boxes)
                hits, asked = ious >= min_iou, trackable[t]
                counted = hits[asked].any(0) | (frame.judged & ~hits.any(0))
                own.tracks.add(
                    t_ids[asked].tolist(), d_ids[counted].tolist(), ious[asked][:, counted], min_iou
                )

        # The confusion matrix matches boxes of any class, those that were right first.
        anything = Comparison(
            boxes, ours.scores + (outcomes >= 0), judged, true_boxes, required
        ).match(_OTHER_IOU, iou_bev)
        said = dict(zip(anything.tolist(), ours.names, strict=True))
        self._confusion.update(
            (theirs.names[t], said.get(t, MISSED)) for t in np.flatnonzero(required).tolist()
        )
        self._confusion.update((NOTHING, name) for name in names[anything == FALSE])
        missed = required & ~np.isin(np.arange(len(required)), outcomes)
        return FrameMatches(
            level, boxes, ours.names, outcomes, true_boxes, theirs.names, missed, anything
        )

    def figures(self, scored: set[str]) -> dict[str, Any]:
        """Report on the `scored` classes. One with no true object has no AP, but can be false."""
        classes = {name: self._classes[name] for name in sorted(scored & self.labelled)}
        present = {name: own for name, own in classes.items() if own.truth_ranges}
        if not present:
            return {}
        counts = {name: len(own.truth_ranges) for name, own in present.items()}
        figures: dict[str, Any] = {
            "truth_count": counts,
            "min_iou": {n: self._min_iou(n) for n in present},
        }
        far = max(max(own.truth_ranges) for own in present.values()) > _ROOM_REACH_M
        bands = list(pairwise(_STREET_RANGES_M if far else _ROOM_RANGES_M))
        for kind in OVERLAPS:
            rows = {
                name: np.array(own.rows[kind]).reshape(-1, 3).T for name, own in classes.items()
            }
            curves = {n: precisions(rows[n][0], rows[n][1] > 0, counts[n]) for n in present}
            scores, hits, _ = np.hstack(list(rows.values()))
            figures |= {
                f"ap_{kind}": {name: float(curve.mean()) for name, curve in curves.items()},
                f"map_{kind}": float(np.mean(list(curves.values()))),
                f"recall_{kind}": hits.sum() / sum(counts.values()),
                f"precision_{kind}": hits.sum() / max(len(hits), 1),
                f"calibration_error_{kind}": calibration_error(scores, hits > 0),
                f"ap_{kind}_by_range": {
                    n: _by_range(rows[n], own, bands) for n, own in present.items()
                },
                f"precision_at_recall_{kind}": {
                    n: curve.round(4).tolist() for n, curve in curves.items()
                },
            }
        shown = {*classes, NOTHING}
        kept = {
            pair: n
            for pair, n in self._confusion.items()
            if pair[0] in shown and (pair[0] != NOTHING or pair[1] in shown)
        }
        figures["confusion"] = nested(Counter(kept))
        if tracked := {n: found for n, own in present.items() if (found := own.tracks.figures())}:
            figures |= {
                key: {n: found[key] for n, found in tracked.items()} for key in ("mota", "idf1")
            }
            figures["tracking"] = tracked
        return figures

    def _min_iou(self, name: str) -> float:
        return self._min_ious.get(name, _OTHER_IOU)


def _by_range(rows: Floats, own: _Class, bands: list[tuple[float, float]]) -> dict[str, float]:
    """A hit counts at its object's range, and a false box at its own."""
    figures, (scores, hits, ranges), truth = {}, rows, np.array(own.truth_ranges)
    for near, far in bands:
        inside, count = (
            (ranges >= near) & (ranges < far),
            int(((truth >= near) & (truth < far)).sum()),
        )
        if count:
            label = f"{near}-{far} m" if far < np.inf else f"over {near} m"
            figures[label] = float(precisions(scores[inside], hits[inside] > 0, count).mean())
    return figures
