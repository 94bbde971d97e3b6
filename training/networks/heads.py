"""What turns a backbone's features into names, boxes and point labels."""

import torch
from pydantic import Field, NonNegativeInt, PositiveInt
from torch import Tensor, nn

from gbnet_ros.inference.cluster_features import BOX_CODES, CUES
from gbnet_ros.utils.settings import Section

from .gbnet import GBNet
from .layers import mlp
from .pae import PAE
from .pyramid import Pyramid

Backbone = GBNet | PAE | Pyramid
_CUE_WIDTH = 96
_ADAPTER_WIDTHS = (128, 64)
# A lone 1 among hundreds of summary channels would take most of a short run to be heard.
_CATEGORY_GAIN = 8.0


class HeadSize(Section):
    widths: tuple[PositiveInt, ...] = Field((512, 256), min_length=1)
    dropout: float = Field(0.5, ge=0, lt=1)
    #: One entry for each fine-tuning: the classes to whose logits its adapter adds.
    adapters: tuple[tuple[NonNegativeInt, ...], ...] = ()


class Adapter(nn.Module):
    """A small head beside a frozen one. It adds to some classes' logits, and at first nothing."""

    def __init__(self, inputs: int, rows: tuple[int, ...], classes: int) -> None:
        super().__init__()
        self.hidden = mlp((inputs, *_ADAPTER_WIDTHS))
        self.change = nn.Linear(_ADAPTER_WIDTHS[-1], len(rows))
        nn.init.zeros_(self.change.weight)
        nn.init.zeros_(self.change.bias)
        self.rows: Tensor
        self.register_buffer("rows", torch.eye(classes)[list(rows)], persistent=False)

    def forward(self, summary: Tensor) -> Tensor:
        return self.change(self.hidden(summary)) @ self.rows


class Classifier(nn.Module):
    """Points, and perhaps metric cues, to logits [B, classes].

    With `boxes` there is a second output: the amodal box's code, then its quality as a logit.
    """

    def __init__(
        self, backbone: Backbone, size: HeadSize, classes: int, *, cues: bool, boxes: bool
    ) -> None:
        super().__init__()
        self.backbone = backbone
        self.cues = mlp((CUES, _CUE_WIDTH, _CUE_WIDTH)) if cues else None
        widths = (backbone.summary + _CUE_WIDTH * cues, *size.widths)
        self.hidden = mlp(widths, dropout=size.dropout)
        self.logits = nn.Linear(widths[-1], classes)
        self.box = (
            nn.Sequential(mlp(widths), nn.Linear(widths[-1], BOX_CODES + 1)) if boxes else None
        )
        for number, rows in enumerate(size.adapters):  # by name, so that each can be frozen
            self.add_module(f"adapter{number}", Adapter(widths[0], rows, classes))

    def forward(self, points: Tensor, cues: Tensor | None = None) -> tuple[Tensor, ...]:
        summary = self.backbone(points)[1]
        if self.cues is not None:
            summary = torch.cat([summary, self.cues(cues)], dim=-1)
        logits = self.logits(self.hidden(summary))
        for part in self.children():
            logits = logits + part(summary) if isinstance(part, Adapter) else logits
        return (logits,) if self.box is None else (logits, self.box(summary))


class Segmenter(nn.Module):
    """Points, and for parts a one-hot category [B, categories], to logits [B, N, labels]."""

    def __init__(self, backbone: Backbone, size: HeadSize, labels: int, categories: int) -> None:
        super().__init__()
        self.backbone = backbone
        # One layer over (local, summary, category), split so that the shared part runs once.
        self.own = nn.Linear(backbone.local, size.widths[0], bias=False)
        self.shared = nn.Linear(backbone.summary + categories, size.widths[0])
        self.hidden = mlp((size.widths[0], *size.widths), dropout=size.dropout)
        self.logits = nn.Linear(size.widths[-1], labels)

    def forward(self, points: Tensor, category: Tensor | None = None) -> tuple[Tensor]:
        local, summary = self.backbone(points)
        if category is not None:
            summary = torch.cat([summary, _CATEGORY_GAIN * category.to(summary.dtype)], dim=-1)
        joined = (self.own(local) + self.shared(summary)[:, None]).relu()
        return (self.logits(self.hidden(joined)),)
