"""A U-shaped backbone for whole scenes, as in PointNet++, with GBNet's or PAE's block a level."""

import torch
from pydantic import PositiveFloat, PositiveInt, model_validator
from torch import Tensor, nn

from gbnet_ros.utils.settings import Section

from .edges import gather
from .gbnet import BackProjection, GBNetSize
from .layers import Dense, largest, mlp, narrowed
from .nearby import Pool, nearby
from .pae import PAESize, PairwiseAttention

_PARENTS = 4  # the coarser points from which a point takes features on the way back
# Height matters closely, and the place in the scene only as the direction of the sensor.
_POSITION_GAINS = (0.05, 0.05, 0.3)


class PyramidSize(Section):
    """Each level is a prefix of the input, whose order is that of farthest-point sampling."""

    points: tuple[PositiveInt, ...] = ()  # none: no pyramid, the papers' flat network
    widths: tuple[PositiveInt, ...] = ()
    neighbours: PositiveInt = 12
    reach_m: PositiveFloat = 0.2  # of the first level's neighbourhoods; it doubles at each level
    plain_levels: int = 0  # the first levels, which are the costliest, go without the paper's block

    @model_validator(mode="after")
    def _fits(self) -> "PyramidSize":
        if len(self.points) != len(self.widths) or list(self.points) != sorted(self.points)[::-1]:
            raise ValueError("give one width for each level, and the most points first")
        return self


class _Mix(nn.Module):
    """Pool over neighbours, then an MLP, each with a residual."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.pool, self.mlp = Pool(width, width), mlp((width, 2 * width))
        self.back = Dense(2 * width, width, slope=1)

    def forward(self, x: Tensor, places: Tensor, rows: Tensor) -> Tensor:
        x = x + self.pool(x, places, places, rows)
        return x + self.back(self.mlp(x))


class _Down(nn.Module):
    def __init__(
        self, inputs: int, width: int, points: int, k: int, block: GBNetSize | PAESize | None
    ) -> None:
        super().__init__()
        self.count, self.k = points, k
        self.shape = Dense(6, min(width, 32))
        self.lift = Dense(min(width, 32) + 6, width)
        self.pool = Pool(inputs, width) if inputs else None
        self.mix = _Mix(width)
        self.block: nn.Module | None = None
        if isinstance(block, GBNetSize):
            self.block = BackProjection(width // 2, width // 2, points, block)
            self.narrow = Dense(width, width // 2)
            self.widen = Dense(width // 2 * (1 + block.fine), width, slope=1)
        elif block:
            self.block = PairwiseAttention(width, block)

    def forward(
        self, x: Tensor | None, points: Tensor, attributes: Tensor
    ) -> tuple[Tensor, Tensor]:
        """Return this level's features, and its points' own neighbours."""
        places = points[:, : self.count]
        rows = nearby(places, points, self.k)
        near = gather(torch.cat([points, attributes[:, : points.shape[1], 3:]], -1), rows)
        edges = near - nn.functional.pad(places, (0, 3))[:, :, None]
        shape = largest(self.shape(edges))
        y = self.lift(torch.cat([shape, attributes[:, : self.count].to(shape.dtype)], -1))
        if self.pool:
            y = y + self.pool(x, points, places, rows)
        rows = nearby(places, places, self.k)
        y = self.mix(y, places, rows)
        if isinstance(self.block, BackProjection):
            own = rows[..., : self.block.size.neighbours]
            y = y + self.widen(torch.cat(self.block(self.narrow(y), own), -1))
        elif self.block:
            y = y + self.block(places, y)
        return y, rows


class _Up(nn.Module):
    def __init__(self, coarse: int, own: int, width: int, *, mix: bool) -> None:
        super().__init__()
        self.pool, self.own = Pool(coarse, width), Dense(own, width, slope=1)
        self.mix = _Mix(width) if mix else None

    def forward(self, coarse: Tensor, x: Tensor, points: Tensor, rows: Tensor | None) -> Tensor:
        parents = points[:, : coarse.shape[1]]
        y = self.own(x) + self.pool(coarse, parents, points, nearby(points, parents, _PARENTS))
        return self.mix(y, points, rows) if self.mix else y


class Pyramid(nn.Module):
    """Metres and normals [B, N, 6] to features [B, `seeds`, local] and a summary [B, summary].

    With no `seeds`, every point gets features.
    """

    def __init__(self, size: PyramidSize, block: GBNetSize | PAESize, seeds: int = 0) -> None:
        super().__init__()
        self.size, widths = size, size.widths
        self.down = nn.ModuleList(
            _Down(inputs, width, points, size.neighbours, block if n >= size.plain_levels else None)
            for n, (inputs, width, points) in enumerate(
                zip((0, *widths), widths, size.points, strict=False)
            )
        )
        self.last = size.points.index(seeds) if seeds else 0
        self.up = nn.ModuleList(
            _Up(widths[n + 1], widths[n], widths[n], mix=True)
            for n in range(self.last, len(widths) - 1)
        )
        self.local, self.summary = widths[self.last] if seeds else widths[0] // 2, widths[-1]
        self.finest = None if seeds else _Up(widths[0], 6, self.local, mix=False)

    def forward(self, points: Tensor) -> tuple[Tensor, Tensor]:
        xyz = points[..., :3] / self.size.reach_m
        attributes = torch.cat([xyz * xyz.new_tensor(_POSITION_GAINS), points[..., 3:]], -1)
        levels: list[tuple[Tensor, Tensor]] = []
        x, count = None, xyz.shape[1]
        for number, down in enumerate(self.down):
            levels.append(down(x, xyz[:, :count] / 2**number, attributes))
            x, count = levels[-1][0], self.size.points[number]
        y = levels[-1][0]
        summary = largest(y)
        for number, up in reversed(list(enumerate(self.up, self.last))):
            own, rows = levels[number]
            y = up(y, own, xyz[:, : own.shape[1]] / 2 ** (number + 1), rows)
        if self.finest:
            y = self.finest(y, narrowed(attributes, self.finest.own.weight), xyz, None)
        return y, summary
