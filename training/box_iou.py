"""A cheap stand-in for oriented IoU, on tensors. Scoring uses gbnet_ros's exact one."""

from torch import Tensor


def aligned_iou(offsets: Tensor, first: Tensor, second: Tensor) -> Tensor:
    """Return the IoU [...] of boxes with parallel axes, from their offsets and sizes [..., D]."""
    overlaps = ((first + second) / 2 - offsets.abs()).clamp(min=0).minimum(first.minimum(second))
    shared = overlaps.prod(-1)
    return shared / (first.prod(-1) + second.prod(-1) - shared)
