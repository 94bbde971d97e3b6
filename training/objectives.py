"""Objectives: a loss, and the figures that judge it. Each data set names its own."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from gbnet_ros.arrays import Ints
from gbnet_ros.inference.bundle import Contract

from .networks.votes import Proposals
from .recipe import Schedule
from .samples import Samples
from .vote_loss import mean_ap, vote_loss

_BOX_WEIGHTS = (1.0, 1.0, 0.7, 1.5, 1.5, 1.5, 0.4, 0.25)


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
    weights = (counts + 0.002 * len(labels)) ** -schedule.balance if schedule.balance else None
    return functional.cross_entropy(
        logits, labels, weights, ignore_index=-1, label_smoothing=schedule.smoothing
    )


def _soft_cross_entropy(outputs: Outputs, batch: Batch, schedule: Schedule) -> Tensor:
    return functional.cross_entropy(
        outputs[0].float(), batch["chances"], label_smoothing=schedule.smoothing
    )


def _voting_loss(outputs: Outputs, batch: Batch, schedule: Schedule) -> Tensor:
    return vote_loss(Proposals(*outputs), batch, schedule.votes)


def _class_and_box_loss(outputs: Outputs, batch: Batch, schedule: Schedule) -> Tensor:
    """`allowed` [B, classes] masks the right classes, and `codes` has a box code or NaN."""
    logits, smoothing = outputs[0].float(), schedule.smoothing
    # A label may allow several classes; their probabilities add up.
    chances = logits.log_softmax(-1)
    named = -chances.masked_fill(~batch["allowed"], -1e4).logsumexp(-1)
    boxed = batch["codes"][:, 0].isfinite()
    truth, predicted = batch["codes"][boxed], outputs[1].float()[boxed]
    errors = functional.smooth_l1_loss(predicted[:, :-1], truth, reduction="none", beta=0.08)
    fits = functional.binary_cross_entropy_with_logits(
        predicted[:, -1], _fits(predicted.detach(), truth), reduction="sum"
    )
    box = (errors @ errors.new_tensor(_BOX_WEIGHTS)).sum() + 0.5 * fits
    return ((1 - smoothing) * named - smoothing * chances.mean(-1)).mean() + 1.5 * box / len(logits)


def _fits(predicted: Tensor, truth: Tensor) -> Tensor:
    """Tell, softly, whether a box would be matched: IoU 0.5 for a vehicle, 0.25 for a person."""
    ours, theirs = predicted[:, 3:5].clamp(-3, 3.5).exp(), truth[:, 3:5].exp()
    apart = (predicted[:, :2] - truth[:, :2]).abs()
    shared = ((ours + theirs) / 2 - apart).clamp(min=0).minimum(ours.minimum(theirs)).prod(-1)
    iou = shared / (ours.prod(-1) + theirs.prod(-1) - shared)
    # The code holds four times the heading; the worst error, 45 degrees, costs about half.
    aligned = functional.cosine_similarity(predicted[:, 6:8], truth[:, 6:8])
    needed = torch.where(theirs.prod(-1) > 2.5, 0.55, 0.28)
    return ((iou * (0.78 + 0.22 * aligned) - needed) / 0.06).sigmoid()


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
    fit = float(_fits(boxes[boxed], torch.from_numpy(samples["codes"][boxed])).sum()) / max(
        boxed.sum(), 1
    )
    return {
        "overall": (right.mean() + f1 + fit) / 3,
        "accuracy": right.mean(),
        "road_user_f1": f1,
        "box_fit": fit,
    }


CLASSIFICATION = Objective(_cross_entropy, _class_figures)
SEMANTIC_SEGMENTATION = Objective(_cross_entropy, _point_figures)
PART_SEGMENTATION = Objective(_cross_entropy, _part_figures)
CLASSES_AND_BOXES = Objective(_class_and_box_loss, _class_and_box_figures)
DISTILLATION = Objective(_soft_cross_entropy, _taught_figures)
VOTING = Objective(_voting_loss, _voting_figures)
