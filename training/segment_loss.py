"""The objective of a segment network, whose segments may hold points of several classes."""

import numpy as np
from torch import Tensor

from gbnet_ros.inference.bundle import Contract

from .objectives import Batch, Figures, Objective, Outputs
from .recipe import Schedule
from .samples import Samples

_MIN_CLASS_SHARE = 0.002  # Keeps the weight of a class that a batch hardly holds finite.
_MIN_SHARE = 1e-9  # for the logarithm


def _loss(outputs: Outputs, batch: Batch, schedule: Schedule) -> Tensor:
    """The chance that a point of the segment gets a class that its label allows.

    `shares` [B, N, classes] is the share of the labelled points that allow each class. A segment
    weighs as the root of their number, `counts`, between a vote for each point and one for each.
    """
    log_probs, shares = outputs[0].float().log_softmax(-1), batch["shares"].float()
    weights = batch["counts"].float().sqrt()
    mixture = shares / shares.sum(-1, keepdim=True).clamp(_MIN_SHARE)
    totals = (weights[..., None] * mixture).sum((0, 1)) / weights.sum().clamp(1)
    weights = weights / (mixture @ (totals + _MIN_CLASS_SHARE) ** schedule.balance + _MIN_SHARE)
    right = (log_probs + (shares + _MIN_SHARE).log()).logsumexp(-1)
    losses = -(1 - schedule.smoothing) * right - schedule.smoothing * log_probs.mean(-1)
    return (weights * losses).sum() / weights.sum().clamp(1)


def _figures(contract: Contract, outputs: Outputs, samples: Samples) -> Figures:
    """IoU over the points that have one class, of which `truth` counts each segment's."""
    classes = len(contract.classes)
    guesses = np.eye(classes)[outputs[0].float().numpy().argmax(-1).ravel()]
    confusion = samples["truth"].reshape(-1, classes).T @ guesses
    hits, truths = confusion.diagonal(), confusion.sum(1)
    ious = hits / (truths + confusion.sum(0) - hits).clip(1)
    each = {name: iou for name, iou, n in zip(contract.classes, ious, truths, strict=True) if n}
    return {"miou": ious[truths > 0].mean(), "accuracy": hits.sum() / truths.sum(), **each}


SEGMENT_LABELS = Objective(_loss, _figures)
