"""Searches and pooling in space, between two sets of points."""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from gbnet_ros.utils.arrays import Floats, Ints, kernel

from .edges import compiled_for, gather
from .layers import largest

_LANES = 64


@torch.no_grad()
def nearby(places: Tensor, points: Tensor, k: int) -> Tensor:
    """Return [B, M, k] rows of `points.flatten(0, 1)`, nearest first, for places [B, M, 3]."""
    if compiled_for(points) and points.dtype == torch.float32:
        axes = points.mT.contiguous().numpy()
        indices = torch.from_numpy(_search(places.contiguous().numpy(), axes, k))
    else:
        with torch.autocast(points.device.type, enabled=False):
            closeness = places @ points.mT - 0.5 * (points * points).sum(-1)[:, None]
        indices = closeness.topk(k).indices
    first = torch.arange(points.shape[0], device=points.device) * points.shape[1]
    return indices + first[:, None, None]


class Pool(nn.Module):
    """max over j of (A f_j + B (p_j - p_i)), then BatchNorm: two maps a point, and no edge tensor.

    Positions are large beside their differences, so they stay out of reduced precision.
    """

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.features = nn.Linear(inputs, outputs, bias=False)
        self.position = nn.Linear(3, outputs, bias=False)
        self.norm = nn.BatchNorm1d(outputs)

    def forward(self, x: Tensor, points: Tensor, places: Tensor, rows: Tensor) -> Tensor:
        mapped = self.features(x)
        with torch.autocast(x.device.type, enabled=False):
            weight = self.position.weight.to(points.dtype)
            pooled = _largest_among(mapped + functional.linear(points, weight), rows)
            pooled = (pooled - functional.linear(places, weight)).to(mapped.dtype)
        return self.norm(pooled.flatten(0, 1)).view(pooled.shape)


def _largest_among(x: Tensor, rows: Tensor) -> Tensor:
    if not compiled_for(x):
        return largest(gather(x, rows))
    flat = x.flatten(0, 1)
    winners = _winners(flat.detach().numpy(), rows.flatten(0, 1).numpy())
    return flat.gather(0, torch.from_numpy(winners)).view(*rows.shape[:2], -1)


@kernel
def _winners(x: Floats, rows: Ints) -> Ints:
    """Return [M, C]: which of each place's rows of `x` is the largest in each channel."""
    winners = np.empty((len(rows), x.shape[1]), np.int64)
    best, at = np.empty(x.shape[1], x.dtype), np.zeros(x.shape[1], np.int32)
    for m in range(len(rows)):
        best[:] = -np.inf
        for row in rows[m]:
            values, index = x[row], np.int32(row)
            for c in range(len(best)):
                value, held, held_at = values[c], best[c], at[c]
                best[c], at[c] = (
                    (value if value > held else held),
                    (index if value > held else held_at),
                )
        for c in range(len(best)):
            winners[m, c] = at[c]
    return winners


@kernel
def _search(places: Floats, axes: Floats, k: int) -> Ints:
    """The k nearest points lie in the k lanes whose own nearest is closest; only those are read."""
    count = axes.shape[2]
    lanes = min(count, max(k, _LANES if count > 256 else 16))
    indices = np.zeros((*places.shape[:2], k), np.int64)
    gaps, least = np.empty(count, np.float32), np.empty(lanes, np.float32)
    best = np.empty(k, np.float32)
    for b in range(len(places)):
        x, y, z = axes[b, 0], axes[b, 1], axes[b, 2]
        for m in range(places.shape[1]):
            px, py, pz = places[b, m, 0], places[b, m, 1], places[b, m, 2]
            for i in range(count):
                gaps[i] = (x[i] - px) ** 2 + (y[i] - py) ** 2 + (z[i] - pz) ** 2
            least[:] = np.inf
            for first in range(0, count, lanes):
                part = gaps[first : first + lanes]
                for lane in range(len(part)):
                    least[lane] = min(least[lane], part[lane])
            bound = np.float32(np.inf)
            for lane in range(lanes):
                value, ahead = least[lane], np.int32(0)
                for other in range(lanes):
                    ahead = np.int32(ahead + (least[other] <= value))
                bound = min(bound, value if ahead >= k else bound)
            best[:] = np.inf
            found = indices[b, m]
            for lane in range(lanes):
                for i in range(lane, count if least[lane] <= bound else 0, lanes):
                    gap = gaps[np.uint32(i)]
                    if gap <= bound and gap < best[k - 1]:
                        slot = k - 1
                        while slot and best[slot - 1] > gap:
                            best[slot], found[slot] = best[slot - 1], found[slot - 1]
                            slot -= 1
                        best[slot], found[slot] = gap, i
    return indices
