"""Objectives: a loss, and the figures that judge it. Each data set names its own."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from gbnet_ros.inference.bundle import Contract
from gbnet_ros.utils.arrays import Ints

from .box_iou import aligned_iou
from .networks.votes import Proposals
from .recipe import Schedule
from .samples import Samples
from .vote_loss import mean_ap, vote_loss

# Keeps the weight of a class that a batch hardly holds finite, as a share of the batch.
_MIN_CLASS_SHARE = 0.002
# Of a box code's offset, log sizes and heading. The heading's entries span the widest range.
_BOX_CODE_WEIGHTS = (1.0, 1.0, 0.7, 1.5, 1.5, 1.5, 0.4, 0.25)
_BOX_HUBER_BETA = 0.08  # Smaller errors in a code are labelling noise.
_BOX_QUALITY_WEIGHT = 0.5  # within the box loss
_LOG_SIZE_RANGE = (-3, 3.5)  # as a box code is decoded
# Box quality is a soft step just above the IoU that scoring asks for: 0.5, or 0.25 for a person.
_VEHICLE_IOU, _PERSON_IOU, _IOU_SOFTNESS = 0.55, 0.28, 0.06
_VEHICLE_AREA_M2 = 2.5  # between the footprints of a cyclist and a small car
# The worst error of heading, 45 degrees, costs twice this share of the IoU.
_HEADING_SHARE = 0.22
_MASKED_LOG_PROB = -1e4  # as good as minus infinity, and finite in FP16

Outputs = Sequence[Tensor]
Batch = dict[str, Tensor]
Figures = dict[str, float]


class Objective(NamedTuple):
    #: Of the network's outputs for one batch.
    loss: Callable[[Outputs, Batch, Schedule], Tensor]
    #: Of its outputs for all the samples. The highest first figure picks the checkpoint.
    figures: Callable[[Contract, Outputs, Samples], Figures]


def _cross_entropy(outputs: Outputs, batch: Batch, schedule: Schedule) -> Tensor:
    """`labels` has a class for each set or each point, and -1 where none is known."""
    logits, labels = outputs[0].float().flatten(0, -2), batch["labels"].flatten().long()
    counts = (labels + 1).bincount(minlength=logits.shape[-1] + 1)[1:]
    weights = (
        (counts + _MIN_CLASS_SHARE * len(labels)) ** -schedule.balance if schedule.balance else None
    )
    return functional.cross_entropy(
        logits, labels, weights, ignore_index=-1, label_smoothing=schedule.smoothing
    )


def _soft_cross_entropy(outputs: Outputs, batch: Batch, schedule: Schedule) -> Tensor:
    return functional.cross_entropy(
        outputs[0].float(), batch["class_probs"], label_smoothing=schedule.smoothing
    )


def _voting_loss(outputs: Outputs, batch: Batch, schedule: Schedule) -> Tensor:
    return vote_loss(Proposals(*outputs), batch, schedule.votes)


def allowed_loss(logits: Tensor, allowed: Tensor, smoothing: float) -> Tensor:
    """Cross-entropy where a label may allow several classes, whose probabilities add up."""
    log_probs = logits.float().log_softmax(-1)
    named = -log_probs.masked_fill(~allowed, _MASKED_LOG_PROB).logsumexp(-1)
    return ((1 - smoothing) * named - smoothing * log_probs.mean(-1)).mean()


def _class_and_box_loss(outputs: Outputs, batch: Batch, schedule: Schedule) -> Tensor:
    """`allowed` [B, classes] masks the right classes, and `codes` has a box code or NaN."""
    boxed = batch["codes"][:, 0].isfinite()
    truth, predicted = batch["codes"][boxed], outputs[1].float()[boxed]
    errors = functional.smooth_l1_loss(
        predicted[:, :-1], truth, reduction="none", beta=_BOX_HUBER_BETA
    )
    quality = functional.binary_cross_entropy_with_logits(
        predicted[:, -1], _box_quality(predicted.detach(), truth), reduction="sum"
    )
    box = (errors @ errors.new_tensor(_BOX_CODE_WEIGHTS)).sum() + _BOX_QUALITY_WEIGHT * quality
    named = allowed_loss(outputs[0], batch["allowed"], schedule.smoothing)
    return named + schedule.box_weight * box / len(boxed)


def _box_quality(predicted: Tensor, truth: Tensor) -> Tensor:
    """Tell, from 0 to 1, whether each box code would be matched to the true one from above."""
    ours, theirs = predicted[:, 3:5].clamp(*_LOG_SIZE_RANGE).exp(), truth[:, 3:5].exp()
    iou = aligned_iou(predicted[:, :2] - truth[:, :2], ours, theirs)
    # The code holds four times the heading, so this runs from 1 to -1 over 45 degrees.
    aligned = functional.cosine_similarity(predicted[:, 6:8], truth[:, 6:8])
    iou = iou * (1 - _HEADING_SHARE + _HEADING_SHARE * aligned)
    needed = torch.where(theirs.prod(-1) > _VEHICLE_AREA_M2, _VEHICLE_IOU, _PERSON_IOU)
    return ((iou - needed) / _IOU_SOFTNESS).sigmoid()


def _voting_figures(_: Contract, outputs: Outputs, samples: Samples) -> Figures:
    return {"map": mean_ap(outputs[0].float().numpy(), outputs[1].numpy(), samples["boxes"])}


def _class_figures(contract: Contract, outputs: Outputs, samples: Samples) -> Figures:
    hits, truths, guesses = _tally(_guesses(outputs), samples["labels"], len(contract.classes))
    present = truths > 0
    return {
        "accuracy": hits.sum() / truths.sum(),
        "class_accuracy": (hits[present] / truths[present]).mean(),
        "weighted_f1": np.average(2 * hits / (truths + guesses).clip(1), weights=truths),
    }


def _point_figures(contract: Contract, outputs: Outputs, samples: Samples) -> Figures:
    chosen = _guesses(outputs)
    if "nearest" in samples:
        chosen = np.take_along_axis(chosen, samples["nearest"], axis=1)
    hits, truths, guesses = _tally(chosen, samples["labels"], len(contract.classes))
    return {
        "miou": (hits / (truths + guesses - hits).clip(1))[truths > 0].mean(),
        "accuracy": hits.sum() / truths.sum(),
    }


def _guesses(outputs: Outputs) -> Ints:
    return np.asarray(outputs[0].float().numpy().argmax(-1))


def _tally(guesses: Ints, labels: Ints, classes: int) -> tuple[Ints, Ints, Ints]:
    guesses, labels = guesses[labels >= 0], labels[labels >= 0]
    hits, truths, guessed = (
        np.bincount(v.ravel(), minlength=classes)
        for v in (labels[guesses == labels], labels, guesses)
    )
    return hits, truths, guessed


def _taught_figures(contract: Contract, outputs: Outputs, samples: Samples) -> Figures:
    labels = samples["allowed"].argmax(-1)
    hits, truths, guessed = _tally(_guesses(outputs), labels, len(contract.classes))
    figures = {"accuracy": hits.sum() / truths.sum()}
    for name in contract.taught:
        if truths[row := contract.classes.index(name)]:
            figures[f"{name} recall"] = hits[row] / truths[row]
            figures[f"{name} precision"] = hits[row] / max(guessed[row], 1)
    return figures


def _part_figures(contract: Contract, outputs: Outputs, samples: Samples) -> Figures:
    """Mean IoU over a shape's own parts, where a part that is rightly absent scores 1."""
    logits = outputs[0].float().numpy()
    parts_of = [np.array(parts) for parts in contract.categories.values()]
    categories = samples["category"].argmax(-1)
    ious = np.empty(len(logits))
    for shape, category in enumerate(categories):
        parts = parts_of[category]
        guesses = parts[logits[shape][:, parts].argmax(-1)][samples["nearest"][shape]]
        hits, truths, guessed = (
            t[parts] for t in _tally(guesses, samples["labels"][shape], logits.shape[-1])
        )
        union = truths + guessed - hits
        ious[shape] = np.where(union > 0, hits / union.clip(1), 1).mean()
    by_category = [ious[categories == c].mean() for c in np.unique(categories)]
    return {"instance_miou": float(ious.mean()), "class_miou": float(np.mean(by_category))}


def _class_and_box_figures(contract: Contract, outputs: Outputs, samples: Samples) -> Figures:
    guesses, boxes, allowed = _guesses(outputs), outputs[1].float(), samples["allowed"]
    right = allowed[np.arange(len(guesses)), guesses]
    named = np.isin(contract.classes, contract.boxed)
    f1 = (
        2
        * (right & named[guesses]).sum()
        / max(named[guesses].sum() + (~allowed[:, ~named].any(1)).sum(), 1)
    )
    boxed = np.isfinite(samples["codes"][:, 0])
    qualities = _box_quality(boxes[boxed], torch.from_numpy(samples["codes"][boxed]))
    quality = float(qualities.sum()) / max(boxed.sum(), 1)
    return {
        "overall": (right.mean() + f1 + quality) / 3,
        "accuracy": right.mean(),
        "road_user_f1": f1,
        "box_fit": quality,
    }


CLASSIFICATION = Objective(_cross_entropy, _class_figures)
SEMANTIC_SEGMENTATION = Objective(_cross_entropy, _point_figures)
PART_SEGMENTATION = Objective(_cross_entropy, _part_figures)
CLASSES_AND_BOXES = Objective(_class_and_box_loss, _class_and_box_figures)
DISTILLATION = Objective(_soft_cross_entropy, _taught_figures)
VOTING = Objective(_voting_loss, _voting_figures)
