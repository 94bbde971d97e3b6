"""Oriented non-maximum suppression with box voting: from many proposals to one box an object."""

import numpy as np
from scipy.special import expit, softmax

from gbnet_ros.geometry.boxes import wrap
from gbnet_ros.geometry.overlap import iou_3d, suppress
from gbnet_ros.utils.arrays import Floats

_ALIKE_IOU = 0.2
_OTHER_IOU = 0.35  # between classes it is looser, as a chair stands in its table's box
_BLEND_IOU = 0.4  # a proposal votes for a box that it overlaps this much


def merge_proposals(logits: Floats, proposals: Floats, min_score: float) -> tuple[Floats, Floats]:
    """Take [P, classes] and [P, 8]; return class_probs [K, classes] and boxes [K, 7], best first.

    A probability is that of a right box with that name. Each kept box is the mean of the proposals
    that agree with it, which is steadier than the best one alone.
    """
    class_probs = softmax(logits, axis=1) * expit(proposals[:, 7:])
    scores = class_probs.max(1)
    order = np.argsort(-scores, kind="stable")[: np.count_nonzero(scores >= min_score / 2)]
    class_probs, scores, boxes = (
        class_probs[order],
        scores[order],
        proposals[order, :7].astype(float),
    )
    leaders = suppress(boxes, class_probs.argmax(1), _ALIKE_IOU, _OTHER_IOU)
    kept = np.unique(leaders)

    # A box turned by a right angle, with its sides swapped, is the same box.
    apart = boxes[:, 6] - boxes[leaders, 6]
    swapped = np.round(apart / (np.pi / 2)) % 2 == 1
    boxes[swapped, 3:5] = boxes[swapped, 4:2:-1]
    boxes[:, 6] += wrap(apart, np.pi / 2) - apart
    agree = (leaders == kept[:, None]) & (iou_3d(boxes[kept], boxes) > _BLEND_IOU)
    weights = agree * scores**2
    weights /= weights.sum(1, keepdims=True)
    blended = weights @ class_probs
    blended *= (class_probs[kept].sum(1) / blended.sum(1))[
        :, None
    ]  # Weak votes do not dilute a box.
    strong = blended.max(1) >= min_score
    return blended[strong], (weights @ boxes)[strong]
