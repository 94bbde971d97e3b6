"""Neighbour searches, and layers over the edge features (x_j - x_i, x_i), never built in full."""

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from gbnet_ros.utils.arrays import Floats, Ints, kernel

from .layers import Dense

_LANES = 64


def compiled_for(x: Tensor) -> bool:
    """Tell whether our own loops can stand in for PyTorch's operators."""
    return x.device.type == "cpu" and not torch.compiler.is_exporting()


@torch.no_grad()
def nearest(x: Tensor, k: int) -> Tensor:
    """Return [B, N, k] rows of `x.flatten(0, 1)`, nearest first, for features [B, N, C]."""
    with torch.autocast(x.device.type, enabled=False):
        x = x.to(torch.promote_types(x.dtype, torch.float32))
        # -|x_i - x_j|^2 / 2, less a term that is the same along a row.
        closeness = x @ x.mT - 0.5 * (x * x).sum(-1)[:, None]
    if compiled_for(x):
        indices = torch.from_numpy(_top_k(closeness.numpy(), k))
    else:
        indices = closeness.topk(k).indices
    return indices + torch.arange(x.shape[0], device=x.device)[:, None, None] * x.shape[1]


@kernel
def _top_k(scores: Floats, k: int) -> Ints:
    """Do as `topk(k).indices` on [B, N, N], which is the costliest part of a step on a CPU.

    Every row keeps a sorted list, and 64 rows at a time take each new score without branches.
    """
    indices = np.empty((*scores.shape[:2], k), np.int64)
    best, where = np.empty((k, _LANES), scores.dtype), np.zeros((k, _LANES), np.int32)
    score, index = np.zeros(_LANES, scores.dtype), np.empty(_LANES, np.int32)
    for b in range(len(scores)):
        for first in range(0, scores.shape[1], _LANES):
            rows = scores[b, first : first + _LANES]
            best[:] = -np.inf
            for j in range(rows.shape[1]):
                for i in range(len(rows)):
                    score[i], index[i] = rows[i, j], j
                for slot in range(k):
                    held, at = best[slot], where[slot]
                    for i in range(len(score)):
                        old, new, old_at, new_at = held[i], score[i], at[i], index[i]
                        wins = new > old
                        held[i], score[i] = (new if wins else old), (old if wins else new)
                        at[i], index[i] = (new_at if wins else old_at), (old_at if wins else new_at)
            for i in range(len(rows)):
                for slot in range(k):
                    indices[b, first + i, slot] = where[slot, i]
    return indices


def gather(x: Tensor, rows: Tensor) -> Tensor:
    """Return the neighbours' features, [B, N, k, C]."""
    return x.flatten(0, 1).index_select(0, rows.flatten()).view(*rows.shape, x.shape[-1])


class EdgeConv(Dense):
    """Equation 3, [B, N, C] to [B, N, k, C'], as W1 x_j + (W2 - W1) x_i: two maps a point."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__(2 * inputs, outputs)

    def rearranged(self) -> Tensor:
        edge, centre = self.weight.chunk(2, dim=1)
        return torch.cat([edge, centre - edge], dim=1)

    def forward(self, x: Tensor, rows: Tensor) -> Tensor:  # type: ignore[override]
        matrix, inputs = self.matrix(), x.shape[-1]
        theirs = gather(functional.linear(x, matrix[:, :inputs]), rows)
        return self.finish(theirs + functional.linear(x, matrix[:, inputs:], self.bias)[:, :, None])


class EdgeLFC(Dense):
    """Equation 5, [B, N, C] to [B, N, C'], as one map of the k gathered neighbours."""

    def __init__(self, inputs: int, outputs: int, k: int) -> None:
        super().__init__(k * 2 * inputs, outputs)
        self.k = k

    def rearranged(self) -> Tensor:
        edge, centre = self.weight.unflatten(1, (self.k, 2, -1)).unbind(2)
        # Slot 0 is the point itself, so it takes every slot's term in x_i.
        own = edge[:, :1] + (centre - edge).sum(1, keepdim=True)
        return torch.cat([own, edge[:, 1:]], dim=1).flatten(1)

    def forward(self, x: Tensor, rows: Tensor) -> Tensor:  # type: ignore[override]
        return super().forward(gather(x, rows).flatten(2))
