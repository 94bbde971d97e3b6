"""Average precision of boxes seen from above."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from gbnet_ros.arrays import Floats, Ints, Mask
from gbnet_ros.geometry.boxes import iou_bev

_RECALLS = np.arange(1, 41) / 40


@dataclass(frozen=True)
class Comparison:
    """One frame's boxes of one class, beside the truth."""

    boxes: Floats  # [D, 7]
    scores: Floats  # [D]
    ids: Ints  # [D]
    judged: Mask  # [D]: where an object would have been labelled
    truth: Floats  # [T, 7]
    truth_ids: Ints  # [T]
    required: Mask  # [T], for AP: the others, such as hard ones, count neither for nor against
    trackable: Mask  # [T], the same for the tracking metrics


def average_precision(frames: Iterable[Comparison], min_iou: float) -> float:
    """Return the mean of the interpolated precision at 40 recalls, as KITTI does."""
    outcomes, required = [], 0
    for frame in frames:
        required += int(frame.required.sum())
        ious = iou_bev(frame.boxes, frame.truth)
        free = np.ones(len(frame.truth), bool)
        for d in np.argsort(-frame.scores, kind="stable"):
            matches = np.flatnonzero(free & (ious[d] >= min_iou))
            if len(matches):
                best = matches[np.argmax(ious[d, matches] + frame.required[matches])]
                free[best] = False
                if frame.required[best]:
                    outcomes.append((frame.scores[d], True))
            elif frame.judged[d]:
                outcomes.append((frame.scores[d], False))
    if not required:
        return float("nan")
    hits = np.cumsum([hit for _, hit in sorted(outcomes, key=lambda o: (-o[0], o[1]))])
    precision = hits / np.arange(1, len(hits) + 1)
    return float(np.mean([precision[hits / required >= r].max(initial=0) for r in _RECALLS]))
