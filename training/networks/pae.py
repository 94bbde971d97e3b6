"""The PAE backbone: pairwise attention encoding of point features."""

from typing import Literal

import torch
from pydantic import Field, PositiveInt
from torch import Tensor, nn

from gbnet_ros.utils.settings import Section

from .layers import Dense, largest, mlp, narrowed

_TILE_PAIRS = 2**20


class PAESize(Section):
    """The paper gives no widths; these follow PointNet, from which it takes its T-Net."""

    reference: Literal["printed", "distance"] = "distance"
    widths: tuple[PositiveInt, ...] = Field((64, 64, 128), min_length=2)
    embedding: PositiveInt = 1024
    transform: tuple[PositiveInt, ...] = Field((64, 128, 1024), min_length=1)
    attention: PositiveInt = 16
    partners: PositiveInt = 256  # how many points j each point attends to, in `distance`


class TNet(nn.Module):
    """PointNet's input transform: a regressed 3 x 3 matrix, at first the identity."""

    def __init__(self, widths: tuple[int, ...]) -> None:
        super().__init__()
        self.encode = mlp((3, *widths), slope=0)
        self.regress = mlp((widths[-1], widths[-1] // 2 + 1, widths[-1] // 4 + 1), slope=0)
        self.matrix = nn.Linear(widths[-1] // 4 + 1, 9)
        nn.init.zeros_(self.matrix.weight)
        self.matrix.bias = nn.Parameter(torch.eye(3).flatten())

    def forward(self, points: Tensor) -> Tensor:
        matrix = self.matrix(self.regress(largest(self.encode(points))))
        with torch.autocast(points.device.type, enabled=False):
            return points @ matrix.view(-1, 3, 3).to(points.dtype)


class PairwiseAttention(nn.Module):
    """Equations 2 to 5: F_i = mean over j of MLP(J r_ij - 1) * h_j, for J partners j.

    `printed` takes r_ij = softmax_j(p_j - p_i). There p_i cancels, so all rows are equal and one
    is computed. `distance` takes softmax_j(-|p_j - p_i|) on each axis, over the first `partners`
    points, which the samplers spread over the whole set.
    """

    def __init__(self, channels: int, size: PAESize) -> None:
        super().__init__()
        self.size = size
        self.hidden = nn.Linear(3, size.attention)
        self.output = nn.Linear(size.attention, channels)

    def forward(self, points: Tensor, features: Tensor) -> Tensor:
        """Return [B, N, C], or [B, 1, C] where all rows are equal."""
        axes = points.mT
        if self.size.reference == "printed":
            return self._fuse(axes[:, None].softmax(-1), features)
        partners, features = (
            axes[:, None, :, : self.size.partners],
            features[:, : self.size.partners],
        )
        tiles = points.split(max(1, _TILE_PAIRS // partners.shape[-1]), dim=1)
        rows = [self._fuse((-(partners - t[..., None]).abs()).softmax(-1), features) for t in tiles]
        return torch.cat(rows, dim=1)

    def _fuse(self, reference: Tensor, features: Tensor) -> Tensor:
        """Take r [B, I, 3, J] and h [B, J, C].

        The MLP's last layer is linear, so it is applied after the sum over j, and the
        I x J x C attention tensor is never built.
        """
        count = reference.shape[-1]
        hidden = self.hidden(narrowed(reference * count - 1, self.hidden.weight).mT).relu().mT
        pooled = (hidden.flatten(1, 2) @ (features / count)).unflatten(1, hidden.shape[1:3])
        weight, bias = self.output.weight.to(pooled.dtype), self.output.bias.to(pooled.dtype)
        return (pooled * weight.T).sum(2) + bias * features.mean(1, keepdim=True)


class PAE(nn.Module):
    """Points [B, N, 3 + extra] to local features [B, N, local] and a summary [B, summary]."""

    def __init__(self, size: PAESize, channels: int = 3) -> None:
        super().__init__()
        self.transform = TNet(size.transform)
        self.early = mlp((channels, *size.widths[:-1]), slope=0)
        self.late = Dense(size.widths[-2], size.widths[-1], slope=0)
        self.attention = PairwiseAttention(size.widths[-1], size)
        self.embed = Dense(size.widths[-1], size.embedding, slope=0)
        self.local = sum(size.widths[-2:])
        self.summary = size.embedding

    def forward(self, points: Tensor) -> tuple[Tensor, Tensor]:
        aligned = self.transform(points[..., :3])
        early = self.early(
            torch.cat([aligned, points[..., 3:]], dim=-1) if points.shape[-1] > 3 else aligned
        )
        features = self.late(early)
        # Without the residual, `printed` would give every point the same features.
        fused = features + self.attention(aligned, features)
        return torch.cat([early, fused], dim=-1), largest(self.embed(fused))
