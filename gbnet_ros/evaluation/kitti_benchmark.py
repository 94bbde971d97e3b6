"""Bird's-eye and 3D AP by the rules of the KITTI object benchmark's devkit, at 40 recall points.

The devkit measures overlap with a DontCare region in the metric's own space, where the region has
no box. So DontCare excuses nothing in these two metrics, and is not read here.
"""

from array import array
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from scipy.linalg import block_diag

from gbnet_ros.datasets.truth import KITTI_CAMERA, CameraView, KittiLabels, Objects
from gbnet_ros.evaluation.alignment import moved, upright
from gbnet_ros.evaluation.detection import OVERLAPS, RECALLS, precisions
from gbnet_ros.geometry.boxes import corners
from gbnet_ros.utils.arrays import Floats, Mask


class _Class(NamedTuple):
    label: str
    neighbour: str  # A box on an object with this label counts neither for nor against.
    iou_above: float


class _Difficulty(NamedTuple):
    min_height_px: float
    max_occlusion: int
    max_truncation: float


# Both tables are those of the devkit's evaluate_object.cpp.
_CLASSES = {
    "car": _Class("car", "van", 0.7),
    "pedestrian": _Class("pedestrian", "person_sitting", 0.5),
    "cyclist": _Class("cyclist", "", 0.5),
}
_DIFFICULTIES = {
    "easy": _Difficulty(40, 0, 0.15),
    "moderate": _Difficulty(25, 1, 0.3),
    "hard": _Difficulty(25, 2, 0.5),
}


class KittiScore:
    def __init__(self) -> None:
        self._curves: dict[tuple[str, str, str], _Curve] = defaultdict(_Curve)

    def add(self, ours: Objects, labels: KittiLabels, view: CameraView) -> None:
        """Take one frame, with `ours` in the cloud's frame."""
        boxes, heights_px, in_view = _seen_by_camera(ours, labels, view)
        boxes, heights_px, scores = boxes[in_view], heights_px[in_view], ours.scores[in_view]
        names = np.array(ours.names, object)[in_view]
        true_names = np.array([o.label.lower() for o in labels.objects], object)
        true_boxes = np.reshape([o.box for o in labels.objects], (-1, 7))
        truncation, occlusion, true_px = np.reshape(
            [(o.truncation, o.occlusion, o.height_px) for o in labels.objects], (-1, 3)
        ).T
        ious = {kind: overlap(true_boxes, boxes) for kind, overlap in OVERLAPS.items()}
        for level, limits in _DIFFICULTIES.items():
            too_short = heights_px < limits.min_height_px
            within_limits = (
                (true_px > limits.min_height_px)
                & (occlusion <= limits.max_occlusion)
                & (truncation <= limits.max_truncation)
            )
            for name, rule in _CLASSES.items():
                t = (true_names == rule.label) | (true_names == rule.neighbour)
                d = (names == name) | too_short  # A short box of any class can excuse a miss.
                required = (within_limits & (true_names == rule.label))[t]
                for kind, values in ious.items():
                    near = np.where(values > rule.iou_above, values, 0)[t][:, d]
                    self._curves[kind, name, level].add(near, required, scores[d], ~too_short[d])

    def figures(self) -> dict[str, Any]:
        """Give each figure by class and difficulty, where that has a true object."""
        figures: dict[str, Any] = {}
        for (kind, name, level), curve in self._curves.items():
            if curve.required:
                for key, value in (
                    (f"kitti_ap_{kind}", curve.average_precision()),
                    (f"kitti_uncapped_ap_{kind}", curve.uncapped_average_precision()),
                    ("kitti_truth_count", curve.required),
                ):
                    figures.setdefault(key, {}).setdefault(name, {})[level] = value
        return figures

    def notes(self) -> list[str]:
        few = dict.fromkeys(
            name for (_, name, _), c in self._curves.items() if 0 < c.required <= len(RECALLS)
        )
        return [
            f"there are too few objects of {', '.join(few)} for KITTI's devkit, whose AP on N "
            "objects cannot exceed (N - 1) / 40: kitti_uncapped_ap has no such cap"
        ] * bool(few)


def _seen_by_camera(
    ours: Objects, labels: KittiLabels, view: CameraView
) -> tuple[Floats, Floats, Mask]:
    """Return boxes upright for the camera, their heights in its image, and which are in view."""
    to_camera = np.vstack([np.reshape(labels.to_camera, (3, 4)), (0, 0, 0, 1)])
    boxes = upright(moved(ours, to_camera), KITTI_CAMERA)
    view = view.moved(block_diag(KITTI_CAMERA.rotation, 1) @ to_camera)
    rows_px = view.project(corners(boxes))[0][..., 1].clip(0, view.image_px[1])
    return boxes, np.ptp(rows_px, axis=1), view.project(boxes[:, :3])[1]


@dataclass
class _Curve:
    """The precision-recall curve of one class, difficulty and metric."""

    required: int = 0
    #: The scores of true positives, among which the thresholds are chosen.
    hit_scores: array = field(default_factory=lambda: array("d"))
    #: Triples: a score, and the true and false positives gained as the threshold falls to it.
    steps: array = field(default_factory=lambda: array("d"))

    def add(self, ious: Floats, required: Mask, scores: Floats, counted: Mask) -> None:
        """Take one frame. `ious` is [truth, boxes], and 0 where the overlap is too small."""
        self.required += int(required.sum())
        near = [np.flatnonzero(row).tolist() for row in ious]
        by_score = [sorted(own, key=lambda d: -scores[d]) for own in near]
        self.hit_scores.extend(
            scores[d] for t, d in _assign(by_score) if required[t] and counted[d]
        )

        # At a threshold, an object takes the counted box that overlaps it most, or else another.
        by_overlap = [
            [own[n] for n in np.argsort(-(row * counted)[own], kind="stable")]
            for own, row in zip(near, ious, strict=True)
        ]
        contested, hits_before, false_before = ious.any(0), 0, 0
        for score in np.unique(scores[contested])[::-1]:
            kept = scores >= score
            pairs = _assign([d for d in own if kept[d]] for own in by_overlap)
            hits = sum(bool(required[t] and counted[d]) for t, d in pairs)
            false = (kept & contested & counted).sum() - sum(bool(counted[d]) for _, d in pairs)
            self.steps.extend((score, hits - hits_before, false - false_before))
            hits_before, false_before = hits, false
        for score in scores[counted & ~contested]:
            self.steps.extend((score, 0, 1))

    def average_precision(self) -> float:
        """The mean of the interpolated precisions at all thresholds but the first."""
        steps, sampled = np.reshape(self.steps, (-1, 3)), np.zeros(len(RECALLS) + 1)
        for n, threshold in enumerate(self._thresholds()):
            hits, false = steps[steps[:, 0] >= threshold, 1:].sum(0)
            sampled[n] = hits / max(hits + false, 1)
        return float(np.maximum.accumulate(sampled[::-1])[:-1].mean())

    def uncapped_average_precision(self) -> float:
        """The same matches, with precision interpolated at the 40 recalls themselves.

        Unlike the devkit's figure, this reaches 1 on a set of 40 objects or fewer.
        """
        steps = np.reshape(self.steps, (-1, 3))
        return float(precisions(steps[:, 0], steps[:, 1], self.required, steps[:, 2]).mean())

    def _thresholds(self) -> list[float]:
        """For recall 0, 1/40 and so on, take the score of the nearest hit not yet taken."""
        scores, chosen, wanted = sorted(self.hit_scores, reverse=True), [], 0.0
        for rank, score in enumerate(scores, 1):
            next_is_nearer = (rank + 1) / self.required - wanted < wanted - rank / self.required
            if rank == len(scores) or not next_is_nearer:
                chosen.append(score)
                wanted += 1 / len(RECALLS)
        return chosen


def _assign(preferences: Iterable[list[int]]) -> list[tuple[int, int]]:
    """Give each true object, in the label file's order, its first choice among the free boxes."""
    owners: dict[int, int] = {}
    for t, own in enumerate(preferences):
        if free := [d for d in own if d not in owners]:
            owners[free[0]] = t
    return [(t, d) for d, t in owners.items()]
