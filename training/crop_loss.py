"""The objective of the proposer and the confirmer: a class, a box, and the box's quality."""

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from gbnet_ros.evaluation.detection import precisions
from gbnet_ros.inference.bundle import Contract
from gbnet_ros.inference.crops import USUAL_HEIGHT_M

from .box_iou import aligned_iou
from .objectives import Batch, Figures, Objective, Outputs, allowed_loss
from .recipe import Schedule
from .samples import Samples

# Of a code's offset, bottom, log sizes and heading. A walker's heading hardly shows, or matters.
_WEIGHTS = (1.5, 1.5, 1.5, 1.5, 2.0, 2.0, 0.8, 0.3)
_WALKER_HEADING_WEIGHT, _WALKER_LENGTH_M = 0.25, 1.3
_HUBER_BETA = 0.04  # Smaller errors in a code are labelling noise.
_QUALITY_WEIGHT = 0.5
# Quality is the mean of two soft steps, at the loose and the strict IoU that scoring asks for.
_VEHICLE_IOUS, _PERSON_IOUS, _IOU_SOFTNESS = (0.45, 0.7), (0.25, 0.5), 0.05
_VEHICLE_AREA_M2 = 2.5  # between the footprints of a cyclist and a small car


def _loss(outputs: Outputs, batch: Batch, schedule: Schedule) -> Tensor:
    """`codes` is NaN where it is not known, and `sides` has the regions' lengths and widths."""
    placed = batch["codes"][:, 0].isfinite()
    truth, predicted = batch["codes"][placed], outputs[1].float()[placed]
    sides, known = batch["sides"][placed], truth.isfinite()
    truth = truth.nan_to_num()
    errors = functional.smooth_l1_loss(predicted[:, :-1], truth, reduction="none", beta=_HUBER_BETA)
    own = sides * truth[:, 3:5].exp()
    weights = errors.new_tensor(_WEIGHTS) * known
    weights[:, :2] /= own.prod(-1, keepdim=True) ** 0.25  # A large box forgives more.
    weights[own[:, 0] < _WALKER_LENGTH_M, 6:] *= _WALKER_HEADING_WEIGHT
    quality = functional.binary_cross_entropy_with_logits(
        predicted[:, -1],
        _quality(predicted.detach(), truth, sides),
        known.all(1).float(),
        reduction="sum",
    )
    box = ((errors * weights).sum() + _QUALITY_WEIGHT * quality) / len(placed)
    return (
        allowed_loss(outputs[0], batch["allowed"], schedule.smoothing) + schedule.box_weight * box
    )


def _quality(predicted: Tensor, truth: Tensor, sides: Tensor) -> Tensor:
    """Tell, from 0 to 1, whether each code's box would be matched to the true one in 3D."""
    scale = functional.pad(sides, (0, 1), value=USUAL_HEIGHT_M)
    ours, theirs = (scale * codes[:, 3:6].clamp(-4, 4).exp() for codes in (predicted, truth))
    yaws = [torch.atan2(codes[:, 6], codes[:, 7]) / 2 for codes in (predicted, truth)]
    x, y, bottom = (predicted[:, :3] - truth[:, :3]).T
    cos, sin, z = yaws[1].cos(), yaws[1].sin(), bottom + (ours[:, 2] - theirs[:, 2]) / 2
    iou = aligned_iou(torch.stack([cos * x + sin * y, cos * y - sin * x, z], -1), ours, theirs)
    # Near the true IoU of turned boxes: 0.86 for a car at 10 degrees, 0.7 for a walker at 90.
    elongation = (theirs[:, 0] / theirs[:, 1]).clamp(min=1)
    iou = iou / (1 + (elongation - 0.5) * (yaws[0] - yaws[1]).sin().abs() / 2)
    is_vehicle = theirs[:, :2].prod(-1, keepdim=True) > _VEHICLE_AREA_M2
    needed = torch.where(is_vehicle, iou.new_tensor(_VEHICLE_IOUS), iou.new_tensor(_PERSON_IOUS))
    return ((iou[:, None] - needed) / _IOU_SOFTNESS).sigmoid().mean(-1)


def _figures(contract: Contract, outputs: Outputs, samples: Samples) -> Figures:
    """The AP of each class among the crops whose class is certain, and the boxes' mean quality."""
    probs, allowed = outputs[0].float().softmax(-1).numpy(), samples["allowed"]
    sure, figures = allowed.sum(1) == 1, {}
    for name in contract.boxed:
        column = contract.classes.index(name)
        if count := int(allowed[sure, column].sum()):
            figures[f"{name}_ap"] = precisions(
                probs[sure, column], allowed[sure, column], count
            ).mean()
    boxed = np.flatnonzero(np.isfinite(samples["codes"]).all(1))
    truth, sides = (torch.from_numpy(samples[key][boxed]) for key in ("codes", "sides"))
    figures["box_fit"] = float(_quality(outputs[1].float()[boxed], truth, sides).sum()) / max(
        len(truth), 1
    )
    return {"overall": float(np.mean(list(figures.values()))), **figures}


CROPS = Objective(_loss, _figures)
