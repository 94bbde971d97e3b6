"""VoteNet's head (Qi et al.: Deep Hough Voting), which the GBNet paper puts on its backbone."""

import math
from typing import NamedTuple

import torch
from pydantic import Field, PositiveFloat, PositiveInt
from torch import Tensor, nn
from torch.nn import functional

from gbnet_ros.utils.settings import Section

from .edges import gather
from .layers import mlp
from .nearby import Pool, nearby
from .pyramid import Pyramid

BINS = 12


class VoteSize(Section):
    """The defaults are VoteNet's."""

    seeds: PositiveInt = 1024
    proposals: PositiveInt = 256
    group: PositiveInt = 16
    radius_m: PositiveFloat = 0.3
    widths: tuple[PositiveInt, ...] = Field((128, 128, 128), min_length=2)


class Proposals(NamedTuple):
    """A deployed graph gives the first two; the loss needs the others."""

    logits: Tensor  # [B, P, classes]
    boxes: Tensor  # [B, P, 8]: centre, size, yaw, and the logit of objectness
    votes: Tensor  # [B, seeds, 3]; the first P are the proposals' own
    headings: Tensor  # [B, P, 2, BINS]: logits, and residuals in half bins
    sizes: Tensor  # [B, P, classes, 3], logarithms


class VoteDetector(nn.Module):
    """Each class is its own size class. Proposals are a prefix of the seeds, so none is sampled."""

    def __init__(self, backbone: Pyramid, size: VoteSize, classes: int) -> None:
        super().__init__()
        self.backbone, self.size, width = backbone, size, backbone.local
        self.vote = nn.Sequential(mlp((width, width, width)), nn.Linear(width, 3 + width))
        self.pool = Pool(width, size.widths[0])
        self.own = nn.Linear(width, size.widths[0], bias=False)
        self.hidden = mlp(size.widths)
        self.parts = (classes, 3, 1, 2 * BINS, 3 * classes)
        self.output = nn.Linear(size.widths[-1], sum(self.parts))

    def forward(self, points: Tensor) -> Proposals:
        size, seeds = self.size, self.backbone(points)[0]
        offsets, residuals = self.vote(seeds).split((3, seeds.shape[-1]), -1)
        votes = points[:, : size.seeds, :3] + offsets
        features = functional.normalize(seeds + residuals, dim=-1) * seeds.shape[-1] ** 0.5
        features = features.to(seeds.dtype)
        places = votes[:, : size.proposals]
        rows = nearby(places, votes, size.group)
        gaps = (gather(votes.detach(), rows) - places.detach()[:, :, None]).square().sum(-1)
        rows = torch.where(gaps < size.radius_m**2, rows, rows[..., :1])
        grouped = self.pool(features, votes / size.radius_m, places / size.radius_m, rows)
        raw = self.output(self.hidden((grouped + self.own(features[:, : size.proposals])).relu()))

        logits, shift, objectness, headings, sizes = raw.to(points.dtype).split(self.parts, -1)
        headings, sizes = headings.unflatten(-1, (2, BINS)), sizes.unflatten(-1, (-1, 3))
        bins = headings[:, :, 0].argmax(-1, keepdim=True)
        yaw = (bins + headings[:, :, 1].gather(-1, bins) / 2) * (2 * math.pi / BINS)
        sides = (sizes * logits.softmax(-1)[..., None]).sum(2).clamp(-3, 2).exp()
        boxes = torch.cat([places + shift, sides, yaw, objectness], -1)
        return Proposals(logits, boxes, votes, headings, sizes)
