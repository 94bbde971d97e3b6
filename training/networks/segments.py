"""Pairwise attention between segments, after PAE and Superpoint Transformer."""

import torch
from torch import Tensor, nn

from gbnet_ros.inference.segment_input import FEATURES, PAIR_FEATURES

from .edges import gather
from .heads import HeadSize
from .layers import Dense, mlp
from .pae import PAESize

_HEADS = 4


class SegmentAttention(nn.Module):
    """f_i + MLP(f_i, sum over j of a_ij V f_j), for each head's weights a_ij over K neighbours.

    As in PAE's Equation 5, the weights come from how i and j lie to each other.
    """

    def __init__(self, width: int, values: int) -> None:
        super().__init__()
        self.value = Dense(width, values, slope=0)
        self.fuse = Dense(width + _HEADS * values, width, slope=0)

    def forward(self, features: Tensor, rows: Tensor, weights: Tensor) -> Tensor:
        """Take f [B, N, C], `rows` [B, N, K] of all B * N, and a [B, N, heads, K]."""
        pooled = weights @ gather(self.value(features), rows)
        return features + self.fuse(torch.cat([features, pooled.flatten(2)], dim=-1))


class SegmentNetwork(nn.Module):
    """Tiles of segments, as `segment_input` gives them, to logits [B, N, classes].

    Of the `size`, `embedding` is a segment's width, `widths` are those of each round's values, and
    `attention` is that of the MLP which weighs a pair. All rounds share its weights a_ij.
    """

    def __init__(self, size: PAESize, head: HeadSize, classes: int) -> None:
        super().__init__()
        self.embed = Dense(FEATURES, size.embedding, slope=0)
        self.pair = nn.Linear(PAIR_FEATURES, size.attention)
        self.weigh = nn.Linear(size.attention, _HEADS)
        self.rounds = nn.ModuleList(SegmentAttention(size.embedding, w) for w in size.widths)
        self.hidden = mlp((size.embedding, *head.widths), dropout=head.dropout, slope=0)
        self.logits = nn.Linear(head.widths[-1], classes)

    def forward(self, points: Tensor, neighbours: Tensor, pairs: Tensor) -> tuple[Tensor]:
        batch, tile, count = neighbours.shape
        dtype = self.pair.weight.dtype  # Training keeps its samples in half precision.
        rows = neighbours.long() + tile * torch.arange(batch, device=points.device)[:, None, None]
        hidden = self.pair(pairs.to(dtype).reshape(-1, PAIR_FEATURES)).relu()
        # Each weight stands alone, with no softmax, so that a sum tells how much is there.
        weights = self.weigh(hidden).sigmoid().view(batch, tile, count, _HEADS).mT
        features = self.embed(points.to(dtype))
        for attention in self.rounds:
            features = attention(features, rows, weights)
        return (self.logits(self.hidden(features)),)
