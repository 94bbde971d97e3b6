"""A logarithmic opinion pool: the confirmer, the votes and the classifier of clusters err apart."""

import numpy as np
from scipy.special import expit, logit

from gbnet_ros.detection.proposals import Proposals
from gbnet_ros.geometry.boxes import longest_first, turn, wrap
from gbnet_ros.geometry.overlap import iou_3d
from gbnet_ros.utils.arrays import Floats, Mask

# Logistic regression on held-back drives, for a person and for a vehicle. The weights are for the
# log odds of the confirmer, the votes and the cluster, for having a cluster of its own, and for 1.
# The last is lowered by 0.8, as pasting gave those scans twice a usual street's road users.
_WEIGHTS = np.array([[0.6, 0.5, 0.3, 0.65, -1.7], [0.65, 0.15, 0.35, 0.8, -1.4]])
_SUREST = 1e-3  # No one opinion is trusted further.
_NO_VOTE = 0.12  # a little under the weakest vote that is kept
_SLACK_M = 0.35  # by which a cluster or a vote may lie outside the box that it is about
_MIN_HEIGHT_SHARE = 0.4  # A cluster that spans less of a box's height is only a fragment.
# A cluster's amodal box that overlaps a vehicle's this much has this weight in it. On held-back
# drives that raises the mean IoU by 0.02, where a second pass of the confirmer gains nothing.
_AGREEING_IOU, _CLUSTER_BOX_WEIGHT = 0.5, 0.4


def blended(boxes: Floats, cluster_boxes: Floats) -> Floats:
    """Average each vehicle's box [K, 7] with the clusters' amodal box that agrees with it best."""
    if not len(cluster_boxes):
        return boxes
    ious, boxes = iou_3d(boxes, cluster_boxes), longest_first(boxes)
    gaps = longest_first(cluster_boxes[ious.argmax(1)]) - boxes
    gaps[:, 6] = wrap(gaps[:, 6], np.pi)
    return boxes + _CLUSTER_BOX_WEIGHT * gaps * (ious.max(1, keepdims=True) > _AGREEING_IOU)


def pooled(
    probs: Floats,
    boxes: Floats,
    is_vehicle: Mask,
    votes: Proposals,
    cluster_probs: Floats,
    cluster_boxes: Floats,
) -> Floats:
    """Return the confirmer's `probs` [K, C] for its `boxes`, in the light of the other opinions.

    `is_vehicle` [C] describes the classes, and the clusters have `cluster_probs` [N, C].
    """
    kinds = is_vehicle[probs.argmax(1)]
    terms = evidence(probs, boxes, is_vehicle, votes, cluster_probs, cluster_boxes)
    total = expit((terms * _WEIGHTS[kinds.astype(int)]).sum(1))
    return np.asarray(probs * (total / probs.sum(1).clip(1e-9))[:, None])


def evidence(
    probs: Floats,
    boxes: Floats,
    is_vehicle: Mask,
    votes: Proposals,
    cluster_probs: Floats,
    cluster_boxes: Floats,
) -> Floats:
    """Return [K, 5], the terms that `_WEIGHTS` weighs."""
    kinds = is_vehicle[probs.argmax(1)]
    alike = _within(boxes, votes.regions[:, :2], 0.0) & (votes.is_vehicle == kinds[:, None])
    vote = (alike * votes.scores).max(1, initial=_NO_VOTE)

    spans = np.hypot(cluster_boxes[:, 3], cluster_boxes[:, 4])
    own = _within(boxes, cluster_boxes[:, :2], _SLACK_M / 2)
    own &= spans < np.hypot(boxes[:, 3], boxes[:, 4])[:, None] + _SLACK_M
    own &= cluster_boxes[:, 5] > _MIN_HEIGHT_SHARE * boxes[:, 5:6]
    largest = np.column_stack([np.zeros(len(boxes)), own * spans * cluster_boxes[:, 5]]).argmax(1)
    theirs = np.vstack([np.zeros(len(is_vehicle)), cluster_probs])[largest]
    cluster = np.where(largest > 0, (theirs * (is_vehicle == kinds[:, None])).sum(1), 0.5)
    odds = logit(np.column_stack([probs.sum(1), vote, cluster]).clip(_SUREST, 1 - _SUREST))
    return np.column_stack([odds, largest > 0, np.ones(len(boxes))])


def _within(boxes: Floats, xy: Floats, margin_m: float) -> Mask:
    """Tell [K, N] which places lie in which box, from above."""
    local = np.abs(turn(xy - boxes[:, None, :2], -boxes[:, 6:]))
    half = boxes[:, 3:5] / 2 + margin_m
    return (local[..., 0] < half[:, :1]) & (local[..., 1] < half[:, 1:])
