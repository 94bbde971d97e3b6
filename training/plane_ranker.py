"""Train the ground plane's ranker on simulated scans: python -m gbnet_training.plane_ranker."""

import argparse
from collections.abc import Iterable
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from gbnet_ros.preprocess.levelling import MIN_SAMPLE
from gbnet_ros.preprocess.plane_features import FEATURES, describe_planes
from gbnet_ros.preprocess.plane_ranker import WEIGHTS
from gbnet_ros.preprocess.plane_sample import take_sample
from gbnet_ros.preprocess.planes import find_planes, propose_ground
from gbnet_ros.utils.arrays import Floats

from .simulation.rough_scans import rough_scans
from .simulation.scoring import HEIGHT_M, UP_DEG

_FIRST_SEED = 10_000  # The sweep's seeds for reporting start at 100,000.
_BANKED = ("embankment", "cutting", "ditches")  # These offer two grounds, and get more places.
_WIDTH, _BATCH = 64, 256
_SLOTS = 20
_MIN_FLOOR_RETURNS, _SPARSE_FLOOR_RETURNS = 10, 200
#: Saying that no ground is in view, when some is, counts as missing it by this many tolerances.
_GIVING_UP, _GIVING_UP_SPARSE = 6.0, 2.0
Example = tuple[Floats, Floats]


class Ranker(nn.Module):
    """As `gbnet_ros.preprocess.plane_ranker.rank_planes`, over padded batches [B, C, FEATURES]."""

    def __init__(self) -> None:
        super().__init__()
        self.first, self.second = nn.Linear(FEATURES, _WIDTH), nn.Linear(_WIDTH, _WIDTH)
        self.own, self.rivals = nn.Linear(_WIDTH, _WIDTH), nn.Linear(_WIDTH, _WIDTH)
        self.odds = nn.Linear(_WIDTH, 1)

    def forward(self, features: Tensor, present: Tensor) -> Tensor:
        own = self.second(self.first(features).relu()).relu() * present[..., None]
        joint = self.own(own) + self.rivals(own.amax(1, keepdim=True))
        return self.odds(joint.relu())[..., 0].masked_fill(~present, -1e4)


def example(sample: Floats, up: Floats, height_m: float, floor_returns: int) -> Example:
    """Return the candidates' features, and the log-merit of no ground and then of each of them."""
    axis = np.array([0.0, 0, 1])
    planes, owners = find_planes(sample)
    candidates = propose_ground(sample, planes, owners, axis, np.zeros((0, 4)))[:_SLOTS]
    tilts = np.degrees(np.arccos((candidates[:, :3] @ up).clip(-1, 1))) / UP_DEG
    errors = np.hypot(tilts, (candidates[:, 3] - height_m) / HEIGHT_M)
    giving_up = _GIVING_UP if floor_returns >= _SPARSE_FLOOR_RETURNS else _GIVING_UP_SPARSE
    errors = np.append(giving_up * (floor_returns >= _MIN_FLOOR_RETURNS), errors)
    merits = -3 * np.log1p(errors**2)
    return describe_planes(sample, planes, owners, axis, candidates), (merits - merits.max())


def train(examples: Iterable[Example], epochs: int) -> dict[str, Floats]:
    torch.manual_seed(0)
    rows = [row for row in examples if len(row[0])]
    features, merits = torch.zeros(len(rows), _SLOTS, FEATURES), torch.zeros(len(rows), _SLOTS + 1)
    present = torch.zeros(len(rows), _SLOTS, dtype=torch.bool)
    for row, (described, merit) in enumerate(rows):
        features[row, : len(described)] = torch.from_numpy(described)
        merits[row, : len(merit)] = torch.from_numpy(merit).clamp(min=-30)
        present[row, : len(described)] = True
    mean, scale = features[present].mean(0), features[present].std(0) + 0.05
    features = (features - mean) / scale

    ranker, steps = Ranker(), epochs * -(-len(rows) // _BATCH)
    optimiser = torch.optim.AdamW(ranker.parameters(), weight_decay=0.1)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 6e-3, total_steps=steps)
    order = present.sum(1).argsort()  # Batches of like length need less padding.
    for _ in range(epochs):
        shuffled = order[
            (torch.arange(len(rows)) + len(rows) * torch.rand(len(rows)) / 3).argsort()
        ]
        batches = shuffled.split(_BATCH)
        for number in torch.randperm(len(batches)):
            batch = batches[number]
            slots = int(present[batch].sum(1).max())
            inputs = features[batch, :slots]
            odds = ranker(inputs + 0.15 * torch.randn_like(inputs), present[batch, :slots])
            shares = nn.functional.pad(odds, (1, 0)).log_softmax(1)
            optimiser.zero_grad()
            (-(shares + merits[batch, : slots + 1]).logsumexp(1).mean()).backward()
            nn.utils.clip_grad_norm_(ranker.parameters(), 1.0)
            optimiser.step()
            schedule.step()
    state = ranker.state_dict()
    state["first.weight"] = state["first.weight"] / scale
    state["first.bias"] = state["first.bias"] - state["first.weight"] @ mean
    return {name: tensor.numpy() for name, tensor in state.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--places", type=int, default=4680)
    parser.add_argument("--epochs", type=int, default=40)
    parser.add_argument("--out", type=Path, default=WEIGHTS)
    options = parser.parse_args()
    names = [""] * options.places + list(_BANKED) * (options.places // 13)
    places = enumerate(names, _FIRST_SEED)
    scans = (
        scan for place in places for scan in rough_scans(*place) if len(scan.xyz) >= MIN_SAMPLE
    )
    examples = (example(take_sample(scan.xyz), *scan[1:]) for scan in scans)
    np.savez(options.out, **train(examples, options.epochs))  # type: ignore[arg-type]


if __name__ == "__main__":
    main()
