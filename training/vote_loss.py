"""VoteNet's loss, and the benchmark's mAP."""

import math
from typing import Literal

import numpy as np
import torch
from pydantic import PositiveFloat
from torch import Tensor
from torch.nn import functional

from gbnet_ros.detection.nms import merge_proposals
from gbnet_ros.evaluation.detection import Comparison, average_precision
from gbnet_ros.geometry.overlap import iou_3d
from gbnet_ros.utils.arrays import Floats
from gbnet_ros.utils.settings import Section

from .box_iou import aligned_iou
from .networks.votes import BINS, Proposals

# VoteNet's: the distances from a centre of positive and negative proposals, the weights of the
# two in the objectness loss, and the weight of the heading's bin.
_NEAR_M, _FAR_M = 0.3, 0.6
_POSITIVE_WEIGHT, _NEGATIVE_WEIGHT = 0.8, 0.2
_HEADING_BIN_WEIGHT = 0.1
_HEADING_RESIDUAL_WEIGHT = 0.3  # A residual is in half bins, so it is large beside the others.
_HUBER_BETA = 0.1
_MATCH_IOU = 0.25  # SUN RGB-D's
# For `overlap`, objectness learns a soft step a little above that, as the IoU is approximate.
_OBJECT_IOU, _IOU_SOFTNESS = 0.33, 0.05
_MIN_SCORE = 0.02  # low, so that the precision-recall curve is nearly whole


class VoteLoss(Section):
    """The defaults are VoteNet's."""

    class_weight: PositiveFloat = 0.2  # 0.1 as the class, and 0.1 as the size class
    objectness_weight: PositiveFloat = 0.5
    #: `near`: a proposal within 0.3 m of a centre is positive, and one beyond 0.6 m negative.
    #: `overlap`: every proposal from an object's surface learns its box, and objectness learns
    #: whether that box is right. It teaches more in a short run, and its scores are probabilities.
    positives: Literal["near", "overlap"] = "near"


def vote_loss(found: Proposals, batch: dict[str, Tensor], spec: VoteLoss) -> Tensor:
    """`batch` has `boxes` [B, K, 8], padded with class -1, and each point's box in `owners`."""
    truth, count = batch["boxes"].float(), found.boxes.shape[1]
    owners = batch["owners"][:, : found.votes.shape[1]].long()
    misses = (found.votes - _of(truth, owners)[..., :3]).abs().sum(-1)
    vote = _mean(misses, owners >= 0)

    gaps = (found.votes[:, :count, None].detach() - truth[:, None, :, :3]).norm(dim=-1)
    gaps, nearest = gaps.masked_fill(truth[:, None, :, 7] < 0, math.inf).min(-1)
    near, owners = gaps < _NEAR_M, owners[:, :count]
    if spec.positives == "near":
        positive, target = near, _of(truth, nearest)
        right, weights = near.float(), _POSITIVE_WEIGHT * near + _NEGATIVE_WEIGHT * (gaps > _FAR_M)
    else:
        positive, target = (
            near | (owners >= 0),
            _of(truth, torch.where(owners >= 0, owners, nearest)),
        )
        iou = _approximate_iou(found.boxes.detach(), target)
        right = positive * ((iou - _OBJECT_IOU) / _IOU_SOFTNESS).sigmoid()
        weights = torch.ones_like(right)
    objectness = functional.binary_cross_entropy_with_logits(
        found.boxes[..., 7], right, reduction="none"
    )

    target, headings = target[positive], found.headings[positive]
    names, turns = target[:, 7].long(), target[:, 6] * (BINS / (2 * math.pi))
    rows, bins = torch.arange(len(target), device=target.device), turns.round().long() % BINS
    box = (
        _huber(found.boxes[positive][:, :3], target[:, :3])
        + _HEADING_BIN_WEIGHT * functional.cross_entropy(headings[:, 0], bins, reduction="sum")
        + _HEADING_RESIDUAL_WEIGHT * _huber(headings[rows, 1, bins], 2 * (turns - turns.round()))
        + _huber(found.sizes[positive][rows, names], target[:, 3:6].log())
        + spec.class_weight
        * functional.cross_entropy(found.logits[positive], names, reduction="sum")
    )
    return vote + spec.objectness_weight * _mean(objectness, weights) + box / max(len(target), 1)


def mean_ap(logits: Floats, proposals: Floats, truth: Floats) -> float:
    """Return the mean over classes of AP at 3D IoU 0.25, with one name a box as the node gives."""
    merged = [merge_proposals(*frame, _MIN_SCORE) for frame in zip(logits, proposals, strict=True)]
    precisions = []
    for name in np.unique(truth[..., 7][truth[..., 7] >= 0]):
        frames = [
            Comparison.plain(boxes[own], probs[own].max(1), labels[labels[:, 7] == name, :7])
            for (probs, boxes), labels in zip(merged, truth, strict=True)
            for own in [probs.argmax(1) == name]
        ]
        precisions.append(average_precision(frames, _MATCH_IOU, iou_3d))
    return float(np.mean(precisions or 0))


def _of(truth: Tensor, numbers: Tensor) -> Tensor:
    return truth.gather(1, numbers.clamp(min=0)[..., None].expand(-1, -1, truth.shape[-1]))


def _mean(values: Tensor, weights: Tensor) -> Tensor:
    return (values * weights).sum() / weights.sum().clamp(min=1)


def _huber(ours: Tensor, theirs: Tensor) -> Tensor:
    return functional.smooth_l1_loss(ours, theirs, reduction="sum", beta=_HUBER_BETA)


def _approximate_iou(ours: Tensor, theirs: Tensor) -> Tensor:
    """3D IoU, with our box turned to the nearest of the true one's axes."""
    dx, dy, dz = (ours[..., :3] - theirs[..., :3]).unbind(-1)
    cos, sin = theirs[..., 6].cos(), theirs[..., 6].sin()
    offsets = torch.stack([cos * dx + sin * dy, cos * dy - sin * dx, dz], -1)
    across = (ours[..., 6:7] - theirs[..., 6:7]).sin().square()
    sizes = torch.lerp(ours[..., 3:6], ours[..., [4, 3, 5]], across)
    return aligned_iou(offsets, sizes, theirs[..., 3:6])
