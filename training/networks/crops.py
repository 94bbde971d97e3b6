"""The network that sees a crop: the proposer on PAE, and the confirmer on GBNet."""

import torch
from torch import Tensor, nn

from gbnet_ros.inference.crops import CROP_CODE_NAMES

from .heads import Backbone, HeadSize
from .layers import Dense, mlp


class CropDetector(nn.Module):
    """Points and cues to logits [B, classes], and a box's code with its quality as a logit.

    The first of the head's widths is that of the cues' own layer.
    """

    def __init__(self, backbone: Backbone, size: HeadSize, classes: int, cues: int) -> None:
        super().__init__()
        self.backbone = backbone
        self.cues = Dense(cues, size.widths[0], slope=0)
        widths = (backbone.summary + size.widths[0], *size.widths[1:])
        self.hidden = mlp(widths, dropout=size.dropout, slope=0)
        self.logits = nn.Linear(widths[-1], classes)
        self.box = nn.Linear(widths[-1], len(CROP_CODE_NAMES) + 1)

    def forward(self, points: Tensor, cues: Tensor) -> tuple[Tensor, Tensor]:
        hidden = self.hidden(torch.cat([self.backbone(points)[1], self.cues(cues)], dim=-1))
        return self.logits(hidden), self.box(hidden)
