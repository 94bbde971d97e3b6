"""The papers' equations as printed, over the weights of our networks.

These are slow on purpose. Tests hold the fast forms equal to them, and benchmarks time both.
GBNet is channels first with 2D convolutions, as such networks are usually written.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional

from .gbnet import BackProjection, ChannelAffinity, GBNet
from .layers import Dense
from .pae import PAE


class LiteralGBNet(nn.Module):
    """Stands in for a `GBNet` backbone, and shares its weights."""

    def __init__(self, fast: GBNet) -> None:
        super().__init__()
        self.fast = fast

    def forward(self, points: Tensor) -> tuple[Tensor, Tensor]:
        x = points.mT
        if self.fast.descriptor:
            edge1, edge2 = _edge_features(x[:, :3], 3)[:, :3, :, 1:].unbind(-1)
            lengths = [edge.norm(dim=1, keepdim=True) for edge in (edge1, edge2)]
            x = torch.cat(
                [
                    x[:, :3],
                    torch.linalg.cross(edge1, edge2, dim=1),
                    *lengths,
                    edge1,
                    edge2,
                    x[:, 3:],
                ],
                1,
            )  # (6)
        scales = []
        for block in self.fast.blocks:
            assert isinstance(block, BackProjection)
            outputs = _abem(block, x)
            scales += outputs
            x = outputs[0]
        local = torch.cat(scales, 1)
        embedded = _caa(self.fast.attention, _convolve(self.fast.embed, local[..., None])[..., 0])
        return local.mT, torch.cat([embedded.max(-1).values, embedded.mean(-1)], 1)


class LiteralPAE(nn.Module):
    """Stands in for a `PAE` backbone, and builds its N x N x C attention tensor in full."""

    def __init__(self, fast: PAE) -> None:
        super().__init__()
        self.fast = fast

    def forward(self, points: Tensor) -> tuple[Tensor, Tensor]:
        net, attention = self.fast, self.fast.attention
        p = net.transform(points[..., :3])
        early = net.early(torch.cat([p, points[..., 3:]], -1))
        h = net.late(early)  # (1)
        printed = attention.size.reference == "printed"
        partners = slice(None if printed else attention.size.partners)
        delta = p[:, None, partners] - p[:, :, None]  # (2)
        powers = (delta if printed else -delta.abs()).exp()
        r = powers / powers.sum(2, keepdim=True)  # (3)
        count = r.shape[2]
        a = attention.output(attention.hidden(r * count - 1).relu()) / count  # (4)
        fused = h + torch.einsum("bijc,bjc->bic", a, h[:, partners])  # (5)
        return torch.cat([early, fused], -1), net.embed(fused).max(1).values


def _convolve(layer: Dense, x: Tensor, slots: int = 1) -> Tensor:
    """Equations 1 and 4: a 1 x `slots` convolution of [B, C, N, k], BatchNorm, activation."""
    norm = layer.norm
    assert norm is not None
    kernel = layer.weight.unflatten(1, (slots, -1)).mT[:, :, None].contiguous()
    x = functional.conv2d(x, kernel)
    x = functional.batch_norm(
        x, norm.running_mean, norm.running_var, norm.weight, norm.bias, norm.training
    )
    return functional.leaky_relu(x, layer.slope)


def _edge_features(x: Tensor, k: int) -> Tensor:
    """Equation 2: [B, C, N] to [B, 2C, N, k]."""
    squares = (x * x).sum(1, keepdim=True)
    nearest = (2 * x.mT @ x - squares - squares.mT).topk(k).indices
    rows = nearest + torch.arange(x.shape[0], device=x.device)[:, None, None] * x.shape[2]
    neighbours = x.mT.flatten(0, 1)[rows]
    centres = x.mT[:, :, None].expand_as(neighbours)
    return torch.cat([neighbours - centres, centres], -1).permute(0, 3, 1, 2).contiguous()


def _abem(block: BackProjection, x: Tensor) -> list[Tensor]:
    k = block.size.neighbours
    edges = _edge_features(x, k)
    phi = _convolve(block.project, edges)  # (7)
    outputs = [phi.max(-1).values] if not block.size.prominent else []
    if block.size.prominent:
        error = _convolve(block.restore, phi, k)[..., 0] - x  # (8), (9)
        upsilon = _convolve(block.correct, _edge_features(error, k))  # (10)
        outputs.append(_caa(block.prominent_attention, (phi + upsilon).max(-1).values))  # (11)
    if block.size.fine:
        outputs.append(
            _caa(block.fine_attention, _convolve(block.detail, edges, k)[..., 0])
        )  # (12)
    return outputs


def _caa(module: ChannelAffinity, x: Tensor) -> Tensor:
    query, key = (_convolve(layer, x.mT[..., None])[..., 0] for layer in (module.query, module.key))
    similarity = key.mT @ query
    affinity = (similarity.max(-1, keepdim=True).values - similarity).softmax(-1)  # (14)
    return x + module.alpha * (affinity @ _convolve(module.value, x[..., None])[..., 0])  # (15)
