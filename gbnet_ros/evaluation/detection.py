"""Boxes matched to the truth, and their average precision."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

import numpy as np

from gbnet_ros.geometry.overlap import iou_3d, iou_bev
from gbnet_ros.utils.arrays import Floats, Ints, Mask

Overlap = Callable[[Floats, Floats], Floats]
OVERLAPS = {"bev": iou_bev, "3d": iou_3d}
FALSE, IGNORED = -1, -2
RECALLS = np.arange(1, 41) / 40  # KITTI's 40 recall points
_CALIBRATION_BINS = 10  # The usual number for the expected calibration error.


@dataclass(frozen=True)
class Comparison:
    """One frame's boxes of one class, beside the truth."""

    boxes: Floats  # [D, 7]
    scores: Floats  # [D]
    judged: Mask  # [D]: where an object would have been labelled
    truth: Floats  # [T, 7]
    required: Mask  # [T]: the others, such as hard ones, count neither for nor against

    @classmethod
    def plain(cls, boxes: Floats, scores: Floats, truth: Floats) -> "Comparison":
        """All is labelled, and all counts."""
        return cls(boxes, scores, np.ones(len(boxes), bool), truth, np.ones(len(truth), bool))

    def match(self, min_iou: float, overlap: Overlap) -> Ints:
        """Return [D]: the required object that each box finds, or FALSE, or IGNORED."""
        ious, free = overlap(self.boxes, self.truth), np.ones(len(self.truth), bool)
        outcomes = np.where(self.judged, FALSE, IGNORED)
        order = np.argsort(-self.scores, kind="stable")
        for d in order[ious.max(1, initial=0)[order] >= min_iou]:
            if len(matches := np.flatnonzero(free & (ious[d] >= min_iou))):
                best = matches[np.argmax(ious[d, matches] + self.required[matches])]
                free[best], outcomes[d] = False, best if self.required[best] else IGNORED
        return outcomes


def precisions(
    scores: Floats, hits: Mask | Floats, required: int, false: Floats | None = None
) -> Floats:
    """Return the interpolated precision at each of `RECALLS`. Their mean is the AP.

    Each score adds its `hits` and its `false` boxes. By default it is one or the other.
    """
    order = np.argsort(-scores, kind="stable")
    # No threshold parts equal scores, so only the last of them is a point on the curve.
    ends = np.flatnonzero(np.diff(scores[order], append=-np.inf))
    found = np.cumsum(hits[order])[ends]
    said = ends + 1 if false is None else np.cumsum(false[order] + hits[order])[ends]
    best = np.maximum.accumulate(np.append(found / np.maximum(said, 1), 0)[::-1])[::-1]
    return best[np.searchsorted(found, RECALLS * required - 1e-9)]


def average_precision(
    frames: Iterable[Comparison], min_iou: float, overlap: Overlap = iou_bev
) -> float:
    scores, hits, required = [], [], 0
    for frame in frames:
        outcomes = frame.match(min_iou, overlap)
        scores += frame.scores[outcomes != IGNORED].tolist()
        hits += (outcomes[outcomes != IGNORED] >= 0).tolist()
        required += int(frame.required.sum())
    return (
        float(precisions(np.array(scores), np.array(hits, bool), required).mean())
        if required
        else np.nan
    )


def calibration_error(scores: Floats, hits: Mask) -> float:
    """Return the expected calibration error: the mean gap between a bin's score and precision."""
    bins = (scores * _CALIBRATION_BINS).astype(int).clip(0, _CALIBRATION_BINS - 1)
    return float(np.abs(np.bincount(bins, scores - hits)).sum() / max(len(scores), 1))
