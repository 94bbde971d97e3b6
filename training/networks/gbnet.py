"""The GBNet backbone (Qiu, Anwar and Barnes: Geometric Back-projection Network)."""

import torch
from pydantic import Field, PositiveInt
from torch import Tensor, nn

from gbnet_ros.utils.settings import Section

from .edges import EdgeConv, EdgeLFC, gather, nearest
from .layers import Dense, largest, narrowed

_POINTS_PER_KEY = 8


class GBNetSize(Section):
    """The defaults are the paper's. The three switches are the columns of its Table III."""

    neighbours: int = Field(20, ge=2)
    widths: tuple[PositiveInt, ...] = Field((64, 64, 128, 256), min_length=1)
    embedding: PositiveInt = 1024
    descriptor: bool = True
    prominent: bool = True
    fine: bool = True


def describe(points: Tensor) -> Tensor:
    """Equation 6, [B, N, 3] to [B, N, 14]: position, normal, two edge lengths and two edges."""
    edges = gather(points, nearest(points, 3)[..., 1:]) - points[:, :, None]
    normal = torch.linalg.cross(edges[:, :, 0], edges[:, :, 1])
    return torch.cat([points, normal, (edges * edges).sum(-1).sqrt(), edges.flatten(2)], dim=-1)


class ChannelAffinity(nn.Module):
    """CAA, Equations 14 and 15: each channel draws on those least like it.

    Queries and keys map the point axis, so the weights fix the number and order of points.
    """

    def __init__(self, channels: int, points: int) -> None:
        super().__init__()
        self.query = Dense(points, points // _POINTS_PER_KEY, slope=0)
        self.key = Dense(points, points // _POINTS_PER_KEY, slope=0)
        self.value = Dense(channels, channels, slope=0)
        self.alpha = nn.Parameter(torch.zeros(1))

    def forward(self, x: Tensor) -> Tensor:
        by_channel = x.mT.contiguous()
        affinity = (-self.key(by_channel) @ self.query(by_channel).mT).softmax(-1)
        return x + self.value(x) @ (self.alpha.to(x.dtype) * affinity).mT


class BackProjection(nn.Module):
    """ABEM, Equations 7 to 13. Without `prominent`, that branch is a plain EdgeConv."""

    def __init__(self, inputs: int, outputs: int, points: int, size: GBNetSize) -> None:
        super().__init__()
        self.size = size
        self.project = EdgeConv(inputs, outputs)
        if size.prominent:
            self.restore = Dense(size.neighbours * outputs, inputs)
            self.correct = EdgeConv(inputs, outputs)
            self.prominent_attention = ChannelAffinity(outputs, points)
        if size.fine:
            self.detail = EdgeLFC(inputs, outputs, size.neighbours)
            self.fine_attention = ChannelAffinity(outputs, points)

    def forward(self, x: Tensor, rows: Tensor | None = None) -> list[Tensor]:
        """Return the prominent features, and then the fine-grained ones if there are any.

        The neighbours are the nearest in feature space, unless `rows` names others.
        """
        rows = nearest(x, self.size.neighbours) if rows is None else rows
        x = narrowed(x, self.project.weight)
        edges = self.project(x, rows)
        if self.size.prominent:
            error = self.restore(edges.flatten(2)) - x
            edges = edges + self.correct(error, nearest(error, self.size.neighbours))
            outputs = [self.prominent_attention(largest(edges))]
        else:
            outputs = [largest(edges)]
        if self.size.fine:
            outputs.append(self.fine_attention(self.detail(x, rows)))
        return outputs


class GBNet(nn.Module):
    """Points [B, N, 3 + extra] to local features [B, N, local] and a summary [B, summary]."""

    def __init__(self, size: GBNetSize, points: int, channels: int = 3) -> None:
        super().__init__()
        self.descriptor = size.descriptor
        inputs = (channels + 11 * size.descriptor, *size.widths[:-1])
        self.blocks = nn.ModuleList(
            BackProjection(a, b, points, size) for a, b in zip(inputs, size.widths, strict=True)
        )
        self.local = sum(size.widths) * (1 + size.fine)
        self.summary = 2 * size.embedding
        self.embed = Dense(self.local, size.embedding)
        self.attention = ChannelAffinity(size.embedding, points)

    def forward(self, points: Tensor) -> tuple[Tensor, Tensor]:
        x = points
        if self.descriptor:
            x = describe(points[..., :3])
            x = torch.cat([x, points[..., 3:]], dim=-1) if points.shape[-1] > 3 else x
        scales = []
        for block in self.blocks:
            outputs = block(x)
            scales += outputs
            x = outputs[0]
        local = torch.cat(scales, dim=-1)
        embedded = self.attention(self.embed(local))
        return local, torch.cat([largest(embedded), embedded.mean(1)], dim=-1)
